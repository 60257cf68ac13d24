// Bytes to graph. Edges are names, which as a rule refer backwards; at the first that does not, the results of all
// nodes that are still to come are declared.

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <ranges>

#include "adapters/onnx/attributes.h"
#include "dsl/limits.h"
#include "dsl/text.h"
#include "engine/graph/name_set.h"
#include "engine/io/mapped_pages.h"
#include "engine/tensor/elements.h"
#include "engine/text/notation.h"

namespace rw::onnx {
namespace {

using Role = Node::Role;
using Parts = std::vector<std::string_view>;

// The messages of a graph or a function. A function's inputs and outputs are bare names.
struct Body {
  std::string_view message;
  uint32_t node_field = 0;
  size_t node_count = 0;
  Parts inputs;
  Parts outputs;
  Parts infos;
  Parts initializers;
  Parts sparse_initializers;
  Parts annotations;
};

struct ParsedNode {
  ParsedNode() = default;
  explicit ParsedNode(std::string_view bytes) { parse(bytes); }

  // Reuses the lists.
  void parse(std::string_view bytes) {
    using F = NodeFields;
    for (Parts* list : {&inputs, &outputs, &attributes}) list->clear();
    name = op = domain = overload = {};
    for (const Field& field : Fields(bytes)) {
      switch (field.number) {
        case F::kInput: inputs.emplace_back(field.bytes().data(), field.varint); break;
        case F::kOutput: outputs.emplace_back(field.bytes().data(), field.varint); break;
        case F::kAttribute: attributes.push_back(field.bytes()); break;
        case F::kName: name = field.bytes(); break;
        case F::kOpType: op = field.bytes(); break;
        case F::kDomain: domain = field.bytes(); break;
        case F::kOverload: overload = field.bytes(); break;
        default: break;
      }
    }
  }

  Parts inputs;
  Parts outputs;
  Parts attributes;
  std::string_view name;
  std::string_view op;
  std::string_view domain;
  std::string_view overload;
};

class Reader {
 public:
  Reader(Source& source, Graph& graph)
      : source_(source),
        graph_(graph),
        unknown_(graph.interner.type({})),
        attributes_(source.side_files, [this](std::string_view proto) { return read_nested(proto); }) {}

  void read() {
    const std::string_view model = source_.file.bytes();
    source_.ir_version = protobuf::integer_of(model, ModelFields::kIrVersion);
    if (!is_ir_version(source_.ir_version)) {
      throw FormatError(fmt::format("it states its IR version again, as {}", source_.ir_version));
    }
    const Parts graphs = all_of(model, ModelFields::kGraph);
    if (graphs.size() != 1) {
      throw FormatError(graphs.empty() ? "it has no graph; is it cut short?" : "it has several main graphs");
    }
    source_.imports = imports_of(model, ModelFields::kOpsetImport);
    if (source_.imports.empty()) {
      throw FormatError("it imports no opset; is it cut short?");
    }
    // A model without standard ops need not import them.
    const auto allowed =
        std::ranges::upper_bound(kLowestIrVersions, source_.ir_version) - kLowestIrVersions.begin() - 1;
    source_.opset = opset_of(model, ModelFields::kOpsetImport, static_cast<int>(allowed));
    graph_.has_portable_origins = true;

    const ScopeId main = add_scope(Scope::Kind::Entry, graphs[0], GraphFields::kName, source_.opset);
    const Parts functions = all_of(model, ModelFields::kFunctions);
    for (const std::string_view function : functions) declare_function(function);
    for (const std::string_view training : all_of(model, ModelFields::kTrainingInfo)) note_training(training);
    read_body(main, graph_body(graphs[0]));
    for (uint32_t i = 0; i < functions.size(); ++i) {
      using F = FunctionFields;
      const std::string_view proto = functions[i];
      read_body(ScopeId{i + 1}, {proto, F::kNode, all_of(proto, F::kNode).size(), all_of(proto, F::kInput),
                                 all_of(proto, F::kOutput), all_of(proto, F::kValueInfo)});
    }
    source_.needs_side_files = attributes_.copies_external_data;
    if (const NodeId node = sort_nodes(graph_); node != NodeId::None) {
      throw FormatError(describe(graph_, node) + " depends on its own result");
    }
  }

 private:
  // A graph that is being read.
  struct Open {
    ScopeId scope;
    NameSet values;
    Fields unread;
    uint32_t node_field;
    std::optional<std::vector<std::pair<std::string_view, ValueId>>> declared;  // the unread ops, with their results
  };

  static int opset_of(std::string_view message, uint32_t number, int otherwise) {
    const auto imports = imports_of(message, number);
    return imports.contains("") ? static_cast<int>(std::clamp<int64_t>(imports.at(""), 1, INT16_MAX)) : otherwise;
  }

  static Body graph_body(std::string_view proto) {
    using F = GraphFields;
    Body body{proto, F::kNode};
    for (const Field& field : Fields(proto)) {
      switch (field.number) {
        case F::kNode: ++body.node_count; break;
        case F::kInput: body.inputs.push_back(field.bytes()); break;
        case F::kOutput: body.outputs.push_back(field.bytes()); break;
        case F::kValueInfo: body.infos.push_back(field.bytes()); break;
        case F::kInitializer: body.initializers.push_back(field.bytes()); break;
        case F::kSparseInitializer: body.sparse_initializers.push_back(field.bytes()); break;
        case F::kQuantizationAnnotation: body.annotations.push_back(field.bytes()); break;
        default: break;
      }
    }
    return body;
  }

  OpId op_id(std::string_view domain, std::string_view name, std::string_view overload) {
    if (is_standard(domain) && overload.empty()) return graph_.interner.op(name);
    return graph_.interner.op(fmt::format("{}{}{}{}{}", is_standard(domain) ? "" : domain,
                                          is_standard(domain) ? "" : ".", name, overload.empty() ? "" : ":", overload));
  }

  ScopeId add_scope(Scope::Kind kind, std::string_view proto, uint32_t name_field, int opset) {
    const ScopeId scope = graph_.add_scope(kind, bytes_of(proto, name_field), source_.scopes.size());
    graph_.set_opset(scope, opset);
    source_.scopes.push_back(proto);
    return scope;
  }

  void declare_function(std::string_view proto) {
    using F = FunctionFields;
    const ScopeId scope =
        add_scope(Scope::Kind::Function, proto, F::kName, opset_of(proto, F::kOpsetImport, source_.opset));
    graph_.define_function(op_id(bytes_of(proto, F::kDomain), graph_[scope].name, bytes_of(proto, F::kOverload)),
                           scope);
    attributes_.note_copied(all_of(proto, F::kAttributeProto));
  }

  // Training reads the model's values by name, and writes to some initializers.
  void note_training(std::string_view proto) {
    using F = TrainingFields;
    for (const uint32_t number : {F::kInitializationBinding, F::kUpdateBinding}) {
      for (const std::string_view binding : all_of(proto, number)) {
        trained_[bytes_of(binding, EntryFields::kKey)] = true;
      }
    }
    attributes_.note_copied({}, {bytes_of(proto, F::kInitialization), bytes_of(proto, F::kAlgorithm)});
    for (Parts graphs = {bytes_of(proto, F::kAlgorithm)}; !graphs.empty();) {
      const Parts nodes = all_of(graphs.back(), GraphFields::kNode);
      graphs.pop_back();
      for (const std::string_view bytes : nodes) {
        const ParsedNode node(bytes);
        for (const std::string_view input : node.inputs) trained_.try_emplace(input, false);
        for (const std::string_view attribute : node.attributes) {
          std::ranges::copy(all_of(attribute, AttributeFields::kG), std::back_inserter(graphs));
        }
      }
    }
  }

  ScopeId read_nested(std::string_view proto) {
    if (visible_.size() > limits::kGraphNesting) {
      throw FormatError(fmt::format("graphs may nest at most {} deep", limits::kGraphNesting));
    }
    const ScopeId scope = add_scope(Scope::Kind::Nested, proto, GraphFields::kName, graph_[scope_].opset);
    read_body(scope, graph_body(proto));
    return scope;
  }

  std::string_view kept(std::string_view text) { return copies_names_ ? graph_.interner.text(text) : text; }

  ValueId declare(Open& in, std::string_view name) {
    const ValueId value = graph_.add_value(in.scope, unknown_, kept(name));
    if (!name.empty() && !in.values.insert(value)) {
      throw FormatError(fmt::format("the name {} is defined twice", quote(name)));
    }
    return value;
  }

  // Gives the first result, or None if the node is a constant.
  ValueId declare_results(Open& in, const ParsedNode& node, std::string_view bytes) {
    const auto first = static_cast<ValueId>(graph_.value_ids().size());
    for (const std::string_view name : node.outputs) declare(in, name);
    return read_constant_node(node, bytes, first) ? ValueId::None : first;
  }

  void declare_the_rest(Open& in) {
    if (in.declared) return;
    in.declared.emplace();
    for (const Field& field : in.unread) {
      if (field.number != in.node_field) continue;
      const ValueId first = declare_results(in, ParsedNode(field.bytes()), field.bytes());
      if (first != ValueId::None) in.declared->emplace_back(field.bytes(), first);
    }
  }

  ValueId find(std::string_view name) {
    for (const bool is_last_try : {false, true}) {
      for (Open& in : std::views::reverse(visible_)) {
        if (is_last_try) declare_the_rest(in);
        if (const ValueId found = in.values.find(name); found != ValueId::None) return found;
      }
    }
    return ValueId::None;
  }

  StoredValue& stored(ValueId value) {
    if (graph_[value].origin != kNoOrigin) return source_.values[graph_[value].origin];
    graph_.set_origin(value, source_.values.size());
    return source_.values.emplace_back();
  }

  void set_constant(ValueId value, const ReadTensor& read, StoredValue proto) {
    proto.is_external = read.is_external;
    stored(value) = proto;
    graph_.set_type(value, graph_.interner.type(Type::of(read.tensor)));
    const auto trained = trained_.find(graph_[value].name);
    const bool is_opaque = read.tensor.dtype == DType::Unknown || (trained != trained_.end() && trained->second);
    graph_.set_constant(value, read.tensor,
                        is_opaque         ? Value::Storage::None
                        : proto.is_sparse ? Value::Storage::Sparse
                                          : Value::Storage::Dense);
  }

  // False if it stays an op, as when its value is an attribute of its function.
  bool read_constant_node(const ParsedNode& node, std::string_view bytes, ValueId value) {
    if (node.op != "Constant" || !is_standard(node.domain) || node.outputs.size() != 1 || node.attributes.size() != 1) {
      return false;
    }
    for (const bool is_sparse : {false, true}) {
      const std::string_view proto =
          bytes_of(node.attributes[0], is_sparse ? AttributeFields::kSparseTensor : AttributeFields::kT);
      if (proto.empty()) continue;
      set_constant(value, (is_sparse ? read_sparse_tensor : read_tensor)(proto, source_.side_files),
                   {.tensor = proto, .node = bytes, .is_sparse = is_sparse});
      return true;
    }
    const Datum held = attributes_.read(node.attributes[0], false).value;
    const std::span<const Datum> items = held.is(Datum::Kind::List) ? held.list() : std::span(&held, 1);
    if (items.empty() || !items[0].is_number()) return false;
    const Shape shape = held.is(Datum::Kind::List) ? Shape{std::ssize(items)} : Shape();
    const DType dtype = items[0].is(Datum::Kind::Float) ? DType::F32 : DType::I64;
    const Tensor tensor = with_number_type(dtype, [&]<typename Number>(Number) {
      std::vector<Number> numbers;
      for (const Datum& item : items) {
        numbers.push_back(is_float(dtype) ? static_cast<Number>(item.real) : static_cast<Number>(item.integer));
      }
      return tensor_of(dtype, shape, numbers);
    });
    set_constant(value, {.tensor = tensor}, {.node = bytes});
    return true;
  }

  Origin add_boundary(std::string_view info) {
    source_.boundaries.push_back(in_function() ? std::string_view() : info);
    return source_.boundaries.size() - 1;
  }
  bool in_function() const { return graph_[scope_].kind == Scope::Kind::Function; }
  std::string_view boundary_name(std::string_view info) const {
    return in_function() ? info : bytes_of(info, ValueInfoFields::kName);
  }

  void state_type(ValueId value, std::string_view info) {
    if (!graph_[value].is_constant()) {
      graph_.set_type(value, graph_.interner.type(read_type(info, graph_.interner.symbols)));
    }
  }

  void read_input(std::string_view info) {
    const std::string_view name = boundary_name(info);
    const ValueId initialized = visible_.back().values.find(name);
    const bool has_default = initialized != ValueId::None && graph_[initialized].producer == NodeId::None;
    const ValueId value = has_default ? initialized : declare(visible_.back(), name);
    if (has_default && source_.ir_version < kFirstIrWithDefaults) {
      stored(value).info = info;
      stored(value).is_listed = true;
      return;
    }
    if (has_default) graph_.set_constant(value, graph_.constant(value), Value::Storage::Default);
    if (!in_function()) state_type(value, info);
    graph_.add_boundary(Role::Input, scope_, value, add_boundary(info));
  }

  struct ReadAttributes {
    AttributesId id = AttributesId::Empty;
    bool is_copyable = true;
  };

  // Blocks repeat, so short ones are remembered by their bytes.
  ReadAttributes read_attributes(const ParsedNode& parsed) {
    constexpr size_t kShort = 256;
    if (parsed.attributes.empty()) return {};
    const std::string_view all(parsed.attributes.front().begin(), parsed.attributes.back().end());
    const bool is_kept = all.size() <= kShort && is_standard(parsed.domain);
    if (const auto known = is_kept ? known_attributes_.find(all) : known_attributes_.end();
        known != known_attributes_.end()) {
      return {known->second};
    }
    std::vector<Attribute> attributes;
    const bool outer_saw_external_data = std::exchange(attributes_.saw_external_data, false);
    for (const std::string_view proto : parsed.attributes) {
      if (attributes.emplace_back(attributes_.read(proto, is_standard(parsed.domain))).value.is_none()) {
        attributes.pop_back();
      }
    }
    const AttributesId id = graph_.interner.attributes(attributes);
    const bool is_copyable =
        !std::exchange(attributes_.saw_external_data, outer_saw_external_data) && graph_.interner.scopes_in(id).empty();
    if (is_kept && is_copyable) known_attributes_[kept(all)] = id;
    return {id, is_copyable};
  }

  void read_node(const ParsedNode& parsed, std::string_view bytes, ValueId first_result) {
    const ReadAttributes attributes = read_attributes(parsed);
    const Node node{.op = op_id(parsed.domain, parsed.op, parsed.overload),
                    .attributes = attributes.id,
                    .results = {first_result, static_cast<uint32_t>(parsed.outputs.size())},
                    .scope = scope_,
                    .origin = static_cast<Origin>(source_.nodes.size())};
    if (node.op == OpId::Input || node.op == OpId::Output || parsed.op.empty()) {
      throw FormatError(fmt::format("the node {} has the op {}", quote(parsed.name), quote(parsed.op)));
    }
    source_.nodes.push_back({bytes.data(), static_cast<uint32_t>(bytes.size()),
                             attributes.is_copyable ? attributes.id : StoredNode::kNotCopyable});
    operands_.clear();
    const auto previous = static_cast<ValueId>(index_of(first_result) - 1);  // which most nodes read
    const bool is_near = previous != ValueId::None && graph_[previous].scope == scope_;
    for (const std::string_view name : parsed.inputs) {
      const ValueId value = name.empty()                               ? ValueId::None
                            : is_near && graph_[previous].name == name ? previous
                                                                       : find(name);
      operands_.push_back(value);
      if (value != ValueId::None || name.empty()) continue;
      throw FormatError(fmt::format("the {} node {} reads {}, which nothing defines", printable(parsed.op),
                                    quote(parsed.name), quote(name)));
    }
    const NodeId id = graph_.add_node(node, operands_);
    if (!parsed.name.empty()) graph_.set_node_name(id, kept(parsed.name));
  }

  // What refers to a value by name keeps that name alive.
  void keep(std::string_view name) {
    if (const ValueId found = visible_.back().values.find(name); found != ValueId::None) {
      graph_.add_boundary(Role::Keep, scope_, found, add_boundary(name));
    }
  }

  void read_nodes(Open& in) {
    ParsedNode parsed;
    for (const Field& field : in.unread) {
      if (field.number != in.node_field) continue;
      const std::string_view bytes = field.bytes();
      parsed.parse(bytes);
      if (const ValueId first = declare_results(in, parsed, bytes); first != ValueId::None) {
        read_node(parsed, bytes, first);
      }
    }
    if (!in.declared) return;
    for (const auto& [bytes, first] : *in.declared) read_node(ParsedNode(bytes), bytes, first);
  }

  void read_body(ScopeId scope, const Body& body) {
    const ScopeId outer = std::exchange(scope_, scope);
    Open& in = visible_.emplace_back(Open{scope, NameSet(graph_), Fields(body.message), body.node_field});
    in.values.reserve_more(body.node_count + body.initializers.size() + body.inputs.size());
    if (scope == kMain) {
      copies_names_ = is_mostly_weights(body.message, body.node_count + body.initializers.size());
      graph_.reserve(2 * body.node_count, 2 * (body.node_count + body.initializers.size()), 4 * body.node_count);
      source_.nodes.reserve(body.node_count);
      source_.values.reserve(body.initializers.size() + body.infos.size());
    }
    for (const bool is_sparse : {false, true}) {
      for (const std::string_view proto : is_sparse ? body.sparse_initializers : body.initializers) {
        const ReadTensor read = (is_sparse ? read_sparse_tensor : read_tensor)(proto, source_.side_files);
        set_constant(declare(in, read.name), read, {.tensor = proto, .is_sparse = is_sparse});
      }
    }
    for (const std::string_view info : body.inputs) read_input(info);

    read_nodes(in);
    for (const std::string_view info : body.infos) {
      const ValueId value = in.values.find(bytes_of(info, ValueInfoFields::kName));
      if (value == ValueId::None || stored(value).is_listed) continue;
      stored(value).info = info;
      const NodeId producer = graph_[value].producer;
      if (producer == NodeId::None || graph_[producer].role != Role::Input || in_function()) state_type(value, info);
    }

    for (const std::string_view info : body.outputs) {
      const ValueId value = find(boundary_name(info));
      if (value == ValueId::None) {
        throw FormatError(fmt::format("nothing defines the output {}", quote(boundary_name(info))));
      }
      const NodeId producer = graph_[value].producer;
      const bool is_computed =
          producer != NodeId::None && graph_[producer].role == Role::Compute && graph_[value].scope == scope;
      if (is_computed && !in_function() && !bytes_of(info, ValueInfoFields::kType).empty()) state_type(value, info);
      graph_.add_boundary(Role::Output, scope, value, add_boundary(info));
    }
    for (const std::string_view annotation : body.annotations) {
      keep(bytes_of(annotation, AnnotationFields::kTensorName));
      for (const std::string_view entry : all_of(annotation, AnnotationFields::kQuantParameterTensorNames)) {
        keep(bytes_of(entry, EntryFields::kValue));
      }
    }
    if (scope == kMain) {
      for (const auto& [name, is_written] : std::exchange(trained_, {})) keep(name);
    }
    visible_.pop_back();
    scope_ = outer;
  }

  Source& source_;
  Graph& graph_;
  const Type* unknown_;
  AttributeReader attributes_;
  ScopeId scope_{};
  bool copies_names_ = false;
  std::deque<Open> visible_;  // of the graph in hand and those around it
  absl::flat_hash_map<std::string_view, AttributesId> known_attributes_;
  std::vector<ValueId> operands_;
  std::map<std::string_view, bool> trained_;  // whether each is written too
};

}  // namespace

std::map<std::string_view, int64_t> imports_of(std::string_view message, uint32_t number) {
  std::map<std::string_view, int64_t> imports;
  for (const std::string_view proto : all_of(message, number)) {
    const std::string_view domain = bytes_of(proto, OpsetFields::kDomain);
    imports[is_standard(domain) ? "" : domain] = protobuf::integer_of(proto, OpsetFields::kVersion);
  }
  return imports;
}

std::unique_ptr<Source> read_model(const InputFile& file, Graph& graph) {
  auto source = std::make_unique<Source>(file);
  Reader(*source, graph).read();
  source->node_count = graph.node_ids().size();
  source->value_count = graph.value_ids().size();
  return source;
}

}  // namespace rw::onnx
