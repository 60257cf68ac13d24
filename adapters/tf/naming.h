// A value has no name of its own in the file, but is known by its node's. So nodes are named after their values.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <set>

#include "adapters/tf/source.h"

namespace rw::tf {

// The names in one scope.
class Naming {
 public:
  // A node that only gives some values the names that the interface wants for them.
  struct Shim {
    std::string_view name;
    std::vector<ValueId> values;
    std::set<NodeId> awaited;
  };

  // Throws FormatError for a name in the interface that no node can have.
  Naming(const Source& source, const Graph& graph, ScopeId scope, std::span<const ValueId> constants);

  std::string_view of(NodeId node) const { return nodes_.at(node); }
  // That of its node.
  std::string_view of(ValueId value) const;
  const std::vector<Shim>& shims() const { return shims_; }
  // Whether it is an Identity whose work a shim does.
  bool is_spared(NodeId node) const { return spared_.contains(node); }
  // Like `name`, but valid and not yet taken.
  std::string_view fresh(std::string_view name);

 private:
  void name_interface();
  ValueId spare_identity(ValueId value, Shim& shim);
  bool take(ValueId value, std::string_view name);

  const Source& source_;
  const Graph& graph_;
  ScopeId scope_;
  absl::flat_hash_map<NodeId, std::string_view> nodes_;
  absl::flat_hash_map<ValueId, std::string_view> constants_;
  absl::flat_hash_set<std::string_view> taken_;
  absl::flat_hash_map<std::string, int> last_suffixes_;
  std::deque<std::string> made_;
  std::vector<Shim> shims_;
  absl::flat_hash_set<NodeId> spared_;
};

}  // namespace rw::tf
