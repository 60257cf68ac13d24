// Runs models on their real runtimes, and compares what they compute.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rw {

struct VerifyOptions {
  std::filesystem::path data;       // an .npz file of inputs; the others are drawn from `seed`
  std::filesystem::path save;       // an .npz file for all values of one run, of the last pair
  std::filesystem::path weights;    // of the first model, and of the second if it has none beside it
  std::optional<double> tolerance;  // relative; by default it suits the type
  double timeout = 60;              // seconds for one load or run; 0 for no limit
  uint32_t seed = 0;
  bool probes = false;  // the models are tiny: try harsher inputs, and excuse what rounding explains
  std::map<std::string, int64_t> dimensions;  // sizes of named dynamic dimensions
};

struct ModelPair {
  std::filesystem::path before;
  std::filesystem::path after;
  std::map<std::string, std::vector<int64_t>> input_shapes;  // a negative size is left open
};

struct Verdict {
  // BeforeFails includes a model that differs from itself: there is nothing to compare with.
  // Unsupported says that the runtime lacks something that the format allows.
  enum class Kind : uint8_t { Same, Different, AfterFails, BeforeFails, Unsupported };

  Kind kind;
  // A few printable lines, without a final newline.
  std::string detail;
  // The earliest value of `after`, inner ones included, that differs from its namesake in `before`; empty if none.
  // As the file spells it, so not yet printable.
  std::string first_value;
};

// One verdict for each pair; a crash or a time-out is that pair's verdict. Throws Error if Python or a runtime is
// missing, a file is no model, or the options do not fit one.
std::vector<Verdict> verify(std::span<const ModelPair> pairs, const VerifyOptions& options);

class Script;

// Likewise for one of many pairs, which share a script. Unless `afresh`, they also share a process, which is faster,
// but lets a model that corrupts memory spoil the next verdict.
Verdict verify(Script& script, const ModelPair& pair, const VerifyOptions& options, bool afresh);

}  // namespace rw
