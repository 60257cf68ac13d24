// A model in any of the formats that the library reads.
#pragma once

#include <filesystem>

#include "rewrite/data.h"
#include "rewrite/progress.h"

namespace rewrite {

struct SaveOptions {
  bool dry_run = false;  // writes into nothing, which shows whether the format can hold the model
  OnProgress on_progress;
};

struct Saved {
  std::filesystem::path path;
  uint64_t bytes = 0;              // of all its files
  std::vector<std::string> notes;  // what a rewrite made false, and was therefore dropped
  std::vector<std::filesystem::path> companions;
};

struct Info {
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  std::map<std::string, size_t> ops;  // nested graphs included
  size_t op_count = 0;
  size_t graph_count = 0;
  size_t constant_count = 0;
  uint64_t constant_bytes = 0;
  std::vector<std::pair<std::string, std::string>> details;  // of the format, such as signatures
};

struct Match {
  struct Binding {
    std::string name;
    Data data;
    std::string text;  // as rules spell it
  };

  std::string op;    // of the root; empty if that is a constant
  std::string name;  // of the root
  std::string text;  // both, as messages word them
  std::vector<Binding> bindings;

  // Throws Error if the pattern has no such variable.
  const Data& operator[](std::string_view variable) const;
};

struct PrintOptions {
  std::vector<std::string> around;  // only the ops near these values
  int distance = 2;
};

// Threads that share one take turns.
class Model {
 public:
  // The contents tell the format. `weights` names the companion file, where that does not lie beside the model. A
  // large file is mapped, and must not be overwritten in place while the model or one of its arrays lives; `save` may
  // replace it.
  static Model load(const std::filesystem::path& path, const std::filesystem::path& weights = {});
  static Model from_bytes(std::string bytes, const std::filesystem::path& weights = {});
  // Without a copy: `owner` keeps the bytes valid.
  static Model from_view(std::string_view bytes, std::shared_ptr<const void> owner,
                         const std::filesystem::path& weights = {});
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  // The extension picks the format. All files appear whole, or none does.
  Saved save(const std::filesystem::path& path, const SaveOptions& options = {}) const;
  // Throws Error if the model needs a second file.
  std::string to_bytes(const OnProgress& on_progress = {}) const;
  // The file that `save` writes for a path that may be a folder, or empty for `model.rewritten.onnx` beside the model.
  std::filesystem::path output_path(const std::filesystem::path& path = {}) const;

  std::string dialect() const;
  // Those that it is read from, its own first, and their size.
  std::vector<std::filesystem::path> files() const;
  uint64_t file_bytes() const;
  // With `targets`, only what those values need.
  Info info(const std::vector<std::string>& targets = {}) const;
  // The graph as rules spell it, a piece at a time.
  void print(const std::function<void(std::string_view)>& write, const PrintOptions& options = {}) const;
  // One match for each root. The pattern may have `where`, and ignores attributes that it does not name.
  std::vector<Match> find(std::string_view pattern, const OnProgress& on_progress = {}) const;
  size_t count(std::string_view pattern, const OnProgress& on_progress = {}) const;

  // What saving and loading would give.
  Model copy() const;
  // The part between named values, as a new model. An empty list stands for the model's own inputs, or outputs.
  Model cut(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) const;

  struct State;

 private:
  friend class Rules;
  explicit Model(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace rewrite
