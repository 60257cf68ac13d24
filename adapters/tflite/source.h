// What the reader leaves for the writer. In the graph, a scope's origin is its subgraph's index, a value's is its
// tensor's, an op's is its operator's, and an Input's or Output's is its place in the subgraph's list.
#pragma once

#include "adapters/adapter.h"
#include "adapters/tflite/schema_tables.h"
#include "adapters/tflite/table.h"

namespace rw::tflite {

constexpr std::string_view kIdentifier = "TFL3";
constexpr int64_t kSchemaVersion = 3;
// Followed by its code: a builtin op that is newer than this program.
constexpr std::string_view kNewerOpPrefix = "BUILTIN_";
constexpr int kCustomCode = 32;

// Attributes that carry what an operator holds beside its options, so that `**attrs` takes it along.
constexpr std::string_view kIntermediates = "_intermediates";
constexpr std::string_view kMutatingInputs = "_mutating_variable_inputs";
constexpr std::string_view kUnknownOptions = "_unknown_options";  // a place in `operators_with_unknowns`

// One entry of a signature.
struct SignatureEntry {
  Origin place = kNoOrigin;    // among the subgraph's inputs or outputs,
  NodeId keep = NodeId::None;  // or else the node that holds on to its tensor
};

struct Signature {
  std::vector<SignatureEntry> inputs;
  std::vector<SignatureEntry> outputs;
};

struct Source final : Provenance {
  std::vector<std::pair<std::string, std::string>> details() const override;
  std::vector<std::string_view> unseen_bytes(const Graph& graph, ValueId value) const override;

  // What a Buffer or an operator's custom options hold, wherever it lies. Throws FormatError past the file's end.
  std::string_view data(Table owner, const Field& inside, const Field& offset, const Field& size) const;
  std::string_view buffer(int64_t index) const;
  std::string_view custom_options(Table op) const;
  // Empty if there is no such entry.
  std::string_view metadata(std::string_view name) const;
  // Empty for a new one.
  Table subgraph(Origin index) const { return index == kNoOrigin ? Table() : model.tables(kModel["subgraphs"])[index]; }

  // The model that an Input or an Output comes from, and its place there (join.cpp).
  static constexpr Origin kPlacesPerModel = 1U << 20U;
  std::pair<const Source*, Origin> home_of(Origin boundary) const;
  // The model whose appended files the output gets, and whether those include the other's.
  const Source& with_archive() const;
  bool keeps_files_of(const Source& other) const;

  std::string_view file;
  std::string_view structure;  // the FlatBuffer
  Table model;
  std::string_view tail;      // what follows the model and its data
  bool states_ranks = false;  // whether any tensor has `has_rank`, which old files lack
  std::vector<Signature> signatures;
  std::vector<const Source*> joined;
  std::vector<Table> operators_with_unknowns;  // their op or some of their fields are newer than this program
  // For each subgraph, the tensors that the graph has a value for or that belong to one; the others are strays.
  std::vector<std::vector<bool>> accounted;
};

inline int64_t builtin_code(Table opcode) {
  return std::max(opcode.integer(kOperatorCode["deprecated_builtin_code"]),
                  opcode.integer(kOperatorCode["builtin_code"]));
}

// As rules spell it.
std::string op_name_of(Table opcode);

// The slots of a blockwise or multi-axis quantization that hold tensor indices; empty for any other.
std::span<const Field> tensor_fields_of_details(Table quantization);

std::unique_ptr<Source> read_model(std::string_view file, Graph& graph);
OriginShifts take_in(Source& source, const Graph& graph, const Source& other, Graph& other_graph,
                     std::vector<std::string>& notes);
void write_model(const InputFile& file, const Source& source, const Graph& graph, OutputFile& out,
                 std::vector<std::string>& notes);

}  // namespace rw::tflite
