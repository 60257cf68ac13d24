// The variables in scope while one frame's code is compiled.
#pragma once

#include <fmt/format.h>

#include "dsl/error.h"
#include "dsl/syntax.h"
#include "engine/eval/code.h"

namespace rw {

// What a variable is known to hold, so that mistakes show at compile time.
enum class Nature : uint8_t {
  Any,
  Value,   // of the graph, and not declared const
  Values,  // a list of those
  Const,
  Attribute,
  Attributes,
  Op,
};

struct Variable {
  std::string_view name;
  Slot slot = kNoSlot;
  Nature nature = Nature::Any;
  Slot matched = kNoSlot;  // where a pattern bound this name, which assigning to it then redirects
};

class Variables {
 public:
  Variable* find(std::string_view name) {
    const auto found =
        std::find_if(visible.rbegin(), visible.rend(), [&](const Variable& v) { return v.name == name; });
    return found == visible.rend() ? nullptr : &*found;
  }

  // It hides any earlier one of that name.
  Variable& declare(const Syntax& name, Nature nature = Nature::Any) {
    if (!name.is(Syntax::Kind::Name)) throw Error(name.span, "expected a name");
    if (name.text()[0] >= 'A' && name.text()[0] <= 'Z') {
      throw Error(name.span, "a capitalised name is an op; variables start in lower case");
    }
    return visible.emplace_back(Variable{name.text(), temporary(), nature});
  }

  Variable& declare_once(const Syntax& name) {
    if (name.text() != "_" && find(name.text()) != nullptr) {
      throw Error(name.span, fmt::format("`{}` is named twice", name.text()));
    }
    return declare(name);
  }

  Slot temporary() { return frame_size_++; }
  Slot frame_size() const { return frame_size_; }

  std::vector<Variable> visible;

 private:
  Slot frame_size_ = 0;
};

}  // namespace rw
