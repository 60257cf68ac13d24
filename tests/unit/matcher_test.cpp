// Compares the decision tree and the matcher with brute force, on seeded patterns and graphs.

#include "engine/match/matcher.h"

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <random>
#include <set>

#include "engine/compile/program.h"
#include "tests/unit/toy.h"

namespace {
size_t allocations = 0;
}  // namespace

[[gnu::noinline]] void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
[[gnu::noinline]] void* operator new(size_t size, const std::nothrow_t&) noexcept { return operator new(size); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace rw {
namespace {

struct Pattern {
  enum class Kind : uint8_t { Variable, Constant, Op, OptionalOp, Named, Either, Among, Each, Chain };
  Kind kind = Kind::Variable;
  std::string name;  // of the variable or the op
  std::vector<Pattern> parts;
  int k = -1;  // what an op asks of that attribute: nothing, or this value

  std::string text() const {
    std::vector<std::string> inner;
    for (const Pattern& part : parts) inner.push_back(part.text());
    if (k >= 0) inner.push_back(fmt::format("k={}", k));
    const std::string arguments = fmt::format("{}", fmt::join(inner, ", "));
    switch (kind) {
      case Kind::Variable: return name;
      case Kind::Constant: return fmt::format("({}: const)", name);
      case Kind::Op: return fmt::format("{}({})", name, arguments);
      case Kind::OptionalOp: return fmt::format("{}?({})", name, arguments);
      case Kind::Named: return fmt::format("({} := {})", name, arguments);
      case Kind::Either: return fmt::format("({} | {})", inner[0], inner[1]);
      case Kind::Among: return fmt::format("Join(*_, {}, *_)", arguments);
      case Kind::Each: return fmt::format("Join(*[{} for _ in {}])", arguments, name);
      case Kind::Chain: break;
    }
    return fmt::format("chain({})", arguments);
  }
};
constexpr std::string_view kChain = "pattern chain(x) = A(chain(x)) | x\n";

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }

  void fill(toy::Model& model) {
    std::vector<std::string> names = {"one", "same", "two", "x"};
    for (size_t i = 0; i < 3; ++i) model.constant(names[i], i == 2 ? 2 : 1);
    model.input("x");
    for (size_t i = 0, count = 6 + below(10); i < count; ++i) {
      const auto [op, arity] = kOps[below(kOps.size())];
      std::string operands;
      for (size_t j = arity == 0 ? 1 + below(3) : arity; j > 0; --j) {
        operands += names[names.size() - 1 - std::min(below(names.size()), below(names.size()))] + " ";
      }
      names.push_back(fmt::format("v{}", i));
      std::string results = names.back();
      if (op == "Two") results += " " + names.emplace_back(fmt::format("w{}", i));
      std::vector<Attribute> attributes;
      if (op == "B") attributes.push_back({"k", Datum::of_size(below(2))});
      model.add(results, std::string(op), operands, attributes);
    }
    model.output(names.back());
  }

  Pattern op(int depth) {
    const auto [name, arity] = kOps[below(kOps.size())];
    if (arity == 0 && below(3) > 0) {
      const std::string list = fmt::format("list{}", lists_++);
      return {below(2) == 0 ? Pattern::Kind::Among : Pattern::Kind::Each, list, {any(depth - 1)}};
    }
    Pattern pattern{Pattern::Kind::Op, std::string(name)};
    for (size_t i = arity == 0 ? 2 : arity; i > 0; --i) pattern.parts.push_back(any(depth - 1));
    if (name == "B") pattern.k = static_cast<int>(below(3)) - 1;
    return pattern;
  }

 private:
  // An arity of 0 stands for any.
  static constexpr auto kOps = std::to_array<std::pair<std::string_view, size_t>>(
      {{"A", 1}, {"A", 1}, {"B", 1}, {"Plus", 2}, {"Minus", 2}, {"Join", 0}, {"Two", 1}});

  Pattern any(int depth) {
    const std::string variable = std::array{"a", "b", "c", "d", "_", "_", "y0", "y1"}[below(8)];
    switch (depth <= 0 ? 0 : below(12)) {
      case 1: return {Pattern::Kind::Constant, variable};
      case 2: return {Pattern::Kind::Named, "c", {op(depth)}};
      case 3: return {Pattern::Kind::Either, "", {op(depth), any(depth - 1)}};
      case 4: return {Pattern::Kind::OptionalOp, "A", {any(depth - 1)}};
      case 5: return {Pattern::Kind::Chain, "", {any(0)}};
      case 6:
      case 7: return op(depth);
      default: return {Pattern::Kind::Variable, variable};
    }
  }

  std::mt19937 random_;
  int lists_ = 0;
};

using Bindings = std::map<std::string, std::string>;

// Equal constants are one value.
std::string identity_of(const Graph& graph, ValueId value) {
  return graph[value].name == "same" ? "one" : std::string(graph[value].name);
}

// Tries every node for every statement, and copies its state at each step.
class BruteForce {
 public:
  explicit BruteForce(const Graph& graph) : graph_(graph) {}

  std::set<Bindings> matches(const std::vector<Pattern>& statements) const {
    States states(1);
    for (size_t i = 0; i < statements.size(); ++i) {
      States extended;
      for (const ValueId value : graph_.value_ids()) {
        append(extended, match(statements[i], value, bind(fmt::format("y{}", i), value, states)));
      }
      states = extended;
    }
    std::set<Bindings> found;
    for (const State& state : states) found.insert(state.bindings);
    return found;
  }

 private:
  struct State {
    Bindings bindings;
    std::set<NodeId> taken;
  };
  using States = std::vector<State>;

  static void append(States& states, const States& more) { states.insert(states.end(), more.begin(), more.end()); }

  States bind(const std::string& name, ValueId value, States states) const {
    const std::string identity = identity_of(graph_, value);
    std::erase_if(states, [&](State& state) {
      return name != "_" && state.bindings.try_emplace(name, identity).first->second != identity;
    });
    return states;
  }

  // Takes the node that makes `value`, if it is this op, and gives its operands.
  std::vector<ValueId> take(std::string_view op, int k, ValueId value, States& states) const {
    const NodeId node = graph_[value].producer;
    bool fits = node != NodeId::None && graph_.op_name(node) == op && graph_[node].results.first == value;
    if (fits && op == "Two") fits = graph_[graph_[node].results[1]].use_count == 0;
    if (fits && op == "B") fits = graph_.attributes(node)[0].value.integer == std::max(k, 0);
    std::erase_if(states, [&](State& state) { return !fits || !state.taken.insert(node).second; });
    std::vector<ValueId> operands;
    for (size_t i = 0; fits && i < graph_[node].operands.size(); ++i) operands.push_back(graph_.operand(node, i));
    return operands;
  }

  States match_op(const Pattern& pattern, ValueId value, States states) const {
    std::vector<ValueId> operands = take(pattern.name, pattern.k, value, states);
    States found;
    for (int turn = pattern.name == "Plus" ? 2 : 1; turn > 0 && operands.size() == pattern.parts.size(); --turn) {
      States partial = states;
      for (size_t i = 0; i < operands.size(); ++i) partial = match(pattern.parts[i], operands[i], partial);
      append(found, partial);
      std::ranges::reverse(operands);
    }
    return found;
  }

  States match(const Pattern& pattern, ValueId value, States states) const {
    using enum Pattern::Kind;
    States found;
    if (states.empty()) return found;
    switch (pattern.kind) {
      case Variable: return bind(pattern.name, value, states);
      case Constant: return graph_[value].is_constant() ? bind(pattern.name, value, states) : found;
      case Op: return match_op(pattern, value, states);
      case Named: return match(pattern.parts[0], value, bind(pattern.name, value, states));
      case OptionalOp: found = match_op(pattern, value, states); [[fallthrough]];
      case Either:
        for (const Pattern& part : pattern.parts) append(found, match(part, value, states));
        return found;
      case Among:
        for (const ValueId item : take("Join", -1, value, states)) append(found, match(pattern.parts[0], item, states));
        return found;
      case Each:
        for (const ValueId item : take("Join", -1, value, states)) states = match(pattern.parts[0], item, states);
        return states;
      case Chain: break;
    }
    found = match(pattern.parts[0], value, states);
    for (const ValueId operand : take("A", -1, value, states)) append(found, match(pattern, operand, states));
    return found;
  }

  const Graph& graph_;
};

std::unique_ptr<Program> compiled(const std::string& rules) {
  const std::array<RuleSource, 1> sources = {{{RuleSource::Kind::Text, rules}}};
  return compile("toy", sources, toy::library(), {});
}

// Every match of the one rule, at the nodes that the decision tree lets through.
std::set<Bindings> engine_matches(const Program& program, Graph& graph) {
  Evaluator evaluator(program.library, graph);
  Matcher matcher(evaluator);
  const Rule& rule = program.rules[0];
  std::set<Bindings> found;
  std::vector<uint32_t> candidates;
  for (const NodeId node : graph.nodes({})) {
    program.stages[0].tree.find(evaluator, node, candidates);
    if (candidates.empty()) continue;
    matcher.search(rule.plan, evaluator.handle(node), {}, [&] {
      Bindings bindings;
      for (const Binding& binding : rule.bindings) {
        const Datum bound = evaluator.slot(binding.slot);
        if (bound.is(Datum::Kind::Value)) bindings[std::string(binding.name)] = identity_of(graph, bound.value());
      }
      found.insert(bindings);
      return false;
    });
  }
  return found;
}

TEST_CASE("the matcher finds just what brute force finds") {
  std::array<size_t, 3> matched{};  // by the number of statements
  for (unsigned seed = 0; seed < 6000; ++seed) {
    Generator generator(seed);
    std::vector<Pattern> statements(1 + generator.below(3));
    std::string text;
    for (size_t i = 0; i < statements.size(); ++i) {
      statements[i] = generator.op(statements.size() == 1 ? 4 : 2);
      text += fmt::format("y{} = {}\n", i, statements[i].text());
    }
    const auto program = compiled(fmt::format("{}rule r {{ match {{\n{}}} replace {{ y0 = y0 }} }}", kChain, text));
    for (int graph = 0; graph < 8; ++graph) {
      toy::Model model;
      generator.fill(model);
      const std::set<Bindings> expected = BruteForce(model.graph).matches(statements);
      INFO("seed ", seed, "\n", text, model.listing());
      REQUIRE(engine_matches(*program, model.graph) == expected);
      matched[statements.size() - 1] += expected.empty() ? 0 : 1;
    }
  }
  CHECK(std::ranges::min(matched) > 300);
}

TEST_CASE("the decision tree grows with the rules, not with their combinations") {
  const auto states = [](unsigned rules) {
    std::string text(kChain);
    for (unsigned i = 0; i < rules; ++i) text += fmt::format("y := {} => y\n", Generator(i).op(4).text());
    return compiled(text)->stages[0].tree.size();
  };
  CHECK(states(1000) <= 10 * states(100));
}

TEST_CASE("a failed match allocates nothing") {
  const auto program = compiled(std::string(kChain) + "Plus(chain(x), Join(*_, B(y, k=1), *_)) => x where y.rank > 1");
  toy::Model model;
  model.input("x");
  model.add("a", "A", "x");
  model.add("b", "B", "x", {{"k", Datum::of_int(1)}});
  model.add("j", "Join", "x b x");
  const NodeId root = model.add("p", "Plus", "j a");
  Evaluator evaluator(program->library, model.graph);
  Matcher matcher(evaluator);
  const auto search = [&] {
    return matcher.search(program->rules[0].plan, evaluator.handle(root), {}, [] { return true; });
  };
  REQUIRE_FALSE(search());  // the stacks grow once
  const size_t before = allocations;
  search();
  CHECK(std::exchange(allocations, 0) == before);
}

}  // namespace
}  // namespace rw
