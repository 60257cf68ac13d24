// How `run join` gets a second model from the program around the engine.
#pragma once

#include <filesystem>
#include <functional>

#include "engine/graph/copy.h"

namespace rw {

struct OtherModel {
  Graph* graph;  // of the same dialect; it lives as long as the first model does
  OriginShifts shifts;
};

using ModelLoader = std::function<OtherModel(const std::filesystem::path&)>;

}  // namespace rw
