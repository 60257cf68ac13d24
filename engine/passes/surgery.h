// What the passes that work on named values share.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "engine/eval/evaluator.h"

namespace rw {

// A name, a list of names, or none. Each must name one value of one entry graph, which becomes the evaluator's scope.
std::vector<ValueId> named_values(Evaluator& evaluator, const Datum& names, std::optional<ScopeId>& scope);

// `"a", "b" and 3 more`
std::string quoted_names(const Graph& graph, std::span<const ValueId> values);

// Calls `visit` with each value of the node's scope that it reads, also from inside its nested graphs.
void for_each_read(const Graph& graph, NodeId node, absl::FunctionRef<void(ValueId)> visit);

bool is_input(const Graph& graph, ValueId value);

// The nodes that some values depend on, as far back as certain others.
class Region {
 public:
  Region(const Graph& graph, std::span<const ValueId> bounds) : graph_(graph), bounds_(bounds.begin(), bounds.end()) {}

  void add(ValueId value);
  void add(NodeId node);
  bool contains(NodeId node) const { return nodes_.contains(node); }
  bool reads(ValueId value) const { return values_.contains(value); }
  // The model's inputs that it needs, though they are no bounds.
  std::span<const ValueId> loose_inputs() const { return loose_inputs_; }
  // If there are any: the values to name as bounds too, nearest to the others first.
  std::vector<ValueId> missing_bounds(ScopeId scope, std::span<const ValueId> outputs) const;

 private:
  const Graph& graph_;
  absl::flat_hash_set<ValueId> bounds_;
  absl::flat_hash_set<ValueId> values_;
  absl::flat_hash_set<NodeId> nodes_;
  std::vector<ValueId> loose_inputs_;
};

// What the dialect's runtime expects a model's main input and output to be called; empty if it takes any names.
struct UsualNames {
  std::string_view input;
  std::string_view output;
};
UsualNames usual_names(const Evaluator& evaluator);

// For each of the scope's output values, the first Output node that reads it.
absl::flat_hash_map<ValueId, NodeId> outputs_by_value(const Graph& graph, ScopeId scope);

// They lie in one scope, and only earlier ones of them may read their results.
void erase_nodes(Graph& graph, std::span<const NodeId> nodes, std::vector<ValueId>& released);

}  // namespace rw
