#include "adapters/tf/node_writer.h"

#include <fmt/format.h>

#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::tf {
namespace {

using F = NodeFields;

constexpr std::string_view kColocation = "_class";
constexpr std::string_view kColocationPrefix = "loc:@";

Message one_type(int64_t code) { return Message().integer(AttributeFields::kType, code); }
Message listed(const Message& items) { return Message().message(AttributeFields::kList, items); }

std::string_view bare(std::string_view op) {
  for (const std::string_view prefix : {kCustomPrefix, kFedPrefix}) {
    if (op.starts_with(prefix)) return op.substr(prefix.size());
  }
  return op;
}

}  // namespace

NodeWriter::NodeWriter(const Source& source, const Graph& graph, ScopeId scope, std::vector<ValueId> constants,
                       const FunctionNames& functions)
    : source_(source),
      graph_(graph),
      scope_(scope),
      functions_(functions),
      constants_(std::move(constants)),
      names_(source, graph, scope, constants_),
      frames_(source, graph, scope) {}

const StoredValue& NodeWriter::stored(ValueId value) const {
  static const StoredValue kNew;
  return graph_[value].origin == kNoOrigin ? kNew : source_.values[graph_[value].origin];
}

const Signature* NodeWriter::signature_of(NodeId node) const {
  return source_.signatures.find(bare(graph_.op_name(node)));
}

bool NodeWriter::holds_constant(NodeId node) const {
  return graph_.op_name(node) == "Const" && graph_[graph_.operand(node, 0)].is_constant();
}

int64_t NodeWriter::known_code(ValueId value) const {
  const DType dtype = graph_[value].type->dtype;
  return dtype == DType::Unknown ? stored(value).code : code_of(dtype);
}

int64_t NodeWriter::code(ValueId value) const {
  if (const int64_t known = known_code(value); known != 0) return known;
  throw FormatError(fmt::format(
      "{} is {}; state one of TensorFlow's types, as in `t: f32 = ...`", quote(graph_[value].name),
      graph_[value].type->dtype == DType::Unknown ? "of no known type" : name_of(graph_[value].type->dtype)));
}

std::string NodeWriter::reference(ValueId value) const {
  const NodeId producer = graph_[value].producer;
  const std::string_view node = names_.of(value);
  const uint32_t port = producer == NodeId::None ? 0 : index_of(value) - index_of(graph_[producer].results.first);
  if (scope_ == kMain) return port == 0 ? std::string(node) : fmt::format("{}:{}", node, port);
  if (producer != NodeId::None && graph_[producer].role == Node::Role::Input) return std::string(node);
  const Signature* signature = producer == NodeId::None ? nullptr : signature_of(producer);
  if (signature == nullptr) {
    const bool is_old = producer != NodeId::None && graph_[producer].origin != kNoOrigin && !stored(value).port.empty();
    return is_old ? fmt::format("{}:{}", node, stored(value).port) : fmt::format("{}:output:{}", node, port);
  }
  if (signature->outputs.size() == 1) return fmt::format("{}:{}:{}", node, signature->outputs[0].name, port);
  const Port named =
      ports_of(signature->outputs, graph_.attributes(producer), graph_[producer].results.size()).at(port);
  return fmt::format("{}:{}:{}", node, named.argument->name, named.index);
}

std::string_view NodeWriter::heir_of(std::string_view old) const {
  if (heirs_.try_emplace("").second) {
    for (const NodeId node : graph_.nodes(scope_)) {
      const bool is_old = graph_[node].origin != kNoOrigin && index_of(node) < source_.node_count;
      if (is_old && graph_[node].role == Node::Role::Compute && !names_.is_spared(node)) {
        heirs_[source_.nodes[graph_[node].origin].name] = names_.of(node);
      }
      if (is_old && graph_[node].role == Node::Role::Input && scope_ == kMain) {
        heirs_[source_.boundaries[graph_[node].origin]] = names_.of(node);
      }
    }
    for (const ValueId value : constants_) heirs_.try_emplace(bytes_of(stored(value).node, F::kName), names_.of(value));
    heirs_[""] = {};
  }
  const auto heir = heirs_.find(old);
  return heir == heirs_.end() ? "" : heir->second;
}

// Adds the attributes, and all else that the old node had.
Message NodeWriter::finished(Message& node, std::string_view old, const Attributes& changed, bool is_retyped) const {
  for (const Field& field : Fields(old)) {
    const std::string_view key = field.number == F::kAttr ? bytes_of(field.bytes(), kKey) : "";
    const bool is_stale = is_retyped && (key == kOutputShapes || field.number == F::kExperimentalType);
    if (field.number <= F::kInput || is_stale || changed.contains(key) ||
        (field.number == F::kDevice && source_.drops_devices)) {
      continue;
    }
    if (key != kColocation) {
      node.raw(field.whole);
      continue;
    }
    Message places;
    for (const std::string_view place :
         all_of(bytes_of(bytes_of(field.bytes(), kValue), AttributeFields::kList), ListFields::kS)) {
      const std::string_view heir =
          place.starts_with(kColocationPrefix) ? heir_of(place.substr(kColocationPrefix.size())) : "";
      if (!heir.empty()) places.bytes(ListFields::kS, fmt::format("{}{}", kColocationPrefix, heir));
    }
    if (places.size() > 0) node.message(F::kAttr, entry(key, listed(places)));
  }
  for (const auto& [name, value] : changed) {
    if (value.size() > 0) node.message(F::kAttr, entry(name, value));
  }
  return std::move(node);
}

Message NodeWriter::constant(ValueId value, std::string_view name, std::span<const NodeId> awaited) const {
  Message node;
  node.bytes(F::kName, name).bytes(F::kOp, "Const");
  for (const NodeId earlier : awaited) node.bytes(F::kInput, fmt::format("^{}", names_.of(earlier)));
  if (stored(value).kind == StoredValue::Kind::Constant) return finished(node, stored(value).node, {}, false);
  const Message tensor = write_tensor(graph_.constant(value));
  const Tensor& held = graph_.constant(value);
  const int64_t type =
      held.dtype == DType::Unknown ? integer_of(held.bytes().view, TensorFields::kDtype) : code_of(held.dtype);
  return finished(node, {}, {{"dtype", one_type(type)}, {"value", Message().message(AttributeFields::kTensor, tensor)}},
                  false);
}

Message NodeWriter::placeholder(NodeId input) const {
  const ValueId id = graph_.boundary_value(input);
  const Value& value = graph_[id];
  const bool is_old = stored(id).kind == StoredValue::Kind::Placeholder;
  Attributes attributes = {{kTensorName, {}}};
  if (value.name != names_.of(input)) attributes[kTensorName].bytes(AttributeFields::kS, value.name);
  if (!is_old || value.retyped) {
    attributes["dtype"] = one_type(code(id));
    attributes["shape"].message(AttributeFields::kShape, write_shape(*value.type));
  }
  Message node;
  return finished(node.bytes(F::kName, names_.of(input)).bytes(F::kOp, "Placeholder"), is_old ? stored(id).node : "",
                  attributes, value.retyped);
}

Message NodeWriter::shim(const Naming::Shim& shim) const {
  Message node;
  Message types;
  node.bytes(F::kName, shim.name).bytes(F::kOp, shim.values.size() == 1 ? "Identity" : "IdentityN");
  for (const ValueId value : shim.values) {
    node.bytes(F::kInput, reference(value));
    types.append(one_type(code(value)));
  }
  for (const NodeId earlier : shim.awaited) node.bytes(F::kInput, fmt::format("^{}", names_.of(earlier)));
  return finished(node, {}, {{"T", shim.values.size() == 1 ? types : listed(types)}}, false);
}

// The attributes that restate the types and the numbers of operands and results.
void NodeWriter::add_types(NodeId id, const Signature& signature, Attributes& attributes) const {
  const Node& node = graph_[id];
  for (const bool of_results : {true, false}) {
    const std::vector<Argument>& arguments = of_results ? signature.outputs : signature.inputs;
    const size_t count = of_results ? node.results.size() : node.operands.size();
    const Ports ports = ports_of(arguments, graph_.attributes(id), count);
    if (ports.size() != count) {
      throw FormatError(fmt::format("{} does not fit its op's signature", describe(graph_, id)));
    }
    for (const Argument& argument : arguments) {
      Message types;
      int64_t items = 0;
      for (size_t i = 0; i < count; ++i) {
        if (ports[i].argument != &argument) continue;
        const ValueId value = of_results ? node.results[i] : graph_.operand(id, i);
        const int64_t type = known_code(value) != 0 ? known_code(value) : ports[i].code;
        if (!argument.type_attribute.empty() && type != 0) attributes[argument.type_attribute] = one_type(type);
        if (!argument.list_attribute.empty()) types.append(one_type(type != 0 ? type : code(value)));
        if (!of_results && !argument.type_attribute.empty() && !attributes.contains(argument.type_attribute)) {
          code(value);
        }
        ++items;
      }
      if (!argument.list_attribute.empty()) attributes[argument.list_attribute] = listed(types);
      if (!argument.count_attribute.empty()) {
        attributes[argument.count_attribute] = Message().integer(AttributeFields::kI, items);
      }
    }
  }
}

Message NodeWriter::attribute(NodeId id, const Attribute& attribute) const {
  const Signature* signature = signature_of(id);
  const bool is_shape = signature != nullptr && std::ranges::count(signature->shape_attributes, attribute.name) > 0;
  // An empty list is a scalar's shape, unless the attribute lists shapes.
  const bool is_scalar =
      is_shape && attribute.value.is(Datum::Kind::List) && attribute.value.size == 0 && !attribute.name.ends_with('s');
  try {
    if (is_scalar) return Message().message(AttributeFields::kShape, {});
    return write_attribute(attribute.value, is_shape,
                           [&](ScopeId scope) -> std::string_view { return functions_[scope]; });
  } catch (const Undefined& cause) {
    throw FormatError(fmt::format("{} has {}={}: {}", describe(graph_, id), printable(attribute.name),
                                  notation(graph_, attribute.value), cause.what()));
  }
}

Message NodeWriter::node(NodeId id, std::span<const std::string> inputs) const {
  const Node& node = graph_[id];
  const std::string_view op = graph_.op_name(id) == "Const" ? "Identity" : bare(graph_.op_name(id));
  const bool is_new = node.origin == kNoOrigin || graph_.op_name(id) == "Const";
  Message message;
  message.bytes(F::kName, names_.of(id)).bytes(F::kOp, op);
  for (const std::string& input : inputs) message.bytes(F::kInput, input);
  for (const NodeId earlier : graph_.control_inputs(id)) {
    message.bytes(F::kInput, fmt::format("^{}", names_.of(earlier)));
  }

  bool is_retyped = source_.is_frozen;
  for (const ValueId result : node.results) is_retyped = is_retyped || graph_[result].retyped;
  Attributes attributes;
  const Signature* signature = source_.signatures.find(op);
  if (signature != nullptr && (is_new || source_.is_frozen)) add_types(id, *signature, attributes);
  if (is_retyped && !is_new && !graph_.scopes_of(id).empty() &&
      graph_.op_name(id).find("Dataset") == std::string_view::npos) {
    attributes["output_shapes"];
  }
  const bool has_functions = !graph_.scopes_of(id).empty();
  std::string_view device =
      is_new && !node.results.empty() ? bytes_of(stored(node.results.first).node, F::kDevice) : "";
  for (const Attribute& given : graph_.attributes(id)) {
    const Datum& first = given.value.is(Datum::Kind::List) && given.value.size > 0 ? given.value.items[0] : given.value;
    const bool is_own = is_new || (has_functions && first.is(Datum::Kind::Scope)) || is_global_name(given);
    if (given.name == kDevice && is_new) device = given.value.text();
    if (!is_own || given.name == kDevice || given.name == kColocation || attributes.contains(given.name)) continue;
    attributes[given.name] = attribute(id, given);
  }
  if (!device.empty() && !source_.drops_devices) message.bytes(F::kDevice, device);
  if (is_new && signature == nullptr) {
    Message types;
    for (const ValueId result : node.results) types.append(one_type(code(result)));
    attributes["_output_types"] = listed(types);
    attributes.try_emplace("_output_quantized", Message().integer(AttributeFields::kB, 0));
  }
  return finished(message, is_new ? "" : source_.nodes[node.origin].bytes, attributes, is_retyped);
}

void NodeWriter::write(Message& body, uint32_t number) {
  // Outside loops a constant is written before its first reader, and each loop that reads it gets a copy.
  absl::flat_hash_map<std::pair<ValueId, NodeId>, std::string> written;
  const auto input_for = [&](ValueId value, NodeId anchor) {
    if (graph_[value].producer != NodeId::None) return reference(value);
    const auto [input, is_new] = written.try_emplace({value, anchor});
    if (!is_new) return input->second;
    const std::string_view name = anchor == NodeId::None ? names_.of(value) : names_.fresh(names_.of(value));
    body.message(number, constant(value, name, std::span(&anchor, anchor == NodeId::None ? 0 : 1)));
    return input->second = fmt::format("{}{}", name, scope_ == kMain ? "" : ":output:0");
  };
  for (const NodeId input : scope_ == kMain ? graph_[scope_].inputs : std::vector<NodeId>()) {
    body.message(number, placeholder(input));
  }
  std::vector<std::string> inputs;
  for (const NodeId id : graph_.nodes(scope_)) {
    const Node& current = graph_[id];
    if (current.role == Node::Role::Compute && holds_constant(id)) {
      std::vector<NodeId> awaited(graph_.control_inputs(id).begin(), graph_.control_inputs(id).end());
      if (awaited.empty() && frames_.anchor_of(id) != NodeId::None) awaited.push_back(frames_.anchor_of(id));
      body.message(number, constant(graph_.operand(id, 0), names_.of(id), awaited));
      continue;
    }
    inputs.clear();
    for (const UseId use : current.operands) {
      if (graph_[use].value == ValueId::None) throw FormatError(describe(graph_, id) + " lacks an operand");
      if (names_.is_spared(graph_[graph_[use].value].producer)) continue;
      inputs.push_back(input_for(graph_[use].value, frames_.anchor_of(id)));
    }
    if (current.role == Node::Role::Compute && !names_.is_spared(id)) body.message(number, node(id, inputs));
  }
  for (const Naming::Shim& needed : names_.shims()) body.message(number, shim(needed));
}

}  // namespace rw::tf
