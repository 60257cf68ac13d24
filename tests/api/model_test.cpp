#include <doctest/doctest.h>
#include <rewrite/rewrite.h>

#include <fstream>
#include <sstream>
#include <thread>

namespace rewrite {
namespace {

std::string contents(const std::string& example) {
  std::ostringstream bytes;
  bytes << std::ifstream(EXAMPLES + example).rdbuf();
  return bytes.str();
}

std::string text_of(const Model& model) {
  std::string text;
  model.print([&](std::string_view piece) { text += piece; });
  return text;
}

TEST_CASE("a model from memory is the model from its file") {
  for (const std::string name : {"model.tflite", "model.onnx", "model.pb", "graph.json"}) {
    CAPTURE(name);
    Model loaded = Model::load(EXAMPLES + name);
    Model given = Model::from_bytes(contents(name));
    CHECK(given.to_bytes() == contents(name));
    CHECK(text_of(given) == text_of(loaded));
    CHECK(given.to_bytes() == contents(name));
  }
}

TEST_CASE("an error carries its span") {
  try {
    const Rules rules("dialect tflite\nrule r: SQAURE(x) => x");
    FAIL("it compiled");
  } catch (const Error& error) {
    CHECK(error.message() == "tflite has no op `SQAURE`");
    CHECK(error.hint() == "did you mean `SQUARE`?");
    CHECK(error.location()->str() == "<rules>:2:9");
    CHECK(error.location()->end_column == 15);
  }
}

TEST_CASE("an array outlives its model") {
  const Array weights = [] {
    const Model model = Model::from_bytes(contents("graph.json"));
    return *model.find("Scale(x, k: const)").at(0)["k"].as<Value>().constant;
  }();
  CHECK(weights.elements<float>() == std::vector<float>{0.5, 3});
  CHECK_THROWS_WITH(weights.elements<double>(), "error: the array holds f32, not f64");
  CHECK_THROWS_WITH(Array({3}, std::vector<float>{1}), "error: an array of f32[3] has 12 bytes, not 4");
}

TEST_CASE("what throws leaves the model as it was, whether or not that had changed") {
  RuleOptions options;
  options.functions["fails"] = [](const List&) -> Data { throw std::domain_error("no"); };
  const Rules failing("extern def fails(x)\nSQUARE(x) => MUL(x, x)\nstage\nMUL(a, b) => ADD(a, b) where fails(a)",
                      options);
  Model model = Model::from_bytes(contents("model.tflite"));
  CHECK_THROWS_AS(failing.apply(model), std::domain_error);
  CHECK(model.to_bytes() == contents("model.tflite"));

  Rules(R"(run rename("PartitionedCall:0", "other"))").apply(model);
  const std::string renamed = model.to_bytes();
  CHECK_THROWS_AS(failing.apply(model), std::domain_error);
  CHECK(model.to_bytes() == renamed);
  CHECK(Rules("SQUARE(x) => MUL(x, x)").apply(model).count("e1") == 1);
}

TEST_CASE("work can be cancelled") {
  Model model = Model::from_bytes(contents("model.onnx"));
  const OnProgress stop = [](const Progress&) { return false; };
  ApplyOptions options;
  options.on_progress = stop;
  CHECK_THROWS_AS(Rules::load("std/optimize").apply(model, options), Cancelled);
  CHECK_THROWS_AS(model.find("$f(*xs)", stop), Cancelled);
  CHECK_THROWS_AS(model.to_bytes(stop), Cancelled);
  CHECK(model.to_bytes() == contents("model.onnx"));
}

TEST_CASE("a function cannot use the model that it was called for") {
  Model model = Model::from_bytes(contents("model.tflite"));
  RuleOptions options;
  options.functions["peeks"] = [&](const List&) -> Data { return model.count("SQUARE(x)") > 0; };
  CHECK_THROWS_WITH(Rules("extern def peeks(x)\nSQUARE(x) => x where peeks(x)", options).apply(model),
                    "error: a function or a callback cannot use the model that it was called for");
}

TEST_CASE("one set of rules serves many threads") {
  const std::array<std::string, 3> names = {"model.tflite", "model.onnx", "model.pb"};
  const auto optimized = [&](const Rules& rules, size_t index) {
    Model model = Model::from_bytes(contents(names[index % names.size()]));
    rules.apply(model);
    return model.to_bytes();
  };
  const Rules shared = Rules::load("std/optimize");
  const Model common = Model::from_bytes(contents("model.onnx"));
  std::array<std::string, 12> results;
  std::array<std::string, 12> texts;
  std::vector<std::thread> threads;
  for (size_t i = 0; i < results.size(); ++i) {
    threads.emplace_back([&, i] {
      results[i] = optimized(shared, i);
      texts[i] = text_of(common);
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (size_t i = 0; i < results.size(); ++i) {
    CHECK(results[i] == optimized(Rules::load("std/optimize"), i));
    CHECK(texts[i] == texts[0]);
  }
}

}  // namespace
}  // namespace rewrite
