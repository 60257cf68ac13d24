#include "adapters/tflite/subgraph_writer.h"

#include <fmt/format.h>

#include "adapters/tflite/options.h"
#include "engine/text/notation.h"

namespace rw::tflite {

SubgraphWriter::SubgraphWriter(Output& output, ScopeId scope, std::span<const ValueId> values)
    : out_(output),
      graph_(output.graph),
      writer_(output.writer),
      scope_(scope),
      old_(output.source.subgraph(graph_[scope].origin)),
      old_tensors_(old_.tables(kSubGraph["tensors"])),
      value_of_old_(old_tensors_.size(), ValueId::None),
      new_indices_(old_tensors_.size(), -1) {
  if (graph_[scope].erased) return;
  for (const ValueId value : values) {
    const Origin origin = graph_[value].origin;
    if (origin == kNoOrigin || value_of_old_[origin] != ValueId::None) {
      new_values_.push_back(value);
    } else {
      value_of_old_[origin] = value;
      keep_tensor(origin);
    }
  }
  static const std::vector<bool> kNone;
  const std::vector<bool>& accounted = old_ ? out_.source.accounted[graph_[scope].origin] : kNone;
  for (int64_t index = 0; index < std::ssize(accounted); ++index) {
    if (!accounted[index]) keep_tensor(index);
  }
  for (const NodeId node : graph_.nodes(scope)) {
    if (graph_[node].role != Node::Role::Compute || graph_[node].origin == kNoOrigin) continue;
    const Table op = old_operator(node);
    if (keeps_opcode(node)) out_.opcodes.keep(op.integer(kOperator["opcode_index"]));
    out_.opcodes.has_lowered = out_.opcodes.has_lowered || !keeps_opcode(node);
    for (const int32_t index : op.numbers<int32_t>(kOperator["intermediates"])) keep_tensor(index);
  }

  int count = 0;
  for (size_t index = 0; index < new_indices_.size(); ++index) {
    if (new_indices_[index] < 0) continue;
    if (value_of_old_[index] != ValueId::None) out_.tensor_indices[value_of_old_[index]] = count;
    new_indices_[index] = count++;
  }
  for (const ValueId value : new_values_) out_.tensor_indices[value] = count++;
}

Table SubgraphWriter::old_operator(NodeId node) const {
  return graph_[node].origin == kNoOrigin ? Table() : old_.tables(kSubGraph["operators"])[graph_[node].origin];
}

bool SubgraphWriter::keeps_opcode(NodeId node) const {
  const Table opcode =
      out_.source.model.tables(kModel["operator_codes"])[old_operator(node).integer(kOperator["opcode_index"])];
  return graph_[node].version == static_cast<uint16_t>(opcode.integer(kOperatorCode["version"]));
}

// A tensor keeps its buffer, and the tensors that hold its scales.
void SubgraphWriter::keep_tensor(int64_t old_index) {
  for (absl::InlinedVector<int64_t, 4> pending = {old_index}; !pending.empty();) {
    const int64_t index = pending.back();
    pending.pop_back();
    if (index < 0 || index >= std::ssize(new_indices_) || std::exchange(new_indices_[index], 0) == 0) continue;
    const Table tensor = old_tensors_[index];
    out_.buffers.keep(tensor.integer(kTensor["buffer"]));
    const Table parameters = tensor.table(kTensor["quantization"]);
    for (const Field& field : tensor_fields_of_details(parameters)) {
      pending.push_back(parameters.table(kQuantizationParameters["details"]).integer(field));
    }
  }
}

Ref SubgraphWriter::old_tensor(int64_t old_index, ValueId value) {
  const Table tensor = old_tensors_[old_index];
  Fields fields;
  fields.set(kTensor["buffer"], out_.buffers.index_of_kept(tensor.integer(kTensor["buffer"])));
  if (value != ValueId::None && graph_[value].name != tensor.bytes(kTensor["name"])) {
    fields.link(kTensor["name"], writer_.string(graph_[value].name));
  }

  if (value != ValueId::None && graph_[value].retyped) add_shape(*graph_[value].type, fields);
  const Table parameters = tensor.table(kTensor["quantization"]);
  if (const std::span<const Field> references = tensor_fields_of_details(parameters); !references.empty()) {
    const Field& field = kQuantizationParameters["details"];
    Fields renumbered;
    for (const Field& reference : references) {
      renumbered.set(reference, index_of_old_tensor(parameters.table(field).integer(reference)));
    }
    const Ref details = writer_.table(parameters.schema_of(field), parameters.table(field), renumbered);
    fields.link(kTensor["quantization"],
                writer_.table(kQuantizationParameters, parameters, Fields().link(field, details)));
  }
  return writer_.table(kTensor, tensor, fields);
}

// A dynamic dimension also has a size to start with, as a rule 1. It is the one that the file gave its symbol.
int32_t SubgraphWriter::stored_extent(int64_t dimension) {
  if (dimension > INT32_MAX) throw FormatError(fmt::format("a dimension of {} does not fit 32 bits", dimension));
  if (dimension >= 0) return static_cast<int32_t>(dimension);
  if (out_.stored_extents.try_emplace(kAnyExtent, 1).second) {
    for (const ValueId id : graph_.value_ids()) {
      const Value& value = graph_[id];
      if (value.origin == kNoOrigin || value.retyped) continue;
      const Table tensor = out_.source.subgraph(graph_[value.scope].origin).tables(kSubGraph["tensors"])[value.origin];
      const Vector<int32_t> stored = tensor.numbers<int32_t>(kTensor["shape"]);
      for (size_t axis = 0; axis < std::min(stored.size(), value.type->shape.size()); ++axis) {
        if (is_symbol(value.type->shape[axis]) && stored[axis] >= 0) {
          out_.stored_extents.try_emplace(value.type->shape[axis], stored[axis]);
        }
      }
    }
  }
  return out_.stored_extents.try_emplace(dimension, 1).first->second;
}

Ref SubgraphWriter::indices(const auto& items, auto index_of_item) {
  scratch_.clear();
  for (const auto item : items) scratch_.push_back(index_of_item(item));
  return writer_.numbers<int32_t>(scratch_);
}

Ref SubgraphWriter::quantization(const Quantization& quantization) {
  if (quantization.opaque != 0) throw FormatError("a new tensor cannot have blockwise or custom quantization");
  Fields fields;
  fields.link(kQuantizationParameters["scale"], writer_.numbers<float>(quantization.scale));
  fields.link(kQuantizationParameters["zero_point"], writer_.numbers<int64_t>(quantization.zero_point));
  return writer_.table(fields.set(kQuantizationParameters["quantized_dimension"], quantization.axis));
}

void SubgraphWriter::add_shape(const Type& type, Fields& fields) {
  const auto in_signature = [](int64_t dimension) { return static_cast<int32_t>(std::max(dimension, kAnyExtent)); };
  fields.link(kTensor["shape"], indices(type.shape, [&](int64_t dimension) { return stored_extent(dimension); }));
  fields.link(kTensor["shape_signature"], type.ranked && !type.is_static() ? indices(type.shape, in_signature) : 0);
}

Ref SubgraphWriter::new_tensor(const Type& type, std::string_view name, uint32_t buffer, bool is_variable) {
  Fields fields;
  fields.link(kTensor["name"], writer_.string(name))
      .set(kTensor["type"], tensor_type_of(type.dtype))
      .set(kTensor["buffer"], buffer);
  add_shape(type, fields.set(kTensor["is_variable"], is_variable ? 1 : 0));
  if (type.quantization) fields.link(kTensor["quantization"], quantization(*type.quantization));
  return writer_.table(fields.set(kTensor["has_rank"], type.ranked && out_.source.states_ranks ? 1 : 0));
}

// `lender` is the old operator whose unknown fields the new one carries on, if any.
void SubgraphWriter::add_new_options(NodeId node, Table lender, Fields& fields) {
  const std::span<const Attribute> attributes = graph_.attributes(node);
  const int64_t code = out_.opcodes.code_of(graph_[node].op);
  if (lender && builtin_code(out_.source.model.tables(
                    kModel["operator_codes"])[lender.integer(kOperator["opcode_index"])]) != code) {
    throw FormatError(describe(graph_, node) +
                      " was given the options of another op, which are newer than this program");
  }
  if (code == kCustomCode) {
    const std::string options = custom_options_of(attributes);
    fields.link(kOperator["custom_options"], options.empty() ? 0 : writer_.vector(options, 1, 16));
    fields.set(kOperator["large_custom_options_offset"], 0).set(kOperator["large_custom_options_size"], 0);
  } else if (code < std::ssize(kBuiltins) && kBuiltins[code].options_tag != 0) {
    const Builtin& builtin = kBuiltins[code];
    const Field& field = options_field(builtin);
    const TableSchema& schema = *field.choices[builtin.options_tag];
    const Table old = lender.union_tag(field) == builtin.options_tag ? lender.table(field) : Table();
    const Fields options =
        option_fields(writer_, schema, attributes, out_.subgraph_indices, [](const Field&) { return true; });
    fields.link_union(field, builtin.options_tag, writer_.table(schema, old, options));
  }

  const Datum* inner = find_attribute(attributes, kIntermediates);
  std::vector<int32_t> inner_indices;
  for (const Datum& type :
       inner == nullptr || !inner->is(Datum::Kind::List) ? std::span<const Datum>() : inner->list()) {
    if (!type.is(Datum::Kind::Type)) throw FormatError(fmt::format("`{}` takes a list of types", kIntermediates));
    inner_indices.push_back(static_cast<int32_t>(tensors_.size()));
    tensors_.push_back(
        new_tensor(*type.type, fmt::format("{}/intermediate_{}", graph_.node_name(node), inner_indices.size() - 1), 0));
  }
  fields.link(kOperator["intermediates"], inner_indices.empty() ? 0 : writer_.numbers<int32_t>(inner_indices));
  std::string mutates;
  for (const UseId use :
       find_attribute(attributes, kMutatingInputs) == nullptr ? IdRange<UseId>() : graph_[node].operands) {
    mutates +=
        graph_[use].value != ValueId::None && graph_[graph_[use].value].storage == Value::Storage::State ? '\1' : '\0';
  }
  fields.link(kOperator["mutating_variable_inputs"], mutates.empty() ? 0 : writer_.vector(mutates, 1));
  fields.set(kOperator["debug_metadata_index"], -1);
}

Ref SubgraphWriter::write_operator(NodeId id) {
  const Node& node = graph_[id];
  const auto tensor_index = [&](ValueId value) { return value == ValueId::None ? -1 : out_.tensor_indices[value]; };
  Fields fields;
  fields.link(kOperator["inputs"], indices(node.operands, [&](UseId use) { return tensor_index(graph_[use].value); }));
  fields.link(kOperator["outputs"], indices(node.results, tensor_index));

  const Table old = old_operator(id);
  if (!old) {
    const Datum* lent = find_attribute(graph_.attributes(id), kUnknownOptions);
    const std::vector<Table>& lenders = out_.source.operators_with_unknowns;
    const Table lender =
        lent != nullptr && static_cast<size_t>(lent->integer) < lenders.size() ? lenders[lent->integer] : Table();
    add_new_options(id, lender, fields);
    return writer_.table(kOperator, lender,
                         fields.set(kOperator["opcode_index"], out_.opcodes.index_of_new(node.op, node.version)));
  }

  fields.set(kOperator["opcode_index"], keeps_opcode(id)
                                            ? out_.opcodes.index_of_kept(old.integer(kOperator["opcode_index"]))
                                            : out_.opcodes.index_of_new(node.op, node.version));
  if (const Vector<int32_t> inner = old.numbers<int32_t>(kOperator["intermediates"]); !inner.empty()) {
    fields.link(kOperator["intermediates"], indices(inner, [&](int32_t index) { return new_indices_[index]; }));
  }
  if (!graph_.scopes_of(id).empty()) {
    const Field& field = options_field(kBuiltins[out_.opcodes.code_of(node.op)]);
    const Fields renumbered = option_fields(writer_, old.schema_of(field), graph_.attributes(id), out_.subgraph_indices,
                                            [](const Field& option) { return option.meaning == Meaning::Subgraph; });
    fields.link(field, writer_.table(old.schema_of(field), old.table(field), renumbered));
  }
  const std::string_view large_options =
      old.bytes(kOperator["custom_options"]).empty() ? out_.source.custom_options(old) : std::string_view();
  if (!large_options.empty()) fields.reserve(kOperator["large_custom_options_offset"]);
  const Ref written = writer_.table(kOperator, old, fields);
  if (!large_options.empty()) out_.buffers.add_large_options(written, large_options);
  return written;
}

Ref SubgraphWriter::write() {
  for (int64_t index = 0; index < std::ssize(new_indices_); ++index) {
    if (new_indices_[index] >= 0) tensors_.push_back(old_tensor(index, value_of_old_[index]));
  }
  for (const ValueId id : new_values_) {
    const Value& value = graph_[id];
    const uint32_t buffer = value.is_constant() ? out_.buffers.add(graph_.constant(id)) : 0;
    tensors_.push_back(value.origin == kNoOrigin
                           ? new_tensor(*value.type, value.name, buffer, value.storage == Value::Storage::State)
                           : old_tensor(value.origin, id));
  }
  std::vector<Ref> operators;
  for (const NodeId node : graph_.nodes(scope_)) {
    if (graph_[node].role == Node::Role::Compute) operators.push_back(write_operator(node));
  }

  const auto boundary_index = [&](NodeId node) { return out_.tensor_indices[graph_.boundary_value(node)]; };
  Fields fields;
  fields.link(kSubGraph["tensors"], writer_.tables(tensors_)).link(kSubGraph["operators"], writer_.tables(operators));
  fields.link(kSubGraph["inputs"], indices(graph_[scope_].inputs, boundary_index));
  fields.link(kSubGraph["outputs"], indices(graph_[scope_].outputs, boundary_index));
  if (!old_) fields.link(kSubGraph["name"], writer_.string(graph_[scope_].name));
  return writer_.table(kSubGraph, old_, fields);
}

std::vector<std::pair<int, int>> SubgraphWriter::dependencies() const {
  std::map<NodeId, int> places;
  std::vector<std::pair<int, int>> edges;
  int place = 0;
  for (const NodeId node : graph_.nodes(scope_)) {
    if (graph_[node].has_control_edges) {
      places[node] = place;
      for (const NodeId before : graph_.control_edges(node).before) edges.emplace_back(places.at(before), place);
    }
    place += graph_[node].role == Node::Role::Compute ? 1 : 0;
  }
  return edges;
}

}  // namespace rw::tflite
