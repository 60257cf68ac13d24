#include "engine/text/printer.h"

#include <absl/strings/ascii.h>
#include <fmt/ranges.h>

#include "dsl/text.h"
#include "engine/compile/expression_compiler.h"
#include "engine/eval/operators.h"
#include "engine/ops/op_frame.h"
#include "engine/text/notation.h"

namespace rw {

// Converters join the names of fused ops with `;` and nest them with `/`. The end of the first says the most.
std::string identifier_for(std::string_view name) {
  constexpr size_t kLongest = 28;
  name = name.substr(0, name.find(';'));
  while (name.size() > kLongest && name.find_first_of("/.") < name.size() - 1) {
    name.remove_prefix(name.find_first_of("/.") + 1);
  }
  std::string identifier;
  for (const char c : name.substr(name.size() - std::min(name.size(), 2 * kLongest))) {
    if (absl::ascii_isalnum(c)) {
      identifier += absl::ascii_tolower(c);
    } else if (!identifier.empty() && identifier.back() != '_') {
      identifier += '_';
    }
  }
  if (identifier.ends_with('_')) identifier.pop_back();
  if (identifier.empty() || absl::ascii_isdigit(identifier[0])) identifier.insert(0, "t");
  constexpr auto kReserved = std::to_array<std::string_view>(
      {"and", "or", "not", "in", "is", "if", "else", "for", "let", "return", "where", "custom"});
  const bool reserved = constant_named(identifier) || std::ranges::find(kReserved, identifier) != kReserved.end();
  return reserved ? identifier + "_" : identifier;
}

bool is_shown_in_full(const Value& value, const Tensor& constant) {
  constexpr int64_t kMostIntegers = 16;
  constexpr int64_t kMostFloats = 1;
  return value.storage == Value::Storage::Dense && !constant.quantization && is_number(constant.dtype) &&
         constant.cost() == 0 && constant.dtype != DType::U64 && constant.rank() <= 2 && constant.size() > 0 &&
         constant.size() <= (is_float(constant.dtype) ? kMostFloats : kMostIntegers);
}

std::string attribute_notation(Evaluator& evaluator, const OpDefinition& op, const Attribute& attribute) {
  const Datum& value = attribute.value;
  const AttributeDefinition* definition = op.find(attribute.name);
  const bool is_member = definition != nullptr && definition->type.enumeration != nullptr &&
                         value.is(Datum::Kind::String) &&
                         absl::ascii_isupper(value.text().empty() ? ' ' : value.text()[0]);
  if (is_member) return printable(value.text());
  const bool is_short = value.is(Datum::Kind::Tensor) && is_number(value.tensor->dtype) && value.tensor->size() == 1;
  return notation(evaluator.graph, is_short ? as_plain_data(evaluator, Datum::of(value.tensor)) : value);
}

void Printer::focus_on(ValueId value, int distance) {
  focused_ = true;
  // Backwards and forwards apart, or a shared constant would bring in the whole model.
  for (const bool forwards : {false, true}) {
    std::vector<ValueId> frontier = {value};
    absl::flat_hash_set<NodeId> seen;
    for (int step = 0; step < distance + (forwards ? 0 : 1) && !frontier.empty(); ++step) {
      std::vector<NodeId> nodes;
      for (const ValueId reached : std::exchange(frontier, {})) {
        for (UseId use = graph_[reached].first_use; forwards && use != UseId::None; use = graph_[use].next) {
          nodes.push_back(graph_[use].user);
        }
        if (!forwards && graph_[reached].producer != NodeId::None) nodes.push_back(graph_[reached].producer);
      }
      for (const NodeId node : nodes) {
        if (!seen.insert(node).second) continue;
        focus_.insert(node);
        for (const ValueId result : forwards ? graph_[node].results : IdRange<ValueId>()) frontier.push_back(result);
        for (const UseId use : forwards ? IdRange<UseId>() : graph_[node].operands) {
          if (graph_[use].value != ValueId::None) frontier.push_back(graph_[use].value);
        }
      }
    }
  }
}

const std::string& Printer::variable(ValueId value) {
  variables_.resize(graph_.value_ids().size());
  std::string& variable = variables_[value];
  if (!variable.empty()) return variable;
  const std::string stem = identifier_for(graph_[value].name);
  for (variable = stem; !last_suffix_.try_emplace(variable, 0).second;) {
    variable = fmt::format("{}_{}", stem, ++last_suffix_[stem]);
  }
  return variable;
}

std::string Printer::typed(ValueId value) {
  return fmt::format("{}: {}{}", variable(value), graph_[value].is_constant() ? "const " : "",
                     notation(graph_, graph_[value].type));
}

std::string Printer::operand(ValueId value) {
  if (value == ValueId::None) return "none";
  if (graph_[value].producer != NodeId::None) return variable(value);
  const bool in_full = graph_[value].is_constant() && is_shown_in_full(graph_[value], graph_.constant(value));
  return in_full ? notation(graph_, as_plain_data(evaluator_, Datum::of(value))) : typed(value);
}

// A comment with the names that the variables do not spell, for `--keep` and the like.
std::string Printer::real_names(IdRange<ValueId> values) {
  std::string comment;
  for (const ValueId value : values) {
    if (variable(value) != graph_[value].name) comment += (comment.empty() ? "  # " : ", ") + quote(graph_[value].name);
  }
  return comment;
}

std::string Printer::line(NodeId id) {
  evaluator_.reset(0);
  const Node& node = graph_[id];
  std::vector<std::string> results;
  for (const ValueId result : node.results) results.push_back(typed(result));
  std::vector<std::string> arguments;
  for (const Datum& value : evaluator_.view(id).operands) {
    arguments.push_back(operand(value.is_none() ? ValueId::None : value.value()));
  }
  OpFrame frame(evaluator_, id);
  for (const Attribute& attribute : frame.significant_attributes().attributes()) {
    arguments.push_back(printable(attribute.name) + "=" +
                        attribute_notation(evaluator_, frame.definition(), attribute));
  }
  return fmt::format("  {}{}{}({}){}\n", fmt::join(results, ", "), results.empty() ? "" : " = ",
                     op_notation(graph_.dialect(), graph_.op_name(id)), fmt::join(arguments, ", "),
                     real_names(node.results));
}

void Printer::print(ScopeId id) {
  const Scope& scope = graph_[id];
  bool any_shown = false;
  for (const NodeId node : graph_.nodes(id)) any_shown = any_shown || is_shown(node);
  if (!any_shown) return;

  // `Input()` stands only for the model's own inputs.
  std::vector<std::string> parameters;
  for (size_t i = 0; scope.kind != Scope::Kind::Entry && i < scope.inputs.size(); ++i) {
    parameters.push_back(typed(graph_.boundary_value(scope.inputs[i])));
  }
  write_(fmt::format("{}{} {{{}\n", notation(graph_, Datum::of(id)),
                     parameters.empty() ? "" : fmt::format("({})", fmt::join(parameters, ", ")),
                     scope.name.empty() ? "" : "  # " + quote(scope.name)));
  for (const NodeId input : parameters.empty() ? scope.inputs : std::span<const NodeId>()) {
    if (is_shown(input)) {
      write_(fmt::format("  {} = Input(){}\n", typed(graph_.boundary_value(input)), real_names(graph_[input].results)));
    }
  }
  for (const NodeId node : graph_.nodes(id)) {
    if (graph_[node].role == Node::Role::Compute && is_shown(node)) write_(line(node));
  }
  std::vector<std::string> outputs;
  for (const NodeId output : scope.outputs) {
    if (is_shown(output)) outputs.push_back(operand(graph_.boundary_value(output)));
  }
  write_(outputs.empty() ? "}\n" : fmt::format("  return {}\n}}\n", fmt::join(outputs, ", ")));
}

}  // namespace rw
