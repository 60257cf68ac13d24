// Builds the graph of a symbol.

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <numeric>

#include "adapters/mxnet/control_flow.h"
#include "adapters/mxnet/source.h"
#include "dsl/limits.h"
#include "dsl/text.h"

namespace rw::mxnet {
namespace {

bool holds_none(const Datum& value) {
  return value.is(Datum::Kind::List) && std::ranges::any_of(value.list(), &Datum::is_none);
}

class Reader {
 public:
  Reader(Source& source, Graph& graph, size_t file_size)
      : source_(source), graph_(graph), unknown_(graph.interner.type({})), results_left_(file_size + (1U << 16U)) {
    const std::vector<Array>& arrays = source.params.arrays;
    for (uint32_t i = 0; source.params.end == Params::End::Whole && i < arrays.size(); ++i) {
      if (arrays[i].tensor) arrays_[arrays[i].name()] = i;
    }
  }

  void read() {
    const Symbol& symbol = source_.symbol;
    graph_.has_portable_origins = true;
    graph_.reserve(symbol.nodes.size() + symbol.heads.size(), symbol.nodes.size(), 2 * symbol.nodes.size());
    graph_.add_scope(Scope::Kind::Entry);
    usual_dtype_ = usual_dtype();
    Body main{symbol, kMain};
    std::vector<uint32_t> all(symbol.nodes.size());
    std::iota(all.begin(), all.end(), 0);
    for (const uint32_t id : all) {
      const SymbolNode& node = symbol.nodes[id];
      if (node.is_variable()) main.results[id] = {variable(node.name, &node), 1};
    }
    read_nodes(main, post_order(symbol, all));

    std::vector<bool> is_named(source_.params.arrays.size());
    for (const StoredVariable& variable : source_.variables) {
      if (variable.array != kNoOrigin) is_named[variable.array] = true;
    }
    for (uint32_t i = 0; i < is_named.size(); ++i) {
      if (!is_named[i]) source_.strays.push_back(i);
    }
  }

 private:
  // One graph of the file, and what its nodes have become.
  struct Body {
    const Symbol& symbol;
    ScopeId scope;
    std::vector<IdRange<ValueId>> results = std::vector<IdRange<ValueId>>(symbol.nodes.size());
    std::vector<NodeId> nodes = std::vector<NodeId>(symbol.nodes.size(), NodeId::None);
  };

  // MXNet infers an input's type from the weights, unless a cast lies between them.
  DType usual_dtype() const {
    for (const SymbolNode& node : source_.symbol.nodes) {
      const OpInfo* op = find_op(node.op);
      if (op != nullptr && (op->name == "Cast" || op->name == "amp_cast")) break;
      if (op == nullptr || op->operands.size() < 2 || op->operands[1].name != "weight" || node.inputs.size() < 2) {
        continue;
      }
      const auto found = arrays_.find(source_.symbol.nodes[node.inputs[1].node].name);
      const DType dtype = found == arrays_.end() ? DType::F32 : source_.params.arrays[found->second].tensor->dtype;
      return is_float(dtype) ? dtype : DType::F32;
    }
    return DType::F32;
  }

  Datum parsed(const SymbolNode& node, std::string_view name, TextKind kind, std::string_view text) {
    const std::optional<Datum> value = parse_attribute(kind, text, arena_);
    const bool may_hold_none = kind == TextKind::Any || name == "begin" || name == "end" || name == "step";
    if (value && (may_hold_none || !holds_none(*value))) return *value;
    throw FormatError(
        fmt::format("{}: `{}` must be {}, not {}", describe(node), name, description(kind), quote(text.substr(0, 80))));
  }

  Type input_type(const SymbolNode* node) {
    Type type{usual_dtype_};
    if (const std::string* code = node == nullptr ? nullptr : node->find("__dtype__")) {
      std::optional<Datum> stated = parse_attribute(TextKind::DType, *code, arena_);
      if (!stated) stated = Datum::of(dtype_of_code(parsed(*node, "__dtype__", TextKind::Int, *code).integer));
      if (!stated->is_none() && stated->dtype() != DType::Unknown) type.dtype = stated->dtype();
    }
    const std::string* text = node == nullptr ? nullptr : node->find("__shape__");
    if (text == nullptr) return type;
    // Python leaves a `None` in a shape as it is.
    const Datum shape = parse_attribute(TextKind::Ints, *text, arena_).value_or(Datum::none());
    if (shape.is_none() || shape.size > limits::kRank) return type;
    const int64_t least = source_.style.has_numpy_shapes ? 0 : 1;
    for (const Datum& extent : shape.list()) {
      type.shape.push_back(extent.is_none() || extent.integer < least ? kAnyExtent : extent.integer);
    }
    type.ranked = std::ssize(type.shape) >= least;
    return type;
  }

  // MXNet binds variables by name, so two of one name are one.
  ValueId variable(std::string_view name, const SymbolNode* node) {
    const auto [known, is_new] = variables_.try_emplace(name);
    if (!is_new) return known->second;
    const auto found = arrays_.find(name);
    const Array* array = found == arrays_.end() ? nullptr : &source_.params.arrays[found->second];
    const Type type = array != nullptr ? Type::of(*array->tensor) : input_type(node);
    const ValueId value = graph_.add_value(kMain, graph_.interner.type(type), name, source_.variables.size());
    source_.variables.push_back({node, array != nullptr ? found->second : kNoOrigin});
    if (array != nullptr) {
      graph_.set_constant(value, *array->tensor, array->is_sparse ? Value::Storage::Sparse : Value::Storage::Dense);
    } else {
      graph_.add_boundary(Node::Role::Input, kMain, value);
    }
    return known->second = value;
  }

  // How many results of each node are read, at the least.
  static std::vector<size_t> read_counts(const Symbol& symbol) {
    std::vector<size_t> counts(symbol.nodes.size());
    const auto count = [&](const Entry& entry) {
      counts[entry.node] = std::max<size_t>(counts[entry.node], entry.index + 1);
    };
    for (const SymbolNode& node : symbol.nodes) std::ranges::for_each(node.inputs, count);
    std::ranges::for_each(symbol.heads, count);
    return counts;
  }

  void read_nodes(Body& body, std::span<const uint32_t> order) {
    const std::vector<size_t> counts = read_counts(body.symbol);
    for (const uint32_t id : order) {
      if (!body.symbol.nodes[id].is_variable()) read_node(body, id, counts[id]);
    }
    for (const Entry& head : body.symbol.heads) {
      const ValueId value = value_of(body, head);
      graph_.add_boundary(Node::Role::Output, body.scope, value);
      // Ops may share a name, and then the label of an output is the one that counts.
      const SymbolNode& node = body.symbol.nodes[head.node];
      if (body.scope != kMain || node.is_variable()) continue;
      const size_t total = total_results(graph_, body.nodes[head.node]);
      source_.labels[graph_[value].name] = {node.name, result_suffix(find_op(node.op), head.index, total)};
    }
  }

  ValueId value_of(const Body& body, const Entry& entry) {
    const SymbolNode& node = body.symbol.nodes[entry.node];
    if (entry.index >= body.results[entry.node].size()) {
      throw FormatError(fmt::format("{} has no result {}", describe(node), entry.index));
    }
    const ValueId value = body.results[entry.node][entry.index];
    if (node.is_variable() && body.scope == kMain) {
      uint32_t& version = source_.variables[graph_[value].origin].version;
      version = std::max(version, entry.version);
    }
    return value;
  }

  // Those at their defaults are left out, since `()` may stand for one that depends on the others.
  void add_attribute(const SymbolNode& node, const OpInfo* op, std::string_view name, std::string_view text,
                     std::vector<Attribute>& attributes) {
    if (const std::string note = note_name(name); !note.empty()) {
      attributes.push_back({arena_.text(note), Datum::of(text).flagged(Datum::kHint)});
      return;
    }
    const AttributeInfo* known = op == nullptr ? nullptr : op->find(name);
    Datum value = parsed(node, name, known == nullptr ? TextKind::Any : known->kind, text);
    if (known == nullptr) {
      if (value.is_none()) value = Datum::of(text);  // a copy of the node would drop it
      source_.untyped_texts.try_emplace(fmt::format("{}={}", name, attribute_text(TextKind::Any, value)), text);
      attributes.push_back({name, value});
      return;
    }
    if (value.is_none() || means_no_axis(source_.style, *op, name, text)) return;
    if (known->default_text == attribute_text(known->kind, value)) return;
    attributes.push_back({name, op->is_hint(name) ? value.flagged(Datum::kHint) : value});
  }

  std::vector<Attribute> attributes_of(const SymbolNode& node, const OpInfo* op) {
    const bool has_bodies = !body_names(node.op).empty();
    std::vector<Attribute> attributes;
    absl::flat_hash_set<std::string_view> seen;
    const auto add_all = [&](const Texts& texts) {
      for (const auto& [name, text] : texts) {
        const bool is_hidden = has_bodies ? is_wiring(name) : node.op == "Custom" && name == "op_type";
        if (!is_hidden && (!node.parameters || seen.insert(name).second)) {
          add_attribute(node, op, name, text, attributes);
        }
      }
    };
    add_all(node.attributes);
    if (node.parameters) add_all(*node.parameters);
    for (const AttributeInfo& needed :
         op == nullptr || has_bodies ? std::span<const AttributeInfo>() : op->attributes) {
      if (needed.default_text || needed.name == "end" || find_attribute(attributes, needed.name) != nullptr) continue;
      attributes.push_back({needed.name, Datum::unknown("the file lacks an attribute")});
    }
    return attributes;
  }

  // The loader makes up the variables that an old file leaves out.
  void add_implied_operands(const SymbolNode& node, const OpInfo& op, std::span<const Attribute> attributes,
                            std::vector<ValueId>& operands) {
    const auto has = [&](std::string_view name, std::string_view text) {
      const AttributeInfo* known = op.find(name);
      const Datum* stated = find_attribute(attributes, name);
      return known != nullptr &&
             (stated != nullptr ? attribute_text(known->kind, *stated) : known->default_text) == text;
    };
    while (operands.size() < op.operands.size()) {
      const OperandInfo& operand = op.operands[operands.size()];
      if ((!operand.is_learned() && operand.name != "label") || (operand.name == "bias" && has("no_bias", "True")) ||
          (op.name == "LeakyReLU" && !has("act_type", "prelu"))) {
        return;
      }
      operands.push_back(variable(graph_.interner.text(fmt::format("{}_{}", node.name, operand.name)), nullptr));
    }
  }

  // Gives the operands.
  std::vector<ValueId> read_bodies(const SymbolNode& node, std::span<const ValueId> inputs,
                                   std::vector<Attribute>& attributes) {
    const Wiring wiring = read_wiring(node);
    for (size_t i = 0; i < wiring.bodies.size(); ++i) {
      Body body{node.subgraphs[i], graph_.add_scope(Scope::Kind::Nested)};
      const IdRange<ValueId> carried = add_values(body.scope, wiring.operands.size());
      for (const ValueId value : carried) graph_.add_boundary(Node::Role::Input, body.scope, value);
      const std::vector<uint32_t> variables = needed_variables(body.symbol);
      for (size_t k = 0; k < variables.size(); ++k) {
        const Wiring::Variable& wired = wiring.bodies[i][k];
        const bool is_captured = wired.operand == Wiring::kCaptured;
        body.results[variables[k]] = {is_captured ? inputs[wired.input] : carried[wired.operand], 1};
        if (!is_captured) graph_.rename(carried[wired.operand], body.symbol.nodes[variables[k]].name);
      }
      read_nodes(body, needed_nodes(body.symbol));
      attributes.push_back({body_names(node.op)[i], Datum::of(body.scope)});
    }
    if (node.op == "_foreach") attributes.push_back({kDataCount, Datum::of_size(wiring.data_count)});
    std::vector<ValueId> operands;
    for (const uint32_t input : wiring.operands) operands.push_back(inputs[input]);
    return operands;
  }

  // Equal subgraphs get one key, in any file.
  Datum key_of_subgraphs(const SymbolNode& node) {
    std::string text;
    for (const Symbol& subgraph : node.subgraphs) text += symbol_text(subgraph, source_.style);
    const std::string_view key = graph_.interner.text(fmt::format("{:016x}", std::hash<std::string>()(text)));
    source_.subgraphs[key] = &node.subgraphs;
    return Datum::of(key);
  }

  IdRange<ValueId> add_values(ScopeId scope, size_t count) {
    const auto first = static_cast<ValueId>(graph_.value_ids().size());
    for (size_t i = 0; i < count; ++i) graph_.add_value(scope, unknown_);
    return {first, static_cast<uint32_t>(count)};
  }

  // A value goes by its node, or among several by what MXNet calls it. The other name is an alias.
  IdRange<ValueId> add_results(ScopeId scope, const SymbolNode& node, const OpInfo* op,
                               std::span<const Attribute> attributes, size_t read_count) {
    const std::optional<ResultCounts> known = result_counts(op, attributes);
    const size_t count = std::max({known ? known->visible : node.result_count, read_count, size_t{1}});
    if (known && count > std::max(known->total, known->visible)) {
      throw FormatError(fmt::format("{} has no result {}", describe(node), count - 1));
    }
    if (count > std::exchange(results_left_, results_left_ - count)) {
      throw FormatError(fmt::format("{} has {} results, too many for a file of this size", describe(node), count));
    }
    const IdRange<ValueId> results = add_values(scope, count);
    for (size_t i = 0; i < count; ++i) {
      Label label{node.name, result_suffix(op, i, known ? known->total : count)};
      const std::string_view full = graph_.interner.text(fmt::format("{}_{}", node.name, label.suffix));
      const bool goes_by_node = count == 1 || label.suffix == "output";
      graph_.rename(results[i], goes_by_node ? node.name : full);
      if (i == 0) graph_.aliases.emplace(goes_by_node ? full : node.name, results[i]);
      if (label.suffix != "output") source_.labels.try_emplace(graph_[results[i]].name, std::move(label));
    }
    return results;
  }

  OpId op_of(const SymbolNode& node, const OpInfo* op) {
    const std::string* type = node.op == "Custom" ? node.find("op_type") : nullptr;
    const OpId id = op != nullptr
                        ? graph_.interner.op(op->name)
                        : graph_.interner.op(fmt::format("{}{}", kCustomPrefix, type != nullptr ? *type : node.op));
    source_.op_spellings.try_emplace(graph_.interner.op_name(id), node.op);
    return id;
  }

  void read_node(Body& body, uint32_t id, size_t read_count) {
    const SymbolNode& node = body.symbol.nodes[id];
    const OpInfo* op = find_op(node.op);
    if (body.scope == kMain) arena_.clear();
    std::vector<Attribute> attributes = attributes_of(node, op);
    std::vector<ValueId> operands;
    for (const Entry& entry : node.inputs) operands.push_back(value_of(body, entry));
    if (!body_names(node.op).empty()) {
      operands = read_bodies(node, operands, attributes);
    } else if (!node.subgraphs.empty()) {
      attributes.push_back({kSubgraphs, key_of_subgraphs(node)});
    } else if (op != nullptr && source_.style.version < kListsAllInputs && body.scope == kMain) {
      add_implied_operands(node, *op, attributes, operands);
    }
    body.results[id] = add_results(body.scope, node, op, attributes, read_count);
    body.nodes[id] = graph_.add_node({.op = op_of(node, op),
                                      .attributes = graph_.interner.attributes(attributes),
                                      .results = body.results[id],
                                      .scope = body.scope,
                                      .origin = static_cast<Origin>(source_.nodes.size())},
                                     operands);
    StoredNode& stored = source_.nodes.emplace_back(StoredNode{&node});
    for (const uint32_t earlier : node.control_deps) {
      body.nodes[earlier] == NodeId::None ? stored.awaited_variables.push_back(body.results[earlier].first)
                                          : graph_.add_control_edge(body.nodes[earlier], body.nodes[id]);
    }
  }

  Source& source_;
  Graph& graph_;
  const Type* unknown_;
  size_t results_left_;  // counts in a file may lie
  DType usual_dtype_ = DType::F32;
  Arena arena_;
  absl::flat_hash_map<std::string_view, uint32_t> arrays_;
  absl::flat_hash_map<std::string_view, ValueId> variables_;
};

}  // namespace

void read_graph(Source& source, Graph& graph, size_t file_size) { Reader(source, graph, file_size).read(); }

}  // namespace rw::mxnet
