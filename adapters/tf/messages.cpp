#include "adapters/tf/messages.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "adapters/adapter.h"
#include "adapters/impostors.h"
#include "adapters/tf/message_table.h"
#include "dsl/limits.h"
#include "dsl/text.h"

namespace rw::tf {
namespace {

namespace pb = google::protobuf;

std::optional<Container> container_of_text(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const auto skip = [&](size_t count) { text.remove_prefix(std::min(count, text.size())); };
  for (skip(text.find_first_not_of(kBlanks)); text.starts_with('#'); skip(text.find_first_not_of(kBlanks))) {
    skip(text.find_first_of("\r\n"));
  }
  const std::string_view word = text.substr(0, text.find_first_of(" \t\r\n:{<"));
  if (word == "node" || word == "library" || word == "versions") return Container::Graph;
  if (word == "meta_info_def" || word == "graph_def") return Container::MetaGraph;
  if (word == "saved_model_schema_version" || word == "meta_graphs") return Container::SavedModel;
  return std::nullopt;
}

bool is_node(std::string_view bytes) {
  const std::string_view op = bytes_of(bytes, NodeFields::kOp);
  return !op.empty() && std::ranges::all_of(op, absl::ascii_isgraph) && !bytes_of(bytes, NodeFields::kName).empty();
}

std::optional<Container> container_of_binary(std::string_view bytes) {
  Fields fields(bytes.substr(0, protobuf::kLargestMessage));
  const auto first = fields.begin();
  if (first == Fields::end()) return std::nullopt;
  const Field& field = *first;
  if (field.number == SavedModelFields::kSavedModelSchemaVersion && field.wire == Field::Wire::Varint) {
    const bool goes_on = bytes.substr(field.whole.size()).starts_with('\x12');
    return field.integer() == 1 && goes_on ? std::optional(Container::SavedModel) : std::nullopt;
  }
  if (field.number == GraphFields::kVersions && integer_of(field.bytes(), VersionsFields::kProducer) > 0) {
    return Container::Graph;
  }
  if (field.number == GraphFields::kNode) {
    if (is_node(field.bytes())) return Container::Graph;
    if (bytes.substr(field.whole.size()).starts_with('\x12')) return Container::MetaGraph;
  }
  if (field.number != MetaGraphFields::kGraphDef) return std::nullopt;
  if (is_node(bytes_of(field.bytes(), GraphFields::kNode))) return Container::MetaGraph;
  const std::string_view graph = bytes_of(field.bytes(), MetaGraphFields::kGraphDef);
  return is_node(bytes_of(graph, GraphFields::kNode)) ? std::optional(Container::SavedModel) : std::nullopt;
}

// As proto2, in which a field that is stated stays so, and a string may hold any bytes.
class Prototypes {
 public:
  Prototypes() {
    pb::FileDescriptorProto file;
    file.set_name("rw/tf");
    file.set_package("rw.tf");
    const std::vector<std::string> lines = absl::StrSplit(std::string(kMessageTable), '\n', absl::SkipEmpty());
    for (const std::string& line : lines) {
      const std::vector<std::string> words = absl::StrSplit(line, ' ');
      // Each enum lies in a message of its own, since members of two may have one name.
      pb::DescriptorProto& message = *file.add_message_type();
      message.set_name(words[1]);
      if (words[0] == "enum") message.add_enum_type()->set_name("Enum");
      for (const std::string& word : std::span(words).subspan(2)) add_member(message, absl::StrSplit(word, ':'));
    }
    pool_.BuildFile(file);
  }

  std::unique_ptr<pb::Message> make(Container container) {
    constexpr std::array kNames = {"rw.tf.GraphDef", "rw.tf.MetaGraphDef", "rw.tf.SavedModel"};
    const pb::Descriptor* type = pool_.FindMessageTypeByName(kNames.at(static_cast<size_t>(container)));
    return std::unique_ptr<pb::Message>(factory_.GetPrototype(type)->New());
  }

 private:
  static void add_member(pb::DescriptorProto& message, const std::vector<std::string>& parts) {
    using F = pb::FieldDescriptorProto;
    if (message.enum_type_size() > 0) {
      pb::EnumValueDescriptorProto& value = *message.mutable_enum_type(0)->add_value();
      value.set_name(parts[0]);
      return value.set_number(std::stoi(parts[1]));
    }
    F& field = *message.add_field();
    const auto type = static_cast<F::Type>(std::stoi(parts[2]));
    field.set_name(parts[0]);
    field.set_number(std::stoi(parts[1]));
    field.set_type(type == F::TYPE_STRING ? F::TYPE_BYTES : type);
    field.set_label(parts[3] == "1" ? F::LABEL_REPEATED : F::LABEL_OPTIONAL);
    if (!parts[4].empty()) field.set_type_name(".rw.tf." + parts[4] + (type == F::TYPE_ENUM ? ".Enum" : ""));
  }

  pb::DescriptorPool pool_;
  pb::DynamicMessageFactory factory_;
};

struct FirstError final : pb::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int column, const std::string& message) override {
#else
  void RecordError(int line, int column, absl::string_view message) override {
#endif
    if (text.empty()) text = fmt::format("line {}, column {}: {}", line + 1, column + 1, printable(message));
  }
  std::string text;
};

}  // namespace

std::optional<Form> form_of(std::string_view bytes) {
  if (const auto container = container_of_text(without_byte_order_mark(bytes))) return Form{*container, true};
  try {
    if (const auto container = container_of_binary(bytes)) return Form{*container};
  } catch (const protobuf::Damage&) {
    return std::nullopt;
  }
  return std::nullopt;
}

std::string binary_of(std::string_view text, Container container) {
  Prototypes prototypes;
  const std::unique_ptr<pb::Message> message = prototypes.make(container);
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(limits::kGraphNesting);
  std::string lines(without_byte_order_mark(text));
  // To the parser only LF ends a comment, so one would hide all that follows it.
  if (lines.find('\n') >= lines.size() - 1) std::ranges::replace(lines, '\r', '\n');
  if (!parser.ParseFromString(lines, message.get())) throw FormatError(error.text);
  return message->SerializeAsString();
}

std::string text_of(std::string_view binary, Container container) {
  Prototypes prototypes;
  const std::unique_ptr<pb::Message> message = prototypes.make(container);
  if (!message->ParseFromArray(binary.data(), static_cast<int>(binary.size()))) {
    throw FormatError("the input is damaged");
  }
  const size_t size = message->ByteSizeLong();
  message->DiscardUnknownFields();
  if (message->ByteSizeLong() != size) {
    throw FormatError("it has fields that are newer than this program, which text cannot hold");
  }
  std::string text;
  pb::TextFormat::PrintToString(*message, &text);
  return text;
}

}  // namespace rw::tf
