// From the list of layers to a graph: sizes each layer, finds its weights, and turns indices into edges.
#include <absl/container/flat_hash_set.h>

#include <cstring>

#include "adapters/darknet/layout.h"
#include "adapters/darknet/source.h"
#include "adapters/impostors.h"
#include "dsl/text.h"
#include "engine/tensor/layout.h"

namespace rw::darknet {
namespace {

// Layers go by the places of their sections, so that 0 stands for the input.
struct Layer {
  std::vector<size_t> inputs;
  Layout layout;
  size_t shares_with = 0;  // the layer whose weights it uses
  ValueId result = ValueId::None;
  std::vector<ValueId> weights;
};

bool is_known(const Shape& shape) { return std::ranges::count(shape, kAnyExtent) == 0; }
size_t bytes_of(const Array& array) { return array.is_stored ? byte_count(DType::F32, element_count(array.shape)) : 0; }

// From [inputs, outputs], as old files and `flipped` store it.
Tensor untransposed(const Tensor& stored) {
  const int64_t outputs = stored.shape[0];
  return reshape(transpose(reshape(stored, {-1, outputs}), std::array<int64_t, 2>{1, 0}), stored.shape);
}

class Reader {
 public:
  Reader(Source& source, Graph& graph) : source_(source), sections_(source.cfg.sections), graph_(graph) {}

  void run() {
    const std::string& first = sections_[0].name;
    if (first != net_kind().name && first != net_kind().alias) {
      throw FormatError(fmt::format("its first section is [{}], not [net]", first));
    }
    layers_.resize(sections_.size());
    on_behalf_of(0, [&] { layers_[0].layout.output = input_map(); });
    for (size_t place = 1; place < layers_.size(); ++place) on_behalf_of(place, [&] { size_layer(place); });
    if (source_.weights) fit_weights();
    if (!layers_[0].layout.output.is_known()) return;

    for (const Section& section : sections_) {
      if (const Line* name = section.find(kNameKey)) stated_names_.insert(name->value);
    }
    add_result(0, std::string(kInputName));
    graph_.add_boundary(Node::Role::Input, kMain, layers_[0].result, 0);
    for (size_t place = 1; place < layers_.size(); ++place) on_behalf_of(place, [&] { add_node(place); });
    for (size_t place = 1; place < layers_.size(); ++place) {
      if (graph_[layers_[place].result].use_count == 0 || kind_at(place).is_head()) {
        graph_.add_boundary(Node::Role::Output, kMain, layers_[place].result, place);
      }
    }
  }

 private:
  const Kind& kind_at(size_t place) const { return kind_named(sections_[place].name); }

  std::string title(size_t place) const {
    const Section& section = sections_[place];
    return fmt::format("{}[{}] (line {})", place == 0 ? "" : fmt::format("layer {} ", place - 1), section.name,
                       section.header.number);
  }

  void on_behalf_of(size_t place, absl::FunctionRef<void()> action) const {
    try {
      action();
    } catch (const FormatError& cause) {
      throw FormatError(fmt::format("{}: {}", title(place), cause.what()));
    }
  }

  Map input_map() const {
    require_exact_case(sections_[0], net_kind());
    const auto get = [&](std::string_view key) { return integer_in(sections_[0], net_kind(), key); };
    if (get("channels") > 0 && get("height") > 0 && get("width") > 0) {
      return {get("channels"), get("height"), get("width")};
    }
    if (get("inputs") > 0) return Map::flat(get("inputs"));
    if (sections_.size() > 1) throw FormatError("it needs a positive `width`, `height` and `channels`, or `inputs`");
    return {};
  }

  static std::vector<size_t> places_in(const Line& line, size_t place) {
    const auto own = static_cast<int64_t>(place) - 1;
    std::vector<size_t> places;
    for (const int64_t index : indices_in(line)) {
      const int64_t absolute = index < 0 ? own + index : index;
      if (absolute < 0 || absolute >= own) {
        throw FormatError(fmt::format("`{}` has {}, which is no layer before this one", line.key, index));
      }
      places.push_back(absolute + 1);
    }
    return places;
  }

  void size_layer(size_t place) {
    const Section& section = sections_[place];
    const Kind& kind = kind_at(place);
    if (section.name == net_kind().name || section.name == net_kind().alias) {
      throw FormatError("only the first section can describe the network");
    }
    require_exact_case(section, kind);
    Layer& layer = layers_[place];
    if (kind.reads_previous()) layer.inputs.push_back(place - 1);
    const std::string_view key = index_key_of(section);
    if (const Line* line = key.empty() ? nullptr : section.find(key)) {
      std::ranges::copy(places_in(*line, place), std::back_inserter(layer.inputs));
    } else if (!key.empty() && kind.is_known() && !kind.is_head()) {
      throw FormatError(fmt::format("it needs `{}`", key));
    }
    std::vector<Map> maps;
    for (const size_t input : layer.inputs) maps.push_back(layers_[input].layout.output);
    layer.layout = layout_of(section, maps);
    // Only weights that fit can bear out the guess.
    if (!kind.is_known() && !source_.weights) layer.layout.output = {};

    const Line* shared = kind.name == "convolutional" ? section.find("share_index") : nullptr;
    if (shared == nullptr) return;
    layer.shares_with = places_in(*shared, place)[0];
    if (!std::ranges::equal(layer.layout.arrays, layers_[layer.shares_with].layout.arrays, {}, &Array::shape,
                            &Array::shape)) {
      throw FormatError("`share_index` names a layer whose weights have another shape");
    }
    for (Array& array : layer.layout.arrays) array.is_stored = false;
  }

  void read_header() {
    rest_ = source_.weights->bytes();
    std::array<int32_t, 2> version{};
    std::memcpy(version.data(), rest_.data(), rest_.size() < sizeof(version) ? 0 : sizeof(version));
    const auto [major, minor] = version;
    constexpr int32_t kHighestVersion = 1000;
    is_transposed_ = major > kHighestVersion || minor > kHighestVersion;
    const size_t size = !is_transposed_ && int64_t{major} * 10 + minor >= 2 ? 20 : 16;
    if (rest_.size() < size) throw FormatError(fmt::format("{} ends in its header, before layer 0", weights_name()));
    if (!is_transposed_) source_.header = rest_.substr(0, size);
    rest_.remove_prefix(size);
  }

  std::string weights_name() const { return printable(source_.weights->path().string()); }

  [[noreturn]] void reject_unknown(size_t place) const {
    throw FormatError(
        fmt::format("{} is of an unknown kind, so there is no telling where in {} the weights after it lie",
                    title(place), weights_name()));
  }

  // The file must hold just what the layers need. Its size also tells which Darknet wrote it.
  void fit_weights() {
    read_header();
    size_t needed = 0;
    size_t optional = 0;
    size_t last = 0;  // with weights
    std::vector<size_t> unknown;
    for (size_t place = 1; place < layers_.size(); ++place) {
      if (!kind_at(place).is_known()) unknown.push_back(place);
      for (const Array& array : layers_[place].layout.arrays) {
        if (!array.is_stored) continue;
        if (!is_known(array.shape) && !unknown.empty()) reject_unknown(unknown.back());
        if (!is_known(array.shape)) throw FormatError(title(place) + ": the size of its input is not known");
        needed += bytes_of(array);
        optional += array.is_optional ? bytes_of(array) : 0;
        last = place;
      }
    }
    if (needed == rest_.size()) return;
    if (needed - optional == rest_.size()) {
      for (Layer& layer : layers_) std::erase_if(layer.layout.arrays, [](const Array& a) { return a.is_optional; });
      return;
    }
    const size_t left = needed < rest_.size() ? rest_.size() - needed : 0;
    if (!unknown.empty() && (unknown[0] < last || (left > 0 && unknown.size() > 1))) reject_unknown(unknown[0]);
    if (left == 0) return;  // it is too short, and `take` will find where
    if (unknown.empty() || left % sizeof(float) != 0) {
      throw FormatError(fmt::format("{} does not fit: it has {} left after {}, the last with weights", weights_name(),
                                    counted(left, "byte"), title(last)));
    }
    layers_[unknown[0]].layout.arrays.push_back({"weights", {static_cast<int64_t>(left / sizeof(float))}});
  }

  Tensor take(const Array& array, const Section& section) {
    const size_t size = bytes_of(array);
    if (size > rest_.size()) {
      throw FormatError(
          fmt::format("{} is cut short, or is for another network: it has {} left for the {}, which take {}",
                      weights_name(), counted(rest_.size(), "byte"), array.name, size));
    }
    const Tensor tensor = Tensor::viewing(DType::F32, array.shape, rest_.substr(0, size));
    rest_.remove_prefix(size);
    const Kind& kind = kind_named(section.name);
    if (is_transposed_ && (kind.name == "rnn" || kind.name == "gru" || kind.name == "lstm")) {
      throw FormatError("transposed weights are not supported for this kind of layer");
    }
    const bool is_turned =
        tensor.rank() == 2 ? is_transposed_ : tensor.rank() == 4 && integer_in(section, kind, "flipped") != 0;
    return is_turned ? untransposed(tensor) : tensor;
  }

  ValueId add_value(Shape shape, const std::string& name, Origin origin) {
    const Type type{.dtype = DType::F32, .ranked = true, .shape = std::move(shape)};
    return graph_.add_value(kMain, graph_.interner.with_symbols(type), graph_.interner.text(name), origin);
  }

  void add_result(size_t place, std::string name) {
    if (const Line* stated = sections_[place].find(kNameKey)) {
      name = stated->value;
    } else if (stated_names_.contains(name)) {
      name += "/layer";
    }
    const Map map = place == 0 || kind_at(place).is_known() ? layers_[place].layout.output : Map();
    layers_[place].result = add_value(map.shape(), name, place);
  }

  void add_weights(size_t place, std::string_view stem) {
    Layer& layer = layers_[place];
    layer.weights.resize(layer.layout.arrays.size());
    for (const Array& array : layer.layout.arrays) {
      const ValueId value = add_value(array.shape, fmt::format("{}.{}", stem, array.name), kNoOrigin);
      layer.weights[array.operand] = value;
      if (array.is_stored && source_.weights) graph_.set_constant(value, take(array, sections_[place]));
      source_.lacks_weights = source_.lacks_weights || (array.is_stored && !source_.weights);
    }
  }

  AttributesId attributes_of(size_t place) {
    const Section& section = sections_[place];
    const Kind& kind = kind_at(place);
    std::vector<Attribute> attributes;
    absl::flat_hash_set<std::string_view> seen = {"", kNameKey, kSectionHint, index_key_of(section)};
    arena_.clear();
    for (const Line& line : section.lines) {
      if (!seen.insert(line.key).second) continue;
      const Datum value = value_of(line, kind, arena_);
      const bool is_hint = kind.is_known() && kind.find(line.key) == nullptr;
      attributes.push_back({line.key, is_hint ? value.flagged(Datum::kHint) : value});
    }
    attributes.push_back({kSectionHint, Datum::of_size(place).flagged(Datum::kHint)});
    return graph_.interner.attributes(attributes);
  }

  void add_node(size_t place) {
    const Kind& kind = kind_at(place);
    Layer& layer = layers_[place];
    const std::string name = usual_name(kind.name, place - 1);
    if (layer.shares_with == 0) {
      add_weights(place, name);
    } else {
      layer.weights = layers_[layer.shares_with].weights;
    }
    std::vector<ValueId> operands;
    for (const size_t input : layer.inputs) operands.push_back(layers_[input].result);
    std::ranges::copy(layer.weights, std::back_inserter(operands));
    add_result(place, name);
    graph_.aliases.emplace(graph_.interner.text(std::to_string(place - 1)), layer.result);
    const std::string op =
        kind.is_known() ? std::string(kind.name) : std::string(kCustomPrefix) + sections_[place].name;
    graph_.add_node({.op = graph_.interner.op(op),
                     .attributes = attributes_of(place),
                     .results = {layer.result, 1},
                     .scope = kMain,
                     .origin = static_cast<Origin>(place)},
                    operands);
  }

  Source& source_;
  const std::vector<Section>& sections_;
  Graph& graph_;
  std::vector<Layer> layers_;
  absl::flat_hash_set<std::string> stated_names_;
  std::string_view rest_;  // of the weights file
  bool is_transposed_ = false;
  Arena arena_;
};

}  // namespace

std::unique_ptr<Source> read_model(Model& model) {
  auto source = std::make_unique<Source>();
  source->cfg = parse_cfg(model.file->bytes());
  source->own_count = source->cfg.sections.size();
  std::error_code ignored;
  const std::filesystem::path beside = in_any_case(weights_beside(model.file->path()));
  if (!model.weights.empty()) {
    source->weights = std::make_unique<const InputFile>(model.weights);
  } else if (exists(symlink_status(beside, ignored)) && beside != model.file->path()) {
    source->weights = std::make_unique<const InputFile>(beside);
  }
  if (source->weights) require_weights(*source->weights);
  model.graph.add_scope(Scope::Kind::Entry);
  Reader(*source, model.graph).run();
  return source;
}

}  // namespace rw::darknet
