#include "adapters/tflite/metadata.h"

#include <fmt/format.h>

#include "adapters/tflite/table_writer.h"

namespace rw::tflite {
namespace {

// TFLite Micro's compression metadata.
constexpr std::array<Field, 3> kLutTensorFields = {
    {{"tensor", 0, Stored::I32}, {"value_buffer", 1, Stored::U32}, {"index_bitwidth", 2, Stored::U8}}};
constexpr TableSchema kLutTensor = {"LutTensor", kLutTensorFields};
constexpr std::array<Field, 1> kLutSubgraphFields = {{{"lut_tensors", 0, Stored::Table, true, 0, {}, &kLutTensor}}};
constexpr TableSchema kLutSubgraph = {"Subgraph", kLutSubgraphFields};
constexpr std::array<Field, 2> kLutRootFields = {
    {{"schema_version", 0, Stored::U32, false, 1}, {"subgraphs", 1, Stored::Table, true, 0, {}, &kLutSubgraph}}};
constexpr TableSchema kLutRoot = {kCompression, kLutRootFields};

// The way to the lists of inputs and outputs in the Support Library's metadata. Every field on it is an offset.
constexpr TableSchema kDescription = {"TensorMetadata", {}};
constexpr std::array<Field, 2> kInterfaceFields = {{{"inputs", 2, Stored::Table, true, 0, {}, &kDescription},
                                                    {"outputs", 3, Stored::Table, true, 0, {}, &kDescription}}};
constexpr TableSchema kInterface = {"SubGraphMetadata", kInterfaceFields};
constexpr std::array<Field, 1> kInterfaceRootFields = {{{"subgraphs", 3, Stored::Table, true, 0, {}, &kInterface}}};
constexpr TableSchema kInterfaceRoot = {kInterfaceMetadata, kInterfaceRootFields};

// Links each field of `old` but the `changed` ones to where it already lies.
Fields fields_in_place(const TableWriter& writer, std::string_view bytes, Table old, std::span<const Field> changed) {
  Fields fields;
  for (uint16_t slot = 0; slot < static_cast<uint16_t>(old.slot_count()); ++slot) {
    if (old.find(slot) == nullptr || std::ranges::find(changed, slot, &Field::slot) != changed.end()) continue;
    const size_t position = old.find(slot) - bytes.data();
    if (position + 4 > bytes.size() || load<uint32_t>(old.find(slot)) >= bytes.size() - position) {
      throw FormatError(fmt::format("the metadata {} is damaged", kInterfaceMetadata));
    }
    fields.link({.slot = slot}, writer.in_place(follow(old.find(slot))));
  }
  return fields;
}

bool are_in_place(const Graph& graph, std::span<const NodeId> nodes, size_t old_count) {
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (graph[nodes[i]].origin != i) return false;
  }
  return nodes.size() == old_count;
}

}  // namespace

Dependencies read_dependencies(std::string_view bytes) {
  const auto varint = [&] {
    uint32_t number = 0;
    for (int shift = 0; shift < 32 && !bytes.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(bytes[0]);
      bytes.remove_prefix(1);
      number |= (byte & 0x7fU) << shift;
      if (byte < 0x80) return number;
    }
    throw FormatError(fmt::format("the metadata {} is damaged", kControlDependencies));
  };
  const auto zigzag = [&] {
    const uint32_t coded = varint();
    return static_cast<int>(coded >> 1 ^ -(coded & 1));
  };
  Dependencies dependencies;
  if (bytes.empty()) return dependencies;
  if (varint() != 1) {
    throw FormatError(
        fmt::format("the metadata {} has a version that is newer than this program", kControlDependencies));
  }
  for (uint32_t subgraphs = varint(); subgraphs > 0; --subgraphs) {
    dependencies.emplace_back();
    for (uint32_t edges = varint(); edges > 0; --edges) {
      const int from = zigzag();
      dependencies.back().emplace_back(from, zigzag());
    }
  }
  return dependencies;
}

std::string write_dependencies(const Dependencies& dependencies) {
  std::string bytes;
  const auto varint = [&](size_t number) {
    for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
    bytes += static_cast<char>(number);
  };
  varint(1);
  varint(dependencies.size());
  for (const auto& edges : dependencies) {
    varint(edges.size());
    for (const auto& [from, to] : edges) {
      varint(2 * static_cast<size_t>(from));
      varint(2 * static_cast<size_t>(to));
    }
  }
  return bytes;
}

std::vector<CompressedTensors> compressed_tensors(std::string_view bytes) {
  std::vector<CompressedTensors> compressed;
  if (bytes.empty()) return compressed;
  for (const Table subgraph : verify(bytes, kLutRoot).root.tables(kLutRoot["subgraphs"])) {
    compressed.emplace_back();
    for (const Table entry : subgraph.tables(kLutSubgraph["lut_tensors"])) {
      compressed.back()[entry.integer(kLutTensor["tensor"])] = entry.integer(kLutTensor["value_buffer"]);
    }
  }
  return compressed;
}

std::string renumbered_compression(std::string_view bytes, std::span<const Origin> kept_subgraphs,
                                   const std::function<int(size_t, int64_t)>& tensor_index,
                                   const std::function<uint32_t(int64_t)>& buffer_index) {
  const Table root = verify(bytes, kLutRoot).root;
  const Vector<Table> old = root.tables(kLutRoot["subgraphs"]);
  TableWriter writer(bytes);
  std::vector<Ref> subgraphs;
  for (const Origin index : kept_subgraphs) {
    if (index >= old.size()) break;
    std::vector<Ref> entries;
    for (const Table entry : old[index].tables(kLutSubgraph["lut_tensors"])) {
      const int tensor = tensor_index(index, entry.integer(kLutTensor["tensor"]));
      if (tensor < 0) continue;
      const uint32_t buffer = buffer_index(entry.integer(kLutTensor["value_buffer"]));
      entries.push_back(writer.table(
          kLutTensor, entry, Fields().set(kLutTensor["tensor"], tensor).set(kLutTensor["value_buffer"], buffer)));
    }
    subgraphs.push_back(
        writer.table(kLutSubgraph, old[index],
                     Fields().link(kLutSubgraph["lut_tensors"], entries.empty() ? 0 : writer.tables(entries))));
  }
  const std::span<char> written = writer.finish(
      writer.table(kLutRoot, root, Fields().link(kLutRoot["subgraphs"], writer.tables(subgraphs))), nullptr);
  return {written.begin(), written.end()};
}

std::optional<std::string> realigned_interface_metadata(const Source& source, const Graph& graph) {
  const Scope& main = graph[kMain];
  const Table old_main = source.subgraph(0);
  if (are_in_place(graph, main.inputs, old_main.numbers<int32_t>(kSubGraph["inputs"]).size()) &&
      are_in_place(graph, main.outputs, old_main.numbers<int32_t>(kSubGraph["outputs"]).size())) {
    return std::nullopt;
  }
  // Offsets are relative, so the descriptions of joined models can be pointed to where they lie behind the first.
  constexpr size_t kAlignment = 16;
  std::string bytes(source.metadata(kInterfaceMetadata));
  std::map<const Source*, std::pair<size_t, size_t>> ranges = {{&source, {0, bytes.size()}}};
  for (const Source* other : source.joined) {
    const std::string_view more = source.keeps_files_of(*other) ? other->metadata(kInterfaceMetadata) : "";
    if (more.empty()) continue;
    bytes.resize((bytes.size() + kAlignment - 1) / kAlignment * kAlignment);
    ranges[other] = {bytes.size(), more.size()};
    bytes += more;
  }
  std::map<const Source*, Table> roots;
  for (const auto& [home, range] : ranges) {
    roots[home] = verify(std::string_view(bytes).substr(range.first, range.second), kInterfaceRoot).root;
  }
  const Table root = roots[&source];
  const Vector<Table> old = root.tables(kInterfaceRoot["subgraphs"]);
  if (old.empty()) return std::nullopt;

  TableWriter writer(bytes);
  writer.keep_source();
  Fields interface = fields_in_place(writer, bytes, old[0], kInterfaceFields);
  for (const Field& list : kInterfaceFields) {
    std::vector<Ref> entries;
    for (const NodeId node : list.name == "inputs" ? main.inputs : main.outputs) {
      const auto [home, place] = source.home_of(graph[node].origin);
      const Vector<Table> graphs = roots[home].tables(kInterfaceRoot["subgraphs"]);
      const Vector<Table> described = (graphs.empty() ? Table() : graphs[0]).tables(list);
      entries.push_back(place < described.size()
                            ? writer.in_place(described[place].start())
                            : writer.table(Fields().link({.name = "name"}, writer.string(graph.node_name(node)))));
    }
    if (!old[0].tables(list).empty()) interface.link(list, writer.tables(entries));
  }
  std::vector<Ref> subgraphs = {writer.table(interface)};
  for (size_t i = 1; i < old.size(); ++i) subgraphs.push_back(writer.in_place(old[i].start()));
  const Ref all = writer.tables(subgraphs);
  const std::span<char> written = writer.finish(
      writer.table(fields_in_place(writer, bytes, root, kInterfaceRootFields).link(kInterfaceRoot["subgraphs"], all)),
      "M001");
  return std::string(written.begin(), written.end());
}

}  // namespace rw::tflite
