#include "adapters/mxnet/mxnet.h"

#include <fmt/format.h>

#include "adapters/companions.h"
#include "adapters/impostors.h"
#include "adapters/json/text.h"
#include "adapters/mxnet/source.h"
#include "dsl/text.h"

namespace rw::mxnet {
namespace {

namespace fs = std::filesystem;

Source& source_of(const Model& model) { return dynamic_cast<Source&>(*model.provenance); }
std::string shown(const fs::path& path) { return printable(path.string()); }

// Why these weights were taken, where there was a choice.
std::string choice(const Source& source) {
  if (source.other_weights.empty()) return "";
  return fmt::format(", the last of {} beside the model; --weights takes another", source.other_weights.size() + 1);
}

void open_weights(const Model& model, Source& source) {
  fs::path path = model.weights;
  if (path.empty()) {
    source.other_weights = params_beside(model.file->path());
    std::erase(source.other_weights, model.file->path());
    if (source.other_weights.empty()) return;
    path = source.other_weights.front();
    source.other_weights.erase(source.other_weights.begin());
  }
  source.weights = std::make_unique<const InputFile>(path);
  require_weights(*source.weights);
  try {
    source.params = read_params(*source.weights);
  } catch (const FormatError& cause) {
    throw FormatError(fmt::format("its weights are in {}, but {}", shown(path), cause.what()));
  }
}

fs::path weights_path(const Model& model, const fs::path& output) {
  const Source& source = source_of(model);
  return place_of_weights(model, output, params_for(output, source.weights ? source.weights->path() : fs::path()));
}

// `written` is empty if the output has no weights.
void note_other_weights(const Source& source, const OutputFiles& out, const fs::path& written,
                        std::vector<std::string>& notes) {
  if (!source.other_weights.empty()) {
    notes.push_back(fmt::format("the weights came from {}{}", shown(source.weights->path()), choice(source)));
  }
  for (const fs::path& other : params_beside(out.path())) {
    if (other.filename() == written.filename()) continue;
    notes.push_back(fmt::format("{} lies beside the output, and may pass for its weights", shown(other)));
    break;
  }
}

class MxnetAdapter final : public Adapter {
 public:
  bool recognises(std::string_view bytes) const override { return starts_as_json_object(bytes); }
  std::string_view name_ending() const override { return "-symbol.json"; }

  std::string blank() const override {
    return R"({"nodes": [], "arg_nodes": [], "node_row_ptr": [0], "heads": [],
               "attrs": {"mxnet_version": ["int", 10901]}})";
  }

  void read(Model& model) const override {
    model.provenance = std::make_unique<Source>();
    Source& source = source_of(model);
    source.symbol = parse_symbol(model.file->bytes(), source.style);
    open_weights(model, source);
    if (source.style.has_numpy_shapes && source.params.arrays.empty()) source.params.form = ArrayForm::NumPy;
    read_graph(source, model.graph, model.file->bytes().size());
    mark_missing_weights(model.graph);
    try {
      if (source.weights) check_weights(source, model.graph);
    } catch (const FormatError& cause) {
      throw FormatError(fmt::format("{} {}", shown(source.weights->path()), cause.what()));
    }
  }

  OriginShifts take_in(Model& model, Model& other, std::vector<std::string>& notes) const override {
    Source& source = source_of(model);
    const Source& more = source_of(other);
    if ((source.params.form == ArrayForm::NumPy) != (more.params.form == ArrayForm::NumPy)) {
      throw FormatError("only one of the models has NumPy's shapes");
    }
    if (!more.other_weights.empty()) {
      notes.push_back(fmt::format("the second model's weights came from {}", shown(more.weights->path())));
    }
    const Origin arrays = append(source.params.arrays, more.params.arrays);
    for (const uint32_t stray : more.strays) source.strays.push_back(arrays + stray);
    OriginShifts shifts{.values = append(source.variables, more.variables), .nodes = append(source.nodes, more.nodes)};
    for (StoredVariable& variable : std::span(source.variables).subspan(shifts.values)) {
      if (variable.array != kNoOrigin) variable.array += arrays;
    }
    // Those ids are another graph's.
    for (StoredNode& node : std::span(source.nodes).subspan(shifts.nodes)) node.awaited_variables.clear();
    // The version decides what a text means, so nodes of another one are spelled anew.
    if (!(source.style == more.style)) shifts.nodes = kNoOrigin;
    source.labels.insert(more.labels.begin(), more.labels.end());
    source.op_spellings.insert(more.op_spellings.begin(), more.op_spellings.end());
    source.untyped_texts.insert(more.untyped_texts.begin(), more.untyped_texts.end());
    source.subgraphs.insert(more.subgraphs.begin(), more.subgraphs.end());
    return shifts;
  }

  void copy(const Model& model, OutputFiles& out, std::vector<std::string>& notes) const override {
    const Source& source = source_of(model);
    const fs::path path = source.weights ? weights_path(model, out.path()) : fs::path();
    Adapter::copy(model, out, notes);
    if (source.weights) out.add(path).copy(*source.weights, source.weights->bytes());
    note_other_weights(source, out, path, notes);
  }

  void write(const Model& model, OutputFiles& out, std::vector<std::string>& notes) const override {
    const Source& source = source_of(model);
    const Written written = write_graph(source, model.graph, notes);
    const fs::path path = written.has_weights_file ? weights_path(model, out.path()) : fs::path();
    out.main().write(symbol_text(written.symbol, source.style));
    if (written.has_weights_file) write_params(written.arrays, source.params.form, out.add(path));
    note_other_weights(source, out, path, notes);
  }
};

}  // namespace

std::vector<std::pair<std::string, std::string>> Source::details() const {
  const int64_t version = style.version;
  return {{"saved by", version < kListsAllInputs
                           ? "MXNet 0.8 or older, or by hand"
                           : fmt::format("MXNet {}.{}.{}", version / 10000, version / 100 % 100, version % 100)},
          {"weights", weights ? shown(weights->path()) + choice(*this)
                              : "none: no .params file lies beside the model, so all variables are inputs"}};
}

std::vector<fs::path> Source::companions() const {
  return weights ? std::vector{weights->path()} : std::vector<fs::path>();
}

const Adapter& adapter() {
  static const MxnetAdapter kAdapter;
  return kAdapter;
}

}  // namespace rw::mxnet
