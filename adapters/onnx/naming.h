// The names that values and nodes have in a written file. ONNX's edges are names, so a name must mean one value
// wherever it is visible, though edits move values between graphs that had no need to avoid each other's names.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "engine/graph/name_set.h"

namespace rw::onnx {

class Naming {
 public:
  explicit Naming(const Graph& graph);

  // Empty for an absent operand, and for a result that is left out.
  std::string_view operator[](ValueId value) const {
    return value == ValueId::None                          ? ""
           : renamed_.empty() || !renamed_.contains(value) ? graph_[value].name
                                                           : renamed_.at(value);
  }
  std::string_view operator[](NodeId node) const { return nodes_.empty() ? "" : nodes_[node]; }
  // Those that are not erased.
  std::span<const ValueId> values_of(ScopeId scope) const { return by_scope_[scope]; }

 private:
  using Names = absl::flat_hash_set<std::string_view>;

  void name_scope(ScopeId scope, NameSet& visible);
  void name_nodes(ScopeId scope);
  // The name with the first suffix for which `is_free` holds.
  std::string_view suffixed(std::string_view name, absl::FunctionRef<bool(std::string_view)> is_free);

  const Graph& graph_;
  IdVector<ScopeId, std::vector<ValueId>> by_scope_;
  absl::flat_hash_map<ValueId, std::string_view> renamed_;
  IdVector<NodeId, std::string_view> nodes_;  // empty if none has a name
  Names all_;                                 // filled at the first clash
  std::deque<std::string> made_;
  size_t last_suffix_ = 0;
};

}  // namespace rw::onnx
