// Bytes to graph. A Const becomes a constant, a Placeholder an input, and what nothing reads an output.

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <charconv>

#include "adapters/tf/source.h"
#include "dsl/text.h"
#include "engine/io/mapped_pages.h"
#include "engine/text/notation.h"

namespace rw::tf {
namespace {

using Role = Node::Role;

struct ParsedNode {
  explicit ParsedNode(std::string_view proto) : bytes(proto) {
    using F = NodeFields;
    for (const Field& field : Fields(proto)) {
      switch (field.number) {
        case F::kName: name = field.bytes(); break;
        case F::kOp: op = field.bytes(); break;
        case F::kDevice: device = field.bytes(); break;
        case F::kInput: (field.bytes().starts_with('^') ? awaited : inputs).push_back(field.bytes()); break;
        default: break;
      }
    }
  }

  bool is_tied() const { return is_awaited || !awaited.empty(); }

  void copy_names(Interner& interner) {
    for (std::string_view* text : {&name, &op, &device}) *text = interner.text(*text);
    for (auto* list : {&inputs, &awaited}) {
      for (std::string_view& text : *list) text = interner.text(text);
    }
  }

  std::string_view bytes;
  std::string_view name;
  std::string_view op;
  std::string_view device;
  absl::InlinedVector<std::string_view, 3> inputs;
  absl::InlinedVector<std::string_view, 3> awaited;
  const Signature* signature = nullptr;
  AttributesId attributes = AttributesId::Empty;
  IdRange<ValueId> results;
  NodeId id = NodeId::None;
  ValueId held = ValueId::None;         // by a Const that has control edges
  std::vector<std::string_view> ports;  // of an unknown op, as far as they are read
  bool is_awaited = false;
  bool is_fed = false;
  bool is_fed_by_loader = false;
};

// Reads the main graph, or one function.
class BodyReader {
 public:
  BodyReader(Source& source, Graph& graph, AttributeReader& attributes, ScopeId scope)
      : source_(source), graph_(graph), attributes_(attributes), scope_(scope) {}

  void read_main(std::span<const std::string_view> nodes) {
    list(nodes);
    graph_.reserve(2 * nodes_.size(), 3 * nodes_.size(), 4 * nodes_.size());
    for (size_t i = 0; !source_.meta_graph.empty() && i < nodes_.size(); ++i) source_.main_names.insert(nodes_[i].name);
    const References references = references_in(source_);
    for (const auto& [key, tensor] : references.inputs) mention(tensor).is_fed = true;
    for (const auto& [key, tensor] : references.outputs) mention(tensor);
    for (const std::string_view tensor : references.fed_by_loader) mention(tensor).is_fed_by_loader = true;
    add_nodes();
    for (const auto& [key, tensor] : references.inputs) {
      graph_.aliases.emplace(key, value_named(tensor));
      if (node_named(TensorName(tensor).node).op != "Placeholder") hold(tensor, Role::Keep);
    }
    absl::flat_hash_set<ValueId> outputs;
    for (const auto& [key, tensor] : references.outputs) {
      const ValueId value = value_named(tensor);
      graph_.aliases.emplace(key, value);
      if (outputs.insert(value).second) hold(tensor, Role::Output);
    }
    for (const std::string_view name : references.kept) hold(name, Role::Keep);
    for (const std::string_view name : references.loaders) graph_.loaders.push_back(hold(name, Role::Keep));
    for (const ParsedNode& node : nodes_) {
      if (references.keeps_constants && node.op == "Const") hold(node.name, Role::Keep);
      hold_if_unread(node, references.outputs.empty());
    }
  }

  void read_function(std::string_view proto) {
    using F = FunctionFields;
    const std::string_view signature = bytes_of(proto, F::kSignature);
    const std::string_view shapes = bytes_of(lookup(proto, F::kAttr, "_input_shapes"), AttributeFields::kList);
    const std::vector<std::string_view> input_shapes = all_of(shapes, ListFields::kShape);
    for (const std::string_view argument : all_of(signature, OpFields::kInputArg)) {
      const size_t place = graph_[scope_].inputs.size();
      const int64_t code = integer_of(argument, ArgumentFields::kType);
      // They are those of the trace, and nothing makes a caller keep to more than the rank.
      Type type = place < input_shapes.size() ? read_shape(input_shapes[place], dtype_of(code)) : Type{dtype_of(code)};
      std::ranges::fill(type.shape, kAnyExtent);
      const ValueId value = add_value(type, bytes_of(argument, ArgumentFields::kName), {.code = code});
      arguments_[graph_[value].name] = graph_.add_boundary(Role::Input, scope_, value, add_boundary(argument));
    }
    list(all_of(proto, F::kNodeDef));
    absl::flat_hash_map<std::string_view, std::string_view> returned;
    for (const std::string_view bytes : all_of(proto, F::kRet)) {
      const std::string_view tensor = returned[bytes_of(bytes, kKey)] = bytes_of(bytes, kValue);
      if (argument_named(tensor) == NodeId::None) mention(tensor);
    }
    add_nodes();
    for (const std::string_view argument : all_of(signature, OpFields::kOutputArg)) {
      const std::string_view name = bytes_of(argument, ArgumentFields::kName);
      if (!returned.contains(name)) throw FormatError(fmt::format("nothing gives its output {}", quote(name)));
      graph_.add_boundary(Role::Output, scope_, value_named(returned[name]), add_boundary(argument));
    }
    // The definitions tell which of the others have an effect.
    for (const std::string_view bytes : all_of(proto, F::kControlRet)) {
      const ParsedNode& node = node_named(bytes_of(bytes, kValue));
      const bool is_unknown =
          !Signatures::is_built_in(node.op) || (node.op.ends_with("Call") && graph_.scopes_of(node.id).empty());
      if (is_unknown && !node.results.empty()) graph_.add_boundary(Role::Keep, scope_, node.results.first);
    }
  }

 private:
  bool in_function() const { return scope_ != kMain; }

  static void on_behalf_of(const ParsedNode& node, absl::FunctionRef<void()> action) {
    within([&] { return fmt::format("{} {}", printable(node.op), quote(node.name)); }, action);
  }

  void list(std::span<const std::string_view> protos) {
    nodes_.reserve(protos.size());
    by_name_.reserve(protos.size());
    const bool copies_names = !in_function() && is_mostly_weights(source_.graph, protos.size());
    bool has_unknown_ops = false;
    for (const std::string_view proto : protos) {
      ParsedNode& node = nodes_.emplace_back(proto);
      if (copies_names) node.copy_names(graph_.interner);
      if (node.name.empty() || node.op.empty()) {
        throw FormatError(fmt::format("node {} has no name or no op", nodes_.size()));
      }
      if (!by_name_.try_emplace(node.name, &node).second) {
        throw FormatError(fmt::format("two nodes are named {}", quote(node.name)));
      }
      const auto [known, is_new] = signatures_.try_emplace(node.op);
      if (is_new && !std::ranges::all_of(node.op, absl::ascii_isgraph)) {
        throw FormatError(fmt::format("the op of {} is {}, which is no name", quote(node.name), quote(node.op)));
      }
      node.signature = is_new ? known->second = source_.signatures.find(node.op) : known->second;
      has_unknown_ops = has_unknown_ops || node.signature == nullptr;
      source_.has_devices = source_.has_devices || !node.device.empty();
    }
    for (const ParsedNode& node : nodes_) {
      on_behalf_of(node, [&] {
        for (const std::string_view input : node.inputs) {
          if (has_unknown_ops && argument_named(input) == NodeId::None) mention(input);
        }
        for (const std::string_view name : node.awaited) {
          if (!arguments_.contains(name.substr(1))) node_named(name.substr(1)).is_awaited = true;
        }
      });
    }
  }

  ParsedNode& node_named(std::string_view name) const {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) throw FormatError(fmt::format("there is no node {}", quote(name)));
    return *found->second;
  }

  // A function's input is `name` or `name:0`.
  NodeId argument_named(std::string_view tensor) const {
    const auto found = arguments_.find(tensor.substr(0, tensor.size() - (tensor.ends_with(":0") ? 2 : 0)));
    return found == arguments_.end() ? NodeId::None : found->second;
  }

  // The results of an unknown op show only by being read.
  ParsedNode& mention(std::string_view tensor) {
    const size_t colon = tensor.find(':');
    ParsedNode& node = node_named(tensor.substr(0, colon));
    if (node.signature != nullptr) return node;
    constexpr uint32_t kMostPorts = 1 << 16;
    if (!in_function()) {
      node.ports.resize(std::max<size_t>(node.ports.size(), std::min(TensorName(tensor).port, kMostPorts) + 1));
    } else if (std::ranges::count(node.ports, tensor.substr(colon + 1)) == 0) {
      node.ports.push_back(tensor.substr(colon + 1));
    }
    return node;
  }

  // `node:out:index` in a function.
  size_t port_in(const ParsedNode& node, std::string_view tensor) const {
    if (!in_function()) return TensorName(tensor).port;
    const std::string_view port = tensor.substr(tensor.find(':') + 1);
    if (node.signature == nullptr) return std::ranges::find(node.ports, port) - node.ports.begin();
    const TensorName within(port);
    if (node.signature->outputs.size() == 1) return within.port;
    const Ports ports = ports_of(node.signature->outputs, graph_.interner.attributes(node.attributes));
    const auto is_it = [&](const Port& p) { return p.argument->name == within.node && p.index == within.port; };
    return std::ranges::find_if(ports, is_it) - ports.begin();
  }

  ValueId value_named(std::string_view tensor) const {
    if (const NodeId argument = argument_named(tensor); argument != NodeId::None) {
      return graph_.boundary_value(argument);
    }
    const ParsedNode& node = node_named(tensor.substr(0, tensor.find(':')));
    const size_t port = port_in(node, tensor);
    if (port >= node.results.size()) {
      throw FormatError(
          fmt::format("there is no {}, since that node has {}", quote(tensor), counted(node.results.size(), "result")));
    }
    return node.results[port];
  }

  // In a function, `node:out` without an index is all of that list.
  void append_values(std::string_view tensor, std::vector<ValueId>& values) const {
    values.push_back(value_named(tensor));
    if (!in_function() || std::ranges::count(tensor, ':') != 1 || argument_named(tensor) != NodeId::None) return;
    const ParsedNode& node = node_named(TensorName(tensor).node);
    if (node.signature == nullptr) return;
    const Ports ports = ports_of(node.signature->outputs, graph_.interner.attributes(node.attributes));
    for (size_t i = port_in(node, tensor) + 1; i < ports.size() && ports[i].index > 0; ++i) {
      values.push_back(node.results[i]);
    }
  }

  ValueId add_value(const Type& type, std::string_view name, const StoredValue& stored) {
    source_.values.push_back(stored);
    return graph_.add_value(scope_, graph_.interner.type(type), name, source_.values.size() - 1);
  }

  Origin add_boundary(std::string_view text) {
    source_.boundaries.push_back(text);
    return source_.boundaries.size() - 1;
  }

  // A node without results stays by itself.
  NodeId hold(std::string_view tensor, Role role) {
    const ParsedNode& node = node_named(TensorName(tensor).node);
    return node.results.empty() ? node.id
                                : graph_.add_boundary(role, scope_, value_named(tensor), add_boundary(tensor));
  }

  void hold_if_unread(const ParsedNode& node, bool may_be_output) {
    bool is_read = node.is_awaited || (node.id != NodeId::None && graph_[node.id].role == Role::Input);
    for (const ValueId result : node.results) is_read = is_read || graph_[result].use_count > 0;
    if (is_read || node.results.empty()) return;
    // Each branch of a version-1 conditional has such a pivot, whether it needs one or not.
    const bool is_pivot =
        node.op == "Identity" && node.inputs.size() == 1 && node_named(TensorName(node.inputs[0]).node).op == "Switch";
    if (is_pivot) return;
    const bool has_effect = node.signature != nullptr && node.signature->is_stateful &&
                            (node.op.starts_with("Assign") || node.op.starts_with("Apply") ||
                             node.op.starts_with("Var") || node.op.starts_with("Scatter"));
    const DType dtype = graph_[node.results.first].type->dtype;
    const bool saves = dtype == DType::String && node.op == "Identity" && !node.awaited.empty();
    const bool is_output = may_be_output && node.op != "Const" && !has_effect && !saves && !is_gradient(node.name) &&
                           node.op != "ReadVariableOp" && node.name.find("/Read/") == std::string_view::npos &&
                           dtype != DType::Resource;
    // The others are what training would need.
    const size_t count =
        !is_output || node.op.starts_with("FusedBatchNorm") || node.op == "Merge" ? 1 : node.results.size();
    for (size_t i = 0; i < count; ++i) hold(graph_[node.results[i]].name, is_output ? Role::Output : Role::Keep);
  }

  void declare_constant(ParsedNode& node) {
    const std::string_view proto = bytes_of(lookup(node.bytes, NodeFields::kAttr, "value"), AttributeFields::kTensor);
    if (proto.empty()) throw FormatError("it has no value");
    const Tensor tensor = read_tensor(proto);
    StoredValue stored{node.bytes, {}, integer_of(proto, TensorFields::kDtype), StoredValue::Kind::Constant};
    const bool is_tied = node.is_tied();
    node.results = {add_value(Type::of(tensor), is_tied ? "" : node.name, stored), 1};
    graph_.set_constant(node.results.first, tensor);
    if (!is_tied) return;
    node.held = node.results.first;
    node.results.first = add_value(Type::of(tensor), node.name, {node.bytes, {}, stored.code});
  }

  void declare_input(ParsedNode& node) {
    const auto stated = [&](std::string_view name) { return lookup(node.bytes, NodeFields::kAttr, name); };
    const int64_t code = integer_of(stated("dtype"), AttributeFields::kType);
    constexpr int64_t kLastWithoutScalars = 21;
    const std::string_view shape = bytes_of(stated("shape"), AttributeFields::kShape);
    const auto has_scalars = [&] {
      return integer_of(bytes_of(source_.graph, GraphFields::kVersions), VersionsFields::kProducer) >
             kLastWithoutScalars;
    };
    const bool is_stated = !read_shape(shape).shape.empty() || (!stated("shape").empty() && has_scalars());
    const std::string_view name = bytes_of(stated(kTensorName), AttributeFields::kS);
    node.results = {add_value(is_stated ? read_shape(shape, dtype_of(code)) : Type{dtype_of(code)},
                              name.empty() ? node.name : name, {node.bytes, {}, code, StoredValue::Kind::Placeholder}),
                    1};
    node.id = graph_.add_boundary(Role::Input, scope_, node.results.first, add_boundary(node.name));
  }

  void declare_op(ParsedNode& node) {
    absl::InlinedVector<Attribute, 8> listed;
    std::vector<std::string_view> shapes;
    for (const Field& field : Fields(node.bytes)) {
      if (field.number != NodeFields::kAttr) continue;
      const std::string_view name = bytes_of(field.bytes(), kKey);
      const std::string_view value = bytes_of(field.bytes(), kValue);
      if (name == kOutputShapes) shapes = all_of(bytes_of(value, AttributeFields::kList), ListFields::kShape);
      if (name != kOutputShapes) listed.push_back(attributes_.read(name, value));
    }
    if (!node.device.empty()) listed.push_back({kDevice, Datum::of(node.device).flagged(Datum::kHint)});
    const std::span attributes(listed.data(), listed.size());
    std::ranges::sort(attributes, {}, &Attribute::name);
    node.attributes = graph_.interner.attributes(attributes);

    absl::InlinedVector<int64_t, 8> codes;
    if (node.signature != nullptr) {
      for (const Port& port : ports_of(node.signature->outputs, attributes)) codes.push_back(port.code);
      if (const size_t count = ports_of(node.signature->inputs, attributes, node.inputs.size()).size();
          count != node.inputs.size()) {
        throw FormatError(fmt::format("it needs {}, but has {}", counted(count, "input"), node.inputs.size()));
      }
    } else if (const Datum* types = find_attribute(attributes, "_output_types");
               types != nullptr && types->is(Datum::Kind::List)) {
      std::ranges::transform(types->list(), std::back_inserter(codes), code_in);
    }
    if (node.signature == nullptr) {
      codes.resize(std::max({codes.size(), node.ports.size(), size_t{node.is_awaited ? 0U : 1U}}));
    }
    attributes_.clear();
    node.results = {static_cast<ValueId>(graph_.value_ids().size()), static_cast<uint32_t>(codes.size())};
    for (size_t i = 0; i < codes.size(); ++i) {
      const bool is_stated = i < shapes.size() && node.op != "NextIteration";
      add_value(is_stated ? read_shape(shapes[i], dtype_of(codes[i])) : Type{dtype_of(codes[i])},
                i == 0 ? node.name : graph_.interner.text(fmt::format("{}:{}", node.name, i)),
                {node.bytes, i < node.ports.size() ? node.ports[i] : "", codes[i]});
    }
  }

  OpId op_of(const ParsedNode& node) {
    const bool is_fed = (node.is_fed || node.is_fed_by_loader) && !node.op.starts_with("Placeholder");
    const auto [known, is_new] = ops_.try_emplace({node.op, is_fed});
    const auto prefix = [&] { return is_fed ? kFedPrefix : Signatures::is_built_in(node.op) ? "" : kCustomPrefix; };
    return is_new ? known->second = graph_.interner.op(fmt::format("{}{}", prefix(), node.op)) : known->second;
  }

  void add_nodes() {
    const auto declare = [&](ParsedNode& node) {
      on_behalf_of(node, [&] {
        const bool is_input =
            node.op == "Placeholder" && !in_function() && !node.is_fed_by_loader && node.awaited.empty();
        is_input                                                       ? declare_input(node)
        : node.op == "Const" && !node.is_fed && !node.is_fed_by_loader ? declare_constant(node)
                                                                       : declare_op(node);
      });
    };
    // What a tied Const holds has no name, so it comes last: of equal constants, the first one stays.
    std::vector<ParsedNode*> tied;
    for (ParsedNode& node : nodes_) node.op == "Const" && node.is_tied() ? tied.push_back(&node) : declare(node);
    for (ParsedNode* node : tied) declare(*node);
    std::vector<ValueId> operands;
    for (ParsedNode& node : nodes_) {
      if (node.id != NodeId::None || (!node.results.empty() && graph_[node.results.first].is_constant())) continue;
      operands.assign(node.held == ValueId::None ? 0 : 1, node.held);
      on_behalf_of(node, [&] {
        for (const std::string_view input : node.inputs) append_values(input, operands);
      });
      node.id = graph_.add_node({.op = op_of(node),
                                 .attributes = node.attributes,
                                 .results = node.results,
                                 .scope = scope_,
                                 .origin = static_cast<Origin>(source_.nodes.size())},
                                operands);
      source_.nodes.push_back({node.bytes, node.name});
      if (node.results.empty()) graph_.set_node_name(node.id, node.name);
      graph_.has_loops = graph_.has_loops || node.op.ends_with("NextIteration");
    }
    for (const ParsedNode& node : nodes_) {
      for (const std::string_view name : node.awaited) {
        const auto argument = arguments_.find(name.substr(1));
        graph_.add_control_edge(argument != arguments_.end() ? argument->second : node_named(name.substr(1)).id,
                                node.id);
      }
    }
  }

  Source& source_;
  Graph& graph_;
  AttributeReader& attributes_;
  ScopeId scope_;
  std::vector<ParsedNode> nodes_;
  absl::flat_hash_map<std::string_view, ParsedNode*> by_name_;
  absl::flat_hash_map<std::string_view, NodeId> arguments_;
  absl::flat_hash_map<std::string_view, const Signature*> signatures_;
  absl::flat_hash_map<std::pair<std::string_view, bool>, OpId> ops_;
};

std::string_view served_meta_graph(std::string_view saved_model) {
  const std::vector<std::string_view> all = all_of(saved_model, SavedModelFields::kMetaGraphs);
  if (all.empty()) throw FormatError("it has no meta graph");
  const auto served = std::ranges::find_if(all, [](std::string_view meta_graph) {
    return std::ranges::count(all_of(bytes_of(meta_graph, MetaGraphFields::kMetaInfoDef), MetaInfoFields::kTags),
                              "serve") > 0;
  });
  return served == all.end() ? all[0] : *served;
}

// A function with attributes of its own is a template, and is only copied.
std::map<std::string_view, ScopeId> declare_functions(Source& source, Graph& graph,
                                                      std::span<const std::string_view> libraries) {
  std::map<std::string_view, ScopeId> scopes;
  for (const std::string_view library : libraries) {
    for (const std::string_view function : all_of(library, LibraryFields::kFunction)) {
      const std::string_view signature = bytes_of(function, FunctionFields::kSignature);
      const std::string_view name = bytes_of(signature, OpFields::kName);
      source.functions.push_back(function);
      source.signatures.add(signature);
      if (!bytes_of(signature, OpFields::kAttr).empty() || scopes.contains(name)) continue;
      scopes[name] = graph.add_scope(Scope::Kind::Function, name, source.scopes.size());
      source.scopes.push_back(function);
      graph.define_function(graph.interner.op(fmt::format("{}{}", kCustomPrefix, name)), scopes[name]);
    }
  }
  return scopes;
}

}  // namespace

bool is_gradient(std::string_view name) {
  return name.starts_with("gradient") ? name.find('/') != std::string_view::npos
                                      : name.find("/gradients") != std::string_view::npos;
}

TensorName::TensorName(std::string_view text) : node(text.substr(0, text.find(':'))) {
  if (node.size() == text.size()) return;
  const auto [end, error] = std::from_chars(text.begin() + node.size() + 1, text.end(), port);
  if (error != std::errc() || end != text.end()) port = UINT32_MAX;
}

std::unique_ptr<Source> read_model(const InputFile& file, Graph& graph) {
  auto source = std::make_unique<Source>(file);
  source->form = form_of(file.bytes()).value();
  const Container container = source->form.container;
  if (source->form.is_text) source->parsed = binary_of(file.bytes(), container);
  source->bytes = source->form.is_text ? source->parsed : file.bytes();
  if (container != Container::Graph) {
    source->meta_graph = container == Container::MetaGraph ? source->bytes : served_meta_graph(source->bytes);
  }
  source->graph =
      container == Container::Graph ? source->bytes : bytes_of(source->meta_graph, MetaGraphFields::kGraphDef);
  const std::string_view info = bytes_of(source->meta_graph, MetaGraphFields::kMetaInfoDef);
  for (const std::string_view op : all_of(bytes_of(info, MetaInfoFields::kStrippedOpList), 1)) {
    source->signatures.add(op);
  }

  graph.has_portable_origins = graph.is_open = true;
  graph.add_scope(Scope::Kind::Entry, {}, 0);
  source->scopes.emplace_back();
  std::vector<std::string_view> nodes;
  std::vector<std::string_view> libraries;
  for (const Field& field : Fields(source->graph)) {
    if (field.number == GraphFields::kNode) nodes.push_back(field.bytes());
    if (field.number == GraphFields::kLibrary) libraries.push_back(field.bytes());
  }
  const std::map<std::string_view, ScopeId> functions = declare_functions(*source, graph, libraries);
  AttributeReader attributes(functions);
  BodyReader(*source, graph, attributes, kMain).read_main(nodes);
  for (const auto& [name, scope] : functions) {
    try {
      BodyReader(*source, graph, attributes, scope).read_function(source->scopes[graph[scope].origin]);
    } catch (const FormatError& cause) {
      throw FormatError(fmt::format("in the function {}: {}", quote(name), cause.what()));
    }
  }
  source->opaque = std::move(attributes.opaque);
  const NodeId looping =
      sort_nodes(graph, [&](NodeId node) { return graph.has_loops && graph.op_name(node).ends_with("NextIteration"); });
  if (looping != NodeId::None) throw FormatError(describe(graph, looping) + " depends on its own result");
  source->boundary_count = source->boundaries.size();
  source->node_count = graph.node_ids().size();
  source->interface_size = graph[kMain].inputs.size() + graph[kMain].outputs.size();
  return source;
}

}  // namespace rw::tf
