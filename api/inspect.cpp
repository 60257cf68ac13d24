// What only looks at a model.
#include <fmt/format.h>

#include "api/state.h"
#include "dsl/text.h"
#include "engine/graph/exchange.h"
#include "engine/rules.h"
#include "engine/summary.h"
#include "engine/text/notation.h"

namespace rewrite {
namespace {

// A pattern sees a constant through identity ops, so what it binds holds that constant.
Match plain(const rw::Graph& graph, const rw::Match& found, const rw::Owner& owner) {
  const bool is_node = found.node != rw::NodeId::None;
  Match match{std::string(is_node ? graph.op_name(found.node) : ""),
              std::string(is_node ? graph.node_name(found.node) : graph[found.root.value()].name),
              rw::describe_root(graph, found.root)};
  for (const rw::Match::Binding& binding : found.bindings) {
    Data data = exported(graph, binding.value, owner);
    if (binding.constant != nullptr) std::get<Value>(data).constant = exported(*binding.constant, owner);
    match.bindings.push_back({std::string(binding.name), std::move(data), notation(graph, binding.value)});
  }
  return match;
}

void search(Model::State& state, std::string_view pattern, const OnProgress& on_progress,
            const std::function<void(const rw::Graph&, const rw::Match&)>& found) {
  const Model::State::Turn model(state);
  const rw::Query query(model->graph.dialect(), std::string(pattern), rw::standard_library());
  query.find(model->graph, [&](const rw::Match& match) { found(model->graph, match); }, on_progress);
}

}  // namespace

const Data& Match::operator[](std::string_view variable) const {
  std::vector<std::string> names;
  for (const Binding& binding : bindings) {
    if (binding.name == variable) return binding.data;
    names.push_back(binding.name);
  }
  throw Error(fmt::format("the pattern has no variable `{}`", rw::printable(variable)),
              rw::suggestion_or_list(variable, names, "variables"));
}

std::vector<Match> Model::find(std::string_view pattern, const OnProgress& on_progress) const {
  std::vector<Match> matches;
  search(*state_, pattern, on_progress, [&](const rw::Graph& graph, const rw::Match& match) {
    matches.push_back(plain(graph, match, state_->contents));
  });
  return matches;
}

size_t Model::count(std::string_view pattern, const OnProgress& on_progress) const {
  size_t count = 0;
  search(*state_, pattern, on_progress, [&](const rw::Graph&, const rw::Match&) { ++count; });
  return count;
}

void Model::print(const std::function<void(std::string_view)>& write, const PrintOptions& options) const {
  rw::print(State::Turn(*state_)->graph, rw::standard_library(), options, write);
}

Info Model::info(const std::vector<std::string>& targets) const {
  const State::Turn model(*state_);
  rw::Graph& graph = model->graph;
  const auto is_untyped = [&](rw::NodeId output) { return !graph[graph.boundary_value(output)].type->ranked; };
  if (graph.is_open || !targets.empty() || std::ranges::any_of(graph[rw::ScopeId{}].outputs, is_untyped)) {
    infer_types(graph, rw::standard_library());
  }
  const rw::Summary summary = summarize(graph, targets);
  Info info{.ops = {summary.ops.begin(), summary.ops.end()},
            .op_count = summary.op_count,
            .graph_count = graph.scope_ids().size(),
            .constant_count = summary.constant_count,
            .constant_bytes = summary.constant_bytes,
            .details = model->provenance->details()};
  if (std::string note = rw::note_on_name(*model); !note.empty()) info.details.emplace_back("note", std::move(note));
  for (const rw::ValueId input : summary.inputs) info.inputs.push_back(exported(graph, input, state_->contents));
  for (const rw::ValueId output : summary.outputs) info.outputs.push_back(exported(graph, output, state_->contents));
  return info;
}

}  // namespace rewrite
