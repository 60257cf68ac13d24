// What the reader keeps of an ONNX file for the writer: the bytes of each message that the graph stands for.
#pragma once

#include "adapters/adapter.h"
#include "adapters/onnx/schema.h"
#include "adapters/onnx/side_files.h"
#include "adapters/protobuf/wire.h"

namespace rw::onnx {

using protobuf::all_of;
using protobuf::bytes_of;
using protobuf::Field;
using protobuf::Fields;
using protobuf::Message;

// From here on, an initializer that is also an input is a default that the caller can override. Before, all are inputs.
constexpr int64_t kFirstIrWithDefaults = 4;
constexpr int64_t kFirstIrWithFunctions = 8;

inline bool is_ir_version(int64_t number) {
  constexpr int64_t kFarOff = 64;
  return number >= 3 && number < kFarOff;
}

struct StoredValue {
  std::string_view info;    // its `value_info`, or for a constant that is listed as an input, that entry
  std::string_view tensor;  // a TensorProto, or a SparseTensorProto
  std::string_view node;    // the Constant node that holds it
  bool is_sparse = false;
  bool is_listed = false;
  bool is_external = false;
};

struct StoredNode {
  static constexpr AttributesId kNotCopyable{UINT32_MAX};

  std::string_view bytes() const { return {start, size}; }

  const char* start;
  uint32_t size;
  AttributesId attributes;  // their bytes can be copied while they stay these
};

// The origin of a value, a node, a boundary node or a scope is an index into its list. A value of which the file holds
// only the name has none.
struct Source final : Provenance {
  explicit Source(const InputFile& model) : file(model), side_files(model.path()) {}

  std::vector<std::pair<std::string, std::string>> details() const override;
  std::vector<std::filesystem::path> companions() const override { return side_files.paths(); }

  const InputFile& file;
  mutable SideFiles side_files;   // each is opened when it is first named
  bool needs_side_files = false;  // even after an edit
  int64_t ir_version = 0;
  int opset = 0;
  std::map<std::string_view, int64_t> imports;
  std::vector<std::string_view> joined;  // ModelProto
  size_t node_count = 0;                 // of the graph as it was read
  size_t value_count = 0;
  std::vector<StoredValue> values;
  std::vector<StoredNode> nodes;
  std::vector<std::string_view> boundaries;  // ValueInfoProto; empty in a function; the name for a Keep
  std::vector<std::string_view> scopes;      // GraphProto or FunctionProto
};

inline bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

// Domains and their versions, the standard one as "".
std::map<std::string_view, int64_t> imports_of(std::string_view message, uint32_t number);

std::unique_ptr<Source> read_model(const InputFile& file, Graph& graph);
OriginShifts take_in(Source& source, const Graph& graph, const Source& other, const Graph& other_graph,
                     std::vector<std::string>& notes);
void write_model(const Source& source, const Graph& graph, OutputFiles& out, std::vector<std::string>& notes);

}  // namespace rw::onnx
