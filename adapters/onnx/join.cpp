// What an ONNX model takes over from another that is joined to it: the stored messages of all its parts.

#include <fmt/format.h>

#include "adapters/onnx/source.h"
#include "dsl/text.h"

namespace rw::onnx {
namespace {

void merge_imports(Source& source, const Source& other) {
  for (const auto& [domain, version] : other.imports) {
    const int64_t own = source.imports.try_emplace(domain, version).first->second;
    if (domain.empty() || own == version) continue;
    throw FormatError(
        fmt::format("it has version {} of the domain {}, and the first model has {}", version, quote(domain), own));
  }
}

// A function that both have is kept once.
void require_same_functions(const Source& source, const Graph& graph, const Source& other, const Graph& other_graph) {
  const auto bytes = [](const Source& from, const Graph& in, OpId op) {
    const std::span<const ScopeId> body = in.function_of(op);
    return body.empty() || in[body[0]].origin == kNoOrigin ? "" : from.scopes[in[body[0]].origin];
  };
  for (const NodeId node : other_graph.node_ids()) {
    const auto own = graph.interner.find_op(other_graph.op_name(node));
    if (!own || bytes(source, graph, *own) == bytes(other, other_graph, other_graph[node].op)) continue;
    throw FormatError(fmt::format("its function {} differs from the first model's", quote(other_graph.op_name(node))));
  }
}

}  // namespace

OriginShifts take_in(Source& source, const Graph& graph, const Source& other, const Graph& other_graph,
                     std::vector<std::string>& notes) {
  if (other.needs_side_files ||
      std::ranges::any_of(other.values, [](const StoredValue& v) { return v.is_sparse && v.is_external; })) {
    throw FormatError("its external data cannot all be moved; name that model first");
  }
  merge_imports(source, other);
  require_same_functions(source, graph, other, other_graph);
  source.ir_version = std::max(source.ir_version, other.ir_version);
  source.side_files.add_those_of(other.side_files, other.file);
  source.joined.push_back(other.file.bytes());
  for (const auto& [message, number, what] :
       {std::tuple(other.file.bytes(), uint32_t{ModelFields::kTrainingInfo}, "training steps"),
        std::tuple(other.scopes[0], uint32_t{GraphFields::kQuantizationAnnotation}, "quantization annotations")}) {
    if (!bytes_of(message, number).empty()) notes.push_back(fmt::format("the second model's {} are left out", what));
  }
  const OriginShifts shifts{append(source.values, other.values), append(source.nodes, other.nodes),
                            append(source.boundaries, other.boundaries), append(source.scopes, other.scopes)};
  // Those ids are another graph's.
  for (StoredNode& node : std::span(source.nodes).subspan(shifts.nodes)) node.attributes = StoredNode::kNotCopyable;
  return shifts;
}

}  // namespace rw::onnx
