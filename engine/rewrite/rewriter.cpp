#include "engine/rewrite/rewriter.h"

#include "engine/eval/operators.h"

namespace rw {

Rewriter::Outcome Rewriter::apply(const Rule& rule, std::span<const Claim> claims) {
  rule_span_ = rule.span;
  return rewrite(rule, claims, [&] { return run_statements(); });
}

Rewriter::Outcome Rewriter::replace(IdRange<ValueId> values, absl::FunctionRef<Datum()> make) {
  absl::InlinedVector<ValueId, 4> listed;
  for (const ValueId value : values) listed.push_back(value);
  return replace_all({listed.data(), listed.size()}, make);
}

Rewriter::Outcome Rewriter::replace_all(std::span<const ValueId> values, absl::FunctionRef<Datum()> make) {
  static const Rule kOfPass{.shared = true};
  evaluator_.scope = graph_[values[0]].scope;
  absl::InlinedVector<Claim, 4> claims;
  for (const ValueId value : values) {
    if (graph_[value].producer != NodeId::None) claims.push_back({graph_[value].producer, kMainGroup, 0});
  }
  return rewrite(kOfPass, {claims.data(), claims.size()}, [&] {
    const Datum replacements = make();
    for (size_t i = 0; i < values.size(); ++i) {
      if (!add_redirect(Datum::of(values[i]), replacements.items[i])) return false;
    }
    return true;
  });
}

size_t Rewriter::erase_if_unused(std::span<const ValueId> values) {
  released_.assign(values.begin(), values.end());
  return erase_released();
}

Rewriter::Outcome Rewriter::rewrite(const Rule& rule, std::span<const Claim> claims, absl::FunctionRef<bool()> draft) {
  clear();
  rule_ = &rule;
  span_ = rule.span;
  claims_.assign(claims.begin(), claims.end());
  draft_.begin();
  Outcome outcome = Outcome::Refused;
  try {
    const bool is_drafted = draft();
    if (is_drafted && only_forwards()) {
      commit_forwarding();
      draft_.end(/*committed=*/true);
      return Outcome::Changed;
    }
    if (is_drafted) outcome = check();
  } catch (const Undefined& cause) {
    if (draft_.current_span().source != nullptr) span_ = draft_.current_span();
    refuse("{}", cause.what());
  }
  if (outcome == Outcome::Changed) commit();
  draft_.end(outcome == Outcome::Changed);
  if (outcome == Outcome::Changed) expand_inlined_graphs();
  return outcome;
}

Rewriter::Outcome Rewriter::build(const Rule& graph, size_t first_statement_in_effect,
                                  std::span<const Type* const> output_types) {
  const Scoped builds_test(builds_test_, true);
  const Scoped first_statement(first_statement_in_effect_, first_statement_in_effect);
  const Scoped types(output_types_, output_types);
  return apply(graph, {});
}

bool Rewriter::run_statements() {
  for (const Statement& statement : rule_->replacement) {
    if (&statement == rule_->replacement.data() + first_statement_in_effect_) {
      first_draft_in_effect_ = draft_.nodes().size();
      if (builds_test_) evaluator_.random_counts->clear();
    }
    if (!run_statement(statement)) return false;
  }
  return true;
}

Rewriter::Outcome Rewriter::check() {
  span_ = rule_->span;

  for (const Claim& claim : claims_) {
    if (!has(claim.node, kClaimed)) matched_.push_back(claim.node);
    if (graph_[claim.node].role == Node::Role::Output && claim.group == kMainGroup) {
      ++marks_of(graph_.operand(claim.node, 0)).matched_outputs;
    }
    mark(claim.node, kClaimed | (claim.group == kMainGroup ? kOfMainPattern : 0));
  }
  std::ranges::sort(matched_, std::greater(), [&](NodeId node) { return graph_[node].order; });

  if (!settle_types()) return Outcome::Refused;
  if (changes_nothing()) return Outcome::Unchanged;
  if (effects_.follow_edges()) add_carriers_of_control_edges();
  if (!keep_interface_names()) return Outcome::Refused;
  if (draft_.nodes().size() > first_identity_ && changes_nothing()) return Outcome::Unchanged;
  find_dying_nodes();
  const bool removes = std::ranges::any_of(matched_, [&](NodeId node) { return has(node, kDying); });
  if (!removes && redirects_.empty() && std::ranges::none_of(draft_.nodes(), &DraftNode::live)) {
    return Outcome::Unchanged;
  }
  gather_control_edges();
  return (is_checked_ || (check_inputs_and_outputs() && check_shared_work() && check_effects() && check_gates())) &&
                 schedule()
             ? Outcome::Changed
             : Outcome::Refused;
}

void Rewriter::clear() {
  for (const NodeId node : marked_nodes_) marks_[node] = 0;
  for (const ValueId value : marked_values_) value_marks_[value] = {};
  const auto clear_all = [](auto&... lists) { (lists.clear(), ...); };
  clear_all(marked_nodes_, marked_values_, matched_, redirects_, boundaries_, namings_, stateful_drafts_,
            control_edges_.before, control_edges_.after, made_, moved_uses_, released_, copiers_);
  first_stateful_ = last_stateful_ = NodeId::None;
  first_draft_in_effect_ = 0;
}

void Rewriter::mark(NodeId node, uint8_t marks) {
  if (index_of(node) >= marks_.size()) marks_.resize(graph_.node_ids().size());
  if (marks_[node] == 0) marked_nodes_.push_back(node);
  marks_[node] |= marks;
}

Rewriter::ValueMarks& Rewriter::marks_of(ValueId value) {
  if (index_of(value) >= value_marks_.size()) value_marks_.resize(graph_.value_ids().size());
  marked_values_.push_back(value);
  return value_marks_[value];
}

const Redirect* Rewriter::redirect_of(ValueId value) const {
  const uint32_t place = index_of(value) < value_marks_.size() ? value_marks_[value].redirect : 0;
  return place == 0 ? nullptr : &redirects_[place - 1];
}

bool Rewriter::refuse_unknown(const Datum& unknown) {
  if (span_.source != nullptr && evaluator_.last_unknown.source == span_.source &&
      evaluator_.last_unknown.begin >= span_.begin && evaluator_.last_unknown.end <= span_.end) {
    span_ = evaluator_.last_unknown;
  }
  return refuse("{}", unknown.text());
}

bool Rewriter::rebuilds(ValueId old, ValueId value) {
  if (old == value) return true;
  if (old == ValueId::None || value == ValueId::None || !draft_.is_new(value)) return false;
  const DraftNode* node = draft_.node_of(value);
  if (node == nullptr) {
    return graph_[old].storage == Value::Storage::Dense && identical(graph_.constant(old), graph_.constant(value));
  }
  const NodeId producer = graph_[old].producer;
  return has(producer, kClaimed) &&
         index_of(old) - index_of(graph_[producer].results.first) ==
             index_of(value) - index_of(node->view.results.first) &&
         merged(*graph_[old].type, *graph_[value].type) && rebuilds(producer, node->view);
}

bool Rewriter::rebuilds(NodeId old, const NodeView& node) {
  if (&evaluator_.op_of(old) != node.op || graph_[old].results.size() != node.results.size()) return false;
  for (size_t i = 0; i < std::max(graph_[old].operands.size(), node.operands.size()); ++i) {
    const bool present = i < node.operands.size() && !node.operands[i].is_none();
    if (!rebuilds(i < graph_[old].operands.size() ? graph_.operand(old, i) : ValueId::None,
                  present ? node.operands[i].value() : ValueId::None)) {
      return false;
    }
  }
  const Datum before = OpFrame(evaluator_, old).significant_attributes();
  const Datum after = OpFrame(evaluator_, node).significant_attributes();
  if (!node.op->is_boundary()) return equal(evaluator_, before, after).is_true();
  return std::ranges::all_of(after.attributes(), [&](const Attribute& asked) {
    const Datum* had = find_attribute(before.attributes(), asked.name);
    return had != nullptr && equal(evaluator_, *had, asked.value).is_true();
  });
}

// Guarantee 6: a rewrite that rebuilds just what it matched is no change.
bool Rewriter::changes_nothing() {
  const auto restores = [&](const Redirect& redirect) {
    if (redirect.at_boundary == redirect.replacement) return rebuilds(redirect.old, redirect.replacement);
    // The op that would keep an output's name is the one that is there.
    const DraftNode* identity = draft_.node_of(redirect.at_boundary);
    const NodeId producer = graph_[redirect.old].producer;
    return identity != nullptr && producer != NodeId::None && &evaluator_.op_of(producer) == identity->view.op &&
           graph_.operand(producer, 0) == redirect.replacement;
  };
  if (builds_test_ || !std::ranges::all_of(redirects_, restores)) return false;
  // What has no result is not reached through a redirect, so each such node needs its twin.
  size_t twins = 0;
  for (const DraftNode& node : draft_.nodes()) {
    if (!node.live || (!node.view.results.empty() && !node.view.op->is(Trait::Input))) continue;
    if (std::ranges::none_of(matched_, [&](NodeId old) { return rebuilds(old, node.view); })) return false;
    ++twins;
  }
  const auto must_be_rebuilt = [&](NodeId old) { return has(old, kOfMainPattern) && graph_[old].results.empty(); };
  return (twins > 0 || !redirects_.empty()) &&
         twins >= static_cast<size_t>(std::ranges::count_if(matched_, must_be_rebuilt));
}

}  // namespace rw
