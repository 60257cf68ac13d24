#include "verify/verify.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "dsl/text.h"
#include "engine/io/output_file.h"
#include "verify/script.h"

namespace rw {
namespace {

using nlohmann::json;

json request(std::span<const ModelPair> pairs, const VerifyOptions& options, const std::filesystem::path& save,
             bool afresh) {
  json listed = json::array();
  for (const ModelPair& pair : pairs) {
    listed.push_back({{"before", pair.before.string()}, {"after", pair.after.string()}, {"shapes", pair.input_shapes}});
  }
  return {{"pairs", listed},
          {"afresh", afresh},
          {"options",
           {{"data", options.data.string()},
            {"save", save.string()},
            {"weights", options.weights.string()},
            {"tolerance", options.tolerance ? json(*options.tolerance) : json()},
            {"timeout", options.timeout},
            {"seed", options.seed},
            {"probes", options.probes},
            {"dimensions", options.dimensions}}}};
}

Verdict verdict_of(const json& reply) {
  std::vector<std::string> lines = reply.at("lines");
  for (std::string& line : lines) line = printable(line);
  return {reply.at("kind"), fmt::to_string(fmt::join(lines, "\n")), reply.at("first_value")};
}

}  // namespace

std::vector<Verdict> verify(std::span<const ModelPair> pairs, const VerifyOptions& options) {
  if (pairs.empty()) return {};
  std::optional<OutputFile> saved;  // opened first, so that a bad path fails before the long part
  if (!options.save.empty()) saved.emplace(options.save);

  Script script;
  const std::filesystem::path values = saved ? script.folder() / "values.npz" : "";
  const json reply = script.ask(request(pairs, options, values, /*afresh=*/true));
  if (std::filesystem::exists(values)) {
    const InputFile file(values);
    saved->copy(file, file.bytes());
    saved->commit();
  }
  std::vector<Verdict> verdicts;
  for (const json& verdict : reply.at("verdicts")) verdicts.push_back(verdict_of(verdict));
  return verdicts;
}

Verdict verify(Script& script, const ModelPair& pair, const VerifyOptions& options, bool afresh) {
  return verdict_of(script.ask(request({&pair, 1}, options, {}, afresh)).at("verdicts").at(0));
}

}  // namespace rw
