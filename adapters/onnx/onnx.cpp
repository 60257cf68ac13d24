#include "adapters/onnx/onnx.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "adapters/onnx/source.h"
#include "dsl/text.h"

namespace rw::onnx {
namespace {

class OnnxAdapter final : public Adapter {
 public:
  // The format has no magic number. A TensorFlow SavedModel starts alike, with a version of 1.
  bool recognises(std::string_view bytes) const override {
    try {
      for (const Field& field : Fields(bytes.substr(0, protobuf::kLargestMessage))) {
        if (field.number == ModelFields::kIrVersion) return is_ir_version(field.integer());
      }
    } catch (const protobuf::Damage&) {
      return false;
    }
    return false;
  }

  std::string blank() const override {
    const Message opset = Message().bytes(OpsetFields::kDomain, "").integer(OpsetFields::kVersion, 1);
    return Message()
        .integer(ModelFields::kIrVersion, kFirstIrWithDefaults)
        .message(ModelFields::kGraph, Message().bytes(GraphFields::kName, "main"))
        .message(ModelFields::kOpsetImport, opset)
        .str();
  }

  void read(Model& model) const override {
    const std::string_view bytes = model.file->bytes();
    if (bytes.size() > protobuf::kLargestMessage) throw FormatError("it is over 2 GiB, which no ONNX file can be");
    try {
      model.provenance = read_model(*model.file, model.graph);
    } catch (const protobuf::Damage& damage) {
      throw FormatError(
          fmt::format("it is damaged or cut short at byte {}: {}", damage.position - bytes.data(), damage.cause));
    }
  }

  OriginShifts take_in(Model& model, Model& other, std::vector<std::string>& notes) const override {
    return onnx::take_in(dynamic_cast<Source&>(*model.provenance), model.graph, source_of(other), other.graph, notes);
  }

  void copy(const Model& model, OutputFiles& out, std::vector<std::string>& notes) const override {
    if (source_of(model).side_files.copy_beside(out)) return Adapter::copy(model, out, notes);
    write(model, out, notes);
  }

  void write(const Model& model, OutputFiles& out, std::vector<std::string>& notes) const override {
    write_model(source_of(model), model.graph, out, notes);
  }

 private:
  static const Source& source_of(const Model& model) { return dynamic_cast<const Source&>(*model.provenance); }
};

}  // namespace

std::vector<std::pair<std::string, std::string>> Source::details() const {
  std::vector<std::string> opsets;
  for (const auto& [domain, version] : imports) {
    opsets.push_back(fmt::format("{}{}{}", printable(domain), domain.empty() ? "" : " ", version));
  }
  std::vector<std::pair<std::string, std::string>> rows = {
      {"opset", fmt::format("{}; IR version {}", fmt::join(opsets, ", "), ir_version)}};
  for (const std::filesystem::path& path : companions()) rows.emplace_back("weights", printable(path.string()));
  return rows;
}

const Adapter& adapter() {
  static const OnnxAdapter kAdapter;
  return kAdapter;
}

}  // namespace rw::onnx
