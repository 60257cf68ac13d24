// What the reader keeps of a symbol and its weights for the writer.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "adapters/adapter.h"
#include "adapters/mxnet/ops.h"
#include "adapters/mxnet/params.h"
#include "adapters/mxnet/symbol.h"

namespace rw::mxnet {

// The version from which a file lists all of a node's inputs.
constexpr int64_t kListsAllInputs = 900;
// Tells which subgraphs a fused op has. They are the runtime's own business, so rules do not see into them.
constexpr std::string_view kSubgraphs = "_subgraphs";
// Marks a layer's weights that the .params file lacks on purpose.
constexpr std::string_view kExternalNote = "__external__";

// MXNet calls a result NODE_SUFFIX.
struct Label {
  std::string_view node;
  std::string suffix = "output";
};

struct StoredVariable {
  const SymbolNode* node = nullptr;  // null if an old file only implies it
  uint32_t array = kNoOrigin;
  uint32_t version = 0;  // the highest in any entry
};

struct StoredNode {
  const SymbolNode* node = nullptr;
  std::vector<ValueId> awaited_variables;  // a constant can have no control edge
};

// The origin of a variable or a node is an index into its list.
struct Source final : Provenance {
  std::vector<std::pair<std::string, std::string>> details() const override;
  std::vector<std::filesystem::path> companions() const override;

  Symbol symbol;
  Style style;
  std::unique_ptr<const InputFile> weights;
  std::vector<std::filesystem::path> other_weights;  // that lie beside the symbol too
  Params params;
  std::vector<uint32_t> strays;  // the arrays that no variable names
  std::vector<StoredVariable> variables;
  std::vector<StoredNode> nodes;
  absl::flat_hash_map<std::string_view, Label> labels;  // by a value's name, where the default is wrong
  absl::flat_hash_map<std::string_view, std::string_view> op_spellings;  // by the graph's name for the op
  absl::flat_hash_map<std::string, std::string_view> untyped_texts;      // by `name=text`, as we would spell it
  absl::flat_hash_map<std::string_view, const std::vector<Symbol>*> subgraphs;
};

// In an old file, the loader takes just the text "-1" for no axis.
inline bool means_no_axis(const Style& style, const OpInfo& op, std::string_view attribute, std::string_view text) {
  constexpr int64_t kWrapsArgmax = 905;
  return style.version < kWrapsArgmax && attribute == "axis" && text == "-1" &&
         (op.name == "argmax" || op.name == "argmin");
}

// reader.cpp
void read_graph(Source& source, Graph& graph, size_t file_size);

// weights.cpp. The operand of a layer that a variable is, perhaps after a cast or a reshape; None if there is none.
UseId learned_use(const Graph& graph, ValueId variable);
// Tells the inputs that stand for weights from the others.
void mark_missing_weights(Graph& graph);
// Throws FormatError, naming a layer, if the weights are cut short or do not fit.
void check_weights(const Source& source, Graph& graph);

// node_writer.cpp. Spells all of a node but its name and its edges.
class NodeWriter {
 public:
  NodeWriter(const Source& source, const Graph& graph) : source_(source), graph_(graph) {}

  SymbolNode op(NodeId node);
  SymbolNode variable(ValueId value, bool has_weights_file) const;
  SymbolNode made(std::string_view op, Texts attributes) const;

 private:
  Texts attributes_of(NodeId node, const OpInfo* op, const SymbolNode* namesake) const;
  const SymbolNode* namesake_of(NodeId node, std::string_view op);

  const Source& source_;
  const Graph& graph_;
  absl::flat_hash_map<std::string_view, const SymbolNode*> by_name_;
};

// writer.cpp
struct Written {
  Symbol symbol;
  std::vector<NamedArray> arrays;
  bool has_weights_file = false;
};
Written write_graph(const Source& source, const Graph& graph, std::vector<std::string>& notes);

}  // namespace rw::mxnet
