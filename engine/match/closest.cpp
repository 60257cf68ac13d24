// Explains a miss by running the rule's own plan again and watching its steps fail.
#include <fmt/ranges.h>

#include "dsl/text.h"
#include "engine/eval/operators.h"
#include "engine/match/search.h"
#include "engine/ops/op_frame.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

using Kind = Step::Kind;

// Short constants by their contents, and other values by name.
std::string shown(Evaluator& evaluator, const Datum& datum) {
  constexpr int64_t kShort = 8;
  const ValueId stored = datum.is(Datum::Kind::Value) ? evaluator.stored_constant(datum.value()) : ValueId::None;
  if (stored != ValueId::None) {
    const Tensor& constant = evaluator.graph.constant(stored);
    const bool readable = is_number(constant.dtype) && !(constant.quantization && constant.quantization->opaque != 0);
    if (readable && constant.size() <= kShort) return notation(evaluator.graph, as_plain_data(evaluator, datum));
  }
  return notation(evaluator.graph, datum);
}

std::string quoted_source(const Span& span) {
  const std::string_view text = span.text();
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  return fmt::format("`{}{}`", printable(line), line.size() < text.size() ? " ..." : "");
}

std::string why_not_producer(Evaluator& evaluator, const Step& step, const Datum& value) {
  const Graph& graph = evaluator.graph;
  std::vector<std::string> names;
  for (const Op* op : step.ops) {
    names.push_back(op->is(Trait::Input)    ? "a graph input"
                    : op->is(Trait::Output) ? "a graph output"
                                            : "from " + op_notation(graph.dialect(), op->name()));
  }
  const std::string wanted = names.empty() ? "made by an op" : fmt::format("{}", fmt::join(names, " or "));
  if (value.is_none()) return "lacks an operand that the pattern needs";
  const NodeId node = value.is(Datum::Kind::Node)    ? value.node()
                      : value.is(Datum::Kind::Value) ? graph[value.value()].producer
                                                     : NodeId::None;
  const bool computes = node != NodeId::None && graph[node].role == Node::Role::Compute;
  if (node == NodeId::None ||
      (step.ops.empty() ? !computes : std::ranges::find(step.ops, &evaluator.op_of(node)) == step.ops.end())) {
    const bool names_op = computes && !step.ops.empty() && !step.ops[0]->is_boundary();
    return fmt::format("reads {}, which is {}not {}", notation(graph, value),
                       names_op ? "from " + op_notation(graph.dialect(), graph.op_name(node)) + ", " : "", wanted);
  }
  if (!computes) return "lies in a body, whose boundary is not the model's";
  const auto count = static_cast<int64_t>(present_operand_count(graph, node));
  if (count < step.low || count > step.high) {
    return fmt::format("{} has {}, and the pattern names {}", describe(graph, node), counted(count, "operand"),
                       count < step.low ? step.low : step.high);
  }
  if (graph[node].results.size() > 1 && !step.any_result) {
    return fmt::format("{} has other results in use; name them, as in `*ys = ...`", describe(graph, node));
  }
  return fmt::format("{} is already another part of the pattern", describe(graph, node));
}

std::string why_not(Evaluator& evaluator, const Matcher& matcher, const Step& step) {
  const Graph& graph = evaluator.graph;
  const Datum in = step.in == kNoSlot ? Datum() : evaluator.slot(step.in);
  switch (step.kind) {
    case Kind::Producer: return why_not_producer(evaluator, step, in);
    case Kind::Attribute: return fmt::format("{} has no attribute `{}`", describe(graph, in.node()), step.names[0]);
    case Kind::NoOtherAttributes: {
      const Datum significant = OpFrame(evaluator, in.node()).significant_attributes();
      const Attribute& unnamed = *std::ranges::find_if(significant.attributes(), [&](const Attribute& attribute) {
        return std::ranges::find(step.names, attribute.name) == step.names.end();
      });
      return fmt::format("{0} has {1}={2}; name {1}, or add **attrs", describe(graph, in.node()),
                         printable(unnamed.name), notation(graph, unnamed.value));
    }
    case Kind::Constant: return fmt::format("reads {}, which is not a constant", notation(graph, in));
    case Kind::Unify:
      return fmt::format("has {} where {} is {}", shown(evaluator, in), quoted_source(step.span),
                         shown(evaluator, evaluator.slot(step.out)));
    case Kind::Check:
      if (matcher.undecided()) {
        return fmt::format("leaves {} undecided: {}", quoted_source(step.span), *matcher.undecided());
      }
      if (const Datum truth = evaluator.test(*step.code); truth.is_unknown()) {
        return fmt::format("cannot evaluate {}: {}", quoted_source(step.span), truth.text());
      }
      return fmt::format("fails {}", quoted_source(step.span));
    case Kind::Operand:
    case Kind::Item:
    case Kind::Present: return fmt::format("lacks the operand {}", quoted_source(step.span));
    case Kind::Length:
      return fmt::format("has {}, which does not fit {}", notation(graph, in), quoted_source(step.span));
    case Kind::Equals:
    case Kind::Approximates:
    case Kind::AsList:
      return fmt::format("has {}{} where the pattern has {}",
                         step.names.empty() ? "" : std::string(step.names[0]) + "=", shown(evaluator, in),
                         quoted_source(step.span));
    default: return fmt::format("has nothing that matches {}", quoted_source(step.span));
  }
}

// The sentence is about the root, unless it starts by naming another node.
std::string about_root(std::string_view root, std::string reason) {
  if (reason.starts_with(root)) return reason.substr(root.size() + 1);
  const bool has_verb_first = reason[0] >= 'a' && reason[0] <= 'z' && reason.find('.') > reason.find(' ');
  return has_verb_first ? reason : "matches until " + reason;
}

}  // namespace

std::vector<std::optional<Miss>> closest_misses(Evaluator& evaluator, Matcher& matcher,
                                                std::span<const Rule* const> rules) {
  const Graph& graph = evaluator.graph;
  // A sample bounds the cost: explaining must not take longer than rewriting did.
  const size_t most_tries = std::max<size_t>(4096 / std::max<size_t>(rules.size(), 1), 2);
  std::vector<std::optional<Miss>> misses(rules.size());
  if (rules.empty()) return misses;
  absl::flat_hash_map<const Op*, std::vector<NodeId>> nodes_by_op;
  std::vector<NodeId> of_any_op;
  for (const ScopeId scope : graph.scope_ids()) {
    for (const NodeId node : graph.nodes(scope)) {
      if (graph[node].role == Node::Role::Keep) continue;
      for (std::vector<NodeId>* sample : {&nodes_by_op[&evaluator.op_of(node)], &of_any_op}) {
        if (sample->size() < most_tries && (sample != &of_any_op || graph[node].role == Node::Role::Compute)) {
          sample->push_back(node);
        }
      }
    }
  }

  for (size_t i = 0; i < rules.size(); ++i) {
    const Rule& rule = *rules[i];
    std::pair<size_t, ptrdiff_t> farthest(0, -1);
    NodeId root = NodeId::None;
    const Scoped watching(
        matcher.on_failure, std::function([&](const Step& step) {
          const bool is_own = &step >= rule.plan.steps.data() && &step <= &rule.plan.steps.back();
          const std::pair progress(matcher.claims().size(), is_own ? &step - rule.plan.steps.data() : 0);
          if (step.kind == Kind::Accept || step.kind == Kind::User || progress <= farthest) return;
          farthest = progress;
          const std::string node = describe(graph, root);
          misses[i] = {node, about_root(node, why_not(evaluator, matcher, step)), step.span.location()};
        }));
    std::vector<const Op*> tried;
    for (const ProbePath& path : rule.paths) {
      if (std::ranges::find(tried, path[0].op) != tried.end()) continue;
      tried.push_back(path[0].op);
      for (const NodeId node : path[0].op == nullptr ? of_any_op : nodes_by_op[path[0].op]) {
        root = node;
        if (farthest.first == SIZE_MAX || !matcher.search(rule.plan, evaluator.handle(node), {}, [] { return true; })) {
          continue;
        }
        farthest.first = SIZE_MAX;
        misses[i] = {describe(graph, node), "matches, but the replacement is what is there already",
                     rule.span.location()};
      }
    }
  }
  return misses;
}

}  // namespace rw
