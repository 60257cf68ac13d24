#include "cli/json.h"

#include "adapters/json/text.h"

namespace rw::cli {
namespace {

using Json = nlohmann::ordered_json;

// Names come from files, so they need not be UTF-8.
std::string text_of(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json value_json(const rewrite::Value& value) {
  const rewrite::Type& type = value.type;
  Json json = {
      {"name", value.name}, {"dtype", name_of(type.dtype)}, {"shape", type.shape ? Json(*type.shape) : Json()}};
  if (type.scale.size() == 1) {
    json["scale"] = single(type.scale[0]);
    json["zero_point"] = type.zero_point[0];
  }
  return json;
}

// A value goes by its name, and an array by its type.
struct Brief {
  Json of(const rewrite::Data& data) const {
    return std::visit(*this, static_cast<const rewrite::Data::variant&>(data));
  }

  Json operator()(std::monostate) const { return {}; }
  Json operator()(float number) const { return single(number); }
  Json operator()(rewrite::DType dtype) const { return name_of(dtype); }
  Json operator()(const rewrite::Value& value) const { return value.name; }
  Json operator()(const rewrite::Array& array) const {
    return "const " + rewrite::Type{array.dtype(), array.shape()}.str();
  }
  Json operator()(const rewrite::List& items) const {
    Json json = Json::array();
    for (const rewrite::Data& item : items) json.push_back(of(item));
    return json;
  }
  Json operator()(const rewrite::Attributes& entries) const {
    Json json = Json::object();
    for (const auto& [name, data] : entries) json[name] = of(data);
    return json;
  }
  Json operator()(const auto& simple) const { return simple; }
};

}  // namespace

std::string report_json(const rewrite::Report& report, const Seconds& seconds) {
  Json json = {
      {"rules", Json::object()},
      {"nodes_before", report.nodes_before},
      {"nodes_after", report.nodes_after},
      {"seconds",
       {{"compile", seconds.compile}, {"load", seconds.load}, {"rewrite", seconds.rewrite}, {"save", seconds.save}}}};
  // The names are distinct, and looking each up would be quadratic.
  auto& rules = json["rules"].get_ref<Json::object_t&>();
  for (const rewrite::RuleReport& rule : report.rules) rules.emplace_back(rule.name, rule.count);
  return text_of(json, 2) + "\n";
}

std::string info_json(const rewrite::Model& model, const rewrite::Info& info) {
  Json json = {{"format", model.dialect()},
               {"inputs", Json::array()},
               {"outputs", Json::array()},
               {"ops", info.ops},
               {"nodes", info.op_count},
               {"constants", info.constant_count},
               {"constant_bytes", info.constant_bytes},
               {"file_bytes", model.file_bytes()}};
  for (const rewrite::Value& input : info.inputs) json["inputs"].push_back(value_json(input));
  for (const rewrite::Value& output : info.outputs) json["outputs"].push_back(value_json(output));
  return text_of(json, 2) + "\n";
}

std::string match_json(std::string_view file, const rewrite::Match& match) {
  Json json = {{"file", file},
               {"op", match.op.empty() ? Json() : Json(match.op)},
               {"name", match.name},
               {"bindings", Json::object()}};
  for (const rewrite::Match::Binding& binding : match.bindings) {
    json["bindings"][binding.name] = Brief().of(binding.data);
  }
  return text_of(json, -1);
}

}  // namespace rw::cli
