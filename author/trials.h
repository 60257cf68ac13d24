// The graphs of tests, before and after the rules, as files for the real runtime.
#pragma once

#include <set>

#include "adapters/adapter.h"
#include "engine/io/temporary_folder.h"
#include "engine/rules.h"
#include "verify/verify.h"

namespace rw::author {

// Whether all its ops are of other dialects than its own.
bool is_converted(Graph& graph);

enum class Moment : bool { Before, After };

// Writes the model into the folder, in the format that has its ops. Nothing if no stock runtime has them all.
std::optional<std::filesystem::path> save_for_runtime(Model& model, const std::filesystem::path& folder, Moment moment);

// `rewrite test --verify`
class Trials {
 public:
  // `result` is the test's place among those that `judge` gets.
  void add(const Rules& rules, std::string_view dialect, size_t test, size_t result);
  struct Judged {
    size_t count = 0;
    std::set<std::string> passed_over;  // the reasons
  };
  // Fails each test whose graphs differ.
  Judged judge(std::span<TestResult> results, const VerifyOptions& options) const;

 private:
  TemporaryFolder folder_;
  std::vector<ModelPair> pairs_;
  std::vector<size_t> results_;  // of each pair
};

}  // namespace rw::author
