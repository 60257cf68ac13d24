#include "adapters/tf/tf.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "adapters/companions.h"
#include "adapters/tf/op_hints.h"
#include "adapters/tf/source.h"
#include "dsl/text.h"
#include "engine/rewrite/driver.h"

namespace rw::tf {
namespace {

class TfAdapter final : public Adapter {
 public:
  bool recognises(std::string_view bytes) const override { return form_of(bytes).has_value(); }

  std::string blank() const override {
    constexpr int64_t kProducer = 1882;
    return Message().message(GraphFields::kVersions, Message().integer(VersionsFields::kProducer, kProducer)).str();
  }

  void read(Model& model) const override {
    const std::string_view bytes = model.file->bytes();
    if (bytes.size() > protobuf::kLargestMessage) throw FormatError("it is over 2 GiB, which no GraphDef can be");
    try {
      model.provenance = read_model(*model.file, model.graph);
    } catch (const protobuf::Damage& damage) {
      const bool is_in_file = model.file->holds({damage.position, 1});
      throw FormatError(fmt::format("it is damaged or cut short{}: {}",
                                    is_in_file ? fmt::format(" at byte {}", damage.position - bytes.data()) : "",
                                    damage.cause));
    }
  }

  OriginShifts take_in(Model& model, Model& other, std::vector<std::string>& notes) const override {
    return tf::take_in(source_of(model), model.graph, source_of(other), other.graph, notes);
  }

  bool run_pass(std::string_view name, Model& model, Driver& driver) const override {
    Source& source = source_of(model);
    if (name == "freeze") {
      freeze_variables(source, driver, model.weights);
    } else if (name == "op_hints") {
      replace_hinted_regions(driver);
    } else if (name == "clear_devices") {
      if (!std::exchange(source.has_devices, false)) return true;
      source.drops_devices = true;
      // Only the writer sees the devices of constants and inputs, so the graph has to be told that it has changed.
      for (const NodeId node : model.graph.nodes(kMain)) model.graph.set_version(node, model.graph[node].version);
      driver.count_change();
    } else {
      return false;
    }
    return true;
  }

  void copy(const Model& model, OutputFiles& out, std::vector<std::string>& notes) const override {
    write(model, out, notes);
  }

  void write(const Model& model, OutputFiles& out, std::vector<std::string>& notes) const override {
    write_model(model, source_of(model), out, notes);
  }

 private:
  static Source& source_of(const Model& model) { return dynamic_cast<Source&>(*model.provenance); }
};

std::string keys_in(std::string_view signature, uint32_t side) {
  std::set<std::string> keys;
  for (const std::string_view bytes : all_of(signature, side)) keys.insert(printable(bytes_of(bytes, kKey)));
  return fmt::format("{}", fmt::join(keys, ", "));
}

}  // namespace

std::vector<std::pair<std::string, std::string>> Source::details() const {
  constexpr std::array kNames = {"GraphDef", "MetaGraphDef", "SavedModel"};
  std::vector<std::pair<std::string, std::string>> rows = {
      {"container",
       fmt::format("{}{}{}", kNames.at(static_cast<size_t>(form.container)), form.is_text ? ", as text" : "",
                   functions.empty() ? "" : ", with " + counted(functions.size(), "function"))}};
  std::set<std::string> lines;
  for (const std::string_view bytes : all_of(meta_graph, MetaGraphFields::kSignatureDef)) {
    const std::string_view key = bytes_of(bytes, kKey);
    const std::string_view signature = bytes_of(bytes, kValue);
    if (key.starts_with("__")) continue;
    lines.insert(fmt::format("{}({}) -> {}", printable(key), keys_in(signature, SignatureFields::kInputs),
                             keys_in(signature, SignatureFields::kOutputs)));
  }
  for (const std::string& line : lines) rows.emplace_back("signature", line);
  for (const std::filesystem::path& path : companions()) {
    if (extension_of(path) == ".index") rows.emplace_back("weights", printable(path.string()));
  }
  return rows;
}

std::string_view extension_for(std::string_view bytes) {
  const Form form = form_of(bytes).value_or(Form());
  return form.container == Container::MetaGraph ? ".meta" : form.is_text ? ".pbtxt" : ".pb";
}

std::string_view part_of_checkpoint(const InputFile& file) {
  return file.bytes().ends_with(kIndexMagic) ? "index" : extension_of(file.path()).starts_with(".data-") ? "data" : "";
}

const Adapter& adapter() {
  static const TfAdapter kAdapter;
  return kAdapter;
}

}  // namespace rw::tf
