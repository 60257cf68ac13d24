// Decides which twins are the same. If all are, and none is single, the two graphs are isomorphic.
#include "author/diff/difference.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>
#include <ranges>

namespace rw::diff {
namespace {

using Role = Vertex::Role;

class Judge {
 public:
  Judge(Difference& difference, Purpose purpose)
      : difference_(difference),
        before_(difference[kBefore]),
        after_(difference[kAfter]),
        twins_(difference.twins[kBefore]),
        purpose_(purpose),
        least_(before_.vertices.size(), Fate::Kept),
        is_crossed_(least_.size()),
        follows_(least_.size()) {}

  void run() {
    mark_reordered_interface();
    sweep();
    const bool has_grown = mark_passages();
    if (mark_anchors() || has_grown) sweep();
    difference_.fates[kAfter].assign(after_.vertices.size(), Fate::Changed);
    for (const VertexId id : before_.order) {
      if (twins_[id] != VertexId::None) difference_.fates[kAfter][twins_[id]] = fate(id);
      if (fate(id) == Fate::Kept && follows_[id] != 0) ++difference_.followers;
      for (size_t i = 0; fate(id) == Fate::Kept && i < before_[id].results.size(); ++i) {
        difference_.counterparts[before_[id].results[i]] = after_[twins_[id]].results[i];
      }
    }
  }

 private:
  Fate& fate(VertexId id) { return difference_.fates[kBefore][id]; }
  bool is_kept(VertexId id) const { return difference_.is_kept(kBefore, id); }
  const Operand& twin_operand(VertexId id, size_t i) const {
    return after_[twins_[id]].operands[is_crossed_[id] != 0 ? 1 - i : i];
  }

  // An open graph has no order but that of its nodes.
  void mark_reordered_interface() {
    std::map<std::pair<VertexId, Role>, std::vector<VertexId>> lists;
    for (const VertexId id : before_.order) {
      const Vertex& vertex = before_[id];
      if (vertex.is_interface && vertex.is_boundary() && twins_[id] != VertexId::None && !before_.graph->is_open) {
        lists[{vertex.scope, vertex.role}].push_back(id);
      }
    }
    for (auto& [key, list] : lists) {
      std::ranges::sort(list, {}, [&](VertexId id) { return before_[id].place; });
      std::vector<VertexId> reordered = list;
      std::ranges::sort(reordered, {}, [&](VertexId id) { return after_[twins_[id]].place; });
      for (size_t i = 0; i < list.size(); ++i) {
        if (list[i] != reordered[i]) least_[list[i]] = Fate::Changed;
      }
    }
  }

  void sweep() {
    difference_.counterparts.assign(before_.edges.size(), ValueId::None);
    difference_.fates[kBefore] = least_;
    for (const VertexId id : before_.order) {
      if (twins_[id] == VertexId::None || !have_same_head(before_[id], after_[twins_[id]])) fate(id) = Fate::Changed;
    }
    for (const VertexId id : before_.order) {
      if (fate(id) == Fate::Changed) continue;
      if (!has_same_operands(id) || !has_same_types(id) || !has_same_other_links(id)) fate(id) = Fate::Changed;
      note_replacements(id);
    }
    // What a back edge comes from is judged after its reader.
    for (const VertexId id : before_.order) note_replacements(id);
  }

  void note_replacements(VertexId id) {
    for (size_t i = 0; fate(id) != Fate::Changed && i < before_[id].operands.size(); ++i) {
      const ValueId value = before_[id].operands[i].value;
      if (!is_kept(before_.maker(value))) difference_.counterparts[value] = twin_operand(id, i).value;
    }
  }

  static bool have_same_head(const Vertex& a, const Vertex& b) {
    return a.keys.head == b.keys.head ||
           (a.operands.size() == b.operands.size() && a.results.size() == b.results.size() &&
            std::ranges::all_of(a.settings, [&](const Setting& s) { return are_same(&s, b.setting(s.name)); }) &&
            std::ranges::all_of(b.settings, [&](const Setting& s) { return are_same(a.setting(s.name), &s); }));
  }

  bool are_twins(ValueId a, ValueId b) const {
    return twins_[before_.maker(a)] == after_.maker(b) && !after_[b].is_stored() &&
           before_.result_index(a) == after_.result_index(b);
  }

  bool are_one(ValueId a, ValueId b) const {
    return a == b || (after_[a].is_stored() && after_[b].is_stored() &&
                      after_[a].constant->content == after_[b].constant->content);
  }

  enum Fit : uint8_t { kUnfit, kReplaces, kSame };
  Fit fit(const Operand& a, const Operand& b) const {
    if (a.value == ValueId::None || b.value == ValueId::None) return a.value == b.value ? kSame : kUnfit;
    if (before_[a.value].is_stored()) {
      const bool is_same =
          after_[b.value].is_stored() &&
          (a.content == b.content || before_[a.value].constant->content == after_[b.value].constant->content);
      return is_same ? kSame : kUnfit;
    }
    if (is_kept(before_.maker(a.value))) return are_twins(a.value, b.value) ? kSame : kUnfit;
    // Another constant is a change of its reader, also where an identity op stood between them.
    const Constant* held = before_[a.value].constant.get();
    if (held != nullptr && after_[b.value].is_stored() && held->content != after_[b.value].constant->content) {
      return kUnfit;
    }
    const ValueId known = difference_.counterparts[a.value];
    if (known != ValueId::None && !are_one(known, b.value)) return kUnfit;
    if (purpose_ == Purpose::Rules && !have_same_type(difference_, a.value, b.value)) return kUnfit;
    return known != ValueId::None || are_twins(a.value, b.value) ? kSame : kReplaces;
  }

  bool has_same_operands(VertexId id) {
    const auto& a = before_[id].operands;
    const auto& b = after_[twins_[id]].operands;
    if (before_[id].commutes) {
      const auto worth = [&](size_t first) {
        const std::array fits = {fit(a[0], b[first]), fit(a[1], b[1 - first])};
        return std::pair(std::min(fits[0], fits[1]), fits[0] + fits[1]);
      };
      is_crossed_[id] = worth(1) > worth(0) ? 1 : 0;
    }
    absl::flat_hash_map<ValueId, ValueId> replaced;
    for (size_t i = 0; i < a.size(); ++i) {
      const ValueId other = twin_operand(id, i).value;
      const Fit fits = fit(a[i], twin_operand(id, i));
      if (fits == kUnfit) return false;
      if (!is_kept(before_.maker(a[i].value)) &&
          !are_one(replaced.try_emplace(a[i].value, other).first->second, other)) {
        return false;
      }
    }
    return true;
  }

  // Whether the types of some operand, before and after, satisfy `holds`.
  bool some_operand(VertexId id, absl::FunctionRef<bool(const Type&, const Type&)> holds) const {
    for (size_t i = 0; i < before_[id].operands.size(); ++i) {
      const ValueId value = before_[id].operands[i].value;
      if (value != ValueId::None && holds(*before_[value].type, *after_[twin_operand(id, i).value].type)) return true;
    }
    return false;
  }

  bool have_same_dimension_names(const Type& a, const Type& b) const {
    const auto name = [](const Outline& outline, int64_t dimension) {
      return is_symbol(dimension) ? outline.graph->interner.symbols.given_name(dimension) : std::string_view();
    };
    return std::ranges::equal(a.shape, b.shape,
                              [&](int64_t x, int64_t y) { return name(before_, x) == name(after_, y); });
  }

  bool has_same_types(VertexId id) {
    const Vertex& vertex = before_[id];
    const Vertex& twin = after_[twins_[id]];
    const bool is_input = vertex.role == Role::Input && vertex.is_interface;
    const bool hints = before_.types_are_hints && !is_input;
    if (vertex.role == Role::Output) {
      return have_same_elements(*vertex.output_type, *twin.output_type, hints) &&
             have_same_shape(*vertex.output_type, *twin.output_type, hints);
    }
    follows_[id] = 0;
    for (size_t i = 0; i < vertex.results.size(); ++i) {
      const Type& a = *before_[vertex.results[i]].type;
      const Type& b = *after_[twin.results[i]].type;
      const bool has_its_shape = have_same_shape(a, b, hints);
      const bool has_its_elements = have_same_elements(a, b, hints);
      if (is_input && !have_same_dimension_names(a, b)) return false;
      if (has_its_shape && has_its_elements) continue;
      const auto is_reshaped = [&](const Type& x, const Type& y) { return !have_same_shape(x, y, false); };
      const auto changes_alike = [&](const Type& x, const Type& y) {
        return have_same_elements(x, a, false) && have_same_elements(y, b, false);
      };
      if (purpose_ == Purpose::Rules || !(has_its_shape || some_operand(id, is_reshaped)) ||
          !(has_its_elements || some_operand(id, changes_alike))) {
        return false;
      }
      follows_[id] = 1;
    }
    return true;
  }

  // Its bodies and what it waits for. Of those that have changed, it matters only whether there are any.
  bool has_same_other_links(VertexId id) const {
    if (before_[id].role == Role::Scope) return true;
    Both<std::vector<std::pair<uint32_t, VertexId>>> links;
    for (const Side side : kSides) {
      for (const Link& link : difference_[side][side == kBefore ? id : twins_[id]].links) {
        if (link.is_operand() || (link.port == Link::kControl && purpose_ == Purpose::Rules)) continue;
        const VertexId own = side == kBefore ? link.to : difference_.twins[kAfter][link.to];
        links[side].emplace_back(link.port, is_kept(own) ? own : VertexId::None);
        if (link.port != Link::kControl && links[side].back().second == VertexId::None) return false;
      }
      std::ranges::sort(links[side]);
      links[side].erase(std::unique(links[side].begin(), links[side].end()), links[side].end());
    }
    return links[kBefore] == links[kAfter];
  }

  // Whether an op that went from one side of it has come to the other.
  bool is_passed_over(VertexId id) const {
    const auto moves = [&](const auto& from, const auto& to) {
      constexpr size_t kFew = 8;
      return from.size() <= kFew && to.size() <= kFew && std::ranges::any_of(from, [&](const Link& gone) {
               return !is_kept(gone.to) && std::ranges::any_of(to, [&](const Link& come) {
                 const VertexId twin = difference_.twins[kAfter][come.to];
                 return gone.is_operand() && come.is_operand() && (twin == VertexId::None || twin == gone.to) &&
                        (twins_[gone.to] == VertexId::None || twin == gone.to) &&
                        before_[gone.to].keys.label == after_[come.to].keys.label;
               });
             });
    };
    const auto goes = [&](const auto& from, const auto& to, const auto& stays) {
      const auto has_one_like = [&](const Link& gone) {
        return std::ranges::any_of(
            stays, [&](const Link& link) { return after_[link.to].keys.label == before_[gone.to].keys.label; });
      };
      return moves(from, to) && stays.size() <= from.size() && std::ranges::none_of(from, has_one_like);
    };
    const Vertex& twin = after_[twins_[id]];
    return goes(before_[id].links, twin.users, twin.links) || goes(before_[id].users, twin.links, twin.users);
  }

  // Ops that one change passes through, as when a transpose sinks below them, belong to it. Whether there are any.
  bool mark_passages() {
    constexpr uint32_t kLongestPassage = 4;
    IdVector<VertexId, uint32_t> behind(least_.size());
    IdVector<VertexId, uint32_t> ahead(least_.size());
    const auto is_follower = [&](VertexId id) { return is_kept(id) && follows_[id] != 0; };
    for (const VertexId id : before_.order) {
      for (size_t i = 0; is_follower(id) && i < before_[id].links.size(); ++i) {
        behind[id] = std::max(behind[id], behind[before_[id].links[i].to] + 1);
      }
    }
    bool any = false;
    for (const VertexId id : std::views::reverse(before_.order)) {
      for (size_t i = 0; is_follower(id) && i < before_[id].users.size(); ++i) {
        const VertexId user = before_[id].users[i].to;
        const uint32_t further = before_[user].role != Role::Op ? kLongestPassage
                                 : is_follower(user)            ? ahead[user] + 1
                                                                : 0;
        ahead[id] = std::max(ahead[id], further);
      }
      if (twins_[id] == VertexId::None || before_[id].role != Role::Op) continue;
      if (is_follower(id) ? behind[id] + ahead[id] <= kLongestPassage : is_passed_over(id)) {
        least_[id] = Fate::Changed;
        any = true;
      }
    }
    return any;
  }

  // The new value that all readers of a kept one read instead, or None.
  ValueId wrapper_of(ValueId value, absl::flat_hash_set<Key>& readers) const {
    ValueId wrapper = ValueId::None;
    for (const Link& use : before_[before_.maker(value)].users) {
      if (!use.is_operand() || use.result != before_.result_index(value)) continue;
      const Vertex& user = before_[use.to];
      if (is_kept(use.to) || least_[use.to] == Fate::Changed || twins_[use.to] == VertexId::None ||
          !have_same_head(user, after_[twins_[use.to]])) {
        return ValueId::None;
      }
      const size_t place = !user.commutes ? use.port : user.operands[0].value == value ? 0 : 1;
      const ValueId read = twin_operand(use.to, place).value;
      if (wrapper != ValueId::None && wrapper != read) return ValueId::None;
      wrapper = read;
      readers.insert(user.keys.op);
    }
    const VertexId maker = after_.maker(wrapper);
    const bool is_new = maker != VertexId::None && difference_.twins[kAfter][maker] == VertexId::None;
    return is_new && have_same_type(difference_, value, wrapper) ? wrapper : ValueId::None;
  }

  // Ops that are inserted on an edge go with the end that explains them better: with the one that has fewer kinds of
  // op, or else fewer such ops in all. Whether any go with their producer.
  bool mark_anchors() {
    struct Insertions {
      std::vector<VertexId> producers;
      Both<absl::flat_hash_set<Key>> ops;  // of the producers, and of the readers
    };
    std::map<Key, Insertions> by_op;
    absl::flat_hash_map<Key, size_t> counts;
    for (const VertexId id : before_.order) {
      ++counts[before_[id].keys.op];
      if (!is_kept(id) || before_[id].results.size() != 1 || before_[id].role == Role::Variable) continue;
      absl::flat_hash_set<Key> readers;
      const ValueId wrapper = wrapper_of(before_[id].results.first, readers);
      if (wrapper == ValueId::None) continue;
      Insertions& insertions = by_op[after_[after_.maker(wrapper)].keys.op];
      insertions.producers.push_back(id);
      insertions.ops[0].insert(before_[id].keys.op);
      insertions.ops[1].merge(readers);
    }
    const auto breadth = [&](const absl::flat_hash_set<Key>& ops) {
      size_t all = 0;
      for (const Key op : ops) all += counts[op];
      return std::pair(ops.size(), all);
    };
    bool any = false;
    for (const auto& [op, insertions] : by_op) {
      if (breadth(insertions.ops[0]) > breadth(insertions.ops[1])) continue;
      for (const VertexId producer : insertions.producers) least_[producer] = std::max(least_[producer], Fate::Anchor);
      any = true;
    }
    return any;
  }

  Difference& difference_;
  const Outline& before_;
  const Outline& after_;
  const IdVector<VertexId, VertexId>& twins_;
  Purpose purpose_;
  IdVector<VertexId, Fate> least_;  // what each one's fate is, even if it equals its twin
  IdVector<VertexId, uint8_t> is_crossed_;
  IdVector<VertexId, uint8_t> follows_;
};

}  // namespace

bool have_same_elements(const Type& a, const Type& b, bool are_hints) {
  return key_of_elements(a) == key_of_elements(b) ||
         (are_hints && (a.dtype == DType::Unknown || b.dtype == DType::Unknown));
}

bool have_same_shape(const Type& a, const Type& b, bool are_hints) {
  if (!a.ranked || !b.ranked) return are_hints || a.ranked == b.ranked;
  return std::ranges::equal(
      a.shape, b.shape, [&](int64_t x, int64_t y) { return x == y || (are_hints ? x < 0 || y < 0 : x < 0 && y < 0); });
}

bool have_same_type(const Difference& difference, ValueId before, ValueId after) {
  const Type& a = *difference[kBefore][before].type;
  const Type& b = *difference[kAfter][after].type;
  return have_same_elements(a, b, true) && have_same_shape(a, b, true);
}

bool are_same(const Setting* before, const Setting* after) {
  if ((before == nullptr || before->is_default) && (after == nullptr || after->is_default)) return true;
  // One rank may be known and the other not, and then only the spelling shows that two axes are one.
  const auto is_axis_like = [](const Setting* setting) {
    return setting->is_literal && setting->text.find('-') != std::string::npos;
  };
  return before != nullptr && after != nullptr &&
         (before->key == after->key || (is_axis_like(before) && before->text == after->text));
}

size_t Difference::size() const {
  size_t size = 0;
  for (const Region& region : regions) size += region.vertices[kBefore].size() + region.vertices[kAfter].size();
  return size;
}

Difference difference_of(Both<std::shared_ptr<const Outline>> outlines, Purpose purpose, Kinship kinship) {
  Difference difference{std::move(outlines)};
  difference.twins = align(difference[kBefore], difference[kAfter], kinship);
  Judge(difference, purpose).run();
  find_regions(difference, purpose);
  return difference;
}

}  // namespace rw::diff
