#include "author/diff/outline.h"

#include <bit>

#include "adapters/formats.h"
#include "dsl/text.h"
#include "engine/compile/library.h"
#include "engine/eval/operators.h"
#include "engine/graph/walk.h"
#include "engine/match/matcher.h"
#include "engine/ops/op_frame.h"
#include "engine/rewrite/inference.h"
#include "engine/text/notation.h"
#include "engine/text/printer.h"

namespace rw::diff {
namespace {

using Kind = Datum::Kind;
using Role = Vertex::Role;

// Up to here a constant may be a shape or a factor, and beyond it is a weight.
constexpr int64_t kMostLiteral = 16;

Key key_of_datum(const Datum& datum, uint8_t axis_rank) {
  Key key = static_cast<Key>(datum.kind);
  switch (datum.kind) {
    case Kind::Bool:
    case Kind::Int: return mix(0, datum.integer < 0 ? datum.integer + axis_rank : datum.integer);
    case Kind::Float: return mix(key, std::bit_cast<Key>(datum.real));
    case Kind::Unknown:
    case Kind::String: return mix(key, key_of(datum.text()));
    case Kind::DType: return mix(key, datum.integer);
    case Kind::Type: return key_of(*datum.type);
    case Kind::Tensor: return key_of(*datum.tensor);
    case Kind::List:
      for (const Datum& item : datum.list()) key = mix(key, key_of_datum(item, axis_rank));
      return key;
    case Kind::Attributes:
      for (const Attribute& entry : datum.attributes()) key += mix(key_of(entry.name), key_of_datum(entry.value, 0));
      return key;
    default: return key;
  }
}

bool is_literal(const Datum& datum) {
  if (datum.is(Kind::List)) return std::ranges::all_of(datum.list(), is_literal);
  return datum.is_number() || datum.is(Kind::String) || datum.is(Kind::DType);
}

class Builder {
 public:
  Builder(Outline& outline, Evaluator& evaluator, const Provenance& provenance,
          const IdVector<ValueId, const Type*>& stated_types)
      : outline_(outline),
        evaluator_(evaluator),
        graph_(evaluator.graph),
        provenance_(provenance),
        stated_types_(stated_types) {}

  void run(Declarations declarations) {
    outline_.types_are_hints = evaluator_.conventions.types_are_hints;
    outline_.integer_type = evaluator_.conventions.integer_type;
    outline_.vertices.resize(graph_.node_ids().size() + graph_.scope_ids().size());
    outline_.edges.resize(graph_.value_ids().size());
    if (declarations == Declarations::Compared) {
      for (const auto& [alias, value] : graph_.aliases) aliases_[value].emplace_back(alias);
    }
    for (const ValueId value : graph_.value_ids()) add_edge(value);
    for (const ScopeId scope : graph_.scope_ids()) add_scope(scope);
    walk(graph_, [&](NodeId node) { add_node(node); });
    for (const ScopeId scope : graph_.scope_ids()) {
      for (const std::vector<NodeId>* boundary : {&graph_[scope].inputs, &graph_[scope].outputs}) {
        for (uint32_t i = 0; !graph_[scope].erased && i < boundary->size(); ++i) describe_boundary((*boundary)[i], i);
      }
    }
    for (uint32_t rank = 0; rank < outline_.order.size(); ++rank) {
      outline_.vertices[outline_.order[rank]].rank = rank;
      add_keys(outline_.vertices[outline_.order[rank]]);
    }
  }

 private:
  static VertexId vertex_of(NodeId node) { return static_cast<VertexId>(node); }
  VertexId vertex_of(ScopeId scope) const { return static_cast<VertexId>(graph_.node_ids().size() + index_of(scope)); }

  std::shared_ptr<const Constant> constant_of(ValueId value) {
    evaluator_.reset(0);
    Constant constant{graph_.constant(value)};
    const Tensor& tensor = constant.tensor;
    constant.content = mix(key_of(tensor), graph_[value].storage == Value::Storage::Sparse ? 1 : 0);
    if (tensor.quantization && tensor.quantization->opaque != 0) constant.content += key_of_unseen(value);
    const bool has_numbers = is_number(tensor.dtype) && tensor.dtype != DType::U64 &&
                             (!tensor.quantization || tensor.quantization->opaque == 0);
    if (has_numbers && tensor.size() <= kMostLiteral && (tensor.size() > 0 || tensor.rank() == 1)) {
      constant.literal = notation(graph_, as_plain_data(evaluator_, Datum::of(&tensor)));
    }
    constant.is_shown_in_full = is_shown_in_full(graph_[value], tensor);
    return std::make_shared<const Constant>(std::move(constant));
  }

  void add_edge(ValueId id) {
    const Value& value = graph_[id];
    Edge& edge = outline_.edges[id] = {value.name, value.type, vertex_of(value.producer), value.use_count};
    if (value.erased || value.producer != NodeId::None || value.use_count == 0) return;
    if (value.is_constant()) {
      edge.constant = constant_of(id);
      return;
    }
    edge.maker = outline_.order.emplace_back(outline_.vertices.next_id());
    Vertex& vertex = outline_.vertices.emplace_back();
    vertex.role = Role::Variable;
    vertex.scope = vertex_of(value.scope);
    vertex.op = "variable";
    vertex.name = value.name;
    vertex.results = {id, 1};
    vertex.settings.push_back({"contents", "_", key_of_unseen(id), false, false});
  }

  Key key_of_unseen(ValueId value) const {
    Key key = 0;
    for (const std::string_view bytes : provenance_.unseen_bytes(graph_, value)) key = mix(key, key_of_bulk(bytes));
    return key;
  }

  void add_scope(ScopeId id) {
    const Scope& scope = graph_[id];
    if (scope.erased) return;
    const bool is_entry = scope.kind == Scope::Kind::Entry;
    Vertex& vertex = outline_.vertices[vertex_of(id)];
    vertex.role = Role::Scope;
    vertex.is_interface = is_entry;
    vertex.op = scope.kind == Scope::Kind::Function ? "function" : "graph";
    vertex.name = scope.name;
    outline_.order.push_back(vertex_of(id));
    if (is_entry) outline_.entries.push_back(vertex_of(id));
  }

  Key content_of_operand(OpFrame& frame, size_t position, const Constant& constant) {
    const Tensor& tensor = constant.tensor;
    const bool may_be_axes = is_signed(tensor.dtype) && !tensor.quantization && !constant.literal.empty();
    const uint8_t rank = may_be_axes ? frame.axis_rank_of_operand(position) : 0;
    if (rank == 0) return constant.content;
    return mix(key_of(Type::of(tensor)), key_of_datum(as_plain_data(evaluator_, Datum::of(&tensor)), rank));
  }

  void describe_op(NodeId id, Vertex& vertex) {
    evaluator_.reset(0);
    evaluator_.scope = graph_[id].scope;
    const Op& op = evaluator_.op_of(id);
    OpFrame frame(evaluator_, id);
    vertex.is_declared = op.is_declared();
    vertex.types_follow = outline_.types_are_hints && op.is_declared() &&
                          std::ranges::none_of(op.definition().attributes, &AttributeDefinition::restates_results);
    vertex.commutes = op.is(Trait::Commutative) && vertex.operands.size() == 2 && !vertex.results.empty() &&
                      graph_[vertex.results.first].type->dtype != DType::String;
    for (size_t i = 0; i < vertex.operands.size(); ++i) {
      Operand& operand = vertex.operands[i];
      if (operand.value == ValueId::None || !outline_[operand.value].is_stored()) continue;
      operand.content = content_of_operand(frame, i, *outline_[operand.value].constant);
    }
    if (op.is(Trait::Identity) && !vertex.results.empty() && !vertex.operands.empty() &&
        vertex.operands[0].value != ValueId::None) {
      outline_.edges[vertex.results.first].constant = outline_[vertex.operands[0].value].constant;
    }
    for (const Attribute& attribute : frame.copied_attributes({}).attributes()) {
      const AttributeDefinition* definition = op.definition().find(attribute.name);
      if (attribute.value.has(Datum::kHint) || (definition != nullptr && definition->derived)) continue;
      std::string text = attribute_notation(evaluator_, op.definition(), attribute);
      const bool is_short_array = attribute.value.is(Kind::Tensor) && !text.starts_with("const");
      vertex.settings.push_back(
          {std::string(attribute.name), std::move(text), key_of_datum(attribute.value, attribute.value.axis_rank),
           attribute.value.has(Datum::kIsDefault), is_short_array || is_literal(attribute.value)});
    }
  }

  void add_node(NodeId id) {
    const Node& node = graph_[id];
    if (node.role == Node::Role::Keep) return;
    Vertex& vertex = outline_.vertices[vertex_of(id)];
    vertex.role = node.role == Node::Role::Compute ? Role::Op
                  : node.role == Node::Role::Input ? Role::Input
                                                   : Role::Output;
    vertex.scope = vertex_of(node.scope);
    vertex.op = graph_.op_name(id);
    vertex.name = graph_.node_name(id);
    vertex.results = node.results;
    for (size_t i = 0; i < present_operand_count(graph_, id); ++i) vertex.operands.push_back({graph_.operand(id, i)});
    if (vertex.role == Role::Op) describe_op(id, vertex);
    outline_.order.push_back(vertex_of(id));

    for (uint32_t i = 0; i < vertex.operands.size(); ++i) {
      const ValueId value = vertex.operands[i].value;
      if (outline_.maker(value) == VertexId::None) continue;
      const NodeId producer = graph_[value].producer;
      vertex.links.push_back(
          {outline_.maker(value), vertex.commutes ? 0 : i,
           producer == NodeId::None ? 0 : index_of(value) - index_of(graph_[producer].results.first)});
    }
    for (const NodeId awaited : graph_.control_inputs(id)) vertex.links.push_back({vertex_of(awaited), Link::kControl});
    uint32_t port = Link::kFirstBody;
    for (const ScopeId body : bodies_of(id)) vertex.links.push_back({vertex_of(body), port++});

    bool is_needed = node.has_control_edges && !graph_.control_edges(id).after.empty();
    for (const ValueId result : node.results) is_needed = is_needed || graph_[result].use_count > 0;
    if (vertex.is_boundary() || !is_needed) {
      outline_.vertices[vertex.scope].links.push_back({vertex_of(id), vertex.role == Role::Op      ? Link::kDeadEnds
                                                                      : vertex.role == Role::Input ? Link::kInputs
                                                                                                   : Link::kOutputs});
    }
  }

  // In the order of their attributes' names, since a file may hold those in any order.
  std::vector<ScopeId> bodies_of(NodeId node) {
    std::vector<ScopeId> bodies;
    if (graph_.scopes_of(node).size() < 2) return {graph_.scopes_of(node).begin(), graph_.scopes_of(node).end()};
    std::vector<Attribute> attributes(graph_.attributes(node).begin(), graph_.attributes(node).end());
    std::ranges::sort(attributes, {}, &Attribute::name);
    with_scopes(evaluator_.arena, Datum::of(std::span<const Attribute>(attributes)),
                [&](const Datum& body) { return bodies.emplace_back(body.scope()); });
    return bodies;
  }

  void describe_boundary(NodeId id, uint32_t place) {
    Vertex& vertex = outline_.vertices[vertex_of(id)];
    const ValueId value = graph_.boundary_value(id);
    const auto set = [&](std::string name, std::string text) {
      const Key key = key_of(text);
      vertex.settings.push_back({std::move(name), std::move(text), key});
    };
    vertex.place = place;
    vertex.is_interface = outline_[vertex.scope].is_interface;
    vertex.is_interface ? set("name", quote(vertex.name)) : set("index", std::to_string(place));
    if (vertex.is_interface && aliases_.contains(value)) set("signature_names", quoted_list(aliases_[value]));
    if (vertex.role == Role::Output) {
      const Type* known = graph_[value].type;
      const Type& stated =
          vertex.is_interface && index_of(value) < stated_types_.size() ? *stated_types_[value] : *known;
      vertex.output_type = graph_.interner.type(merged(stated, *known).value_or(stated));
      if (outline_[value].is_stored()) vertex.operands[0].content = outline_[value].constant->content;
    } else if (graph_[value].storage == Value::Storage::Default) {
      // An input's default is compared as if it were its operand.
      const std::shared_ptr<const Constant> held = constant_of(value);
      vertex.operands.push_back(
          {outline_.edges.add({vertex.name, graph_[value].type, VertexId::None, 1, held}), held->content});
    }
  }

  void add_keys(Vertex& vertex) const {
    Keys& keys = vertex.keys;
    keys.op = mix(key_of(vertex.op), static_cast<Key>(vertex.role) * 2 + (vertex.is_interface ? 1 : 0));
    keys.head = mix(mix(keys.op, vertex.operands.size()), vertex.results.size());
    for (const Setting& setting : vertex.settings) {
      keys.head += setting.is_default ? 0 : mix(key_of(setting.name), setting.key);
    }
    keys.label = keys.head;
    for (size_t i = 0; i < vertex.operands.size(); ++i) {
      const Operand& operand = vertex.operands[i];
      keys.label += mix(vertex.commutes ? 0 : i, operand.value == ValueId::None ? 1 : operand.content);
      const bool is_weight = operand.content != 0 && outline_[operand.value].constant->tensor.size() > kMostLiteral;
      if (is_weight && keys.core == 0) keys.core = mix(keys.op, operand.content);
    }
    if (vertex.is_interface && vertex.is_boundary()) keys.core = mix(keys.op, key_of(vertex.name));
    keys.typed = keys.label;
    for (const ValueId result : vertex.results) keys.typed = mix(keys.typed, key_of(*outline_[result].type));
  }

  Outline& outline_;
  Evaluator& evaluator_;
  Graph& graph_;
  const Provenance& provenance_;
  const IdVector<ValueId, const Type*>& stated_types_;
  absl::flat_hash_map<ValueId, std::vector<std::string>> aliases_;
};

}  // namespace

const Setting* Vertex::setting(std::string_view called) const {
  const auto found = std::ranges::find(settings, called, &Setting::name);
  return found == settings.end() ? nullptr : &*found;
}

std::shared_ptr<const Outline> outline_of(Model& model, std::shared_ptr<const void> owner, Declarations declarations) {
  Graph& graph = model.graph;
  Outline outline{std::move(owner), &graph};
  IdVector<ValueId, const Type*> stated_types;
  for (const ValueId value : declarations == Declarations::Compared ? graph.value_ids() : IdRange<ValueId>()) {
    stated_types.push_back(graph[value].type);
  }
  look_at(Library(graph.dialect(), standard_library(), {}), graph, [&](Evaluator& evaluator) {
    Builder(outline, evaluator, *model.provenance, stated_types).run(declarations);
  });
  relate(outline);
  return std::make_shared<const Outline>(std::move(outline));
}

}  // namespace rw::diff
