// What reading and writing must know of an op. op_table.h has the facts.
#pragma once

#include <vector>

#include "adapters/mxnet/attributes.h"
#include "engine/graph/graph.h"

namespace rw::mxnet {

struct AttributeInfo {
  std::string_view name;
  TextKind kind = TextKind::Any;
  std::optional<std::string> default_text;  // as `attribute_text` gives it
};

struct OperandInfo {
  std::string_view name;
  bool is_auxiliary = false;  // a state that training changes in place

  // Whether it is a layer's own, and so belongs in the .params file.
  bool is_learned() const;
};

struct ResultCounts {
  size_t visible = 1;
  size_t total = 1;
};

struct OpInfo {
  std::string_view name;
  std::vector<OperandInfo> operands;  // none if it takes a list
  std::vector<AttributeInfo> attributes;
  std::vector<std::string_view> suffixes;
  ResultCounts results;
  bool has_varying_results = false;

  const AttributeInfo* find(std::string_view attribute) const;
  // Whether an attribute changes only how fast the op runs, or how it trains.
  bool is_hint(std::string_view attribute) const;
};

// By any of its names. Null for an op that the table lacks.
const OpInfo* find_op(std::string_view name);
// What its user takes it for; nameless if that is not known.
OperandInfo operand_info(const Graph& graph, UseId use);
// Nothing if only the file can tell.
std::optional<ResultCounts> result_counts(const OpInfo* op, std::span<const Attribute> attributes);
// With the hidden ones.
size_t total_results(const Graph& graph, NodeId node);
// MXNet calls a result NODE_SUFFIX.
std::string result_suffix(const OpInfo* op, size_t index, size_t total);

}  // namespace rw::mxnet
