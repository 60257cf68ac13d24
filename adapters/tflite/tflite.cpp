#include "adapters/tflite/tflite.h"

#include "adapters/tflite/source.h"

namespace rw::tflite {
namespace {

class TfliteAdapter final : public Adapter {
 public:
  std::string_view dialect() const override { return "tflite"; }
  bool recognises(std::string_view bytes) const override {
    return bytes.size() >= 8 && bytes.substr(4, 4) == kIdentifier;
  }
  void read(Model& model) const override { model.provenance = read_model(model.file->bytes(), model.graph); }
  void write(const Model& model, OutputFile& out, std::vector<std::string>& notes) const override {
    write_model(*model.file, dynamic_cast<const Source&>(*model.provenance), model.graph, out, notes);
  }
};

}  // namespace

const Adapter& adapter() {
  static const TfliteAdapter kAdapter;
  return kAdapter;
}

}  // namespace rw::tflite
