#include "tests/unit/toy.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/tensor/elements.h"

namespace rw::toy {
namespace {

constexpr std::string_view kOps = R"(
dialect toy
def identity(x) = Same(x)
op Same(x) [identity, layout] -> x = x
op A(x) -> x
op B(x, k: int = 0) -> x
op Plus(a: b, b: a) [commutative, elementwise] -> a = a + b
op Minus(a: b, b: a) [elementwise] -> a = a - b
op Join(*xs) -> xs[0]
op Two(x) -> [x, x]
op Region(body: graph) -> body.outputs
op Draw(x) [random] -> x
op Load(x) [reads] -> x
op Store(x) [writes] -> []
)";

std::vector<std::string> words(const std::string& text) { return absl::StrSplit(text, ' ', absl::SkipEmpty()); }

}  // namespace

const StandardLibrary& library() {
  static constexpr std::array<StandardLibrary::File, 1> kFiles = {{{"toy", "ops", kOps}}};
  static constexpr std::array<std::string_view, 1> kDialects = {"toy"};
  static const StandardLibrary kLibrary{kFiles, kDialects};
  return kLibrary;
}

ValueId Model::value(const std::string& name) {
  const auto [found, is_new] = values_.try_emplace(name);
  const Type* type = graph.interner.type({.dtype = DType::F32, .ranked = true, .shape = {2}});
  if (is_new) found->second = graph.add_value(scope, type, found->first);
  return found->second;
}

void Model::constant(const std::string& name, double number) {
  graph.set_constant(value(name), tensor_of<double>(DType::F32, {2}, {number, number}));
}

NodeId Model::add(const std::string& results, const std::string& op, const std::string& operands,
                  const std::vector<Attribute>& attributes) {
  Node node{.op = graph.interner.op(op), .attributes = graph.interner.attributes(attributes), .scope = scope};
  for (const std::string& name : words(results)) {
    const ValueId result = value(name);
    if (node.results.count++ == 0) node.results.first = result;
  }
  std::vector<ValueId> read;
  for (const std::string& name : words(operands)) read.push_back(value(name));
  return graph.add_node(node, read);
}

NodeId Model::region(const std::string& result, const std::function<void()>& fill) {
  const ScopeId outer = std::exchange(scope, graph.add_scope(Scope::Kind::Nested));
  fill();
  return add(result, "Region", "", {{"body", Datum::of(std::exchange(scope, outer))}});
}

Report Model::apply(const std::string& rules, bool validates) {
  validate(graph);
  const std::array<RuleSource, 1> sources = {{{RuleSource::Kind::Text, rules}}};
  return Rules("toy", sources, library()).apply(graph, {.validates = validates});
}

std::string Model::listing(ScopeId id) const {
  std::vector<std::string> lines;
  for (const NodeId node : graph.nodes(id)) {
    if (graph[node].role != Node::Role::Compute) continue;
    std::vector<std::string_view> results;
    std::vector<std::string_view> operands;
    for (const ValueId result : graph[node].results) results.push_back(graph[result].name);
    for (const UseId use : graph[node].operands) operands.push_back(graph[graph[use].value].name);
    lines.push_back(fmt::format("{}={}({})", fmt::join(results, ","), graph.op_name(node), fmt::join(operands, ",")));
    for (const ScopeId nested : graph.scopes_of(node)) lines.back() += "{" + listing(nested) + "}";
  }
  return fmt::format("{}", fmt::join(lines, " "));
}

std::string Model::awaited_by(const std::string& name) const {
  std::vector<std::string_view> names;
  for (const NodeId node : graph.node_ids()) {
    if (!graph[node].has_control_edges || graph.node_name(node) != name) continue;
    for (const NodeId earlier : graph.control_edges(node).before) names.push_back(graph.node_name(earlier));
  }
  return fmt::format("{}", fmt::join(names, " "));
}

}  // namespace rw::toy
