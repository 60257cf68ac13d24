// The table of passes, and the short ones.

#include "engine/passes/passes.h"

#include "dsl/text.h"
#include "engine/eval/operators.h"
#include "engine/graph/walk.h"
#include "engine/ops/op_frame.h"
#include "engine/rewrite/driver.h"

namespace rw {
namespace {

void run_in_adapter(Driver& driver, Arguments arguments) {
  const std::string_view name = as_text(arguments[0]);
  // The graph of a test has no file.
  if (!driver.adapter_pass || driver.adapter_pass(name, driver)) return;
  throw Misuse(fmt::format("{} has no pass {}", driver.evaluator().graph.dialect(), quote(name)));
}

// Converters give all ops of a kind the highest version that any needs.
void lower_versions(Driver& driver, Arguments) {
  Evaluator& evaluator = driver.evaluator();
  Graph& graph = evaluator.graph;
  walk(graph, [&](NodeId node) {
    if (graph[node].role != Node::Role::Compute || !evaluator.op_of(node).is_declared() || graph[node].version <= 1) {
      return;
    }
    evaluator.reset(0);
    OpFrame frame(evaluator, node);
    frame.run_lets();
    // A definition that gives no version, or does not know an option, cannot tell what a higher one is for.
    const bool is_known =
        frame.definition().version &&
        std::ranges::none_of(graph.attributes(node), [](const Attribute& a) { return a.name.starts_with("_unknown"); });
    const Datum needed = is_known ? frame.evaluate(*frame.definition().version) : Datum();
    if (!needed.is(Datum::Kind::Int) || needed.integer >= graph[node].version) return;
    graph.set_version(node, static_cast<uint16_t>(needed.integer));
    driver.count_change();
  });
}

// Rules see one form of each op, so the nodes follow when they are stored again.
void raise_opset(Driver& driver, Arguments arguments) {
  Evaluator& evaluator = driver.evaluator();
  Graph& graph = evaluator.graph;
  const int64_t wanted = as_int(evaluator, arguments[0]);
  const int newest = evaluator.conventions.newest_opset;
  const int present = graph[kMain].opset;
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
    {{"freeze", ""}, freeze, "ops/freeze"},
    {{"adapter", "name"}, run_in_adapter},
    {{"lower_versions", ""}, lower_versions},
    {{"cut", "inputs? outputs?"}, cut},
    {{"join", "model connect?"}, join, "ops/upgrade"},
    {{"fuse", "inputs? outputs op? function? constants? attributes?"}, fuse},
    {{"expose", "names"}, expose},
    {{"rename", "old new"}, rename, "", true},
    {{"reorder", "inputs? outputs?"}, reorder},
});

}  // namespace

std::span<const Pass> all_passes() { return kPasses; }

}  // namespace rw
