// From a graph to an nnet3 model or a config. Lines and components stay in their places, and new ones go beside those
// that read them.
#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "adapters/kaldi/descriptors.h"
#include "adapters/kaldi/layer.h"
#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::kaldi {
namespace {

using Role = Node::Role;

// Nodes have one set of names, and components another.
class Namespace {
 public:
  // A component-node also takes `NAME_input`.
  bool take(const std::string& name, bool with_input = false) {
    if (!is_legal_name(name) || !descriptor_arguments(name).empty() || taken_.contains(name)) return false;
    if (with_input && !taken_.insert(name + "_input").second) return false;
    return taken_.insert(name).second;
  }

  std::string take_like(std::string_view wish, bool with_input = false) {
    std::string stem(wish);
    std::ranges::replace(stem, '/', '.');
    std::ranges::replace_if(stem, [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; }, '_');
    if (!is_legal_name(stem)) stem.insert(stem.begin(), '_');
    std::string name = stem;
    while (!take(name, with_input)) name = fmt::format("{}_{}", stem, ++last_suffix_[stem]);
    return name;
  }

 private:
  absl::flat_hash_set<std::string> taken_;
  absl::flat_hash_map<std::string, uint32_t> last_suffix_;
};

struct PlacedLine {
  Origin place;
  std::string text;
};

struct PlacedLayer {
  Origin place;
  std::string name;
  Layer layer;
};

class Writer {
 public:
  Writer(const Graph& graph, const Source& source, std::vector<std::string>& notes)
      : graph_(graph),
        source_(source),
        notes_(notes),
        descriptors_(graph, [this](ValueId value, bool is_held) { return name_of(value, is_held); }),
        names_(graph.node_ids().size()),
        components_(graph.node_ids().size()) {
    for (const NodeId node : graph.nodes(kMain)) {
      const std::string_view op = graph.op_name(node);
      if (graph[node].role == Role::Keep && graph[node].origin != kNoOrigin) {
        old_outputs_.insert(source.entries[graph[node].origin].line->get("name"));
      }
      if (graph[node].role == Role::Compute && op != "Identity" && descriptor_arguments(op).empty()) {
        nodes_.push_back(node);
      }
    }
    for (Origin origin = 0; origin < source.entries.size(); ++origin) {
      const Entry& entry = source.entries[origin];
      const bool is_node = entry.line != nullptr && entry.line->keyword != "component";
      if (!is_node && entry.component != nullptr && entry.weight == nullptr) places_[entry.component] = origin;
      if (entry.line != nullptr && entry.line->keyword.empty()) {
        lines_.push_back({origin, std::string(entry.line->text)});
      }
      if (is_node && entry.line->keyword == "output-node") old_outputs_.insert(entry.line->get("name"));
    }
  }

  void write(Encoder& encoder) {
    name_nodes();
    choose_components();
    add_boundary_lines(graph_[kMain].inputs);
    for (const NodeId node : nodes_) add_line(node);
    add_boundary_lines(graph_[kMain].outputs);
    if (!holders_.empty()) {
      notes_.push_back(fmt::format("added {}, where Kaldi cannot nest a descriptor in what reads it",
                                   counted(holders_.size(), "NoOpComponent")));
    }
    if (source_.form == Form::Config) {
      std::vector<PlacedLine> components;
      for (const auto& [place, name, layer] : layers_) components.push_back({place, config_line(graph_, layer, name)});
      lines_.insert(lines_.begin(), components.begin(), components.end());
    }
    std::ranges::stable_sort(lines_, {}, &PlacedLine::place);
    encoder.out.write(source_.opening);
    for (const PlacedLine& line : lines_) {
      // Kaldi takes a carriage return anywhere but on a blank line.
      const bool is_blank = line.text.find_first_not_of(kBlanks) == std::string::npos;
      encoder.out.write(line.text);
      encoder.out.write(is_blank ? "\n" : source_.line_end);
    }
    if (source_.form != Form::Config) write_components(encoder);
  }

 private:
  bool is_range(NodeId node) const { return graph_.op_name(node) == "DimRange"; }

  // The line that it was read from, or else that of the node which it replaced.
  Origin origin_of(NodeId node) const {
    if (graph_[node].origin != kNoOrigin || graph_[node].results.empty()) return graph_[node].origin;
    const Origin origin = graph_[graph_[node].results.first].origin;
    return source_.entry(origin).line == nullptr ? kNoOrigin : origin;
  }

  void name_boundary(NodeId node, std::string_view usual) {
    const std::string name(graph_.node_name(node));
    names_[node] = node_names_.take(name) ? name : node_names_.take_like(is_legal_name(name) ? usual : name);
    if (names_[node] != name) notes_.push_back(fmt::format("{} is written as {}", quote(name), quote(names_[node])));
  }

  // The engine calls a value that has lost its name `NAME/op`. Another name that is not legal is a user's.
  std::string_view second_choice(NodeId node) const {
    const Line* line = source_.entry(origin_of(node)).line;
    if (line == nullptr || graph_.has_own_name(node)) return graph_.node_name(node);
    const Value& value = graph_[graph_[node].results.first];
    const std::string_view stem = value.name.substr(0, value.name.find('/'));
    const bool has_lost_it = value.boundary_uses > 0 || stem == line->get("name") || old_outputs_.contains(stem);
    return has_lost_it ? line->get("name") : value.name;
  }

  // The interface chooses first. A node whose value is, or was, an output goes by its own name.
  void name_nodes() {
    for (const NodeId node : graph_[kMain].inputs) name_boundary(node, kMainInput);
    for (const NodeId node : graph_[kMain].outputs) name_boundary(node, kMainOutput);
    for (const NodeId node : nodes_) {
      const std::string name(graph_[node].results.empty() ? "" : graph_[graph_[node].results.first].name);
      if (!old_outputs_.contains(name) && node_names_.take(name, !is_range(node))) names_[node] = name;
    }
    for (const NodeId node : nodes_) {
      if (names_[node].empty()) names_[node] = node_names_.take_like(second_choice(node), !is_range(node));
    }
    node_places_.resize(names_.size(), source_.entries.size());
    Origin next = source_.entries.size();
    for (NodeId node = graph_[kMain].last; node != NodeId::None; node = graph_[node].previous) {
      node_places_[node] = next = origin_of(node) == kNoOrigin ? next : origin_of(node);
    }
  }

  std::string name_of(ValueId value, bool is_held) {
    if (!is_held) return names_[graph_[value].producer];
    std::string& name = holders_[value];
    if (name.empty()) name = node_names_.take_like(fmt::format("{}.noop", graph_[value].name), true);
    return name;
  }

  const std::string& add_layer(Layer layer, std::string_view wish, Origin place_of_node) {
    const Origin place = layer.model != nullptr && places_.contains(layer.model) ? places_[layer.model]
                         : source_.form == Form::Config                          ? place_of_node
                                                                                 : kNoOrigin;
    return layers_.emplace_back(PlacedLayer{place, component_names_.take_like(wish), std::move(layer)}).name;
  }

  // Those that stay choose their names first. New ones are one component if they share their weights.
  void choose_components() {
    absl::flat_hash_map<const Component*, std::string> kept;
    std::vector<std::pair<NodeId, Layer>> changed;
    for (const NodeId node : nodes_) {
      if (is_range(node)) continue;
      Layer layer = layer_of(graph_, source_, node);
      if (!layer.is_unchanged) {
        changed.emplace_back(node, std::move(layer));
        continue;
      }
      std::string& name = kept[layer.model];
      if (name.empty()) name = add_layer(layer, layer.model->name, kNoOrigin);
      components_[node] = name;
    }
    for (const Entry& entry : source_.drops_unused ? std::span<const Entry>() : source_.entries) {
      if (entry.component != nullptr && !entry.component->is_used) keep_unused(*entry.component);
    }
    absl::flat_hash_map<std::tuple<OpId, AttributesId, int64_t, std::vector<ValueId>>, std::string> made;
    for (auto& [node, layer] : changed) {
      std::string alone;
      std::string& name = layer.weights.empty()
                              ? alone
                              : made[{graph_[node].op, graph_[node].attributes, layer.input_width, layer.weights}];
      const Component* replaced = source_.entry(origin_of(node)).component;
      const bool is_heir = replaced != nullptr && !kept.contains(replaced);
      if (name.empty()) name = add_layer(std::move(layer), is_heir ? replaced->name : names_[node], node_places_[node]);
      components_[node] = name;
    }
  }

  void keep_unused(const Component& component) {
    if (component.source->is_binary == source_.is_binary) {
      add_layer({.model = &component, .is_unchanged = true}, component.name, kNoOrigin);
    } else {
      notes_.push_back(fmt::format("the joined model's unused component {} is left out", quote(component.name)));
    }
  }

  void add_line(Origin origin, Origin place, std::string_view keyword, const Changes& options) {
    for (ValueId value = descriptors_.take_held(); value != ValueId::None; value = descriptors_.take_held()) {
      const std::string name = name_of(value, true);
      const int64_t width = known_width(width_of(graph_, value), quote(graph_[value].name));
      const Layer no_op{quote(name), "NoOpComponent", layout_of("NoOpComponent"), {}, {}, width, width};
      lines_.push_back({place, fmt::format("component-node name={} component={} input={}", name,
                                           add_layer(no_op, name, place), descriptors_.text_of_held(value))});
    }
    const Line* old = source_.entry(origin).line;
    lines_.push_back(
        {place, with_options(old != nullptr && old->keyword == keyword ? *old : parse_line(keyword), options)});
  }

  void add_line(NodeId node) {
    const ValueId input = graph_.operand(node, 0);
    if (!is_range(node)) {
      return add_line(origin_of(node), node_places_[node], "component-node",
                      {{"name", names_[node]}, {"component", components_[node]}, {"input", descriptors_.text(input)}});
    }
    const auto stated = [&](std::string_view name) {
      return std::to_string(find_attribute(graph_.attributes(node), name)->integer);
    };
    add_line(origin_of(node), node_places_[node], "dim-range-node",
             {{"name", names_[node]},
              {"input-node", descriptors_.node(input)},
              {"dim-offset", stated("dim_offset")},
              {"dim", stated("dim")}});
  }

  // They share out their places, since the order of their lines is that of the interface.
  void add_boundary_lines(std::span<const NodeId> boundary) {
    std::vector<Origin> places;
    for (const NodeId node : boundary) {
      places.push_back(graph_[node].origin != kNoOrigin || graph_[node].role == Role::Output ? graph_[node].origin : 0);
    }
    std::ranges::sort(places);
    for (size_t i = 0; i < boundary.size(); ++i) {
      const NodeId node = boundary[i];
      const ValueId value = graph_.boundary_value(node);
      if (graph_[node].role == Role::Output) {
        add_line(graph_[node].origin, places[i], "output-node",
                 {{"name", names_[node]}, {"input", descriptors_.text(value)}});
        continue;
      }
      const int64_t width = known_width(width_of(graph_, value), describe(graph_, node));
      add_line(graph_[node].origin, places[i], "input-node", {{"name", names_[node]}, {"dim", std::to_string(width)}});
    }
  }

  void write_components(Encoder& encoder) {
    encoder.out.write(source_.gap);
    if (layers_.size() == source_.components.size()) {
      encoder.out.write(source_.counter);
    } else {
      encoder.token("<NumComponents>");
      encoder.integer(std::ssize(layers_));
      encoder.end_line();
    }
    std::ranges::stable_sort(layers_, {}, &PlacedLayer::place);
    for (const auto& [place, name, layer] : layers_) {
      if (layer.is_unchanged && name == layer.model->name) {
        encoder.out.write(layer.model->label);
      } else {
        encoder.token("<ComponentName>");
        encoder.token(name);
      }
      if (layer.is_unchanged) {
        encoder.copy(*layer.model->source->file, layer.model->bytes);
        continue;
      }
      encoder.token(fmt::format("<{}>", layer.op));
      write_fields(graph_, layer, encoder);
      encoder.token(fmt::format("</{}>", layer.op));
      encoder.end_line();
    }
    encoder.out.write(source_.closing);
  }

  const Graph& graph_;
  const Source& source_;
  std::vector<std::string>& notes_;
  Descriptors descriptors_;
  std::vector<NodeId> nodes_;  // those that get a line, but for the boundary
  Namespace node_names_;
  Namespace component_names_;
  absl::flat_hash_set<std::string_view> old_outputs_;  // and what was held: the engine hands these names on
  IdVector<NodeId, std::string> names_;
  IdVector<NodeId, std::string> components_;
  IdVector<NodeId, Origin> node_places_;
  absl::flat_hash_map<const Component*, Origin> places_;
  absl::flat_hash_map<ValueId, std::string> holders_;
  std::vector<PlacedLine> lines_;
  std::deque<PlacedLayer> layers_;
};

}  // namespace

void write_nnet3(const Graph& graph, const Source& source, Encoder& encoder, std::vector<std::string>& notes) {
  refuse_foreign_ops(graph, "nnet3", [&](NodeId node) { return is_of_nnet1(graph.op_name(node)); });
  Writer(graph, source, notes).write(encoder);
}

}  // namespace rw::kaldi
