// `run fold`: replaces what is known before the model runs by constants, and learns what that tells of shapes.

#include <absl/container/flat_hash_set.h>

#include "engine/eval/operators.h"
#include "engine/passes/passes.h"
#include "engine/rewrite/driver.h"
#include "engine/rewrite/inference.h"

namespace rw {
namespace {

// What lies between costs time and memory, though the file never holds it.
constexpr int64_t kLargestInner = int64_t{1} << 24;

class Folder {
 public:
  Folder(Driver& driver, int64_t limit)
      : driver_(driver), evaluator_(driver.evaluator()), graph_(evaluator_.graph), limit_(limit) {}

  void run() {
    const auto learn = [&](ValueId value, const Type& type) {
      if (update_type(graph_, value, type)) driver_.count_insight();
    };
    walk_callers_first(
        graph_, [&](NodeId node) { for_each_passed_type(evaluator_, node, learn); },
        [&](NodeId node) {
          const IdRange<ValueId> results = graph_[node].results;
          if (graph_[node].role != Node::Role::Compute || results.empty()) return;
          const bool is_derived = evaluator_.conventions.types_are_hints && has_dynamic_operand(node);
          if (is_derived || !has_static_results(node)) {
            const std::span<const Datum> types = inferred_types(evaluator_, node);
            for (size_t i = 0; i < types.size(); ++i) {
              if (is_derived) forget_numbers(results[i], *types[i].type);
              learn(results[i], *types[i].type);
            }
          }
          if (has_static_results(node) && evaluator_.op_of(node).definition().value) visit(node);
        });
    for (const NodeId node : std::exchange(costly_in_order_, {})) {
      if (costly_.contains(node) && !graph_[node].erased) fold_region(region_around(node));
    }
  }

 private:
  bool has_static_results(NodeId node) const {
    for (const ValueId result : graph_[node].results) {
      if (!graph_[result].type->is_static() || graph_[result].type->dtype == DType::Unknown) return false;
    }
    return true;
  }

  bool has_dynamic_operand(NodeId node) const {
    for (const UseId use : graph_[node].operands) {
      if (graph_[use].value != ValueId::None && !graph_[graph_[use].value].type->is_static()) return true;
    }
    return false;
  }

  // An op that has gone may have fixed a dimension. The next reader will have a symbol there, and so prove other
  // things.
  void forget_numbers(ValueId value, const Type& inferred) {
    Type type = *graph_[value].type;
    if (inferred.is_static() || type.shape.size() != inferred.shape.size()) return;
    const bool is_declared = !graph_.is_open && graph_[value].scope == kMain && graph_[value].boundary_uses > 0;
    if (is_declared) return;
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      if (inferred.shape[axis] < kAnyExtent) type.shape[axis] = inferred.shape[axis];
    }
    const Type* before = graph_[value].type;
    graph_.set_type(value, graph_.interner.type(type));
    if (graph_[value].type != before) driver_.count_insight();
  }

  int64_t bytes_of(ValueId value) const {
    const Type& type = *graph_[value].type;
    return static_cast<int64_t>(byte_count(type.dtype, element_count(type.shape)));
  }

  void visit(NodeId node) {
    const Type& type = *graph_[graph_[node].results.first].type;
    size_t unknown_operands = 0;
    int64_t costly_bytes = -1;  // of its largest operand that is not folded yet
    for (const UseId use : graph_[node].operands) {
      const ValueId value = graph_[use].value;
      if (value == ValueId::None) continue;
      if (graph_[value].type->quantization && is_float(type.dtype)) return;  // quantization stays
      if (costly_.contains(graph_[value].producer)) costly_bytes = std::max(costly_bytes, bytes_of(value));
      unknown_operands +=
          costly_.contains(graph_[value].producer) || evaluator_.stored_constant(value) != ValueId::None ? 0 : 1;
    }
    // An op may read no more of an operand than its type: to give a shape, or to cast a constant.
    const bool is_short_list = type.shape.size() <= 1 && !is_float(type.dtype);
    const bool starts_with_constant = unknown_operands == 1 && graph_.operand(node, 0) != ValueId::None &&
                                      graph_[graph_.operand(node, 0)].is_constant() &&
                                      !evaluator_.op_of(node).is(Trait::Elementwise);
    if (unknown_operands > 0 && !is_short_list && !starts_with_constant) return;
    const bool waits = costly_bytes >= 0 && (!is_short_list || costly_bytes > kLargestInner);
    if ((waits || !fold_region(std::array{node})) && unknown_operands == 0) {
      costly_.insert(node);
      costly_in_order_.push_back(node);
    }
  }

  // The costly nodes that are connected to this one, also through a constant that they share.
  std::vector<NodeId> region_around(NodeId start) {
    std::vector<NodeId> region;
    absl::flat_hash_set<ValueId> seen;
    const auto add = [&](NodeId node) {
      if (costly_.erase(node) > 0 && !graph_[node].erased) region.push_back(node);
    };
    const auto add_around = [&](ValueId value) {
      const bool is_small = value == ValueId::None || (graph_[value].is_constant() && bytes_of(value) <= limit_);
      if (is_small || !seen.insert(value).second) return;
      add(graph_[value].producer);
      for (const UseId use : graph_.uses(value)) add(graph_[use].user);
    };
    add(start);
    for (size_t next = 0; next < region.size();) {
      const Node& node = graph_[region[next++]];
      for (const UseId use : node.operands) add_around(graph_[use].value);
      for (const ValueId result : node.results) add_around(result);
    }
    return region;
  }

  // Sizes are known before anything is computed. False if the file would grow too much.
  bool fold_region(std::span<const NodeId> region) {
    const absl::flat_hash_set<NodeId> inside(region.begin(), region.end());
    absl::flat_hash_map<ValueId, uint32_t> inner_uses;
    int64_t freed = 0;
    for (const NodeId node : region) {
      for (const UseId use : graph_[node].operands) {
        const ValueId value = graph_[use].value;
        if (value != ValueId::None && ++inner_uses[value] == graph_[value].use_count &&
            graph_[value].storage == Value::Storage::Dense) {
          freed += graph_.constant(value).filler() ? 0 : bytes_of(value);
        }
      }
    }
    int64_t added = -freed;
    std::vector<NodeId> outermost;
    for (const NodeId node : region) {
      for (const ValueId result : graph_[node].results) {
        if (bytes_of(result) - std::max(limit_, kLargestInner) > 2 * freed) return false;
        if (inner_uses[result] == graph_[result].use_count) continue;
        added += bytes_of(result);
        if (outermost.empty() || outermost.back() != node) outermost.push_back(node);
      }
    }
    if (added > limit_) return false;
    for (const NodeId node : outermost) replace(node);
    return true;
  }

  void replace(NodeId node) {
    evaluator_.reset(0);
    evaluator_.scope = graph_[node].scope;
    std::vector<Datum> values;
    try {
      for (const ValueId result : graph_[node].results) {
        if (!values.emplace_back(evaluator_.known_value(result)).is(Datum::Kind::Tensor)) return;
      }
    } catch (const Undefined&) {
      return;  // such as a division by zero, which is left to the runtime
    }
    if (!graph_[node].erased) driver_.replace(graph_[node].results, [&] { return Datum::of(values); });
  }

  Driver& driver_;
  Evaluator& evaluator_;
  Graph& graph_;
  int64_t limit_;
  // Nodes on constants that would grow the file if folded alone, as each of several slices of one weight would.
  absl::flat_hash_set<NodeId> costly_;
  std::vector<NodeId> costly_in_order_;
};

// Many exports list every weight as an input, and their users wonder why nothing folds.
void note_defaults(Driver& driver) {
  constexpr std::string_view kNote =
      "some inputs have stored defaults, which are not constants until `run freeze` makes them so";
  const Graph& graph = driver.evaluator().graph;
  const auto is_read_default = [&](NodeId input) {
    const Value& value = graph[graph.boundary_value(input)];
    return value.storage == Value::Storage::Default && value.use_count > 0;
  };
  if (std::ranges::any_of(graph[kMain].inputs, is_read_default) && std::ranges::count(driver.notes, kNote) == 0) {
    driver.notes.emplace_back(kNote);
  }
}

}  // namespace

void fold(Driver& driver, Arguments arguments) {
  constexpr int64_t kUsualLimit = 4096;
  note_defaults(driver);
  Folder(driver, arguments[0].is_none() ? kUsualLimit : as_int(driver.evaluator(), arguments[0])).run();
}

}  // namespace rw
