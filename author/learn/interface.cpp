#include "author/learn/interface.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::learn {
namespace {

using diff::kAfter, diff::kBefore, diff::Outline, diff::Vertex, diff::VertexId;
using Role = Vertex::Role;

std::vector<VertexId> boundary_of(const Outline& outline, Role role) {
  std::vector<VertexId> found;
  std::ranges::copy_if(outline.order, std::back_inserter(found),
                       [&](VertexId id) { return outline[id].role == role && outline[id].is_interface; });
  std::ranges::sort(found, {}, [&](VertexId id) { return std::pair(outline[id].scope, outline[id].place); });
  return found;
}

std::string names_of(const Outline& outline, Role role) {
  std::vector<std::string> names;
  for (const VertexId id : boundary_of(outline, role)) {
    if (outline[id].scope == outline.entries[0]) names.emplace_back(outline[id].name);
  }
  return quoted_list(names);
}

std::string dimensions_of(const Outline& outline, const Type& type) {
  std::vector<std::string> items;
  for (const int64_t dimension : type.shape) {
    items.push_back(
        notation(*outline.graph, is_symbol(dimension) ? Datum::of_symbol(dimension) : Datum::of_int(dimension)));
  }
  return fmt::format("[{}]", fmt::join(items, ", "));
}

}  // namespace

std::string statements_for(const diff::Difference& difference, Surgery surgery) {
  const Outline& before = difference[kBefore];
  const Outline& after = difference[kAfter];
  std::string text;
  bool has_moved = false;
  for (const Role role : {Role::Input, Role::Output}) {
    for (const VertexId id : boundary_of(after, role)) {
      const VertexId twin = difference.twins[kAfter][id];
      if (difference.is_kept(kAfter, id)) continue;
      if (twin == VertexId::None) {
        const ValueId value = role == Role::Output ? after[id].operands[0].value : ValueId::None;
        const VertexId maker =
            after.maker(value) == VertexId::None ? VertexId::None : difference.twins[kAfter][after.maker(value)];
        if (surgery != Surgery::Expose || maker == VertexId::None ||
            after.result_index(value) >= before[maker].results.size()) {
          continue;
        }
        if (before[before[maker].results[after.result_index(value)]].name != after[id].name) continue;
        text += fmt::format("run expose([{}])\n", quote(after[id].name));
        continue;
      }
      has_moved = has_moved || before[twin].place != after[id].place;
      if (surgery == Surgery::Rename && before[twin].name != after[id].name) {
        text += fmt::format("run rename({}, {})\n", quote(before[twin].name), quote(after[id].name));
      }
      if (surgery == Surgery::Shape && role == Role::Input) {
        const std::string shape = dimensions_of(after, *after[after[id].results.first].type);
        if (shape == dimensions_of(before, *before[before[twin].results.first].type)) continue;
        text += fmt::format("run shape({}, {})\n", quote(before[twin].name), shape);
      }
    }
  }
  if (surgery != Surgery::Reorder || !has_moved) return text;
  return fmt::format("run reorder(inputs={}, outputs={})\n", names_of(after, Role::Input),
                     names_of(after, Role::Output));
}

}  // namespace rw::learn
