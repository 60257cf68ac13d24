#include "engine/testing/comparison.h"

#include "dsl/text.h"
#include "engine/eval/operators.h"
#include "engine/graph/copy.h"
#include "engine/ops/op_frame.h"
#include "engine/tensor/elements.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

constexpr double kRelative = 1e-4;
constexpr double kAbsolute = 1e-6;

bool alike(const Type& a, const Type& b) {
  if (a.dtype != b.dtype || !merged(a.shape_only(), b.shape_only()) || !a.quantization != !b.quantization) return false;
  return !a.quantization || (a.quantization->zero_point == b.quantization->zero_point &&
                             std::ranges::equal(a.quantization->scale, b.quantization->scale,
                                                [](float x, float y) { return std::abs(x - y) <= kRelative * y; }));
}

bool alike(const Tensor& a, const Tensor& b) {
  if (!is_number(a.dtype) || (!is_float(a.dtype) && !a.quantization)) return identical(a, b);
  const double step = a.quantization ? std::ranges::max(a.quantization->scale) : 0;
  return all_close(a, b, bits(a.dtype) == 16 && is_float(a.dtype) ? 1e-2 : kRelative,
                   a.quantization ? 1.01 * step : kAbsolute);
}

// Grows a one-to-one mapping of nodes from the outputs back.
class Comparison {
 public:
  explicit Comparison(Evaluator& evaluator) : evaluator_(evaluator), graph_(evaluator.graph) {}

  std::optional<std::string> run(ScopeId actual, ScopeId expected) {
    const std::vector<NodeId>& got = graph_[actual].outputs;
    const std::vector<NodeId>& wanted = graph_[expected].outputs;
    if (got.size() != wanted.size()) {
      return fmt::format("there {} {}, not {}", got.size() == 1 ? "is" : "are", counted(got.size(), "output"),
                         wanted.size());
    }
    for (const NodeId input : graph_[actual].inputs) input_names_.push_back(graph_.node_name(input));
    const bool is_nested = graph_[actual].kind == Scope::Kind::Nested;
    for (size_t i = 0; is_nested && i < std::min(graph_[actual].inputs.size(), graph_[expected].inputs.size()); ++i) {
      twins_[graph_[actual].inputs[i]] = graph_[expected].inputs[i];
    }
    for (size_t i = 0; i < got.size(); ++i) {
      if (!values(graph_.boundary_value(got[i]), graph_.boundary_value(wanted[i]))) return difference_;
    }
    // What no output needs, such as a write to a variable, is paired in order.
    const std::vector<NodeId> extra = unpaired(actual);
    const std::vector<NodeId> missing = unpaired(expected);
    for (size_t i = 0; i < std::max(extra.size(), missing.size()); ++i) {
      if (i >= missing.size()) return describe(graph_, extra[i]) + " is not expected";
      if (i >= extra.size()) return describe(graph_, missing[i]) + " is missing";
      if (!nodes(extra[i], missing[i])) return difference_;
    }
    return std::nullopt;
  }

 private:
  std::vector<NodeId> unpaired(ScopeId scope) const {
    std::vector<NodeId> found;
    for (const NodeId node : graph_.nodes(scope)) {
      if (graph_[node].role == Node::Role::Compute && !twins_.contains(node)) found.push_back(node);
    }
    return found;
  }

  std::string shown(ValueId value) const {
    if (value == ValueId::None) return "nothing";
    const NodeId producer = graph_[value].producer;
    return fmt::format("{} of type {}", producer == NodeId::None ? "a constant" : describe(graph_, producer),
                       notation(graph_, graph_[value].type));
  }

  bool differ(std::string difference) {
    difference_ = std::move(difference);
    return false;
  }

  bool values(ValueId a, ValueId b) {
    const auto mismatch = [&] { return differ(fmt::format("found {} where {} is expected", shown(a), shown(b))); };
    if (a == ValueId::None || b == ValueId::None) return a == b || mismatch();
    const NodeId x = graph_[a].producer;
    const NodeId y = graph_[b].producer;
    if ((x == NodeId::None) != (y == NodeId::None) || !alike(*graph_[a].type, *graph_[b].type)) return mismatch();
    if (x == NodeId::None) {
      return alike(graph_.constant(a), graph_.constant(b)) ||
             differ(fmt::format("{} holds other numbers than expected", shown(a)));
    }
    const bool same_result =
        index_of(a) - index_of(graph_[x].results.first) == index_of(b) - index_of(graph_[y].results.first);
    return same_result && graph_[x].op == graph_[y].op ? nodes(x, y) : mismatch();
  }

  bool are_same_axes(ValueId a, ValueId b, uint8_t rank) {
    if (rank == 0 || a == ValueId::None || b == ValueId::None || !graph_[a].is_constant() || !graph_[b].is_constant()) {
      return false;
    }
    Datum axes = as_plain_data(evaluator_, Datum::of(a));
    axes.axis_rank = rank;
    return equal(evaluator_, axes, as_plain_data(evaluator_, Datum::of(b))).is_true();
  }

  bool operands(NodeId x, NodeId y, bool crossed) {
    const auto operand = [&](NodeId node, size_t i) {
      return i < graph_[node].operands.size() ? graph_.operand(node, i) : ValueId::None;
    };
    for (size_t i = 0; i < std::max(graph_[x].operands.size(), graph_[y].operands.size()); ++i) {
      const ValueId a = operand(x, i);
      const ValueId b = operand(y, crossed ? 1 - i : i);
      if (!are_same_axes(a, b, OpFrame(evaluator_, x).axis_rank_of_operand(i)) && !values(a, b)) return false;
    }
    return true;
  }

  bool nodes(NodeId x, NodeId y) {
    if (twins_.contains(x) || twins_.contains(y)) {
      return (twins_.contains(x) && twins_[x] == y) ||
             differ(describe(graph_, x) + " is shared in one graph and not in the other");
    }
    twins_[x] = y;
    twins_[y] = x;
    if (graph_[x].op != graph_[y].op) {
      return differ(fmt::format("found {} where {} is expected", describe(graph_, x), describe(graph_, y)));
    }
    if (graph_[x].role == Node::Role::Input) {
      // An input that the expected graph makes itself may have any name.
      const std::string_view name = graph_.node_name(y);
      return graph_.node_name(x) == name || std::ranges::find(input_names_, name) == input_names_.end() ||
             differ(fmt::format("found {} where {} is expected", describe(graph_, x), describe(graph_, y)));
    }
    for (size_t i = 0; i < std::min(graph_.scopes_of(x).size(), graph_.scopes_of(y).size()); ++i) {
      if (const auto difference = run(graph_.scopes_of(x)[i], graph_.scopes_of(y)[i])) return differ(*difference);
    }
    const auto without_graphs = [&](NodeId node) {
      return with_scopes(evaluator_.arena, OpFrame(evaluator_, node).significant_attributes(),
                         [](const Datum&) { return ScopeId{}; });
    };
    const Datum got = without_graphs(x);
    const Datum wanted = without_graphs(y);
    if (!equal(evaluator_, got, wanted).is_true()) {
      return differ(fmt::format("{} has the attributes {}, not {}", describe(graph_, x), notation(graph_, got),
                                notation(graph_, wanted)));
    }
    if (!evaluator_.op_of(x).is(Trait::Commutative) || graph_[x].operands.size() != 2) return operands(x, y, false);
    const std::map<NodeId, NodeId> before = twins_;
    if (operands(x, y, false)) return true;
    twins_ = before;
    const Scoped first_difference(difference_, {});
    return operands(x, y, true);
  }

  Evaluator& evaluator_;
  const Graph& graph_;
  std::map<NodeId, NodeId> twins_;
  std::vector<std::string_view> input_names_;
  std::string difference_;
};

}  // namespace

std::optional<std::string> first_difference(Evaluator& evaluator, ScopeId actual, ScopeId expected) {
  evaluator.reset(0);
  return Comparison(evaluator).run(actual, expected);
}

}  // namespace rw
