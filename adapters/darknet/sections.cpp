#include "adapters/darknet/sections.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/ranges.h>

#include "adapters/darknet/source.h"
#include "dsl/text.h"

namespace rw::darknet {
namespace {

// In the spelling that an attribute would get, so that `.5` equals `0.5`. Empty if the key is absent.
std::string stated_value(const Section& section, const Kind& kind, std::string_view key) {
  const Line* line = section.find(key);
  Arena arena;
  return line == nullptr ? "" : spelling_of(value_of(*line, kind, arena)).value_or("");
}

std::string required_spelling(const Attribute& attribute) {
  const std::optional<std::string> text = spelling_of(attribute.value);
  if (!text) {
    throw FormatError(fmt::format("a key holds numbers or one word, and `{}` is neither", printable(attribute.name)));
  }
  return *text;
}

void state_own_key(Section& section, const Kind& kind, const Key& key, const Datum* value, bool is_new) {
  const std::string wanted = value == nullptr ? std::string(key.fallback) : required_spelling({key.name, *value});
  if (wanted.empty()) return section.remove(key.name);
  const std::string stated = stated_value(section, kind, key.name);
  if (wanted == stated || (stated.empty() && wanted == key.fallback && !(is_new && key.is_stated))) return;
  wanted == key.fallback && !key.is_stated ? section.remove(key.name) : section.set(key.name, wanted);
}

// A layer may have any key, so nothing else would catch a slip of the finger.
void refuse_slip(const Kind& kind, std::string_view name) {
  std::vector<std::string> known;
  for (const Key& key : kind.keys) {
    if (std::abs(std::ssize(key.name) - std::ssize(name)) <= 1) known.emplace_back(key.name);
  }
  if (const std::string near = suggestion(name, known); !near.empty()) {
    throw FormatError(fmt::format("it has no key `{}`; {}", printable(name), near));
  }
}

void state_other_key(Section& section, const Kind& kind, const Attribute& attribute) {
  const std::string stated = stated_value(section, kind, attribute.name);
  const bool is_hint = attribute.value.has(Datum::kHint);
  if (is_hint && section.find(attribute.name) != nullptr && !spelling_of(attribute.value)) return;
  if (attribute.name == index_key_of(section)) {
    throw FormatError(fmt::format("`{}` follows from its operands, and cannot be given", attribute.name));
  }
  if (!is_hint && stated.empty()) refuse_slip(kind, attribute.name);
  if (const std::string wanted = required_spelling(attribute); wanted != stated) section.set(attribute.name, wanted);
}

void state_integer(Section& net, std::string_view key, int64_t value) {
  if (integer_in(net, net_kind(), key) != value) net.set(key, std::to_string(value));
}

}  // namespace

void state_attributes(Section& section, std::span<const Attribute> attributes, bool is_new, bool are_whole) {
  const Kind& kind = kind_named(section.name);
  for (const Key& key : kind.keys) state_own_key(section, kind, key, find_attribute(attributes, key.name), is_new);
  // A pool's size is by default its stride, but not to OpenCV.
  if (is_new && kind.find("size") != nullptr && kind.find("size")->is_stated && section.find("size") == nullptr) {
    section.set("size", section.find("stride")->value);
  }
  absl::flat_hash_set<std::string> kept = {"", std::string(kNameKey), std::string(index_key_of(section))};
  for (const Attribute& attribute : attributes) {
    kept.emplace(attribute.name);
    // `**attrs` of another kind of layer brings that one's defaults.
    const bool is_stray = attribute.value.has(Datum::kIsDefault) && !attribute.value.has(Datum::kHint);
    if (kind.find(attribute.name) == nullptr && attribute.name != kSectionHint && !is_stray) {
      state_other_key(section, kind, attribute);
    }
  }
  for (const Line& line : are_whole ? section.lines : std::vector<Line>()) {
    if (kind.find(line.key) == nullptr && !kept.contains(line.key)) section.remove(line.key);
  }
  const Datum* normalizes = find_attribute(attributes, "batch_normalize");
  if (normalizes != nullptr && normalizes->is_number() && normalizes->integer == 0) section.remove("cbn");
}

void state_indices(Section& section, std::string_view key, std::span<const int64_t> indices, int64_t own) {
  if (indices.empty()) return section.remove(key);
  const Line* line = section.find(key);
  const std::vector<int64_t> before = line == nullptr ? std::vector<int64_t>() : indices_in(*line);
  std::vector<int64_t> after;
  for (size_t i = 0; i < indices.size(); ++i) {
    after.push_back(i < before.size() && before[i] >= 0 ? indices[i] : indices[i] - own);
  }
  if (after == before) return;
  const bool has_spaces = line != nullptr && line->text.find(", ") < line->comment;
  section.set(key, fmt::to_string(fmt::join(after, has_spaces ? ", " : ",")));
}

void state_input(Section& net, const Type& type, bool needs_area) {
  const Map map = Map::of(type);
  if (net.find("inputs") != nullptr) state_integer(net, "inputs", element_count(map.shape()));
  if (!map.is_flat || needs_area || net.find("inputs") == nullptr || net.find("width") != nullptr) {
    state_integer(net, "width", map.width);
    state_integer(net, "height", map.height);
    state_integer(net, "channels", map.channels);
  }
  if (type.shape[0] > 1) {
    state_integer(net, "batch", type.shape[0]);
    state_integer(net, "subdivisions", 1);
  }
}

}  // namespace rw::darknet
