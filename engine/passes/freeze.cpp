// `run freeze`: defaults and variables become constants. The adapter knows which variables there are, and their values.

#include "engine/passes/freeze.h"

#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/graph/walk.h"
#include "engine/passes/passes.h"

namespace rw {
namespace {

// A call's last operands are the inputs of each of its functions.
void add_passed(const Graph& graph, UseId use, std::vector<ValueId>& pending) {
  const NodeId call = graph[use].user;
  const size_t from_end = index_of(graph[call].operands.first) + graph[call].operands.size() - index_of(use);
  for (const ScopeId function : graph.scopes_of(call)) {
    const std::vector<NodeId>& inputs = graph[function].inputs;
    if (from_end <= inputs.size()) pending.push_back(graph.boundary_value(inputs[inputs.size() - from_end]));
  }
}

}  // namespace

Handles::Handles(Evaluator& evaluator) : evaluator_(evaluator), graph_(evaluator.graph), calls_(callers_in(graph_)) {}

Handles::Reach Handles::reach_of(ValueId variable) {
  Reach reach;
  absl::flat_hash_set<ValueId> seen;
  const bool is_handle = graph_[variable].type->dtype == DType::Resource;
  for (std::vector<ValueId> pending = {variable}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    if (value != variable) reach.copies.push_back(value);
    for (const UseId use : graph_.uses(value)) {
      const NodeId user = graph_[use].user;
      const Node& node = graph_[user];
      const Op& op = evaluator_.op_of(user);
      if (node.role == Node::Role::Output && is_handle) {
        const size_t place = graph_.place_in_interface(user);
        for (const NodeId call : calls_[node.scope]) {
          if (place < graph_[call].results.size()) pending.push_back(graph_[call].results[place]);
        }
      } else if (is_handle && (op.is(Trait::Calls) || !graph_.function_of(node.op).empty())) {
        add_passed(graph_, use, pending);
      } else if (op.is(Trait::Gate) || (is_handle && op.is(Trait::Identity))) {
        for (size_t i = 0; i < (op.is(Trait::Fork) ? node.results.size() : 1); ++i) pending.push_back(node.results[i]);
      } else if (node.role == Node::Role::Compute &&
                 (is_handle ? !op.is(Trait::Reads) : use == node.operands.first && op.is(Trait::Assigns))) {
        reach.writers.push_back(user);
      }
    }
  }
  return reach;
}

void Handles::store(Driver& driver, ValueId variable, const Reach& reach, const Tensor& value) {
  const Type* elements = graph_.interner.type({value.dtype});
  for (const ValueId copy : graph_[variable].type->dtype == DType::Resource ? reach.copies : std::vector<ValueId>()) {
    if (graph_[copy].type->dtype != DType::Resource && graph_[copy].type->dtype != value.dtype) {
      throw Error(fmt::format("{} stands for variables of two element types", quote(graph_[copy].name)));
    }
    graph_.retype(copy, elements);
  }
  graph_.retype(variable, graph_.interner.type(Type::of(value)));
  evaluator_.reset(0);
  if (!driver.replace({variable, 1}, [&] { return evaluator_.arena.list(std::array{evaluator_.keep(value)}); })) {
    throw Error(fmt::format("{} cannot be frozen: {}", quote(graph_[variable].name), driver.refusal()));
  }
}

void freeze(Driver& driver, Arguments) {
  Graph& graph = driver.evaluator().graph;
  for (const ScopeId scope : graph.scope_ids()) {
    std::vector<NodeId> defaults;
    std::ranges::copy_if(graph[scope].inputs, std::back_inserter(defaults), [&](NodeId input) {
      return graph[graph.boundary_value(input)].storage == Value::Storage::Default;
    });
    graph.take_out_of_interface(defaults);
    for (const NodeId input : defaults) {
      graph.freeze(input);
      driver.count_change();
    }
  }
  if (driver.adapter_pass) driver.adapter_pass("freeze", driver);
}

}  // namespace rw
