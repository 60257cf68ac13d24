#include "adapters/formats.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <set>

#include "adapters/darknet/darknet.h"
#include "adapters/described/json.h"
#include "adapters/kaldi/kaldi.h"
#include "adapters/mxnet/mxnet.h"
#include "adapters/onnx/onnx.h"
#include "adapters/tf/tf.h"
#include "adapters/tflite/tflite.h"
#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/text/notation.h"
#include "engine/translate.h"
#include "rules/builtin.h"

namespace rw {
namespace {

using namespace std::string_view_literals;

struct Format {
  std::string_view dialect;
  std::string_view title;
  std::string_view extensions;  // each followed by a space
  const Adapter& (*adapter)();
  std::string_view weights;  // the extension of the file that holds them apart from the graph
};

constexpr auto kFormats = std::to_array<Format>({
    {"tflite", "TFLite", ".tflite .lite ", tflite::adapter},
    {"onnx", "ONNX", ".onnx ", onnx::adapter},
    {"tf", "TensorFlow", ".pb .pbtxt .meta ", tf::adapter},
    {"custom", "JSON graph", "", described::adapter},
    {"mxnet", "MXNet", ".json ", mxnet::adapter, ".params"},
    {"darknet", "Darknet", ".cfg ", darknet::adapter, ".weights"},
    {"kaldi", "Kaldi", ".raw .mdl .nnet .config ", kaldi::adapter},
});

const Format* format_named_by(const std::filesystem::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string()) + " ";
  const auto* found = std::ranges::find_if(kFormats, [&](const Format& f) {
    return extension.size() > 1 && f.extensions.find(extension) != std::string_view::npos;
  });
  return found == kFormats.end() ? nullptr : found;
}

const Format* format_of_weights(const std::filesystem::path& path) {
  const auto* found = std::ranges::find(kFormats, absl::AsciiStrToLower(path.extension().string()), &Format::weights);
  return found == kFormats.end() || !path.has_extension() ? nullptr : found;
}

// What people take for a model.
std::string_view impostor(std::string_view bytes) {
  constexpr auto kStarts = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the model"},
      {"<!doctype html", "a web page"},
      {"<html", "a web page"},
      {"pk\x03\x04", "a zip archive, as PyTorch, Keras and MediaPipe save"},
      {"\x1f\x8b", "compressed with gzip"},
      {"\x89hdf", "an HDF5 file, as Keras saves"},
  });
  if (bytes.empty()) return "empty";
  const std::string start = absl::AsciiStrToLower(std::string(bytes.substr(0, 256)));
  const std::string_view text =
      std::string_view(start).substr(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
  const auto* found = std::ranges::find_if(kStarts, [&](const auto& known) { return text.starts_with(known.first); });
  return found == kStarts.end() ? ""sv : found->second;
}

[[noreturn]] void reject(const InputFile& file) {
  const std::string name = printable(file.path().string());
  if (const std::string_view what = impostor(file.bytes()); !what.empty()) {
    throw Error(fmt::format("{} is not a model: it is {}", name, what));
  }
  if (const Format* owner = format_of_weights(file.path())) {
    throw Error(fmt::format("{} holds the weights of a {} model, but no graph", name, owner->title),
                fmt::format("name the {}file, and this one with --weights", owner->extensions));
  }
  const Format* named = format_named_by(file.path());
  if (named == nullptr) throw Error(fmt::format("{} is not a model in a format that this version reads", name));
  throw Error(fmt::format("{} is no {} model: it does not start as one", name, named->title));
}

Model read(const Format& format, std::shared_ptr<const InputFile> file, const std::filesystem::path& weights = {}) {
  Model model{std::move(file), &format.adapter(), nullptr, Graph(std::string(format.dialect)), weights};
  try {
    model.adapter->read(model);
  } catch (const FormatError& cause) {
    throw Error(fmt::format("cannot read {}: {}", printable(model.file->path().string()), cause.what()));
  }
  model.graph.finish_loading();
  return model;
}

// A SavedModel goes by its folder.
std::filesystem::path file_in(const std::filesystem::path& path) {
  std::error_code ignored;
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (is_regular_file(path / name, ignored)) return path / name;
  }
  return path;
}

}  // namespace

std::filesystem::path output_file(const Model& model, const std::filesystem::path& asked) {
  std::error_code ignored;
  const bool is_folder = is_directory(asked, ignored);
  if (std::filesystem::path folder = model.provenance->folder(); !folder.empty()) {
    if (!is_folder && (format_named_by(asked) != nullptr || is_other(asked, ignored))) return asked;
    if (folder.filename() == "." || folder.filename() == "..") folder = real_path(folder);
    return (asked.empty() ? folder += ".rewritten" : asked) / model.file->path().filename();
  }
  std::filesystem::path beside = model.file->path();
  const std::string_view ending = model.adapter->name_ending();
  std::string name = beside.filename().string();
  const size_t kept = !ending.empty() && name.ends_with(ending) ? ending.size() : beside.extension().native().size();
  beside.replace_filename(name.insert(name.size() - kept, ".rewritten"));
  return asked.empty() ? beside : is_folder ? asked / beside.filename() : asked;
}

Model load_model(const std::filesystem::path& path, const std::filesystem::path& weights) {
  return load_model(std::make_shared<const InputFile>(file_in(path)), weights);
}

Model read_again(const Model& model) { return load_model(model.file, model.weights); }

std::vector<std::filesystem::path> files_of(const Model& model) {
  std::vector<std::filesystem::path> files = model.provenance->companions();
  files.insert(files.begin(), model.file->path());
  for (const std::unique_ptr<Model>& other : model.joined) {
    std::ranges::copy(files_of(*other), std::back_inserter(files));
  }
  return files;
}

void refuse_to_break(const Model& model, const OutputFiles& out) {
  std::set<std::filesystem::path> written = {real_path(out.path())};
  if (!is_same_file(model.file->path(), out.path())) {
    for (const std::filesystem::path& file : out.companions()) written.insert(real_path(file));
  }
  for (const std::filesystem::path& file : model.provenance->companions()) {
    if (written.contains(real_path(file))) {
      throw Error(fmt::format("{} holds the weights of {}, and would be overwritten", printable(file.string()),
                              printable(model.file->path().string())));
    }
  }
  for (const std::unique_ptr<Model>& other : model.joined) refuse_to_break(*other, out);
}

Model load_model(std::shared_ptr<const InputFile> file, const std::filesystem::path& weights) {
  const auto* format =
      std::ranges::find_if(kFormats, [&](const Format& f) { return f.adapter().recognises(file->bytes()); });
  if (format == kFormats.end()) reject(*file);
  return read(*format, std::move(file), weights);
}

ModelLoader loader_for(Model& model, std::vector<std::string>& notes) {
  return [&](const std::filesystem::path& path) {
    Model& other = *model.joined.emplace_back(std::make_unique<Model>(load_model(path)));
    try {
      if (other.adapter != model.adapter || other.graph.dialect() != model.graph.dialect()) {
        throw FormatError(fmt::format("it is for {}, not for {}", other.graph.dialect(), model.graph.dialect()));
      }
      return OtherModel{&other.graph, model.adapter->take_in(model, other, notes)};
    } catch (const FormatError& cause) {
      throw Error(fmt::format("cannot join {}: {}", printable(path.string()), cause.what()));
    }
  };
}

Model blank_model(std::string_view dialect) {
  const Format& format = *std::ranges::find(kFormats, dialect, &Format::dialect);
  const std::string name = fmt::format("model{}", format.extensions.substr(0, format.extensions.find(' ')));
  return read(format, std::make_unique<const InputFile>(name, format.adapter().blank()));
}

void refuse_foreign_ops(const Graph& graph, std::string_view format, absl::FunctionRef<bool(NodeId)> is_foreign) {
  constexpr size_t kMostListed = 20;
  std::vector<std::string> foreign;
  size_t count = 0;
  for (const NodeId node : graph.node_ids()) {
    if (graph[node].erased || graph[node].role != Node::Role::Compute || !is_foreign(node)) continue;
    if (++count <= kMostListed) foreign.push_back(describe(graph, node));
  }
  if (count > kMostListed) foreign.push_back(fmt::format("and {} more", count - kMostListed));
  if (!foreign.empty()) throw FormatError(fmt::format("{} has no such ops:\n  {}", format, fmt::join(foreign, "\n  ")));
}

std::vector<std::string> write_model(const Model& model, OutputFiles& out) {
  const std::filesystem::path& path = out.path();
  const Format* named = path.extension() == model.file->path().extension() ? nullptr : format_named_by(path);
  std::vector<std::string> notes;
  try {
    if (const Format* owner = format_of_weights(path)) {
      throw FormatError(fmt::format("name the {}file, and the weights are written beside it", owner->extensions));
    }
    if (named != nullptr && &named->adapter() != model.adapter) {
      const std::string prefix = named->dialect == model.graph.dialect() ? "" : fmt::format("{}.", named->dialect);
      refuse_foreign_ops(model.graph, named->title,
                         [&](NodeId node) { return !model.graph.op_name(node).starts_with(prefix); });
      Model converted = blank_model(named->dialect);
      translate(model.graph, converted.graph, standard_library());
      converted.adapter->write(converted, out, notes);
    } else if (model.graph.changed()) {
      model.adapter->write(model, out, notes);
    } else {
      model.adapter->copy(model, out, notes);
    }
  } catch (const FormatError& cause) {
    throw Error(fmt::format("cannot write {}: {}", printable(path.string()), cause.what()));
  } catch (const Undefined& cause) {
    throw Error(fmt::format("cannot write {}: {}", printable(path.string()), cause.what()));
  }
  return notes;
}

bool names_a_format(std::string_view prefix) {
  return std::ranges::any_of(kFormats, [&](const Format& f) { return f.dialect == prefix && !f.extensions.empty(); });
}

const StandardLibrary& standard_library() {
  static constexpr auto kDialects = [] {
    std::array<std::string_view, kFormats.size()> dialects;
    std::ranges::transform(kFormats, dialects.begin(), &Format::dialect);
    return dialects;
  }();
  static const StandardLibrary kLibrary{builtin_rule_files(), kDialects};
  return kLibrary;
}

}  // namespace rw
