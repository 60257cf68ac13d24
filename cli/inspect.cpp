// The commands that only look at a model: find, print and info.
#include <fmt/format.h>

#include "adapters/formats.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::cli {
namespace {

std::string match_line(const Graph& graph, const Match& match) {
  std::string line = styled(stdout, Style::Bold, describe_root(graph, match.root));
  for (const Match::Binding& binding : match.bindings) {
    line += fmt::format("  {}={}", binding.name, notation(graph, binding.value));
  }
  return line + "\n";
}

std::string info_text(const Model& model, const Summary& summary) {
  const Graph& graph = model.graph;
  std::string text = fmt::format("{}   {}   {}\n", styled(stdout, Style::Bold, printable(model.file->path().string())),
                                 graph.dialect(), size_text(model.file->bytes().size()));
  const auto row = [&](std::string_view label, std::string_view content) {
    text += fmt::format("{:<10} {}\n", label, content);
  };
  for (const ValueId input : summary.inputs) {
    row("input", quote(graph[input].name) + "  " + notation(graph, graph[input].type));
  }
  for (const ValueId output : summary.outputs) {
    row("output", quote(graph[output].name) + "  " + notation(graph, graph[output].type));
  }
  for (const auto& [label, content] : model.provenance->details()) row(label, content);
  if (graph.scope_ids().size() > 1) row("graphs", std::to_string(graph.scope_ids().size()));
  row("constants", fmt::format("{}, {}", summary.constant_count, size_text(summary.constant_bytes)));
  row("ops", std::to_string(summary.op_count));
  std::vector<std::pair<std::string_view, size_t>> ops(summary.ops.begin(), summary.ops.end());
  std::ranges::stable_sort(ops, std::greater(), [](const auto& op) { return op.second; });
  for (const auto& [op, count] : ops) text += fmt::format("{:>10} {}\n", count, op_notation(graph.dialect(), op));
  return text;
}

}  // namespace

ExitStatus find(const FindOptions& options) {
  std::map<std::string, Query> queries;
  size_t total = 0;
  for (const std::string& path : options.models) {
    Model model = load_model(path, options.weights);
    const std::string& dialect = model.graph.dialect();
    const Query& query = queries.try_emplace(dialect, dialect, options.pattern, standard_library()).first->second;
    const std::string prefix = options.models.size() > 1 ? printable(path) + ": " : "";
    query.find(model.graph, [&](const Match& match) {
      if (options.json && !options.count) {
        write(stdout, (total == 0 ? "[\n" : ",\n") + match_json(path, model.graph, match));
      }
      if (!options.json && !options.count) write(stdout, prefix + match_line(model.graph, match));
      ++total;
    });
  }
  if (options.count) {
    write(stdout, fmt::format("{}\n", total));
  } else if (options.json) {
    write(stdout, total == 0 ? "[]\n" : "\n]\n");
  }
  return total > 0 ? kDone : kNegativeAnswer;
}

ExitStatus print(const std::string& model, const std::filesystem::path& weights, const PrintOptions& options) {
  Model loaded = load_model(model, weights);
  rw::print(loaded.graph, standard_library(), options, [](std::string_view text) { write(stdout, text); });
  return kDone;
}

ExitStatus info(const InfoOptions& options) {
  Model model = load_model(options.model, options.weights);
  const auto is_untyped = [&](NodeId output) { return !model.graph[model.graph.boundary_value(output)].type->ranked; };
  if (model.graph.is_open || !options.targets.empty() ||
      std::ranges::any_of(model.graph[ScopeId{}].outputs, is_untyped)) {
    infer_types(model.graph, standard_library());
  }
  const Summary summary = summarize(model.graph, options.targets);
  write(stdout, options.json ? info_json(model.graph, summary, model.file->bytes().size()) : info_text(model, summary));
  return kDone;
}

}  // namespace rw::cli
