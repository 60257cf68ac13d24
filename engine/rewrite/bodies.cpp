// The nested graphs of a replacement: copying them, giving them other outputs, and inlining them.

#include "dsl/error.h"
#include "engine/rewrite/inference.h"
#include "engine/rewrite/rewriter.h"

namespace rw {

// A graph moves to its new node if its old one goes, and is copied otherwise. Copies are made before the rewrite's own
// nodes, so that their captures are redirected like any others.
void Rewriter::allot_bodies() {
  absl::InlinedVector<ScopeId, 2> moved;
  const auto allot = [&](const Datum& datum) {
    const ScopeId source = datum.scope();
    DraftBody* drafted = datum.size == 0 ? nullptr : &draft_.bodies()[datum.size - 1];
    ScopeId target = source;
    if (source == ScopeId::None) {
      target = graph_.add_scope(Scope::Kind::Nested);
      graph_.set_opset(target, graph_[evaluator_.scope].opset);
    } else if (has(graph_[source].owner, kDying) && std::ranges::find(moved, source) == moved.end()) {
      moved.push_back(source);
    } else if (drafted != nullptr || graph_[source].kind == Scope::Kind::Nested) {
      target = (drafted == nullptr ? Copier(graph_).copy_scope(source) : copiers_[datum.size - 1].copy_scope(source));
    }
    if (drafted != nullptr) drafted->target = target;
    return target;
  };
  for (size_t i = 0; i < draft_.bodies().size(); ++i) copiers_.emplace_back(graph_);
  for (DraftNode& node : draft_.nodes()) {
    if (!node.live || (draft_.bodies().empty() && scopes_of(node).empty())) continue;
    node.view.attributes = with_scopes(evaluator_.arena, Datum::of(node.view.attributes), allot).attributes();
  }
}

// What stands for a value inside a drafted graph, which may be a copy of the one that the rule read.
ValueId Rewriter::inside(Home home, ValueId value) {
  for (Home outer = home; outer != kOutside; outer = draft_.around(outer)) {
    const auto& copies = copiers_[outer - 1].copies;
    if (const auto copy = copies.find(value); copy != copies.end()) return copy->second;
  }
  const ScopeId scope = home == kOutside ? evaluator_.scope : draft_.bodies()[home - 1].target;
  if (home == kOutside || graph_[scope].kind == Scope::Kind::Nested || !graph_[value].is_constant() ||
      graph_[value].scope == scope) {
    return value;
  }
  return graph_.copy_value(value, scope);
}

void Rewriter::fill_bodies() {
  for (Home home = 1; home <= draft_.bodies().size(); ++home) {
    const DraftBody& body = draft_.bodies()[home - 1];
    if (body.target == ScopeId::None) continue;
    for (const Datum& input : body.source == ScopeId::None ? body.inputs : std::span<const Datum>()) {
      graph_.set_scope(input.value(), body.target);
      graph_.add_boundary(Node::Role::Input, body.target, input.value());
    }
    for (DraftNode& node : draft_.nodes()) {
      if (!node.live || node.home != home) continue;
      for (const ValueId result : node.view.results) graph_.set_scope(result, body.target);
      made_.push_back(add_node(node, body.target, NodeId::None));
    }
    const std::vector<NodeId> old_outputs = graph_[body.target].outputs;
    for (const Datum& output : body.outputs) {
      graph_.add_boundary(Node::Role::Output, body.target, inside(home, output.value()));
    }
    graph_.take_out_of_interface(old_outputs);
    for (const NodeId output : old_outputs) graph_.erase_node(output, released_);
  }
}

// Until now one node has stood for each inlined graph, so that the guarantees could be checked on it.
void Rewriter::expand_inlined_graphs() {
  const auto is_inlined = [&](NodeId node) { return !graph_[node].erased && evaluator_.op_of(node).is(Trait::Inline); };
  if (std::ranges::none_of(made_, is_inlined)) return;
  std::vector<NodeId> made = made_;
  std::vector<UseId> moved_uses = moved_uses_;
  std::vector<ValueId> released = released_;
  const Scoped already_checked(is_checked_, true);
  const Scoped not_a_test(builds_test_, false);
  for (const NodeId node : std::vector(made)) {
    if (!is_inlined(node)) continue;
    const Scoped its_scope(evaluator_.scope, graph_[node].scope);
    const ScopeId body = graph_.scopes_of(node)[0];
    Copier copier(graph_);
    copier.renews_symbols = graph_[body].kind == Scope::Kind::Function;
    for (size_t i = 0; i < graph_[body].inputs.size(); ++i) {
      copier.copies[graph_.boundary_value(graph_[body].inputs[i])] = graph_.operand(node, i);
    }
    const auto first_copy = static_cast<ValueId>(graph_.value_ids().size());
    copier.copy_nodes(body, evaluator_.scope, node);
    const Datum outputs = evaluator_.arena.list_of(graph_[body].outputs, [&](NodeId output) {
      return Datum::of(copier.counterpart(graph_.boundary_value(output), evaluator_.scope));
    });
    const IdRange<ValueId> copies{first_copy, static_cast<uint32_t>(graph_.value_ids().size() - index_of(first_copy))};
    for (size_t i = 0; i < outputs.size; ++i) {
      pass_on_declaration(evaluator_, graph_[node].results[i], outputs.items[i].value());
      graph_.set_type(graph_[node].results[i], graph_[outputs.items[i].value()].type);
    }
    if (replace(graph_[node].results, [&] { return outputs; }) != Outcome::Changed) {
      throw Error(rule_span_, fmt::format("the graph cannot be inlined: {}", refusal_.reason));
    }
    for (const ValueId copy : copies) {
      if (graph_[copy].erased || graph_[copy].name.empty() || graph_.is_interface(copy)) continue;
      evaluator_.names.rename(copy, graph_[copy].name);
      if (evaluator_.names.find(graph_[copy].name, 2).size() > 1) evaluator_.names.name_later(copy, graph_[copy].name);
    }
    for (const std::vector<NodeId>* nodes : {&copier.made, &made_}) std::ranges::copy(*nodes, std::back_inserter(made));
    std::ranges::copy(moved_uses_, std::back_inserter(moved_uses));
    std::ranges::copy(released_, std::back_inserter(released));
  }
  std::tie(made_, moved_uses_, released_) = std::tie(made, moved_uses, released);
}

}  // namespace rw
