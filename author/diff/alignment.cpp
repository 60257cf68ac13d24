#include "author/diff/alignment.h"

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <algorithm>
#include <climits>

namespace rw::diff {
namespace {

using Role = Vertex::Role;
using Level = Key Keys::*;
using Vertices = absl::InlinedVector<VertexId, 2>;
// Candidates for each other. A link's port and result count as part of its vertex's keys.
using Group = Both<absl::InlinedVector<Link, 2>>;

// How many vertices a search looks at on each side, and how many links of one vertex.
constexpr size_t kHorizon = 32;
constexpr size_t kMostLinks = 8;

// Vertices that nothing tells apart. One pair is chosen at a time, so that its consequences can settle the others.
struct Tie {
  Both<Vertices> members;
  Both<size_t> next{};
};

// The neighbours of a pair at which growth stopped.
struct Gap {
  Both<Vertices> starts;
  bool along_users = false;
  int64_t surplus = 0;  // how much longer the way ahead is before than after
};

struct Reached {
  VertexId id;
  int distance;
};

class Aligner {
 public:
  Aligner(const Outline& before, const Outline& after) : sides_{&before, &after} {
    for (const Side side : kSides) twins_[side].assign(sides_[side]->vertices.size(), VertexId::None);
  }

  Twins run(Kinship kinship) && {
    if (kinship == Kinship::Edited) pair_by_number();
    pair_entries();
    grow();
    seed(&Keys::whole);
    add_ties(all_free(), &Keys::whole, sure_ties_);
    grow();
    // The second round reaches the bodies whose owners the first has paired.
    for (int round = 0; round < 2; ++round) {
      seed(&Keys::core);
      seed_by_shared_weights();
      seed(&Keys::below);
      seed(&Keys::above);
      settle();
    }
    pair_islands();
    return std::move(twins_);
  }

 private:
  const Vertex& at(Side side, VertexId id) const { return (*sides_[side])[id]; }
  bool is_free(Side side, VertexId id) const { return twins_[side][id] == VertexId::None; }

  bool can_pair(VertexId a, VertexId b) const {
    const Vertex& x = at(kBefore, a);
    const Vertex& y = at(kAfter, b);
    return is_free(kBefore, a) && is_free(kAfter, b) && x.keys.op == y.keys.op &&
           (x.role == Role::Scope || twins_[kBefore][x.scope] == y.scope);
  }

  void pair(VertexId a, VertexId b) {
    if (!can_pair(a, b)) return;
    twins_[kBefore][a] = b;
    twins_[kAfter][b] = a;
    paired_.push_back(a);
  }

  void pair_with_scopes(VertexId a, VertexId b) {
    if (at(kBefore, a).scope != VertexId::None) pair(at(kBefore, a).scope, at(kAfter, b).scope);
    pair(a, b);
  }

  void pair_by_number() {
    for (const VertexId id : sides_[kBefore]->order) {
      const bool is_node = at(kBefore, id).role != Role::Scope && at(kBefore, id).role != Role::Variable;
      if (is_node && at(kBefore, id).keys.op == at(kAfter, id).keys.op) pair_with_scopes(id, id);
    }
  }

  // By their contents, by their names, and then in order.
  void pair_entries() {
    Group group;
    for (const Side side : kSides) {
      for (const VertexId entry : sides_[side]->entries) group[side].push_back({entry, 0});
    }
    pair_unique(group, &Keys::whole);
    pair_unique(group, [&](Side side, VertexId id) { return key_of(at(side, id).name); });
    for (size_t i = 0; i < std::min(group[kBefore].size(), group[kAfter].size()); ++i) {
      pair(group[kBefore][i].to, group[kAfter][i].to);
    }
  }

  Group all_free() const {
    Group group;
    for (const Side side : kSides) {
      for (const VertexId id : sides_[side]->order) {
        if (is_free(side, id)) group[side].push_back({id, 0});
      }
    }
    return group;
  }

  // Calls `visit` with the members of each key that both sides have. The key 0 is none.
  static void for_each_class(const Group& group, absl::FunctionRef<Key(Side, VertexId)> key_for,
                             absl::FunctionRef<void(const Both<Vertices>&)> visit) {
    if (group[kBefore].empty() || group[kAfter].empty()) return;
    absl::flat_hash_map<Key, size_t> places;
    std::vector<Both<Vertices>> classes;
    for (const Side side : kSides) {
      for (const Link& link : group[side]) {
        const Key key = key_for(side, link.to);
        if (key == 0) continue;
        const auto [place, is_new] = places.try_emplace(mix(key, Key{link.port} << 32 | link.result), classes.size());
        Vertices& members = (is_new ? classes.emplace_back() : classes[place->second])[side];
        if (members.empty() || members.back() != link.to) members.push_back(link.to);
      }
    }
    for (const Both<Vertices>& members : classes) {
      if (!members[kBefore].empty() && !members[kAfter].empty()) visit(members);
    }
  }

  void pair_unique(Group& group, absl::FunctionRef<Key(Side, VertexId)> key_for, bool pairs_scopes = false) {
    for_each_class(group, key_for, [&](const Both<Vertices>& members) {
      if (members[kBefore].size() > 1 || members[kAfter].size() > 1) return;
      pairs_scopes ? pair_with_scopes(members[kBefore][0], members[kAfter][0])
                   : pair(members[kBefore][0], members[kAfter][0]);
    });
    drop_paired(group);
  }

  void drop_paired(Group& group) const {
    for (const Side side : kSides) {
      const auto paired =
          std::ranges::remove_if(group[side], [&](const Link& link) { return !is_free(side, link.to); });
      group[side].erase(paired.begin(), paired.end());
    }
  }

  void pair_unique(Group& group, Level level, bool pairs_scopes = false) {
    pair_unique(group, [&](Side side, VertexId id) { return at(side, id).keys.*level; }, pairs_scopes);
  }

  void add_ties(const Group& group, Level level, std::vector<Tie>& ties) const {
    for_each_class(
        group, [&](Side side, VertexId id) { return at(side, id).keys.*level; },
        [&](const Both<Vertices>& members) { ties.push_back({members}); });
  }

  void seed(Level level) {
    Group group = all_free();
    pair_unique(group, level, level == &Keys::whole || level == &Keys::core);
    grow();
  }

  // Ops that share their weights may still be one of a kind by their attributes.
  void seed_by_shared_weights() {
    Group group = all_free();
    pair_unique(group,
                [&](Side side, VertexId id) { return at(side, id).keys.core == 0 ? 0 : at(side, id).keys.label; });
    grow();
  }

  // The label, and which pairs it reads.
  Key wiring_of(Side side, VertexId id) const {
    Key key = at(side, id).keys.label;
    for (const Link& link : first_of(at(side, id).links)) {
      if (!is_free(side, link.to)) key += mix(index_of(side == kBefore ? twins_[side][link.to] : link.to), link.port);
    }
    return key;
  }

  void match(Group& group, bool along_users, int64_t surplus) {
    if (group[kBefore].empty() || group[kAfter].empty()) return;
    if (group[kBefore].size() == 1 && group[kAfter].size() == 1) {
      const Link& a = group[kBefore][0];
      const Link& b = group[kAfter][0];
      const bool is_alike = a.port == b.port && at(kBefore, a.to).keys.label == at(kAfter, b.to).keys.label;
      if (is_alike && a.result == b.result) return pair(a.to, b.to);
    }
    pair_unique(group, &Keys::whole);
    pair_unique(group, [&](Side side, VertexId id) { return wiring_of(side, id); });
    for (const Level level : {&Keys::below, &Keys::above, &Keys::typed, &Keys::label, &Keys::core}) {
      pair_unique(group, level);
    }
    if (group[kBefore].empty() || group[kAfter].empty()) return;
    add_ties(group, &Keys::whole, sure_ties_);
    if (std::max(group[kBefore].size(), group[kAfter].size()) > kHorizon / 2) {
      for (const Level level : {&Keys::op, &Keys::label, &Keys::above}) add_ties(group, level, ties_);
      return;
    }
    Gap& gap = gaps_[along_users ? 1 : 0].emplace_back();
    gap.along_users = along_users;
    gap.surplus = surplus;
    for (const Side side : kSides) {
      for (const Link& link : group[side]) gap.starts[side].push_back(link.to);
    }
  }

  void grow_from(VertexId a) {
    const Both<const Vertex*> ends = {&at(kBefore, a), &at(kAfter, twins_[kBefore][a])};
    const bool keeps_places = ends[kBefore]->operands.size() == ends[kAfter]->operands.size();
    Group links;
    Group users;
    for (const Side side : kSides) {
      for (Link link : ends[side]->links) {
        if (link.is_operand() && !keeps_places) link.port = 0;
        if (is_free(side, link.to)) links[side].push_back(link);
      }
      if (links[side].size() > 1) std::ranges::stable_sort(links[side], {}, &Link::port);
      std::ranges::copy_if(ends[side]->users, std::back_inserter(users[side]),
                           [&](const Link& link) { return is_free(side, link.to); });
    }
    for (const Link* next = links[kBefore].begin(); next != links[kBefore].end();) {
      Group port;
      for (const Side side : kSides) {
        const auto same = std::ranges::equal_range(links[side], next->port, {}, &Link::port);
        port[side].assign(same.begin(), same.end());
      }
      next += port[kBefore].size();
      match(port, false, int64_t{ends[kBefore]->depth} - ends[kAfter]->depth);
    }
    drop_paired(users);
    match(users, true, int64_t{ends[kBefore]->height} - ends[kAfter]->height);
  }

  void grow() {
    while (grown_ < paired_.size() || !sure_ties_.empty()) {
      grown_ < paired_.size() ? grow_from(paired_[grown_++]) : break_tie(sure_ties_);
    }
  }

  // Operands are ordered, so a search along them is the surest.
  void settle() {
    for (grow(); !gaps_[0].empty() || !ties_.empty() || !gaps_[1].empty(); grow()) {
      if (gaps_[0].empty() && !ties_.empty()) {
        break_tie(ties_);
      } else if (std::vector<Gap>& gaps = gaps_[gaps_[0].empty() ? 1 : 0]; !bridge(gaps.back())) {
        gaps.pop_back();
      }
    }
  }

  static std::span<const Link> first_of(const auto& links) {
    return {links.data(), std::min(links.size(), kMostLinks)};
  }

  // How well their neighbours fit, in units of a quarter of a skipped op. Towards a gap, they are not expected to.
  int likeness(VertexId a, VertexId b, const Gap* gap) const {
    const Vertex& x = at(kBefore, a);
    const Vertex& y = at(kAfter, b);
    int score = 0;
    for (const auto links : {&Vertex::links, &Vertex::users}) {
      const int misfit = gap != nullptr && gap->along_users != (links == &Vertex::users) ? 0 : -4;
      int fit = 0;
      for (const Link& link : first_of(x.*links)) {
        const VertexId twin = twins_[kBefore][link.to];
        const auto fits = [&](const Link& other) {
          if (twin != VertexId::None) return other.to == twin && other.port == link.port;
          return is_free(kAfter, other.to) && at(kAfter, other.to).keys.head == at(kBefore, link.to).keys.head;
        };
        const bool has_fit = std::ranges::any_of(first_of(y.*links), fits);
        fit += twin == VertexId::None ? (has_fit ? 2 : 0) : (has_fit ? 4 : misfit);
      }
      score += std::clamp(fit, -kBestFit, kBestFit);
    }
    return score + (x.keys.typed == y.keys.typed ? 2 : 0);
  }
  static constexpr int kBestFit = 8;
  static constexpr int kBestLikeness = 2 * kBestFit + 2;

  // Lower is better. The name decides only between equals.
  int cost_of(VertexId a, VertexId b, int handicap, const Gap* gap = nullptr) const {
    return 2 * (handicap - likeness(a, b, gap)) + (at(kBefore, a).name == at(kAfter, b).name ? 0 : 1);
  }

  void break_tie(std::vector<Tie>& ties) {
    auto& [members, next] = ties.back();
    for (const Side side : kSides) {
      while (next[side] < members[side].size() && !is_free(side, members[side][next[side]])) ++next[side];
      if (next[side] == members[side].size()) return ties.pop_back();
    }
    const VertexId a = members[kBefore][next[kBefore]++];
    std::pair best(INT_MAX, VertexId::None);
    for (size_t i = next[kAfter]; i < std::min(members[kAfter].size(), next[kAfter] + kHorizon); ++i) {
      const VertexId b = members[kAfter][i];
      if (const int cost = can_pair(a, b) ? cost_of(a, b, 0) : INT_MAX; cost < best.first) best = {cost, b};
    }
    if (best.second != VertexId::None) pair(a, best.second);
  }

  // The free vertices beyond a gap, nearest first.
  absl::InlinedVector<Reached, kHorizon> reach(Side side, const Gap& gap) const {
    absl::InlinedVector<Reached, kHorizon> reached;
    const auto add = [&](VertexId id, int distance) {
      if (reached.size() == kHorizon || !is_free(side, id) || at(side, id).role == Role::Scope) return;
      if (std::ranges::find(reached, id, &Reached::id) == reached.end()) reached.push_back({id, distance});
    };
    for (const VertexId start : gap.starts[side]) add(start, 0);
    for (size_t next = 0; next < reached.size() && reached.size() < kHorizon; ++next) {
      const Vertex& vertex = at(side, reached[next].id);
      for (const Link& link : first_of(gap.along_users ? vertex.users : vertex.links)) {
        add(link.to, reached[next].distance + 1);
      }
    }
    return reached;
  }

  // Pairs the two vertices that take the least editing to reach. False if there are none.
  bool bridge(const Gap& gap) {
    constexpr int kOtherConstants = 12;
    constexpr int kOtherAttributes = 20;
    const auto afters = reach(kAfter, gap);
    std::tuple best(INT_MAX, VertexId::None, VertexId::None);
    for (const auto& [a, skipped] : afters.empty() ? decltype(afters)() : reach(kBefore, gap)) {
      for (const auto& [b, added] : afters) {
        // Skipping more on the side with less ahead of it must be made up for later.
        const int detour = (skipped - added) * gap.surplus > 0 ? 0 : std::abs(skipped - added);
        int handicap = 4 * (std::max(skipped, added) + detour) + skipped + added;
        if (2 * (handicap - kBestLikeness) >= std::get<0>(best) || !can_pair(a, b)) continue;
        const Keys& x = at(kBefore, a).keys;
        const Keys& y = at(kAfter, b).keys;
        handicap += x.label == y.label ? 0 : x.head == y.head ? kOtherConstants : kOtherAttributes;
        if (const int cost = cost_of(a, b, handicap, &gap); cost < std::get<0>(best)) best = {cost, a, b};
      }
    }
    if (std::get<1>(best) == VertexId::None) return false;
    pair(std::get<1>(best), std::get<2>(best));
    return true;
  }

  // What lies beyond the horizon of all pairs. A guess stands only if it leads somewhere.
  void pair_islands() {
    constexpr size_t kSmallestIsland = 4;
    std::vector<Tie> guesses;
    for (const Level level : {&Keys::label, &Keys::head}) add_ties(all_free(), level, guesses);
    std::ranges::reverse(guesses);
    while (!guesses.empty()) {
      const size_t before = paired_.size();
      break_tie(guesses);
      const bool is_scope = paired_.size() > before && at(kBefore, paired_.back()).role == Role::Scope;
      settle();
      if (is_scope || paired_.size() >= before + kSmallestIsland) continue;
      for (; paired_.size() > before; paired_.pop_back()) {
        twins_[kAfter][std::exchange(twins_[kBefore][paired_.back()], VertexId::None)] = VertexId::None;
      }
      grown_ = before;
    }
  }

  Both<const Outline*> sides_;
  Twins twins_;
  std::vector<VertexId> paired_;  // of the first model, in the order of their pairing
  size_t grown_ = 0;
  std::vector<Tie> sure_ties_;  // any choice is as good as another
  std::vector<Tie> ties_;
  std::array<std::vector<Gap>, 2> gaps_;  // along links, and along users
};

}  // namespace

Twins align(const Outline& before, const Outline& after, Kinship kinship) {
  return Aligner(before, after).run(kinship);
}

}  // namespace rw::diff
