#include "adapters/darknet/darknet.h"

#include "adapters/darknet/source.h"
#include "dsl/text.h"

namespace rw::darknet {
namespace {

void shift_section_hints(Graph& graph, Origin shift) {
  for (const NodeId node : graph.node_ids()) {
    if (graph[node].role != Node::Role::Compute) continue;
    std::vector<Attribute> attributes(graph.attributes(node).begin(), graph.attributes(node).end());
    std::ranges::find(attributes, kSectionHint, &Attribute::name)->value.integer += shift;
    graph.reform(node, graph[node].op, graph.operands_of(node), graph.interner.attributes(attributes));
  }
}

class DarknetAdapter final : public Adapter {
 public:
  bool recognises(std::string_view bytes) const override { return starts_as_cfg(bytes); }
  std::string blank() const override { return "[net]\nbatch=1\nsubdivisions=1\n"; }
  void read(Model& model) const override { model.provenance = read_model(model); }

  OriginShifts take_in(Model& model, Model& other, std::vector<std::string>& /*notes*/) const override {
    auto& source = dynamic_cast<Source&>(*model.provenance);
    const Source& more = source_of(other);
    if ((source.weights && more.lacks_weights) || (source.lacks_weights && more.weights)) {
      throw FormatError("only one of the two models has a weights file");
    }
    source.lacks_weights = source.lacks_weights || more.lacks_weights;
    if (more.weights) source.joined_weights.push_back(more.weights.get());
    const Origin shift = append(source.cfg.sections, more.cfg.sections);
    shift_section_hints(other.graph, shift);
    return {.values = shift, .nodes = shift};
  }

  void write(const Model& model, OutputFiles& out, std::vector<std::string>& notes) const override {
    write_model(model, out, notes);
  }

  void copy(const Model& model, OutputFiles& out, std::vector<std::string>& notes) const override {
    Adapter::copy(model, out, notes);
    const InputFile* weights = source_of(model).weights.get();
    if (weights == nullptr) return note_stale_weights(out, notes);
    const std::filesystem::path place = place_of_weights(model, out.path(), weights_beside(out.path()));
    if (real_path(place) != real_path(weights->path())) out.add(place).copy(*weights, weights->bytes());
  }
};

}  // namespace

std::vector<std::pair<std::string, std::string>> Source::details() const {
  return {{"weights", weights ? printable(weights->path().string()) : "none"}};
}

std::vector<std::filesystem::path> Source::companions() const {
  return weights ? std::vector{weights->path()} : std::vector<std::filesystem::path>();
}

const Adapter& adapter() {
  static const DarknetAdapter kAdapter;
  return kAdapter;
}

}  // namespace rw::darknet
