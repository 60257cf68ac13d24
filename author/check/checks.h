// The single checks, each in the file of its name.
#pragma once

#include "author/check/check.h"
#include "engine/compile/program.h"

namespace rw::author {

inline Finding::Place place_at(const Span& span, std::string message) {
  return {span.location(), span.excerpt(), std::move(message)};
}

// Whether a finding in it is the author's to mend.
inline bool is_own(const Program& program, const Rule& rule) {
  return !rule.from_standard_library || program.sources[0]->standard;
}

void find_unused(Library& library, const Module& module, std::vector<Finding>& findings);
void find_endless(const Library& library, std::vector<Finding>& findings);
void find_shadowed(const Program& program, std::span<const Stage> stages, std::vector<Finding>& findings);
void find_undone(const Program& program, std::vector<Finding>& findings);

}  // namespace rw::author
