// The front door of `rewrite learn`.
#pragma once

#include "author/diff/diff.h"

namespace rw::learn {

struct Learned {
  std::string text;                // a whole rule file
  size_t rule_count = 0;           // passes included
  std::vector<std::string> notes;  // on what it could not state
  diff::Difference left;           // between what that file makes of the first model, and the second
};

// Throws Error unless the models have one dialect. Neither is changed.
Learned learn(const rewrite::Model& before, const rewrite::Model& after);

}  // namespace rw::learn
