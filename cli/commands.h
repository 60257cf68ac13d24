// The commands, each a function of its parsed options that gives the exit status.
#pragma once

#include <string>
#include <vector>

#include "rewrite/rules.h"
#include "verify/verify.h"

namespace rw::cli {

using rewrite::RuleSource;

enum ExitStatus : uint8_t { kDone = 0, kNegativeAnswer = 1, kFailed = 2 };

struct RewriteOptions {
  std::string model;
  std::vector<RuleSource> sources;
  std::string output;
  std::vector<std::string> settings;
  std::vector<std::string> skipped;
  std::vector<std::string> explained;
  std::vector<std::string> kept;
  std::vector<std::string> shapes;
  std::string report;
  std::string page;
  bool verifies = false;
  VerifyOptions verifying;
  bool dry_run = false;
  bool lists_rules = true;
  bool quiet = false;
};
ExitStatus apply_rules(const RewriteOptions& options);

struct FindOptions {
  std::string pattern;
  std::vector<std::string> models;
  std::filesystem::path weights;
  bool count = false;
  bool json = false;
};
ExitStatus find(const FindOptions& options);

ExitStatus print(const std::string& model, const std::filesystem::path& weights, const rewrite::PrintOptions& options);

struct InfoOptions {
  std::string model;
  std::filesystem::path weights;
  std::vector<std::string> targets;
  bool json = false;
};
ExitStatus info(const InfoOptions& options);

struct TestOptions {
  std::vector<std::string> files;
  std::vector<std::string> settings;
  bool searches = false;
  size_t effort = 200;
  bool verifies = false;
  VerifyOptions verifying;
};
ExitStatus test(const TestOptions& options);
ExitStatus check(const TestOptions& options);

struct CatalogueOptions {
  std::vector<std::string> words;  // files, names of rules, and a dialect
  std::string dialect;
  bool markdown = false;
};
ExitStatus list_rules(const CatalogueOptions& options);

struct FormatOptions {
  std::vector<std::string> paths;
  bool only_checks = false;
};
ExitStatus format_files(const FormatOptions& options);

ExitStatus serve_editor();

// `name=value` for each `--set`.
std::map<std::string, std::string> parse_settings(std::span<const std::string> settings);

}  // namespace rw::cli
