// Which container an output is, and the files that come along with it.

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "adapters/companions.h"
#include "adapters/impostors.h"
#include "adapters/tf/source.h"
#include "dsl/text.h"

namespace rw::tf {
namespace {

namespace fs = std::filesystem;

Form form_named_by(const fs::path& path, const Source& source) {
  const std::string extension = extension_of(path);
  if (path.filename() == source.file.path().filename()) return source.form;
  const bool is_text = extension == ".pbtxt";
  if (extension == ".meta") return {Container::MetaGraph};
  if (extension != ".pb" && !is_text) return source.form;
  if (path.stem() == "saved_model") return {Container::SavedModel, is_text};
  // A meta graph that goes by a graph's extension must not lose its signatures.
  const bool stays_whole =
      source.form.container == Container::MetaGraph && extension == extension_of(source.file.path());
  return {stays_whole ? Container::MetaGraph : Container::Graph, is_text};
}

fs::path checkpoint_beside(fs::path model, Container container) {
  return container == Container::SavedModel  ? model.parent_path() / "variables/variables"
         : container == Container::MetaGraph ? model.replace_extension()
                                             : fs::path();
}

// Each with what follows the prefix in its name.
std::map<fs::path, std::string> checkpoint_files(const fs::path& prefix) {
  std::map<fs::path, std::string> files;
  std::error_code ignored;
  const std::string stem = prefix.filename().string();
  for (const fs::directory_entry& file :
       prefix.empty() ? fs::directory_iterator() : fs::directory_iterator(folder_of(prefix), ignored)) {
    const std::string name = file.path().filename().string();
    const std::string ending = name.starts_with(stem) ? absl::AsciiStrToLower(name.substr(stem.size())) : "";
    if (ending == ".index" || ending.starts_with(".data-")) files[file.path()] = name.substr(stem.size());
  }
  return files;
}

// Those that TensorFlow puts into a SavedModel, but for the graph and the checkpoint.
std::vector<fs::path> other_files(const Source& source) {
  std::vector<fs::path> files;
  std::error_code ignored;
  if (source.form.container != Container::SavedModel) return files;
  const fs::path folder = folder_of(source.file.path());
  for (const char* name : {"assets", "assets.extra", "debug", "metadata"}) {
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(folder / name, ignored)) {
      if (file.is_regular_file(ignored)) files.push_back(file.path());
    }
  }
  for (const char* name : {"fingerprint.pb", "keras_metadata.pb"}) {
    if (is_regular_file(folder / name, ignored)) files.push_back(folder / name);
  }
  return files;
}

void bring_along(const Source& source, const fs::path& from, const fs::path& to, OutputFiles& out) {
  if (real_path(from) == real_path(to)) return;
  if (!belongs_to(from, source.file.path())) {
    throw FormatError(fmt::format("{} leads out of the model's folder", printable(from.string())));
  }
  const InputFile file(from);
  out.add(to).copy(file, file.bytes());
}

bool has_variables(const Graph& graph) {
  for (const NodeId node : graph.nodes(kMain)) {
    if (is_variable(graph, node)) return true;
  }
  return false;
}

void add_companions(const Model& model, const Source& source, Container container, OutputFiles& out,
                    std::vector<std::string>& notes) {
  const bool has_others =
      source.form.container == Container::SavedModel && all_of(source.bytes, SavedModelFields::kMetaGraphs).size() > 1;
  if (has_others && (model.graph.changed() || container != Container::SavedModel)) {
    notes.push_back(fmt::format("only one of the meta graphs was read; the others {}",
                                container == Container::SavedModel ? "stay as they are" : "are left out"));
  }
  const bool needs_values = has_others || !model.graph.changed() || (!source.is_frozen && has_variables(model.graph));
  const auto checkpoint = needs_values ? checkpoint_files(checkpoint_of(source)) : std::map<fs::path, std::string>();
  if (container == Container::Graph) {
    if (!checkpoint.empty() && has_variables(model.graph)) {
      notes.emplace_back("a GraphDef holds no values of variables; `run freeze` makes constants of them");
    }
    return;
  }
  for (const auto& [file, ending] : checkpoint) {
    // One shard of several may be empty.
    const InputFile part(file);
    if (!part.bytes().empty() || checkpoint.size() <= 2) require_weights(part, stand_in);
    bring_along(source, file, checkpoint_beside(out.path(), container).string() + ending, out);
  }
  for (const fs::path& file : container == Container::SavedModel ? other_files(source) : std::vector<fs::path>()) {
    const bool is_stale =
        model.graph.changed() && (file.filename() == "fingerprint.pb" ||
                                  (file.filename() == "keras_metadata.pb" && !keeps_object_graph(source, model.graph)));
    if (!is_stale) {
      bring_along(source, file, folder_of(out.path()) / file.lexically_relative(folder_of(source.file.path())), out);
    }
  }
}

Message contents(const Source& source, const Graph& graph, Container container, std::vector<std::string>& notes) {
  if (container == Container::Graph) {
    return graph.changed() ? write_graph(source, graph, false).message : Message().raw(source.graph);
  }
  const bool is_as_it_was = !graph.changed() && source.form.container == Container::SavedModel;
  Message meta_graph = is_as_it_was ? Message().raw(source.meta_graph) : write_meta_graph(source, graph, notes);
  if (container == Container::MetaGraph) return meta_graph;
  Message message;
  if (source.form.container != Container::SavedModel) {
    return message.integer(SavedModelFields::kSavedModelSchemaVersion, 1)
        .message(SavedModelFields::kMetaGraphs, meta_graph);
  }
  for (const Field& field : Fields(source.bytes)) {
    field.payload.data() == source.meta_graph.data() ? message.message(field.number, meta_graph)
                                                     : message.raw(field.whole);
  }
  return message;
}

}  // namespace

bool is_variable(const Graph& graph, NodeId node) {
  const std::string_view op = graph.op_name(node);
  return op == "VariableV2" || op == "Variable" || op == "VarHandleOp";
}

fs::path checkpoint_of(const Source& source) { return checkpoint_beside(source.file.path(), source.form.container); }

fs::path Source::folder() const {
  return form.container == Container::SavedModel ? folder_of(file.path()) : fs::path();
}

std::vector<fs::path> Source::companions() const {
  std::vector<fs::path> paths = other_files(*this);
  auto shards = checkpoint_files(checkpoint_of(*this));
  if (checkpoint) shards.merge(checkpoint_files(checkpoint->prefix()));
  for (const auto& [path, ending] : shards) paths.push_back(path);
  return paths;
}

void write_model(const Model& model, const Source& source, OutputFiles& out, std::vector<std::string>& notes) {
  const Form form = form_named_by(out.path(), source);
  if (form.is_text != source.form.is_text && extension_of(out.path()) == extension_of(source.file.path())) {
    notes.push_back(fmt::format("{} is {}, despite its extension; the output is not",
                                printable(source.file.path().string()), source.form.is_text ? "text" : "binary"));
  }
  if (form == source.form && !model.graph.changed()) {
    out.main().copy(source.file, source.file.bytes());
  } else {
    const Message message = contents(source, model.graph, form.container, notes);
    if (message.size() > protobuf::kLargestMessage) {
      throw FormatError("it would be over 2 GiB, which no GraphDef can be");
    }
    if (form.is_text) out.main().write(text_of(message.str(), form.container));
    if (!form.is_text) message.write([&](std::string_view bytes) { out.main().copy(source.file, bytes); });
  }
  add_companions(model, source, form.container, out, notes);
}

}  // namespace rw::tf
