#include "engine/ops/opsets.h"

#include "dsl/error.h"
#include "engine/eval/operators.h"
#include "engine/ops/op_frame.h"
#include "engine/tensor/elements.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

using Kind = Change::Kind;

// A node's operands and attributes, both by name.
class Parts {
 public:
  Parts(Evaluator& evaluator, const NodeView& node)
      : operands(node.operands.begin(), node.operands.end()),
        attributes(node.attributes.begin(), node.attributes.end()),
        evaluator_(evaluator),
        node_(node) {}

  const OperandDefinition* parameter(std::string_view name) const {
    const std::vector<OperandDefinition>& all = node_.op->definition().operands;
    const auto found = std::ranges::find(all, name, &OperandDefinition::name);
    return found == all.end() ? nullptr : &*found;
  }
  size_t position(std::string_view name) const { return parameter(name) - node_.op->definition().operands.data(); }

  Datum& operand(std::string_view name) {
    operands.resize(std::max(operands.size(), position(name) + 1), Datum::none());
    return operands[position(name)];
  }
  Datum& attribute(std::string_view name) {
    const auto found = std::ranges::find(attributes, name, &Attribute::name);
    return (found == attributes.end() ? attributes.emplace_back(Attribute{name, Datum::none()}) : *found).value;
  }
  Datum& operator[](std::string_view name) { return parameter(name) == nullptr ? attribute(name) : operand(name); }

  NodeView view() {
    while (!operands.empty() && operands.back().is_none()) operands.pop_back();
    std::erase_if(attributes, [](const Attribute& entry) { return entry.value.is_none(); });
    return {node_.op, evaluator_.arena.copy<Datum>(operands), evaluator_.arena.copy<Attribute>(attributes),
            node_.results};
  }
  Datum evaluate(const Code& code) { return OpFrame(evaluator_, view()).evaluate(code); }

  std::vector<Datum> operands;
  std::vector<Attribute> attributes;

 private:
  Evaluator& evaluator_;
  NodeView node_;
};

std::vector<const Change*> changes_since(const Op& op, int opset) {
  std::vector<const Change*> changes;
  for (const Change& change : op.definition().changes) {
    if (opset < change.opset) changes.push_back(&change);
  }
  std::ranges::stable_sort(changes, {}, &Change::kind);
  return changes;
}

// Throws Undefined unless each negative axis can be counted from 0.
Datum counted_from_0(Evaluator& evaluator, Datum axes, int rank) {
  if (axes.is(Datum::Kind::List)) {
    return evaluator.arena.list_of(axes.list(), [&](Datum axis) { return counted_from_0(evaluator, axis, rank); });
  }
  if (!axes.is(Datum::Kind::Int) || axes.integer >= 0) return axes;
  if (rank == 0) throw Undefined("it counts axes from 0, and the rank is not known");
  return Datum::of_int(axes.integer + rank);
}

// Turns one node into its stored form, a change at a time.
class Lowering {
 public:
  Lowering(Evaluator& evaluator, const NodeView& node, bool strict)
      : evaluator_(evaluator), frame_(evaluator, node), parts_(evaluator, node), strict_(strict) {}

  NodeView run(std::span<const Change* const> changes) {
    changes_ = changes;
    for (const AttributeDefinition& attribute : frame_.definition().attributes) {
      Datum& value = parts_.attribute(attribute.name);
      const bool is_plain_default = attribute.default_value && attribute.default_value->is(Code::Kind::Constant) &&
                                    frame_.is_default(attribute, value);
      if (has(Kind::Default, attribute.name) != nullptr || (attribute.derived && value.is_none())) {
        if (const Datum seen = frame_.attribute(attribute.name); !seen.is_unknown()) value = seen;
      } else if (is_plain_default) {
        value = Datum::none();
      }
    }
    for (const Kind kind : {Kind::Absent, Kind::Require, Kind::Write, Kind::Lacks, Kind::Attribute, Kind::Wraps}) {
      for (const Change* change : changes) {
        if (change->kind == kind) apply(*change);
      }
    }
    NodeView stored = parts_.view();
    if (stored.op->is(Trait::Padded) && stored.operands.size() + 1 < frame_.definition().operands.size()) {
      parts_.operands.resize(frame_.definition().operands.size() - 1, Datum::none());
      stored.operands = evaluator_.arena.copy<Datum>(parts_.operands);
    }
    return stored;
  }

 private:
  const Change* has(Kind kind, std::string_view name) const {
    const auto found =
        std::ranges::find_if(changes_, [&](const Change* c) { return c->kind == kind && c->name == name; });
    return found == changes_.end() ? nullptr : *found;
  }

  void refuse(std::string_view reason) const {
    if (strict_) throw Undefined(std::string(reason));
  }

  void drop(const Change& change) {
    const Datum value = std::exchange(parts_[change.name], Datum::none());
    const AttributeDefinition* attribute = frame_.definition().find(change.name);
    const Change* implied = has(Kind::Default, change.name);
    if (value.is_none() || (attribute != nullptr && attribute->derived)) return;
    const bool is_implied = implied != nullptr ? equal(evaluator_, value, frame_.evaluate(*implied->code)).is_true()
                                               : attribute != nullptr && frame_.is_default(*attribute, value);
    if (!is_implied) refuse(fmt::format("`{}` came with opset {}", change.name, change.opset));
  }

  void move_to_attribute(const Change& change) {
    const Datum operand = std::exchange(parts_.operand(change.name), Datum::none());
    if (operand.is(Datum::Kind::Value)) {
      const ValueId stored = evaluator_.stored_constant(operand.value());
      if (stored == ValueId::None) {
        throw Undefined(fmt::format("`{}` must be a constant before opset {}", change.name, change.opset));
      }
      evaluator_.graph.mark_as_attribute(operand.value());
    }
    Datum& attribute = parts_.attribute(change.name) = as_plain_data(evaluator_, operand);
    attribute.axis_rank = frame_.axis_rank_of_operand(parts_.position(change.name));
    // An empty list has no items that tell its type, and means what its absence does.
    if (attribute.is(Datum::Kind::List) && attribute.size == 0 && parts_.parameter(change.name)->optional) {
      attribute = Datum::none();
    }
  }

  void wrap_axes() {
    for (Attribute& entry : parts_.attributes) {
      const AttributeDefinition* attribute = frame_.definition().find(entry.name);
      const OperandDefinition* operand = parts_.parameter(entry.name);
      if (attribute != nullptr ? !attribute->axis_rank : operand == nullptr || !operand->axis_rank) continue;
      const int rank = attribute != nullptr ? frame_.attribute(entry.name).axis_rank : entry.value.axis_rank;
      if (rank != 0 || strict_) entry.value = counted_from_0(evaluator_, entry.value, rank);
    }
  }

  void apply(const Change& change) {
    switch (change.kind) {
      case Kind::Absent: return refuse(fmt::format("it came with opset {}", change.opset));
      case Kind::Require: return frame_.test(*change.code).is_true() ? void() : refuse(change.name);
      case Kind::Write:
        if (const Datum value = frame_.evaluate(*change.code); !value.is_unknown()) {
          parts_[change.name] = value;
          return;
        }
        return refuse(fmt::format("too little is known to write `{}`", change.name));
      case Kind::Lacks: return drop(change);
      case Kind::Attribute: return move_to_attribute(change);
      default: return wrap_axes();
    }
  }

  Evaluator& evaluator_;
  OpFrame frame_;
  Parts parts_;
  bool strict_;
  std::span<const Change* const> changes_;
};

// Throws Undefined if the form of rules cannot state the node.
void raise_parts(Evaluator& evaluator, Parts& parts, std::span<const Change* const> changes) {
  for (const Change* change : changes) {
    const std::string_view name = change->name;
    if (change->kind == Kind::Absent || (change->kind == Kind::Lacks && !parts[name].is_none())) throw Undefined("");
    if (change->kind == Kind::Attribute) {
      const Datum stored = std::exchange(parts.attribute(name), Datum::none());
      if (!parts.operand(name).is_none() || stored.is_unknown()) throw Undefined("");
      const Datum value = stored.is_none() && change->code ? parts.evaluate(*change->code) : stored;
      parts.operand(name) = value;
    } else if (change->kind == Kind::Read || (change->kind == Kind::Default && parts.attribute(name).is_none())) {
      const Datum value = parts.evaluate(*change->code);
      if (value.is_unknown()) throw_unknown(value);
      parts[name] = value;
    } else if (change->kind == Kind::Require && !truth(evaluator, parts.evaluate(*change->code)).is_true()) {
      throw Undefined("");
    }
  }
  for (const Change* change : changes) {
    if (change->kind != Kind::Attribute || parts.operand(change->name).is_none()) continue;
    const DType dtype = type_of(evaluator, parts.evaluate(parts.parameter(change->name)->types.at(0)))->dtype;
    parts.operand(change->name) = evaluator.keep(cast(as_tensor(evaluator, parts.operand(change->name)), dtype));
  }
}

}  // namespace

NodeView stored_form(Evaluator& evaluator, const NodeView& node, bool strict) {
  ++evaluator.close_looks;
  const int opset = evaluator.graph[evaluator.scope].opset;
  try {
    return Lowering(evaluator, node, strict).run(changes_since(*node.op, opset));
  } catch (const Undefined& cause) {
    throw Undefined(fmt::format("opset {} cannot state it, since {}", opset, cause.what()));
  }
}

Forms::Forms(Evaluator& evaluator) : evaluator_(evaluator), graph_(evaluator.graph), read_nodes_(graph_.node_ids()) {
  for (const ScopeId scope : graph_.scope_ids()) read_opsets_.push_back(graph_[scope].opset);
}

void Forms::raise(NodeId node) {
  const Op& op = evaluator_.op_of(node);
  const std::vector<const Change*> changes = changes_since(op, graph_[graph_[node].scope].opset);
  evaluator_.reset(0);
  evaluator_.scope = graph_[node].scope;
  Raised raised{graph_[node].op, graph_[node].attributes, graph_.operands_of(node)};
  Parts parts(evaluator_, evaluator_.view(node));
  OpId id = raised.op;
  AttributesId attributes = raised.attributes;
  try {
    raise_parts(evaluator_, parts, changes);
    const NodeView view = parts.view();
    attributes = graph_.interner.attributes(view.attributes);
    for (const Datum& operand : view.operands) {
      ValueId& value = raised.operands.emplace_back(operand.is(Datum::Kind::Value) ? operand.value() : ValueId::None);
      if (!operand.is(Datum::Kind::Tensor)) continue;
      value = graph_.add_value(graph_[node].scope, graph_.interner.type(Type::of(*operand.tensor)));
      graph_.set_constant(value, *operand.tensor);
      graph_.mark_as_attribute(value);
    }
  } catch (const Undefined&) {
    id = graph_.interner.op(fmt::format("{}{}", kOldPrefix, op.name()));
    raised.operands = raised.stored_operands;
  }
  if (id == raised.op && attributes == raised.attributes && raised.operands == raised.stored_operands) return;
  graph_.quietly([&] { graph_.reform(node, id, raised.operands, attributes); });
  raised_[node] = std::move(raised);
}

void Forms::require_form_in_new_opset(NodeId node, int before) {
  const int opset = graph_[evaluator_.scope].opset;
  const std::string_view name = graph_.op_name(node);
  const auto refuse = [&](std::string_view reason) {
    throw Error(fmt::format("{} cannot move to opset {}: {}", describe(graph_, node), opset, reason));
  };
  if (const Op* op =
          name.starts_with(kOldPrefix) ? evaluator_.table.find_op(name.substr(kOldPrefix.size())) : nullptr) {
    // A rule may have made the node after the op came.
    int birth = opset;
    for (const Change& change : op->definition().changes) {
      if (change.kind == Kind::Absent) birth = std::min(birth, change.opset);
    }
    for (const Change* change : changes_since(*op, before)) {
      if (change->kind == Kind::Absent && change->opset == birth && index_of(node) >= read_nodes_.size()) continue;
      if (change->opset <= opset && change->kind != Kind::Lacks && change->kind != Kind::Wraps) {
        refuse(
            fmt::format("opset {} changed this op, and the new form cannot state what this node does", change->opset));
      }
    }
  }
  const auto fails_in = [&](int version, const Requirement& requirement) {
    graph_.set_opset(evaluator_.scope, version);
    OpFrame frame(evaluator_, node);
    frame.run_lets();
    return frame.test(requirement.condition).is_false();
  };
  // What has always failed may lie in a branch that never runs.
  for (const Requirement& requirement : evaluator_.op_of(node).definition().requirements) {
    const bool has_failed = fails_in(before, requirement);
    if (fails_in(opset, requirement) && !has_failed) refuse(requirement.message);
  }
}

void Forms::lower(NodeId node, std::vector<ValueId>& released) {
  const ScopeId scope = graph_[node].scope;
  const bool is_new = index_of(node) >= read_nodes_.size();
  const auto joined = graph_[node].origin == kNoOrigin ? joined_opsets_.end() : joined_opsets_.lower_bound(node);
  const int before = joined != joined_opsets_.end()
                         ? joined->second
                         : read_opsets_[index_of(scope) < read_opsets_.size() ? scope : ScopeId{}];
  const bool has_moved = before != graph_[scope].opset;
  const auto raised = raised_.find(node);
  if (!is_new && !has_moved && raised == raised_.end()) return;
  evaluator_.reset(0);
  evaluator_.scope = scope;
  if (has_moved) require_form_in_new_opset(node, before);

  for (const UseId use : graph_[node].operands) {
    if (graph_[use].value != ValueId::None && graph_[graph_[use].value].is_constant()) {
      released.push_back(graph_[use].value);
    }
  }
  const Op& op = evaluator_.op_of(node);
  const bool has_one_form =
      op.is_declared() && op.definition().attributes.empty() && graph_[scope].opset >= op.definition().last_change;
  if (has_one_form && raised == raised_.end()) return;
  std::vector<ValueId> operands = graph_.operands_of(node);
  if (op.name().starts_with(kOldPrefix)) {
    return graph_.reform(node, graph_.interner.op(op.name().substr(kOldPrefix.size())), operands,
                         graph_[node].attributes);
  }
  if (!is_new && (has_moved ? changes_since(op, before).empty() : raised == raised_.end())) return;
  if (!has_moved && !is_new && operands == raised->second.operands) {
    return graph_.reform(node, raised->second.op, raised->second.stored_operands, raised->second.attributes);
  }
  const NodeView stored = stored_form(evaluator_, evaluator_.view(node), /*strict=*/false);
  operands.clear();
  for (const Datum& operand : stored.operands) operands.push_back(operand.is_none() ? ValueId::None : operand.value());
  graph_.reform(node, graph_[node].op, operands, graph_.interner.attributes(stored.attributes));
}

void Forms::lower_all() {
  if (evaluator_.conventions.newest_opset == 0) return;
  graph_.quietly([&] {
    std::vector<ValueId> released;
    const auto has_its_opset = [&](ScopeId scope) { return graph_[scope].opset == read_opsets_[scope]; };
    bool old_ones_stay = raised_.empty();
    for (uint32_t i = 0; i < read_opsets_.size(); ++i) old_ones_stay = old_ones_stay && has_its_opset(ScopeId{i});
    const uint32_t first = old_ones_stay ? read_nodes_.count : 0;
    for (const NodeId node : IdRange<NodeId>{NodeId{first}, graph_.node_ids().count - first}) {
      if (!graph_[node].erased && graph_[node].role == Node::Role::Compute) lower(node, released);
    }
    for (const ValueId id : released) {
      if (graph_[id].erased) continue;
      if (graph_[id].use_count == 0) {
        graph_.erase_value(id);
      } else if (graph_[id].name.empty()) {
        evaluator_.names.name_later(id, graph_.node_name(graph_[graph_[id].first_use].user));
      }
    }
    evaluator_.names.name_the_rest();
  });
}

}  // namespace rw
