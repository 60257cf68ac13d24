#include <doctest/doctest.h>
#include <rewrite/rewrite.h>

namespace rewrite {
namespace {

using Ids = std::vector<Id>;

// y = C(B(A(x))), with the nodes listed backwards.
struct Chain final : Adapter {
  Chain() {
    for (const char* name : {"x", "a", "b", "y"}) graph.values.push_back({name, {DType::F32, Shape{-1, 2}}});
    graph.nodes = {{"C", {2}, {3}}, {"B", {1}, {2}}, {"A", {0}, {1}, {{"k", 2}}}};
    graph.inputs = {0};
    graph.outputs = {3};
  }
  Graph describe() override { return graph; }
  void replay(const Journal& changes) override { journal = changes; }

  Graph graph;
  std::optional<Journal> journal;
};

TEST_CASE("nothing is replayed if nothing fired, and the report says why") {
  Chain chain;
  const Report report = Rules("B(A(x)) => x").apply(chain);
  CHECK_FALSE(chain.journal);
  CHECK(report.rules.at(0).why_not().find("has k=2; name k, or add **attrs") != std::string::npos);
}

TEST_CASE("the reader of a removed node changes its operand") {
  Chain chain;
  Rules("B(x) => x").apply(chain);
  CHECK(chain.journal->removed_nodes == Ids{1});
  CHECK(chain.journal->removed_values == Ids{2});
  CHECK(chain.journal->changed_nodes.at(0).operands == Ids{1});
  CHECK(chain.journal->order == Ids{2, 0});
  CHECK(chain.journal->added_nodes.empty());
}

TEST_CASE("a value whose op is replaced keeps its id, and steps in between leave no trace") {
  Chain chain;
  Rules("B(A(x, k=k)) => D(x, k=k + 1)\nD(x, k=k) => E(x, full([2], 1.5), k=k)").apply(chain);
  const Journal& journal = *chain.journal;
  REQUIRE(journal.added_nodes.size() == 1);
  const Node& made = journal.added_nodes.at(3);
  CHECK((made.op == "E" && made.operands == Ids{0, 4} && made.results == Ids{2}));
  CHECK(made.attributes.at("k").as<int64_t>() == 3);
  CHECK(journal.added_values.at(4).constant->elements<float>() == std::vector<float>{1.5, 1.5});
  CHECK(journal.changed_nodes.empty());
  CHECK(journal.removed_nodes == Ids{1, 2});
  CHECK(journal.order == Ids{3, 0});
}

TEST_CASE("the rules may say how a value gets a second name") {
  Chain chain;
  Rules("def identity(x) = Copy(x)\nC(B(A(x, **_))) => x").apply(chain);
  CHECK(chain.journal->added_nodes.at(3).op == "Copy");
  CHECK(chain.journal->outputs == Ids{3});
}

TEST_CASE("a graph of a built-in dialect gets the standard rules") {
  Chain chain;
  chain.graph.dialect = "onnx";
  chain.graph.opset = 11;
  chain.graph.nodes = {{"Transpose", {0}, {1}}, {"Transpose", {1}, {2}}, {"ReduceSum", {2}, {3}, {{"axes", List{0}}}}};
  Rules::load("std/optimize").apply(chain);
  CHECK(chain.journal->order == Ids{2});
  const Node& sum = chain.journal->changed_nodes.at(2);
  CHECK(sum.operands == Ids{0});
  CHECK(sum.attributes.at("axes").as<List>().size() == 1);
  CHECK(chain.journal->added_values.empty());
}

TEST_CASE("a wrong description is an error") {
  const auto message = [](auto spoil) {
    Chain chain;
    spoil(chain.graph);
    try {
      Rules("").apply(chain);
    } catch (const Error& error) {
      return error.message();
    }
    return std::string();
  };
  const std::string start = "in the program's graph: ";
  CHECK(message([](Graph& graph) { graph.nodes[0].operands = {9}; }) == start + "there is no value 9, of 4");
  CHECK(message([](Graph& graph) { graph.nodes[2].operands = {3}; }) == start + "C \"y\" lies on a cycle");
  CHECK(message([](Graph& graph) { graph.inputs = {1}; }) == start + "the value \"a\" comes from two places");
  CHECK(message([](Graph& graph) { graph.dialect = "mine"; }) == "unknown dialect `mine`");
}

}  // namespace
}  // namespace rewrite
