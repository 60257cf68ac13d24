// The table of passes, and the short ones.

#include "engine/passes/passes.h"

#include "engine/eval/operators.h"
#include "engine/rewrite/driver.h"

namespace rw {
namespace {

void prune(Driver& driver, Arguments) {
  const Graph& graph = driver.evaluator().graph;
  std::vector<ValueId> unused;
  for (const ValueId value : graph.value_ids()) {
    if (!graph[value].erased && graph[value].use_count == 0) unused.push_back(value);
  }
  driver.erase_if_unused(unused);
}

void freeze(Driver& driver, Arguments) {
  Graph& graph = driver.evaluator().graph;
  for (const ValueId value : graph.value_ids()) {
    if (graph[value].erased || graph[value].storage != Value::Storage::Default) continue;
    graph.freeze(graph[value].producer);
    driver.count_change();
  }
}

// Rules see one form of each op, so the nodes follow when they are stored again.
void raise_opset(Driver& driver, Arguments arguments) {
  Evaluator& evaluator = driver.evaluator();
  Graph& graph = evaluator.graph;
  const int64_t wanted = as_int(evaluator, arguments[0]);
  const int newest = evaluator.conventions.newest_opset;
  const int present = graph[ScopeId{}].opset;
  if (newest == 0) throw Misuse(fmt::format("{} has no opsets", graph.dialect()));
  if (wanted > newest) throw Misuse(fmt::format("the newest opset that this program knows is {}", newest));
  if (wanted < present) throw Misuse(fmt::format("an opset can only be raised, and the model's is {}", present));
  if (wanted == present) return;
  for (const ScopeId scope : graph.scope_ids()) graph.set_opset(scope, static_cast<int>(wanted));
  driver.count_change();
}

constexpr auto kPasses = std::to_array<Pass>({
    {{"fold", "limit?"}, fold},
    {{"cse", ""}, merge_equal_nodes},
    {{"prune", ""}, prune},
    {{"shape", "name shape"}, change_shape, "", true},
    {{"opset", "version"}, raise_opset, "ops/upgrade"},
    {{"freeze", ""}, freeze},
});

}  // namespace

std::span<const Pass> all_passes() { return kPasses; }

}  // namespace rw
