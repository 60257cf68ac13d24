// The commands that only look at a model: find, print and info.
#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::cli {
namespace {

using rewrite::Model;

std::string match_line(const rewrite::Match& match) {
  std::string line = styled(stdout, Style::Bold, match.text);
  for (const rewrite::Match::Binding& binding : match.bindings) {
    line += fmt::format("  {}={}", binding.name, binding.text);
  }
  return line + "\n";
}

std::string info_text(const Model& model, const rewrite::Info& info) {
  std::string text = fmt::format("{}   {}   {}\n", styled(stdout, Style::Bold, printable(model.files()[0].string())),
                                 model.dialect(), size_text(model.file_bytes()));
  const auto row = [&](std::string_view label, std::string_view content) {
    text += fmt::format("{:<10} {}\n", label, content);
  };
  for (const rewrite::Value& input : info.inputs) row("input", quote(input.name) + "  " + input.type.str());
  for (const rewrite::Value& output : info.outputs) row("output", quote(output.name) + "  " + output.type.str());
  for (const auto& [label, content] : info.details) row(label, content);
  if (info.graph_count > 1) row("graphs", std::to_string(info.graph_count));
  row("constants", fmt::format("{}, {}", info.constant_count, size_text(info.constant_bytes)));
  row("ops", std::to_string(info.op_count));
  std::vector<std::pair<std::string_view, size_t>> ops(info.ops.begin(), info.ops.end());
  std::ranges::stable_sort(ops, std::greater(), [](const auto& op) { return op.second; });
  for (const auto& [op, count] : ops) text += fmt::format("{:>10} {}\n", count, op_notation(model.dialect(), op));
  return text;
}

}  // namespace

ExitStatus find(const FindOptions& options) {
  const ProgressBar progress;
  size_t total = 0;
  for (const std::string& path : options.models) {
    const Model model = Model::load(path, options.weights);
    if (options.count) {
      total += model.count(options.pattern, progress.callback());
      continue;
    }
    const std::string prefix = options.models.size() > 1 ? printable(path) + ": " : "";
    for (const rewrite::Match& match : model.find(options.pattern, progress.callback())) {
      write(stdout, options.json ? (total == 0 ? "[\n" : ",\n") + match_json(path, match) : prefix + match_line(match));
      ++total;
    }
  }
  if (options.count) {
    write(stdout, fmt::format("{}\n", total));
  } else if (options.json) {
    write(stdout, total == 0 ? "[]\n" : "\n]\n");
  }
  return total > 0 ? kDone : kNegativeAnswer;
}

ExitStatus print(const std::string& model, const std::filesystem::path& weights, const rewrite::PrintOptions& options) {
  Model::load(model, weights).print([](std::string_view text) { write(stdout, text); }, options);
  return kDone;
}

ExitStatus info(const InfoOptions& options) {
  const Model model = Model::load(options.model, options.weights);
  const rewrite::Info info = model.info(options.targets);
  write(stdout, options.json ? info_json(model, info) : info_text(model, info));
  return kDone;
}

}  // namespace rw::cli
