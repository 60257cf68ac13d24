// The JSON that the commands write.
#pragma once

#include "rewrite/rules.h"

namespace rw::cli {

struct Seconds {
  double compile = 0;
  double load = 0;
  double rewrite = 0;
  double save = 0;
};

std::string report_json(const rewrite::Report& report, const Seconds& seconds);
std::string info_json(const rewrite::Model& model, const rewrite::Info& info);
// On one line.
std::string match_json(std::string_view file, const rewrite::Match& match);

}  // namespace rw::cli
