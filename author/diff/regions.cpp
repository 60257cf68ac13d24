// Gathers the changed vertices into regions. Changes that touch are cut apart at a value that both models have.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <numeric>

#include "author/diff/difference.h"

namespace rw::diff {
namespace {

// The least period that divides the length, from the prefix function.
size_t period_of(const Outline& outline, const std::vector<VertexId>& vertices) {
  std::vector<size_t> borders(vertices.size());
  const auto same = [&](size_t i, size_t j) { return outline[vertices[i]].op == outline[vertices[j]].op; };
  for (size_t i = 1, border = 0; i < vertices.size(); ++i) {
    while (border > 0 && !same(i, border)) border = borders[border - 1];
    borders[i] = border += same(i, border) ? 1 : 0;
  }
  const size_t period = vertices.size() - borders.back();
  return vertices.size() % period == 0 ? period : vertices.size();
}

class Cutter {
 public:
  Cutter(Difference& difference, Purpose purpose)
      : difference_(difference),
        before_(difference[kBefore]),
        after_(difference[kAfter]),
        counterparts_(difference.counterparts),
        purpose_(purpose),
        parents_(before_.vertices.size() + after_.vertices.size()),
        is_guessed_(before_.edges.size()) {
    for (const Side side : kSides) is_cut_[side].resize(difference[side].edges.size());
  }

  void run() {
    Region all;
    for (const Side side : kSides) {
      std::ranges::copy_if(difference_[side].order, std::back_inserter(all.vertices[side]),
                           [&](VertexId id) { return !difference_.is_kept(side, id); });
    }
    for_each_result(all, [&](ValueId value) {
      if (counterparts_[value] != ValueId::None) cut(value, counterparts_[value]);
    });
    cut_at_twins(all);
    cut_at_names(all);
    for (const Region& piece : closed_pieces(all)) cut_at_repeats(piece);
    difference_.regions = closed_pieces(all);
    for (Region& region : difference_.regions) {
      for_each_result(region, [&](ValueId value) {
        if (counterparts_[value] != ValueId::None) region.replaced.push_back(value);
      });
      std::erase_if(region.replaced, [&](ValueId value) { return is_guessed_[value] != 0 && !is_read_outside(value); });
    }
  }

 private:
  void for_each_result(const Region& region, absl::FunctionRef<void(ValueId)> visit) const {
    for (const VertexId id : region.vertices[kBefore]) {
      for (const ValueId result : before_[id].results) visit(result);
    }
  }

  uint32_t root(Side side, VertexId id) {
    uint32_t at = index_of(id) + (side == kBefore ? 0 : before_.vertices.size());
    while (parents_[at] != at) at = parents_[at] = parents_[parents_[at]];
    return at;
  }

  void unite(Side side, VertexId id, Side other_side, VertexId other) {
    if (difference_.is_kept(other_side, other)) return;
    const uint32_t top = root(side, id);
    parents_[root(other_side, other)] = top;
  }

  bool is_read_outside(ValueId value) {
    const VertexId maker = before_.maker(value);
    return std::ranges::any_of(before_[maker].users, [&](const Link& use) {
      return difference_.is_kept(kBefore, use.to) || root(kBefore, use.to) != root(kBefore, maker);
    });
  }

  void cut(ValueId a, ValueId b) {
    counterparts_[a] = b;
    is_cut_[kBefore][a] = is_cut_[kAfter][b] = 1;
  }

  void guess(ValueId a, ValueId b) {
    if (difference_.is_kept(kBefore, before_.maker(a)) || difference_.is_kept(kAfter, after_.maker(b)) ||
        counterparts_[a] != ValueId::None || is_cut_[kAfter][b] != 0) {
      return;
    }
    const bool only_shows_twins =
        purpose_ == Purpose::Showing && difference_.twins[kBefore][before_.maker(a)] == after_.maker(b);
    if (only_shows_twins ? !have_same_shape(*before_[a].type, *after_[b].type, true)
                         : !have_same_type(difference_, a, b)) {
      return;
    }
    cut(a, b);
    is_guessed_[a] = 1;
  }

  // A rule needs the ops from which new weights come, and those often lie just after it.
  bool has_new_weights(ValueId value) const {
    const VertexId maker = before_.maker(value);
    const VertexId twin = maker == VertexId::None ? VertexId::None : difference_.twins[kBefore][maker];
    return purpose_ == Purpose::Rules && twin != VertexId::None && after_[twin].keys.core != 0 &&
           before_[maker].role == Vertex::Role::Op && before_[maker].keys.core != after_[twin].keys.core;
  }

  void uncut(ValueId a) {
    if (is_cut_[kBefore][a] == 0) return;
    is_cut_[kBefore][a] = is_cut_[kAfter][counterparts_[a]] = 0;
    if (is_guessed_[a] != 0) counterparts_[a] = ValueId::None;
  }

  void cut_at_twins(const Region& all) {
    for (const VertexId id : all.vertices[kBefore]) {
      const VertexId twin = difference_.twins[kBefore][id];
      if (twin == VertexId::None || before_[id].operands.size() != after_[twin].operands.size()) continue;
      for (size_t i = 0; i < before_[id].operands.size(); ++i) {
        const ValueId value = before_[id].operands[i].value;
        if (!has_new_weights(value)) guess(value, after_[twin].operands[i].value);
      }
    }
  }

  // These models differ however the regions are cut, so here a name only picks among places that would all do.
  void cut_at_names(const Region& all) {
    absl::flat_hash_map<std::string_view, ValueId> named;
    for (const VertexId id : all.vertices[kAfter]) {
      for (const ValueId result : after_[id].results) {
        if (const auto [place, is_new] = named.try_emplace(after_[result].name, result); !is_new) {
          place->second = ValueId::None;
        }
      }
    }
    // Generators number their values, and then a name means something else in each model.
    size_t agreements = 0;
    size_t clashes = 0;
    absl::flat_hash_set<std::string_view> names;
    for (const Edge& edge : after_.edges) names.insert(edge.name);
    for (size_t i = 0; i < before_.edges.size(); ++i) {
      const auto value = static_cast<ValueId>(i);
      if (counterparts_[value] == ValueId::None || !names.contains(before_[value].name)) continue;
      ++(before_[value].name == after_[counterparts_[value]].name ? agreements : clashes);
    }
    for_each_result(clashes > agreements ? Region() : all, [&](ValueId value) {
      const auto found = named.find(before_[value].name);
      if (found != named.end() && !found->first.empty() && !has_new_weights(value)) guess(value, found->second);
    });
  }

  // One change that repeats without a break, as in a chain of one op.
  void cut_at_repeats(const Region& region) {
    const auto& [gone, come] = region.vertices;
    if (gone.size() < 2 || come.size() < 2) return;
    const size_t repeats = std::gcd(gone.size() / period_of(before_, gone), come.size() / period_of(after_, come));
    for (size_t i = 1; i < repeats; ++i) {
      const Vertex& a = before_[gone[i * gone.size() / repeats - 1]];
      const Vertex& b = after_[come[i * come.size() / repeats - 1]];
      if (!a.results.empty() && !b.results.empty()) guess(a.results.first, b.results.first);
    }
  }

  // No reader says that one result has replaced another if nothing reads them, but the same operands do.
  void unite_dead_ends(const Region& all) {
    absl::flat_hash_map<Key, std::vector<VertexId>> gone;
    for (const Side side : kSides) {
      for (const VertexId id : all.vertices[side]) {
        const Vertex& vertex = difference_[side][id];
        const bool is_dead_end = vertex.users.size() == 1 && vertex.users[0].port == Link::kDeadEnds;
        if (!is_dead_end || vertex.links.empty() || difference_.twins[side][id] != VertexId::None) continue;
        Key key = 0;
        for (const Operand& operand : vertex.operands) {
          if (difference_[side].maker(operand.value) == VertexId::None) continue;
          key += mix(0, index_of(side == kBefore ? counterparts_[operand.value] : operand.value));
        }
        std::vector<VertexId>& alike = gone[key];
        if (side == kBefore) alike.push_back(id);
        if (side == kBefore || alike.empty()) continue;
        unite(kAfter, id, kBefore, alike.back());
        alike.pop_back();
      }
    }
  }

  std::vector<Region> pieces(const Region& all) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (const Side side : kSides) {
      for (const VertexId id : all.vertices[side]) {
        const Vertex& vertex = difference_[side][id];
        unite(side, id, side, vertex.scope);
        if (side == kBefore) unite(side, id, kAfter, difference_.twins[side][id]);
        for (const Link& link : vertex.links) {
          const bool is_apart = link.is_operand()
                                    ? is_cut_[side][difference_[side][link.to].results[link.result]] != 0
                                    : link.port == Link::kControl && difference_.twins[side][id] != VertexId::None;
          if (!is_apart) unite(side, id, side, link.to);
        }
      }
    }
    for_each_result(
        all, [&](ValueId value) { unite(kBefore, before_.maker(value), kAfter, after_.maker(counterparts_[value])); });
    unite_dead_ends(all);
    std::vector<Region> pieces;
    absl::flat_hash_map<uint32_t, size_t> places;
    for (const Side side : kSides) {
      for (const VertexId id : all.vertices[side]) {
        const auto [place, is_new] = places.try_emplace(root(side, id), pieces.size());
        (is_new ? pieces.emplace_back() : pieces[place->second]).vertices[side].push_back(id);
      }
    }
    return pieces;
  }

  // Whether what comes reads only what was read before, or is made here.
  bool is_closed(const Region& region) {
    absl::flat_hash_set<ValueId> given;
    for (const VertexId id : region.vertices[kBefore]) {
      for (const Operand& operand : before_[id].operands) {
        if (operand.value != ValueId::None) given.insert(counterparts_[operand.value]);
      }
    }
    return std::ranges::all_of(region.vertices[kAfter], [&](VertexId id) {
      return std::ranges::all_of(after_[id].operands, [&](const Operand& operand) {
        const VertexId maker = after_.maker(operand.value);
        return maker == VertexId::None || given.contains(operand.value) || root(kAfter, maker) == root(kAfter, id);
      });
    });
  }

  // A piece that does not stand by itself was cut in the wrong place, and joins its neighbours again.
  std::vector<Region> closed_pieces(const Region& all) {
    constexpr int kMostRounds = 6;
    std::vector<Region> found = pieces(all);
    for (int round = 0; round < kMostRounds; ++round) {
      std::vector<ValueId> wrong;
      for (const Region& piece : found) {
        if (is_closed(piece)) continue;
        for_each_result(piece, [&](ValueId value) {
          if (is_guessed_[value] != 0) wrong.push_back(value);
        });
        for (const VertexId id : piece.vertices[kBefore]) {
          for (const Operand& operand : before_[id].operands) wrong.push_back(operand.value);
        }
      }
      std::erase_if(wrong, [&](ValueId value) { return value == ValueId::None || is_cut_[kBefore][value] == 0; });
      if (wrong.empty()) break;
      for (const ValueId value : wrong) uncut(value);
      found = pieces(all);
    }
    return found;
  }

  Difference& difference_;
  const Outline& before_;
  const Outline& after_;
  IdVector<ValueId, ValueId>& counterparts_;
  Purpose purpose_;
  std::vector<uint32_t> parents_;  // a union-find forest over the vertices of both models
  Both<IdVector<ValueId, uint8_t>> is_cut_;
  IdVector<ValueId, uint8_t> is_guessed_;  // no kept reader says what its counterpart is
};

}  // namespace

void find_regions(Difference& difference, Purpose purpose) { Cutter(difference, purpose).run(); }

}  // namespace rw::diff
