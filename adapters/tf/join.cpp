// What a TensorFlow graph takes over from another that is joined to it: the stored messages of all its parts.

#include <fmt/format.h>

#include "adapters/tf/source.h"
#include "dsl/text.h"

namespace rw::tf {
namespace {

void keep_apart(Graph& graph, size_t number) {
  for (const NodeId node : graph.node_ids()) {
    std::vector<Attribute> attributes(graph.attributes(node).begin(), graph.attributes(node).end());
    const auto name = std::ranges::find_if(attributes, is_global_name);
    if (name == attributes.end()) continue;
    name->value = Datum::of(graph.interner.text(fmt::format("{}_{}", name->value.text(), number)));
    graph.reform(node, graph[node].op, graph.operands_of(node), graph.interner.attributes(attributes));
  }
}

}  // namespace

OriginShifts take_in(Source& source, const Graph& graph, const Source& other, Graph& other_graph,
                     std::vector<std::string>& notes) {
  for (const NodeId node : other_graph.node_ids()) {
    if (is_variable(other_graph, node)) throw FormatError("it has variables; freeze it first, or name it first");
    const std::string_view op = other_graph.op_name(node);
    const auto own = other_graph.function_of(other_graph[node].op).empty() ? std::nullopt : graph.interner.find_op(op);
    if (own &&
        (graph.function_of(*own).empty() || source.scopes[graph[graph.function_of(*own)[0]].origin] !=
                                                other.scopes[other_graph[other_graph.scopes_of(node)[0]].origin])) {
      throw FormatError(
          fmt::format("its function {} differs from the first model's", quote(op.substr(kCustomPrefix.size()))));
    }
  }
  if (!references_in(other).initializers.empty()) {
    notes.emplace_back("the second model's initializers no longer run when the model is loaded");
  }
  keep_apart(other_graph, source.scopes.size());  // it grows with each join
  for (const std::string_view function : other.functions) {
    const std::string_view signature = bytes_of(function, FunctionFields::kSignature);
    if (source.signatures.find(bytes_of(signature, OpFields::kName)) == nullptr) source.signatures.add(signature);
  }
  append(source.functions, other.functions);
  append(source.opaque, other.opaque);
  return {append(source.values, other.values), append(source.nodes, other.nodes),
          append(source.boundaries, other.boundaries), append(source.scopes, other.scopes)};
}

}  // namespace rw::tf
