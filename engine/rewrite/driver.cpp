#include "engine/rewrite/driver.h"

#include <fmt/ranges.h>

#include "dsl/error.h"
#include "dsl/limits.h"
#include "engine/eval/operators.h"
#include "engine/passes/dead_cycles.h"
#include "engine/passes/passes.h"
#include "engine/text/notation.h"

namespace rw {

Driver::Driver(Evaluator& evaluator, Matcher& matcher, bool validates)
    : evaluator_(evaluator),
      graph_(evaluator.graph),
      matcher_(matcher),
      rewriter_(evaluator),
      worklist_(graph_),
      validates_(validates),
      old_node_count_(graph_.node_ids().size()) {}

const Rule* Driver::author_of(NodeId node) const {
  const auto found = authors_.find(node);
  return found == authors_.end() ? history_of(node).made_by : found->second;
}

bool Driver::run(std::span<const Stage> stages) {
  const uint64_t before = rewrites_;
  for (const Stage& stage : stages) {
    // A repeat has one budget, or it would renew it each time round.
    const uint64_t size = graph_.node_ids().size() + graph_.use_count();
    budget_ = rewrites_ + limits::kRewrites + limits::kRewritesPerElement * size;
    last_generation_ = limits::kGenerations + limits::kGenerationsPerNode * graph_.node_ids().size();
    run_stage(stage);
  }
  return rewrites_ != before;
}

bool Driver::repeat(std::span<const Stage> stages) {
  const uint64_t start = rewrites_;
  for (bool changed = true; changed;) {
    changed = false;
    for (const Stage& stage : stages) changed = run_stage(stage) || changed;
  }
  return rewrites_ != start;
}

bool Driver::run_pass(std::span<const Rule* const> calls) {
  const uint64_t before = rewrites_ + insights_;
  pass_ = calls[0];
  evaluator_.pulse.begin(pass_->name, 0);
  evaluator_.reset(
      std::ranges::max(calls, {}, [](const Rule* call) { return call->plan.frame_size; })->plan.frame_size);
  evaluator_.scope = {};
  std::vector<bool> was_erased;
  if (names_authors) {
    for (const NodeId node : graph_.node_ids()) was_erased.push_back(graph_[node].erased);
  }
  try {
    DatumStore store;  // a pass may reset the evaluator
    std::vector<Datum> arguments;
    for (const Rule* call : calls) {
      for (const Code& argument : call->arguments) {
        arguments.push_back(store.copied(evaluator_.evaluate(argument)));
        if (arguments.back().is_unknown()) throw_unknown(arguments.back());
      }
    }
    pass_->pass->run(*this, arguments);
  } catch (const Misuse& cause) {
    throw Error(pass_->span, cause.what());
  } catch (const Undefined& cause) {
    throw Error(pass_->span, cause.what());
  }
  evaluator_.forget_identities();
  matcher_.forget_users();
  // A pass may edit the graph without the rewriter.
  for (const NodeId node : names_authors ? graph_.node_ids() : IdRange<NodeId>()) {
    const bool is_new = index_of(node) >= was_erased.size();
    if (is_new || graph_[node].erased != was_erased[index_of(node)]) authors_[node] = pass_;
  }
  evaluator_.names.name_the_rest();
  if (validates_) validate(graph_);
  return rewrites_ + insights_ != before;
}

bool Driver::replace(IdRange<ValueId> values, absl::FunctionRef<Datum()> make, bool counts) {
  if (rewriter_.replace(values, make) != Rewriter::Outcome::Changed) return false;
  note_change(*pass_, {});
  tallies_[pass_].count -= counts ? 0 : 1;
  return true;
}

bool Driver::replace_all(std::span<const ValueId> values, absl::FunctionRef<Datum()> make) {
  if (rewriter_.replace_all(values, make) != Rewriter::Outcome::Changed) return false;
  note_change(*pass_, {});
  return true;
}

void Driver::erase_if_unused(std::span<const ValueId> values, bool counts) {
  for (size_t erased = rewriter_.erase_if_unused(values); counts && erased > 0; --erased) count_change();
}

void Driver::count_change() {
  count(*pass_);
  if (rewrites_ > budget_) report_loop();
}

void Driver::count(const Rule& rule) {
  ++tallies_[&rule].count;
  recent_[rewrites_++ % recent_.size()] = &rule;
}

bool Driver::run_stage(const Stage& stage) {
  if (watcher != nullptr) watcher->begin(stage);
  if (stage.rules.empty()) return repeat(stage.repeated);
  if (stage.rules[0]->pass != nullptr) return run_pass(stage.rules);
  reach_ = std::ranges::max(stage.rules, {}, &Rule::depth)->depth - 1;
  std::vector<const Rule*> of_constants;
  std::ranges::copy_if(stage.rules, std::back_inserter(of_constants), &Rule::matches_constants);
  const uint64_t start = rewrites_;
  // Conditions can depend on distant nodes, so only a whole pass without a change proves the fixed point.
  for (uint64_t before = start + 1; std::exchange(before, rewrites_) != rewrites_;) {
    evaluator_.flow.forget();
    matcher_.forget_users();
    evaluator_.known_values.forget_all();
    for (const ScopeId scope : graph_.scope_ids()) {
      worklist_.push_all(scope, [&](NodeId node) { return stage.tree.starts_at(evaluator_.op_of(node)); });
    }
    evaluator_.pulse.begin("rules", worklist_.size());
    for (NodeId node = worklist_.pop(); node != NodeId::None; node = worklist_.pop()) {
      evaluator_.pulse.beat(1);
      if (graph_[node].role == Node::Role::Keep || !stage.tree.starts_at(evaluator_.op_of(node))) continue;
      if (watcher != nullptr) watcher->visit(node);
      stage.tree.find(evaluator_, node, candidates_);
      const uint64_t untouched = rewrites_;
      for (size_t i = 0; i < candidates_.size() && rewrites_ == untouched; ++i) {
        try_rule(*stage.rules[candidates_[i]], evaluator_.handle(node), node);
      }
      if (rewrites_ != untouched && !graph_[node].erased) worklist_.push(node);
    }
    for (const ValueId value : of_constants.empty() ? IdRange<ValueId>() : graph_.value_ids()) {
      for (const Rule* rule : of_constants) {
        const Value& constant = graph_[value];
        if (constant.is_constant() && constant.use_count > 0) {
          try_rule(*rule, Datum::of(value), NodeId::None);
        }
      }
    }
    if (rewrites_ != before) erase_dead_cycles(*this);
  }
  evaluator_.names.name_the_rest();
  return rewrites_ != start;
}

void Driver::try_rule(const Rule& rule, Datum subject, NodeId root) {
  if (rule.matches_constants && subject.is(Datum::Kind::Node)) return;  // a variable stands for a value
  matcher_.search(rule.plan, subject, {}, [&] { return on_match(rule, subject, root); });
}

// Whether the search is over.
bool Driver::on_match(const Rule& rule, Datum subject, NodeId root) {
  const std::pair root_key(&rule, root == NodeId::None ? ~subject.integer : int64_t{index_of(root)});
  if (rule.once) {
    const auto made = root == NodeId::None ? constants_made_once_.find(subject.value()) : constants_made_once_.end();
    if (fired_once_.contains(root_key) || (made != constants_made_once_.end() && made->second == &rule)) return true;
    if (root != NodeId::None && history_of(root).made_by == &rule) return true;
    const auto is_own = [&](const Claim& claim) {
      return claim.group == kMainGroup && history_of(claim.node).made_by == &rule;
    };
    if (std::ranges::any_of(matcher_.claims(), is_own)) return false;
  }

  const IdRange<ValueId> values_before = graph_.value_ids();
  const Rewriter::Outcome outcome = rewriter_.apply(rule, matcher_.claims());
  if (watcher != nullptr) watcher->attempted({rule, subject, matcher_.claims(), outcome, rewriter_.refusal()});
  switch (outcome) {
    case Rewriter::Outcome::Unchanged: return true;
    case Rewriter::Outcome::Refused:
      if (Tally& tally = tallies_[&rule]; tally.count == 0 && !tally.refusal) {
        tally.refusal = {describe_root(graph_, subject), std::string(rewriter_.refusal().reason),
                         rewriter_.refusal().span.location()};
      }
      return false;
    case Rewriter::Outcome::Changed: break;
  }
  if (rule.once) fired_once_.insert(root_key);
  for (size_t i = values_before.size(); rule.once && rule.matches_constants && i < graph_.value_ids().size(); ++i) {
    constants_made_once_[static_cast<ValueId>(i)] = &rule;
  }
  note_change(rule, matcher_.claims());
  revisit_neighbours();
  if (validates_) validate(graph_);
  return true;
}

void Driver::note_author(const Rule& rule, std::span<const Claim> claims) {
  for (const UseId use : rewriter_.moved_uses()) {
    if (const NodeId user = graph_[use].user; history_of(user).made_by == nullptr) authors_[user] = &rule;
  }
  const auto note_if_removed = [&](NodeId node) {
    if (node != NodeId::None && graph_[node].erased) authors_[node] = &rule;
  };
  for (const Claim& claim : claims) note_if_removed(claim.node);
  for (const ValueId value : rewriter_.released()) note_if_removed(graph_[value].producer);
}

void Driver::note_change(const Rule& rule, std::span<const Claim> claims) {
  count(rule);
  uint32_t generation = 0;
  for (const Claim& claim : claims) generation = std::max(generation, history_of(claim.node).generation + 1);
  for (const NodeId node : rewriter_.made()) {
    history_.resize(graph_.node_ids().size() - old_node_count_);
    history_[index_of(node) - old_node_count_] = {&rule, generation};
  }
  if (names_authors) note_author(rule, claims);
  // Past the first few generations each new node counts too, so that a loop that grows the graph ends as soon.
  constexpr uint32_t kUsualGenerations = 8;
  if (generation > kUsualGenerations) budget_ -= std::min<uint64_t>(budget_, rewriter_.made().size() / 2);
  if (rewrites_ > budget_ || generation > last_generation_) report_loop();
}

void Driver::revisit_neighbours() {
  // With few uses left, a match that was refused as shared may now fire.
  constexpr uint32_t kFewUses = 3;
  for (const ValueId value : rewriter_.released()) {
    if (graph_[value].erased || graph_[value].use_count > kFewUses || graph_[value].producer == NodeId::None) continue;
    worklist_.push(graph_[value].producer);
    for (const UseId use : graph_.uses(value)) worklist_.push_with_users(graph_[use].user, reach_);
  }
  for (const NodeId node : rewriter_.made()) worklist_.push(node);
  // Or each link of a chain that collapses would hand all these uses on to the one before.
  if (const std::span<const UseId> moved = rewriter_.moved_uses(); moved.size() > Worklist::kWide) {
    worklist_.postpone(graph_[graph_[moved[0]].value].producer);
  }
  for (const UseId use : rewriter_.moved_uses()) worklist_.push_with_users(graph_[use].user, reach_);
}

void Driver::report_loop() const {
  std::vector<const Rule*> looping;
  for (const Rule* rule : recent_) {
    if (rule != nullptr && std::ranges::find(looping, rule) == looping.end()) looping.push_back(rule);
  }
  std::ranges::sort(looping, {}, &Rule::name);
  std::vector<std::string> names;
  for (const Rule* rule : looping) names.push_back("`" + rule->name + "`");
  if (looping.size() == 1) {
    throw Error(looping[0]->span, fmt::format("the rule {} loops: it keeps matching what it has made", names[0]),
                "mark it [once], or add a condition that its result fails");
  }
  throw Error(looping[0]->span,
              fmt::format("the rules {} loop: each keeps matching what another has made", fmt::join(names, ", ")),
              "put them in stages that do not repeat, or add a condition that ends the loop");
}

}  // namespace rw
