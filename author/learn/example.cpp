#include "author/learn/example.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "dsl/text.h"

namespace rw::learn {
namespace {

using diff::Fate, diff::Key, diff::Link, diff::mix, diff::Operand;
using Role = Vertex::Role;

// On each side. It also bounds the recursion here.
constexpr size_t kLargestRegion = 64;
constexpr size_t kMostOperands = 128;

// Some vertices in an order that depends on their ops and their wiring alone.
class Canon {
 public:
  Canon(const Outline& outline, std::vector<VertexId> vertices, std::span<const VertexId> bare) : outline_(outline) {
    std::ranges::sort(vertices, {}, [&](VertexId id) { return outline[id].rank; });
    for (const VertexId id : vertices) {
      Key key = outline[id].keys.op;
      std::vector<ValueId>& read = operands_[id];
      for (size_t i = 0; std::ranges::count(bare, id) == 0 && i < outline[id].operands.size(); ++i) {
        read.push_back(outline[id].operands[i].value);
      }
      if (outline[id].commutes) std::ranges::stable_sort(read, {}, [&](ValueId value) { return precedence(value); });
      for (const ValueId value : read) {
        key = mix(key, keys_.contains(outline.maker(value)) ? precedence(value).second : 0);
      }
      keys_[id] = key;
    }
    std::set<VertexId> are_read;
    for (const VertexId id : vertices) {
      for (const ValueId value : operands_[id]) are_read.insert(outline.maker(value));
    }
    std::erase_if(vertices, [&](VertexId id) { return are_read.contains(id); });
    std::ranges::stable_sort(vertices, {}, [&](VertexId id) { return keys_[id]; });
    for (const VertexId root : vertices) visit(root);
  }

  const std::vector<ValueId>& operands(VertexId id) const { return operands_.at(id); }
  std::vector<VertexId> order;

 private:
  // What comes from outside, what is made here, and then constants, as people write them.
  std::pair<int, Key> precedence(ValueId value) const {
    const auto inside = keys_.find(outline_.maker(value));
    if (inside != keys_.end()) return {1, mix(inside->second, outline_.result_index(value))};
    return {value != ValueId::None && outline_[value].constant ? 2 : 0, 0};
  }

  void visit(VertexId id) {
    if (!keys_.contains(id) || !seen_.insert(id).second) return;
    for (const ValueId value : operands_[id]) visit(outline_.maker(value));
    order.push_back(id);
  }

  const Outline& outline_;
  std::map<VertexId, Key> keys_;
  std::map<VertexId, std::vector<ValueId>> operands_;
  std::set<VertexId> seen_;
};

std::optional<std::string> obstacle_in(const Outline& outline, std::span<const VertexId> vertices) {
  for (const VertexId id : vertices) {
    const Vertex& vertex = outline[id];
    if (vertex.operands.size() > kMostOperands) return fmt::format("an op has more than {} operands", kMostOperands);
    if (vertex.role == Role::Scope) return "a whole graph comes or goes";
    if (vertex.role == Role::Variable) return "a rule cannot change a variable";
    if (vertex.is_boundary() && !vertex.is_interface) return "a rule cannot change the inputs or outputs of a body";
    if (vertex.role == Role::Input && !vertex.operands.empty()) return "a rule cannot state the default of an input";
  }
  if (vertices.size() > kLargestRegion) return fmt::format("it has more than {} ops", kLargestRegion);
  for (const VertexId id : vertices) {
    for (const Link& link : outline[id].links) {
      const bool is_inside = std::ranges::count(vertices, link.to) > 0;
      if (link.is_operand() && is_inside && outline[link.to].rank >= outline[id].rank) return "it holds a cycle";
    }
  }
  return std::nullopt;
}

size_t used_result_count(const Outline& outline, VertexId id) {
  const IdRange<ValueId> results = outline[id].results;
  for (size_t i = 1; i < results.size(); ++i) {
    if (outline[results[i]].use_count > 0) return results.size();
  }
  return std::min<size_t>(results.size(), 1);
}

class ExampleBuilder {
 public:
  ExampleBuilder(const Difference& difference, const Region& region)
      : difference_(difference),
        before_(difference[kBefore]),
        after_(difference[kAfter]),
        matched_(region.vertices[kBefore]) {
    example_.region = &region;
    std::ranges::copy_if(region.vertices[kAfter], std::back_inserter(new_),
                         [&](VertexId id) { return difference.fates[kAfter][id] != Fate::Anchor; });
  }

  std::variant<Example, std::string> run() && {
    std::vector<ValueId> needed;
    for (const ValueId value : example_.region->replaced) needed.push_back(difference_.counterparts[value]);
    for (const VertexId id : new_) {
      for (const Operand& operand : after_[id].operands) needed.push_back(operand.value);
    }
    std::erase_if(needed, [&](ValueId value) {
      const VertexId maker = after_.maker(value);
      return maker == VertexId::None || std::ranges::count(example_.region->vertices[kAfter], maker) > 0;
    });
    if (matched_.size() == 1 && needed.empty() && difference_.fates[kBefore][matched_[0]] == Fate::Anchor) {
      bare_ = matched_;
    }
    for (const ValueId value : needed) {
      if (!is_at_hand(value) && !reach_upwards(value) && !reach_sideways(value)) {
        return "it reads a value that lies too far from the ops that change";
      }
    }
    if (matched_.empty()) return "no op is there for a pattern to match";
    if (example_.region->replaced.empty() && new_.empty() && !before_[matched_.back()].results.empty()) {
      return "a rule replaces values, and nothing reads these";
    }
    add_steps();
    add_made();
    example_.holes = holes_of(difference_, example_);
    return std::move(example_);
  }

 private:
  bool reads(VertexId id, ValueId wanted) const {
    return std::ranges::any_of(before_[id].operands, [&](const Operand& operand) {
      return operand.value != ValueId::None && difference_.counterparts[operand.value] == wanted;
    });
  }

  bool is_at_hand(ValueId wanted) const {
    return std::ranges::any_of(matched_, [&](VertexId id) {
      return reads(id, wanted) ||
             (difference_.is_kept(kBefore, id) && difference_.twins[kBefore][id] == after_.maker(wanted));
    });
  }

  // Through ops that stay because something else reads them.
  bool reach_upwards(ValueId wanted) {
    constexpr size_t kMostTried = 32;
    std::vector<std::pair<VertexId, size_t>> found;  // each with the place of its reader
    for (const VertexId id : matched_) found.emplace_back(id, kNone);
    const size_t known = found.size();
    for (size_t next = 0; next < std::min(found.size(), known + kMostTried); ++next) {
      const VertexId id = found[next].first;
      if (reads(id, wanted)) {
        for (size_t i = next; i >= known; i = found[i].second) matched_.push_back(found[i].first);
        return true;
      }
      for (const Link& link : before_[id].links) {
        if (!link.is_operand() || before_[link.to].role != Role::Op || !difference_.is_kept(kBefore, link.to)) continue;
        if (std::ranges::count(found, link.to, &std::pair<VertexId, size_t>::first) == 0) {
          found.emplace_back(link.to, next);
        }
      }
    }
    return false;
  }

  // From an op that shares an operand with the pattern, or that is all there is to match.
  bool reach_sideways(ValueId wanted) {
    if (!difference_.is_kept(kAfter, after_.maker(wanted))) return false;
    const VertexId maker = difference_.twins[kAfter][after_.maker(wanted)];
    if (before_[maker].role == Role::Variable) return false;
    const auto is_shared = [&](const Operand& operand) {
      const VertexId source = before_.maker(operand.value);
      return source != VertexId::None && is_at_hand(difference_.counterparts[operand.value]);
    };
    if (matched_.empty()) bare_ = {maker};
    if (!matched_.empty() && std::ranges::none_of(before_[maker].operands, is_shared)) return false;
    matched_.push_back(maker);
    return true;
  }

  Slot slot_of(ValueId value) {
    if (value == ValueId::None) return kNone;
    // Two ops may share a constant here, and not in another model.
    const auto known = before_[value].is_stored() ? example_.slots.end() : std::ranges::find(example_.slots, value);
    if (known != example_.slots.end()) return known - example_.slots.begin();
    example_.slots.push_back(value);
    return example_.slots.size() - 1;
  }

  void shape(Key part) { example_.shape = mix(example_.shape, part); }

  void add_steps() {
    const Canon canon(before_, matched_, bare_);
    for (const VertexId id : canon.order) {
      Step step{.id = id,
                .is_context = difference_.fates[kBefore][id] != Fate::Changed,
                .is_bare = !bare_.empty() && bare_[0] == id};
      for (const ValueId value : canon.operands(id)) shape(step.operands.emplace_back(slot_of(value)));
      shape(mix(before_[id].keys.op, step.is_context ? 1 : 0));
      for (size_t i = 0; i < used_result_count(before_, id); ++i) {
        const ValueId result = before_[id].results[i];
        shape(step.results.emplace_back(slot_of(result)));
        if (std::ranges::count(example_.region->replaced, result) > 0) {
          shape(example_.replaced.emplace_back(step.results[i]));
        }
      }
      example_.steps.push_back(std::move(step));
    }
  }

  // The step with its op that has the most attributes in common with it.
  size_t forebear_of(const Vertex& vertex) const {
    std::pair<ptrdiff_t, size_t> best(-1, kNone);
    for (size_t i = 0; i < example_.steps.size(); ++i) {
      const Vertex& old = before_[example_.steps[i].id];
      if (old.keys.op != vertex.keys.op || example_.steps[i].is_context ||
          (old.settings.empty() && vertex.settings.empty())) {
        continue;
      }
      const auto is_common = [&](const diff::Setting& setting) {
        return are_same(old.setting(setting.name), &setting);
      };
      if (const ptrdiff_t common = std::ranges::count_if(vertex.settings, is_common); common >= best.first) {
        best = {common, i};
      }
    }
    return best.second;
  }

  void add_made() {
    const Canon canon(after_, new_, {});
    for (const VertexId id : canon.order) {
      // A result that nothing reads may still be what makes the op another one.
      const Made& made =
          example_.made.emplace_back(Made{id, canon.operands(id), after_[id].results.size(), forebear_of(after_[id])});
      shape(mix(mix(after_[id].keys.op, made.operands.size()), mix(made.result_count, made.forebear)));
    }
    // Only its name tells which input or output goes.
    for (size_t i = 0; i < example_.steps.size(); ++i) {
      const Vertex& vertex = before_[example_.steps[i].id];
      const auto keeps_name = [&](const Made& made) {
        return made.forebear == i && after_[made.id].name == vertex.name;
      };
      if (vertex.is_boundary() && !example_.steps[i].is_context && std::ranges::none_of(example_.made, keeps_name)) {
        shape(diff::key_of(vertex.name));
      }
    }
  }

  const Difference& difference_;
  const Outline& before_;
  const Outline& after_;
  std::vector<VertexId> matched_;
  std::vector<VertexId> bare_;
  std::vector<VertexId> new_;
  Example example_;
};

}  // namespace

std::string mark_of(Slot slot) { return fmt::format("{}v{}{}", kMarkStart, slot, kMarkEnd); }
std::string mark_of_attribute(size_t step, std::string_view name) {
  return fmt::format("{}a{}.{}{}", kMarkStart, step, printable(name), kMarkEnd);
}
std::string mark_of_made(size_t made, size_t result) {
  return fmt::format("{}m{}.{}{}", kMarkStart, made, result, kMarkEnd);
}

std::variant<Example, std::string> example_of(const Difference& difference, const Region& region) {
  for (const diff::Side side : diff::kSides) {
    if (auto obstacle = obstacle_in(difference[side], region.vertices[side])) return std::move(*obstacle);
  }
  return ExampleBuilder(difference, region).run();
}

}  // namespace rw::learn
