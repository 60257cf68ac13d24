#include "engine/eval/external.h"

#include "engine/graph/exchange.h"
#include "engine/tensor/elements.h"

namespace rw {

namespace {

// Like the built-in functions, it sees a constant by its real values, and so its result is quantized as theirs is.
Datum as_argument(Evaluator& evaluator, Datum datum) {
  if (datum.is(Datum::Kind::List)) {
    return evaluator.arena.list_of(datum.list(), [&](const Datum& item) { return as_argument(evaluator, item); });
  }
  if (datum.is(Datum::Kind::Value) && evaluator.stored_constant(datum.value()) != ValueId::None) {
    datum = evaluator.known_value(datum.value());
  }
  const bool is_quantized = datum.is(Datum::Kind::Tensor) && datum.tensor->quantization;
  return is_quantized ? evaluator.keep(cast(*datum.tensor, DType::F32)) : datum;
}

}  // namespace

Datum call_external(Evaluator& evaluator, const Def& def, std::span<const Datum> arguments) {
  if (def.supplied == nullptr) {
    throw Misuse(fmt::format("`{}` is an extern def, and this program does not supply it", def.name));
  }
  ++evaluator.close_looks;
  rewrite::List plain;
  for (const Datum& argument : arguments) {
    if (argument.is_unknown()) return argument;
    plain.push_back(exported(evaluator.graph, as_argument(evaluator, argument), evaluator.owner));
  }
  const rewrite::Data result = def.supplied->run(plain);
  try {
    return imported(evaluator.arena, result, [&](Tensor tensor) { return evaluator.keep(std::move(tensor)); });
  } catch (const Undefined& cause) {
    throw Misuse(fmt::format("`{}` gave what no rule can take: {}", def.name, cause.what()));
  }
}

}  // namespace rw
