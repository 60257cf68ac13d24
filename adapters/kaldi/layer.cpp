#include "adapters/kaldi/layer.h"

#include <fmt/ranges.h>

#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::kaldi {
namespace {

using Kind = Datum::Kind;
using Role = Field::Role;

// The definitions derive these from types.
bool is_size(std::string_view name) { return name == "dim" || name == "input_dim" || name == "output_dim"; }

bool same(const Datum& a, const Datum& b) {
  if (a.is(Kind::Float) || b.is(Kind::Float)) {
    return a.is_number() && b.is_number() && static_cast<float>(a.number()) == static_cast<float>(b.number());
  }
  if (a.kind != b.kind) return false;
  if (a.is(Kind::List)) return std::ranges::equal(a.list(), b.list(), same);
  return a.is(Kind::String) ? a.text() == b.text() : a.integer == b.integer;
}

bool has_type_of_model(const Layer& layer) { return layer.model != nullptr && op_name_of(*layer.model) == layer.op; }

bool model_has(const Layer& layer, const Attribute& attribute) {
  const Datum* had = find_attribute(layer.model->attributes, attribute.name);
  return had != nullptr && same(*had, attribute.value);
}

bool has_weights_of_model(const Graph& graph, const Source& source, const Layer& layer) {
  const std::vector<Weight>& own = layer.model->weights;
  for (size_t i = 0; i < std::max(own.size(), layer.weights.size()); ++i) {
    const ValueId value = i < layer.weights.size() ? layer.weights[i] : ValueId::None;
    const Weight* weight = i < own.size() && own[i].value != ValueId::None ? &own[i] : nullptr;
    if ((value == ValueId::None) != (weight == nullptr)) return false;
    if (weight == nullptr || source.entry(graph[value].origin).weight == weight) continue;
    // `run cse` may have put another's in its place.
    const bool may_be_equal = weight->tensor && graph[value].is_constant() && graph[value].origin != kNoOrigin;
    if (!may_be_equal || !identical(*weight->tensor, graph.constant(value))) return false;
  }
  return true;
}

bool is_unchanged(const Graph& graph, const Source& source, const Layer& layer) {
  if (!has_type_of_model(layer)) return false;
  const Component& model = *layer.model;
  const auto stays = [](int64_t before, int64_t now) {
    return before == now || before == kAnyExtent || now == kAnyExtent;
  };
  const auto is_old = [&](const Attribute& a) { return is_size(a.name) || model_has(layer, a); };
  const auto is_still_there = [&](const Attribute& a) {
    return a.value.has(Datum::kHint) || find_attribute(layer.attributes, a.name) != nullptr;
  };
  return model.source->is_binary == source.is_binary && stays(model.input_width, layer.input_width) &&
         stays(model.output_width, layer.output_width) && std::ranges::all_of(layer.attributes, is_old) &&
         std::ranges::all_of(model.attributes, is_still_there) && has_weights_of_model(graph, source, layer);
}

void require_writable(const Layer& layer, const Source& source) {
  if (layer.layout == nullptr || layer.layout->is_sealed) {
    if (!has_type_of_model(layer)) throw FormatError(fmt::format("Kaldi has no component for {}", layer.name));
    throw FormatError(fmt::format("{} can only be copied as it is{}", layer.name,
                                  layer.model->source->is_binary == source.is_binary
                                      ? ""
                                      : ", so the two models must both be text, or both binary"));
  }
  for (const Attribute& attribute : layer.attributes) {
    if (attribute.value.has(Datum::kHint) || is_size(attribute.name) ||
        layer.layout->named(attribute.name) != nullptr) {
      continue;
    }
    // The definitions also derive these, from weights.
    if (attribute.name == "block_dim" || attribute.name == "cell_dim" || source.form == Form::Config) continue;
    throw FormatError(fmt::format("{} cannot have `{}`", layer.name, printable(attribute.name)));
  }
}

// A component that keeps its width may know it from either side.
int64_t width_for(const Layer& layer, Item item) {
  const Datum* stated = find_attribute(layer.attributes, item == Item::InputWidth ? "input_dim" : "output_dim");
  int64_t width = item == Item::InputWidth ? layer.input_width : layer.output_width;
  if (width == kAnyExtent && layer.layout->named("dim") != nullptr) width = layer.output_width;
  if (width == kAnyExtent && stated != nullptr) width = stated->integer;
  return known_width(width, layer.name);
}

// The tensor may live in `made`.
Datum value_of(const Graph& graph, const Layer& layer, const Field& field, Arena& arena, Tensor& made) {
  if (field.is_width()) return Datum::of_int(width_for(layer, field.item));
  const Datum* found = field.role == Role::Statistic ? nullptr : find_attribute(layer.attributes, field.name);
  const bool fits_model = has_type_of_model(layer) && layer.model->input_width == layer.input_width;
  if (found == nullptr && field.role == Role::Hint &&
      (fits_model || (has_type_of_model(layer) && field.name != "block_dim"))) {
    found = find_attribute(layer.model->attributes, field.name);
  }
  if (field.role == Role::Statistic && fits_model) found = find_attribute(layer.model->statistics, field.name);
  if (found != nullptr) return *found;
  if (field.fallback.empty()) return Datum::none();
  if (field.fallback == "<") return Datum::of_int(width_for(layer, Item::InputWidth));
  Cursor text(field.fallback, false);
  if (field.item != Item::Vector && field.item != Item::Matrix) return text.item(field.item, arena);
  if (field.fallback == "0") {
    constexpr int64_t kLstmNonlinearities = 5;
    const Shape& cells = graph[layer.weights[0]].type->shape;
    const Shape shape = field.item == Item::Vector ? Shape{cells[0]} : Shape{kLstmNonlinearities, cells[1]};
    made = Tensor::owning(DType::F32, shape, std::string(byte_count(DType::F32, element_count(shape)), '\0'));
  } else {
    made = text.tensor(field.item, {});
  }
  return Datum::of(&made);
}

std::string option_text(const Datum& value) {
  if (value.is(Kind::String)) return std::string(value.text());
  if (value.is(Kind::Float)) return fmt::format("{}", static_cast<float>(value.real));
  if (value.is(Kind::Bool)) return value.is_true() ? "true" : "false";
  if (value.is(Kind::Int)) return std::to_string(value.integer);
  if (!value.is(Kind::List)) throw FormatError("an option of a config must be a number, a text or a list");
  std::vector<std::string> items;
  std::ranges::transform(value.list(), std::back_inserter(items), option_text);
  return fmt::format("{}", fmt::join(items, ","));
}

// Each trainable type takes these, while the others differ from type to type.
bool is_learning_option(std::string_view name) {
  return name == "learning_rate" || name == "learning_rate_factor" || name == "max_change" || name == "l2_regularize";
}

}  // namespace

int64_t known_width(int64_t width, std::string_view owner) {
  if (width <= 0) throw FormatError(fmt::format("the width of {} is not known; state its type", owner));
  return width;
}

Layer layer_of(const Graph& graph, const Source& source, NodeId id) {
  const Node& node = graph[id];
  Layer layer{describe(graph, id), graph.op_name(id), layout_of(graph.op_name(id)), graph.attributes(id)};
  if (node.operands.empty() || node.results.size() != 1 || graph.operand(id, 0) == ValueId::None) {
    throw FormatError(fmt::format("{} is no component, which has one input and one result", layer.name));
  }
  layer.input_width = width_of(graph, graph.operand(id, 0));
  layer.output_width = width_of(graph, node.results.first);
  layer.model = source.entry(node.origin).component;
  for (size_t i = 1; i < node.operands.size(); ++i) {
    const ValueId weight = layer.weights.emplace_back(graph.operand(id, i));
    if (weight == ValueId::None) continue;
    if (graph[weight].producer != NodeId::None && layer.layout != nullptr) {
      throw FormatError(fmt::format("the weights of {} must be constants", layer.name));
    }
    if (layer.model == nullptr) layer.model = source.entry(graph[weight].origin).component;
  }
  if (layer.model == nullptr) layer.model = source.entry(graph[node.results.first].origin).component;
  layer.is_unchanged = is_unchanged(graph, source, layer);
  if (!layer.is_unchanged) require_writable(layer, source);
  return layer;
}

void write_fields(const Graph& graph, const Layer& layer, Encoder& encoder) {
  Arena arena;
  size_t weights = 0;
  for (const Field& field : layer.layout->fields) {
    if (field.role == Role::Obsolete || field.role == Role::Option) continue;
    Tensor made = Tensor::viewing(DType::F32, {0}, {});
    Datum value = Datum::of(&made);
    if (field.role != Role::Weight) {
      value = value_of(graph, layer, field, arena, made);
    } else if (const size_t i = weights++; i < layer.weights.size() && layer.weights[i] != ValueId::None) {
      value = graph[layer.weights[i]].is_constant() ? Datum::of(&graph.constant(layer.weights[i])) : Datum::model();
    }
    if (value.is_none() && field.role == Role::Setting && field.item != Item::Flag) {
      throw FormatError(fmt::format("{} needs `{}=`", layer.name, field.name));
    }
    if (value.is_none() || (field.item == Item::Flag && !value.is_true())) continue;
    if (!field.tag.empty()) encoder.token(field.tag);
    try {
      encoder.item(field.item, value);
    } catch (const FormatError& cause) {
      throw FormatError(fmt::format("{} of {} {}", field.name.empty() ? "a weight" : "`" + field.name + "`", layer.name,
                                    cause.what()));
    }
  }
}

std::string config_line(const Graph& graph, const Layer& layer, const std::string& name) {
  for (const ValueId weight : layer.weights) {
    if (weight != ValueId::None && graph[weight].is_constant()) {
      throw FormatError(fmt::format("a config holds no weights, but {} has some", layer.name));
    }
  }
  const bool is_edit = layer.is_unchanged || has_type_of_model(layer);
  const Line fresh = parse_line("component");
  const Line& line = is_edit ? layer.model->source->lines[layer.model->origin] : fresh;
  Changes changes = {{"name", name}, {"type", std::string(is_edit ? layer.model->type : layer.op)}};
  if (layer.is_unchanged) return with_options(line, changes);
  const auto set = [&](std::string_view attribute, const Datum& value) {
    std::string key(attribute);
    std::ranges::replace(key, '_', '-');
    if (std::ranges::count(changes, key, &Changes::value_type::first) == 0) {
      changes.emplace_back(key, option_text(value));
    }
  };
  // A file that holds the first weights gives the sizes too.
  const bool reads_file = std::ranges::any_of(
      layer.attributes, [](const Attribute& a) { return a.value.is(Kind::String) && !a.value.has(Datum::kHint); });
  for (const Field& field : layer.layout->fields) {
    if (field.is_width() && !is_edit && !reads_file) set(field.name, Datum::of_int(width_for(layer, field.item)));
  }
  for (const Attribute& had : is_edit ? layer.model->attributes : std::span<const Attribute>()) {
    if (!is_size(had.name)) continue;
    set(had.name, Datum::of_int(width_for(layer, had.name == "output_dim" ? Item::OutputWidth : Item::InputWidth)));
  }
  const bool learns = layer.layout->named("learning_rate") != nullptr;
  for (const Attribute& attribute : layer.attributes) {
    if (is_size(attribute.name) || (is_edit && model_has(layer, attribute))) continue;
    if (!attribute.value.has(Datum::kHint) || (learns && is_learning_option(attribute.name))) {
      set(attribute.name, attribute.value);
    }
  }
  if (layer.layout->named("time_offsets") != nullptr) {
    const bool has_bias = layer.weights.size() > 1 && layer.weights[1] != ValueId::None;
    if (!has_bias || line.find("use-bias") != nullptr) set("use-bias", Datum::of_bool(has_bias));
  }
  return with_options(line, changes);
}

}  // namespace rw::kaldi
