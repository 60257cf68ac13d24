// The built-in functions.
#pragma once

#include "engine/eval/evaluator.h"

namespace rw {

// One datum for each parameter: none for one that is left out, and a List for `*rest`.
using Arguments = std::span<const Datum>;

struct Function {
  enum class Needs : uint8_t {
    Anything,  // it sees unknowns itself
    Known,     // an unknown argument is its result
    Numbers,   // likewise, and it reads what its first argument holds, so that must be `const`
  };

  std::string_view name;
  std::string_view parameters;  // as in "a axis? *rest"
  Needs needs;
  Datum (*run)(Evaluator&, Arguments);
};

std::span<const Function> array_functions();
std::span<const Function> list_functions();
std::span<const Function> type_functions();

inline std::array<std::span<const Function>, 3> all_functions() {
  return {array_functions(), list_functions(), type_functions()};
}

inline Datum call(Evaluator& evaluator, const Function& function, Arguments arguments) {
  for (const Datum& argument : arguments) {
    if (argument.is_unknown() && function.needs != Function::Needs::Anything) return argument;
  }
  return function.run(evaluator, arguments);
}

}  // namespace rw
