// What passes ask of the program around the engine: a second model, and the work that only an adapter can do.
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

class Driver;
// False if the model's adapter has no pass of that name.
using AdapterPass = std::function<bool(std::string_view name, Driver&)>;

}  // namespace rw
