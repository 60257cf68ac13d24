// Compiled rules. Nothing here changes once it is compiled.
#pragma once

#include <filesystem>

#include "engine/match/decision_tree.h"
#include "engine/match/plan.h"

namespace rw {

// One name on the left of `=` in a replacement.
struct Target {
  Slot slot = kNoSlot;      // where the new value goes; kNoSlot for `_`
  Slot replaced = kNoSlot;  // where the match bound this name, if it did
  bool starred = false;
  std::optional<Code> type;
  std::optional<Code> name;
  Span span;
};

// `targets = value`, a bare `value`, or with `let`, a name that holds anything and redirects nothing.
struct Statement {
  std::vector<Target> targets;
  std::optional<Code> let;
  Code value;
};

struct Binding {
  std::string_view name;
  Slot slot;
};

struct Pass;

// A rule, a `forbid`, a search, or a call of a pass.
struct Rule {
  std::string name;  // of a forbid, its message
  Span span;
  int64_t priority = 0;
  bool once = false;
  bool shared = false;
  bool last = false;      // it runs after all stages
  bool fallback = false;  // it is meant for what earlier rules match but cannot rewrite
  bool inexact = false;   // it changes results on purpose
  bool from_standard_library = false;
  bool matches_constants = false;  // its root may be a value that no node makes
  Plan plan;
  std::vector<ProbePath> paths;
  int depth = 1;  // the most ops on a path from the root
  std::vector<Binding> bindings;
  std::vector<Statement> replacement;
  const Pass* pass = nullptr;
  std::vector<Code> arguments;   // of the pass
  std::filesystem::path folder;  // of its file
};

// Rules that run together until nothing changes, a pass, or a `repeat` of such stages.
struct Stage {
  std::vector<const Rule*> rules;  // in the order in which they are tried
  DecisionTree tree;
  std::vector<Stage> repeated;
};

}  // namespace rw
