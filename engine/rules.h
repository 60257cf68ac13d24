// The engine's front door: compile rules, apply them, test them, search a graph and print it.
// Everything here throws Error for what a user got wrong, and prints nothing.
#pragma once

#include <map>
#include <memory>

#include "engine/graph/graph.h"
#include "engine/other_model.h"
#include "engine/report.h"
#include "engine/standard_library.h"
#include "rewrite/rules.h"

namespace rw {

struct Program;

using rewrite::RuleSource;

// Rule files by their paths. What is here is not read again.
using FileTexts = std::map<std::filesystem::path, std::string>;

struct CompileOptions {
  std::map<std::string, std::string> params;
  std::vector<std::string> skipped_rules;
  std::map<std::string, rewrite::Function> functions;
  FileTexts* texts = nullptr;
  bool with_tests = false;  // also compile the tests, and every definition whether used or not
};

struct ApplyOptions {
  std::vector<std::string> kept_values;
  bool explains = true;  // find the closest miss of each rule of the user's that never fired
  std::vector<std::string> explained_rules;
  ModelLoader load_other;
  AdapterPass adapter_pass;
  bool names_authors = false;
  // With `names_authors`, gets the rule that removed, made or rewired each node.
  IdVector<NodeId, std::string_view>* node_authors = nullptr;
  bool validates = false;  // check the graph's invariants after each rewrite, which is slow
  rewrite::OnProgress on_progress;
  std::shared_ptr<const void> owner;  // keeps valid what functions are given
};

struct TestResult {
  std::string name;
  Location location;
  std::optional<std::string> failure;
};

// Immutable, so one object can serve many graphs and threads.
class Rules {
 public:
  Rules(std::string dialect, std::span<const RuleSource> sources, const StandardLibrary& standard,
        const CompileOptions& options = {});

  // If it throws, the graph is fit only to be restored.
  Report apply(Graph& graph, const ApplyOptions& options = {}) const;
  // Those of the sources themselves, not of what they import.
  std::vector<TestResult> run_tests() const;

  // Fills the empty main graph of a model with the graph that a test is given.
  void build_test(size_t index, Graph& graph) const;
  size_t rule_count() const;

 private:
  std::shared_ptr<const Program> program_;
};

struct Match {
  // They live until the callback returns.
  struct Binding {
    std::string_view name;
    Datum value;
    const Tensor* constant = nullptr;  // what a value holds, seen through identity ops
  };
  NodeId node;  // None if the root is a constant
  Datum root;
  std::vector<Binding> bindings;
};

// A pattern, with conditions if it likes. Attributes that it does not name are ignored.
class Query {
 public:
  Query(std::string dialect, std::string text, const StandardLibrary& standard);
  void find(Graph& graph, const std::function<void(const Match&)>& found,
            const rewrite::OnProgress& on_progress = {}) const;

 private:
  std::shared_ptr<const Program> program_;
};

// The dialects that it has sections for. Only a text may have none.
std::vector<std::string> dialects_of(const RuleSource& source, const StandardLibrary& standard,
                                     FileTexts* texts = nullptr);

using rewrite::PrintOptions;
// The graph in `.rw` notation, a piece at a time.
void print(Graph& graph, const StandardLibrary& standard, const PrintOptions& options,
           const std::function<void(std::string_view)>& write);

}  // namespace rw
