#include "adapters/tf/hint_markers.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "dsl/error.h"
#include "dsl/text.h"

namespace rw::tf {
namespace {

constexpr std::string_view kName = "_tflite_function_name";
constexpr std::string_view kUuid = "_tflite_function_uuid";
constexpr std::string_view kInputIndex = "_tflite_function_input_index";
constexpr std::string_view kOutputIndex = "_tflite_function_output_index";
constexpr std::string_view kSortIndex = "_tflite_function_sort_index";
constexpr std::string_view kAggregate = "_tflite_function_aggregate";
constexpr std::string_view kLevel = "_tflite_ophint_level";
constexpr std::string_view kMapping = "_tflite_children_ophint_inputs_mapping";

// Gaps are filled, so one number in the file could otherwise ask for any amount of memory.
constexpr int64_t kMostPorts = 4096;

[[noreturn]] void refuse(const Graph& graph, NodeId marker, std::string_view fault) {
  throw Error(fmt::format("the hint marker {} {}", quote(graph.node_name(marker)), fault));
}

const Datum* attribute(const Graph& graph, NodeId marker, std::string_view name, Datum::Kind kind) {
  const Datum* found = find_attribute(graph.attributes(marker), name);
  if (found != nullptr && !found->is(kind)) refuse(graph, marker, fmt::format("has a {} of the wrong type", name));
  return found;
}

std::string_view text_of(const Graph& graph, NodeId marker, std::string_view name) {
  const Datum* found = attribute(graph, marker, name, Datum::Kind::String);
  return found == nullptr ? std::string_view() : found->text();
}

int64_t number_of(const Graph& graph, NodeId marker, std::string_view name) {
  const Datum* found = attribute(graph, marker, name, Datum::Kind::Int);
  return found == nullptr ? -1 : found->integer;
}

Port read_port(const Graph& graph, std::span<const NodeId> markers) {
  const std::string_view aggregate = text_of(graph, markers[0], kAggregate);
  std::map<int64_t, ValueId> sorted;
  for (const NodeId marker : markers) {
    const int64_t place = number_of(graph, marker, kSortIndex);
    if (place < 0 && markers.size() == 1) return {{graph[marker].results.first}};
    if (place < 0 || !sorted.emplace(place, graph[marker].results.first).second) {
      refuse(graph, marker, "shares its index with another, and has no sort index of its own");
    }
    if (text_of(graph, marker, kAggregate) != aggregate) {
      refuse(graph, marker, "aggregates in another way than the others of its index");
    }
  }
  if (aggregate == "first") return {{sorted.begin()->second}};
  if (aggregate == "last") return {{sorted.rbegin()->second}};
  if (aggregate != "stack") {
    refuse(graph, markers[0], fmt::format(R"(aggregates by {}, not by "first", "last" or "stack")", quote(aggregate)));
  }
  Port port{.is_stacked = true};
  for (const auto& [place, value] : sorted) {
    if (std::cmp_not_equal(place, port.markers.size())) {
      refuse(graph, graph[value].producer, fmt::format("lies in a stack that lacks item {}", port.markers.size()));
    }
    port.markers.push_back(value);
  }
  return port;
}

std::map<int64_t, Port> read_ports(const Graph& graph, std::span<const NodeId> markers, std::string_view index_name) {
  std::map<int64_t, std::vector<NodeId>> by_index;
  for (const NodeId marker : markers) {
    const int64_t index = number_of(graph, marker, index_name);
    if (index < 0 || index >= kMostPorts) {
      refuse(graph, marker, fmt::format("has the index {}, which is not from 0 to {}", index, kMostPorts - 1));
    }
    by_index[index].push_back(marker);
  }
  std::map<int64_t, Port> ports;
  for (const auto& [index, sharing] : by_index) ports[index] = read_port(graph, sharing);
  return ports;
}

}  // namespace

bool is_input_marker(const Graph& graph, NodeId node) {
  return find_attribute(graph.attributes(node), kInputIndex) != nullptr;
}

std::string_view uuid_of(const Graph& graph, NodeId marker) { return text_of(graph, marker, kUuid); }

int64_t level_of(const Graph& graph, NodeId marker) { return number_of(graph, marker, kLevel); }

std::vector<std::vector<NodeId>> group_markers(const Graph& graph, std::span<const NodeId> nodes) {
  std::vector<std::vector<NodeId>> groups;
  absl::flat_hash_map<std::string_view, size_t> places;
  for (const NodeId node : nodes) {
    const std::string_view uuid = uuid_of(graph, node);
    if (uuid.empty()) continue;
    if (graph.op_name(node) != "Identity" || graph[node].operands.size() != 1 || graph[node].results.size() != 1 ||
        graph.operand(node, 0) == ValueId::None) {
      refuse(graph, node, "is no Identity of one value");
    }
    const auto [place, is_new] = places.try_emplace(uuid, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(node);
  }
  return groups;
}

Hint read_hint(const Graph& graph, std::span<const NodeId> markers) {
  Hint hint{.uuid = uuid_of(graph, markers[0]), .name = text_of(graph, markers[0], kName), .first_marker = markers[0]};
  hint.is_parent = level_of(graph, markers[0]) > 1;
  if (hint.name.empty()) refuse(graph, markers[0], "names no op");
  for (const NodeId marker : markers) {
    if (text_of(graph, marker, kName) != hint.name) refuse(graph, marker, "names another op than the rest of its hint");
    const bool is_input = is_input_marker(graph, marker);
    if (is_input == (find_attribute(graph.attributes(marker), kOutputIndex) != nullptr)) {
      refuse(graph, marker, "needs either an input index or an output index");
    }
    (is_input ? hint.input_markers : hint.output_markers).push_back(marker);
  }
  if (hint.input_markers.empty()) refuse(graph, markers[0], "belongs to a hint without inputs");
  if (hint.output_markers.empty()) refuse(graph, markers[0], "belongs to a hint without outputs");
  hint.inputs = read_ports(graph, hint.input_markers, kInputIndex);
  hint.outputs = read_ports(graph, hint.output_markers, kOutputIndex);
  return hint;
}

void connect_children(const Graph& graph, const Hint& parent, std::span<Hint> children) {
  using Ports = std::map<int64_t, Port>;
  const NodeId marker = parent.first_marker;
  const auto mapping = nlohmann::json::parse(text_of(graph, marker, kMapping), nullptr, /*allow_exceptions=*/false);
  // -1 is the last port.
  const auto index_in = [&](const Ports& ports, const nlohmann::json& link, const char* key) {
    const auto found = link.find(key);
    if (found == link.end() || !found->is_number_integer() || *found < -1 || *found >= kMostPorts) {
      refuse(graph, marker, fmt::format("maps its children without a valid {}", key));
    }
    return *found == -1 ? ports.rbegin()->first : found->get<int64_t>();
  };
  const auto connect = [&](const char* list, const Ports& from, const char* from_key, Ports& to, const char* to_key) {
    const auto links = mapping.find(list);
    if (links == mapping.end() || !links->is_array()) {
      refuse(graph, marker, fmt::format("maps its children without the list {}", list));
    }
    for (const nlohmann::json& link : *links) {
      const int64_t index = index_in(from, link, from_key);
      if (!from.contains(index)) refuse(graph, marker, fmt::format("maps {} {}, which no marker has", from_key, index));
      to[index_in(to, link, to_key)] = from.at(index);
    }
  };
  connect("parent_first_child_input", parent.inputs, "parent_ophint_input_index", children.front().inputs,
          "first_child_ophint_input_index");
  for (size_t i = 1; i < children.size(); ++i) {
    connect("internal_children_input_output", children[i - 1].outputs, "child_output_index", children[i].inputs,
            "child_input_index");
  }
  connect("parent_last_child_output", parent.outputs, "parent_output_index", children.back().outputs,
          "child_output_index");
}

}  // namespace rw::tf
