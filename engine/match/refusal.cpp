// What each of the rewriter's refusals asks for, and how to meet it.
#include <re2/re2.h>

#include "engine/match/mismatch.h"

namespace rw {
namespace {

struct Advice {
  std::string_view phrase;  // of the reason
  std::string_view title;
  std::string_view expected;
  std::string_view edit;
};

constexpr std::string_view kDropped = "refused, since nothing is dropped unseen";
constexpr std::string_view kTypes = "refused, since types must hold";
constexpr std::string_view kWork = "refused, since no work is duplicated";
constexpr std::string_view kInterface = "refused, since the interface must hold";
constexpr std::string_view kEffects = "refused, since effects must hold";
constexpr std::string_view kOpset = "refused, since the model's opset must state it";
constexpr std::string_view kUnmade = "refused, since the replacement cannot be made";

// The first that fits counts.
constexpr auto kAdvice = std::to_array<Advice>({
    {"is given as both", kDropped, "one value for each attribute", "name it in the pattern, as in `name=_`"},
    {"it has no attribute", kDropped, "a place on the new op for each attribute that is passed on",
     "name it in the pattern, or do not pass `**attrs` on"},
    {"would be done twice", kWork, "inner values that only the match uses", "mark the rule [shared]"},
    {"but its replacement is", kTypes, "a replacement of the type that it replaces",
     "convert or reshape the result, or pass on the attributes that shape it"},
    {"the type of its result is not known", kTypes, "a type for each new value",
     "state it in a `replace` block, as in `t: like(x) = ...`"},
    {"the quantization of its result is not known", kTypes, "a scale for each new quantized value",
     "state it in a `replace` block, as in `t: like(x, range=[0, 6]) = ...`"},
    {"the value is ", kTypes, "a value of the type that is stated", "state the type that is found, or convert to it"},
    {"` is absent", kTypes, "each operand that the op needs", "give a fallback, as in `b ?? 0`"},
    {"its operand `", kTypes, "operands of the types that the op takes", "convert the operand, or use another op"},
    {"does not fit", kTypes, "numbers that their type can hold", "use a number that fits, or a wider type"},
    {"is part of the interface", kInterface, "the same names of inputs and outputs",
     "match its Input or Output, and give the new one `name=`"},
    {"needs `name=`", kInterface, "a name for each further input and output", "add `name=`"},
    {"the interface already has", kInterface, "a name that is free", "choose another name"},
    {"is still used elsewhere", kInterface, "no other use of an input that goes",
     "assign to the input in a `replace` block, which redirects all its uses"},
    {"shape of the new Input", kInterface, "a shape for each input", "state it, as in `x: f32[1, 8] = Input()`"},
    {"no output left", kInterface, "at least one output", "keep an output, or add one first with `run expose`"},
    {"a body cannot gain", kInterface, "the same inputs and outputs of a body", "match the op that holds the body"},
    {"would need", kInterface, "one name for each value", "leave an op between the two"},
    {"makes a cycle", kEffects, "a replacement that reads only what comes before",
     "build it from the operands of the match, not from what depends on the replaced value"},
    {"a random op would be copied", kEffects, "each random op at most once",
     "name its result in the pattern, as in `r := ...`, and use that"},
    {"another result each time", kEffects, "a node of its own for each draw or reading", "leave these ops apart"},
    {"writes state", kEffects, "each write exactly once", "keep the op, or make one that writes the same state"},
    {"touches state", kEffects, "reads and writes in their order", "leave the ops that touch state out of the pattern"},
    {"both before and after", kEffects, "an order that keeps the control edges", "rewrite the ops one at a time"},
    {"same branch or loop", kEffects, "a replacement that runs when the match did",
     "let it read a value from inside the branch or loop"},
    {"a variable changes in place", kEffects, "a value that does not change", "put `run freeze` before the rule"},
    {"opset", kOpset, "ops that the opset has", "put `run opset(N)` before the rule, or use an older op"},
    {"not known", kUnmade, "all that it computes with to be known",
     "give the inputs fixed shapes with --shape, or build it from ops"},
    {"dynamic", kUnmade, "all that it computes with to be known",
     "give the inputs fixed shapes with --shape, or build it from ops"},
    {"cannot replace", kUnmade, "one value for each that is replaced", "give as many values as the match has"},
    {"cannot be assigned", kUnmade, "one value for each name", "write as many names as there are values"},
    {"nothing is given", kUnmade, "a value for each that is replaced", "give a fallback, as in `b ?? x`"},
    {"", kUnmade, "ops that meet their definitions, and constants that can be computed",
     "mend the marked part, or leave these nodes out with `where`"},
});

}  // namespace

Mismatch diagnose_refusal(std::string_view reason, Span span) {
  static const RE2 kQuotedName(R"("(\\.|[^"\\])*")");
  static const RE2 kOwnAdvice(R"(; [^"]*$)");
  std::string words(reason);
  RE2::GlobalReplace(&words, kQuotedName, "");
  const Advice& advice =
      *std::ranges::find_if(kAdvice, [&](const Advice& a) { return words.find(a.phrase) != std::string::npos; });
  std::string found(reason);
  if (!advice.phrase.empty()) RE2::Replace(&found, kOwnAdvice, "");
  return {span, advice.title, std::string(advice.expected), found, std::string(advice.edit)};
}

}  // namespace rw
