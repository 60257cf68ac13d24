// Guarantee 7: rules see each op in one form, whatever the model's opset. The `before` lines of an op's definition say
// how older opsets store it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>

#include "engine/eval/evaluator.h"

namespace rw {

// A node whose meaning the form of rules cannot state has this before its op's name.
constexpr std::string_view kOldPrefix = "old.";

// The node as the evaluator's scope stores it. If `strict`, throws Undefined where that opset cannot state it.
NodeView stored_form(Evaluator& evaluator, const NodeView& node, bool strict);

// Turns a graph's nodes into the form of rules and back. Neither is a change of the model.
class Forms {
 public:
  explicit Forms(Evaluator& evaluator);

  // For a node whose op has changed since its opset. The types of its operands must be known as far as they can be.
  void raise(NodeId node);
  // The nodes that get an origin from now on come from a model of that opset.
  void expect_nodes_of(int opset) { joined_opsets_[static_cast<NodeId>(graph_.node_ids().size())] = opset; }
  // Throws Error for a node that cannot follow its scope to another opset.
  void lower_all();

 private:
  struct Raised {
    OpId op;
    AttributesId attributes;
    std::vector<ValueId> stored_operands;
    std::vector<ValueId> operands;
  };

  void lower(NodeId node, std::vector<ValueId>& released);
  void require_form_in_new_opset(NodeId node, int before);

  Evaluator& evaluator_;
  Graph& graph_;
  IdRange<NodeId> read_nodes_;
  IdVector<ScopeId, int> read_opsets_;
  std::map<NodeId, int, std::greater<>> joined_opsets_;
  absl::flat_hash_map<NodeId, Raised> raised_;
};

}  // namespace rw
