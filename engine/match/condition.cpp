// Why a condition does not hold: the values of the parts that decided it.
#include <fmt/ranges.h>
#include <re2/re2.h>

#include "dsl/text.h"
#include "engine/compile/expression_compiler.h"
#include "engine/match/mismatch.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

using Kind = Code::Kind;

// A param is compiled to its value, so only its spelling tells it from a literal.
bool is_param(const Code& code) {
  const std::string_view text = code.span.text();
  if (code.is(Kind::Def)) return text == code.def->name;
  static const RE2 kVariable(R"([a-z_]\w*)");
  return code.is(Kind::Constant) && RE2::FullMatch(std::string(text), kVariable) && !constant_named(text);
}

// It evaluates only what the condition itself did, since one part may be the guard of another.
class Parts {
 public:
  explicit Parts(Evaluator& evaluator) : evaluator_(evaluator) {}

  void add_parts_of(const Code& code) {
    switch (code.kind) {
      case Kind::And:
      case Kind::Or: return add_sides(code);
      case Kind::Conditional: {
        const Datum condition = evaluator_.test(code.args[1]);
        add(code.args[1]);
        if (!condition.is_unknown()) add(code.args[condition.is_true() ? 0 : 2]);
        return;
      }
      case Kind::Def: return add_call(code);
      case Kind::Is: return add_origin(code.args[0]);
      case Kind::Comprehension: return add(code.args[1].args[1]);
      case Kind::Member:
      case Kind::Coalesce: return;
      case Kind::Index: return add(code.args[0]);
      default:
        for (const Code& argument : code.args) add(argument);
    }
  }

  void add(const Code& code) {
    constexpr size_t kMostParts = 6;
    if (values.size() >= kMostParts || code.span.source == nullptr) return;
    const bool is_set = is_param(code);
    if (code.is(Kind::Constant) && !is_set) return;
    const bool is_plain = code.is(Kind::And) || code.is(Kind::Or) || code.is(Kind::Not) || code.is(Kind::Equal) ||
                          code.is(Kind::In) || code.is(Kind::Star) || code.is(Kind::List) ||
                          (code.is(Kind::Binary) && is_comparison(code.op));
    if (!is_plain) {
      const Datum value = evaluator_.evaluate(code);
      add_once(values, fmt::format("{} is {}", quoted_source(code.span),
                                   value.is_unknown() ? "not known" : shown(evaluator_, value)));
    }
    if (is_set) return add_once(params, std::string(code.span.text()));
    add_parts_of(code);
  }

  std::vector<std::string> values;
  std::vector<std::string> params;

 private:
  static void add_once(std::vector<std::string>& texts, std::string text) {
    if (std::ranges::count(texts, text) == 0) texts.push_back(std::move(text));
  }

  void add_origin(const Code& code) {
    const Datum value = evaluator_.evaluate(code);
    const NodeId node = value.is(Datum::Kind::Value) ? evaluator_.graph[value.value()].producer : NodeId::None;
    if (node == NodeId::None) return add(code);
    add_once(values, fmt::format("{} is from {}", quoted_source(code.span), describe(evaluator_.graph, node)));
  }

  // Where one side decides, only that.
  void add_sides(const Code& code) {
    const auto decides = [&](const Code& side) {
      const Datum truth = evaluator_.test(side);
      return truth.is_unknown() || truth.is_true() == code.is(Kind::Or);
    };
    const auto decisive = std::ranges::find_if(code.args, decides);
    if (decisive != code.args.end()) return add(*decisive);
    for (const Code& side : code.args) add(side);
  }

  // A def that gives a truth is a condition by another name, so its body says more than its arguments.
  void add_call(const Code& call) {
    constexpr int kMostCalls = 3;
    if (call.def->external || calls_ == kMostCalls || !evaluator_.evaluate(call).is(Datum::Kind::Bool)) {
      for (const Code& argument : call.args) add(argument);
      return;
    }
    std::vector<Datum> frame(call.def->frame_size);
    std::ranges::transform(call.args, frame.begin(), [&](const Code& code) { return evaluator_.evaluate(code); });
    const Scoped calls(calls_, calls_ + 1);
    const Scoped own_frame(evaluator_.frame, evaluator_.slots.size());
    evaluator_.slots.insert(evaluator_.slots.end(), frame.begin(), frame.end());
    add(call.def->body);
    evaluator_.slots.resize(evaluator_.frame);
  }

  Evaluator& evaluator_;
  int calls_ = 0;
};

}  // namespace

Mismatch diagnose_condition(Evaluator& evaluator, const Step& check) {
  const Code& code = *check.code;
  const std::string source = quoted_source(check.span);
  const Datum truth = evaluator.test(code);
  Parts parts(evaluator);
  parts.add(code);
  if (truth.is_unknown()) parts.values.push_back(printable(truth.text()));
  Mismatch result{.expected = source,
                  .found = parts.values.empty() ? "false" : fmt::format("{}", fmt::join(parts.values, "; "))};
  if (truth.is_fault()) {
    result.title = "a condition cannot be evaluated";
    result.edit = "mend it, or put a test and `or` before it for these nodes";
    result.sentence = fmt::format("cannot evaluate {}: {}", source, truth.text());
  } else if (truth.is_unknown()) {
    result.title = "a condition is undecided";
    result.edit = "give the inputs fixed shapes with --shape, or accept the unknown with `not known(...) or ...`";
    result.sentence = fmt::format("leaves {} undecided: {}", source, truth.text());
  } else {
    result.title = "a condition fails";
    result.edit = result.general_edit = "loosen the condition, or drop it";
    result.sentence = "fails " + source;
    if (!parts.params.empty()) {
      result.edit = fmt::format("change {} with --set, or loosen the condition", fmt::join(parts.params, " or "));
    } else if (code.is(Kind::Equal) && code.args[1].is(Kind::Constant)) {
      result.edit =
          fmt::format("compare with `{}`, or drop the condition", shown(evaluator, evaluator.evaluate(code.args[0])));
    }
  }
  return result;
}

}  // namespace rw
