// What the format needs to know of an op: a node states neither how many results it has, nor their types and names.
#pragma once

#include <absl/container/inlined_vector.h>

#include <map>

#include "engine/graph/datum.h"

namespace rw::tf {

struct Argument {
  std::string_view name;
  std::string_view type_attribute;
  int64_t code = 0;  // its type, or the default of that attribute
  std::string_view count_attribute;
  int64_t count = 0;  // that one's default
  std::string_view list_attribute;

  bool is_list() const { return !count_attribute.empty() || !list_attribute.empty(); }
};

struct Signature {
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  std::vector<std::string_view> shape_attributes;
  bool is_stateful = false;
};

// One operand or result.
struct Port {
  const Argument* argument;
  uint32_t index;  // within the argument
  int64_t code;
};
using Ports = absl::InlinedVector<Port, 4>;

// Throws FormatError for a count that makes no sense. With `total`, one list takes what the others leave.
Ports ports_of(std::span<const Argument> arguments, std::span<const Attribute> attributes,
               std::optional<size_t> total = {});

class Signatures {
 public:
  // An OpDef that a file holds, of a function or of an op that is not built in.
  void add(std::string_view definition);
  // Null if nothing tells.
  const Signature* find(std::string_view op);
  static bool is_built_in(std::string_view op) { return !line_of(op).empty(); }

 private:
  static std::string_view line_of(std::string_view op);

  std::map<std::string_view, std::optional<Signature>> known_;
};

}  // namespace rw::tf
