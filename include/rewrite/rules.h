// Rules in the `.rw` language.
#pragma once

#include "rewrite/adapter.h"
#include "rewrite/model.h"
#include "rewrite/report.h"

namespace rewrite {

struct RuleSource {
  enum class Kind : uint8_t {
    File,  // a path or `std/NAME`; it starts a new stage
    Text,  // statements, which need no `dialect` line, and where a rule needs no name
  };
  Kind kind;
  std::string value;
  std::string label;  // what messages call a text
};

// Each is read as `--set` reads it.
using Params = std::map<std::string, std::string>;

struct RuleOptions {
  std::map<std::string, Function> functions;  // by the names of `extern def`s
  Params params;
  std::vector<std::string> skipped;  // the names of rules to leave out
  // Compiles for this one at once. By default that is done for those that the sources name, and for any other when its
  // first model comes.
  std::string dialect;
};

struct ApplyOptions {
  Params params;                  // over those of the rules
  std::vector<std::string> kept;  // values that must survive under their names, as outputs do
  OnProgress on_progress;
  std::vector<std::string> explained;  // rules for `Report::explanations`; a name that none has is an Error
  bool explains = true;                // fills `RuleReport::closest`
  bool names_authors = false;          // fills `Report::authors`
  bool validates = false;              // checks the engine's invariants after each rewrite, which is slow
};

// Immutable, so one object can serve many threads at once. Copies are cheap.
class Rules {
 public:
  explicit Rules(std::string text, RuleOptions options = {});
  Rules(std::vector<RuleSource> sources, RuleOptions options);
  // A path, or `std/NAME`.
  static Rules load(const std::filesystem::path& file, RuleOptions options = {});

  // If they throw, as a function or a cancellation may make them, the model or the program's graph is as it was.
  Report apply(Model& model, const ApplyOptions& options = {}) const;
  Report apply(Adapter& adapter, const ApplyOptions& options = {}) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace rewrite
