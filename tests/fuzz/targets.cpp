// The entry point for libFuzzer; $REWRITE_FUZZ names the target. Whatever the input, the only way out is a result or an
// Error, and a model that we write must load.
#include <absl/strings/str_split.h>

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "adapters/formats.h"
#include "author/lsp/server.h"
#include "dsl/format.h"
#include "engine/io/temporary_folder.h"
#include "engine/rules.h"
#include "rewrite/rewrite.h"
#include "tests/fuzz/expressions.h"

namespace {

namespace fs = std::filesystem;
using Parts = std::vector<std::string>;
using rewrite::Error, rewrite::Model, rewrite::Rules, rewrite::RuleSource;

constexpr std::string_view kBetweenParts = "\n=next=\n";  // as in seeds.py

void require(bool holds, std::string_view what) {
  if (!holds) throw std::logic_error(std::string(what));
}

const fs::path& folder() {
  static const rw::TemporaryFolder kFolder;
  return kFolder.path();
}

void require_loadable(const fs::path& path) try { Model::load(path); } catch (const Error& error) {
  require(false, error.what());
}

// The parts are the files of one model, in the order of `names`.
std::function<void(const Parts&)> model_target(const std::vector<fs::path>& names, const std::string& statements) {
  const Rules rules(statements);
  return [=](const Parts& parts) {
    for (const char* side : {"in", "out"}) fs::remove_all(folder() / side);
    for (size_t i = 0; i < std::min(parts.size(), names.size()); ++i) {
      create_directories((folder() / "in" / names[i]).parent_path());
      std::ofstream(folder() / "in" / names[i], std::ios::binary) << parts[i];
    }
    Model model = Model::load(folder() / "in" / names[0]);
    model.print([](std::string_view) {});
    const rewrite::Info info = model.info();
    const auto fired = rules.apply(model, {.validates = true}).rules;
    if (!info.outputs.empty() && std::ranges::all_of(fired, [](const auto& rule) { return rule.count == 0; })) {
      // An edit that any graph takes, so that the writer runs.
      static const Rules kRename("run rename(graph.outputs[0].name, 'renamed')");
      kRename.apply(model);
    }
    create_directory(folder() / "out");
    require_loadable(model.save(folder() / "out" / names[0]).path);
  };
}

void rule_target(const Parts& parts) {
  const std::string neat = rw::formatted({"a.rw", parts[0]});
  require(rw::formatted({"a.rw", neat}) == neat, "formatting twice changes it");
  const std::array sources = {RuleSource{RuleSource::Kind::Text, parts[0], "a.rw"}};
  for (const std::string& dialect : rw::dialects_of(sources[0], rw::standard_library())) {
    const rw::Rules rules(dialect, sources, rw::standard_library(), {.with_tests = true});
    rules.run_tests();
    if (dialect != "tflite" && dialect != "onnx") continue;
    rw::Model model = rw::load_model(EXAMPLES "model." + dialect);
    rules.apply(model.graph, {.validates = true});
    rw::OutputFiles out(folder() / ("out." + dialect));
    rw::write_model(model, out);
    out.commit();
    require_loadable(out.path());
  }
}

// To read a finding, run it again with $REWRITE_FUZZ_SHOW set.
void expression_target(const Parts& parts) {
  const std::string text = rw::fuzz::rules_from(parts[0]);
  if (std::getenv("REWRITE_FUZZ_SHOW") != nullptr) std::fputs(text.c_str(), stderr);
  rule_target({text});
}

// The parts are a document up to the cursor, the rest of it, and messages; the last of those is sent without a frame.
void editor_target(const Parts& parts) {
  using nlohmann::json;
  std::string input;
  const auto frame = [&](const std::string& body) {
    input += "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
  };
  const auto send = [&](const json& message) { frame(message.dump(-1, ' ', false, json::error_handler_t::replace)); };
  const std::string& before = parts[0];
  const json document = {{"uri", "untitled:a"}, {"text", before + (parts.size() > 1 ? parts[1] : "")}};
  const json cursor = {{"line", std::ranges::count(before, '\n')},
                       {"character", before.size() - (before.rfind('\n') + 1)}};
  send({{"id", 0}, {"method", "initialize"}, {"params", {{"capabilities", json::object()}}}});
  send({{"method", "textDocument/didOpen"}, {"params", {{"textDocument", document}}}});
  const std::array<std::string, 4> requests = {"completion", "hover", "definition", "formatting"};
  send({{"id", 1},
        {"method", "textDocument/" + requests.at(before.size() % requests.size())},
        {"params", {{"textDocument", document}, {"position", cursor}}}});
  for (size_t i = 2; i + 1 < parts.size(); ++i) frame(parts[i]);
  if (parts.size() > 2) input += parts.back();
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;
  const File in(fmemopen(input.data(), input.size(), "r"), std::fclose);
  const File out(std::fopen("/dev/null", "w"), std::fclose);
  rw::lsp::serve(in.get(), out.get());
}

std::function<void(const Parts&)> target_named(const std::string& name) {
  const std::map<std::string, std::vector<fs::path>> files = {
      {"tflite", {"m.tflite"}},
      {"onnx", {"m.onnx", "data"}},
      {"tf", {"m.pb"}},
      {"checkpoint", {"saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"}},
      {"mxnet", {"m-symbol.json", "m-0000.params"}},
      {"darknet", {"m.cfg", "m.weights"}},
      {"kaldi", {"m.raw"}},
      {"json", {"m.json"}},
  };
  if (name == "rules") return rule_target;
  if (name == "expressions") return expression_target;
  if (name == "lsp") return editor_target;
  if (name == "json") return model_target(files.at(name), "run cse");
  return model_target(files.at(name),
                      std::string(name == "checkpoint" ? "run freeze\n" : "") + R"(import "std/optimize")");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto kTarget = target_named(std::getenv("REWRITE_FUZZ"));
  const absl::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    kTarget(absl::StrSplit(input, std::string(kBetweenParts)));
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
