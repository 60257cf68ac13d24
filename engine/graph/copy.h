// Copies of nested graphs, for `inline` and `returning`.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "engine/graph/graph.h"

namespace rw {

class Copier {
 public:
  explicit Copier(Graph& graph) : graph_(graph) {}

  // A scope like `source`, which no node refers to yet.
  ScopeId copy_scope(ScopeId source);
  // Copies the ops of `source` to the place before `before`. Its inputs must be in `copies`.
  void copy_nodes(ScopeId source, ScopeId target, NodeId before);
  // What stands for `value` in `target`: its copy, or itself if it is captured.
  ValueId counterpart(ValueId value, ScopeId target);

  absl::flat_hash_map<ValueId, ValueId> copies;
  std::vector<NodeId> made;

 private:
  ValueId copy_value(ValueId value, ScopeId target);

  Graph& graph_;
  absl::flat_hash_map<ScopeId, ScopeId> targets_;
};

// The datum with `replace(scope)` for each scope in it.
Datum with_scopes(Arena& arena, Datum datum, absl::FunctionRef<ScopeId(const Datum&)> replace);

}  // namespace rw
