// Tells Kaldi's forms apart, and decides what surrounds a network.
#include "adapters/kaldi/kaldi.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "adapters/companions.h"
#include "adapters/impostors.h"
#include "adapters/kaldi/source.h"
#include "dsl/text.h"
#include "engine/rewrite/driver.h"

namespace rw::kaldi {
namespace {

std::string_view without_mark(std::string_view bytes) {
  return bytes.starts_with(kBinaryMark) ? bytes.substr(kBinaryMark.size()) : without_byte_order_mark(bytes);
}

std::optional<Form> form_of(std::string_view bytes) {
  constexpr size_t kLongestToken = 40;
  Cursor cursor(without_mark(bytes), false);
  const auto next_token = [&] {
    cursor.skip_blanks();
    return Cursor(cursor.rest.substr(0, kLongestToken), false).peek();
  };
  if (next_token() == "<Nnet3>" || next_token() == "<TransitionModel>") return Form::Nnet3;
  if (next_token() == "<Nnet>" || nnet1_layout_of(next_token()) != nullptr) return Form::Nnet1;
  while (next_token().starts_with('#')) {
    cursor.rest.remove_prefix(std::min(cursor.rest.find_first_of("\r\n"), cursor.rest.size()));
  }
  const std::string keyword = absl::AsciiStrToLower(std::string(next_token()));
  const bool is_config = keyword == "component" || keyword == "input-node" || keyword == "component-node" ||
                         keyword == "dim-range-node" || keyword == "output-node";
  return is_config ? std::optional(Form::Config) : std::nullopt;
}

std::string_view title_of(Form form) {
  return form == Form::Nnet1 ? "an nnet1 model" : form == Form::Nnet3 ? "an nnet3 model" : "a config";
}

Source& source_of(const Model& model) { return dynamic_cast<Source&>(*model.provenance); }

// Empty where the output is named like the input, so that any name will do for any form.
std::string new_extension(const Model& model, const OutputFiles& out) {
  const std::string extension = extension_of(out.path());
  return extension == extension_of(model.file->path()) ? "" : extension;
}

ValueId boundary_named(const Graph& graph, std::span<const NodeId> boundary, std::string_view name) {
  const auto found = std::ranges::find(boundary, name, [&](NodeId node) { return graph.node_name(node); });
  return found == boundary.end() ? ValueId::None : graph.boundary_value(*found);
}

// The file whose transition model and priors are written, if any: of joined ones, that which gave the output.
const Source* acoustic_source(const Model& model, const OutputFiles& out, std::vector<std::string>& notes) {
  const Source& source = source_of(model);
  const std::string extension = new_extension(model, out);
  if (extension == ".raw") return nullptr;
  const Source* chosen = source.acoustic ? &source : nullptr;
  for (const Source* other : source.joined) {
    if (!other->acoustic) continue;
    const auto is_its_output = [&](NodeId output) {
      const Line* line = source.entry(model.graph[output].origin).line;
      return line != nullptr && other->file->holds(line->text) && model.graph.node_name(output) == kMainOutput;
    };
    if ((source.acoustic || extension == ".mdl") && other->is_binary == source.is_binary &&
        std::ranges::any_of(model.graph[kMain].outputs, is_its_output)) {
      chosen = other;
    } else {
      notes.emplace_back("the joined model's transition model and priors are left out");
    }
  }
  if (chosen == nullptr && extension == ".mdl") {
    notes.emplace_back("the file has no transition model; nnet3-am-init adds one");
  }
  return chosen;
}

// Kaldi works out the context anew whenever it reads the file.
void write_priors(const Graph& graph, const Source& owner, Encoder& encoder, std::vector<std::string>& notes) {
  const Scope& scope = graph[kMain];
  const ValueId output = boundary_named(graph, scope.outputs, kMainOutput);
  const size_t usual_inputs = boundary_named(graph, scope.inputs, "ivector") == ValueId::None ? 1 : 2;
  if (output == ValueId::None || boundary_named(graph, scope.inputs, kMainInput) == ValueId::None ||
      scope.inputs.size() != usual_inputs) {
    throw FormatError(
        "with a transition model, Kaldi needs an output named \"output\", and an input named \"input\" with no other "
        "but \"ivector\"\n  `-o NAME.raw` writes the network alone");
  }
  const AcousticParts& parts = *owner.acoustic;
  encoder.out.write(parts.context);
  const int64_t width = width_of(graph, output);
  if (width == parts.output_width || width == kAnyExtent) return encoder.out.copy(*owner.file, parts.priors);
  const Tensor none = Tensor::viewing(DType::F32, {0}, {});
  encoder.item(Item::Vector, Datum::of(&none));
  notes.push_back(
      fmt::format("the output no longer fits the transition model{}; `-o NAME.raw` writes the network alone",
                  parts.prior_count > 0 ? ", so the priors are left out" : ""));
}

// A blank model takes the form that its ops have.
bool is_written_as_nnet1(const Model& model) {
  const Source& source = source_of(model);
  if (source.form != Form::Nnet3 || !source.lines.empty()) return source.form == Form::Nnet1;
  for (const NodeId node : model.graph.nodes(kMain)) {
    if (is_of_nnet1(model.graph.op_name(node))) return true;
  }
  return false;
}

class KaldiAdapter final : public Adapter {
 public:
  bool recognises(std::string_view bytes) const override { return form_of(bytes).has_value(); }
  std::string blank() const override { return "<Nnet3> \n\n<NumComponents> 0 \n</Nnet3> \n"; }

  void read(Model& model) const override {
    const std::string_view bytes = model.file->bytes();
    model.provenance = std::make_unique<Source>();
    Source& source = source_of(model);
    source.file = model.file.get();
    source.form = *form_of(bytes);
    source.is_binary = bytes.starts_with(kBinaryMark);
    model.graph.add_scope(Scope::Kind::Entry);
    Cursor cursor(without_mark(bytes), source.is_binary);
    if (source.form == Form::Config) return read_config(cursor.rest, source, model.graph);
    (source.form == Form::Nnet1 ? read_nnet1 : read_nnet3)(cursor, source, model.graph);
  }

  OriginShifts take_in(Model& model, Model& other, std::vector<std::string>& /*notes*/) const override {
    Source& source = source_of(model);
    const Source& added = source_of(other);
    if (source.form != added.form) {
      throw FormatError(fmt::format("it is {}, and the first is {}", title_of(added.form), title_of(source.form)));
    }
    source.joined.push_back(&added);
    const Origin shift = append(source.entries, added.entries);
    return {shift, shift, shift};
  }

  // What a file has but does not use goes only with a cut, or `run prune`.
  bool run_pass(std::string_view name, Model& model, Driver& driver) const override {
    if (name != "release_unused") return false;
    Source& source = source_of(model);
    std::vector<ValueId> released;
    for (const NodeId holder : std::exchange(source.holders, {})) {
      if (!model.graph[holder].erased) model.graph.erase_node(holder, released);
    }
    for (const Component& component : source.components) {
      if (source.drops_unused || component.is_used || source.form == Form::Nnet1) continue;
      source.has_dropped = true;
      driver.count_change();
    }
    source.drops_unused = true;
    return true;
  }

  void copy(const Model& model, OutputFiles& out, std::vector<std::string>& notes) const override {
    const Source& source = source_of(model);
    check_extension(model, out);
    if (source.has_dropped || (source.acoustic && new_extension(model, out) == ".raw")) return write(model, out, notes);
    if (source.form == Form::Nnet3) acoustic_source(model, out, notes);
    Adapter::copy(model, out, notes);
  }

  void write(const Model& model, OutputFiles& out, std::vector<std::string>& notes) const override {
    const Source& source = source_of(model);
    const Graph& graph = model.graph;
    check_extension(model, out);
    for (const NodeId input : graph[kMain].inputs) {
      const Value& value = graph[graph.boundary_value(input)];
      if (value.type->dtype != DType::F32 || value.type->shape.size() != 2) {
        throw FormatError(fmt::format("the input {} must be f32[frames, columns]", quote(value.name)));
      }
      if (value.retyped && value.type->shape[0] >= 0) notes.emplace_back("Kaldi does not store a number of frames");
    }
    Encoder encoder(out.main(), source.is_binary);
    encoder.out.write(source.is_binary ? kBinaryMark : "");
    if (is_written_as_nnet1(model)) return write_nnet1(graph, source, encoder);
    const Source* acoustic = source.form == Form::Nnet3 ? acoustic_source(model, out, notes) : nullptr;
    if (acoustic != nullptr) encoder.copy(*acoustic->file, acoustic->acoustic->transitions);
    write_nnet3(graph, source, encoder, notes);
    if (acoustic != nullptr) write_priors(graph, *acoustic, encoder, notes);
  }

 private:
  static void check_extension(const Model& model, const OutputFiles& out) {
    const std::string extension = new_extension(model, out);
    const bool is_config = source_of(model).form == Form::Config;
    if (is_config && (extension == ".raw" || extension == ".mdl" || extension == ".nnet")) {
      throw FormatError("a config has no weights; write a .config, of which nnet3-init makes a model");
    }
    if (!is_config && extension == ".config") throw FormatError("a config cannot hold the model's weights");
  }
};

}  // namespace

std::vector<std::pair<std::string, std::string>> Source::details() const {
  const std::string_view encoding = form == Form::Config ? " config" : is_binary ? ", binary" : ", text";
  std::vector<std::pair<std::string, std::string>> rows = {
      {"container", fmt::format("{}{}", form == Form::Nnet1 ? "nnet1" : "nnet3", encoding)}};
  if (acoustic) rows[0].second += ", with a transition model and " + counted(acoustic->prior_count, "prior");
  return rows;
}

std::string_view extension_for(std::string_view bytes) {
  if (Cursor(without_mark(bytes), false).accept("<TransitionModel>")) return ".mdl";
  return form_of(bytes) == Form::Nnet1 ? ".nnet" : form_of(bytes) == Form::Config ? ".config" : ".raw";
}

const Adapter& adapter() {
  static const KaldiAdapter kAdapter;
  return kAdapter;
}

}  // namespace rw::kaldi
