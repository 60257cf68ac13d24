// Looks for matches without changing anything: `rewrite find`, `forbid`, and the reason why a rule found none.
#pragma once

#include "engine/match/matcher.h"
#include "engine/report.h"
#include "engine/rewrite/rule.h"

namespace rw {

// Calls `found` once for each root that matches, in the model's order, with the bindings in the evaluator's frame.
// If `maybe` is set, it is called for each root that an unknown leaves undecided.
void find_matches(Evaluator& evaluator, Matcher& matcher, const Rule& rule,
                  const std::function<void(Datum root)>& found,
                  const std::function<void(Datum root, std::string_view reason)>& maybe = {});

// For each rule, the node at which its plan came farthest, and why it stopped there.
std::vector<std::optional<Miss>> closest_misses(Evaluator& evaluator, Matcher& matcher,
                                                std::span<const Rule* const> rules);

}  // namespace rw
