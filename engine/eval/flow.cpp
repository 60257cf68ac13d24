#include "engine/eval/flow.h"

namespace rw {

bool Flow::feeds(ValueId value, const std::vector<OpId>& ops) {
  struct Visit {
    Place place;
    std::vector<Place> next;
  };
  absl::flat_hash_map<Place, bool>& answers = answers_[ops];
  std::vector<Visit> path;
  for (std::vector<Place> start = {{value, 0}}; !start.empty() || !path.empty();) {
    std::vector<Place>& waiting = path.empty() ? start : path.back().next;
    if (waiting.empty()) {
      path.pop_back();
      continue;
    }
    const Place place = waiting.back();
    waiting.pop_back();
    const auto [answer, is_new] = answers.try_emplace(place, place.second == ops.size());
    if (answer->second) {
      for (const Visit& visit : path) answers[visit.place] = true;
      return true;
    }
    const DType dtype = graph_[place.first].type->dtype;
    if (!is_new || (dtype != DType::Unknown && !is_float(dtype))) continue;
    Visit& visit = path.emplace_back(Visit{place, {}});
    for (const UseId use : graph_.uses(place.first)) {
      const Node& user = graph_[graph_[use].user];
      const NodeId owner = user.role == Node::Role::Output ? graph_[user.scope].owner : NodeId::None;
      for (const ValueId result : owner == NodeId::None ? user.results : graph_[owner].results) {
        visit.next.emplace_back(result, place.second + (user.op == ops[place.second] ? 1 : 0));
      }
    }
  }
  return false;
}

}  // namespace rw
