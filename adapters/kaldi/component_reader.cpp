// Reads the fields of one component: from a model by its type's layout, or from the options of a config.
#include <fmt/format.h>

#include "adapters/kaldi/source.h"
#include "dsl/limits.h"
#include "dsl/text.h"

namespace rw::kaldi {
namespace {

using Role = Field::Role;

Weight sealed_contents() { return {Type{DType::Variant}}; }

void set_attribute(Component& component, std::string_view name, Datum value) {
  std::erase_if(component.attributes, [&](const Attribute& earlier) { return earlier.name == name; });
  component.attributes.push_back({name, value});
}

size_t weight_index(const Layout& layout, const Field& field) {
  return std::count_if(layout.fields.data(), &field, [](const Field& f) { return f.role == Role::Weight; });
}

void read_field(Cursor& cursor, Source& source, Component& component, const Field& field) {
  if (field.role == Role::Weight) {
    const size_t index = weight_index(*component.layout, field);
    if (index != component.weights.size()) throw FormatError(fmt::format("{} is out of place", field.tag));
    Tensor tensor = cursor.tensor(field.item, component.name);
    component.weights.push_back(tensor.size() == 0 ? Weight() : Weight{Type::of(tensor), tensor});
    return;
  }
  const bool is_tensor = field.item == Item::Vector || field.item == Item::Matrix;
  const Datum value = is_tensor ? Datum::of(&source.statistics.emplace_back(cursor.tensor(field.item, component.name)))
                                : cursor.item(field.item, source.arena);
  if (field.is_width() && value.integer <= 0) throw FormatError(fmt::format("{} is {}", field.tag, value.integer));
  if (field.role == Role::Statistic) component.statistics.push_back({field.name, value});
  if (field.role != Role::Setting && field.role != Role::Hint) return;
  set_attribute(component, field.name,
                field.role == Role::Hint || field.is_width() ? value.flagged(Datum::kHint) : value);
}

// It will be copied whole.
void make_opaque(Component& component) {
  component.layout = nullptr;
  component.attributes.clear();
  component.weights.clear();
  component.parts.clear();
}

// False at a field that the layout lacks.
bool read_nnet3_fields(Cursor& cursor, Source& source, Component& component, size_t depth) {
  // Old models close some types with their opening tag.
  while (!cursor.accept(fmt::format("</{}>", component.type)) && !cursor.accept(fmt::format("<{}>", component.type))) {
    const Field* field = component.layout->tagged(cursor.peek());
    if (field == nullptr) return false;
    cursor.token();
    if (field->item == Item::Matrix && cursor.is_binary && cursor.rest.starts_with("CM")) return false;  // compressed
    if (field->item != Item::Parts) {
      read_field(cursor, source, component, *field);
      continue;
    }
    for (int32_t count = cursor.integer(); count > 0; --count) {
      read_nnet3_component(cursor, source, component.parts.emplace_back(Component{&source, component.name}), depth + 1);
    }
    component.weights = {sealed_contents()};
  }
  return true;
}

// Weights may look like a closing tag, but hardly like that and what follows it.
void skip_nnet3_fields(Cursor& cursor, const Component& component, bool is_nested) {
  const std::string closing = fmt::format("</{}>", component.type);
  for (;;) {
    const size_t found = cursor.rest.find(closing);
    if (found == std::string_view::npos) {
      throw FormatError(fmt::format("the file is cut short before {}", printable(closing)));
    }
    cursor.rest.remove_prefix(found + closing.size());
    cursor.skip_blanks();
    if (is_nested || cursor.rest.starts_with("<ComponentName>") || cursor.rest.starts_with("</Nnet3>")) return;
  }
}

// Only a component that nests no other is sure to mean its own.
int64_t stated_output_width(std::string_view fields, bool is_binary) {
  constexpr std::string_view kTag = "<OutputDim>";
  const size_t found = fields.find(kTag);
  if (found == std::string_view::npos || fields.find("</") != fields.rfind("</")) return kAnyExtent;
  Cursor cursor(fields.substr(found), is_binary);
  const int32_t width = cursor.accept(kTag) ? cursor.integer() : 0;
  return width > 0 ? width : kAnyExtent;
}

// False if more follows than the layout knows.
bool read_nnet1_fields(Cursor& cursor, Source& source, Component& component) {
  const auto read_tagged = [&] {
    while (const Field* field = cursor.peek().starts_with('<') ? component.layout->tagged(cursor.peek()) : nullptr) {
      cursor.token();
      read_field(cursor, source, component, *field);
    }
  };
  for (const Field& field : component.layout->fields) {
    if (!field.tag.empty()) continue;
    read_tagged();
    if (cursor.rest.starts_with('<') || cursor.rest.starts_with("CM")) return false;
    read_field(cursor, source, component, field);
  }
  read_tagged();
  return true;
}

// Old files have no mark at a component's end, which then is where a known one starts.
void skip_nnet1_data(Cursor& cursor) {
  constexpr size_t kLongestTag = 40;
  for (size_t depth = 0;; cursor.rest.remove_prefix(1)) {
    const size_t found = cursor.rest.find('<');
    if (found == std::string_view::npos) {
      throw FormatError(fmt::format("the file is cut short before {}", kEndOfComponent));
    }
    cursor.rest.remove_prefix(found);
    const std::string_view tag = Cursor(cursor.rest.substr(0, kLongestTag), false).peek();
    if (depth == 0 && (tag == kEndOfComponent || tag == "</Nnet>" || nnet1_layout_of(tag) != nullptr)) return;
    if (tag == "<Nnet>") ++depth;
    if (tag == "</Nnet>") --depth;
  }
}

Datum option_value(const Option& option, const Field* field, Arena& arena) {
  const std::optional<int32_t> integer = integer_in(option.value);
  const std::optional<float> real = real_in(option.value);
  const auto refuse = [&](std::string_view what) {
    return FormatError(fmt::format("`{}` must be {}, not {}", option.key, what, quote(option.value)));
  };
  if (option.key == "dim" || option.key.ends_with("-dim")) {
    if (integer.value_or(0) <= 0) throw refuse("an integer from 1 up");
    return Datum::of_int(*integer);
  }
  switch (field == nullptr ? Item::Word : field->item) {
    case Item::Integer: return integer ? Datum::of_int(*integer) : throw refuse("an integer");
    case Item::Real: return real ? Datum::of_single(*real) : throw refuse("a number");
    case Item::Bool:
    case Item::Flag:
      if (option.value.find_first_of("TtFf") != 0) throw refuse("true or false");
      return Datum::of_bool(option.value.find_first_of("Tt") == 0);
    case Item::Integers: {
      std::string list = fmt::format("[{}]", option.value);
      std::ranges::replace(list, ':', ',');
      return Cursor(list, false).item(Item::Integers, arena);
    }
    default: return integer ? Datum::of_int(*integer) : real ? Datum::of_single(*real) : Datum::of(option.value);
  }
}

// Its values come with training, so only its length may be known.
Weight untrained_weight(const Component& component, const Field& field) {
  const Datum* length = find_attribute(component.attributes, field.fallback);
  if (length == nullptr && field.fallback == "block_dim") length = find_attribute(component.attributes, "dim");
  Shape shape(field.item == Item::Matrix ? 2 : 1, kAnyExtent);
  if (length != nullptr && length->is(Datum::Kind::Int) && length->integer > 0) shape[0] = length->integer;
  return {Type{DType::F32, Type::Scaling::Settled, true, shape}};
}

}  // namespace

void require_shallow(size_t depth) {
  if (depth > limits::kGraphNesting) {
    throw FormatError(fmt::format("components may only be nested {} deep", limits::kGraphNesting));
  }
}

void read_nnet3_component(Cursor& cursor, Source& source, Component& component, size_t depth) {
  require_shallow(depth);
  const std::string_view tag = cursor.peek();
  if (tag.size() < 3 || !tag.starts_with('<') || !tag.ends_with('>')) cursor.fail("its type");
  const std::string_view start = cursor.rest;
  component.type = source.arena.text(cursor.token().substr(1, tag.size() - 2));
  component.layout = layout_of(component.type);
  if (component.layout == nullptr || component.layout->is_nnet1 ||
      !read_nnet3_fields(cursor, source, component, depth)) {
    make_opaque(component);
    skip_nnet3_fields(cursor, component, depth > 0);
    component.output_width = stated_output_width(cursor.since(start), cursor.is_binary);
  }
  component.bytes = cursor.since(start);
}

void read_nnet1_data(Cursor& cursor, Source& source, Component& component) {
  const bool is_sealed = component.layout != nullptr && component.layout->is_sealed;
  bool is_known = component.layout != nullptr && !is_sealed && read_nnet1_fields(cursor, source, component);
  if (is_known && !cursor.peek().empty() && cursor.peek() != kEndOfComponent && cursor.peek() != "</Nnet>" &&
      nnet1_layout_of(cursor.peek()) == nullptr) {
    // Another field is followed by one item, and a component of unknown type by two widths.
    Cursor ahead = cursor;
    if (!ahead.token().starts_with('<')) cursor.fail(kEndOfComponent);
    try {
      ahead.integer();
      is_known = ahead.integer() == component.output_width;
    } catch (const FormatError&) {
      is_known = false;
    }
  }
  if (!is_known) skip_nnet1_data(cursor);
  if (!is_known && !is_sealed) make_opaque(component);
  if (is_sealed) component.weights = {sealed_contents()};
  cursor.accept(kEndOfComponent);
}

void read_config_component(const Line& line, Source& source, Component& component, size_t depth) {
  require_shallow(depth);
  component.type = line.get("type");
  const Layout* layout = layout_of(component.type);
  if (line.find("output-dim") != nullptr) component.output_width = line.integer("output-dim", 1);
  if (layout == nullptr || layout->is_nnet1) return;
  component.layout = layout;
  if (layout->is_sealed) {
    for (int32_t i = 1; i <= line.integer("num-components", 1); ++i) {
      const std::string_view text = line.get(fmt::format("component{}", i));
      read_config_component({text, line.keyword, parse_options(text)}, source,
                            component.parts.emplace_back(Component{&source, component.name}), depth + 1);
    }
    component.weights = {sealed_contents()};
    return;
  }
  for (const Option& option : line.options) {
    if (option.key == "name" || option.key == "type") continue;
    std::string name(option.key);
    std::ranges::replace(name, '-', '_');
    const Field* field = layout->named(name);
    const Datum value = option_value(option, field, source.arena);
    const bool is_hint = field == nullptr || field->role == Role::Hint || field->is_width();
    component.attributes.push_back({source.arena.text(name), is_hint ? value.flagged(Datum::kHint) : value});
  }
  for (const Field& field : layout->fields) {
    if (field.role == Role::Weight) component.weights.push_back(untrained_weight(component, field));
  }
  const Option* bias = line.find("use-bias");
  if (bias != nullptr && bias->value.find_first_of("Ff") == 0 && component.weights.size() == 2) {
    component.weights.pop_back();
  }
}

}  // namespace rw::kaldi
