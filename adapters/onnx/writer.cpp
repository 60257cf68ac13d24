// Graph to bytes. Each message that was read is copied, with only the fields that the graph decides written anew.

#include <fmt/format.h>

#include <set>

#include "adapters/formats.h"
#include "adapters/onnx/attributes.h"
#include "adapters/onnx/naming.h"
#include "dsl/text.h"
#include "engine/io/mapped_pages.h"
#include "engine/text/notation.h"

namespace rw::onnx {
namespace {

using Domains = std::set<std::string_view>;

// "domain.name:overload"
struct OpName {
  explicit OpName(std::string_view spelling) {
    const size_t colon = spelling.find(':', spelling.rfind('.') + 1);
    if (colon != std::string_view::npos) overload = spelling.substr(colon + 1);
    spelling = spelling.substr(0, colon);
    const size_t dot = spelling.rfind('.');
    if (dot != std::string_view::npos) domain = spelling.substr(0, dot);
    name = spelling.substr(dot + 1);
  }

  std::string_view domain;
  std::string_view name;
  std::string_view overload;
};

class Writer {
 public:
  Writer(const Source& source, const Graph& graph, const Naming& names, TensorWriter tensors)
      : source_(source),
        graph_(graph),
        symbols_(graph.interner.symbols),
        names_(names),
        tensors_(tensors),
        ir_version_(source.ir_version) {
    const int opset = graph[kMain].opset;
    if (opset != source.opset) ir_version_ = std::max<int64_t>(ir_version_, kLowestIrVersions.at(opset));
    for (const ScopeId scope : graph.scope_ids()) {
      if (graph[scope].kind == Scope::Kind::Function && graph[scope].origin == kNoOrigin) {
        ir_version_ = std::max(ir_version_, kFirstIrWithFunctions);
      }
    }
    for (const NodeId input : graph[kMain].inputs) {
      const Shape& shape = graph[graph.boundary_value(input)].type->shape;
      input_extents_.insert(shape.begin(), shape.end());
    }
  }

  Message model() {
    using F = ModelFields;
    const std::string_view old = source_.file.bytes();
    Message message;
    message.integer(F::kIrVersion, ir_version_).copy(old, {F::kIrVersion, F::kGraph, F::kOpsetImport, F::kFunctions});
    add_joined_properties(message);
    message.message(F::kGraph, graph(kMain));
    Domains domains = new_domains_;
    for (const auto& [domain, version] : source_.imports) domains.insert(domain);
    Message functions;
    for (const ScopeId scope : graph_.scope_ids()) {
      if (graph_[scope].kind != Scope::Kind::Function || graph_[scope].erased) continue;
      functions.message(F::kFunctions, function(scope));
      domains.merge(new_domains_);
    }
    add_imports(message, F::kOpsetImport, old, kMain, domains);
    message.append(functions);
    return message;
  }

 private:
  // Where two models have a key, the first one's value stays.
  void add_joined_properties(Message& message) const {
    std::set<std::string_view> keys;
    const auto add_new = [&](std::string_view model, Message& into) {
      for (const Field& field : Fields(model)) {
        if (field.number != ModelFields::kMetadataProps) continue;
        if (keys.insert(bytes_of(field.bytes(), EntryFields::kKey)).second) into.raw(field.whole);
      }
    };
    Message copied;
    add_new(source_.file.bytes(), copied);
    for (const std::string_view model : source_.joined) add_new(model, message);
  }

  // They follow their values' names, and go with their values.
  void add_annotations(Message& message, ScopeId scope) const {
    using F = AnnotationFields;
    if (bytes_of(old_scope(scope), GraphFields::kQuantizationAnnotation).empty()) return;
    std::map<std::string_view, std::string_view> names;
    for (const NodeId node : graph_.nodes(scope)) {
      if (graph_[node].role != Node::Role::Keep || graph_[node].origin == kNoOrigin) continue;
      names[source_.boundaries[graph_[node].origin]] = names_[graph_.boundary_value(node)];
    }
    for (const Field& field : Fields(old_scope(scope))) {
      if (field.number != GraphFields::kQuantizationAnnotation) continue;
      bool is_whole = true;
      const auto renamed = [&](std::string_view old, uint32_t number, uint32_t left_out) {
        const std::string_view name = names[bytes_of(old, number)];
        is_whole = is_whole && !name.empty();
        return Message().copy(old, {number, left_out}).bytes(number, name);
      };
      Message annotation = renamed(field.bytes(), F::kTensorName, F::kQuantParameterTensorNames);
      for (const Field& entry : Fields(field.bytes())) {
        if (entry.number == F::kQuantParameterTensorNames) {
          annotation.message(entry.number, renamed(entry.bytes(), EntryFields::kValue, 0));
        }
      }
      if (is_whole) message.message(field.number, annotation);
    }
  }

  void add_imports(Message& message, uint32_t number, std::string_view old, ScopeId scope, Domains needed) const {
    using F = OpsetFields;
    for (const Field& field : Fields(old)) {
      if (field.number != number) continue;
      const std::string_view domain = bytes_of(field.bytes(), F::kDomain);
      needed.erase(is_standard(domain) ? "" : domain);
      if (!is_standard(domain)) message.raw(field.whole);
      if (is_standard(domain)) {
        message.message(number, Message().copy(field.bytes(), {F::kVersion}).integer(F::kVersion, graph_[scope].opset));
      }
    }
    const auto& of_model = source_.imports;
    for (const std::string_view domain : needed) {
      const int64_t version = domain.empty()              ? graph_[scope].opset
                              : of_model.contains(domain) ? of_model.at(domain)
                                                          : 1;
      message.message(number, Message().bytes(F::kDomain, domain).integer(F::kVersion, version));
    }
  }

  const StoredValue& stored(ValueId value) const {
    static const StoredValue kNew;
    return graph_[value].origin == kNoOrigin ? kNew : source_.values[graph_[value].origin];
  }
  std::string_view old_scope(ScopeId scope) const {
    return graph_[scope].origin == kNoOrigin ? "" : source_.scopes[graph_[scope].origin];
  }
  bool holds_data(ValueId value) const {
    return graph_[value].producer == NodeId::None || graph_[value].storage == Value::Storage::Default;
  }

  const Message& node(NodeId id, Message& message) {
    using F = NodeFields;
    const Node& node = graph_[id];
    for (const UseId use : node.operands) message.bytes(F::kInput, names_[graph_[use].value]);
    for (const ValueId result : node.results) message.bytes(F::kOutput, names_[result]);
    if (!names_[id].empty()) message.bytes(F::kName, names_[id]);
    for (const ScopeId called : graph_.function_of(node.op)) {
      if (graph_[called].erased) {
        throw FormatError(describe(graph_, id) + " calls a function that went with its last earlier call");
      }
    }
    if (index_of(id) >= source_.node_count) new_domains_.insert(OpName(graph_.op_name(id)).domain);
    if (node.origin == kNoOrigin) {
      const OpName op(graph_.op_name(id));
      message.bytes(F::kOpType, op.name);
      if (!op.domain.empty()) message.bytes(F::kDomain, op.domain);
      if (!op.overload.empty()) message.bytes(F::kOverload, op.overload);
    } else if (const StoredNode& old = source_.nodes[node.origin]; old.attributes == node.attributes) {
      return message.copy(old.bytes(), {F::kInput, F::kOutput, F::kName});
    } else {
      message.copy(old.bytes(), {F::kInput, F::kOutput, F::kName, F::kAttribute});
    }
    for (const Attribute& attribute : graph_.attributes(id)) {
      try {
        Message written = write_attribute(attribute, tensors_, [&](ScopeId scope) { return graph(scope); });
        message.message(F::kAttribute, written.append(notes_on(node, attribute.name)));
      } catch (const Undefined& cause) {
        throw FormatError(fmt::format("{} has {}={}: {}", describe(graph_, id), printable(attribute.name),
                                      notation(graph_, attribute.value), cause.what()));
      }
    }
    return message;
  }

  // What the node's old attribute of that name held besides its value.
  Message notes_on(const Node& node, std::string_view name) const {
    using F = AttributeFields;
    Message notes;
    for (const Field& field : Fields(node.origin == kNoOrigin ? "" : source_.nodes[node.origin].bytes())) {
      if (field.number != NodeFields::kAttribute || bytes_of(field.bytes(), F::kName) != name) continue;
      for (const Field& part : Fields(field.bytes())) {
        if (part.number == F::kDocString || part.number > F::kSparseTensors) notes.raw(part.whole);
      }
    }
    return notes;
  }

  Message tensor(ValueId value, std::string_view name) {
    const StoredValue& old = stored(value);
    return old.is_sparse ? tensors_.write_sparse(name, old.tensor)
                         : tensors_.write(name, graph_.constant(value), old.tensor, old.is_external);
  }

  Message constant_node(ValueId value) {
    using F = NodeFields;
    const StoredValue& old = stored(value);
    Message message;
    message.bytes(F::kOutput, names_[value]);
    // Its name may clash once its graph has been inlined, and nothing refers to it.
    if (const std::string_view name = bytes_of(old.node, F::kName);
        !name.empty() && index_of(value) < source_.value_count) {
      message.bytes(F::kName, name);
    }
    new_domains_.insert("");
    if (!old.node.empty() && !tensors_.moves(graph_.constant(value), old.tensor, old.is_external)) {
      return message.copy(old.node, {F::kOutput, F::kName});
    }
    if (old.node.empty()) message.bytes(F::kOpType, "Constant");
    Message attribute;
    attribute.bytes(AttributeFields::kName, old.is_sparse ? "sparse_value" : "value");
    attribute.message(old.is_sparse ? AttributeFields::kSparseTensor : AttributeFields::kT,
                      tensor(value, names_[value]));
    attribute.integer(AttributeFields::kType,
                      static_cast<int64_t>(old.is_sparse ? AttributeKind::SparseTensor : AttributeKind::Tensor));
    return message.copy(old.node, {F::kOutput, F::kName, F::kAttribute}).message(F::kAttribute, attribute);
  }

  // A function has no initializers, and before IR version 4 those of a nested graph would be its inputs. That is the
  // last resort, for the types that a Constant could not yet hold.
  bool is_constant_node(ValueId value) const {
    const Scope::Kind kind = graph_[graph_[value].scope].kind;
    constexpr int kFirstOpsetWithAnyConstant = 9;
    const bool fits = is_float(graph_[value].type->dtype) || graph_[kMain].opset >= kFirstOpsetWithAnyConstant;
    return !stored(value).node.empty() || kind == Scope::Kind::Function ||
           (kind == Scope::Kind::Nested && ir_version_ < kFirstIrWithDefaults && !stored(value).is_listed && fits);
  }

  void add_nodes(Message& message, uint32_t number, ScopeId scope) {
    for (const ValueId value : names_.values_of(scope)) {
      if (holds_data(value) && is_constant_node(value)) message.message(number, constant_node(value));
    }
    const bool may_lie_apart = is_mostly_weights(source_.file.bytes(), source_.nodes.size());
    Message scratch;
    for (const NodeId id : graph_.nodes(scope)) {
      if (graph_[id].role != Node::Role::Compute) continue;
      if (may_lie_apart && graph_[id].origin != kNoOrigin) note_read({source_.nodes[graph_[id].origin].start, 1});
      message.message(number, node(id, scratch.clear()));
    }
  }

  bool still_holds(std::string_view info, const Value& value) const {
    return is_true_of(info, *value.type, [&](int64_t symbol) {
      return !symbols_.given_name(symbol).empty() || input_extents_.contains(symbol);
    });
  }

  // Stale entries are corrected. A new op of another domain gets one, since no runtime can infer its types.
  void add_infos(Message& message, uint32_t number, ScopeId scope) const {
    for (const ValueId id : names_.values_of(scope)) {
      const Value& value = graph_[id];
      const std::string_view old = stored(id).is_listed ? "" : stored(id).info;
      const bool is_opaque = value.producer != NodeId::None && graph_[value.producer].origin == kNoOrigin &&
                             value.boundary_uses == 0 && value.type->dtype != DType::Unknown &&
                             value.type->dtype != DType::Variant &&
                             !OpName(graph_.op_name(value.producer)).domain.empty();
      if (names_[id].empty() || (old.empty() && !is_opaque)) continue;
      // Another opset may give an unused result another type, as it does Dropout's mask.
      if (value.use_count == 0 && graph_[kMain].opset != source_.opset) continue;
      const bool holds = !old.empty() && !value.retyped && still_holds(old, value);
      message.message(number, write_info(names_[id], old, holds ? nullptr : value.type, symbols_));
    }
  }

  Message boundary(NodeId node) const {
    const ValueId id = graph_.boundary_value(node);
    const Value& value = graph_[id];
    const std::string_view old = graph_[node].origin == kNoOrigin ? "" : source_.boundaries[graph_[node].origin];
    // Callers see an entry's declarations, so those change only where a rule changed them.
    const bool is_entry = graph_[graph_[node].scope].kind == Scope::Kind::Entry;
    const bool is_original = index_of(node) < source_.node_count;
    const bool holds = !old.empty() && !value.retyped && ((is_entry && is_original) || still_holds(old, value));
    const bool is_stated = value.type->dtype != DType::Unknown && value.type->dtype != DType::Variant;
    if (is_entry && old.empty() && !is_stated && stored(id).info.empty()) {
      throw FormatError(
          fmt::format("the type of {} is not known; state it, as in `t: f32[1, 8] = ...`", describe(graph_, node)));
    }
    // An entry must state a shape. An empty one is not believed, since it also stands for "unknown", so it can stay.
    Type type = *value.type;
    type.ranked = type.ranked || (is_entry && states_empty_shape(old));
    return write_info(names_[id], old.empty() ? stored(id).info : old, holds ? nullptr : &type, symbols_);
  }

  Message graph(ScopeId scope) {
    using F = GraphFields;
    constexpr size_t kUsualNodeSize = 128;
    Message message;
    if (scope == kMain) message.reserve(kUsualNodeSize * graph_.op_count());  // growing would hold it twice
    add_nodes(message, F::kNode, scope);
    if (graph_[scope].origin == kNoOrigin) message.bytes(F::kName, fmt::format("graph{}", index_of(scope)));
    message.copy(old_scope(scope), {F::kNode, F::kInitializer, F::kSparseInitializer, F::kInput, F::kOutput,
                                    F::kValueInfo, F::kQuantizationAnnotation});
    add_annotations(message, scope);
    Message listed;
    for (const ValueId value : names_.values_of(scope)) {
      if (!holds_data(value) || is_constant_node(value)) continue;
      const StoredValue& old = stored(value);
      message.message(old.is_sparse ? F::kSparseInitializer : F::kInitializer, tensor(value, names_[value]));
      if (ir_version_ < kFirstIrWithDefaults) {
        listed.message(F::kInput,
                       write_info(names_[value], old.info, old.is_listed ? nullptr : graph_[value].type, symbols_));
      }
    }
    for (const NodeId input : graph_[scope].inputs) message.message(F::kInput, boundary(input));
    message.append(listed);
    for (const NodeId output : graph_[scope].outputs) message.message(F::kOutput, boundary(output));
    add_infos(message, F::kValueInfo, scope);
    return message;
  }

  Message function(ScopeId scope) {
    using F = FunctionFields;
    new_domains_.clear();
    Message message;
    if (graph_[scope].origin == kNoOrigin) {
      const OpName op(graph_[scope].name);
      message.bytes(F::kName, op.name).bytes(F::kDomain, op.domain);
    }
    message.copy(old_scope(scope), {F::kNode, F::kInput, F::kOutput, F::kValueInfo, F::kOpsetImport});
    for (const NodeId input : graph_[scope].inputs) message.bytes(F::kInput, names_[graph_.boundary_value(input)]);
    for (const NodeId output : graph_[scope].outputs) message.bytes(F::kOutput, names_[graph_.boundary_value(output)]);
    add_nodes(message, F::kNode, scope);
    add_infos(message, F::kValueInfo, scope);
    add_imports(message, F::kOpsetImport, old_scope(scope), scope, new_domains_);
    return message;
  }

  const Source& source_;
  const Graph& graph_;
  const Symbols& symbols_;
  const Naming& names_;
  TensorWriter tensors_;
  int64_t ir_version_;
  std::set<int64_t> input_extents_;
  Domains new_domains_;  // of the ops made in the model or function in hand
};

}  // namespace

void write_model(const Source& source, const Graph& graph, OutputFiles& out, std::vector<std::string>& notes) {
  refuse_foreign_ops(graph, "ONNX", [&](NodeId node) {
    if (graph[node].origin != kNoOrigin) return false;
    const std::string_view domain = OpName(graph.op_name(node)).domain;
    return !source.imports.contains(domain) && names_a_format(domain);
  });
  if (source.needs_side_files && !source.side_files.copy_beside(out)) {
    throw FormatError("parts of it that are copied whole need its side files, whose names are taken there");
  }
  const Naming names(graph);
  using enum TensorWriter::Outside;
  auto outside = WhatWasOutside;
  for (int number = 1;;) {
    DataFile data(out.path(), number);
    const Message model = Writer(source, graph, names, {source, data, outside}).model();
    if (model.size() > protobuf::kLargestMessage) {
      if (std::exchange(outside, AllThatIsLarge) == WhatWasOutside) continue;
      throw FormatError("even without its weights, the model is over 2 GiB");
    }
    const auto is_copied_there = [&](const auto& path) {
      return source.needs_side_files && path.filename() == data.path().filename();
    };
    if (data.size() > 0 &&
        (data.is_taken(source.side_files) || std::ranges::any_of(source.companions(), is_copied_there))) {
      ++number;
      continue;
    }
    const auto into = [&](OutputFile& file) {
      return [&](std::string_view bytes) { file.copy(source.side_files.holder_of(bytes, source.file), bytes); };
    };
    model.write(into(out.main()));
    if (data.size() == 0) return;
    OutputFile& file = out.add(data.path());
    data.write(file, into(file));
    notes.push_back(
        fmt::format("the weights are in {}, which must stay beside the model", printable(data.path().string())));
    return;
  }
}

}  // namespace rw::onnx
