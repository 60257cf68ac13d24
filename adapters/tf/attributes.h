// A node's attributes, to and from their messages.
#pragma once

#include <deque>
#include <map>

#include "adapters/tf/tensors.h"
#include "engine/graph/datum.h"

namespace rw::tf {

// It only caches what inference gives, so rules do not see it.
constexpr std::string_view kOutputShapes = "_output_shapes";
constexpr std::string_view kDevice = "_device";
// On a Placeholder that stands for a tensor whose name no node can have.
constexpr std::string_view kTensorName = "_tensor_name";

// Loops, tables and queues are known by name across a whole graph. An empty name shares nothing.
inline bool is_global_name(const Attribute& attribute) {
  return (attribute.name == "frame_name" || attribute.name == "shared_name") &&
         attribute.value.is(Datum::Kind::String) && attribute.value.size > 0;
}

// An element type. Those that the engine lacks are numbers.
Datum type_datum(int64_t code);
int64_t code_in(const Datum& type);

class AttributeReader {
 public:
  explicit AttributeReader(const std::map<std::string_view, ScopeId>& functions) : functions_(functions) {}

  // What it gives lives until `clear`.
  Attribute read(std::string_view name, std::string_view proto);
  void clear();

  // Attributes that name functions in a way that the graph cannot show.
  std::vector<std::string_view> opaque;

 private:
  bool read_items(const Field& field, bool in_list, std::vector<Datum>& items);

  const std::map<std::string_view, ScopeId>& functions_;
  Arena arena_;
  std::deque<Tensor> tensors_;
};

// Throws Undefined for what TensorFlow cannot store.
Message write_attribute(const Datum& value, bool is_shape, const std::function<std::string_view(ScopeId)>& name_of);

}  // namespace rw::tf
