#include "adapters/tflite/tflite.h"

#include "adapters/tflite/source.h"
#include "adapters/tflite/table_writer.h"

namespace rw::tflite {
namespace {

class TfliteAdapter final : public Adapter {
 public:
  std::string_view dialect() const override { return "tflite"; }
  bool recognises(std::string_view bytes) const override {
    return bytes.size() >= 8 && bytes.substr(4, 4) == kIdentifier;
  }
  std::string blank() const override {
    constexpr int kVersion = 3;
    TableWriter writer({});
    const std::array<Ref, 1> one_empty_table = {writer.table(Fields())};
    const Ref list = writer.tables(one_empty_table);
    const Ref root = writer.table(
        Fields().set(kModel["version"], kVersion).link(kModel["subgraphs"], list).link(kModel["buffers"], list));
    const std::span<char> bytes = writer.finish(root, kIdentifier.data());
    return {bytes.begin(), bytes.end()};
  }
  void read(Model& model) const override { model.provenance = read_model(model.file->bytes(), model.graph); }
  OriginShifts take_in(Model& model, Model& other, std::vector<std::string>& notes) const override {
    return tflite::take_in(dynamic_cast<Source&>(*model.provenance), model.graph,
                           dynamic_cast<Source&>(*other.provenance), other.graph, notes);
  }
  void write(const Model& model, OutputFiles& out, std::vector<std::string>& notes) const override {
    write_model(*model.file, dynamic_cast<const Source&>(*model.provenance), model.graph, out.main(), notes);
  }
};

}  // namespace

const Adapter& adapter() {
  static const TfliteAdapter kAdapter;
  return kAdapter;
}

}  // namespace rw::tflite
