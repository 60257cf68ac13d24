#include "author/diff/diff.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "api/state.h"
#include "author/diff/page.h"
#include "dsl/error.h"
#include "dsl/text.h"
#include "rewrite/rules.h"

namespace rw::diff {
namespace {

using State = rewrite::Model::State;

std::shared_ptr<const Outline> outline_of(const rewrite::Model& model, Declarations declarations) {
  State& state = State::of(model);
  return outline_of(*State::Turn(state), state.contents, declarations);
}

// With the values of its checkpoint as constants. Null if it has none, or cannot be frozen.
std::shared_ptr<const Outline> frozen_outline_of(const rewrite::Model& model) {
  if (model.files().size() == 1 || !State::Turn(State::of(model))->graph.is_open) return nullptr;
  rewrite::Model frozen = model.copy();
  try {
    rewrite::Rules("run freeze").apply(frozen);
  } catch (const rewrite::Error&) {
    return nullptr;
  }
  return outline_of(frozen, Declarations::Ignored);
}

// A region that several rules have worked on is in the group of each.
std::vector<Group> groups_by_rule(const Difference& difference, const IdVector<NodeId, std::string_view>& authors) {
  std::vector<Group> groups;
  absl::flat_hash_map<std::string_view, size_t> places;
  const auto add_author = [&](Side side, VertexId id, std::set<std::string_view>& rules) {
    const Vertex::Role role = difference[side][id].role;
    const auto node = static_cast<NodeId>(id);
    if (role == Vertex::Role::Scope || role == Vertex::Role::Variable || index_of(node) >= authors.size()) return;
    if (!authors[node].empty()) rules.insert(authors[node]);
  };
  for (const Region& region : difference.regions) {
    // The author of a node that is still there only gave it another operand, perhaps in the region before.
    std::array<std::set<std::string_view>, 2> rules;
    for (const Side side : kSides) {
      for (const VertexId id : region.vertices[side]) {
        add_author(side, id, rules[difference.twins[side][id] == id ? 1 : 0]);
      }
    }
    // An op that only waits for others now has got that from a neighbour which went.
    for (const VertexId id :
         rules[0].empty() && rules[1].empty() ? region.vertices[kBefore] : std::vector<VertexId>()) {
      for (const Link& link : difference[kBefore][id].links) {
        if (difference.twins[kBefore][link.to] != link.to) add_author(kBefore, link.to, rules[1]);
      }
    }
    if (rules[1].empty()) rules[1].insert("what follows from other changes");
    for (const std::string_view rule : rules[rules[0].empty() ? 1 : 0]) {
      const auto [place, is_new] = places.try_emplace(rule, groups.size());
      if (is_new) groups.push_back({printable(rule)});
      groups[place->second].regions.push_back(&region);
    }
  }
  std::ranges::stable_sort(groups, std::greater(), [](const Group& group) { return group.regions.size(); });
  return groups;
}

}  // namespace

std::shared_ptr<const Outline> outline_of(const rewrite::Model& model) {
  return outline_of(model, Declarations::Compared);
}

void require_one_dialect(const rewrite::Model& before, const rewrite::Model& after) {
  if (before.dialect() == after.dialect()) return;
  throw Error(fmt::format("{} is in the dialect {}, and {} in {}", printable(before.files()[0].string()),
                          before.dialect(), printable(after.files()[0].string()), after.dialect()),
              "only models of one dialect have ops in common; `rewrite verify` compares results");
}

Difference compare(const rewrite::Model& before, const rewrite::Model& after) {
  require_one_dialect(before, after);
  Difference difference = difference_of({outline_of(before), outline_of(after)}, Purpose::Showing);
  if (!difference.regions.empty()) return difference;
  const Both<std::shared_ptr<const Outline>> frozen = {frozen_outline_of(before), frozen_outline_of(after)};
  if (!frozen[kBefore] || !frozen[kAfter]) return difference;
  Difference of_values = difference_of(frozen, Purpose::Showing);
  return of_values.regions.empty() ? std::move(difference) : std::move(of_values);
}

std::string page_of_rules(const rewrite::Model& model, const Both<std::string>& names) {
  State& state = State::of(model);
  const auto original = std::make_shared<Model>(read_again(*State::Turn(state)));
  const Difference difference =
      difference_of({outline_of(*original, original, Declarations::Ignored), outline_of(model, Declarations::Ignored)},
                    Purpose::Showing, Kinship::Edited);
  return page_of(difference, groups_by_rule(difference, state.node_authors), "rule", names);
}

}  // namespace rw::diff
