// A named pattern that calls itself on the value that it was given, or on every path.
#include <absl/container/flat_hash_set.h>

#include "author/check/checks.h"

namespace rw::author {
namespace {

using Kind = Step::Kind;

// What is known of a plan so far. It only grows.
struct Facts {
  absl::flat_hash_set<Slot> subjects;    // the slots that may hold the plan's own subject
  std::vector<const Step*> still_calls;  // its calls on one of those
  bool can_end = false;
};
using AllFacts = absl::flat_hash_map<const Plan*, Facts>;

// Whether anything was new. Steps jump back only to repeat a loop, so one pass in order is enough.
bool learn(const Plan& plan, AllFacts& all) {
  Facts facts{.subjects = {plan.subject}};
  std::vector<bool> is_reached(plan.steps.size() + 1);
  is_reached[0] = true;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    const bool reads_subject = facts.subjects.contains(step.in);
    if (step.kind == Kind::Unify && reads_subject) facts.subjects.insert(step.out);
    if (step.kind == Kind::Call && reads_subject) {
      facts.still_calls.push_back(&step);
      for (Slot p = 0; p < step.callee->parameter_count; ++p) {
        if (all.at(step.callee).subjects.contains(Plan::kFirstParameter + p)) facts.subjects.insert(step.out + p);
      }
    }
    if (!is_reached[i]) continue;
    if (step.jump > 0) is_reached[i + step.jump] = true;
    if (step.kind != Kind::Jump && (step.kind != Kind::Call || all.at(step.callee).can_end)) is_reached[i + 1] = true;
  }
  facts.can_end = is_reached.back();
  Facts& known = all.at(&plan);
  const bool is_new = facts.can_end != known.can_end || facts.subjects.size() != known.subjects.size();
  known = std::move(facts);
  return is_new;
}

std::vector<const Step*> calls_of(const Plan& plan) {
  std::vector<const Step*> calls;
  for (const Step& step : plan.steps) {
    if (step.kind == Kind::Call) calls.push_back(&step);
  }
  return calls;
}

// The first of the plan's calls that leads back to it, or null.
const Step* call_that_recurs(const Plan& plan, absl::FunctionRef<std::vector<const Step*>(const Plan&)> calls) {
  absl::flat_hash_set<const Plan*> seen;
  for (const Step* first : calls(plan)) {
    for (std::vector<const Plan*> pending = {first->callee}; !pending.empty();) {
      const Plan* callee = pending.back();
      pending.pop_back();
      if (callee == &plan) return first;
      if (!seen.insert(callee).second) continue;
      for (const Step* call : calls(*callee)) pending.push_back(call->callee);
    }
  }
  return nullptr;
}

}  // namespace

void find_endless(const Library& library, std::vector<Finding>& findings) {
  AllFacts all;
  for (const Plan& plan : library.plans) all[&plan];
  for (bool is_new = true; std::exchange(is_new, false);) {
    for (const Plan& plan : library.plans) is_new = learn(plan, all) || is_new;
  }
  for (const Plan& plan : library.plans) {
    if (const Step* call = call_that_recurs(plan, [&](const Plan& of) { return all.at(&of).still_calls; })) {
      findings.push_back(
          {place_at(call->span, "this pattern recurs without passing an op, so its search may never end"),
           "put the call inside an op, as in `pattern chain(x) = Op(chain(x)) | x`"});
    } else if (const Step* always = all.at(&plan).can_end ? nullptr : call_that_recurs(plan, calls_of)) {
      findings.push_back({place_at(always->span, "this pattern recurs on every path, so it never matches"),
                          "add an alternative that ends it, as in `pattern chain(x) = Op(chain(x)) | x`"});
    }
  }
}

}  // namespace rw::author
