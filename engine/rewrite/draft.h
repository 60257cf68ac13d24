// The nodes that a replacement would add. Their values already sit at the end of the graph's array, so that
// expressions can ask about them, but nothing in the graph refers to them until the draft is committed.
//
// A node is typed by its op's definition as soon as it is made. What that leaves open is settled at the end, when
// the redirected values have lent their types. A node that breaks its definition throws Undefined.
#pragma once

#include <absl/functional/function_ref.h>

#include "engine/eval/evaluator.h"
#include "engine/ops/op_frame.h"

namespace rw {

// Where a drafted node goes: beside the match, or into the drafted graph with this number.
using Home = uint32_t;
constexpr Home kOutside = 0;

class OpFrame;

struct DraftBody {
  ScopeId source = ScopeId::None;  // what it is a copy of
  std::span<const Datum> inputs;
  std::span<Datum> outputs;
  uint32_t owner = UINT32_MAX;  // the drafted node
  ScopeId target = ScopeId::None;
};

struct DraftNode {
  NodeView view;
  std::span<Datum> operands;  // those of `view`; a literal becomes a constant once its type is known
  Span span;
  Home home = kOutside;
  uint16_t version = 1;
  bool settled = false;
  bool live = false;
};

class Draft final : public OpMaker {
 public:
  explicit Draft(Evaluator& evaluator) : evaluator_(evaluator), graph_(evaluator.graph) {}

  // Starts an empty draft in the evaluator's scope.
  void begin();
  // Ends it. Unless it was committed, its values are taken back.
  void end(bool committed);

  Datum make(const NodeView& node, Datum result_count, Span span) override;
  const NodeView* producer_of(ValueId value) const override;

  Datum make_body(std::span<const Datum> input_types) override;
  Datum with_outputs(Datum body, std::span<const Datum> outputs) override;
  std::span<const Datum> boundary_of(Datum body, Member which) const override;

  std::span<DraftBody> bodies() { return bodies_; }
  // The place of the node that owns this drafted graph.
  Home around(Home home) const;
  bool lies_in(Home inner, Home outer) const;
  std::span<DraftNode> nodes() { return nodes_; }
  IdRange<ValueId> values() const { return {first_value_, static_cast<uint32_t>(producers_.size())}; }
  bool is_new(ValueId value) const { return value >= first_value_; }
  // Null for a constant, and for a value that is not new.
  DraftNode* node_of(ValueId value);
  // The place in the rule of the node that was last worked on.
  Span current_span() const { return current_span_; }

  ValueId add_constant(Tensor tensor);
  // A literal or a computed constant, stored with the element type and the quantization of `type`, as far as it
  // has them. `own_range` lets a quantized one choose its own parameters.
  ValueId store(Datum literal, const Type& type, bool own_range);
  // Adds what `type` says to what is known of a new value. False if that is a contradiction.
  bool refine(ValueId value, const Type& type);
  // Adds only what is still open.
  void lend(ValueId value, const Type& type);
  // Marks the nodes that `value` needs.
  void need(ValueId value, Home home = kOutside);
  void need(DraftNode& first, Home first_home = kOutside);
  // A needed, settled copy of the value.
  ValueId identity_of(ValueId value, Home home = kOutside);
  // Types the needed nodes as far as they can be; false if some stay open.
  bool propagate();
  // Gives results that are still open the types that their ops usually have.
  void assume_usual_types();
  // Like `propagate`, but what stays open takes its default, or is refused.
  void settle();
  // Completes the drafted graphs, and checks that each node can see its operands.
  void settle_bodies();

  bool may_stay_untyped = false;  // since the model does not say what the replaced value is either

 private:
  static constexpr uint32_t kNoNode = UINT32_MAX;

  // Puts the op's name before any reason that `action` throws.
  void on_behalf_of(const DraftNode& node, absl::FunctionRef<void()> action);
  ValueId add_value(const Type* type, uint32_t producer);
  Datum add_body(const DraftBody& body);
  bool is_own(ValueId value, Home home);
  void require_visible(ValueId value, Home home);
  std::optional<TypeMemo::Key> memo_key(const NodeView& asked);
  bool recall(DraftNode& node, const TypeMemo::Key& key);
  void check_operands(DraftNode& node);
  Datum attribute_value(const AttributeDefinition* attribute, Datum given);
  DType usual_dtype(const Tensor& literal) const;
  void complete_attributes(DraftNode& node, OpFrame& frame);
  void check_attributes(DraftNode& node);
  bool type_operands(DraftNode& node, bool last_chance);
  bool type_operand(const OperandDefinition& definition, std::span<const Datum> types, Datum& operand,
                    bool last_chance);
  void type_results(DraftNode& node, Datum count);
  void infer(DraftNode& node, Datum count, bool last_chance);
  void lend_backwards(DraftNode& node);
  void finish(DraftNode& node);

  Evaluator& evaluator_;
  Graph& graph_;
  ValueId first_value_ = ValueId::None;
  std::vector<DraftNode> nodes_;
  std::vector<uint32_t> producers_;  // of each new value
  std::vector<DraftBody> bodies_;
  std::vector<std::pair<DraftNode*, Home>> pending_;
  Span current_span_;
  uint64_t refinements_ = 0;
};

}  // namespace rw
