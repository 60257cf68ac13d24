#include "cli/json.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "engine/text/notation.h"

namespace rw::cli {
namespace {

using Json = nlohmann::ordered_json;

// Names come from files, so they need not be UTF-8.
std::string text_of(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// The shortest decimal that is this f32.
Json single(float number) { return std::strtod(fmt::format("{}", number).c_str(), nullptr); }

Json value_json(const Graph& graph, ValueId id) {
  const Type& type = *graph[id].type;
  Json json = {
      {"name", graph[id].name}, {"dtype", name_of(type.dtype)}, {"shape", type.ranked ? Json::array() : Json()}};
  for (const int64_t dimension : type.shape) json["shape"].push_back(std::max(dimension, kAnyExtent));
  if (type.quantization && type.quantization->scale.size() == 1) {
    json["scale"] = single(type.quantization->scale[0]);
    json["zero_point"] = type.quantization->zero_point[0];
  }
  return json;
}

Json datum_json(const Graph& graph, const Datum& datum) {
  Json json;
  switch (datum.kind) {
    case Datum::Kind::Unbound:
    case Datum::Kind::None:
    case Datum::Kind::Unknown: return json;
    case Datum::Kind::Bool: return datum.is_true();
    case Datum::Kind::Int: return datum.integer;
    case Datum::Kind::Float:
      return datum.has(Datum::kSingle) ? single(static_cast<float>(datum.real)) : Json(datum.real);
    case Datum::Kind::Symbol: return kAnyExtent;
    case Datum::Kind::String: return datum.text();
    case Datum::Kind::Value: return graph[datum.value()].name;
    case Datum::Kind::List:
      json = Json::array();
      for (const Datum& item : datum.list()) json.push_back(datum_json(graph, item));
      return json;
    case Datum::Kind::Attributes:
      json = Json::object();
      for (const Attribute& attribute : datum.attributes()) {
        json[std::string(attribute.name)] = datum_json(graph, attribute.value);
      }
      return json;
    default: return notation(graph, datum);
  }
}

}  // namespace

std::string report_json(const Report& report, const Seconds& seconds) {
  Json json = {
      {"rules", Json::object()},
      {"nodes_before", report.nodes_before},
      {"nodes_after", report.nodes_after},
      {"seconds",
       {{"compile", seconds.compile}, {"load", seconds.load}, {"rewrite", seconds.rewrite}, {"save", seconds.save}}}};
  // The names are distinct, and looking each up would be quadratic.
  auto& rules = json["rules"].get_ref<Json::object_t&>();
  for (const RuleReport& rule : report.rules) rules.emplace_back(rule.name, rule.count);
  return text_of(json, 2) + "\n";
}

std::string info_json(const Graph& graph, const Summary& summary, uint64_t file_size) {
  Json json = {{"format", graph.dialect()},
               {"inputs", Json::array()},
               {"outputs", Json::array()},
               {"ops", Json::object()},
               {"nodes", summary.op_count},
               {"constants", summary.constant_count},
               {"constant_bytes", summary.constant_bytes},
               {"file_bytes", file_size}};
  for (const ValueId input : summary.inputs) json["inputs"].push_back(value_json(graph, input));
  for (const ValueId output : summary.outputs) json["outputs"].push_back(value_json(graph, output));
  for (const auto& [op, count] : summary.ops) json["ops"][std::string(op)] = count;
  return text_of(json, 2) + "\n";
}

std::string match_json(std::string_view file, const Graph& graph, const Match& match) {
  const bool is_node = match.node != NodeId::None;
  Json json = {{"file", file},
               {"op", is_node ? Json(graph.op_name(match.node)) : Json()},
               {"name", is_node ? graph.node_name(match.node) : graph[match.root.value()].name},
               {"bindings", Json::object()}};
  for (const Match::Binding& binding : match.bindings) {
    json["bindings"][std::string(binding.name)] = datum_json(graph, binding.value);
  }
  return text_of(json, -1);
}

}  // namespace rw::cli
