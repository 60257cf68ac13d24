#pragma once

#include "rewrite/report.h"

namespace rw {

using rewrite::Location, rewrite::Miss, rewrite::Report, rewrite::RuleReport, rewrite::Violation;

}  // namespace rw
