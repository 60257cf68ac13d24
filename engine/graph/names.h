// Finds values by name, and makes names that no value has. The index is built when it is first needed.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "engine/graph/graph.h"

namespace rw {

class Names {
 public:
  explicit Names(Graph& graph) : graph_(graph) {}

  // Formats may repeat a name, even within a scope. Gives the `most` newest, the oldest first.
  absl::InlinedVector<ValueId, 1> find(std::string_view name, size_t most = SIZE_MAX);
  // Like `find`, but a name that the model lacks is an Error that offers the nearest ones, or lists the inputs.
  absl::InlinedVector<ValueId, 1> require(std::string_view name, bool always_lists_inputs = false);

  // One value, from `preferred` if several scopes have that name. `name#2` is the second of several.
  ValueId require_one(std::string_view name, ScopeId preferred);

  void rename(ValueId value, std::string_view name);
  // The value will get a name made from `stem` and its op. Most new values are gone before that.
  void name_later(ValueId value, std::string_view stem);
  void name_the_rest();

 private:
  Graph& graph_;
  bool indexed_ = false;
  absl::flat_hash_map<std::string_view, absl::InlinedVector<ValueId, 1>> holders_;  // sorted; some are stale
  absl::flat_hash_map<std::string, uint32_t> last_suffix_;
  std::vector<ValueId> waiting_;
};

}  // namespace rw
