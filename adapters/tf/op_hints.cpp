#include "adapters/tf/op_hints.h"

#include "adapters/tf/hint_stub.h"
#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/graph/copy.h"
#include "engine/passes/surgery.h"
#include "engine/rewrite/driver.h"
#include "engine/text/notation.h"

namespace rw::tf {
namespace {

class Regions {
 public:
  Regions(Driver& driver, ScopeId scope)
      : driver_(driver), evaluator_(driver.evaluator()), graph_(evaluator_.graph), scope_(scope) {}

  void replace_all() {
    std::vector<NodeId> nodes;
    for (const NodeId node : graph_.nodes(scope_)) nodes.push_back(node);
    std::vector<std::vector<NodeId>> hints = group_markers(graph_, nodes);
    std::erase_if(hints, [&](const auto& markers) { return has_its_stub(markers); });
    if (hints.empty()) return;
    find_fixed_nodes();
    for (const std::vector<NodeId>& markers : hints) markers_[uuid_of(graph_, markers[0])] = markers;
    for (const auto& [alias, value] : graph_.aliases) in_signatures_.insert(value);
    std::ranges::stable_sort(hints, std::greater(), [&](const auto& markers) { return level_of(graph_, markers[0]); });
    for (const std::vector<NodeId>& markers : hints) {
      // A hint inside another one goes with that one's region.
      if (is_whole(markers) && !has_its_stub(markers)) replace(read_hint(graph_, markers));
    }
    sweep();
    // A stub's operands may come after its first result, as in an unrolled loop. One sort mends that for all.
    const NodeId cyclic =
        sort_nodes(graph_, [&](NodeId node) { return graph_.op_name(node).ends_with("NextIteration"); });
    if (cyclic != NodeId::None) {
      throw Error(fmt::format("the stubs would make a cycle through {}: an input of a hint depends on an output of it",
                              describe(graph_, cyclic)));
    }
  }

 private:
  NodeId producer(ValueId value) const { return graph_[value].producer; }
  bool is_loop(NodeId node) const {
    return graph_.op_name(node) == "While" || graph_.op_name(node) == "StatelessWhile";
  }

  bool is_whole(std::span<const NodeId> markers) const {
    return std::ranges::none_of(markers, [&](NodeId marker) { return graph_[marker].erased; });
  }

  bool is_taken(std::string_view name, ValueId except = ValueId::None) {
    return std::ranges::any_of(evaluator_.names.find(name),
                               [&](ValueId value) { return value != except && graph_[value].scope == scope_; });
  }

  // Markers outlive their region, so a second run meets them again.
  bool has_its_stub(std::span<const NodeId> markers) {
    return is_taken(uuid_of(graph_, markers[0])) || std::ranges::any_of(markers, [&](NodeId marker) {
             NodeId source = producer(graph_.operand(marker, 0));
             if (source == NodeId::None || is_input_marker(graph_, marker)) return false;
             if (graph_.op_name(source) == "Unpack" && !graph_[source].operands.empty()) {
               source = producer(graph_.operand(source, 0));
             }
             return source != NodeId::None && find_attribute(graph_.attributes(source), kInputIndices) != nullptr;
           });
  }

  // What follows from constants and variables alone belongs to no region. Many hints may share it.
  void find_fixed_nodes() {
    for (const NodeId node : graph_.nodes(scope_)) {
      bool is_fixed = graph_[node].role == Node::Role::Compute && uuid_of(graph_, node).empty() &&
                      !evaluator_.op_of(node).is(Trait::Join);
      graph_.for_each_predecessor(node, [&](NodeId before) { is_fixed = is_fixed && fixed_.contains(before); });
      if (is_fixed) fixed_.insert(node);
    }
  }

  void replace(const Hint& hint) {
    const auto first_new = static_cast<ValueId>(graph_.value_ids().size());
    find_region(hint);
    const std::vector<Hint> calls = hint.is_parent ? children_of(hint) : std::vector{hint};
    const auto first_new_node = static_cast<NodeId>(graph_.node_ids().size());
    const size_t first_fed = fed_.size();
    for (const Hint& call : calls) {
      add_stub(graph_, call, fed_, released_);
      driver_.count_change();
    }
    spare(std::span(fed_).subspan(first_fed), first_new_node);
    take_in_loose_ends();
    erase_region(hint);
    for (size_t i = index_of(first_new); i < graph_.value_ids().size(); ++i) settle_name(static_cast<ValueId>(i));
  }

  // A name from inside a function may be in use here.
  void settle_name(ValueId value) {
    const std::string_view name = graph_[value].name;
    if (graph_[value].erased) return;
    is_taken(name, value) ? evaluator_.names.name_later(value, name) : evaluator_.names.rename(value, name);
  }

  void enter(NodeId node) {
    if (inside_.insert(node).second) region_.push_back(node);
  }

  // From the output markers, which are part of it, back to the input markers, which are not.
  void find_region(const Hint& hint) {
    region_.clear();
    inside_ = {};
    const absl::flat_hash_set<NodeId> bounds(hint.input_markers.begin(), hint.input_markers.end());
    const auto is_early = [&](NodeId node) { return graph_[node].order < graph_[hint.input_markers[0]].order; };
    const auto may_enter = [&](NodeId node) {
      if (node == NodeId::None || bounds.contains(node) || fixed_.contains(node)) return false;
      // Children may read what their parent does not mark, such as weights.
      return !hint.is_parent || (graph_[node].role == Node::Role::Compute && !graph_[node].erased && !is_early(node));
    };
    std::optional<std::pair<NodeId, ValueId>> crossing;
    for (const NodeId marker : hint.output_markers) enter(marker);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows
    for (size_t i = 0; i < region_.size(); ++i) {
      const NodeId node = region_[i];
      for_each_read(graph_, node, [&](ValueId value) {
        if (!may_enter(producer(value))) return;
        const bool is_foreign = is_input(graph_, value) || graph_[value].erased;
        if (!crossing && (is_foreign || is_early(producer(value)))) crossing = {node, value};
        if (crossing && is_foreign) {
          throw Error(fmt::format("the region of the hint {} is not closed: {} reads {}", quote(hint.name),
                                  describe(graph_, crossing->first), quote(graph_[crossing->second].name)),
                      "mark that as an input of the hint too");
        }
        enter(producer(value));
      });
      for (const NodeId before : graph_.control_inputs(node)) {
        if (may_enter(before) && !is_early(before) && graph_[before].role == Node::Role::Compute) enter(before);
      }
    }
  }

  // The body joins the region as if it ran once, so that its markers can read and feed what lies outside the loop.
  void hoist_body(NodeId loop) {
    const Datum* body = find_attribute(graph_.attributes(loop), "body");
    if (body == nullptr || !body->is(Datum::Kind::Scope) || body->scope() == ScopeId::None ||
        graph_[body->scope()].inputs.size() != graph_[loop].operands.size()) {
      throw Error(fmt::format("{} has no body that fits its operands", describe(graph_, loop)));
    }
    Copier copier(graph_);
    for (size_t i = 0; i < graph_[loop].operands.size(); ++i) {
      copier.copies[graph_.boundary_value(graph_[body->scope()].inputs[i])] = graph_.operand(loop, i);
    }
    copier.copy_nodes(body->scope(), scope_, loop);
    for (const NodeId copy : copier.made) enter(copy);
  }

  void sort_region() {
    std::ranges::sort(region_, {}, [&](NodeId node) { return graph_[node].order; });
  }

  // What only the children read is no part of the parent, and others may read it too.
  void narrow_region(const Hint& parent) {
    sort_region();
    absl::flat_hash_set<NodeId> reached(parent.input_markers.begin(), parent.input_markers.end());
    for (const NodeId node : region_) {
      bool follows = uuid_of(graph_, node) == parent.uuid || evaluator_.op_of(node).is(Trait::Join);
      graph_.for_each_predecessor(node, [&](NodeId before) { follows = follows || reached.contains(before); });
      follows ? void(reached.insert(node)) : void(inside_.erase(node));
    }
    std::erase_if(region_, [&](NodeId node) { return !inside_.contains(node); });
  }

  std::vector<Hint> children_of(const Hint& parent) {
    narrow_region(parent);
    for (const NodeId node : std::vector(region_)) {
      if (is_loop(node)) hoist_body(node);
    }
    sort_region();
    std::vector<Hint> children;
    for (const std::vector<NodeId>& markers : group_markers(graph_, region_)) {
      const std::string_view uuid = uuid_of(graph_, markers[0]);
      if (uuid == parent.uuid) continue;
      // Outside a loop, some markers of a child may lie before the region.
      const auto all = markers_.find(uuid);
      children.push_back(read_hint(graph_, all != markers_.end() && is_whole(all->second) ? all->second : markers));
    }
    if (children.empty()) {
      throw Error(fmt::format("the hint of {} is a parent, but its region holds no other hint",
                              describe(graph_, parent.first_marker)));
    }
    std::ranges::sort(children, {}, [&](const Hint& child) { return graph_[child.output_markers[0]].order; });
    connect_children(graph_, parent, children);
    return children;
  }

  // With the markers stays what computes the inputs that a child does not get from its parent.
  void spare(std::span<const NodeId> markers, NodeId first_new) {
    for (const NodeId marker : markers) inside_.erase(marker);
    std::vector<NodeId> pending(markers.begin(), markers.end());
    absl::flat_hash_set<NodeId> seen;
    while (!pending.empty()) {
      const NodeId node = pending.back();
      pending.pop_back();
      for_each_read(graph_, node, [&](ValueId value) {
        const NodeId source = producer(value);
        if (source == NodeId::None || (inside_.erase(source) == 0 && source < first_new)) return;
        if (seen.insert(source).second) pending.push_back(source);
      });
    }
    std::erase_if(region_, [&](NodeId node) { return !inside_.contains(node); });
  }

  // Whether the reader holds it only because nothing else does.
  bool is_unread(ValueId value) const {
    if (graph_[value].use_count != 1 || in_signatures_.contains(value)) return false;
    const Node& user = graph_[graph_[graph_[value].first_use].user];
    return user.role != Node::Role::Compute && user.origin != kNoOrigin;
  }

  // A hint leaves markers unread, and a loop has an op for each of its results, whether or not that is wanted.
  void take_in_loose_ends() {
    for (const NodeId node : std::vector(region_)) {
      for (const ValueId result : graph_[node].results) {
        if (!uuid_of(graph_, node).empty() && is_unread(result)) enter(graph_[graph_[result].first_use].user);
        for (const UseId use : graph_.uses(result)) {
          const NodeId user = graph_[use].user;
          if (!graph_[user].results.empty() && !inside_.contains(user) && graph_.op_name(node) == "Switch") {
            released_.push_back(graph_[user].results.first);  // a branch has a pivot even if nothing waits for it
          }
          const bool ends_loop = graph_.op_name(user) == (is_loop(node) ? "Identity" : "Exit");
          if (!ends_loop || graph_[user].results.size() != 1 || !is_unread(graph_[user].results.first)) continue;
          enter(user);
          enter(graph_[graph_[graph_[user].results.first].first_use].user);
        }
      }
    }
  }

  [[noreturn]] void refuse_leak(std::string_view hint, std::string_view name, NodeId user) const {
    const std::string how =
        graph_[user].role == Node::Role::Compute ? "needed by " + describe(graph_, user) : "an output of the model";
    throw Error(fmt::format("the region of the hint {} is not closed: {} is also {}", quote(hint), quote(name), how),
                "mark that as an output of the hint too");
  }

  // All at once, since a loop in it keeps itself in use.
  void erase_region(const Hint& hint) {
    for (const NodeId node : region_) {
      for (const ValueId result : graph_[node].results) erased_.emplace_back(result, hint.name);
      if (!graph_[node].has_control_edges) continue;
      for (const NodeId after : graph_.control_edges(node).after) {
        if (!inside_.contains(after) && uuid_of(graph_, after).empty()) {
          refuse_leak(hint.name, graph_.node_name(node), after);
        }
      }
      for (const NodeId before : graph_.control_inputs(node)) {
        if (!graph_[before].results.empty()) released_.push_back(graph_[before].results.first);
      }
    }
    for (const NodeId node : region_) graph_.erase_node(node, released_);
  }

  // Removes what only the regions needed, such as the ops between two steps of an unrolled loop. Any other reader of
  // a region's value is a leak. This comes last, or it could take the markers of a hint that is still waiting.
  void sweep() {
    std::vector<NodeId> keeps;
    for (const NodeId marker : fed_) {
      if (graph_[marker].erased) continue;
      const ValueId value = graph_[marker].results.first;
      released_.push_back(value);
      if (!graph_[graph_.operand(marker, 0)].erased) {
        keeps.push_back(graph_.add_boundary(Node::Role::Keep, scope_, value));
      }
    }
    driver_.erase_if_unused(released_, /*counts=*/false);
    for (const auto& [value, hint] : erased_) {
      if (graph_[value].use_count > 0) refuse_leak(hint, graph_[value].name, graph_[graph_[value].first_use].user);
    }
    for (const NodeId keep : keeps) {
      if (graph_[graph_.boundary_value(keep)].use_count > 1) graph_.erase_node(keep, released_);
    }
  }

  Driver& driver_;
  Evaluator& evaluator_;
  Graph& graph_;
  ScopeId scope_;
  absl::flat_hash_map<std::string_view, std::vector<NodeId>> markers_;  // by uuid
  absl::flat_hash_set<NodeId> fixed_;
  absl::flat_hash_set<ValueId> in_signatures_;
  std::vector<NodeId> fed_;  // the markers that read a stub
  std::vector<ValueId> released_;
  std::vector<std::pair<ValueId, std::string_view>> erased_;  // each with the name of its hint
  // Of the hint that is being replaced.
  std::vector<NodeId> region_;
  absl::flat_hash_set<NodeId> inside_;
};

}  // namespace

void replace_hinted_regions(Driver& driver) {
  const Graph& graph = driver.evaluator().graph;
  for (const ScopeId scope : graph.scope_ids()) {
    if (graph[scope].kind == Scope::Kind::Entry && !graph[scope].erased) Regions(driver, scope).replace_all();
  }
}

}  // namespace rw::tf
