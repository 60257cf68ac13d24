// `run cse`: merges equal constants, and nodes that compute the same from the same values.

#include <absl/container/flat_hash_map.h>

#include <map>

#include "dsl/limits.h"
#include "engine/graph/walk.h"
#include "engine/ops/op_frame.h"
#include "engine/passes/passes.h"
#include "engine/rewrite/driver.h"
#include "engine/tensor/elements.h"
#include "engine/tensor/fingerprint.h"

namespace rw {
namespace {

class Merger {
 public:
  explicit Merger(Driver& driver) : driver_(driver), evaluator_(driver.evaluator()), graph_(evaluator_.graph) {}

  void run() {
    // Outer scopes come first, so that inner ones can use their constants.
    std::map<int, std::vector<ValueId>> turns;
    for (const ValueId value : graph_.value_ids()) {
      const Value& entry = graph_[value];
      if (entry.erased || entry.storage != Value::Storage::Dense || entry.use_count == 0) continue;
      turns[depth_of(entry.scope)].push_back(value);
    }
    for (const auto& [turn, values] : turns) {
      for (const ValueId value : values) merge_constant(value);
    }
    walk(graph_, [&](NodeId node) { merge_node(node); });
  }

 private:
  int depth_of(ScopeId scope) const {
    int depth = 0;
    for (; graph_[scope].kind == Scope::Kind::Nested && graph_[scope].owner != NodeId::None; ++depth) {
      scope = graph_[graph_[scope].owner].scope;
    }
    return depth;
  }

  void merge_constant(ValueId value) {
    const Tensor& tensor = graph_.constant(value);
    if (!tensor.is_at_hand()) return;
    std::vector<ValueId>& alike = constants_[{graph_[value].type, fingerprint(tensor)}];
    // Constants that differ only in between must not make this quadratic.
    constexpr size_t kMostCompared = 16;
    for (const ValueId other : std::span(alike).last(std::min(alike.size(), kMostCompared))) {
      if (graph_[other].erased || !identical(graph_.constant(other), tensor)) continue;
      twins_[value] = twin_of(other);
      const bool both_in_file = !graph_[value].is_attribute && !graph_[other].is_attribute;
      const bool both_inner = is_inner(value) && is_inner(other);
      // A runtime may have to see that an operand is empty, and look only into the graph in hand.
      const bool is_near = graph_[other].scope == graph_[value].scope ||
                           (element_count(tensor.shape) > 0 && graph_.is_visible(other, graph_[value].scope));
      if (both_in_file && both_inner && is_near) {
        evaluator_.reset(0);
        if (driver_.replace({value, 1}, [&] { return evaluator_.arena.list(std::array{Datum::of(other)}); })) return;
      }
    }
    const auto is_its_twin = [&](ValueId other) {
      return graph_[other].is_attribute && twin_of(other) == twin_of(value);
    };
    if (!graph_[value].is_attribute || std::ranges::none_of(alike, is_its_twin)) alike.push_back(value);
  }

  // A file holds a constant that waits for something inside the node that does, so merging it would save nothing.
  bool is_inner(ValueId value) const {
    if (graph_[value].use_count == 0 || graph_.is_interface(value) || must_stay_unread(value)) return false;
    const NodeId user = graph_[graph_[value].first_use].user;
    const Op& op = evaluator_.op_of(user);
    const bool is_held = graph_[value].use_count == 1 && graph_[user].has_control_edges && op.is(Trait::Identity);
    return !is_held && !op.is(Trait::Renames);
  }

  // The file of an open graph may tell an output only by that.
  bool must_stay_unread(ValueId id) const {
    const Value& value = graph_[id];
    return graph_.is_open && graph_[value.scope].kind == Scope::Kind::Entry && value.boundary_uses > 0 &&
           value.use_count == value.boundary_uses;
  }

  ValueId twin_of(ValueId value) const {
    const auto found = twins_.find(value);
    return found == twins_.end() ? value : found->second;
  }

  // Shape arithmetic that comes to the same dimensions is the same, however it got there.
  std::optional<std::vector<int64_t>> key_of_dimensions(NodeId node) {
    const ValueId result = graph_[node].results.first;
    const Type& type = *graph_[result].type;
    if (graph_[node].results.size() != 1 || !is_signed(type.dtype) || !type.is_static() || type.shape.size() > 1) {
      return std::nullopt;
    }
    if (!type.shape.empty() && type.shape[0] > static_cast<int64_t>(limits::kRank)) return std::nullopt;
    const Datum held = evaluator_.known_value(result);
    std::vector<int64_t> key = {-1, static_cast<int64_t>(type.dtype), std::ssize(type.shape)};
    // It may be known in full, where it cannot be folded since it lies in a branch.
    if (held.is(Datum::Kind::Tensor) && !type.quantization) {
      for (const int64_t item : elements<int64_t>(*held.tensor)) {
        key.insert(key.end(), {static_cast<int64_t>(Datum::Kind::Int), item});
      }
      return key;
    }
    for (const Datum& item : held.is(Datum::Kind::List) ? held.list() : std::span(&held, 1)) {
      if (!item.is(Datum::Kind::Int) && !item.is(Datum::Kind::Symbol)) return std::nullopt;
      key.insert(key.end(), {static_cast<int64_t>(item.kind), item.integer});
    }
    return key;
  }

  // Its op, its attributes and its operands.
  std::vector<int64_t> key_of(NodeId node) {
    if (auto key = key_of_dimensions(node)) return std::move(*key);
    std::vector<Attribute> attributes;
    if (graph_[node].attributes != AttributesId::Empty) {
      std::ranges::copy(OpFrame(evaluator_, node).significant_attributes().attributes(),
                        std::back_inserter(attributes));
    }
    std::ranges::sort(attributes, {}, &Attribute::name);
    for (Attribute& attribute : attributes) attribute.value.encoding = 0;
    std::vector<int64_t> key = {index_of(graph_[node].op), index_of(graph_.interner.attributes(attributes)),
                                graph_[node].results.count};
    const size_t start = key.size();
    for (size_t i = 0; i < present_operand_count(graph_, node); ++i) {
      key.push_back(index_of(twin_of(graph_.operand(node, i))));
    }
    // An op that adds numbers either way round may also join strings, in order.
    if (key.size() == start + 2 && evaluator_.op_of(node).is(Trait::Commutative) && key[start] > key[start + 1] &&
        graph_[graph_.operand(node, 0)].type->dtype != DType::String) {
      std::swap(key[start], key[start + 1]);
    }
    return key;
  }

  // Merging two of these would only bring another, so that each round of a `repeat` made their chain one longer.
  bool only_names_an_output(NodeId id) const {
    const Node& node = graph_[id];
    if (!evaluator_.op_of(id).is(Trait::Layout) || node.results.size() != 1 || node.operands.empty()) return false;
    const Value& result = graph_[node.results.first];
    const ValueId operand = graph_.operand(id, 0);
    return result.boundary_uses > 0 && operand != ValueId::None && graph_[operand].type == result.type;
  }

  void merge_node(NodeId node) {
    const Op& op = evaluator_.op_of(node);
    const IdRange<ValueId> results = graph_[node].results;
    const bool is_plain = graph_[node].role == Node::Role::Compute && op.is_declared() && !op.is(Trait::Identity) &&
                          graph_.scopes_of(node).empty() && !graph_[node].has_control_edges;
    if (!is_plain || results.empty() || op.is(Trait::Renames) || driver_.effect_of(node) != Effect::None) return;
    evaluator_.reset(0);
    evaluator_.scope = graph_[node].scope;
    auto& [alike, unread] = nodes_[key_of(node)];
    // The walk leaves a nested graph for good.
    for (; !alike.empty(); alike.pop_back()) {
      const ValueId result = graph_[alike.back()].results.first;
      if (graph_[alike.back()].erased || !graph_.is_visible(result, graph_[node].scope)) continue;
      if (!must_stay_unread(result)) break;
      unread.push_back(alike.back());  // it has taken an output's name since
    }
    if (!alike.empty() && only_names_an_output(node) && graph_.is_interface(graph_[alike.back()].results.first)) return;
    if (!alike.empty() && give_way(node, alike.back())) return;
    if (must_stay_unread(results.first)) return unread.push_back(node);
    alike.push_back(node);
    for (const NodeId output : std::exchange(unread, {})) {
      if (!graph_[output].erased && graph_[output].scope == graph_[node].scope) give_way(output, node);
    }
  }

  bool give_way(NodeId node, NodeId twin) {
    return driver_.replace(graph_[node].results, [&] {
      return evaluator_.arena.list_of(graph_[twin].results, [](ValueId value) { return Datum::of(value); });
    });
  }

  struct Equals {
    std::vector<NodeId> alike;
    std::vector<NodeId> unread;  // outputs that wait for a later twin, since none can take theirs
  };

  Driver& driver_;
  Evaluator& evaluator_;
  Graph& graph_;
  absl::flat_hash_map<std::pair<const Type*, size_t>, std::vector<ValueId>> constants_;
  absl::flat_hash_map<ValueId, ValueId> twins_;  // equal constants, merged or not
  absl::flat_hash_map<std::vector<int64_t>, Equals> nodes_;
};

}  // namespace

void merge_equal_nodes(Driver& driver, Arguments) { Merger(driver).run(); }

}  // namespace rw
