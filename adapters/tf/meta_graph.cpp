// The names that a MetaGraphDef holds outside its graph: signatures, the saver, assets and collections.

#include <fmt/format.h>

#include "adapters/tf/source.h"
#include "dsl/text.h"

namespace rw::tf {
namespace {

using F = MetaGraphFields;

constexpr std::string_view kInitSignature = "__saved_model_init_op";
constexpr std::string_view kDefaultSignature = "serving_default";
constexpr std::string_view kMainOp = "saved_model_main_op";
constexpr int kDeepest = 6;

// These name a node to run, and no tensor.
bool names_an_op(std::string_view signature) { return signature.starts_with("__saved_model_"); }
// They serve only to build gradients, and name each value of a branch or loop.
bool is_context(std::string_view collection) { return collection.ends_with("_context"); }
bool is_initializer(std::string_view collection) {
  return collection == kMainOp || collection == "legacy_init_op" || collection == "table_initializer";
}

bool is_name(const Source& source, std::string_view text) {
  const TensorName name(text);
  return name.port != UINT32_MAX && source.main_names.contains(name.node);
}

// The fields of what may be a message of any type; nothing if it is none.
std::vector<Field> fields_in(std::string_view bytes) {
  std::vector<Field> fields;
  try {
    for (const Field& field : Fields(bytes)) fields.push_back(field);
  } catch (const protobuf::Damage&) {
    return {};
  }
  return fields;
}

void add_names(const Source& source, std::string_view message, std::vector<std::string_view>& names, int depth = 0) {
  for (const Field& field : depth < kDeepest ? fields_in(message) : std::vector<Field>()) {
    if (field.wire != Field::Wire::Delimited) continue;
    is_name(source, field.payload) ? names.push_back(field.payload)
                                   : add_names(source, field.payload, names, depth + 1);
  }
}

class MetaGraphWriter {
 public:
  MetaGraphWriter(const Source& source, const Graph& graph, std::vector<std::string>& notes)
      : source_(source),
        graph_(graph),
        notes_(notes),
        has_objects_(keeps_object_graph(source, graph)),
        written_(write_graph(source, graph, has_objects_)) {}

  Message write() {
    const std::string_view old = source_.meta_graph;
    Message info;
    info.copy(bytes_of(old, F::kMetaInfoDef), {has_objects_ ? 0 : uint32_t{MetaInfoFields::kFunctionAliases}});
    if (all_of(bytes_of(old, F::kMetaInfoDef), MetaInfoFields::kTags).empty()) {
      info.bytes(MetaInfoFields::kTags, "serve");
    }
    Message message;
    message.message(F::kMetaInfoDef, info).message(F::kGraphDef, written_.message);
    std::string_view open_signature;
    for (const std::string_view bytes : all_of(old, F::kSignatureDef)) {
      const std::string_view key = bytes_of(bytes, kKey);
      if (!names_an_op(key) && (open_signature.empty() || key == kDefaultSignature)) open_signature = key;
    }
    for (const Field& field : Fields(old)) {
      if (field.number == F::kSignatureDef) {
        const std::string_view key = bytes_of(field.bytes(), kKey);
        key == kInitSignature && !has_objects_
            ? add_main_op(message, bytes_of(field.bytes(), kValue))
            : add_signature(message, key, bytes_of(field.bytes(), kValue), key == open_signature);
      } else if (field.number == F::kCollectionDef) {
        add_collection(message, bytes_of(field.bytes(), kKey), bytes_of(field.bytes(), kValue));
      } else if (field.number == F::kSaverDef || field.number == F::kAssetFileDef) {
        const std::optional<Message> kept =
            renamed(field.number == F::kSaverDef ? field.bytes() : bytes_of(field.bytes(), 1));
        if (kept) {
          message.message(field.number,
                          field.number == F::kSaverDef ? *kept : Message().message(1, *kept).copy(field.bytes(), {1}));
        }
      } else if (field.number == F::kObjectGraphDef && !has_objects_) {
        notes_.emplace_back(
            "the saved objects no longer describe the graph and are left out; its signatures still load");
      } else if (field.number > F::kGraphDef) {
        message.raw(field.whole);
      }
    }
    if (source_.form.container == Container::Graph) add_signature(message, kDefaultSignature, {}, true);
    return message;
  }

 private:
  // Nothing if a name in it is gone.
  std::optional<Message> renamed(std::string_view bytes, int depth = 0) const {
    Message message;
    for (const Field& field : fields_in(bytes)) {
      std::vector<std::string_view> names;
      if (field.wire == Field::Wire::Delimited) add_names(source_, field.whole, names, depth);
      if (names.empty()) {
        message.raw(field.whole);
      } else if (is_name(source_, field.payload)) {
        const std::optional<std::string> name = written_.renaming(field.payload);
        if (!name) return std::nullopt;
        message.bytes(field.number, *name);
      } else {
        const std::optional<Message> inner = renamed(field.payload, depth + 1);
        if (!inner) return std::nullopt;
        message.message(field.number, *inner);
      }
    }
    return message;
  }

  void add_collection(Message& message, std::string_view key, std::string_view old) {
    Message collection;
    for (const Field& list : Fields(old)) {
      const bool may_name = list.number != CollectionFields::kInt64List && list.number != CollectionFields::kFloatList;
      Message items;
      for (const Field& item : Fields(list.bytes())) {
        if (const auto kept = may_name ? renamed(item.whole) : Message().raw(item.whole)) items.append(*kept);
      }
      if (items.size() > 0) collection.message(list.number, items);
    }
    if (collection.size() > 0) message.message(F::kCollectionDef, entry(key, collection));
  }

  // Without saved objects, Python's loader takes each signature for a function, and refuses this one if it has assets.
  void add_main_op(Message& message, std::string_view signature) const {
    const std::string_view info = lookup(signature, SignatureFields::kOutputs, kInitSignature);
    const std::optional<std::string> name = written_.renaming(bytes_of(info, TensorInfoFields::kName));
    if (!name || !lookup(source_.meta_graph, F::kCollectionDef, kMainOp).empty()) return;
    message.message(F::kCollectionDef,
                    entry(kMainOp, Message().message(CollectionFields::kNodeList, Message().bytes(1, *name))));
  }

  Message info_of(ValueId value) const {
    return Message()
        .bytes(TensorInfoFields::kName, written_.name_of(value))
        .integer(TensorInfoFields::kDtype, code_of(graph_[value].type->dtype))
        .message(TensorInfoFields::kTensorShape, write_shape(*graph_[value].type));
  }

  // New inputs and outputs go into the one that is open.
  void add_signature(Message& message, std::string_view key, std::string_view old, bool is_open) {
    Message signature;
    bool has_outputs = false;
    for (const uint32_t side : {SignatureFields::kInputs, SignatureFields::kOutputs}) {
      const std::vector<NodeId>& boundary =
          side == SignatureFields::kInputs ? graph_[kMain].inputs : graph_[kMain].outputs;
      const size_t before = signature.size();
      for (const std::string_view bytes : all_of(old, side)) {
        const std::string_view info = bytes_of(bytes, kValue);
        const std::string_view name = bytes_of(info, TensorInfoFields::kName);
        const auto node = std::ranges::find_if(boundary, [&](NodeId n) { return is_listed_as(n, name); });
        const ValueId value = node == boundary.end() ? ValueId::None : graph_.boundary_value(*node);
        const bool has_left =
            side == SignatureFields::kOutputs && value == ValueId::None && !name.empty() && !names_an_op(key);
        const bool is_changed =
            value != ValueId::None && (graph_[value].retyped || index_of(*node) >= source_.node_count);
        const std::optional<Message> kept = has_left ? std::nullopt : is_changed ? info_of(value) : renamed(info);
        const bool is_renamed = value != ValueId::None && TensorName(graph_[value].name).node != TensorName(name).node;
        if (kept) signature.message(side, entry(is_renamed ? graph_[value].name : bytes_of(bytes, kKey), *kept));
      }
      for (const NodeId node : is_open ? boundary : std::vector<NodeId>()) {
        const ValueId value = graph_.boundary_value(node);
        if (old.empty() || graph_[node].origin >= source_.boundary_count) {
          signature.message(side, entry(graph_[value].name, info_of(value)));
        }
      }
      has_outputs = signature.size() > before;
    }
    if (old.empty()) signature.bytes(SignatureFields::kMethodName, "tensorflow/serving/predict");
    if (has_outputs) {
      message.message(F::kSignatureDef,
                      entry(key, signature.copy(old, {SignatureFields::kInputs, SignatureFields::kOutputs})));
    }
    if (!has_outputs && !names_an_op(key)) {
      notes_.push_back(fmt::format("the signature {} has no output left, and is dropped", quote(key)));
    }
  }

  bool is_listed_as(NodeId boundary, std::string_view tensor) const {
    if (graph_[boundary].origin >= source_.boundary_count) return false;
    const TensorName own(source_.boundaries[graph_[boundary].origin]);
    return own.node == TensorName(tensor).node && own.port == TensorName(tensor).port;
  }

  const Source& source_;
  const Graph& graph_;
  std::vector<std::string>& notes_;
  bool has_objects_;
  WrittenGraph written_;
};

}  // namespace

References references_in(const Source& source) {
  References references;
  const std::string_view meta_graph = source.meta_graph;
  std::map<std::string_view, std::string_view> signatures;
  for (const std::string_view bytes : all_of(meta_graph, F::kSignatureDef)) {
    const std::string_view key = bytes_of(bytes, kKey);
    signatures[key == kDefaultSignature ? "" : key] = bytes_of(bytes, kValue);
  }
  for (const auto& [key, signature] : signatures) {
    for (const uint32_t side : {SignatureFields::kInputs, SignatureFields::kOutputs}) {
      std::map<std::string_view, std::string_view> infos;
      for (const std::string_view bytes : all_of(signature, side)) {
        infos[bytes_of(bytes, kKey)] = bytes_of(bytes, kValue);
      }
      for (const auto& [name, info] : infos) {
        const std::string_view tensor = bytes_of(info, TensorInfoFields::kName);
        if (tensor.empty() || names_an_op(key)) {
          add_names(source, info, key == kInitSignature ? references.initializers : references.kept);
        } else {
          (side == SignatureFields::kInputs ? references.inputs : references.outputs).push_back({name, tensor});
        }
      }
    }
  }
  const std::string_view saver = bytes_of(meta_graph, F::kSaverDef);
  add_names(source, saver, references.loaders);
  const std::string_view file_name = bytes_of(saver, SaverFields::kFilenameTensorName);
  if (is_name(source, file_name)) references.fed_by_loader.push_back(file_name);
  for (const std::string_view asset : all_of(meta_graph, F::kAssetFileDef)) {
    add_names(source, bytes_of(asset, 1), references.fed_by_loader);
  }
  for (const std::string_view bytes : all_of(meta_graph, F::kCollectionDef)) {
    const std::string_view key = bytes_of(bytes, kKey);
    if (is_context(key)) continue;
    add_names(source, bytes_of(bytes, kValue),
              is_initializer(key)           ? references.initializers
              : key == "saved_model_assets" ? references.fed_by_loader
                                            : references.kept);
  }
  for (const auto* names : {&references.initializers, &references.fed_by_loader}) {
    std::ranges::copy(*names, std::back_inserter(references.loaders));
  }
  references.keeps_constants = !bytes_of(meta_graph, F::kObjectGraphDef).empty();
  return references;
}

// `tf.saved_model.load` builds a model from the objects and the functions, and would not see a change of the main
// graph.
bool keeps_object_graph(const Source& source, const Graph& graph) {
  if (source.is_frozen || bytes_of(source.meta_graph, F::kObjectGraphDef).empty()) return false;
  if (graph[kMain].inputs.size() + graph[kMain].outputs.size() != source.interface_size) return false;
  for (const NodeId node : graph.nodes(kMain)) {
    if (graph[node].role == Node::Role::Keep) continue;
    if (index_of(node) >= source.node_count && graph.op_name(node) != "Identity") return false;
    if (graph[node].role == Node::Role::Compute) continue;
    const Value& value = graph[graph.boundary_value(node)];
    if (value.retyped || TensorName(value.name).node != TensorName(source.boundaries[graph[node].origin]).node) {
      return false;
    }
  }
  return true;
}

Message write_meta_graph(const Source& source, const Graph& graph, std::vector<std::string>& notes) {
  return MetaGraphWriter(source, graph, notes).write();
}

}  // namespace rw::tf
