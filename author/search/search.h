// `rewrite test --search`: varies the graphs of tests until a rule changes what one computes.
#pragma once

#include <map>
#include <set>

#include "dsl/source.h"
#include "verify/script.h"
#include "verify/verify.h"

namespace rw::search {

struct SearchOptions {
  std::map<std::string, std::string> params;
  size_t effort = 0;  // how many variants to compare for each rule
  VerifyOptions verifying;
};

// How far the search got with one rule.
struct Coverage {
  std::string rule;
  bool is_inexact = false;
  bool is_tested = false;  // it fires in some test
  size_t fired = 0;        // on how many distinct variants
  size_t compared = 0;
};

struct Counterexample {
  std::string rule;
  Location location;
  std::string detail;  // printable
  std::string test;
};

struct Findings {
  std::vector<Coverage> rules;  // the file's own
  std::vector<Counterexample> counterexamples;
  std::set<std::string> imported;  // the files whose rules ran too, but were not aimed at
};

// All searches can share one script, and so one start of Python. Throws Error for a bad file or a missing runtime.
Findings search(const std::string& file, const std::string& dialect, const SearchOptions& options, Script& script);

}  // namespace rw::search
