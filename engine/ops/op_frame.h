// Evaluates an op's definition for one node. The frame is filled only when an expression needs it.
#pragma once

#include "engine/eval/evaluator.h"

namespace rw {

class OpFrame {
 public:
  // `count` is the number of results that a drafted node is asked for, before it has any.
  OpFrame(Evaluator& evaluator, const NodeView& node, Datum count = Datum::none());
  OpFrame(Evaluator& evaluator, NodeId node);
  OpFrame(const OpFrame&) = delete;
  ~OpFrame();

  const OpDefinition& definition() const { return definition_; }
  Datum evaluate(const Code& code);
  Datum test(const Code& code);
  // Evaluates the lets, which `types`, `value`, `version` and the requirements may use.
  void run_lets();

  // Stored, derived or default; Unbound if the node has no such attribute.
  Datum attribute(std::string_view name);
  bool is_default(const AttributeDefinition& attribute, const Datum& value);
  // Whether the attribute means anything on this node.
  bool counts(const AttributeDefinition& attribute);
  // The attributes that change what the node does: those that count, restate nothing and are not at their default.
  Datum significant_attributes(std::span<const std::string_view> excluded = {});
  // What a copy of the node needs, without the `excluded` ones. Those at their default are flagged so.
  Datum copied_attributes(std::span<const std::string_view> excluded);
  // `.attrs`
  Datum all_attributes();
  // The rank that the operand's axes refer to, or 0.
  uint8_t axis_rank_of_operand(size_t position);

  // A List of types, or an Unknown.
  Datum result_types() { return types_of(definition_.types); }
  Datum passed_types() { return types_of(definition_.passed_types); }
  // Then the definition may not describe the node.
  bool has_unknown_attribute() const;
  Datum value_of(ValueId result);

 private:
  void bind();
  Datum types_of(const std::optional<Code>& code);
  Datum with_axis_rank(const AttributeDefinition& attribute, Datum value);
  Datum default_of(const AttributeDefinition& attribute);
  Datum value_of(const AttributeDefinition& attribute);

  Evaluator& evaluator_;
  NodeId id_ = NodeId::None;  // set while `node_` still lacks its operands
  NodeView node_;
  const OpDefinition& definition_;
  Datum count_;
  Datum values_;  // of all results, once one is asked for
  size_t frame_ = SIZE_MAX;
  bool ran_lets_ = false;
};

}  // namespace rw
