#include "engine/match/mismatch.h"

#include <absl/strings/ascii.h>
#include <fmt/ranges.h>

#include "dsl/text.h"
#include "engine/eval/operators.h"
#include "engine/ops/op_frame.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

using Kind = Step::Kind;

constexpr std::string_view kFixShapes = "give the inputs fixed shapes with --shape";

bool has_wanted_op(Evaluator& evaluator, const Step& producer, NodeId node) {
  if (node == NodeId::None) return false;
  return producer.ops.empty() ? evaluator.graph[node].role == Node::Role::Compute
                              : std::ranges::count(producer.ops, &evaluator.op_of(node)) > 0;
}

Reach reach_of(Evaluator& evaluator, const Matcher& matcher, const Plan& plan, const Step& step) {
  constexpr int kMostCalls = 8;  // deeper calls have bound more nodes, which then decides
  const bool is_halfway = step.kind == Kind::Producer &&
                          has_wanted_op(evaluator, step, node_behind(evaluator.graph, evaluator.slot(step.in)));
  Reach reach{2 * matcher.claims().size() + (is_halfway ? 1 : 0), 0};
  const Step* outer = &step;
  size_t frame = evaluator.frame;
  for (int calls = 0; frame != 0 && calls < kMostCalls; ++calls) {
    const auto* call =
        std::bit_cast<const Step*>(static_cast<intptr_t>(evaluator.slots[frame + Plan::kCaller].integer));
    reach.inner_step = std::exchange(outer, call) - call->callee->steps.data();
    frame = evaluator.slots[frame + Plan::kCallerFrame].integer;
  }
  if (frame == 0) reach.step = outer - plan.steps.data();
  return reach;
}

// Whether only a `|` stands between them.
bool are_alternatives(const Step& first, const Step& second) {
  if (first.kind != second.kind || first.span.source != second.span.source || first.span.end > second.span.begin) {
    return false;
  }
  const Span between{first.span.source, first.span.end, second.span.begin};
  return absl::StripAsciiWhitespace(std::string(between.text())) == "|";
}

// "3 operands", "1 to 3 operands", "at least 1 operand"
std::string count_range(const Step& step, std::string_view noun) {
  if (step.high == INT32_MAX) return "at least " + counted(step.low, noun);
  return (step.low == step.high ? "" : fmt::format("{} to ", step.low)) + counted(step.high, noun);
}

// Reads the slots of a step that has just failed.
class Diagnosis {
 public:
  // The step is the last of `alternatives`.
  Diagnosis(Evaluator& evaluator, std::span<const Step* const> alternatives, Datum root)
      : evaluator_(evaluator),
        graph_(evaluator.graph),
        alternatives_(alternatives),
        step_(*alternatives.back()),
        span_{step_.span.source, alternatives[0]->span.begin, step_.span.end},
        source_(quoted_source(span_)),
        in_(step_.in == kNoSlot ? Datum() : evaluator.slot(step_.in)),
        root_(node_behind(graph_, root)) {}

  Mismatch mismatch() {
    Mismatch result = of_step();
    result.span = span_;
    return result;
  }

 private:
  Mismatch of_step() {
    switch (step_.kind) {
      case Kind::Producer: return of_producer();
      case Kind::User: return no_other_reader(source_, shown(evaluator_, in_) + " has no reader");
      case Kind::Attribute: return missing_attribute();
      case Kind::NoOtherAttributes: return unnamed_attributes();
      case Kind::Constant: return no_constant("drop `const`");
      case Kind::Unify: return two_values();
      case Kind::Check: return diagnose_condition(evaluator_, step_);
      case Kind::Operand:
      case Kind::Item:
      case Kind::Present: return absent_operand("lacks the operand " + source_);
      case Kind::Length: return other_length();
      case Kind::LoopNext: return other_list();
      case Kind::Equals:
      case Kind::Approximates:
      case Kind::AsList: {
        Mismatch result = other_literal();
        result.sentence =
            fmt::format("has {}{} where the pattern has {}",
                        step_.names.empty() ? "" : std::string(step_.names[0]) + "=", shown(evaluator_, in_), source_);
        return result;
      }
      default:
        return {.title = "a part cannot be worked out",
                .expected = "a value for " + source_,
                .found = in_.is_none() ? "none" : origin(in_),
                .edit = "test what it needs in a `where` before it",
                .sentence = "has nothing that matches " + source_};
    }
  }

  // `"gap", from ABS`
  std::string origin(const Datum& value) {
    if (value.is(Datum::Kind::Value) && graph_[value.value()].is_constant()) {
      return "the constant " + shown(evaluator_, value);
    }
    const NodeId node = node_behind(graph_, value);
    if (node == NodeId::None || value.is(Datum::Kind::Node)) return notation(graph_, value);
    const bool is_input = graph_[node].role == Node::Role::Input;
    return notation(graph_, value) +
           (is_input ? ", an input" : ", from " + op_notation(graph_.dialect(), graph_.op_name(node)));
  }

  std::string on(NodeId node) const { return node == root_ ? "" : " on " + describe(graph_, node); }

  Mismatch of_producer() {
    if (in_.is_none()) return absent_operand("lacks an operand that the pattern needs");
    const NodeId node = node_behind(graph_, in_);
    if (!has_wanted_op(evaluator_, step_, node)) return other_op(node);
    const std::string name = describe(graph_, node);
    if (graph_[node].role != Node::Role::Compute && graph_[graph_[node].scope].kind != Scope::Kind::Entry) {
      return {.title = "the boundary is a body's",
              .expected = "an input or an output of the model",
              .found = "one of a body" + on(node),
              .edit = "match the op that holds the body, or take the value by a plain name",
              .sentence = "lies in a body, whose boundary is not the model's"};
    }
    if (graph_[node].scope != evaluator_.scope) {
      return {.title = "an op lies in another graph",
              .expected = "all ops of the pattern in one graph",
              .found = name + " in another",
              .edit = "take the value by a plain name, or inline the body first",
              .sentence = name + " lies in another graph"};
    }
    const auto count = static_cast<int64_t>(present_operand_count(graph_, node));
    if (count < step_.low || count > step_.high) return other_operand_count(node, count);
    const IdRange<ValueId> results = graph_[node].results;
    for (size_t i = 1; i < results.size() && !step_.any_result; ++i) {
      if (graph_[results[i]].use_count == 0) continue;
      return {.title = "other results are in use",
              .expected = "only the first result in use",
              .found = fmt::format("{} is used{}", notation(graph_, Datum::of(results[i])), on(node)),
              .edit = "name all results in a `match` block, as in `*ys = ...`",
              .sentence = name + " has other results in use; name them, as in `*ys = ...`"};
    }
    const std::string sentence = name + " is already another part of the pattern";
    if (is_found_by_reading()) return no_other_reader(source_, "no other than " + name, sentence);
    return {.title = "two ops of the pattern are one node",
            .expected = "a node of its own for " + source_,
            .found = name + " again",
            .edit = "name it once with `t := ...`, and write `t` here",
            .sentence = sentence};
  }

  bool is_found_by_reading() const {
    // Every plan starts at its subject, so a step that reads another slot has one before it.
    return step_.in != 0 && (&step_)[-1].kind == Kind::User;
  }

  static Mismatch no_other_reader(const std::string& source, std::string found, std::string sentence = {}) {
    return {.title = "a line of `match` has no node",
            .expected = "a node for " + source,
            .found = std::move(found),
            .edit = "drop this line, or give the case without it a rule of its own",
            .sentence = sentence.empty() ? "has nothing that matches " + source : std::move(sentence)};
  }

  Mismatch other_op(NodeId node) {
    std::vector<std::string> ops;
    std::vector<std::string> phrases;
    for (const Step* alternative : alternatives_) {
      for (const Op* op : alternative->ops) {
        ops.push_back(op_notation(graph_.dialect(), op->name()));
        phrases.push_back(op->is(Trait::Input)    ? "a graph input"
                          : op->is(Trait::Output) ? "a graph output"
                                                  : "from " + ops.back());
      }
    }
    const bool computes = node != NodeId::None && graph_[node].role == Node::Role::Compute;
    const std::string op = computes ? op_notation(graph_.dialect(), graph_.op_name(node)) : "";
    const bool names_op = computes && !step_.ops.empty() && !step_.ops[0]->is_boundary();
    std::string sentence =
        fmt::format("reads {}, which is {}not {}", notation(graph_, in_), names_op ? "from " + op + ", " : "",
                    phrases.empty() ? "made by an op" : fmt::format("{}", fmt::join(phrases, " or ")));
    if (is_found_by_reading()) {
      return no_other_reader(source_, "only other ops, such as " + describe_root(graph_, in_), std::move(sentence));
    }

    Mismatch result{.title = "another op is there",
                    .expected = ops.empty() ? "an op" : fmt::format("{}", fmt::join(ops, " or ")),
                    .found = origin(in_),
                    .general_edit = "allow the other ops with `|`, or take any value by a plain name",
                    .sentence = std::move(sentence)};
    result.is_one_op_away = computes && !graph_[node].operands.empty() &&
                            has_wanted_op(evaluator_, step_, node_behind(graph_, Datum::of(graph_.operand(node, 0))));
    if (result.is_one_op_away) {
      result.title = "an op stands in between";
      result.edit = fmt::format("let it through, as in `{}?({}{}{})`", op, source_.substr(1, source_.size() - 2),
                                present_operand_count(graph_, node) > 1 ? ", *_" : "",
                                OpFrame(evaluator_, node).significant_attributes().size > 0 ? ", **_" : "");
      result.general_edit = "let it through with an optional op, as in `Op?(...)`";
    } else {
      result.edit = names_op ? fmt::format("write {0}, or allow both with `({1} | {0})`", op, fmt::join(ops, " | "))
                             : "take any value here by a plain name";
    }
    return result;
  }

  Mismatch other_operand_count(NodeId node, int64_t count) {
    const bool has_more = count > step_.high;
    const OperandDefinition* next = evaluator_.op_of(node).definition().operand_at(step_.high, count);
    const bool names_one = count - 1 == step_.high && next != nullptr && !next->variadic;
    return {.title = has_more ? "an operand is not named" : "there are too few operands",
            .expected = count_range(step_, "operand"),
            .found = counted(count, "operand") + on(node),
            .edit = !has_more   ? fmt::format("mark the operands after the first {} as optional with `?`", count)
                    : names_one ? fmt::format("add the operand `{}{}`", next->name, next->optional ? "?" : "")
                                : "add `*rest` after the operands",
            .general_edit = has_more ? "add `*rest` after the operands" : "mark the last operands as optional with `?`",
            .sentence = fmt::format("{} has {}, and the pattern names {}", describe(graph_, node),
                                    counted(count, "operand"), has_more ? step_.high : step_.low)};
  }

  Mismatch absent_operand(std::string sentence) const {
    return {.title = "an operand is absent",
            .expected = "an operand for " + source_,
            .found = "none",
            .edit = "mark it as optional with `?`",
            .sentence = std::move(sentence)};
  }

  Mismatch missing_attribute() const {
    return {.title = "the op lacks an attribute",
            .expected = fmt::format("an attribute `{}`", step_.names[0]),
            .found = "none" + on(in_.node()),
            .edit = "drop " + source_,
            .sentence = fmt::format("{} has no attribute `{}`", describe(graph_, in_.node()), step_.names[0])};
  }

  Mismatch unnamed_attributes() {
    std::vector<std::string> names;
    std::vector<std::string> settings;
    const Datum significant = OpFrame(evaluator_, in_.node()).significant_attributes();
    for (const Attribute& attribute : significant.attributes()) {
      if (std::ranges::count(step_.names, attribute.name) > 0) continue;
      names.push_back(printable(attribute.name));
      settings.push_back(names.back() + "=" + shown(evaluator_, attribute.value));
    }
    return {.title = "an attribute is not named",
            .expected = "the default of each attribute that is not named",
            .found = fmt::format("{}{}", fmt::join(settings, ", "), on(in_.node())),
            .edit = fmt::format("name {}, or add **attrs", fmt::join(names, ", ")),
            .general_edit = "add **attrs",
            .sentence =
                fmt::format("{} has {}; name {}, or add **attrs", describe(graph_, in_.node()), settings[0], names[0])};
  }

  Mismatch no_constant(const std::string& edit) {
    const bool is_value = in_.is(Datum::Kind::Value);
    const std::string_view pass = is_value && graph_[in_.value()].storage == Value::Storage::Default ? "freeze"
                                  : is_value && !evaluator_.known_value(in_.value()).is_unknown()    ? "fold"
                                                                                                     : "";
    const bool is_missing =
        is_value &&
        (graph_[in_.value()].storage == Value::Storage::Missing ||
         (graph_[in_.value()].storage == Value::Storage::None && graph_[in_.value()].producer == NodeId::None));
    return {.title = "a value is not a constant",
            .expected = "a constant",
            .found = origin(in_),
            .edit = !pass.empty() ? fmt::format("put `run {}` before the rule, which makes it one", pass)
                    : is_missing  ? "the model lacks its weights; name them with --weights"
                                  : edit,
            .general_edit = edit,
            .sentence = fmt::format("reads {}, which is not a constant", notation(graph_, in_))};
  }

  bool are_twins(const Datum& a, const Datum& b) const {
    const NodeId first = node_behind(graph_, a);
    const NodeId second = node_behind(graph_, b);
    if (first == NodeId::None || second == NodeId::None || first == second) return false;
    const Node& one = graph_[first];
    const Node& other = graph_[second];
    return one.role == Node::Role::Compute && one.op == other.op && one.attributes == other.attributes &&
           graph_.operands_of(first) == graph_.operands_of(second);
  }

  Mismatch two_values() {
    const Datum bound = evaluator_.slot(step_.out);
    const bool is_open = same(evaluator_, bound, in_).is_unknown();
    return {
        .title = is_open ? "two values are not known to be equal" : "one name has two values",
        .expected = "the same wherever " + source_ + " stands",
        .found = fmt::format("{} here, and {} before", shown(evaluator_, in_), shown(evaluator_, bound)),
        .edit = is_open                 ? fmt::format("{}, or use another name here", kFixShapes)
                : are_twins(bound, in_) ? "put `run cse` before the rule, which merges their ops"
                                        : "use another name here",
        .general_edit = "use another name here",
        .sentence = fmt::format("has {} where {} is {}", shown(evaluator_, in_), source_, shown(evaluator_, bound))};
  }

  Mismatch other_length() {
    return {.title = "a list has another length",
            .expected = count_range(step_, "item"),
            .found = fmt::format("{}: {}", counted(in_.size, "item"), shown(evaluator_, in_)),
            .edit = fmt::format("write {}, or let `*_` stand for some", counted(in_.size, "item")),
            .general_edit = "let `*_` stand for some items",
            .sentence = fmt::format("has {}, which does not fit {}", shown(evaluator_, in_), source_)};
  }

  Mismatch other_list() {
    Datum bound;
    for (const LoopVariable& variable : step_.loop) {
      const Datum list = evaluator_.slot(variable.list);
      if (!list.is(Datum::Kind::Unbound) && list.size != in_.size) bound = list;
    }
    return {.title = "two lists differ in length",
            .expected = "one item for each of the list after `in`",
            .found = fmt::format("{} for {}", counted(in_.size, "item"), shown(evaluator_, bound)),
            .edit = "match a part of the longer list, as in `*before, ..., *after`",
            .sentence = "has nothing that matches " + source_};
  }

  Mismatch other_literal() {
    if (in_.is_unknown() || in_.is(Datum::Kind::Symbol)) {
      return {.title = "too little is known",
              .expected = source_,
              .found = in_.is_unknown() ? printable(in_.text()) : "the dynamic dimension " + shown(evaluator_, in_),
              .edit = fmt::format("{}, or write `_` here", kFixShapes)};
    }
    const std::string_view name = step_.names.empty() ? "" : step_.names[0];
    if (name == "quantized") {
      return {.title = "a value is not quantized",
              .expected = source_,
              .found = "no scale",
              .edit = "write the element type alone"};
    }
    const Datum wanted = step_.code == nullptr ? Datum() : evaluator_.evaluate(*step_.code);
    if (in_.is(Datum::Kind::Value) && step_.code != nullptr && wanted.is_none()) {
      return {.title = "an operand is there", .expected = "none", .found = origin(in_), .edit = "write `_?` here"};
    }
    if (in_.is(Datum::Kind::Value) && evaluator_.stored_constant(in_.value()) == ValueId::None) {
      return no_constant("take any value here by a plain name");
    }
    if (in_.is(Datum::Kind::Value) && wanted.is_number() && equal(evaluator_, in_, wanted).is_true()) {
      return {.title = "a constant may broadcast the other operand",
              .expected = source_ + ", in a shape that the other operand covers",
              .found = notation(graph_, graph_[in_.value()].type),
              .edit = fmt::format("write `c: const` here, and add `where c == {}`", shown(evaluator_, wanted))};
    }
    const std::string found = shown(evaluator_, in_);
    const bool is_literal = !found.ends_with("...]") && !(in_.is(Datum::Kind::Value) && found.starts_with('"'));
    const bool is_close = in_.is(Datum::Kind::Value) && step_.kind == Kind::Equals && wanted.is(Datum::Kind::Float) &&
                          is_literal && approximately(evaluator_, in_, wanted).is_true();
    const std::string general = "write `_` or a name, which match any";
    const bool is_attribute = !name.empty() && name != "dtype" && name != "a dimension";
    return {.title = name.empty()            ? "a constant differs"
                     : name == "dtype"       ? "the element type differs"
                     : name == "a dimension" ? "a dimension differs"
                                             : "an attribute differs",
            .expected = source_,
            .found = is_attribute                                ? fmt::format("{}={}", name, found)
                     : is_literal || !in_.is(Datum::Kind::Value) ? found
                                                                 : origin(in_),
            .edit = is_close     ? fmt::format("write `approx({})`", printable(step_.span.text()))
                    : is_literal ? fmt::format("write `{}`, or `_` to match any", found)
                                 : general,
            .general_edit = general};
  }

  Evaluator& evaluator_;
  const Graph& graph_;
  std::span<const Step* const> alternatives_;
  const Step& step_;
  Span span_;
  std::string source_;
  Datum in_;
  NodeId root_;
};

}  // namespace

std::string shown(Evaluator& evaluator, const Datum& datum) {
  constexpr int64_t kShort = 8;
  const Graph& graph = evaluator.graph;
  if (datum.is(Datum::Kind::List) && datum.size > kShort) {
    const std::string start = notation(graph, Datum::of(datum.list().first(kShort)));
    return start.substr(0, start.size() - 1) + ", ...]";
  }
  const ValueId stored = datum.is(Datum::Kind::Value) ? evaluator.stored_constant(datum.value()) : ValueId::None;
  const Tensor* constant = stored != ValueId::None         ? &graph.constant(stored)
                           : datum.is(Datum::Kind::Tensor) ? datum.tensor
                                                           : nullptr;
  const bool is_readable = constant != nullptr && is_number(constant->dtype) && constant->size() <= kShort &&
                           !(constant->quantization && constant->quantization->opaque != 0);
  return notation(graph, is_readable ? as_plain_data(evaluator, datum) : datum);
}

std::string quoted_source(const Span& span) {
  const std::string_view text = span.text();
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  return fmt::format("`{}{}`", printable(line), line.size() < text.size() ? " ..." : "");
}

std::optional<Failure> farthest_failure(Evaluator& evaluator, Matcher& matcher, const Rule& rule, Datum root) {
  Failure farthest;
  uint64_t count = 0;
  const Scoped watching(matcher.on_failure, std::function([&](const Step& step) {
                          const Failure failure{reach_of(evaluator, matcher, rule.plan, step), step.kind, count++};
                          if (failure.reach > farthest.reach) farthest = failure;
                        }));
  return matcher.search(rule.plan, root, {}, [] { return true; }) ? std::nullopt : std::optional(farthest);
}

Mismatch diagnose(Evaluator& evaluator, Matcher& matcher, const Rule& rule, Datum root, const Failure& failure) {
  // What stands if the step cannot be looked into, or if an extern function answers otherwise this time.
  Mismatch mismatch{.span = rule.span,
                    .title = "the pattern does not match",
                    .expected = "a match",
                    .found = "none",
                    .edit = "try its parts with `rewrite find`",
                    .sentence = "does not match"};
  uint64_t count = 0;
  std::vector<const Step*> alternatives;
  const Scoped watching(matcher.on_failure, std::function([&](const Step& step) {
                          if (!alternatives.empty() && !are_alternatives(*alternatives.back(), step)) {
                            alternatives.clear();
                          }
                          alternatives.push_back(&step);
                          if (count++ != failure.ordinal) return;
                          try {
                            mismatch = Diagnosis(evaluator, alternatives, root).mismatch();
                          } catch (const std::runtime_error& cause) {
                            mismatch.span = step.span;
                            mismatch.found = printable(cause.what());
                          }
                        }));
  matcher.search(rule.plan, root, {}, [] { return true; });
  return mismatch;
}

}  // namespace rw
