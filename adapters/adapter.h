// The boundary between the engine and a file format: bytes to graph and back.
#pragma once

#include "engine/graph/copy.h"
#include "engine/io/output_files.h"

namespace rw {

class Adapter;
class Driver;

// What an adapter remembers of a file besides its graph. The origins of nodes and values point into it.
struct Provenance {
  virtual ~Provenance() = default;
  // What `rewrite info` shows beyond the graph, as labels and texts.
  virtual std::vector<std::pair<std::string, std::string>> details() const = 0;
  // The other files that the model is read from.
  virtual std::vector<std::filesystem::path> companions() const { return {}; }
  // Where a model is a whole folder, that one.
  virtual std::filesystem::path folder() const { return {}; }
  // What the file holds for a stored value that the graph cannot show, such as the scales of an opaque quantization.
  virtual std::vector<std::string_view> unseen_bytes(const Graph& /*graph*/, ValueId /*value*/) const { return {}; }
};

struct Model {
  std::shared_ptr<const InputFile> file;  // names and constants are views of it
  const Adapter* adapter = nullptr;
  std::unique_ptr<Provenance> provenance;
  Graph graph;
  std::filesystem::path weights;               // where the user says that they are
  std::vector<std::unique_ptr<Model>> joined;  // the graph has views of these too
};

// What is wrong with a file, or cannot be written to one. The caller adds the file's name.
class FormatError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Puts `where()` before the cause of a fault in `read`, and calls it only if there is one.
void within(auto where, auto read) {
  try {
    read();
  } catch (const FormatError& cause) {
    throw FormatError(where() + ": " + cause.what());
  } catch (const Undefined& cause) {
    throw FormatError(where() + ": " + cause.what());
  }
}

class Adapter {
 public:
  virtual ~Adapter() = default;

  virtual bool recognises(std::string_view bytes) const = 0;
  // The bytes of a model whose main graph is empty.
  virtual std::string blank() const = 0;
  // How a file's name must end for the runtime to find it, if that is more than its extension.
  virtual std::string_view name_ending() const { return {}; }
  // Fills `model.graph` and `model.provenance` from `model.file`.
  virtual void read(Model& model) const = 0;
  // Gets ready for the nodes of `other` to be copied into `model`. Adds a note for what cannot come along.
  virtual OriginShifts take_in(Model& model, Model& other, std::vector<std::string>& notes) const = 0;
  // The part of a pass that needs knowledge of the format. False if it has none of that name.
  virtual bool run_pass(std::string_view /*name*/, Model& /*model*/, Driver& /*driver*/) const { return false; }
  // Writes a changed model. Adds a note for anything that the change made false, and that was therefore dropped.
  virtual void write(const Model& model, OutputFiles& out, std::vector<std::string>& notes) const = 0;
  // Writes one that has not changed.
  virtual void copy(const Model& model, OutputFiles& out, std::vector<std::string>& /*notes*/) const {
    out.main().copy(*model.file, model.file->bytes());
  }
};

// Gives the place at which `more` starts, which for `take_in` is the shift of its origins.
template <class T>
Origin append(std::vector<T>& list, const std::vector<T>& more) {
  const auto shift = static_cast<Origin>(list.size());
  list.insert(list.end(), more.begin(), more.end());
  return shift;
}

// Throws FormatError, listing the nodes whose ops the format lacks.
void refuse_foreign_ops(const Graph& graph, std::string_view format, absl::FunctionRef<bool(NodeId)> is_foreign);

}  // namespace rw
