// What takes another path on a large graph must give the same results there.

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "dsl/source.h"
#include "engine/graph/names.h"
#include "tests/unit/toy.h"

namespace rw {
namespace {

std::string name(std::string_view stem, int number) { return fmt::format("{}{}", stem, number); }

size_t count(const Report& report, std::string_view rule) {
  return std::ranges::find(report.rules, rule, &RuleReport::name)->count;
}

TEST_CASE("inputs and outputs know their places through all edits") {
  toy::Model model;
  Graph& graph = model.graph;
  for (int i = 0; i < 6; ++i) model.input(name("x", i));
  const std::vector<NodeId> old = graph[model.scope].inputs;
  std::vector<ValueId> released;
  graph.put_first(std::array{old[4], old[2], old[4]});
  graph.erase_node(old[0], released);
  model.input("heir");
  const NodeId heir = graph[model.scope].inputs.back();
  graph.take_place_of(old[2]);
  graph.erase_node(old[2], released);
  graph.move_in_interface(old[5], 0);
  graph.take_out_of_interface(std::array{old[1]});
  graph.erase_node(old[1], released);
  CHECK(graph[model.scope].inputs == std::vector{old[5], old[4], heir, old[3]});
  CHECK(graph.place_in_interface(heir) == 2);
  CHECK_NOTHROW(validate(graph));
}

TEST_CASE("control edges go with their nodes, in any order") {
  toy::Model model;
  std::vector<NodeId> nodes;
  nodes.reserve(6);
  for (int i = 0; i < 6; ++i) nodes.push_back(model.add("", "Store", ""));
  for (int i = 1; i < 9; ++i) {
    model.graph.add_control_edge(nodes[0], nodes[1 + i % 4]);
    model.graph.add_control_edge(nodes[1 + i % 4], nodes[5]);
  }
  std::vector<ValueId> released;
  for (const int i : {2, 1, 4}) model.graph.erase_node(nodes[i], released);
  CHECK(model.graph.control_edges(nodes[0]).after == std::vector{nodes[3]});
  CHECK(model.graph.control_edges(nodes[5]).before == std::vector{nodes[3]});
}

TEST_CASE("a name that many values have, lose and get back") {
  toy::Model model;
  Names names(model.graph);
  const std::array values = {model.value("a"), model.value("b"), model.value("c")};
  CHECK(names.find("same").empty());
  for (const int i : {2, 0, 1, 0}) names.rename(values[i], "same");
  names.rename(values[2], "other");
  CHECK(names.find("same", 1) == absl::InlinedVector<ValueId, 1>{values[1]});
  names.rename(values[2], "same");
  CHECK(std::ranges::equal(names.find("same"), values));
}

TEST_CASE("a long chain of identities is constant only while it starts at a constant") {
  toy::Model model;
  model.input("x");
  model.constant("k", 3);
  model.add("s0", "Same", "k");
  for (int i = 1; i <= 60; ++i) model.add(name("s", i), "Same", name("s", i - 1));
  model.add("y", "Plus", "x s60");
  model.output("y");
  const Report report = model.apply(R"(
    rule seen: Plus(x, k: const) => Minus(x, k)
    stage
    rule broken: s := Same(_: const) => A(graph.inputs[0]) where s.name == "s30"
    stage
    rule stale: Minus(x, k: const) => x)");
  CHECK(count(report, "seen") == 1);
  CHECK(count(report, "broken") == 1);
  CHECK(count(report, "stale") == 0);
}

TEST_CASE("further roots are found among many readers, also those that rewrites bring") {
  toy::Model model;
  model.input("x");
  for (int i = 0; i < 40; ++i) {
    model.add(name("a", i), "A", "x");
    model.add(name("l", i), "Join", "x");
    model.add(name("y", i), "Minus", fmt::format("a{0} l{0}", i));
    model.output(name("y", i));
  }
  const Report report = model.apply(R"(
    rule pair {
      match {
        a = A(x)
        b = B(x)
      }
      replace { a, b = Two(x) }
    }
    rule late: Join(x) => B(x))");
  CHECK(count(report, "pair") == 40);
}

TEST_CASE("further roots are found through equal constants in a large graph") {
  toy::Model model;
  model.input("v0");
  for (int i = 0; i < 300; ++i) {
    model.constant(name("k", i), i % 290);
    model.add(name("c", i), "Same", name("k", i));
    model.add(name("v", i + 1), i < 290 ? "Plus" : "Minus", fmt::format("v{0} c{0}", i));
  }
  model.output("v300");
  const Report report = model.apply(R"(
    rule pair {
      match {
        a = Minus(x, k: const)
        b = Plus(y, k)
      }
      replace {
        a = A(x)
        b = B(y)
      }
    })");
  CHECK(count(report, "pair") == 10);
}

TEST_CASE("roots that share one constant with all others pair up") {
  toy::Model model;
  model.input("v0");
  model.constant("k", 1);
  for (int i = 0; i < 600; ++i) model.add(name("v", i + 1), i < 200 ? "Plus" : "Minus", fmt::format("v{} k", i));
  model.output("v600");
  const Report report = model.apply(R"(
    rule pair {
      match {
        a = Minus(x, k: const)
        b = Plus(y, k)
      }
      replace { a, b = [A(x), B(y)] }
    })");
  CHECK(count(report, "pair") == 200);
}

TEST_CASE("a chain of identities goes whole, though each link has readers") {
  toy::Model model;
  model.input("s0");
  std::string all;
  for (int i = 1; i <= 100; ++i) {
    model.add(name("s", i), "Same", name("s", i - 1));
    all += " " + name("s", i);
  }
  model.add("y", "Join", all);
  model.output("y");
  CHECK(count(model.apply("rule drop: Same(x) => x"), "drop") == 100);
  CHECK(model.graph[model.value("s0")].use_count == 100);
}

TEST_CASE("an op with many results stays until the last of them is unused") {
  toy::Model model;
  model.input("x");
  std::string all;
  for (int i = 0; i < 40; ++i) all += " " + name("r", i);
  model.add(all, "custom.Many", "x");
  for (int i = 0; i < 40; ++i) {
    model.add(name("y", i), i == 7 ? "B" : "A", name("r", i));
    model.output(name("y", i));
  }
  model.apply("rule first: A(v) => A(graph.inputs[0]) where v not in graph.inputs");
  CHECK(model.graph.op_count() == 41);
  model.apply("rule last: B(v) => A(graph.inputs[0])");
  CHECK(model.graph.op_count() == 40);
}

TEST_CASE("a call has the effects of all that it reaches, through a cycle of calls too") {
  for (const bool stores : {false, true}) {
    toy::Model model;
    const auto calls = [&](int from, uint32_t to) {
      model.add(name("y", from), "Region", "", {{"body", Datum::of(ScopeId{to})}});
    };
    for (int i = 1; i <= 3; ++i) model.graph.add_scope(Scope::Kind::Function);
    for (int i = 1; i <= 3; ++i) {
      model.scope = static_cast<ScopeId>(i);
      if (stores && i == 1) model.add("", "Store", "");
      calls(i, i % 3 + 1);
      model.output(name("y", i));
    }
    model.scope = {};
    calls(4, 1);
    calls(5, 2);
    model.apply("run prune");
    CHECK(model.graph[model.value("y4")].erased == !stores);
    CHECK(model.graph[model.value("y5")].erased == !stores);
  }
}

TEST_CASE("many dimensions broadcast to the same symbol each time") {
  Symbols symbols;
  std::vector<int64_t> dimensions(200);
  std::ranges::generate(dimensions, [&] { return symbols.fresh(); });
  const auto all = [&] {
    int64_t result = dimensions[0];
    for (const int64_t dimension : dimensions) result = symbols.broadcast(result, dimension);
    return result;
  };
  const int64_t first = all();
  CHECK(all() == first);
}

TEST_CASE("lines are numbered alike in a long file, whatever ends them") {
  for (const std::string_view end : {"\n", "\r\n", "\r"}) {
    Source source;
    for (int i = 0; i < 9000; ++i) source.text.append("a").append(end);
    source.count_lines();
    for (uint32_t line = 0; line < 9000; line += 13) {
      const auto place = static_cast<uint32_t>(line * (end.size() + 1));
      REQUIRE(Span{&source, place, place + 1}.location().line == line + 1);
    }
  }
}

}  // namespace
}  // namespace rw
