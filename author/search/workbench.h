// One rule file in one dialect: builds sketches, applies the rules to them, and asks the runtime.
#pragma once

#include <set>

#include "adapters/adapter.h"
#include "author/search/sketch.h"
#include "engine/compile/program.h"
#include "verify/script.h"
#include "verify/verify.h"

namespace rw::search {

using RuleNames = std::set<std::string>;

struct Outcome {
  enum class Kind : uint8_t {
    Idle,      // no rule fires, or the graph cannot be stored
    Unjudged,  // there is nothing to compare with, or results are meant to change
    Same,
    Different,  // this and the rest are faults
    Broken,     // only the rewritten model fails to load or to run
    Stopped,    // the rules end in an error
  };

  Kind kind = Kind::Idle;
  RuleNames fired;
  RuleNames refused;  // they match, but a guarantee stops them
  std::string detail;
  bool is_new = true;    // no earlier sketch gave the same model
  bool is_slow = false;  // the runtime ran into its time limit

  bool is_fault() const { return kind >= Kind::Different; }
};

class Workbench {
 public:
  Workbench(const std::string& file, const std::string& dialect, const std::map<std::string, std::string>& params,
            Script& script, VerifyOptions verifying);

  Library& library() { return program_->library; }
  const Program& program() const { return *program_; }
  const Module& module() const { return module_; }

  // The given graph of one of the file's tests, and the rules that fire on it.
  std::pair<std::optional<Sketch>, RuleNames> from_test(const Test& test);
  // The same graph with all its defaults known, and no more types stated than it needs. Nothing if it is invalid.
  std::optional<Sketch> restated(const Sketch& sketch);

  // These apply all rules but `skipped`.

  // Without files or a runtime, so the outcome is Idle, Unjudged or Stopped. Nothing if the sketch is invalid.
  std::optional<Outcome> rehearse(Sketch& sketch, const std::string& skipped = {});
  Outcome judge(const Sketch& sketch, const std::string& skipped = {}) {
    return run(sketch, skipped, /*afresh=*/false);
  }
  // Judges it in a new process, on which no earlier model has left a mark.
  Outcome confirm(const Sketch& sketch) { return run(sketch, {}, /*afresh=*/true); }
  std::optional<Sketch> rewritten(const Sketch& sketch, const std::string& skipped);

  // Where one of these fires, nothing is compared.
  RuleNames exempt;

 private:
  bool is_pass(std::string_view rule) const;
  const Rules& rules_without(const std::string& skipped);
  std::optional<Model> build(const Test& test) const;
  std::optional<Model> build(const Sketch& sketch);
  std::optional<Sketch> read(std::optional<Model> model) const;
  Sketch loosened(Sketch sketch);
  Outcome apply(Graph& graph, const std::string& skipped);
  Outcome run(const Sketch& sketch, const std::string& skipped, bool afresh);
  void compare(Model& model, const std::filesystem::path& before, bool afresh, Outcome& outcome);

  RuleSource source_;
  CompileOptions options_;
  std::unique_ptr<Program> program_;
  const Module& module_;
  std::map<std::string, Rules> rules_;  // by the rule that they lack
  Script& script_;
  VerifyOptions verifying_;
  std::map<std::pair<size_t, std::string>, Outcome> outcomes_;  // by a hash of the model, and the skipped rule
};

}  // namespace rw::search
