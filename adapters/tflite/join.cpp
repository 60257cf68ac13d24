// What a TFLite model takes over from another that is joined to it. The other's ops and tensors are written anew.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "adapters/tflite/archive.h"
#include "adapters/tflite/metadata.h"
#include "adapters/tflite/source.h"
#include "dsl/text.h"

namespace rw::tflite {
namespace {

void require_portable(const Source& source, const Graph& graph) {
  if (!source.operators_with_unknowns.empty()) {
    throw FormatError("it has ops or options that are newer than this program");
  }
  for (const ScopeId scope : graph.scope_ids()) {
    if (scope != kMain && graph[scope].kind == Scope::Kind::Entry) {
      throw FormatError("it has several signatures; name it first, since only the first model keeps its others");
    }
  }
  for (const ValueId id : graph.value_ids()) {
    const Value& value = graph[id];
    const bool is_opaque = (value.producer == NodeId::None && value.storage == Value::Storage::None) ||
                           (value.type->quantization && value.type->quantization->opaque != 0);
    if (is_opaque && value.use_count > 0) {
      throw FormatError(fmt::format("its tensor {} is compressed, blockwise or in another file; name that model first",
                                    quote(value.name)));
    }
  }
}

// Variables and tables are known by name across a whole model, so the other's must not have those of the first.
void keep_state_apart(const Graph& first, Graph& other) {
  std::set<std::string_view> names;
  int64_t tables = 0;
  for (const NodeId node : first.node_ids()) {
    if (const Datum* name = find_attribute(first.attributes(node), "shared_name")) names.insert(name->text());
    if (const Datum* table = find_attribute(first.attributes(node), "table_id")) {
      tables = std::max(tables, table->integer + 1);
    }
  }
  std::string suffix = "_2";
  while (std::ranges::any_of(names, [&](std::string_view name) { return name.ends_with(suffix); })) suffix += "_2";
  for (const NodeId node : other.node_ids()) {
    if (other.op_name(node) != "VAR_HANDLE" && other.op_name(node) != "HASHTABLE") continue;
    std::vector<Attribute> attributes(other.attributes(node).begin(), other.attributes(node).end());
    for (auto& [name, value] : attributes) {
      if (name == "shared_name" && names.contains(value.text())) {
        value = Datum::of(other.interner.text(std::string(value.text()) + suffix));
      }
      if (name == "table_id") value.integer += tables;
    }
    other.reform(node, other[node].op, {}, other.interner.attributes(attributes));
  }
}

}  // namespace

std::pair<const Source*, Origin> Source::home_of(Origin boundary) const {
  if (boundary == kNoOrigin) return {nullptr, kNoOrigin};
  return {boundary < kPlacesPerModel ? this : joined[boundary / kPlacesPerModel - 1], boundary % kPlacesPerModel};
}

const Source& Source::with_archive() const {
  const auto has_files = [](const Source* source) { return !Archive(source->file, source->tail).names().empty(); };
  const auto other = std::ranges::find_if(joined, has_files);
  return has_files(this) || other == joined.end() ? *this : **other;
}

bool Source::keeps_files_of(const Source& other) const {
  const Archive kept(with_archive().file, with_archive().tail);
  return std::ranges::all_of(Archive(other.file, other.tail).names(),
                             [&](const std::string& name) { return std::ranges::count(kept.names(), name) > 0; });
}

OriginShifts take_in(Source& source, const Graph& graph, const Source& other, Graph& other_graph,
                     std::vector<std::string>& notes) {
  require_portable(other, other_graph);
  keep_state_apart(graph, other_graph);
  source.joined.push_back(&other);
  source.states_ranks = source.states_ranks || other.states_ranks;
  std::vector<std::string> lost;
  for (const Table entry : other.model.tables(kModel["metadata"])) {
    const std::string_view name = entry.bytes(kMetadata["name"]);
    const bool is_merged = !source.metadata(name).empty() &&
                           (name == kRuntimeVersion || (name == kInterfaceMetadata && source.keeps_files_of(other)));
    if (!is_merged && source.metadata(name) != other.metadata(name)) {
      lost.push_back(fmt::format("the metadata {}", printable(name)));
    }
  }
  if (!source.keeps_files_of(other)) lost.emplace_back("the appended files");
  if (source.signatures.empty() && !other.signatures.empty()) lost.emplace_back("the signature");
  if (!lost.empty()) notes.push_back(fmt::format("of the second model, these are left out: {}", fmt::join(lost, ", ")));
  return {.boundaries = static_cast<Origin>(source.joined.size() * Source::kPlacesPerModel)};
}

}  // namespace rw::tflite
