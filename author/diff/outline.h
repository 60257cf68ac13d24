// All that is compared of a model: its ops in the form that rules see, as plain data that outlasts that form. Scopes
// and variables are vertices too, so that one walk along links covers nested graphs, functions and state.
#pragma once

#include <absl/container/inlined_vector.h>

#include "adapters/adapter.h"
#include "author/diff/key.h"
#include "engine/text/notation.h"

namespace rw::diff {

// A node's vertex has the number of the node.
enum class VertexId : uint32_t { None = UINT32_MAX };

// An attribute.
struct Setting {
  std::string name;
  std::string text;
  Key key = 0;  // of the value, whatever its spelling; all graphs have one
  bool is_default = false;
  bool is_literal = true;  // the text states all of it
};

struct Operand {
  ValueId value = ValueId::None;
  Key content = 0;  // of a constant, with axes counted from 0
};

struct Link {
  // Past the places of operands. The links of one port have no order.
  enum Port : uint32_t { kControl = 1U << 31, kInputs, kDeadEnds, kOutputs, kFirstBody };

  VertexId to;
  uint32_t port;
  uint32_t result = 0;

  bool is_operand() const { return port < kControl; }
};

// What two vertices may have in common, from the least to the most.
struct Keys {
  Key op = 0;
  Key head = 0;   // the op and its attributes
  Key core = 0;   // the op and its weights, or its name in the interface; 0 if it has neither
  Key label = 0;  // the head and all constants
  Key typed = 0;  // the label and the types of the results
  Key below = 0;  // the labels of all that it depends on
  Key above = 0;  // those of all that depends on it
  Key whole = 0;  // its place in the whole model
};

struct Vertex {
  enum class Role : uint8_t { Gone, Op, Input, Output, Variable, Scope };

  Role role = Role::Gone;
  bool commutes = false;
  bool is_declared = false;
  bool types_follow = false;  // from its operands and attributes alone
  bool is_interface = false;
  VertexId scope = VertexId::None;
  uint32_t rank = 0;    // in the running order
  uint32_t place = 0;   // among the inputs or the outputs
  uint32_t depth = 0;   // the longest path along links
  uint32_t height = 0;  // and along users
  std::string_view op;
  std::string_view name;
  const Type* output_type = nullptr;
  absl::InlinedVector<Operand, 3> operands;
  IdRange<ValueId> results;
  std::vector<Setting> settings;
  absl::InlinedVector<Link, 2> links;  // to what it needs
  absl::InlinedVector<Link, 2> users;  // the same links, reversed
  Keys keys;

  bool is_boundary() const { return role == Role::Input || role == Role::Output; }
  const Setting* setting(std::string_view called) const;
};

struct Constant {
  Tensor tensor;
  Key content = 0;
  std::string literal;  // its real values, if they are few
  bool is_shown_in_full = false;
};

struct Edge {
  std::string_view name;
  const Type* type = nullptr;
  VertexId maker = VertexId::None;
  uint32_t use_count = 0;
  std::shared_ptr<const Constant> constant;  // seen through identity ops

  bool is_stored() const { return maker == VertexId::None; }
};

struct Outline {
  std::shared_ptr<const void> owner;  // of the graph
  const Graph* graph = nullptr;       // for its names and types
  bool types_are_hints = false;
  DType integer_type = DType::I32;  // of a literal
  IdVector<VertexId, Vertex> vertices;
  IdVector<ValueId, Edge> edges;
  std::vector<VertexId> order;  // all that are not gone, as they run
  std::vector<VertexId> entries;

  const Vertex& operator[](VertexId id) const { return vertices[id]; }
  const Edge& operator[](ValueId id) const { return edges[id]; }
  std::string notation(std::string_view op) const { return op_notation(graph->dialect(), op); }
  VertexId maker(ValueId value) const { return value == ValueId::None ? VertexId::None : edges[value].maker; }
  uint32_t result_index(ValueId value) const {
    return index_of(value) - index_of(vertices[edges[value].maker].results.first);
  }
};

// What a file says beside its graph, as signatures do, is stale once rules have run on that graph.
enum class Declarations : bool { Ignored, Compared };

std::shared_ptr<const Outline> outline_of(Model& model, std::shared_ptr<const void> owner, Declarations declarations);

// Fills in `users`, `depth`, `height`, and the keys that look beyond one vertex.
void relate(Outline& outline);

}  // namespace rw::diff
