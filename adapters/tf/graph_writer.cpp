// Graph to GraphDef: the main graph, and the library of functions.

#include <fmt/format.h>

#include "adapters/tf/node_writer.h"
#include "dsl/text.h"

namespace rw::tf {
namespace {

std::string_view name_of_function(std::string_view proto) {
  return bytes_of(bytes_of(proto, FunctionFields::kSignature), OpFields::kName);
}

class GraphWriter {
 public:
  GraphWriter(const Source& source, const Graph& graph)
      : source_(source), graph_(graph), constants_(graph.scope_ids().size()), function_names_(constants_.size()) {
    for (const ValueId value : graph.value_ids()) {
      if (!graph[value].erased && graph[value].is_constant() && is_written(value)) {
        constants_[graph[value].scope].push_back(value);
      }
      if (graph.scope_ids().size() > 1) add_captures(value);
    }
    std::set<std::string, std::less<>> taken;
    for (const ScopeId scope : graph.scope_ids()) {
      if (scope == kMain || graph[scope].erased) continue;
      std::string& name = function_names_[scope] = graph[scope].name.empty() ? "function" : graph[scope].name;
      while (Signatures::is_built_in(name) || !taken.insert(name).second) name += fmt::format("_{}", index_of(scope));
    }
    main_.emplace(source, graph, kMain, constants_[kMain], function_names_);
  }

  Message write(bool keeps_all_functions) {
    Message message;
    main_->write(message, GraphFields::kNode);
    std::vector<std::string_view> libraries;
    Message others;
    for (const Field& field : Fields(source_.graph)) {
      if (field.number == GraphFields::kLibrary) libraries.push_back(field.bytes());
      if (field.number != GraphFields::kLibrary && field.number != GraphFields::kNode) others.raw(field.whole);
    }
    if (const Message functions = library(libraries, keeps_all_functions); functions.size() > 0) {
      message.message(GraphFields::kLibrary, functions);
    }
    message.append(others);
    return message;
  }

  // A name in the interface is what the value is called, whichever node now has it.
  std::optional<std::string> renamed(std::string_view old) {
    const TensorName name(old);
    if (!std::exchange(has_listed_, true)) {
      for (const NodeId node : graph_.nodes(kMain)) {
        if (graph_[node].role == Node::Role::Compute || graph_[node].origin == kNoOrigin) continue;
        const TensorName held(source_.boundaries[graph_[node].origin]);
        if (!is_joined(graph_[node].origin)) held_[{held.node, held.port}] = graph_.boundary_value(node);
      }
    }
    const auto held = held_.find({name.node, name.port});
    const std::string tensor =
        held != held_.end() ? name_of(held->second) : fmt::format("{}:{}", main_->heir_of(name.node), name.port);
    if (tensor.starts_with(':')) return std::nullopt;
    return old == name.node ? tensor.substr(0, tensor.find(':')) : tensor;
  }

  std::string name_of(ValueId value) const {
    const NodeId producer = graph_[value].producer;
    const bool is_input = producer != NodeId::None && graph_[producer].role == Node::Role::Input;
    const TensorName name(is_input ? main_->names().of(value) : graph_[value].name);
    return fmt::format("{}:{}", name.node, name.port);
  }

 private:
  bool is_joined(Origin boundary) const { return boundary >= source_.boundary_count; }

  // A function that a rule made may read a value from around it, which no function can. A constant is written again.
  void add_captures(ValueId value) {
    std::set<ScopeId> readers;
    for (const UseId use : graph_.uses(value)) {
      const ScopeId reader = graph_[graph_[use].user].scope;
      if (reader == graph_[value].scope || !readers.insert(reader).second) continue;
      if (!graph_[value].is_constant()) {
        throw FormatError(
            fmt::format("a function reads {}, which is not one of its inputs", quote(graph_[value].name)));
      }
      constants_[reader].push_back(value);
    }
  }

  // One that only Const ops read is written with each of them.
  bool is_written(ValueId constant) const {
    for (const UseId use : graph_.uses(constant)) {
      if (graph_.op_name(graph_[use].user) != "Const") return true;
    }
    return false;
  }

  Message argument(const NodeWriter& nodes, NodeId boundary, std::string_view name, bool& is_changed) const {
    using F = ArgumentFields;
    const std::string_view old =
        graph_[boundary].origin == kNoOrigin ? "" : source_.boundaries[graph_[boundary].origin];
    const ValueId value = graph_.boundary_value(boundary);
    const DType dtype = graph_[value].type->dtype;
    if (!old.empty() && (dtype == DType::Unknown || dtype == dtype_of(integer_of(old, F::kType)))) {
      return Message().raw(old);
    }
    is_changed = true;
    return Message().bytes(F::kName, name).integer(F::kType, nodes.code(value));
  }

  Message function(ScopeId scope) {
    using F = FunctionFields;
    const std::string_view old = graph_[scope].origin == kNoOrigin ? "" : source_.scopes[graph_[scope].origin];
    const std::string_view old_signature = bytes_of(old, F::kSignature);
    NodeWriter nodes(source_, graph_, scope, std::move(constants_[scope]), function_names_);
    Message body;
    nodes.write(body, F::kNodeDef);
    Message signature;
    signature.bytes(OpFields::kName, function_names_[scope]);
    bool is_changed = false;
    for (const NodeId input : graph_[scope].inputs) {
      signature.message(OpFields::kInputArg, argument(nodes, input, nodes.names().of(input), is_changed));
    }
    for (const NodeId& output : graph_[scope].outputs) {
      const Origin origin = graph_[output].origin;
      const std::string name = origin == kNoOrigin
                                   ? fmt::format("result{}", &output - graph_[scope].outputs.data())
                                   : std::string(bytes_of(source_.boundaries[origin], ArgumentFields::kName));
      signature.message(OpFields::kOutputArg, argument(nodes, output, name, is_changed));
      body.message(F::kRet, Message().bytes(kKey, name).bytes(kValue, nodes.reference(graph_.boundary_value(output))));
    }
    const auto must_run = [&](std::string_view key, std::string_view node) {
      signature.bytes(OpFields::kControlOutput, key);
      body.message(F::kControlRet, Message().bytes(kKey, key).bytes(kValue, node));
    };
    for (const std::string_view bytes : all_of(old, F::kControlRet)) {
      const std::string_view heir = nodes.heir_of(bytes_of(bytes, kValue));
      if (!heir.empty()) must_run(bytes_of(bytes, kKey), heir);
    }
    for (const NodeId node : graph_.nodes(scope)) {
      const bool is_new = graph_[node].role == Node::Role::Compute && index_of(node) >= source_.node_count;
      const Signature* op = is_new ? nodes.signature_of(node) : nullptr;
      if (op != nullptr && op->is_stateful) must_run(fmt::format("effect{}", index_of(node)), nodes.names().of(node));
    }
    signature.copy(old_signature,
                   {OpFields::kName, OpFields::kInputArg, OpFields::kOutputArg, OpFields::kControlOutput});
    Message message;
    message.message(F::kSignature, signature).append(body);
    for (const Field& field : Fields(old)) {
      const bool describes_inputs = field.number == F::kArgAttr || field.number == F::kResourceArgUniqueId ||
                                    (field.number == F::kAttr && bytes_of(field.bytes(), kKey) == "_input_shapes");
      const bool is_written_anew = field.number == F::kSignature || field.number == F::kNodeDef ||
                                   field.number == F::kRet || field.number == F::kControlRet;
      if (!is_written_anew && !(is_changed && describes_inputs)) message.raw(field.whole);
    }
    return message;
  }

  // A function without a scope is copied if anything may name it.
  Message library(std::span<const std::string_view> libraries, bool keeps_all) {
    using F = LibraryFields;
    Message message;
    std::set<std::string_view> written;
    std::vector<std::string_view> mentions = source_.opaque;
    for (const ScopeId scope : graph_.scope_ids()) {
      if (scope == kMain || graph_[scope].erased) continue;
      message.message(F::kFunction, function(scope));
      written.insert(function_names_[scope]);
    }
    std::vector<std::string_view> others;
    for (const std::string_view proto : source_.functions) {
      const bool is_template = !bytes_of(bytes_of(proto, FunctionFields::kSignature), OpFields::kAttr).empty();
      if (!written.contains(name_of_function(proto))) others.push_back(proto);
      if (is_template) mentions.push_back(proto);
    }
    for (bool grew = true; std::exchange(grew, false);) {
      for (const std::string_view proto : others) {
        const std::string_view name = name_of_function(proto);
        const auto names_it = [&](std::string_view bytes) { return bytes.find(name) != std::string_view::npos; };
        if (written.contains(name) || !(keeps_all || std::ranges::any_of(mentions, names_it))) continue;
        message.message(F::kFunction, Message().raw(proto));
        written.insert(name);
        mentions.push_back(proto);
        grew = true;
      }
    }
    for (const std::string_view old : libraries) {
      for (const Field& field : Fields(old)) {
        const auto is_there = [&](uint32_t number) { return written.contains(bytes_of(field.bytes(), number)); };
        if (field.number == F::kGradient ? is_there(1) && is_there(2) : field.number != F::kFunction) {
          message.raw(field.whole);
        }
      }
    }
    return message;
  }

  const Source& source_;
  const Graph& graph_;
  IdVector<ScopeId, std::vector<ValueId>> constants_;
  FunctionNames function_names_;
  std::optional<NodeWriter> main_;
  std::map<std::pair<std::string_view, uint32_t>, ValueId> held_;
  bool has_listed_ = false;
};

}  // namespace

WrittenGraph write_graph(const Source& source, const Graph& graph, bool keeps_all_functions) {
  refuse_foreign_ops(graph, "TensorFlow", [&](NodeId node) {
    const std::string_view op = graph.op_name(node);
    return graph[node].origin == kNoOrigin && !op.starts_with(kCustomPrefix) && op.find('.') != std::string_view::npos;
  });
  const auto writer = std::make_shared<GraphWriter>(source, graph);
  return {writer->write(keeps_all_functions), [writer](std::string_view old) { return writer->renamed(old); },
          [writer](ValueId value) { return writer->name_of(value); }};
}

}  // namespace rw::tf
