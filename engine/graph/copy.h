// Copies of nodes and scopes, within a graph or from another: for `inline`, `returning`, `fuse` and `join`.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "engine/graph/graph.h"

namespace rw {

// What an adapter adds to the origins of another model, to tell them from its own. With kNoOrigin they are dropped.
struct OriginShifts {
  Origin values = kNoOrigin;
  Origin nodes = kNoOrigin;
  Origin boundaries = kNoOrigin;
  Origin scopes = kNoOrigin;
};

class Copier {
 public:
  explicit Copier(Graph& graph)
      : Copier(graph, graph, graph.has_portable_origins ? OriginShifts{0, 0, 0, 0} : OriginShifts()) {}
  // `from` must outlive `graph`, whose names and constants will be views of it.
  Copier(Graph& graph, const Graph& from, OriginShifts shifts) : graph_(graph), from_(from), shifts_(shifts) {}

  // A scope like `source`, which no node refers to yet.
  ScopeId copy_scope(ScopeId source);
  // Copies the ops of `source` that are `wanted` to the place before `before`. What else they read, but for constants,
  // must be in `copies`.
  void copy_nodes(
      ScopeId source, ScopeId target, NodeId before,
      absl::FunctionRef<bool(NodeId)> wanted = [](NodeId) { return true; });
  ValueId copy_value(ValueId value, ScopeId target);
  // An Input or an Output, in the end of the target's interface.
  NodeId copy_boundary(NodeId node, ScopeId target);
  // What stands for `value` in `target`: its copy, or itself if it is captured.
  ValueId counterpart(ValueId value, ScopeId target);
  const Type* counterpart(const Type* type);

  absl::flat_hash_map<ValueId, ValueId> copies;
  std::vector<NodeId> made;
  bool renews_symbols = false;  // a function's dynamic dimensions differ from call to call

 private:
  ScopeId counterpart(ScopeId scope);
  OpId op_for(NodeId node);

  Graph& graph_;
  const Graph& from_;
  OriginShifts shifts_;
  absl::flat_hash_map<ScopeId, ScopeId> targets_;
  absl::flat_hash_map<int64_t, int64_t> symbols_;
};

// The datum with `replace(scope)` for each scope in it.
Datum with_scopes(Arena& arena, Datum datum, absl::FunctionRef<ScopeId(const Datum&)> replace);

}  // namespace rw
