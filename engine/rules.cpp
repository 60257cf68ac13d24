#include "engine/rules.h"

#include "engine/compile/program.h"
#include "engine/match/explainer.h"
#include "engine/match/search.h"
#include "engine/rewrite/driver.h"
#include "engine/rewrite/inference.h"
#include "engine/testing/test_runner.h"
#include "engine/text/notation.h"
#include "engine/text/printer.h"

namespace rw {
namespace {

// One entry for each name, though several files may have a rule of that name.
std::vector<RuleReport> rule_reports(const Program& program, Driver& driver, Evaluator& evaluator, Matcher& matcher,
                                     bool explains) {
  std::vector<RuleReport> reports;
  absl::flat_hash_map<std::string_view, size_t> places;
  for (const Rule& rule : program.rules) {
    const auto [place, is_new] = places.try_emplace(rule.name, reports.size());
    if (is_new) reports.push_back({rule.name, 0, rule.from_standard_library});
    RuleReport& report = reports[place->second];
    report.count += driver.tally(rule).count;
    if (!report.refused) report.refused = driver.tally(rule).refusal;
  }
  std::vector<const Rule*> unexplained;
  for (const Rule& rule : program.rules) {
    RuleReport& report = reports[places[rule.name]];
    if (report.count > 0) report.refused.reset();
    if (explains && report.count == 0 && !report.refused && !rule.from_standard_library && rule.pass == nullptr) {
      unexplained.push_back(&rule);
    }
  }
  const std::vector<std::optional<Miss>> misses = closest_misses(evaluator, matcher, unexplained);
  for (size_t i = 0; i < misses.size(); ++i) reports[places[unexplained[i]->name]].closest = misses[i];
  return reports;
}

std::vector<Violation> violations(const Program& program, Evaluator& evaluator, Matcher& matcher) {
  std::vector<Violation> found;
  for (const Rule& forbid : program.forbids) {
    const Location location = forbid.span.location();
    const auto add = [&](Datum root, std::optional<std::string_view> undecided) {
      found.push_back(
          {forbid.name, describe_root(evaluator.graph, root), location, std::optional<std::string>(undecided)});
    };
    find_matches(evaluator, matcher, forbid, [&](Datum root) { add(root, std::nullopt); }, add);
  }
  return found;
}

}  // namespace

Rules::Rules(std::string dialect, std::span<const RuleSource> sources, const StandardLibrary& standard,
             const CompileOptions& options)
    : program_(compile(std::move(dialect), sources, standard, options)) {}

Report Rules::apply(Graph& graph, const ApplyOptions& options) const {
  Evaluator evaluator(program_->library, graph);
  evaluator.pulse = Pulse(options.on_progress);
  evaluator.owner = options.owner;
  Matcher matcher(evaluator);
  // A format without opsets takes that of the foreign ops that the rules make.
  for (const ScopeId scope : evaluator.conventions.newest_opset == 0 ? graph.scope_ids() : IdRange<ScopeId>()) {
    graph.quietly([&] { graph.set_opset(scope, evaluator.conventions.test_opset); });
  }
  Forms forms(evaluator);
  prepare(evaluator, forms);
  std::vector<ValueId> released;
  for (const NodeId node : std::exchange(graph.keepers, {})) {
    if (!graph[node].erased) graph.quietly([&] { graph.erase_node(node, released); });
  }
  for (const std::string& name : options.kept_values) {
    for (const ValueId value : evaluator.names.require(name)) {
      graph.keepers.push_back(graph.add_boundary(Node::Role::Keep, graph[value].scope, value));
    }
  }

  Report report;
  report.nodes_before = graph.op_count();
  Driver driver(evaluator, matcher, options.validates);
  driver.load_other = [&](const std::filesystem::path& path) {
    if (!options.load_other) throw Misuse("this program cannot load another model here");
    const OtherModel other = options.load_other(path);
    Evaluator of_other(program_->library, *other.graph);
    Forms its_forms(of_other);
    prepare(of_other, its_forms);
    forms.expect_nodes_of((*other.graph)[kMain].opset);
    return other;
  };
  driver.adapter_pass = options.adapter_pass;
  driver.names_authors = options.names_authors;
  Explainers explainers(evaluator, program_->rules, options.explained_rules);
  if (!options.explained_rules.empty()) driver.watcher = &explainers;
  driver.run(program_->stages);
  report.explanations = explainers.finish();
  report.notes = std::move(driver.notes);
  report.nodes_after = graph.op_count();
  report.rules = rule_reports(*program_, driver, evaluator, matcher, options.explains);
  report.violations = violations(*program_, evaluator, matcher);
  forms.lower_all();
  for (const NodeId node : options.names_authors ? graph.node_ids() : IdRange<NodeId>()) {
    if (options.node_authors != nullptr && driver.author_of(node) != nullptr) {
      options.node_authors->resize(graph.node_ids().size());
      (*options.node_authors)[node] = driver.author_of(node)->name;
    }
    if (graph[node].erased || driver.author_of(node) == nullptr) continue;
    for (const ValueId result : graph[node].results) {
      report.authors[std::string(graph[result].name)] = driver.author_of(node)->name;
    }
  }
  return report;
}

void Rules::build_test(size_t index, Graph& graph) const { build_given(*program_, program_->tests[index], graph); }

std::vector<TestResult> Rules::run_tests() const {
  std::vector<TestResult> results;
  for (const Test& test : program_->tests) {
    results.push_back({test.name, test.span.location(), run_test(*program_, test)});
  }
  return results;
}

size_t Rules::rule_count() const { return program_->rules.size() + program_->forbids.size(); }

Query::Query(std::string dialect, std::string text, const StandardLibrary& standard) {
  auto program = std::make_shared<Program>(std::move(dialect), standard);
  const Module& module = program->library.load_text({"pattern", std::move(text)}, Grammar::Query);
  program->rules.push_back(compile_rule(program->library, module, *module.tree->root));
  program_ = std::move(program);
}

void Query::find(Graph& graph, const std::function<void(const Match&)>& found, const OnProgress& on_progress) const {
  const Rule& query = program_->rules[0];
  Match match{};
  look_at(program_->library, graph, [&](Evaluator& evaluator) {
    Matcher matcher(evaluator);
    evaluator.pulse = Pulse(on_progress);
    find_matches(evaluator, matcher, query, [&](Datum root) {
      match.node = node_behind(graph, root);
      match.root = root;
      match.bindings.clear();
      for (const Binding& binding : query.bindings) {
        const Datum bound = evaluator.slot(binding.slot);
        const ValueId stored = bound.is(Datum::Kind::Value) ? evaluator.stored_constant(bound.value()) : ValueId::None;
        match.bindings.push_back({binding.name, bound, stored == ValueId::None ? nullptr : &graph.constant(stored)});
      }
      found(match);
    });
  });
}

void print(Graph& graph, const StandardLibrary& standard, const PrintOptions& options,
           const std::function<void(std::string_view)>& write) {
  look_at(Library(graph.dialect(), standard, {}), graph, [&](Evaluator& evaluator) {
    Printer printer(evaluator, write);
    for (const std::string& name : options.around) {
      for (const ValueId value : evaluator.names.require(name)) printer.focus_on(value, options.distance);
    }
    for (const ScopeId scope : graph.scope_ids()) printer.print(scope);
  });
}

}  // namespace rw
