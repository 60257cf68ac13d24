#include "adapters/tflite/tflite.h"

#include "adapters/tflite/source.h"
#include "adapters/tflite/table_writer.h"
#include "engine/rewrite/driver.h"

namespace rw::tflite {
namespace {

// Converters store 1 for a dimension that they could not work out, and TFLite Micro takes that at its word.
void store_known_shapes(const Source& source, Graph& graph, Driver& driver) {
  for (const ValueId id : graph.value_ids()) {
    const Value& value = graph[id];
    if (value.erased || value.retyped || value.origin == kNoOrigin || value.producer == NodeId::None) continue;
    const Table tensor = source.subgraph(graph[value.scope].origin).tables(kSubGraph["tensors"])[value.origin];
    const Vector<int32_t> stored = tensor.numbers<int32_t>(kTensor["shape"]);
    const Shape& known = value.type->shape;
    bool is_stale = value.type->ranked && known.size() != stored.size();
    for (size_t axis = 0; !is_stale && axis < known.size(); ++axis) {
      is_stale = known[axis] >= 0 && known[axis] != stored[axis];
    }
    if (!is_stale) continue;
    graph.retype(id, value.type);
    driver.count_change();
  }
}

class TfliteAdapter final : public Adapter {
 public:
  bool recognises(std::string_view bytes) const override {
    return bytes.size() >= 8 && bytes.substr(4, 4) == kIdentifier;
  }
  std::string blank() const override {
    TableWriter writer({});
    const std::array<Ref, 1> one_empty_table = {writer.table(Fields())};
    const Ref list = writer.tables(one_empty_table);
    const Ref root = writer.table(
        Fields().set(kModel["version"], kSchemaVersion).link(kModel["subgraphs"], list).link(kModel["buffers"], list));
    const std::span<char> bytes = writer.finish(root, kIdentifier.data());
    return {bytes.begin(), bytes.end()};
  }
  void read(Model& model) const override { model.provenance = read_model(model.file->bytes(), model.graph); }
  OriginShifts take_in(Model& model, Model& other, std::vector<std::string>& notes) const override {
    return tflite::take_in(dynamic_cast<Source&>(*model.provenance), model.graph,
                           dynamic_cast<Source&>(*other.provenance), other.graph, notes);
  }
  bool run_pass(std::string_view name, Model& model, Driver& driver) const override {
    if (name != "store_shapes") return false;
    store_known_shapes(dynamic_cast<const Source&>(*model.provenance), model.graph, driver);
    return true;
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
