// Writes each listed layer's section and weights. A section is sized as a reader would size it, and must then agree
// with the graph.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>

#include "adapters/darknet/listing.h"
#include "adapters/darknet/sections.h"
#include "adapters/darknet/source.h"
#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::darknet {
namespace {

// Version 0.2.0, and no images seen.
constexpr std::string_view kNewHeader("\0\0\0\0\2\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 20);

// Empty if the op is none of Darknet's.
std::string_view section_name_of(std::string_view op) {
  if (!op.starts_with(kCustomPrefix)) return kind_named(op).name;
  const std::string_view name = op.substr(kCustomPrefix.size());
  const bool is_word =
      std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.'; });
  return is_word && !kind_named(name).is_known() && name != net_kind().name && name != net_kind().alias ? name : "";
}

// Whether a name was made from a layer's place in an earlier list, and so is not worth keeping.
bool is_made_up(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find('/'));
  const size_t last = stem.find_last_not_of("0123456789");
  if (last == std::string_view::npos || stem[last] != '_') return name.empty() || stem == kInputName;
  return stem.substr(0, last) == "layer" || kind_named(stem.substr(0, last)).is_known();
}

bool fits(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return x == y || x < 0 || y < 0; });
}

bool misleads_pjreddie(const Section& section) {
  const Kind& kind = kind_named(section.name);
  const auto get = [&](std::string_view key) { return integer_in(section, kind, key); };
  const Line* activation = section.find("activation");
  if (activation != nullptr && (activation->value == "swish" || activation->value == "mish")) return true;
  if (kind.name == "convolutional") return get("size") == 1 && (get("stride") > 1 || get("padding") > 0);
  return kind.name == "sam" || kind.name == "scale_channels" || (kind.name == "route" && get("groups") > 1);
}

class Writer {
 public:
  Writer(const Model& model, std::vector<std::string>& notes)
      : source_(source_of(model)), graph_(model.graph), notes_(notes), is_used_(source_.cfg.sections.size()) {}

  void run() {
    refuse_foreign_ops(graph_, "Darknet", [&](NodeId node) { return section_name_of(graph_.op_name(node)).empty(); });
    const ValueId input = checked_input();
    entries_ = list_layers(graph_);
    for (const Entry& entry : entries_) {
      if (entry.node != NodeId::None && origin_of(entry.node) != kNoOrigin) is_used_[origin_of(entry.node)] = true;
      if (entry.is_output) shown_.insert(entry.value);
    }
    cfg.line_end = source_.cfg.line_end;
    Section& net = cfg.sections.emplace_back(source_.cfg.sections[0]);
    state_input(net, *graph_[input].type, !entries_.empty() && entries_[0].node == NodeId::None);
    state_name(net, graph_[input].name, kInputName);
    for (int64_t index = 0; index < std::ssize(entries_); ++index) add_layer(index);

    const auto ends_as_before = [&](NodeId output) { return graph_[output].origin + 1 == source_.own_count; };
    if (std::ranges::any_of(graph_[kMain].outputs, ends_as_before)) cfg.below = comments_before(source_.own_count);
    std::ranges::copy(source_.cfg.below, std::back_inserter(cfg.below));
  }

  Cfg cfg;
  std::vector<ValueId> arrays;  // in the order of the weights file

 private:
  ValueId checked_input() const {
    const std::vector<NodeId>& inputs = graph_[kMain].inputs;
    if (inputs.size() != 1) throw FormatError(fmt::format("a Darknet network has one input, not {}", inputs.size()));
    const ValueId input = graph_.boundary_value(inputs[0]);
    const Type& type = *graph_[input].type;
    if (type.dtype != DType::F32 || !Map::of(type).is_known() || element_count(Map::of(type).shape()) == 0) {
      throw FormatError(
          fmt::format("the input {} is {}, and Darknet needs f32[batch, channels, height, width] or f32[batch, size], "
                      "fixed but for the batch; --shape can fix it",
                      quote(graph_[input].name), notation(graph_, &type)));
    }
    return input;
  }

  // The section whose text a node keeps: that of its attributes, or else that of the layer that it replaced.
  Origin origin_of(NodeId node) const {
    const Kind& kind = kind_named(graph_.op_name(node));
    for (const Origin origin : {hinted_origin(node), graph_[graph_[node].results.first].origin}) {
      if (origin >= source_.cfg.sections.size()) continue;
      const std::string& name = source_.cfg.sections[origin].name;
      if (kind.is_known() ? &kind_named(name) == &kind : name == section_name_of(graph_.op_name(node))) return origin;
    }
    return kNoOrigin;
  }

  Origin hinted_origin(NodeId node) const {
    const Datum* hint = find_attribute(graph_.attributes(node), kSectionHint);
    return hint != nullptr && hint->is(Datum::Kind::Int) ? static_cast<Origin>(hint->integer) : kNoOrigin;
  }

  // Those of the removed sections just before this one. What a cut takes off the front goes with its comments.
  std::vector<Line> comments_before(size_t origin) const {
    size_t first = origin;
    while (origin <= source_.own_count && first > 1 && !is_used_[first - 1]) --first;
    std::vector<Line> comments;
    if (first == 1 && graph_[graph_.boundary_value(graph_[kMain].inputs[0])].origin != 0) return comments;
    for (; first < origin; ++first) {
      std::ranges::copy(source_.cfg.sections[first].comments(), std::back_inserter(comments));
    }
    return comments;
  }

  static void state_name(Section& section, std::string_view name, std::string_view usual) {
    const Line* stated = section.find(kNameKey);
    if (name.empty() || name == usual) return section.remove(kNameKey);
    if (stated == nullptr || stated->value != name) section.set(kNameKey, name);
  }

  Map map_at(int64_t index) const {
    const ValueId value = index == kNetInput ? graph_.boundary_value(graph_[kMain].inputs[0]) : entries_[index].value;
    return Map::of(*graph_[value].type);
  }

  void add_layer(int64_t index) {
    const Entry& entry = entries_[index];
    Section section;
    if (entry.node != NodeId::None) {
      try {
        section = section_of(entry, index);
      } catch (const FormatError& cause) {
        throw FormatError(fmt::format("{}: {}", describe(graph_, entry.node), cause.what()));
      }
    } else if (entry.inputs[0] == kNetInput) {
      section = Section::named("maxpool");
      section.set("size", "1");
      section.set("stride", "1");
    } else {
      section = Section::named("route");
      state_indices(section, "layers", entry.inputs, index);
    }
    const std::string_view name = graph_[entry.value].name;
    const bool keeps_name =
        entry.is_output || (entry.node != NodeId::None && !shown_.contains(entry.value) && !is_made_up(name));
    state_name(section, keeps_name ? name : "", usual_name(kind_named(section.name).name, index));
    follow_opencv(kind_named(section.name).name, index);
    cfg.sections.push_back(std::move(section));
  }

  Section section_of(const Entry& entry, int64_t index) {
    const NodeId node = entry.node;
    const Origin origin = origin_of(node);
    const bool is_new = origin == kNoOrigin;
    Section section = is_new ? Section::named(section_name_of(graph_.op_name(node))) : source_.cfg.sections[origin];
    if (!is_new && !written_.insert(origin).second) {
      section.above = {Line()};
    } else if (!is_new && origin < source_.own_count) {
      const std::vector<Line> comments = comments_before(origin);
      section.above.insert(section.above.begin(), comments.begin(), comments.end());
    }
    const Kind& kind = kind_named(section.name);
    const std::span<const int64_t> listed = std::span(entry.inputs).subspan(kind.reads_previous() ? 1 : 0);
    const std::string_view index_key = index_key_of(section);
    if (index_key.empty() && !listed.empty()) throw FormatError("its weights must be constants");
    if (!index_key.empty()) state_indices(section, index_key, listed, index);
    if (graph_[node].origin == kNoOrigin) {
      state_attributes(section, graph_.attributes(node), is_new, !is_new && hinted_origin(node) == origin);
    }
    // Only these weights are turned as they are read.
    if (!source_.lacks_weights && kind.name == "convolutional") section.remove("flipped");

    std::vector<Map> inputs;
    for (const int64_t input : entry.inputs) inputs.push_back(map_at(input));
    std::vector<ValueId> weights;
    for (size_t i = inputs.size(); i < graph_[node].operands.size(); ++i) weights.push_back(graph_.operand(node, i));
    Layout layout = layout_of(section, inputs);
    check_weights(kind, layout.arrays, weights);
    const Map wanted = map_at(index);
    if (kind.is_known() && !fits({layout.output.channels, layout.output.height, layout.output.width},
                                 {wanted.channels, wanted.height, wanted.width})) {
      throw FormatError(fmt::format("Darknet would give it the shape {}, not {}", shape_text(layout.output.shape()),
                                    shape_text(wanted.shape())));
    }
    if (is_new && kind.name == "connected" && spare_opencv(section, entry, index)) layout = layout_of(section, inputs);
    if (kind.name != "convolutional" || !shares_weights(section, weights, index)) add_arrays(layout.arrays, weights);

    if (is_new && misleads_pjreddie(section) && !std::exchange(needs_a_fork_, true)) {
      note(fmt::format("pjreddie's Darknet would misread layer {}; AlexeyAB's and OpenCV read it", index));
    }
    const auto is_renamed = [&](ValueId value) { return graph_[value].name.find('.') == std::string_view::npos; };
    if (graph_[node].origin != kNoOrigin && std::ranges::any_of(weights, is_renamed)) {
      note("a weights file has no names, so those of weights are not kept");
    }
    return section;
  }

  void check_weights(const Kind& kind, std::vector<Array>& wanted, std::span<const ValueId> weights) {
    const auto is_stored = [&](ValueId v) { return v != ValueId::None && graph_[v].producer == NodeId::None; };
    if (!std::ranges::all_of(weights, is_stored)) throw FormatError("its weights must be constants, after its layers");
    for (size_t i = 0; !kind.is_known() && i < weights.size(); ++i) {
      wanted.push_back({"weights", graph_[weights[i]].type->shape, i});
    }
    if (!wanted.empty() && wanted[0].is_optional) {
      const bool has_it = weights.size() == wanted.size();
      if (std::exchange(has_optional_, has_it) == !has_it) {
        throw FormatError("it has biases unlike an earlier layer of its kind, and no Darknet reads both");
      }
      if (!has_it) wanted.erase(wanted.begin());
    }
    if (weights.size() != wanted.size()) {
      throw FormatError(fmt::format("it reads {}, and such a layer holds {}", counted(weights.size(), "constant"),
                                    wanted.empty() ? "none" : std::to_string(wanted.size())));
    }
    for (const Array& array : wanted) {
      const Type* type = graph_[weights[array.operand]].type;
      if (type->dtype != DType::F32 || !fits(type->shape, array.shape)) {
        throw FormatError(fmt::format("its {} are {}, and Darknet would read f32{}", array.name, notation(graph_, type),
                                      shape_text(array.shape)));
      }
    }
  }

  // A layer that shared its weights goes on doing so, if an earlier one still has them.
  bool shares_weights(Section& section, const std::vector<ValueId>& weights, int64_t index) {
    const int64_t owner = owners_.try_emplace(weights, index).first->second;
    if (owner == index) section.remove("share_index");
    if (section.find("share_index") == nullptr) return false;
    state_indices(section, "share_index", {&owner, 1}, index);
    return true;
  }

  void add_arrays(std::span<const Array> stored, std::span<const ValueId> weights) {
    for (const Array& array : stored) {
      const ValueId value = weights[array.operand];
      if (!array.is_stored) continue;
      if (!source_.lacks_weights && !graph_[value].is_constant()) {
        throw FormatError(fmt::format("its {} were never loaded", array.name));
      }
      if (source_.lacks_weights && graph_[value].is_constant()) {
        note("the model has no weights, so new ones are not written");
      }
      arrays.push_back(value);
    }
  }

  // OpenCV counts a dense layer's inputs by a height and a width that it does not take over from a route's layers.
  void follow_opencv(std::string_view kind, int64_t index) {
    if (kind == "avgpool" || kind == "connected") misleads_opencv_ = false;
    if (kind == "route" || kind == "scale_channels") {
      misleads_opencv_ = misleads_opencv_ || !map_at(index).has_area_of(map_at(index - 1));
    }
    const int64_t input = entries_[index].inputs[0];
    is_matrix_.push_back(kind == "connected" || (kind != "convolutional" && input != kNetInput && is_matrix_[input]));
  }

  // Where it would miscount them, or then a second reader's, a convolution over the whole input does the same.
  bool spare_opencv(Section& section, const Entry& entry, int64_t index) {
    const Map input = map_at(index - 1);
    const bool is_read_again = graph_[graph_.operand(entry.node, 0)].use_count > 1 && input.height > 1;
    if (!misleads_opencv_ && !is_read_again && (index == 0 || input.height > 1 || input.width == 1)) return false;
    if (input.height != input.width || input.height < 0 || (index > 0 && is_matrix_[index - 1])) {
      note(fmt::format("OpenCV may not load layer {}, since it miscounts the inputs of a dense layer there", index));
      return false;
    }
    Section convolution = Section::named("convolutional");
    convolution.set("filters", section.find("output")->value);
    convolution.set("size", std::to_string(input.height));
    convolution.set("stride", "1");
    section.remove("output");
    std::ranges::copy(section.lines, std::back_inserter(convolution.lines));
    section = std::move(convolution);
    return true;
  }

  void note(const std::string& text) {
    if (noted_.insert(text).second) notes_.push_back(text);
  }

  const Source& source_;
  const Graph& graph_;
  std::vector<std::string>& notes_;
  absl::flat_hash_set<std::string> noted_;
  std::vector<Entry> entries_;
  std::vector<bool> is_used_;  // of each section that was read
  absl::flat_hash_set<Origin> written_;
  absl::flat_hash_set<ValueId> shown_;  // the outputs
  absl::flat_hash_map<std::vector<ValueId>, int64_t> owners_;
  std::optional<bool> has_optional_;
  bool needs_a_fork_ = false;
  bool misleads_opencv_ = false;
  std::vector<bool> is_matrix_;  // whether OpenCV gives each layer two axes
};

void write_array(OutputFile& file, const Source& source, const Tensor& tensor) {
  tensor.write([&](std::string_view bytes) {
    const InputFile* home = source.weights.get();
    for (const InputFile* joined : source.joined_weights) home = joined->holds(bytes) ? joined : home;
    home == nullptr ? file.write(bytes) : file.copy(*home, bytes);
  });
}

}  // namespace

void note_stale_weights(const OutputFiles& out, std::vector<std::string>& notes) {
  std::error_code ignored;
  if (const std::filesystem::path path = in_any_case(weights_beside(out.path())); exists(path, ignored)) {
    notes.push_back(fmt::format("the model has no weights, so {} is left as it was", printable(path.string())));
  }
}

void write_model(const Model& model, OutputFiles& out, std::vector<std::string>& notes) {
  const Source& source = source_of(model);
  Writer writer(model, notes);
  writer.run();
  out.main().write(text_of(writer.cfg));
  if (source.lacks_weights) return note_stale_weights(out, notes);
  if (writer.arrays.empty() && !source.weights && source.own_count > 1) return note_stale_weights(out, notes);
  OutputFile& file = out.add(place_of_weights(model, out.path(), weights_beside(out.path())));
  file.write(source.header.empty() ? kNewHeader : source.header);
  for (const ValueId array : writer.arrays) write_array(file, source, model.graph.constant(array));
}

}  // namespace rw::darknet
