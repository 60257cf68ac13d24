// What the reader keeps of a TensorFlow file for the writer: the bytes of each message that the graph stands for.
#pragma once

#include <set>

#include "adapters/adapter.h"
#include "adapters/tf/attributes.h"
#include "adapters/tf/checkpoint.h"
#include "adapters/tf/signatures.h"

namespace rw::tf {

// Before the name of an op whose result the runtime replaces by a caller's value, so that no rule looks through it.
constexpr std::string_view kFedPrefix = "fed.";

// `node` or `node:1`
struct TensorName {
  explicit TensorName(std::string_view text);
  std::string_view node;
  uint32_t port = 0;
};

struct StoredValue {
  enum class Kind : uint8_t { Result, Constant, Placeholder };
  std::string_view node;
  std::string_view port;  // `out:0`, where nothing but a function's body tells an op's results
  int64_t code = 0;
  Kind kind = Kind::Result;
};

struct StoredNode {
  std::string_view bytes;
  std::string_view name;
};

// The origin of a value, a node, a boundary node or a scope is an index into its list.
struct Source final : Provenance {
  explicit Source(const InputFile& model) : file(model) {}

  std::vector<std::pair<std::string, std::string>> details() const override;
  std::vector<std::filesystem::path> companions() const override;
  std::filesystem::path folder() const override;

  const InputFile& file;
  Form form{};
  std::string parsed;  // of a file in text form
  std::string_view bytes;
  std::string_view meta_graph;  // the one that is edited
  std::string_view graph;
  mutable Signatures signatures;
  std::vector<StoredValue> values;
  std::vector<StoredNode> nodes;
  std::vector<std::string_view> boundaries;  // a tensor's name, or in a function an ArgDef
  std::vector<std::string_view> scopes;      // FunctionDef
  std::vector<std::string_view> functions;   // all of the library, also those that have no scope
  std::vector<std::string_view> opaque;      // bytes that may name functions
  std::set<std::string_view> main_names;     // of nodes, if a meta graph may refer to them
  size_t node_count = 0;                     // of the graph as it was read
  size_t interface_size = 0;
  size_t boundary_count = 0;
  std::optional<Checkpoint> checkpoint;
  bool has_devices = false;
  bool drops_devices = false;
  bool is_frozen = false;
};

// What a meta graph says of the graph's nodes, by their names.
struct References {
  struct Entry {
    std::string_view key;
    std::string_view tensor;
  };
  std::vector<Entry> inputs;
  std::vector<Entry> outputs;
  std::vector<std::string_view> kept;
  std::vector<std::string_view> fed_by_loader;
  std::vector<std::string_view> loaders;
  std::vector<std::string_view> initializers;
  bool keeps_constants = false;
};
References references_in(const Source& source);

// What a name in the input's main graph has become; nothing if it is gone.
using Renaming = std::function<std::optional<std::string>(std::string_view)>;

struct WrittenGraph {
  Message message;
  Renaming renaming;
  std::function<std::string(ValueId)> name_of;
};

std::unique_ptr<Source> read_model(const InputFile& file, Graph& graph);
WrittenGraph write_graph(const Source& source, const Graph& graph, bool keeps_all_functions);
bool keeps_object_graph(const Source& source, const Graph& graph);
Message write_meta_graph(const Source& source, const Graph& graph, std::vector<std::string>& notes);
void write_model(const Model& model, const Source& source, OutputFiles& out, std::vector<std::string>& notes);
OriginShifts take_in(Source& source, const Graph& graph, const Source& other, Graph& other_graph,
                     std::vector<std::string>& notes);
void freeze_variables(Source& source, Driver& driver, const std::filesystem::path& weights);

bool is_gradient(std::string_view node_name);
bool is_variable(const Graph& graph, NodeId node);
// The prefix of the checkpoint that lies beside the model; empty if its container has none.
std::filesystem::path checkpoint_of(const Source& source);

}  // namespace rw::tf
