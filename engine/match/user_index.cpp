#include "engine/match/user_index.h"

#include "engine/tensor/fingerprint.h"

namespace rw {

UserIndex::Link UserIndex::add_start() {
  links_.emplace_back();
  return links_.size() - 1;
}

UserIndex::Link UserIndex::add(Link after, const Step& producer, NodeId user, UseId use) {
  if (std::ranges::count(producer.ops, &evaluator_.op_of(user)) == 0) return after;
  links_.push_back({user, use, links_[after].next});
  return links_[after].next = links_.size() - 1;
}

// A value lists its newest uses first, but for an output that stays ahead.
UserIndex::Link UserIndex::start(ValueId value, const Step& producer) {
  Uses& uses = uses_[{value, &producer}];
  Link last = uses.start = uses.start == 0 ? add_start() : uses.start;
  for (const UseId use : graph_.uses(value)) {
    const NodeId user = graph_[use].user;
    if (uses.seen.insert(use).second) {
      last = add(last, producer, user, use);
    } else if (graph_[user].role == Node::Role::Compute) {
      break;
    }
  }
  return uses.start;
}

UserIndex::Link UserIndex::start(const Step& producer) {
  Nodes& nodes = nodes_[{evaluator_.scope, &producer}];
  if (nodes.start == 0) {
    nodes = {add_start(), graph_.node_ids().count};
    for (const NodeId node : graph_.nodes(evaluator_.scope)) add(nodes.start, producer, node);
  }
  for (; nodes.seen < graph_.node_ids().count; ++nodes.seen) {
    if (const NodeId node{nodes.seen}; graph_[node].scope == evaluator_.scope) add(nodes.start, producer, node);
  }
  return nodes.start;
}

UserIndex::Link UserIndex::next(ValueId value, Link link) {
  const auto is_gone = [&](const Entry& entry) {
    return graph_[entry.user].erased || (entry.use != UseId::None && graph_[entry.use].value != value);
  };
  Link& found = links_[link].next;
  while (found != 0 && is_gone(links_[found])) found = links_[found].next;
  return found;
}

std::optional<std::vector<NodeId>> UserIndex::readers_of_equals(ValueId constant) {
  constexpr size_t kMany = 64;
  for (; values_seen_ < graph_.value_ids().size(); ++values_seen_) {
    const ValueId value{values_seen_};
    if (graph_[value].erased || !graph_[value].is_constant()) continue;
    if (const Tensor& tensor = graph_.constant(value); !tensor.is_at_hand()) {
      sizes_of_recipes_.insert(tensor.size());
    } else {
      constants_[fingerprint(tensor)].push_back(value);
    }
  }
  if (sizes_of_recipes_.contains(graph_.constant(constant).size())) return std::nullopt;
  const std::vector<ValueId>& alike = constants_[fingerprint(graph_.constant(constant))];
  if (alike.size() > kMany) return std::nullopt;
  std::vector<NodeId> readers;
  size_t uses = 0;
  for (std::vector<ValueId> pending = alike; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    for (const UseId use : graph_.uses(value)) {
      if (++uses > kMany) return std::nullopt;
      const NodeId user = graph_[use].user;
      if (graph_[user].scope == evaluator_.scope) readers.push_back(user);
      for (const ValueId copy :
           evaluator_.op_of(user).is(Trait::Identity) ? graph_[user].results : IdRange<ValueId>()) {
        pending.push_back(copy);
      }
    }
  }
  std::ranges::sort(readers, std::greater(), [&](NodeId node) { return graph_[node].order; });
  readers.erase(std::unique(readers.begin(), readers.end()), readers.end());
  return readers;
}

void UserIndex::forget() {
  uses_.clear();
  nodes_.clear();
  links_.resize(1);
  constants_.clear();
  sizes_of_recipes_.clear();
  values_seen_ = 0;
}

}  // namespace rw
