#include <doctest/doctest.h>

#include <random>

#include "tests/unit/toy.h"

namespace rw {
namespace {

TEST_CASE("order labels follow the list, however often one place is split") {
  toy::Model model;
  std::vector<NodeId> nodes = {model.add("", "Store", ""), model.add("", "Store", "")};
  std::mt19937 random(1);
  for (int i = 0; i < 20'000; ++i) {
    const NodeId before = i % 3 == 0 ? nodes[1] : i % 3 == 1 ? nodes.back() : nodes[random() % nodes.size()];
    nodes.push_back(model.graph.add_node({.op = model.graph[before].op, .scope = model.scope}, {}, before));
  }
  CHECK_NOTHROW(validate(model.graph));
}

TEST_CASE("redirects happen at once, so two values can swap") {
  toy::Model model;
  model.input("x");
  model.input("y");
  model.add("d", "Minus", "x y");
  const ValueId x = model.value("x");
  const ValueId y = model.value("y");
  std::vector<UseId> moved;
  model.graph.redirect(std::array<Redirect, 2>{{{x, y, y}, {y, x, x}}}, NodeId::None, moved);
  CHECK(model.listing() == "d=Minus(y,x)");
  CHECK(moved.size() == 2);
}

TEST_CASE("a refused rewrite is no change, and a snapshot takes back one that was made") {
  toy::Model model;
  model.input("x");
  model.add("a", "A", "x");
  model.output("a");
  model.graph.finish_loading();
  const GraphState before = model.graph.snapshot();

  model.apply("a := A(v) => B(graph.outputs[0], k=[1, 2][v.rank + 5])");
  CHECK_FALSE(model.graph.changed());

  model.apply("A(v) => B(v)");
  CHECK(model.listing() == "a=B(x)");
  model.graph.restore(before);
  CHECK(model.listing() == "a=A(x)");
  CHECK_NOTHROW(validate(model.graph));
}

TEST_CASE("a broken graph is noticed") {
  toy::Model model;
  model.add("a", "A", "b");
  model.add("b", "B", "a");
  CHECK_THROWS_AS(validate(model.graph), std::logic_error);
}

}  // namespace
}  // namespace rw
