#include <fmt/format.h>

#include <set>

#include "adapters/tflite/archive.h"
#include "adapters/tflite/metadata.h"
#include "adapters/tflite/subgraph_writer.h"

namespace rw::tflite {
namespace {

// Among a subgraph's inputs and outputs.
std::set<int64_t> tensors_in_several_places(Table subgraph) {
  std::set<int64_t> seen;
  std::set<int64_t> repeated;
  for (const Field* list : {&kSubGraph["inputs"], &kSubGraph["outputs"]}) {
    for (const int32_t tensor : subgraph.numbers<int32_t>(*list)) {
      if (!seen.insert(tensor).second) repeated.insert(tensor);
    }
  }
  return repeated;
}

class ModelWriter {
 public:
  ModelWriter(const Source& source, const Graph& graph, std::vector<std::string>& notes)
      : source_(source),
        graph_(graph),
        notes_(notes),
        out_{source, graph, TableWriter(source.structure, expected_size(graph)), Buffers(source),
             Opcodes(source, graph)} {}

  void write(const InputFile& input, OutputFile& file) {
    number_subgraphs();
    number_buffers();
    out_.opcodes.number_kept();

    TableWriter& writer = out_.writer;
    std::vector<Ref> subgraphs;
    for (SubgraphWriter& subgraph : subgraphs_) subgraphs.push_back(subgraph.write());
    Fields fields;
    fields.link(kModel["subgraphs"], writer.tables(subgraphs))
        .link(kModel["operator_codes"], out_.opcodes.write(writer));
    if (!source_.signatures.empty()) fields.link(kModel["signature_defs"], write_signatures());
    write_metadata(fields);
    fields.link(kModel["buffers"], out_.buffers.write_tables(writer));
    out_.buffers.write_file(writer.finish(writer.table(kModel, source_.model, fields), kIdentifier.data()), input,
                            file);
    Archive(source_.with_archive().file, source_.with_archive().tail).write(input, file);
  }

 private:
  // Generous, since pages that stay unused cost nothing and growing would copy all.
  static size_t expected_size(const Graph& graph) {
    return std::min<size_t>(512 * graph.op_count() + (1 << 16), 1 << 30);
  }

  // Something that this program cannot read may refer to subgraphs by number.
  bool may_have_hidden_calls() const {
    for (const ScopeId scope : graph_.scope_ids()) {
      if (graph_[scope].kind != Scope::Kind::Entry && graph_[scope].references == 0 && !graph_[scope].erased) {
        return true;
      }
    }
    for (const Table opcode : source_.model.tables(kModel["operator_codes"])) {
      if (builtin_code(opcode) >= std::ssize(kBuiltins)) return true;
    }
    return false;
  }

  // Where numbers must not change, a subgraph that is gone leaves an empty one.
  void number_subgraphs() {
    IdVector<ScopeId, std::vector<ValueId>> values(graph_.scope_ids().size());
    for (const ValueId value : graph_.value_ids()) {
      if (!graph_[value].erased) values[graph_[value].scope].push_back(value);
    }
    out_.tensor_indices.resize(graph_.value_ids().size());
    const bool keeps_numbers = may_have_hidden_calls();
    for (const ScopeId scope : graph_.scope_ids()) {
      out_.subgraph_indices.push_back(static_cast<int>(subgraphs_.size()));
      if (graph_[scope].erased && !keeps_numbers) continue;
      subgraphs_.emplace_back(out_, scope, values[scope]);
      kept_subgraphs_.push_back(graph_[scope].origin);
    }
  }

  std::string compression(const std::function<uint32_t(int64_t)>& buffer_index) const {
    const auto tensor_index = [&](size_t subgraph, int64_t tensor) {
      return subgraphs_[out_.subgraph_indices[subgraph]].index_of_old_tensor(tensor);
    };
    return renumbered_compression(source_.metadata(kCompression), kept_subgraphs_, tensor_index, buffer_index);
  }

  void number_buffers() {
    Buffers& buffers = out_.buffers;
    for (const Table entry : source_.model.tables(kModel["metadata"])) {
      buffers.mention(entry.integer(kMetadata["buffer"]));
      if (entry.bytes(kMetadata["name"]) != kMemoryPlan) buffers.keep(entry.integer(kMetadata["buffer"]));
    }
    for (const int32_t index : source_.model.numbers<int32_t>(kModel["metadata_buffer"])) buffers.keep(index);
    for (const auto& tensors : compressed_tensors(source_.metadata(kCompression))) {
      for (const auto& [tensor, values] : tensors) buffers.mention(values);
    }
    if (!source_.metadata(kCompression).empty()) compression([&](int64_t index) { return buffers.keep(index), 0; });
    buffers.number_kept();
  }

  // What the signature of a joined model called an input or output of its own.
  std::string_view joined_name(NodeId node, const Field& list) const {
    const auto [home, place] = source_.home_of(graph_[node].origin);
    if (home == nullptr || home->signatures.empty()) return {};
    const std::vector<SignatureEntry>& entries =
        list.name == "inputs" ? home->signatures[0].inputs : home->signatures[0].outputs;
    const size_t index = std::ranges::find(entries, place, &SignatureEntry::place) - entries.begin();
    return index == entries.size()
               ? ""
               : home->model.tables(kModel["signature_defs"])[0].tables(list)[index].bytes(kTensorMap["name"]);
  }

  // An entry keeps its name until its tensor is renamed. One that had to yield its name to a twin is not.
  Ref write_signature_entries(Table signature, const Field& list, std::span<const SignatureEntry> entries,
                              std::span<const NodeId> boundary) {
    TableWriter& writer = out_.writer;
    const Vector<Table> old = signature.tables(list);
    const int64_t subgraph = signature.integer(kSignatureDef["subgraph_index"]);
    const Vector<Table> old_tensors = source_.subgraph(subgraph).tables(kSubGraph["tensors"]);
    const std::set<int64_t> shared = tensors_in_several_places(source_.subgraph(subgraph));
    std::set<std::string> taken;
    std::vector<Ref> written;
    const auto add = [&](NodeId node, Table entry, std::string_view wanted) {
      std::string name(wanted.empty() || taken.contains(std::string(wanted)) ? graph_.node_name(node) : wanted);
      while (!taken.insert(name).second) name += "_2";
      Fields fields;
      fields.set(kTensorMap["tensor_index"], out_.tensor_indices[graph_.boundary_value(node)])
          .link(kTensorMap["name"], writer.string(name));
      written.push_back(writer.table(kTensorMap, entry, fields));
    };
    std::map<Origin, NodeId> by_place;
    for (const NodeId node : boundary) by_place[graph_[node].origin] = node;
    for (size_t i = 0; i < entries.size(); ++i) {
      const auto holder = by_place.find(entries[i].place);
      const NodeId node = entries[i].place == kNoOrigin ? entries[i].keep
                          : holder == by_place.end()    ? NodeId::None
                                                        : holder->second;
      if (node == NodeId::None || graph_[node].erased) continue;
      const int64_t tensor = old[i].integer(kTensorMap["tensor_index"]);
      const std::string_view old_name = old_tensors[tensor].bytes(kTensor["name"]);
      const bool has_yielded =
          shared.contains(tensor) && graph_.node_name(node).starts_with(fmt::format("{}/", old_name));
      const bool is_renamed = graph_.node_name(node) != old_name && !has_yielded;
      add(node, old[i], is_renamed ? "" : old[i].bytes(kTensorMap["name"]));
    }
    for (const NodeId node : boundary) {
      if (graph_[node].origin >= Source::kPlacesPerModel) add(node, Table(), joined_name(node, list));
    }
    return writer.tables(written);
  }

  Ref write_signatures() {
    const Vector<Table> old = source_.model.tables(kModel["signature_defs"]);
    std::vector<Ref> written;
    for (size_t i = 0; i < old.size(); ++i) {
      const int64_t subgraph = old[i].integer(kSignatureDef["subgraph_index"]);
      const Scope& scope = graph_[static_cast<ScopeId>(subgraph)];
      Fields fields;
      fields.link(kSignatureDef["inputs"],
                  write_signature_entries(old[i], kSignatureDef["inputs"], source_.signatures[i].inputs, scope.inputs));
      fields.link(kSignatureDef["outputs"], write_signature_entries(old[i], kSignatureDef["outputs"],
                                                                    source_.signatures[i].outputs, scope.outputs));
      written.push_back(out_.writer.table(
          kSignatureDef, old[i], fields.set(kSignatureDef["subgraph_index"], out_.subgraph_indices[subgraph])));
    }
    return out_.writer.tables(written);
  }

  // Nothing if the entry holds as it is.
  std::optional<std::string> updated_metadata(std::string_view name, std::string_view old) {
    if (name == kInterfaceMetadata) return realigned_interface_metadata(source_, graph_);
    if (name == kCompression) return compression([&](int64_t index) { return out_.buffers.index_of_kept(index); });
    if (name == kControlDependencies) {
      Dependencies dependencies;
      for (const SubgraphWriter& subgraph : subgraphs_) dependencies.push_back(subgraph.dependencies());
      return write_dependencies(dependencies);
    }
    constexpr size_t kVersionBytes = 16;
    const std::string_view stated = old.substr(0, old.find('\0'));
    std::string needed = name == kRuntimeVersion && !stated.empty() ? out_.opcodes.runtime_needed() : "";
    if (needed.empty() || (!is_later_release(needed, stated) && !out_.opcodes.has_lowered)) return std::nullopt;
    needed.resize(kVersionBytes);
    return needed;
  }

  void write_metadata(Fields& model) {
    Buffers& buffers = out_.buffers;
    std::vector<Ref> entries;
    for (const Table entry : source_.model.tables(kModel["metadata"])) {
      const std::string_view name = entry.bytes(kMetadata["name"]);
      const int64_t buffer = entry.integer(kMetadata["buffer"]);
      if (name == kMemoryPlan) {
        notes_.push_back(
            fmt::format("the metadata {} is dropped, since its memory plan no longer fits the graph", name));
        continue;
      }
      const std::string_view old = source_.buffer(buffer);
      std::optional<std::string> updated = old.empty() ? std::nullopt : updated_metadata(name, old);
      const uint32_t index = updated ? buffers.replace(buffer, std::move(*updated)) : buffers.index_of_kept(buffer);
      entries.push_back(out_.writer.table(kMetadata, entry, Fields().set(kMetadata["buffer"], index)));
    }
    if (source_.model.target(kModel["metadata"]) != nullptr) {
      model.link(kModel["metadata"], out_.writer.tables(entries));
    }
    std::vector<int32_t> listed;
    for (const int32_t index : source_.model.numbers<int32_t>(kModel["metadata_buffer"])) {
      listed.push_back(static_cast<int32_t>(buffers.index_of_kept(index)));
    }
    if (!listed.empty()) model.link(kModel["metadata_buffer"], out_.writer.numbers<int32_t>(listed));
  }

  const Source& source_;
  const Graph& graph_;
  std::vector<std::string>& notes_;
  Output out_;
  std::deque<SubgraphWriter> subgraphs_;
  std::vector<Origin> kept_subgraphs_;
};

}  // namespace

void write_model(const InputFile& file, const Source& source, const Graph& graph, OutputFile& out,
                 std::vector<std::string>& notes) {
  for (const Table opcode : source.model.tables(kModel["operator_codes"])) {
    if (opcode.bytes(kOperatorCode["custom_code"]) == "DISPATCH_OP" && !source.tail.empty()) {
      throw FormatError(
          "the model is compiled for an accelerator, and finds its code by positions in the file that an edit would "
          "move");
    }
  }
  if (!source.model.tables(kModel["external_buffers"]).empty()) {
    notes.emplace_back("the model reads weights from other files, which must lie beside the output too");
  }
  ModelWriter(source, graph, notes).write(file, out);
}

}  // namespace rw::tflite
