// What is remembered of a Darknet model besides its graph. The origin of a node, and of its result, is the place of its
// section: that of layer 0 is 1, after `[net]`.
#pragma once

#include <fmt/format.h>

#include "adapters/adapter.h"
#include "adapters/companions.h"
#include "adapters/darknet/cfg.h"

namespace rw::darknet {

// A hint that holds a node's origin, so that it passes on to a node that a rule makes with `**attrs`.
constexpr std::string_view kSectionHint = "_section";
constexpr std::string_view kInputName = "input";

struct Source final : Provenance {
  Cfg cfg;               // followed by the sections of joined models
  size_t own_count = 0;  // of sections
  std::unique_ptr<const InputFile> weights;
  std::string_view header;     // of the weights, if a written file can start with it too
  bool lacks_weights = false;  // it has layers that need some
  std::vector<const InputFile*> joined_weights;

  std::vector<std::pair<std::string, std::string>> details() const override;
  std::vector<std::filesystem::path> companions() const override;
};

inline std::filesystem::path weights_beside(std::filesystem::path cfg) {
  return cfg.replace_extension(in_case_of(cfg, ".weights"));
}

// What a layer is called unless a comment says otherwise. `kind` is empty for an unknown section.
inline std::string usual_name(std::string_view kind, size_t index) {
  return fmt::format("{}_{}", kind.empty() ? "layer" : kind, index);
}

// reader.cpp
std::unique_ptr<Source> read_model(Model& model);

// writer.cpp
void write_model(const Model& model, OutputFiles& out, std::vector<std::string>& notes);
void note_stale_weights(const OutputFiles& out, std::vector<std::string>& notes);

inline const Source& source_of(const Model& model) { return dynamic_cast<const Source&>(*model.provenance); }

}  // namespace rw::darknet
