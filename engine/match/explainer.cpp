#include "engine/match/explainer.h"

#include <absl/container/flat_hash_set.h>

#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

using rewrite::Cause;

struct Group {
  Cause cause;
  Reach reach;
};

// Gathers roots by the place and the kind of their cause.
class Groups {
 public:
  void add(Cause::Kind kind, const Mismatch& mismatch, const std::string& root, Reach reach = {}) {
    constexpr size_t kMostExamples = 3;
    const std::string_view edit = mismatch.general_edit.empty() ? std::string_view(mismatch.edit) : "";
    const auto [place, is_new] = places_.try_emplace(
        {kind, mismatch.span.source, mismatch.span.begin, mismatch.title, std::string(edit)}, groups_.size());
    if (is_new) {
      groups_.push_back({{kind,
                          std::string(mismatch.title),
                          0,
                          mismatch.span.location(),
                          mismatch.span.excerpt(),
                          mismatch.expected,
                          {},
                          mismatch.edit}});
    }
    Group& group = groups_[place->second];
    group.reach = std::max(group.reach, reach);
    group.cause.count += root.empty() ? 0 : 1;
    if (group.cause.edit != mismatch.edit) group.cause.edit = mismatch.general_edit;
    if (group.cause.examples.size() < kMostExamples) group.cause.examples.push_back({root, mismatch.found});
  }

  std::vector<Cause> nearest_first() {
    std::ranges::stable_sort(groups_, [](const Group& a, const Group& b) {
      return std::tie(a.cause.kind, b.reach, b.cause.count) < std::tie(b.cause.kind, a.reach, a.cause.count);
    });
    std::vector<Cause> causes;
    for (Group& group : groups_) causes.push_back(std::move(group.cause));
    return causes;
  }

 private:
  std::map<std::tuple<Cause::Kind, const Source*, uint32_t, std::string_view, std::string>, size_t> places_;
  std::vector<Group> groups_;
};

Mismatch unchanged(const Rule& rule) {
  return {rule.span, "the replacement is what is there already", "a change", "the same ops again",
          "none is needed, unless the replacement was meant to differ"};
}

Mismatch held_back(const Rule& rule) {
  return {rule.span, "[once] holds the rule back", "nodes that the rule has not made", "one that it has",
          "drop [once], and add a condition that ends the rewriting"};
}

Mismatch too_late(const Rule& rule) {
  return {rule.span, "the match appears too late", "a match while the rule's stage runs", "one after a later stage",
          "move the rule to the last stage, or put the stages in `repeat { ... }`"};
}

bool has_matched(Cause::Kind kind) { return kind < Cause::Kind::Near; }

}  // namespace

Explainer::Explainer(Evaluator& evaluator, const Rule& rule)
    : evaluator_(evaluator), graph_(evaluator.graph), rule_(rule) {
  {
    const Scoped tester(evaluator.tester, evaluator.tester);
    matcher_.emplace(evaluator);
  }
  for (const ProbePath& path : rule.paths) {
    roots_.add({path[0]}, 0);
    shapes_.add(path, 0);
  }
  survey(Time::Before);
}

void Explainer::begin(const Stage& stage) {
  end_stage();
  stage_ = &stage;
  is_own_product_.resize(graph_.node_ids().size());
  is_own_stage_ = std::ranges::count(stage.rules, &rule_) > 0;
  if (!is_own_stage_) return;
  survey(Time::Before);
  if (!std::exchange(has_run_, true) && records_.empty()) absence_ = diagnose_absence(evaluator_, rule_);
}

// A pass does not say which nodes it takes, so it is those that have gone since it began.
void Explainer::end_stage() {
  if (stage_ == nullptr || stage_->rules.empty()) return;
  takings_.resize(graph_.node_ids().size());
  for (const NodeId node : graph_.node_ids()) {
    Taking& taking = takings_[node];
    if (!graph_[node].erased || std::exchange(taking.is_settled, true)) continue;
    taking.rule = stage_->rules[0]->pass != nullptr ? stage_->rules[0] : nullptr;
    taking.is_of_own_stage = false;
  }
  if (is_own_stage_) survey(Time::StageEnd);
  if (!has_run_) look_at_new_nodes();
}

void Explainer::visit(NodeId node) {
  if (has_run_ && !is_own_stage_) return;
  look_at_new_nodes();
  const Datum root = evaluator_.handle(node);
  // An earlier refusal may no longer hold.
  if (ops_fit(shapes_, node) && note_if_matching(root)) record_of(root).kind = Kind::Taken;
}

void Explainer::attempted(const Attempt& attempt) {
  const bool has_changed = attempt.outcome == Rewriter::Outcome::Changed;
  takings_.resize(graph_.node_ids().size());
  for (const Claim& claim : has_changed ? attempt.claims : std::span<const Claim>()) {
    takings_[claim.node] = {&attempt.rule, attempt.root, is_own_stage_, graph_[claim.node].erased};
  }
  is_own_product_.resize(graph_.node_ids().size(), &attempt.rule == &rule_);
  if (&attempt.rule != &rule_) return;
  Record& record = record_of(attempt.root);
  fired_ += has_changed ? 1 : 0;
  record.fired = record.fired || has_changed;
  if (has_changed || record.kind == Kind::Refused) return;
  const bool is_refused = attempt.outcome == Rewriter::Outcome::Refused;
  record.name = describe_root(graph_, attempt.root);
  record.kind = is_refused ? Kind::Refused : Kind::Needless;
  record.mismatch = is_refused ? diagnose_refusal(attempt.refusal.reason, attempt.refusal.span) : unchanged(rule_);
}

void Explainer::survey(Time time) {
  const auto look_at = [&](Datum root) {
    if (!note_if_matching(root)) {
      if (time != Time::RunEnd) note_miss(root);
      return;
    }
    Record& record = record_of(root);
    if (record.kind != Kind::Taken || time == Time::Before) return;
    record.kind = time == Time::StageEnd ? Kind::Needless : Kind::Late;
    record.mismatch = time == Time::StageEnd ? held_back(rule_) : too_late(rule_);
  };
  evaluator_.flow.forget();
  for (const NodeId node : graph_.node_ids()) {
    if (ops_fit(roots_, node)) look_at(evaluator_.handle(node));
  }
  for (const ValueId value : rule_.matches_constants ? graph_.value_ids() : IdRange<ValueId>()) {
    if (graph_[value].is_constant() && graph_[value].use_count > 0) look_at(Datum::of(value));
  }
  nodes_seen_ = graph_.node_ids().size();
}

void Explainer::look_at_new_nodes() {
  for (; nodes_seen_ < graph_.node_ids().size(); ++nodes_seen_) {
    const auto node = static_cast<NodeId>(nodes_seen_);
    if (ops_fit(shapes_, node)) note_if_matching(evaluator_.handle(node));
  }
}

bool Explainer::ops_fit(const DecisionTree& tree, NodeId node) {
  if (graph_[node].erased || graph_[node].role == Node::Role::Keep) return false;
  if (rule_.matches_constants && graph_[node].results.empty()) return false;
  tree.find(evaluator_, node, found_);
  return !found_.empty();
}

bool Explainer::note_if_matching(Datum root) {
  bool matches = false;
  guarded([&] {
    matches = matcher_->search(rule_.plan, root, {}, [&] {
      Record& record = record_of(root);
      record.name = describe_root(graph_, root);
      record.reach = {};
      if (!has_matched(record.kind)) record.kind = Kind::Taken;
      record.matched.clear();
      for (const Claim& claim : matcher_->claims()) record.matched.push_back(claim.node);
      return true;
    });
  });
  return matches;
}

void Explainer::note_miss(Datum root) {
  guarded([&] {
    const std::optional<Failure> failure = farthest_failure(evaluator_, *matcher_, rule_, root);
    if (!failure) return;
    Record& record = record_of(root);
    // Where a match was lost to no rewrite of its own nodes, what is wrong now says more.
    const bool has_lapsed = record.kind == Kind::Taken && taker_of(record).rule == nullptr;
    if (has_matched(record.kind) && !has_lapsed) return;
    record.name = describe_root(graph_, root);
    record.reach = failure->reach;
    record.mismatch = diagnose(evaluator_, *matcher_, rule_, root, *failure);

    const size_t half_ops = failure->reach.half_ops;
    const NodeId node = node_behind(graph_, root);
    const bool takes_any_op = std::ranges::any_of(rule_.paths, [](const auto& path) { return path[0].op == nullptr; });
    const bool lacks_an_op =
        (failure->kind == Step::Kind::Producer && half_ops != 1) || (node != NodeId::None && !ops_fit(shapes_, node));
    const bool is_another_kind = takes_any_op && (half_ops == 1 || failure->kind == Step::Kind::Attribute ||
                                                  (half_ops == 0 && failure->kind == Step::Kind::Constant));
    const bool is_far = half_ops <= 2 && (lacks_an_op || is_another_kind) && !record.mismatch.is_one_op_away;
    record.kind = is_far ? Kind::Far : Kind::Near;
  });
}

// The rule is also tried where the run does not try it, so an error in it must not end the run from here.
void Explainer::guarded(absl::FunctionRef<void()> action) {
  if (!matcher_) return;
  const Scoped<PatternTester*> tester(evaluator_.tester, &*matcher_);
  try {
    action();
  } catch (const Error& error) {
    matcher_.reset();
    error_ = {rule_.span, "the rule fails where the run does not try it, which ends this explanation", "no error",
              error.message(), "mend the rule" + (error.location() ? " at " + error.location()->str() : "")};
  }
}

Explainer::Record& Explainer::record_of(Datum root) {
  return records_.try_emplace({root.kind, root.integer}, Record{root}).first->second;
}

bool Explainer::is_gone(const Record& record) const {
  return record.root.is(Datum::Kind::Node) ? graph_[record.root.node()].erased : graph_[record.root.value()].erased;
}

Explainer::Taking Explainer::taker_of(const Record& record) const {
  Taking by;
  for (const NodeId node : record.matched) {
    const Taking taking = taking_of(node);
    if (taking.rule != nullptr && (by.rule == nullptr || (taking.is_settled && !by.is_settled))) by = taking;
  }
  return by;
}

Mismatch Explainer::taken(const Record& record) const {
  const Taking by = taker_of(record);
  Mismatch result{rule_.span, "another rule came first", "the match still there at the rule's turn",
                  "an earlier rewrite changed or removed it", "put this rule in a stage of its own, before the others"};
  if (by.rule == nullptr) return result;
  if (by.rule == &rule_) {
    result.title = "two matches overlap";
    result.found = "the rule took a part of it for another match";
    result.edit = "none is needed, unless a condition should choose between them";
    return result;
  }
  const std::string& other = by.rule->name;
  result.found = fmt::format("`{}` took it first", other);
  const bool is_outranked = by.is_of_own_stage && by.root.integer == record.root.integer;
  result.edit = is_outranked && by.rule->priority < INT64_MAX
                    ? fmt::format("give this rule [priority={}], or leave the other out with --skip {}",
                                  by.rule->priority + 1, other)
                    : fmt::format("put this rule in a stage before `{0}`, or leave that out with --skip {0}", other);
  return result;
}

rewrite::Explanation Explainer::finish() {
  end_stage();
  survey(Time::RunEnd);
  // A node that was made again under its name counts once.
  absl::flat_hash_map<std::string_view, const Record*> newest;
  for (const auto& [key, record] : records_) newest[record.name] = &record;

  Groups groups;
  for (const auto& [key, record] : records_) {
    if (record.fired) continue;
    const NodeId node = node_behind(graph_, record.root);
    if (!has_matched(record.kind) && index_of(node) < is_own_product_.size() && is_own_product_[index_of(node)]) {
      continue;
    }
    if (!has_matched(record.kind) && is_gone(record)) {
      if (newest[record.name] != &record || (node != NodeId::None && taking_of(node).rule == &rule_)) continue;
    }
    groups.add(record.kind, record.kind == Kind::Taken ? taken(record) : record.mismatch, record.name, record.reach);
  }
  if (absence_ && records_.empty() && !error_) groups.add(Kind::Absent, *absence_, "");
  if (error_) groups.add(Kind::Near, *error_, "");
  return {rule_.name, rule_.span.location(), fired_, groups.nearest_first()};
}

Explainers::Explainers(Evaluator& evaluator, const std::deque<Rule>& rules, std::span<const std::string> names) {
  absl::flat_hash_set<std::string_view> asked;
  for (const std::string& name : names) {
    if (!asked.insert(name).second) continue;
    const size_t before = explainers_.size();
    std::vector<std::string> known;
    for (const Rule& rule : rules) {
      if (rule.pass == nullptr && known.emplace_back(rule.name) == name) explainers_.emplace_back(evaluator, rule);
    }
    if (explainers_.size() > before) continue;
    if (std::ranges::count(rules, name, &Rule::name) > 0) {
      throw Error(fmt::format("`{}` is a pass, which has no pattern to explain", printable(name)));
    }
    throw Error(fmt::format("there is no rule `{}` to explain", printable(name)),
                suggestion_or_list(name, known, "rules"));
  }
}

void Explainers::begin(const Stage& stage) {
  for (Explainer& explainer : explainers_) explainer.begin(stage);
}

void Explainers::visit(NodeId node) {
  for (Explainer& explainer : explainers_) explainer.visit(node);
}

void Explainers::attempted(const Attempt& attempt) {
  for (Explainer& explainer : explainers_) explainer.attempted(attempt);
}

std::vector<rewrite::Explanation> Explainers::finish() {
  std::vector<rewrite::Explanation> explanations;
  for (Explainer& explainer : explainers_) explanations.push_back(explainer.finish());
  return explanations;
}

}  // namespace rw
