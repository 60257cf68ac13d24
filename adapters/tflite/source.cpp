#include "adapters/tflite/source.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "adapters/tflite/archive.h"
#include "dsl/text.h"

namespace rw::tflite {

std::string_view Source::data(Table owner, const Field& inside, const Field& offset, const Field& size) const {
  const auto start = static_cast<uint64_t>(owner.integer(offset));
  const auto length = static_cast<uint64_t>(owner.integer(size));
  if (std::ssize(owner.bytes(inside)) > kWeightsBetween) note_read({owner.target(inside), 1});  // its length
  if (start <= 1 || !owner.bytes(inside).empty()) return owner.bytes(inside);
  if (start > file.size() || length > file.size() - start) {
    throw FormatError(fmt::format("it is cut short: {} bytes of data at {} lie past its end", length, start));
  }
  return file.substr(start, length);
}

std::string_view Source::buffer(int64_t index) const {
  const Vector<Table> buffers = model.tables(kModel["buffers"]);
  if (index == 0) return {};
  if (index < 0 || index >= std::ssize(buffers)) throw FormatError(fmt::format("there is no buffer {}", index));
  return data(buffers[index], kBuffer["data"], kBuffer["offset"], kBuffer["size"]);
}

std::string_view Source::custom_options(Table op) const {
  return data(op, kOperator["custom_options"], kOperator["large_custom_options_offset"],
              kOperator["large_custom_options_size"]);
}

std::string_view Source::metadata(std::string_view name) const {
  for (const Table entry : model.tables(kModel["metadata"])) {
    if (entry.bytes(kMetadata["name"]) == name) return buffer(entry.integer(kMetadata["buffer"]));
  }
  return {};
}

std::vector<std::pair<std::string, std::string>> Source::details() const {
  std::vector<std::pair<std::string, std::string>> details;
  const auto add = [&](std::string label, const std::vector<std::string>& items) {
    if (!items.empty()) details.emplace_back(std::move(label), printable(fmt::format("{}", fmt::join(items, ", "))));
  };
  const auto names = [](Vector<Table> tables, const Field& name) {
    std::vector<std::string> found;
    for (const Table table : tables) found.emplace_back(table.bytes(name));
    return found;
  };
  for (const Table signature : model.tables(kModel["signature_defs"])) {
    add("signature",
        {fmt::format("{}({}) -> {}", signature.bytes(kSignatureDef["signature_key"]),
                     fmt::join(names(signature.tables(kSignatureDef["inputs"]), kTensorMap["name"]), ", "),
                     fmt::join(names(signature.tables(kSignatureDef["outputs"]), kTensorMap["name"]), ", "))});
  }
  add("metadata", names(model.tables(kModel["metadata"]), kMetadata["name"]));
  add("files", Archive(file, tail).names());
  return details;
}

std::string op_name_of(Table opcode) {
  const int64_t code = builtin_code(opcode);
  if (code == kCustomCode) return fmt::format("{}{}", kCustomPrefix, opcode.bytes(kOperatorCode["custom_code"]));
  return code < std::ssize(kBuiltins) ? std::string(kBuiltins[code].name) : fmt::format("{}{}", kNewerOpPrefix, code);
}

std::vector<std::string_view> Source::unseen_bytes(const Graph& graph, ValueId id) const {
  const Value& value = graph[id];
  if (value.origin == kNoOrigin || graph[value.scope].origin == kNoOrigin) return {};
  const Vector<Table> tensors = subgraph(graph[value.scope].origin).tables(kSubGraph["tensors"]);
  std::vector<std::string_view> bytes;
  const auto add = [&](int64_t tensor) {
    if (tensor >= 0) bytes.push_back(buffer(tensors[tensor].integer(kTensor["buffer"])));
  };
  if (!value.is_constant()) add(value.origin);  // it is compressed, or a variable
  const Table quantization = tensors[value.origin].table(kTensor["quantization"]);
  for (const Field& field : quantization ? tensor_fields_of_details(quantization) : std::span<const Field>()) {
    add(quantization.table(kQuantizationParameters["details"]).integer(field));
  }
  return bytes;
}

std::span<const Field> tensor_fields_of_details(Table quantization) {
  const TableSchema* details = &quantization.schema_of(kQuantizationParameters["details"]);
  const bool refers = quantization.table(kQuantizationParameters["details"]) &&
                      (details == &kBlockwiseQuantization || details == &kMultiAxisQuantization);
  return refers ? details->fields.first(2) : std::span<const Field>();  // `scales` and `zero_points`
}

}  // namespace rw::tflite
