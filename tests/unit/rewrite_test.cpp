// Rewrites on the kinds of graph that only some formats have.

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <random>
#include <thread>

#include "tests/unit/toy.h"

namespace rw {
namespace {

std::string refusal(const Report& report) { return report.rules[0].refused.value_or(Miss()).reason; }

TEST_CASE("nested graphs") {
  toy::Model model;
  model.input("x");
  model.add("a", "A", "x");
  model.add("b", "B", "a");
  model.region("r", [&] {
    model.add("inner", "Minus", "b a");
    model.output("inner");
  });
  model.output("r");

  SUBCASE("a capture is redirected") {
    model.apply("B(v) => v");
    CHECK(model.listing() == "a=A(x) r=Region(){inner=Minus(a,a)}");
  }
  SUBCASE("a capture is a use") {
    CHECK(refusal(model.apply("B(A(v)) => Plus(v, v)")).find("also read by Minus") != std::string::npos);
  }
  SUBCASE("rules apply inside, and what the body no longer reads goes") {
    model.apply("Minus(_, v) => Plus(v, v)");
    CHECK(model.listing() == "a=A(x) r=Region(){inner=Plus(a,a)}");
  }
  SUBCASE("a body keeps its output when that becomes an outer value") {
    model.apply("Minus(_, v) => v");
    CHECK(model.listing() == "a=A(x) r=Region(){inner=Same(a)}");
  }
  SUBCASE("a pattern does not reach across the boundary") {
    CHECK(model.apply("Minus(B(v), _) => v").rules[0].count == 0);
  }
  SUBCASE("a body goes with its node, and releases what it captured") {
    model.apply("Region(**_) => Two(graph.inputs[0])");
    CHECK(model.graph.op_count() == 1);
  }
  SUBCASE("the model's boundary is not a body's") {
    CHECK(model.apply("rule r [once]: Output(v) => Output(A(v))").rules[0].count == 1);
  }
  SUBCASE("a cycle through a capture is refused") {
    CHECK(refusal(model.apply("B(v) => A(graph.outputs[0])")).find("cycle") != std::string::npos);
  }
}

TEST_CASE("control edges move to the replacement") {
  toy::Model model;
  model.input("x");
  const NodeId first = model.add("first", "Two", "x");
  const NodeId a = model.add("a", "A", "x");
  model.add("b", "B", "a");
  const NodeId last = model.add("last", "Minus", "x x");
  model.graph.add_control_edge(first, a);
  model.graph.add_control_edge(a, last);
  model.graph.expose_unused_results(model.scope);

  SUBCASE("to a new node") {
    model.apply("A(v) => Plus(v, v)");
    CHECK(model.listing() == "first=Two(x) a=Plus(x,x) b=B(a) last=Minus(x,x)");
    CHECK(model.awaited_by("a") == "first");
    CHECK(model.awaited_by("last").find('a') != std::string::npos);
  }
  SUBCASE("to the users, where there is none") {
    model.apply("A(v) => v");
    CHECK(model.listing() == "first=Two(x) b=B(x) last=Minus(x,x)");
    CHECK(model.awaited_by("b") == "first");
    CHECK(model.awaited_by("last") == "first");
  }
}

TEST_CASE("where a format declares no outputs, what nothing uses keeps its name") {
  toy::Model model;
  model.input("x");
  model.add("a", "A", "x");
  model.add("b", "B", "a");
  model.graph.expose_unused_results(model.scope);
  model.apply("B(v) => v");
  CHECK(model.listing() == "b=A(x)");
}

TEST_CASE("a loop in the graph") {
  toy::Model model;
  model.graph.has_loops = true;
  model.input("x");
  model.add("merged", "Plus", "x next");
  model.add("a", "A", "merged");
  model.add("next", "B", "a");
  model.output("merged");

  SUBCASE("is rewritten inside") {
    model.apply("B(A(v)) => Minus(v, v)");
    CHECK(model.listing() == "merged=Plus(x,next) next=Minus(merged,merged)");
  }
  SUBCASE("ends a recursive pattern") {
    CHECK(model.apply("pattern round(v) = A(round(v)) | B(round(v)) | Plus(round(v), _) | Two(v)\nB(round(v)) => v")
              .rules[0]
              .count == 0);
  }
}

TEST_CASE("two readings of state are not merged across a write") {
  toy::Model model;
  model.input("x");
  model.add("first", "Load", "x");
  model.add("", "Store", "first");
  model.add("second", "Load", "x");
  model.add("d", "Minus", "first second");
  model.output("d");
  CHECK(model.apply("Minus(a := Load(v), Load(v)) => Plus(Load(v), v)").rules[0].count == 0);
  CHECK(model.apply("rule r { match {\na = Load(v)\nb = Load(v)\n} replace { b = a } }").rules[0].count == 0);
  CHECK(model.listing() == "first=Load(x) =Store(first) second=Load(x) d=Minus(first,second)");
}

TEST_CASE("a ladder of diamonds has no false cycle, and a deep graph needs no deep stack") {
  constexpr int kRungs = 100'000;
  toy::Model model;
  model.input("v0");
  for (int i = 0; i < kRungs; ++i) {
    model.add(fmt::format("s{}", i), "Same", fmt::format("v{}", i));
    model.add(fmt::format("a{}", i), "A", fmt::format("s{}", i));
    model.add(fmt::format("v{}", i + 1), "Minus", fmt::format("s{0} a{0}", i));
  }
  model.output(fmt::format("v{}", kRungs));
  SUBCASE("each rung is rewritten") {
    CHECK(model.apply("Same(v) => v", /*validates=*/false).nodes_after == 2 * kRungs);
  }
  SUBCASE("one match spans all") {
    const std::string rules =
        "pattern down(v) = Minus(Same(down(v)), _) | (v := Input())\nrule r [once]: Output(down(v)) => Output(v, "
        "name=\"y\")";
    CHECK(model.apply(rules, /*validates=*/false).nodes_after == 1);
  }
  validate(model.graph);
}

TEST_CASE("compiled rules serve several threads, and a second run changes nothing") {
  const std::array<RuleSource, 1> sources = {
      {{RuleSource::Kind::Text, "A(A(v)) => v\nMinus(v, B(w)) => Plus(w, v)\nPlus(v, v) => B(v)\nB(B(v)) => A(v)"}}};
  const Rules rules("toy", sources, toy::library());
  std::atomic<size_t> fired = 0;
  const auto work = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int round = 0; round < 300; ++round) {
      toy::Model model;
      model.input("v0");
      for (unsigned i = 1; i < 30; ++i) {
        const auto earlier = [&] { return fmt::format("v{} ", i - 1 - random() % std::min(i, 2U)); };
        const size_t op = random() % 4;
        model.add(fmt::format("v{}", i), std::array{"A", "B", "Plus", "Minus"}[op],
                  op < 2 ? earlier() : earlier() + earlier());
      }
      model.graph.expose_unused_results(model.scope);
      for (const RuleReport& rule : rules.apply(model.graph, {.validates = true}).rules) fired += rule.count;
      for (const RuleReport& rule : rules.apply(model.graph).rules) CHECK(rule.count == 0);
    }
  };
  {
    const std::jthread other(work, 1);
    work(2);
  }
  CHECK(fired > 600);
}

}  // namespace
}  // namespace rw
