#include <absl/strings/ascii.h>

#include "author/search/sketch.h"
#include "dsl/text.h"
#include "engine/graph/walk.h"
#include "engine/ops/op_frame.h"
#include "engine/rewrite/inference.h"
#include "engine/text/notation.h"

namespace rw::search {
namespace {

using Kind = Datum::Kind;
using Role = Term::Role;
using Stated = Term::Stated;

bool is_variable_name(std::string_view name) {
  return !name.empty() && absl::ascii_islower(name[0]) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

// Only an input can name a dimension.
Type without_symbols(Type type) {
  for (int64_t& extent : type.shape) extent = std::max(extent, kAnyExtent);
  return type;
}

// Its members throw Undefined for what a test cannot hold.
class Reader {
 public:
  Reader(Evaluator& evaluator, std::string_view rule_text)
      : evaluator_(evaluator), graph_(evaluator.graph), rule_text_(rule_text) {}

  Sketch read() {
    const Scope& main = graph_[kMain];
    sketch_.opset = main.opset == evaluator_.conventions.test_opset ? 0 : main.opset;
    for (const NodeId input : main.inputs) {
      const Value& value = graph_[graph_.boundary_value(input)];
      const Ref ref = refs_[graph_.boundary_value(input)] = sketch_.add_input(*value.type);
      if (is_variable_name(value.name)) sketch_.terms[ref].name = value.name;
    }
    walk(
        graph_, ScopeId{}, [](NodeId) {},
        [&](NodeId node) {
          if (graph_[node].role == Node::Role::Compute) add_call(node);
        });
    sketch_.outputs = refs_at(main.outputs);
    return std::move(sketch_);
  }

 private:
  Ref ref_of(ValueId id) {
    if (id == ValueId::None) return kAbsent;
    if (const auto known = refs_.find(id); known != refs_.end()) return known->second;
    const Value& value = graph_[id];
    Term term{.role = Role::Result, .type = without_symbols(*value.type)};
    if (value.is_constant()) {
      term = literal(graph_.constant(id));
    } else if (value.producer == NodeId::None) {
      throw Undefined("a variable");
    } else if (graph_[value.producer].role == Node::Role::Input) {
      term.role = Role::Parameter;
    } else if (is_variable_name(value.name) && rule_text_.find(quote(value.name)) != std::string_view::npos) {
      term.name = value.name;
    }
    term.stated = term.type.dtype == DType::Unknown ? Stated::Nothing : Stated::All;
    return refs_[id] = sketch_.add(std::move(term));
  }

  std::vector<Ref> refs_at(std::span<const NodeId> boundary) {
    std::vector<Ref> refs;
    for (const NodeId node : boundary) refs.push_back(ref_of(graph_.boundary_value(node)));
    return refs;
  }

  Setting setting(std::string_view name, const AttributeDefinition* definition, Datum value) {
    if (!value.is(Kind::Scope)) return setting_of(graph_, name, definition, value);
    const Scope& scope = graph_[value.scope()];
    if (scope.kind != Scope::Kind::Nested) throw Undefined("a function");
    return {.name = std::string(name), .body = Body{refs_at(scope.inputs), refs_at(scope.outputs)}};
  }

  void add_settings(NodeId node, Call& call) {
    evaluator_.reset(0);
    evaluator_.scope = graph_[node].scope;
    OpFrame frame(evaluator_, node);
    const std::span<const Attribute> significant = frame.significant_attributes().attributes();
    for (const Attribute& given : significant) {
      call.settings.push_back(setting(given.name, frame.definition().find(given.name), given.value));
    }
    for (const AttributeDefinition& attribute : frame.definition().attributes) {
      const Datum value = frame.attribute(attribute.name);
      if (attribute.derived || value.is_none() || value.is_unknown()) continue;
      if (find_attribute(significant, attribute.name) != nullptr) continue;
      call.settings.emplace_back(setting(attribute.name, &attribute, value)).is_given = !attribute.default_value;
    }
  }

  void add_call(NodeId node) {
    Call call{.op = evaluator_.table.find_op(graph_.op_name(node))};
    if (call.op == nullptr) throw Undefined("an op that the rules do not know");
    for (const UseId use : graph_[node].operands) {
      const Ref ref = call.operands.emplace_back(ref_of(graph_[use].value));
      if (ref == kAbsent || !sketch_.terms[ref].is_constant()) continue;
      Term& term = sketch_.terms[ref];
      term.is_index = !term.is_real() && bits(term.type.dtype) >= 32 && !call.op->is(Trait::Elementwise);
    }
    add_settings(node, call);
    for (const ValueId result : graph_[node].results) call.results.push_back(ref_of(result));
    sketch_.calls.push_back(std::move(call));
  }

  Evaluator& evaluator_;
  const Graph& graph_;
  std::string_view rule_text_;
  Sketch sketch_;
  std::map<ValueId, Ref> refs_;
};

}  // namespace

std::optional<Sketch> read_sketch(const Library& library, Graph& graph, std::string_view rule_text) {
  std::optional<Sketch> sketch;
  try {
    look_at(library, graph, [&](Evaluator& evaluator) { sketch = Reader(evaluator, rule_text).read(); });
    sketch->dialect = library.dialect();
  } catch (const Undefined&) {
    return std::nullopt;
  }
  return sketch;
}

Setting setting_of(const Graph& graph, std::string_view name, const AttributeDefinition* definition, Datum value) {
  Setting setting{.name = std::string(name)};
  const std::span<const Datum> items = value.is(Kind::List) ? value.list() : std::span(&value, 1);
  if (value.is(Kind::Tensor)) {
    setting.value = literal(*value.tensor);
    setting.value.stated = Stated::Elements;
  } else if (std::ranges::all_of(items, &Datum::is_number)) {
    const Kind kind = items.empty() ? Kind::Int : items[0].kind;
    setting.value = literal(kind == Kind::Float  ? DType::F32
                            : kind == Kind::Bool ? DType::Bool
                                                 : DType::I64,
                            value.is(Kind::List) ? Shape{value.size} : Shape(), {});
    for (const Datum& item : items) {
      setting.value.numbers.push_back(item.is(Kind::Float) ? Number{item.real} : static_cast<Number>(item.integer));
    }
    setting.value.is_index = true;
  } else {
    const bool is_member = definition != nullptr && definition->type.enumeration != nullptr && value.is(Kind::String) &&
                           find_attribute(definition->type.enumeration->members, value.text()) != nullptr &&
                           is_capitalised(value.text());
    setting.word = is_member ? std::string(value.text()) : notation(graph, value);
  }
  return setting;
}

// Walks back from the outputs of both.
void learn_types(Sketch& sketch, const Graph& graph) {
  std::vector<ValueId> values(sketch.terms.size(), ValueId::None);
  const std::vector<NodeId>& outputs = graph[kMain].outputs;
  for (size_t i = 0; outputs.size() == sketch.outputs.size() && i < outputs.size(); ++i) {
    values[sketch.outputs[i]] = graph.boundary_value(outputs[i]);
  }
  for (size_t place = sketch.calls.size(); place-- > 0;) {
    const Call& call = sketch.calls[place];
    const auto known = std::ranges::find_if(call.results, [&](Ref result) { return values[result] != ValueId::None; });
    const NodeId node = known == call.results.end() ? NodeId::None : graph[values[*known]].producer;
    if (node == NodeId::None || graph.op_name(node) != call.op->name()) continue;
    for (size_t i = 0; i < std::min(call.results.size(), graph[node].results.size()); ++i) {
      Term& result = sketch.terms[call.results[i]];
      if (result.stated != Stated::All) result.type = without_symbols(*graph[graph[node].results[i]].type);
    }
    for (size_t i = 0; i < std::min(call.operands.size(), graph[node].operands.size()); ++i) {
      if (call.operands[i] != kAbsent) values[call.operands[i]] = graph.operand(node, i);
    }
  }
}

}  // namespace rw::search
