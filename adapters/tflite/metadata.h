// The metadata entries that depend on the graph.
#pragma once

#include <functional>
#include <map>

#include "adapters/tflite/source.h"

namespace rw::tflite {

constexpr std::string_view kMemoryPlan = "OfflineMemoryAllocation";
constexpr std::string_view kRuntimeVersion = "min_runtime_version";
constexpr std::string_view kInterfaceMetadata = "TFLITE_METADATA";
constexpr std::string_view kControlDependencies = "model_control_dependencies";
constexpr std::string_view kCompression = "COMPRESSION_METADATA";

// For each subgraph, pairs of operator indices.
using Dependencies = std::vector<std::vector<std::pair<int, int>>>;
Dependencies read_dependencies(std::string_view bytes);
std::string write_dependencies(const Dependencies& dependencies);

// For each subgraph, the tensors whose buffers hold packed indices, each with the buffer of the values that they pick.
using CompressedTensors = std::map<int64_t, int64_t>;
std::vector<CompressedTensors> compressed_tensors(std::string_view bytes);
// `tensor_index` gives -1 for a tensor that is gone, and `kept_subgraphs` lists the old indices in their new order.
std::string renumbered_compression(std::string_view bytes, std::span<const Origin> kept_subgraphs,
                                   const std::function<int(size_t subgraph, int64_t tensor)>& tensor_index,
                                   const std::function<uint32_t(int64_t buffer)>& buffer_index);

// The description of the main graph's inputs and outputs, with its entries moved to where those now stand.
// Nothing if none has moved.
std::optional<std::string> realigned_interface_metadata(const Source& source, const Graph& graph);

// The first release whose runtime has that version of a builtin op, such as "2.3.0"; empty if none is recorded.
std::string first_runtime_with(std::string_view op, int version);
bool is_later_release(std::string_view a, std::string_view b);

}  // namespace rw::tflite
