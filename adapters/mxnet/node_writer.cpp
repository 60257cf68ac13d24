// Spells an op or a variable as the file does. What was stored keeps its text.

#include <fmt/format.h>

#include "adapters/mxnet/control_flow.h"
#include "adapters/mxnet/source.h"
#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::mxnet {
namespace {

// Older versions refuse attributes that they do not know, so a default is left out, however it is stated. But they,
// and converters, need the type of a pooling or an activation.
bool goes_without_saying(const AttributeInfo& known, const Datum& value, std::string_view text) {
  if (known.name.ends_with("_type") || !known.default_text) return false;
  const auto is_all = [&](int64_t number) {
    return known.default_text == "()" && value.is(Datum::Kind::List) &&
           std::ranges::all_of(value.list(), [&](const Datum& item) { return item.integer == number; });
  };
  if (known.name == "stride" || known.name == "dilate") return is_all(1) || known.default_text == text;
  if (known.name == "pad" || known.name == "adj") return is_all(0) || known.default_text == text;
  return known.default_text == text || (known.name == "layout" && text.starts_with("NC")) ||
         (known.name == "count_include_pad" && value.is_true());
}

// Whether a new op reads it as anything but a layer's weights.
bool has_new_role(const Graph& graph, ValueId value) {
  for (const UseId use : graph.uses(value)) {
    if (graph[graph[use].user].origin == kNoOrigin && !operand_info(graph, use).is_learned()) return true;
  }
  return false;
}

std::string shape_note(const Type& type, bool has_numpy_shapes) {
  std::vector<Datum> extents;
  for (const int64_t extent : type.shape) {
    extents.push_back(Datum::of_int(extent >= 0 ? extent : has_numpy_shapes ? -1 : 0));
  }
  if (extents.empty() && !has_numpy_shapes) extents.push_back(Datum::of_int(1));
  return attribute_text(TextKind::Ints, Datum::of(extents));
}

}  // namespace

SymbolNode NodeWriter::made(std::string_view op, Texts attributes) const {
  SymbolNode node{.op = std::string(op), .result_count = 1};
  if (source_.style.has_parameters) {
    node.parameters.emplace();
    node.others.emplace_back("backward_source_id", "-1");
  }
  std::ranges::sort(attributes);
  for (auto& attribute : attributes) {
    (node.parameters && note_name(attribute.first).empty() ? *node.parameters : node.attributes)
        .push_back(std::move(attribute));
  }
  return node;
}

// The stored node that a new one has replaced, if it has the same op.
const SymbolNode* NodeWriter::namesake_of(NodeId node, std::string_view op) {
  if (by_name_.empty()) {
    for (const StoredNode& stored : source_.nodes) by_name_.try_emplace(stored.node->name, stored.node);
  }
  const auto found = by_name_.find(graph_.node_name(node));
  const bool is_alike =
      found != by_name_.end() &&
      (found->second->op == op || (find_op(op) != nullptr && find_op(op) == find_op(found->second->op)));
  return is_alike ? found->second : nullptr;
}

Texts NodeWriter::attributes_of(NodeId node, const OpInfo* op, const SymbolNode* namesake) const {
  const bool has_bodies = !body_names(graph_.op_name(node)).empty();
  Texts texts;
  Arena arena;
  for (const auto& [name, value] : graph_.attributes(node)) {
    if (name == kSubgraphs || (has_bodies && (value.is(Datum::Kind::Scope) || name == kDataCount))) continue;
    if (value.is_unknown()) continue;
    const AttributeInfo* known = op == nullptr ? nullptr : op->find(name);
    const TextKind kind = known == nullptr ? TextKind::Any : known->kind;
    std::string text = attribute_text(kind, value);
    const std::string* old = namesake == nullptr ? nullptr : namesake->find(name);
    const std::optional<Datum> old_value = old == nullptr ? std::nullopt : parse_attribute(kind, *old, arena);
    if (old_value && attribute_text(kind, *old_value) == text) {
      text = *old;
    } else if (known == nullptr) {
      const auto stored = source_.untyped_texts.find(fmt::format("{}={}", name, text));
      if (stored != source_.untyped_texts.end()) text = stored->second;
    } else if (goes_without_saying(*known, value, text)) {
      continue;
    } else if (!parse_attribute(kind, text, arena)) {
      throw FormatError(fmt::format("`{}` must be {}, not {}", name, description(kind), quote(text)));
    }
    if (op != nullptr && means_no_axis(source_.style, *op, name, text)) text = "-01";
    texts.emplace_back(name, std::move(text));
  }
  if (op != nullptr && op->name == "slice_axis" && find_text(texts, "end") == nullptr) {
    texts.emplace_back("end", "None");
  }
  return texts;
}

SymbolNode NodeWriter::op(NodeId node) {
  const std::string_view name = graph_.op_name(node);
  const OpInfo* op = find_op(name);
  SymbolNode written;
  if (const Origin origin = graph_[node].origin; origin != kNoOrigin) {
    const SymbolNode& stored = *source_.nodes[origin].node;
    written = {
        .op = stored.op, .parameters = stored.parameters, .attributes = stored.attributes, .others = stored.others};
  } else {
    const auto spelled = source_.op_spellings.find(name);
    const bool is_custom = name.starts_with(kCustomPrefix);
    const std::string_view spelling = spelled != source_.op_spellings.end() ? spelled->second
                                      : is_custom                           ? "Custom"
                                                                            : name;
    try {
      Texts texts = attributes_of(node, op, namesake_of(node, spelling));
      if (is_custom && spelling == "Custom") set_text(texts, "op_type", std::string(name.substr(kCustomPrefix.size())));
      written = made(spelling, std::move(texts));
    } catch (const FormatError& cause) {
      throw FormatError(fmt::format("{}: {}", describe(graph_, node), cause.what()));
    }
  }
  written.result_count = total_results(graph_, node);
  if (const Datum* key = find_attribute(graph_.attributes(node), kSubgraphs)) {
    const auto found = key->is(Datum::Kind::String) ? source_.subgraphs.find(key->text()) : source_.subgraphs.end();
    if (found == source_.subgraphs.end()) {
      throw FormatError(fmt::format("{} has no such subgraphs", describe(graph_, node)));
    }
    written.subgraphs = *found->second;
  }
  return written;
}

SymbolNode NodeWriter::variable(ValueId id, bool has_weights_file) const {
  const Value& value = graph_[id];
  if (value.type->quantization) {
    throw FormatError(fmt::format("{} is quantized, which MXNet cannot state", quote(value.name)));
  }
  const SymbolNode* stored = value.origin == kNoOrigin ? nullptr : source_.variables[value.origin].node;
  SymbolNode node = stored != nullptr ? *stored : made("null", {});
  node.control_deps.clear();
  node.result_count = 1;
  if (node.parameters && !source_.style.has_parameters) {  // it comes from an older file
    node.parameters.reset();
    node.others.clear();
  }
  // MXNet cannot infer these for every operand.
  const bool is_new = value.origin == kNoOrigin || (value.is_constant() && has_new_role(graph_, id));
  if (is_new && value.type->dtype != DType::Unknown) {
    set_text(node.attributes, "__dtype__", std::to_string(code_of(value.type->dtype)));
  }
  if ((is_new || value.retyped) && value.type->ranked) {
    set_text(node.attributes, "__shape__", shape_note(*value.type, source_.style.has_numpy_shapes));
  }
  if (has_weights_file && !value.is_constant() && learned_use(graph_, id) != UseId::None) {
    set_text(node.attributes, kExternalNote, "True");
  }
  return node;
}

}  // namespace rw::mxnet
