#include "adapters/formats.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "adapters/companions.h"
#include "adapters/darknet/darknet.h"
#include "adapters/described/json.h"
#include "adapters/impostors.h"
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

namespace fs = std::filesystem;

struct Format {
  std::string_view dialect;
  std::string_view title;
  std::string_view one;         // what a file of it is
  std::string_view extensions;  // each followed by a space
  const Adapter& (*adapter)();
  std::string_view weights;                                       // the extension of the file that holds them apart
  std::string_view (*extension_for)(std::string_view) = nullptr;  // where that is not always the first

  std::string_view usual_extension(std::string_view bytes) const {
    return extension_for != nullptr ? extension_for(bytes) : extensions.substr(0, extensions.find(' '));
  }
};

constexpr auto kFormats = std::to_array<Format>({
    {"tflite", "TFLite", "a TFLite model", ".tflite .lite ", tflite::adapter},
    {"onnx", "ONNX", "an ONNX model", ".onnx ", onnx::adapter},
    {"tf", "TensorFlow", "a TensorFlow model", ".pb .pbtxt .meta ", tf::adapter, "", tf::extension_for},
    {"custom", "JSON graph", "a JSON graph", "", described::adapter, "",
     [](std::string_view) { return std::string_view(".json"); }},
    {"mxnet", "MXNet", "an MXNet model", ".json ", mxnet::adapter, ".params"},
    {"darknet", "Darknet", "a Darknet model", ".cfg ", darknet::adapter, ".weights"},
    {"kaldi", "Kaldi", "a Kaldi model", ".raw .mdl .nnet .config ", kaldi::adapter, "", kaldi::extension_for},
});

constexpr std::string_view kOtherExtensions =
    ".bz2 .caffemodel .ckpt .gguf .gz .h5 .keras .npy .npz .ort .pkl .pt .pth .rw .safetensors .tar .xz .zip .zst ";

bool has_one_of(const fs::path& path, std::string_view extensions) {
  return path.has_extension() && extensions.find(extension_of(path) + " ") != std::string_view::npos;
}

const Format* format_where(absl::FunctionRef<bool(const Format&)> holds) {
  const auto* found = std::ranges::find_if(kFormats, holds);
  return found == kFormats.end() ? nullptr : found;
}

const Format* format_named_by(const fs::path& path) {
  return format_where([&](const Format& f) { return has_one_of(path, f.extensions); });
}

const Format* format_of_weights(const fs::path& path) {
  return format_where([&](const Format& f) { return path.has_extension() && f.weights == extension_of(path); });
}

const Format* format_of(std::string_view bytes) {
  return impostor(bytes).empty() ? format_where([&](const Format& f) { return f.adapter().recognises(bytes); })
                                 : nullptr;
}

const Format& format_of(const Model& model) {
  return *format_where([&](const Format& f) { return &f.adapter() == model.adapter; });
}

// An extension such as `.bin` or `.txt` claims nothing.
bool is_misnamed(const Model& model) {
  const Format& format = format_of(model);
  const fs::path& path = model.file->path();
  return !has_one_of(path, format.extensions) && extension_of(path) != format.usual_extension(model.file->bytes()) &&
         (format_named_by(path) != nullptr || format_of_weights(path) != nullptr || has_one_of(path, kOtherExtensions));
}

// It may be a server's answer, such as "Not Found".
std::string first_words(std::string_view bytes) {
  constexpr size_t kMostShown = 40;
  const std::string start(
      absl::StripAsciiWhitespace(std::string(without_byte_order_mark(bytes).substr(0, kMostShown))));
  const std::string line = start.substr(0, start.find_first_of("\r\n"));
  return !line.empty() && std::ranges::all_of(line, absl::ascii_isprint) ? ", but with " + quote(line) : "";
}

[[noreturn]] void reject(const InputFile& file) {
  const std::string name = printable(file.path().string());
  if (const std::string_view what = stand_in(file.bytes()); !what.empty()) {
    throw ImpostorError(fmt::format("{} is not a model: it is {}", name, what));
  }
  if (const std::string_view what = impostor(file.bytes()); !what.empty()) {
    throw ImpostorError(fmt::format("cannot read {}: it is {}", name, what));
  }
  if (const std::string_view part = tf::part_of_checkpoint(file); !part.empty()) {
    throw ImpostorError(fmt::format("{} is the {} of a TensorFlow checkpoint, and holds no graph", name, part),
                        "name the .meta file or the SavedModel's folder");
  }
  if (const Format* owner = format_of_weights(file.path())) {
    throw ImpostorError(fmt::format("{} holds the weights of {}, but no graph", name, owner->one),
                        fmt::format("name the {}file, and this one with --weights", owner->extensions));
  }
  const Format* named = format_named_by(file.path());
  if (named == nullptr) {
    throw Error(fmt::format("{} is not a model in a format that this version reads", name),
                extension_of(file.path()) == ".rw" ? "a rule file goes after --rules" : "");
  }
  throw Error(
      fmt::format("{} is no {} model: it does not start as one{}", name, named->title, first_words(file.bytes())));
}

Model read(const Format& format, std::shared_ptr<const InputFile> file, const fs::path& weights = {}) {
  Model model{std::move(file), &format.adapter(), nullptr, Graph(std::string(format.dialect)), weights};
  try {
    model.adapter->read(model);
  } catch (const FormatError& cause) {
    throw Error(fmt::format("cannot read {}: {}", printable(model.file->path().string()), cause.what()));
  } catch (const Undefined& cause) {
    throw Error(fmt::format("cannot read {}: {}", printable(model.file->path().string()), cause.what()));
  }
  model.graph.finish_loading();
  return model;
}

// A SavedModel goes by its folder.
fs::path file_in(const fs::path& path) {
  std::error_code ignored;
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (fs::path file = in_any_case(path / name); is_regular_file(file, ignored)) return file;
  }
  return path;
}

}  // namespace

fs::path output_file(const Model& model, const fs::path& asked) {
  std::error_code ignored;
  const bool is_folder = is_directory(asked, ignored);
  if (fs::path folder = model.provenance->folder(); !folder.empty()) {
    if (!is_folder && (format_named_by(asked) != nullptr || is_other(asked, ignored))) return asked;
    if (folder.filename() == "." || folder.filename() == "..") folder = real_path(folder);
    return (asked.empty() ? folder += ".rewritten" : asked) / model.file->path().filename();
  }
  fs::path beside = model.file->path();
  if (is_misnamed(model)) beside.replace_extension(format_of(model).usual_extension(model.file->bytes()));
  const std::string_view ending = model.adapter->name_ending();
  std::string name = beside.filename().string();
  const size_t kept = !ending.empty() && absl::AsciiStrToLower(name).ends_with(ending)
                          ? ending.size()
                          : beside.extension().native().size();
  beside.replace_filename(name.insert(name.size() - kept, ".rewritten"));
  return asked.empty() ? beside : is_folder ? asked / beside.filename() : asked;
}

Model load_model(const fs::path& path, const fs::path& weights) {
  return load_model(std::make_shared<const InputFile>(file_in(path)), weights);
}

Model read_again(const Model& model) { return load_model(model.file, model.weights); }

std::vector<fs::path> files_of(const Model& model) {
  std::vector<fs::path> files = model.provenance->companions();
  files.insert(files.begin(), model.file->path());
  for (const std::unique_ptr<Model>& other : model.joined) {
    std::ranges::copy(files_of(*other), std::back_inserter(files));
  }
  return files;
}

void refuse_to_break(const Model& model, const OutputFiles& out) {
  std::set<fs::path> written = {real_path(out.path())};
  if (!is_same_file(model.file->path(), out.path())) {
    for (const fs::path& file : out.companions()) written.insert(real_path(file));
  }
  for (const fs::path& file : model.provenance->companions()) {
    if (written.contains(real_path(file))) {
      throw Error(fmt::format("{} holds the weights of {}, and would be overwritten", printable(file.string()),
                              printable(model.file->path().string())));
    }
  }
  for (const std::unique_ptr<Model>& other : model.joined) refuse_to_break(*other, out);
}

Model load_model(std::shared_ptr<const InputFile> file, const fs::path& weights) {
  const Format* format = format_of(file->bytes());
  if (format == nullptr) reject(*file);
  return read(*format, std::move(file), weights);
}

std::string note_on_name(const Model& model) {
  if (!is_misnamed(model)) return "";
  return fmt::format("{} is {}, despite its extension", printable(model.file->path().string()), format_of(model).one);
}

void refuse_impostors(const fs::path& path, const fs::path& weights) try {
  if (is_regular_file(file_in(path))) load_model(path, weights);
} catch (const ImpostorError&) {
  throw;
} catch (const std::runtime_error&) {
  return;  // whoever reads it next is the judge of that
}

void require_rule_file(const fs::path& path) {
  std::error_code ignored;
  if (path.string().starts_with("std/") || path == "std" || !is_regular_file(file_in(path), ignored)) return;
  const InputFile file(file_in(path));
  const Format* format = format_of(file.bytes());
  const std::string_view what = format != nullptr ? format->one : impostor(file.bytes());
  // The parser has more to say of text in another encoding.
  if (what.empty() || what.starts_with("UTF-")) return;
  throw ImpostorError(fmt::format("{} is not a rule file: it is {}", printable(path.string()), what));
}

ModelLoader loader_for(Model& model, std::vector<std::string>& notes) {
  return [&](const fs::path& path) {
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
  // No such folder exists, so it finds no weights beside it.
  const std::string name = fmt::format("<blank>/model{}", format.usual_extension(format.adapter().blank()));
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
  const fs::path& path = out.path();
  const bool is_named_alike = extension_of(path) == extension_of(model.file->path());
  const Format* named = is_named_alike ? nullptr : format_named_by(path);
  const Format& own = format_of(model);
  if (extension_of(path) == own.usual_extension(model.file->bytes())) named = nullptr;
  std::vector<std::string> notes;
  if (std::string note = note_on_name(model); !note.empty()) {
    notes.push_back(note + (is_named_alike ? ", and so is the output" : ""));
  }
  try {
    if (const Format* owner = format_of_weights(path); owner != nullptr && (!is_named_alike || owner == &own)) {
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
