#include "adapters/described/json_data.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <cmath>

#include "adapters/adapter.h"
#include "dsl/text.h"
#include "engine/graph/exchange.h"
#include "engine/tensor/elements.h"

namespace rw::described {
namespace {

bool is_array(const Json& json) { return json.contains("dtype") && (json.contains("data") || json.contains("bytes")); }

// The library would cut off a fraction, or wrap a number that is too large.
int64_t integer_of(const Json& json) {
  if (!json.is_number_integer() || (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)) {
    throw FormatError(fmt::format("{} is no integer of 64 bits", printable(json.dump())));
  }
  return json;
}

std::vector<int64_t> integers_of(const Json& json) {
  std::vector<int64_t> integers;
  for (const Json& item : json) integers.push_back(item.is_boolean() ? int64_t{item.get<bool>()} : integer_of(item));
  return integers;
}

rewrite::Array read_array(const Json& json, const rewrite::Type& type) {
  if (type.dtype == DType::Unknown || !type.shape) throw FormatError("a constant needs `dtype` and `shape`");
  const auto bytes = std::make_shared<std::string>();
  if (json.contains("bytes")) {
    if (!absl::Base64Unescape(json["bytes"].get<std::string>(), bytes.get())) throw FormatError("`bytes` is no Base64");
  } else {
    const Json& data = json["data"];
    if (std::ssize(data) != element_count(*type.shape) || !is_number(type.dtype)) {
      throw FormatError(fmt::format("`data` must be a flat list of {}", counted(element_count(*type.shape), "number")));
    }
    const Shape flat = {std::ssize(data)};
    const Tensor wide = is_float(type.dtype) ? tensor_of(DType::F64, flat, data.get<std::vector<double>>())
                                             : tensor_of(DType::I64, flat, integers_of(data));
    *bytes = fitted(wide, type.dtype).bytes().view;
  }
  return {type.dtype, *type.shape, *bytes, bytes};
}

void write_array(const rewrite::Array& array, Json& json) {
  const Tensor tensor = view_of(array);
  const std::vector<double> numbers = is_number(tensor.dtype) ? elements<double>(tensor) : std::vector<double>();
  json["dtype"] = name_of(array.dtype());
  json["shape"] = array.shape();
  json.erase("data");
  json.erase("bytes");
  if (!is_number(tensor.dtype) || !std::ranges::all_of(numbers, [](double n) { return std::isfinite(n); })) {
    json["bytes"] = absl::Base64Escape({array.bytes().data(), array.bytes().size()});
  } else if (is_float(tensor.dtype)) {
    Json& data = json["data"] = Json::array();
    for (const double n : numbers) data.push_back(tensor.dtype == DType::F64 ? Json(n) : single(static_cast<float>(n)));
  } else {
    json["data"] = elements<int64_t>(tensor);
  }
}

struct Writer {
  Json operator()(std::monostate) const { return {}; }
  Json operator()(float number) const { return std::isfinite(number) ? single(number) : (*this)(double{number}); }
  Json operator()(double number) const {
    return std::isfinite(number) ? Json(number) : Json{{"float", fmt::format("{}", number)}};
  }
  Json operator()(DType dtype) const { return {{"dtype", name_of(dtype)}}; }
  Json operator()(const rewrite::Value& value) const { return value.name; }
  Json operator()(const rewrite::Array& array) const {
    Json json = Json::object();
    write_array(array, json);
    return json;
  }
  Json operator()(const rewrite::List& items) const {
    Json json = Json::array();
    for (const rewrite::Data& item : items) json.push_back(data_json(item));
    return json;
  }
  Json operator()(const rewrite::Attributes& entries) const {
    Json json = Json::object();
    for (const auto& [name, data] : entries) json[name] = data_json(data);
    return json;
  }
  Json operator()(const auto& simple) const { return simple; }
};

DType read_dtype(const Json& json) {
  if (const std::optional<DType> dtype = dtype_named(json.get<std::string>())) return *dtype;
  throw FormatError(fmt::format("{} is no element type; they are spelled as f32, i8 and bool", printable(json.dump())));
}

}  // namespace

rewrite::Value read_value(const Json& json) {
  const auto has = [&](const char* key) { return json.contains(key) && !json[key].is_null(); };
  rewrite::Value value{json.value("name", "")};
  if (has("dtype")) value.type.dtype = read_dtype(json["dtype"]);
  if (has("shape")) value.type.shape.emplace();
  for (const Json& dimension : json.value("shape", Json())) {
    value.type.shape->push_back(dimension.is_string() ? -1 : integer_of(dimension));
    value.type.dimension_names.push_back(dimension.is_string() ? dimension : "");
  }
  if (has("scale")) {
    for (const Json& scale : json["scale"]) value.type.scale.push_back(scale);
    value.type.zero_point = integers_of(json.at("zero_point"));
    value.type.axis = json.value("axis", 0);
  }
  if (has("data") || has("bytes")) value.constant = read_array(json, value.type);
  return value;
}

rewrite::Data read_data(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_number()) return json.is_number_float() ? rewrite::Data(json.get<double>()) : integer_of(json);
  if (json.is_array()) {
    rewrite::List items;
    for (const Json& item : json) items.push_back(read_data(item));
    return items;
  }
  if (is_array(json)) return *read_value(json).constant;
  if (json.size() == 1 && json.contains("dtype")) return read_dtype(json["dtype"]);
  if (json.size() == 1 && json.contains("float")) return std::strtod(json["float"].get<std::string>().c_str(), nullptr);
  rewrite::Attributes entries;
  for (const auto& [name, item] : json.items()) entries[name] = read_data(item);
  return entries;
}

void write_value(const rewrite::Value& value, Json& json) {
  json["name"] = value.name;
  for (const char* key : {"dtype", "shape", "scale", "zero_point", "axis"}) json.erase(key);
  if (value.type.dtype != DType::Unknown) json["dtype"] = name_of(value.type.dtype);
  if (value.type.shape) json["shape"] = *value.type.shape;
  for (size_t axis = 0; axis < value.type.dimension_names.size(); ++axis) {
    if (!value.type.dimension_names[axis].empty()) json["shape"][axis] = value.type.dimension_names[axis];
  }
  for (const float scale : value.type.scale) json["scale"].push_back(single(scale));
  if (!value.type.scale.empty()) json["zero_point"] = value.type.zero_point;
  if (value.type.scale.size() > 1) json["axis"] = value.type.axis;
  if (value.constant) write_array(*value.constant, json);
}

Json data_json(const rewrite::Data& data) {
  return std::visit(Writer(), static_cast<const rewrite::Data::variant&>(data));
}

}  // namespace rw::described
