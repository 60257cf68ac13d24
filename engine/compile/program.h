#pragma once

#include "engine/compile/rule_compiler.h"
#include "engine/rules.h"

namespace rw {

struct Program {
  Program(std::string dialect, const StandardLibrary& standard, const CompileOptions& options = {})
      : library(std::move(dialect), standard, options) {}

  Library library;
  std::vector<const Module*> sources;
  std::deque<Rule> rules;  // as they were written
  std::deque<Rule> forbids;
  std::vector<Stage> stages;
  std::vector<Test> tests;
};

std::unique_ptr<Program> compile(std::string dialect, std::span<const RuleSource> sources,
                                 const StandardLibrary& standard, const CompileOptions& options);

}  // namespace rw
