#include <fmt/format.h>

#include "adapters/tflite/metadata.h"
#include "adapters/tflite/options.h"
#include "adapters/tflite/sparsity.h"
#include "dsl/limits.h"
#include "dsl/text.h"

namespace rw::tflite {
namespace {

struct Opcode {
  OpId op;
  int64_t code;
  uint16_t version;
};

class SubgraphReader {
 public:
  SubgraphReader(Source& source, Graph& graph, std::span<const Opcode> opcodes, ScopeId scope,
                 const CompressedTensors& compressed)
      : source_(source),
        graph_(graph),
        opcodes_(opcodes),
        scope_(scope),
        subgraph_(source.subgraph(index_of(scope))),
        tensors_(subgraph_.tables(kSubGraph["tensors"])),
        compressed_(compressed),
        values_(tensors_.size(), ValueId::None),
        accounted_(source.accounted.emplace_back(tensors_.size())) {}

  void read(std::span<const std::pair<int, int>> dependencies) {
    const Vector<int32_t> inputs = subgraph_.numbers<int32_t>(kSubGraph["inputs"]);
    for (Origin place = 0; place < inputs.size(); ++place) {
      within([&] { return fmt::format("input {}", place); },
             [&] { graph_.add_boundary(Node::Role::Input, scope_, result(inputs[place], true), place); });
    }
    const auto first_op = static_cast<uint32_t>(graph_.node_ids().size());
    const Vector<Table> operators = subgraph_.tables(kSubGraph["operators"]);
    for (Origin index = 0; index < operators.size(); ++index) {
      within([&] { return fmt::format("operator {}", index); }, [&] { read_operator(operators[index], index); });
    }
    const Vector<int32_t> outputs = subgraph_.numbers<int32_t>(kSubGraph["outputs"]);
    for (Origin place = 0; place < outputs.size(); ++place) {
      within([&] { return fmt::format("output {}", place); },
             [&] { graph_.add_boundary(Node::Role::Output, scope_, operand(outputs[place]), place); });
    }
    for (const auto& [from, to] : dependencies) {
      if (from < 0 || to <= from || to >= std::ssize(operators)) {
        throw FormatError(fmt::format("operator {} cannot wait for operator {}", to, from));
      }
      graph_.add_control_edge(NodeId{first_op + from}, NodeId{first_op + to});
    }
  }

  // Where several places hold one tensor, its entries take them in turn.
  std::vector<SignatureEntry> read_signature(Vector<Table> entries, const Field& list) {
    std::map<int64_t, std::deque<Origin>> places;
    Origin next = 0;
    for (const int32_t tensor : subgraph_.numbers<int32_t>(list)) places[tensor].push_back(next++);
    std::vector<SignatureEntry> found;
    for (const Table entry : entries) {
      const int64_t tensor = entry.integer(kTensorMap["tensor_index"]);
      graph_.aliases.emplace(entry.bytes(kTensorMap["name"]), operand(tensor));
      std::deque<Origin>& open = places[tensor];
      found.push_back(open.empty()
                          ? SignatureEntry{.keep = graph_.add_boundary(Node::Role::Keep, scope_, operand(tensor))}
                          : SignatureEntry{open[0]});
      if (open.size() > 1) open.pop_front();
    }
    return found;
  }

 private:
  Table tensor(int64_t index) {
    if (index < 0 || index >= std::ssize(tensors_)) throw FormatError(fmt::format("there is no tensor {}", index));
    accounted_[index] = true;
    return tensors_[index];
  }

  std::string described(int64_t index) const {
    return fmt::format("tensor {} {}", index, quote(tensors_[index].bytes(kTensor["name"])));
  }

  SharedQuantization quantization_of(Table parameters, const Type& type) {
    for (const Field& field : tensor_fields_of_details(parameters)) {
      const int64_t index = parameters.table(kQuantizationParameters["details"]).integer(field);
      if (index != -1) tensor(index);
    }
    Quantization quantization;
    if (parameters.union_tag(kQuantizationParameters["details"]) != 0) {
      quantization.opaque = parameters.start() - source_.file.data();
      return std::make_shared<const Quantization>(quantization);
    }
    const Vector<float> scales = parameters.numbers<float>(kQuantizationParameters["scale"]);
    const Vector<int64_t> zero_points = parameters.numbers<int64_t>(kQuantizationParameters["zero_point"]);
    if (scales.empty() || !is_integer(type.dtype) || (scales.size() == 1 && scales[0] == 0)) return nullptr;
    if (zero_points.size() > 1 && zero_points.size() != scales.size()) {
      throw FormatError(
          fmt::format("it has {} but {}", counted(scales.size(), "scale"), counted(zero_points.size(), "zero point")));
    }
    for (size_t i = 0; i < scales.size(); ++i) {
      quantization.scale.push_back(scales[i]);
      quantization.zero_point.push_back(zero_points.empty() ? 0 : zero_points[i % zero_points.size()]);
    }
    // Old converters gave a bias the axis of its weights.
    if (quantization.per_axis() && type.shape.size() != 1) {
      quantization.axis = static_cast<int>(parameters.integer(kQuantizationParameters["quantized_dimension"]));
    }
    return std::make_shared<const Quantization>(std::move(quantization));
  }

  Type type_of(Table tensor, bool surely_ranked) {
    Type type{dtype_of(tensor.integer(kTensor["type"]))};
    const Vector<int32_t> shape = tensor.numbers<int32_t>(kTensor["shape"]);
    if (shape.size() > limits::kRank) {
      throw FormatError(fmt::format("its rank is {}, and may be at most {}", shape.size(), limits::kRank));
    }
    type.ranked = surely_ranked || !shape.empty() || tensor.integer(kTensor["has_rank"]) != 0;
    for (const int32_t extent : shape) type.shape.push_back(std::max<int64_t>(extent, kAnyExtent));
    if (const Table parameters = tensor.table(kTensor["quantization"])) {
      type.quantization = quantization_of(parameters, type);
    }
    require_fitting_quantization(type);
    return type;
  }

  ValueId add_value(int64_t index, Type& type, bool may_be_dynamic) {
    const Vector<int32_t> signature = tensors_[index].numbers<int32_t>(kTensor["shape_signature"]);
    for (size_t axis = 0; may_be_dynamic && signature.size() == type.shape.size() && axis < signature.size(); ++axis) {
      if (signature[axis] < 0) type.shape[axis] = kAnyExtent;
    }
    std::string_view name = tensors_[index].bytes(kTensor["name"]);
    if (is_mostly_weights(source_.structure, tensors_.size())) name = graph_.interner.text(name);
    return values_[index] = graph_.add_value(scope_, graph_.interner.type(type), name, static_cast<Origin>(index));
  }

  ValueId result(int64_t index, bool is_input) {
    const Table table = tensor(index);
    if (values_[index] != ValueId::None) {
      throw FormatError(described(index) + (graph_[values_[index]].producer == NodeId::None
                                                ? " is read before it is made"
                                                : " is made twice"));
    }
    within([&] { return described(index); },
           [&] {
             source_.buffer(table.integer(kTensor["buffer"]));
             Type type = type_of(table, is_input && !source_.states_ranks);
             add_value(index, type, true);
           });
    return values_[index];
  }

  // A tensor that no operator has made is a constant, a variable, or something that rules cannot see into.
  void read_stored(int64_t index) {
    const Table table = tensors_[index];
    std::string_view data = source_.buffer(table.integer(kTensor["buffer"]));
    const bool is_variable = table.integer(kTensor["is_variable"]) != 0;
    Type type = type_of(table, !data.empty());
    const bool holds_nothing = data.empty() && type.is_static() && element_count(type.shape) == 0;
    const bool is_constant = !is_variable && (!data.empty() || holds_nothing) && !compressed_.contains(index);
    const ValueId value = add_value(index, type, !is_constant);
    if (is_variable) graph_.set_state(value);
    if (!is_constant) return;

    const Table sparsity = table.table(kTensor["sparsity"]);
    const size_t needed = byte_count(type.dtype, element_count(type.shape));
    if (!sparsity && data.size() < needed) {
      throw FormatError(fmt::format("{}{} needs {} bytes, but its buffer has {}", name_of(type.dtype),
                                    shape_text(type.shape), needed, data.size()));
    }
    Tensor constant =
        Tensor::viewing(type.dtype, type.shape, sparsity || bits(type.dtype) == 0 ? data : data.substr(0, needed));
    constant.quantization = graph_[value].type->quantization;
    graph_.set_constant(value, sparsity ? densified(sparsity, data, constant) : constant,
                        sparsity ? Value::Storage::Sparse : Value::Storage::Dense);
  }

  ValueId operand(int64_t index) {
    tensor(index);
    if (values_[index] == ValueId::None) within([&] { return described(index); }, [&] { read_stored(index); });
    return values_[index];
  }

  AttributesId read_attributes(Table op, const Opcode& opcode) {
    arena_.clear();
    AttributeList attributes;
    bool has_unknown = opcode.code >= std::ssize(kBuiltins) || op.has_unknown_fields(kOperator);
    if (opcode.code == kCustomCode) {
      read_custom_options(source_.custom_options(op), arena_, attributes);
    } else if (opcode.code < std::ssize(kBuiltins)) {
      // The runtime ignores options of the wrong kind.
      const Builtin& builtin = kBuiltins[opcode.code];
      const Field& field = options_field(builtin);
      const Table options = op.union_tag(field) == builtin.options_tag ? op.table(field) : Table();
      if (builtin.options_tag != 0) {
        read_options(options, *field.choices[builtin.options_tag], graph_.scope_ids().size(), arena_, attributes);
        has_unknown = has_unknown || options.has_unknown_fields(*field.choices[builtin.options_tag]);
      }
      has_unknown = has_unknown || op.union_tag(field) >= field.choices.size();
    }
    if (has_unknown) {
      attributes.push_back({kUnknownOptions, Datum::of_size(source_.operators_with_unknowns.size())});
      source_.operators_with_unknowns.push_back(op);
    }

    if (const Vector<int32_t> inner = op.numbers<int32_t>(kOperator["intermediates"]); !inner.empty()) {
      attributes.push_back({kIntermediates, arena_.list_of(inner, [&](int32_t index) {
                              return Datum::of(graph_.interner.type(type_of(tensor(index), true)));
                            })});
    }
    if (const std::string_view flags = op.bytes(kOperator["mutating_variable_inputs"]);
        flags.find_first_not_of('\0') != std::string_view::npos) {
      attributes.push_back(
          {kMutatingInputs, arena_.list_of(flags, [](char flag) { return Datum::of_bool(flag != 0); })});
    }
    return graph_.interner.attributes({attributes.data(), attributes.size()});
  }

  void read_operator(Table op, Origin index) {
    const int64_t opcode_index = op.integer(kOperator["opcode_index"]);
    if (opcode_index >= std::ssize(opcodes_)) {
      throw FormatError(fmt::format("there is no operator code {}", opcode_index));
    }
    const Opcode& opcode = opcodes_[opcode_index];
    operands_.clear();
    for (const int32_t input : op.numbers<int32_t>(kOperator["inputs"])) {
      operands_.push_back(input == -1 ? ValueId::None : operand(input));
    }
    Node node{.op = opcode.op,
              .attributes = read_attributes(op, opcode),
              .scope = scope_,
              .origin = index,
              .version = opcode.version};
    node.results.first = static_cast<ValueId>(graph_.value_ids().size());
    for (const int32_t output : op.numbers<int32_t>(kOperator["outputs"])) {
      result(output, false);
      ++node.results.count;
    }
    graph_.add_node(node, operands_);
  }

  Source& source_;
  Graph& graph_;
  std::span<const Opcode> opcodes_;
  ScopeId scope_;
  Table subgraph_;
  Vector<Table> tensors_;
  const CompressedTensors& compressed_;
  std::vector<ValueId> values_;
  std::vector<bool>& accounted_;
  std::vector<ValueId> operands_;
  std::array<std::byte, 1024> arena_start_{};
  Arena arena_{arena_start_};
};

std::vector<Opcode> read_opcodes(Table model, Interner& interner) {
  std::vector<Opcode> opcodes;
  for (const Table opcode : model.tables(kModel["operator_codes"])) {
    const int64_t code = builtin_code(opcode);
    if (code < 0) throw FormatError(fmt::format("operator code {} is negative", opcodes.size()));
    opcodes.push_back(
        {interner.op(op_name_of(opcode)), code, static_cast<uint16_t>(opcode.integer(kOperatorCode["version"]))});
  }
  return opcodes;
}

// Makes the scopes, sizes the graph, and finds where the model's own bytes end.
void survey(Source& source, Graph& graph) {
  const Vector<Table> subgraphs = source.model.tables(kModel["subgraphs"]);
  if (subgraphs.empty()) throw FormatError("it has no subgraph");
  std::vector<bool> is_entry(subgraphs.size());
  is_entry[0] = true;
  for (const Table signature : source.model.tables(kModel["signature_defs"])) {
    const int64_t index = signature.integer(kSignatureDef["subgraph_index"]);
    if (index >= std::ssize(subgraphs)) {
      throw FormatError(fmt::format("a signature names subgraph {}, and there is no such subgraph", index));
    }
    is_entry[index] = true;
  }

  size_t end = source.structure.size();
  const auto extend_to = [&](std::string_view data) {
    end = std::max<size_t>(end, data.empty() ? 0 : data.data() + data.size() - source.file.data());
  };
  const auto buffer_count = std::ssize(source.model.tables(kModel["buffers"]));
  for (int64_t index = 1; index < buffer_count; ++index) extend_to(source.buffer(index));
  for (const Table entry : source.model.tables(kModel["metadata"])) source.buffer(entry.integer(kMetadata["buffer"]));
  for (const int32_t index : source.model.numbers<int32_t>(kModel["metadata_buffer"])) source.buffer(index);

  size_t nodes = 0;
  size_t values = 0;
  size_t uses = 0;
  for (Origin index = 0; index < subgraphs.size(); ++index) {
    const Table subgraph = subgraphs[index];
    graph.add_scope(is_entry[index] ? Scope::Kind::Entry : Scope::Kind::Function, subgraph.bytes(kSubGraph["name"]),
                    index);
    const size_t boundary =
        subgraph.numbers<int32_t>(kSubGraph["inputs"]).size() + subgraph.numbers<int32_t>(kSubGraph["outputs"]).size();
    nodes += boundary + subgraph.tables(kSubGraph["operators"]).size();
    values += subgraph.tables(kSubGraph["tensors"]).size();
    uses += boundary;
    for (const Table op : subgraph.tables(kSubGraph["operators"])) {
      uses += op.numbers<int32_t>(kOperator["inputs"]).size();
      extend_to(source.custom_options(op));
    }
    const Vector<Table> tensors = subgraph.tables(kSubGraph["tensors"]);
    for (size_t i = 0; !source.states_ranks && i < tensors.size(); ++i) {
      source.states_ranks = tensors[i].integer(kTensor["has_rank"]) != 0;
    }
  }
  // Only lists that are shared many times over can hold more operands than the file has bytes.
  if (uses > source.structure.size()) {
    throw FormatError("it is damaged: its operators list more operands than it has room for");
  }
  // Room for new ones too: pages that stay unused cost nothing, and growing would copy all.
  graph.reserve(2 * nodes, 2 * values, 2 * uses);
  source.tail = source.file.substr(end);
}

void mark_shared_constants(Graph& graph) {
  std::map<const char*, ValueId> holders;
  for (const ValueId value : graph.value_ids()) {
    if (graph[value].storage != Value::Storage::Dense) continue;
    const ValueId first = holders.try_emplace(graph.constant(value).bytes().view.data(), value).first->second;
    if (graph[first].scope == graph[value].scope) continue;
    graph.mark_as_sharing(first);
    graph.mark_as_sharing(value);
  }
}

}  // namespace

std::unique_ptr<Source> read_model(std::string_view file, Graph& graph) {
  auto source = std::make_unique<Source>();
  const VerifiedBuffer verified = verify(file, kModel);
  source->file = file;
  source->structure = verified.bytes;
  source->model = verified.root;
  if (const int64_t version = source->model.integer(kModel["version"]); version != kSchemaVersion) {
    throw FormatError(fmt::format("its schema version is {}, and only {} is known", version, kSchemaVersion));
  }
  survey(*source, graph);

  const std::vector<Opcode> opcodes = read_opcodes(source->model, graph.interner);
  const size_t count = graph.scope_ids().size();
  std::vector<CompressedTensors> compressed = compressed_tensors(source->metadata(kCompression));
  Dependencies dependencies = read_dependencies(source->metadata(kControlDependencies));
  compressed.resize(count);
  dependencies.resize(count);
  const Vector<Table> signatures = source->model.tables(kModel["signature_defs"]);
  source->signatures.resize(signatures.size());
  source->accounted.reserve(count);
  std::vector<std::vector<size_t>> signatures_of(count);
  for (size_t i = 0; i < signatures.size(); ++i) {
    signatures_of[signatures[i].integer(kSignatureDef["subgraph_index"])].push_back(i);
  }

  for (const ScopeId scope : graph.scope_ids()) {
    within([&] { return fmt::format("subgraph {}", index_of(scope)); },
           [&] {
             SubgraphReader reader(*source, graph, opcodes, scope, compressed[index_of(scope)]);
             reader.read(dependencies[index_of(scope)]);
             for (const size_t i : signatures_of[index_of(scope)]) {
               source->signatures[i] = {
                   reader.read_signature(signatures[i].tables(kSignatureDef["inputs"]), kSubGraph["inputs"]),
                   reader.read_signature(signatures[i].tables(kSignatureDef["outputs"]), kSubGraph["outputs"])};
             }
           });
  }
  if (graph.scope_ids().size() > 1) mark_shared_constants(graph);
  return source;
}

}  // namespace rw::tflite
