#include "engine/testing/test_runner.h"

#include "engine/match/search.h"
#include "engine/ops/opsets.h"
#include "engine/rewrite/driver.h"
#include "engine/testing/comparison.h"
#include "engine/text/printer.h"

namespace rw {
namespace {

// Both graphs of a test are scopes of one Graph, so that they share its types and symbols.
class TestRun {
 public:
  TestRun(const Program& program, const Test& test, Graph& graph)
      : program_(program), test_(test), graph_(graph), evaluator_(program.library, graph_), matcher_(evaluator_) {
    evaluator_.random_counts = &random_counts_;
  }

  std::optional<std::string> run() {
    const ScopeId actual = build(graph_.add_scope(Scope::Kind::Entry), test_.given, 0, {});
    Driver driver(evaluator_, matcher_, /*validates=*/true);
    const bool changed = driver.run(program_.stages);
    if (test_.expects_unchanged) {
      if (!changed) return std::nullopt;
      return fmt::format("the graph was to stay unchanged\n{}got:\n{}", activity(driver, /*with_misses=*/false),
                         printed(actual));
    }

    const std::string what_rules_did = activity(driver, /*with_misses=*/!changed);
    std::vector<const Type*> output_types;
    for (const NodeId output : graph_[actual].outputs) {
      output_types.push_back(graph_[graph_.boundary_value(output)].type);
    }
    const ScopeId expected =
        build(graph_.add_scope(Scope::Kind::Entry), test_.expected, test_.first_expected, output_types);
    const std::optional<std::string> difference = first_difference(evaluator_, actual, expected);
    if (!difference) return std::nullopt;
    return fmt::format("{}\n{}expected:\n{}got:\n{}", *difference, what_rules_did, printed(expected), printed(actual));
  }

  void build_stored() {
    graph_.set_opset({}, test_.opset);
    Forms forms(evaluator_);
    build({}, test_.given, 0, {});
    forms.lower_all();
  }

 private:
  ScopeId build(ScopeId scope, const Rule& statements, size_t first_in_effect,
                std::span<const Type* const> output_types) {
    evaluator_.reset(statements.plan.frame_size);
    evaluator_.scope = scope;
    graph_.set_opset(scope, scope == kMain ? test_.opset : graph_[kMain].opset);
    random_counts_.clear();
    Rewriter rewriter(evaluator_);
    if (rewriter.build(statements, first_in_effect, output_types) == Rewriter::Outcome::Refused) {
      throw Error(rewriter.refusal().span, fmt::format("this graph cannot be built: {}", rewriter.refusal().reason));
    }
    evaluator_.names.name_the_rest();
    validate(graph_);
    return scope;
  }

  // Which rules fired, and why others did not.
  std::string activity(Driver& driver, bool with_misses) {
    constexpr size_t kMostMisses = 5;
    std::string text;
    std::vector<const Rule*> silent;
    const auto add_miss = [&](const Rule& rule, std::string_view kind, const Miss& miss) {
      text += fmt::format("{}: {} {} ({})\n", rule.name, fmt::format(fmt::runtime(kind), miss.node), miss.reason,
                          miss.location.str());
    };
    for (const Rule& rule : program_.rules) {
      const Driver::Tally& tally = driver.tally(rule);
      if (tally.count > 0) {
        text +=
            fmt::format("{}: fired {}\n", rule.name, tally.count == 1 ? "once" : fmt::format("{} times", tally.count));
      } else if (tally.refusal) {
        add_miss(rule, "refused at {}:", *tally.refusal);
      } else if (with_misses && rule.pass == nullptr) {
        silent.push_back(&rule);
      }
    }
    const std::vector<std::optional<Miss>> misses = closest_misses(evaluator_, matcher_, silent);
    for (size_t i = 0, shown = 0; i < misses.size() && shown < kMostMisses; ++i) {
      if (misses[i] && !misses[i]->node.empty()) add_miss(*silent[i], "closest: {}", *misses[i]);
      shown += misses[i] ? 1 : 0;
    }
    return text;
  }

  // Without the line that opens the graph and the one that closes it.
  std::string printed(ScopeId scope) {
    std::string text;
    Printer(evaluator_, [&](std::string_view piece) { text += piece; }).print(scope);
    text.erase(0, text.find('\n') + 1);
    return text.substr(0, text.rfind('}'));
  }

  const Program& program_;
  const Test& test_;
  Graph& graph_;
  Evaluator evaluator_;
  Matcher matcher_;
  std::map<std::string, uint32_t> random_counts_;
};

}  // namespace

void build_given(const Program& program, const Test& test, Graph& graph) {
  TestRun(program, test, graph).build_stored();
}

std::optional<std::string> run_test(const Program& program, const Test& test) {
  try {
    Graph graph(program.library.dialect());
    return TestRun(program, test, graph).run();
  } catch (const Error& error) {
    return std::string(error.what()) + "\n";
  }
}

}  // namespace rw
