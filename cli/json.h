// The JSON that the commands write.
#pragma once

#include "engine/rules.h"
#include "engine/summary.h"

namespace rw::cli {

struct Seconds {
  double compile = 0;
  double load = 0;
  double rewrite = 0;
  double save = 0;
};

std::string report_json(const Report& report, const Seconds& seconds);
std::string info_json(const Graph& graph, const Summary& summary, uint64_t file_size);
// On one line.
std::string match_json(std::string_view file, const Graph& graph, const Match& match);

}  // namespace rw::cli
