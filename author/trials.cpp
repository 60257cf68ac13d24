#include "author/trials.h"

#include <fmt/format.h>

#include "adapters/formats.h"
#include "author/catalogue.h"
#include "engine/compile/library.h"
#include "engine/summary.h"

namespace rw::author {
namespace {

// Those that its ops belong to, since rules may make ops of another dialect than the graph's.
std::set<std::string_view> dialects_in(Graph& graph) {
  std::set<std::string_view> dialects;
  for (const auto& [op, count] : summarize(graph).ops) {
    const std::string_view prefix = op.substr(0, op.find('.'));
    dialects.insert(prefix != op && is_dialect(prefix) ? prefix : graph.dialect());
  }
  return dialects.empty() ? std::set<std::string_view>{graph.dialect()} : dialects;
}

}  // namespace

bool is_converted(Graph& graph) { return !dialects_in(graph).contains(graph.dialect()); }

std::optional<std::filesystem::path> save_for_runtime(Model& model, const std::filesystem::path& folder,
                                                      Moment moment) {
  const std::set<std::string_view> dialects = dialects_in(model.graph);
  // Only what rules have made is converted.
  const bool is_foreign = moment == Moment::Before && is_converted(model.graph);
  if (dialects.size() > 1 || dialects.contains(kCustom) || is_foreign) return std::nullopt;
  create_directory(folder);
  OutputFiles files(folder / fmt::format("{}{}", moment == Moment::Before ? "before" : "after",
                                         blank_model(*dialects.begin()).file->path().extension().string()));
  write_model(model, files);
  files.commit();
  return files.path();
}

void Trials::add(const Rules& rules, std::string_view dialect, size_t test, size_t result) {
  const std::filesystem::path folder = folder_.path() / std::to_string(result);
  Model given = blank_model(dialect);
  rules.build_test(test, given.graph);
  const std::optional<std::filesystem::path> before = save_for_runtime(given, folder, Moment::Before);
  if (!before) return;
  Model model = load_model(*before);
  rules.apply(model.graph, {.explains = false, .validates = true});
  if (const auto after = model.graph.changed() ? save_for_runtime(model, folder, Moment::After) : std::nullopt) {
    pairs_.push_back({*before, *after});
    results_.push_back(result);
  }
}

Trials::Judged Trials::judge(std::span<TestResult> results, const VerifyOptions& options) const {
  const std::vector<Verdict> verdicts = verify(pairs_, options);
  Judged judged;
  for (size_t i = 0; i < verdicts.size(); ++i) {
    if (verdicts[i].kind == Verdict::Kind::Unsupported) {
      judged.passed_over.insert(verdicts[i].detail);
      continue;
    }
    ++judged.count;
    if (verdicts[i].kind != Verdict::Kind::Same) {
      results[results_[i]].failure = "on the real runtime: " + verdicts[i].detail + "\n";
    }
  }
  return judged;
}

}  // namespace rw::author
