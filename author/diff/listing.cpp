#include "author/diff/listing.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/ranges.h>

#include <set>

#include "author/diff/largest_change.h"
#include "dsl/text.h"
#include "engine/text/notation.h"
#include "engine/text/printer.h"

namespace rw::diff {
namespace {

using Role = Vertex::Role;

// Converters join the names of all the ops that they fuse.
std::string short_name(std::string_view name) {
  constexpr size_t kLongest = 81;
  return shortened(quote(name), kLongest);
}

// A value has one variable on both sides.
class Lister {
 public:
  Lister(const Difference& difference, const Region& region) : difference_(difference), region_(region) {}

  std::vector<Line> run() {
    share_variables();
    std::vector<Line> lines;
    for (const Side side : kSides) {
      for (const VertexId id : region_.vertices[side]) {
        const bool is_anchor = difference_.fates[side][id] == Fate::Anchor;
        if (!is_anchor || side == kBefore) {
          lines.push_back({is_anchor ? ' ' : side == kBefore ? '-' : '+', line(side, id)});
        }
      }
    }
    for (const ValueId value : region_.replaced) {
      const std::string replacement = operand(kAfter, difference_.counterparts[value]);
      if (replacement != variable(kBefore, value)) {
        lines.push_back({'+', variable(kBefore, value) + " = " + replacement});
      }
    }
    return lines;
  }

 private:
  const std::string& variable(Side side, ValueId value) {
    const auto [place, is_new] = variables_[side].try_emplace(value);
    if (!is_new) return place->second;
    const std::string stem = identifier_for(difference_[side][value].name);
    for (place->second = stem; !last_suffix_.try_emplace(place->second, 0).second;) {
      place->second = fmt::format("{}_{}", stem, ++last_suffix_[stem]);
    }
    return place->second;
  }

  void share_variables() {
    const Outline& before = difference_[kBefore];
    const auto share = [&](ValueId value, ValueId other) {
      if (other != ValueId::None) variables_[kAfter].try_emplace(other, variable(kBefore, value));
    };
    const auto is_inside = [&](VertexId id) {
      return std::ranges::binary_search(region_.vertices[kBefore], before[id].rank, {},
                                        [&](VertexId v) { return before[v].rank; });
    };
    for (const VertexId id : region_.vertices[kBefore]) {
      for (const Operand& operand : before[id].operands) {
        const VertexId maker = before.maker(operand.value);
        if (maker != VertexId::None && !is_inside(maker)) share(operand.value, difference_.counterparts[operand.value]);
      }
    }
    std::vector<Both<ValueId>> twin_results;
    for (const VertexId id : region_.vertices[kBefore]) {
      const VertexId twin = difference_.twins[kBefore][id];
      for (size_t i = 0; i < before[id].results.size(); ++i) {
        const ValueId result = before[id].results[i];
        if (difference_.counterparts[result] != ValueId::None && difference_.fates[kBefore][id] != Fate::Anchor) {
          share(result, difference_.counterparts[result]);
        } else if (twin != VertexId::None && i < difference_[kAfter][twin].results.size()) {
          twin_results.push_back({result, difference_[kAfter][twin].results[i]});
        }
      }
    }
    for (const auto& [result, other] : twin_results) share(result, other);
  }

  std::string operand(Side side, ValueId value) {
    if (value == ValueId::None) return "none";
    const Edge& edge = difference_[side][value];
    if (!edge.is_stored()) return variable(side, value);
    if (edge.constant->is_shown_in_full) return edge.constant->literal;
    // A constant keeps its variable if it keeps its name, or has none and keeps its contents.
    std::string& name = constants_[{edge.name, edge.name.empty() ? edge.constant->content : 0}];
    if (name.empty()) name = variable(side, value);
    return fmt::format("{}: const {}", name, notation(*difference_[side].graph, edge.type));
  }

  std::string line(Side side, VertexId id) {
    const Outline& outline = difference_[side];
    const Vertex& vertex = outline[id];
    if (vertex.role == Role::Scope) return fmt::format("# the {} {}", vertex.op, quote(vertex.name));
    std::vector<std::string> results;
    for (const ValueId result : vertex.results) {
      results.push_back(variable(side, result) + ": " + notation(*outline.graph, outline[result].type));
    }
    if (vertex.role == Role::Variable) return results[0] + "  # a variable";

    std::vector<std::string> arguments;
    for (const Operand& read : vertex.operands) arguments.push_back(operand(side, read.value));
    if (vertex.role == Role::Output && vertex.operands[0].content == 0) {
      arguments[0] += ": " + notation(*outline.graph, vertex.output_type);
    }
    for (const Setting& setting : vertex.settings) {
      if (!setting.is_default || has_changed(difference_, side, id, setting)) {
        arguments.push_back(printable(setting.name) + "=" + setting.text);
      }
    }
    const VertexId twin = difference_.twins[side][id];
    if (vertex.is_interface && twin != VertexId::None && !outline.graph->is_open &&
        difference_[opposite(side)][twin].place != vertex.place) {
      arguments.push_back(fmt::format("index={}", vertex.place));
    }
    std::vector<std::string> awaited;
    for (const Link& link : vertex.links) {
      if (link.port == Link::kControl) awaited.push_back(quote(outline[link.to].name));
    }
    return fmt::format("{}{}{}({}){}{}", fmt::join(results, ", "), results.empty() ? "" : " = ",
                       outline.notation(vertex.op), fmt::join(arguments, ", "), awaited.empty() ? "" : "  # waits for ",
                       fmt::join(awaited, ", "));
  }

  const Difference& difference_;
  const Region& region_;
  Both<std::map<ValueId, std::string>> variables_;
  std::map<std::pair<std::string_view, Key>, std::string> constants_;
  absl::flat_hash_map<std::string, int> last_suffix_;
};

// The constants that hold other numbers than before: by their place in twins, and else by their shape.
std::vector<Both<ValueId>> pairs_of_constants(const Difference& difference, const Region& region) {
  const Outline& before = difference[kBefore];
  const Outline& after = difference[kAfter];
  std::vector<Both<ValueId>> pairs;
  Both<absl::flat_hash_set<ValueId>> seen;
  for (const VertexId id : region.vertices[kBefore]) {
    const VertexId twin = difference.twins[kBefore][id];
    if (twin == VertexId::None) continue;
    const Vertex& x = before[id];
    const Vertex& y = after[twin];
    const bool is_crossed = x.commutes && y.commutes && (x.operands[0].content == 0) != (y.operands[0].content == 0);
    for (size_t i = 0; i < std::min(x.operands.size(), y.operands.size()); ++i) {
      const Operand& a = x.operands[i];
      const Operand& b = y.operands[is_crossed ? 1 - i : i];
      if (a.value == ValueId::None || b.content == 0 || !before[a.value].constant) continue;
      const bool is_new = seen[kBefore].insert(before[a.value].is_stored() ? a.value : b.value).second;
      if ((seen[kAfter].insert(b.value).second || is_new) && a.content != b.content) {
        pairs.push_back({a.value, b.value});
      }
    }
  }
  Both<std::vector<ValueId>> left;
  Both<absl::flat_hash_set<Key>> contents;
  for (const Side side : kSides) {
    for (const VertexId id : region.vertices[side]) {
      for (const Operand& operand : difference[side][id].operands) {
        if (operand.content == 0) continue;
        contents[side].insert(difference[side][operand.value].constant->content);
        if (seen[side].insert(operand.value).second) left[side].push_back(operand.value);
      }
    }
  }
  absl::flat_hash_map<std::pair<std::string_view, Key>, ValueId> gone;
  for (const ValueId value : left[kBefore]) {
    if (before[value].constant->is_shown_in_full || contents[kAfter].contains(before[value].constant->content)) {
      continue;
    }
    for (const std::string_view name : {before[value].name, std::string_view()}) {
      // Of several with one shape, only the name can tell.
      const auto [place, is_new] = gone.try_emplace({name, key_of_shape(*before[value].type)}, value);
      if (place->second != value) place->second = ValueId::None;
    }
  }
  for (const ValueId value : left[kAfter]) {
    auto found = gone.find(std::pair(after[value].name, key_of_shape(*after[value].type)));
    if (found == gone.end()) found = gone.find(std::pair(std::string_view(), key_of_shape(*after[value].type)));
    if (found != gone.end() && found->second != ValueId::None &&
        !contents[kBefore].contains(after[value].constant->content)) {
      pairs.push_back({found->second, value});
    }
  }
  std::erase_if(pairs, [&](const Both<ValueId>& pair) {
    return before[pair[kBefore]].constant->content == after[pair[kAfter]].constant->content;
  });
  return pairs;
}

// In what the twins of a region differ. With `in_detail`, also how their attributes do.
std::set<std::string> aspects_of(const Difference& difference, const Region& region, bool in_detail) {
  std::set<std::string> aspects;
  for (const VertexId id : region.vertices[kBefore]) {
    const Both<VertexId> ids = {id, difference.twins[kBefore][id]};
    if (ids[kAfter] == VertexId::None) continue;
    for (const Side side : kSides) {
      for (const Setting& setting : difference[side][ids[side]].settings) {
        if (!has_changed(difference, side, ids[side], setting)) continue;
        aspects.insert(printable(setting.name) +
                       (in_detail ? fmt::format(" {} {}", side == kBefore, setting.text) : ""));
      }
    }
    const Vertex& x = difference[kBefore][id];
    const Vertex& y = difference[kAfter][ids[kAfter]];
    const auto compare = [&](const Type& a, const Type& b) {
      const bool hints = difference[kBefore].types_are_hints && !x.is_interface;
      if (!have_same_elements(a, b, hints)) aspects.insert(a.dtype == b.dtype ? "quantization" : "element type");
      if (!have_same_shape(a, b, hints)) aspects.insert("shape");
    };
    if (x.role == Role::Output) compare(*x.output_type, *y.output_type);
    for (size_t i = 0; i < std::min(x.results.size(), y.results.size()); ++i) {
      compare(*difference[kBefore][x.results[i]].type, *difference[kAfter][y.results[i]].type);
    }
    if (x.operands.size() != y.operands.size()) {
      aspects.insert("operands");
    } else if (x.keys.label - x.keys.head != y.keys.label - y.keys.head) {
      const auto count = [](const Vertex& vertex) { return std::ranges::count(vertex.operands, 0, &Operand::content); };
      aspects.insert(count(x) == count(y) ? "constants" : "operands");
    }
    if (aspects.empty() && x.is_interface) {
      aspects.insert(x.place != y.place ? "place" : x.role == Role::Input ? "shape" : "value");
    }
  }
  return aspects;
}

// `2 CONV_2D, RELU`
std::string list_of_ops(const Outline& outline, std::span<const VertexId> vertices) {
  constexpr size_t kMostListed = 6;
  std::vector<std::string_view> ops;
  absl::flat_hash_map<std::string_view, size_t> counts;
  for (const VertexId id : vertices) {
    if (counts[outline[id].op]++ == 0) ops.push_back(outline[id].op);
  }
  std::vector<std::string> items;
  for (const std::string_view op : std::span(ops).first(std::min(ops.size(), kMostListed))) {
    items.push_back((counts[op] > 1 ? fmt::format("{} ", counts[op]) : "") + outline.notation(op));
  }
  if (ops.size() > kMostListed) items.emplace_back("…");
  return fmt::format("{}", fmt::join(items, ", "));
}

Key kind_of(const Difference& difference, const Region& region) {
  Key kind = 0;
  for (const Side side : kSides) {
    const Outline& outline = difference[side];
    const absl::flat_hash_set<VertexId> inside(region.vertices[side].begin(), region.vertices[side].end());
    for (const VertexId id : region.vertices[side]) {
      // Each change of the interface is worth seeing.
      Key key = outline[id].is_interface ? outline[id].keys.core : outline[id].keys.op;
      for (const Link& link : outline[id].links) {
        key += inside.contains(link.to) ? mix(outline[link.to].keys.op, link.port) : 0;
      }
      kind += mix(key, side);
    }
  }
  for (const std::string& aspect : aspects_of(difference, region, true)) kind = mix(kind, key_of(aspect));
  return kind;
}

}  // namespace

bool has_changed(const Difference& difference, Side side, VertexId id, const Setting& setting) {
  const VertexId twin = difference.twins[side][id];
  return twin != VertexId::None && !are_same(&setting, difference[opposite(side)][twin].setting(setting.name));
}

std::string shortened(const std::string& text, size_t longest) {
  std::vector<size_t> starts;
  for (size_t i = 0; i < text.size(); ++i) {
    if (character_count(text.substr(i, 1)) == 1) starts.push_back(i);
  }
  if (starts.size() <= longest) return text;
  return text.substr(0, starts[longest / 2]) + "…" + text.substr(starts[starts.size() - longest / 2]);
}

std::string constant_text(const Outline& outline, ValueId value) {
  const Edge& edge = outline[value];
  if (edge.constant->is_shown_in_full) return edge.constant->literal;
  return "const " + notation(*outline.graph, edge.type);
}

std::vector<Line> lines_of(const Difference& difference, const Region& region) {
  return Lister(difference, region).run();
}

std::string title_of(const Difference& difference, const Region& region) {
  Both<std::string> ops;
  Both<std::vector<VertexId>> single;
  std::vector<VertexId> paired;
  for (const Side side : kSides) {
    ops[side] = list_of_ops(difference[side], region.vertices[side]);
    for (const VertexId id : region.vertices[side]) {
      if (difference.twins[side][id] == VertexId::None) {
        single[side].push_back(id);
      } else if (side == kBefore) {
        paired.push_back(id);
      }
    }
  }
  if (ops[kBefore].empty()) return ops[kAfter] + " added";
  if (ops[kAfter].empty()) return ops[kBefore] + " removed";
  if (single[kBefore].empty() && paired.size() == 1 && difference.fates[kBefore][paired[0]] == Fate::Anchor) {
    return fmt::format("{} inserted after {}", list_of_ops(difference[kAfter], single[kAfter]), ops[kBefore]);
  }
  if (ops[kBefore] != ops[kAfter]) return ops[kBefore] + " → " + ops[kAfter];
  std::set<std::string> aspects = aspects_of(difference, region, false);
  if (aspects.empty()) aspects.insert("wiring");
  return fmt::format("{}: {}", ops[kBefore], fmt::join(aspects, ", "));
}

std::string place_of(const Difference& difference, const Region& region) {
  const Side side = region.vertices[kBefore].empty() ? kAfter : kBefore;
  return short_name(difference[side][region.vertices[side].back()].name);
}

std::vector<std::string> changed_constants(const Difference& difference, const Region& region) {
  std::vector<std::string> lines;
  for (const auto& [a, b] : pairs_of_constants(difference, region)) {
    const std::string_view name = difference[kBefore][a].name;
    lines.push_back(
        fmt::format("{}: {}", name.empty() ? "a constant of " + place_of(difference, region) : short_name(name),
                    largest_change(difference[kBefore][a].constant->tensor, difference[kAfter][b].constant->tensor)));
  }
  return lines;
}

std::vector<Group> groups_by_kind(const Difference& difference) {
  std::vector<Group> groups;
  absl::flat_hash_map<Key, size_t> places;
  for (const Region& region : difference.regions) {
    const auto [place, is_new] = places.try_emplace(kind_of(difference, region), groups.size());
    if (is_new) groups.push_back({title_of(difference, region)});
    groups[place->second].regions.push_back(&region);
  }
  std::ranges::stable_sort(groups, std::greater(), [](const Group& group) { return group.regions.size(); });
  return groups;
}

std::string summary_of(const Difference& difference, std::span<const Group> groups, std::string_view noun) {
  const auto ops = [&](Side side) { return std::ranges::count(difference[side].vertices, Role::Op, &Vertex::role); };
  if (difference.regions.empty()) return fmt::format("same: {}", counted(ops(kBefore), "op"));
  std::string text = fmt::format("{}, {}; {} → {} ops", counted(difference.regions.size(), "changed region"),
                                 counted(groups.size(), noun), ops(kBefore), ops(kAfter));
  if (difference.followers > 0) {
    text += fmt::format("; the types of {} follow", counted(difference.followers, "other op"));
  }
  return text;
}

}  // namespace rw::diff
