#include "engine/compile/program.h"

#include <fmt/format.h>

#include <set>

#include "dsl/text.h"
#include "engine/passes/passes.h"

namespace rw {
namespace {

using Kind = Syntax::Kind;

std::vector<const Module*> load(Library& library, std::span<const RuleSource> sources) {
  std::vector<const Module*> modules;
  int texts = 0;
  for (const RuleSource& source : sources) {
    const bool is_file = source.kind == RuleSource::Kind::File;
    const std::string name = is_file || !source.label.empty() ? source.label
                             : ++texts == 1                   ? "-e"
                                                              : fmt::format("-e#{}", texts);
    modules.push_back(is_file ? &library.load_file(source.value)
                              : &library.load_text({name, source.value}, Grammar::Snippet, modules));
  }
  return modules;
}

// Compiles statements in order, and groups consecutive rules into stages.
class StageBuilder {
 public:
  StageBuilder(Program& program, const CompileOptions& options) : program_(program), options_(options) {}

  void add_source(const Module& module, bool starts_stage) {
    if (starts_stage) {
      program_.stages.emplace_back();
      included_.clear();
    }
    include(module, program_.stages);
  }

  void finish() {
    program_.stages.push_back(std::move(last_));
    for (const std::string& name : options_.skipped_rules) {
      if (std::ranges::find(names_, name) == names_.end()) {
        throw Error(fmt::format("there is no rule `{}` to skip", printable(name)),
                    suggestion_or_list(name, names_, "rules"));
      }
    }
  }

 private:
  void include(const Module& module, std::vector<Stage>& stages) {
    if (!included_.insert(&module).second) return;
    if (!module.standard || options_.with_tests) program_.library.compile_declarations(module);
    for (const Syntax* statement : module.statements) add(module, *statement, stages);
  }

  void add(const Module& module, const Syntax& statement, std::vector<Stage>& stages) {
    switch (statement.kind) {
      case Kind::Import: return include(*module.imported_by.at(&statement), stages);
      case Kind::Stage: stages.emplace_back(); return;
      case Kind::Repeat:
        stages.emplace_back();
        for (const Syntax* inner : statement.children) add(module, *inner, stages.back().repeated);
        stages.emplace_back();
        return;
      case Kind::Rule: return add_rule(module, statement, stages);
      case Kind::Forbid: program_.forbids.push_back(compile_rule(program_.library, module, statement)); return;
      case Kind::Run: return add_pass(module, statement, stages);
      default: return;
    }
  }

  bool is_skipped(const Rule& rule) {
    names_.push_back(rule.name);
    return std::ranges::find(options_.skipped_rules, rule.name) != options_.skipped_rules.end();
  }

  void add_pass(const Module& module, const Syntax& statement, std::vector<Stage>& stages) {
    Rule call = compile_run(program_.library, module, statement);
    if (is_skipped(call)) return;
    const Pass& pass = *call.pass;
    while (!stages.empty() && stages.back().rules.empty() && stages.back().repeated.empty()) stages.pop_back();
    const bool joins =
        pass.gathers && !stages.empty() && !stages.back().rules.empty() && stages.back().rules[0]->pass == &pass;
    (joins ? stages.back() : stages.emplace_back()).rules.push_back(&program_.rules.emplace_back(std::move(call)));
    stages.emplace_back();
    if (const Module* then = pass.then.empty() ? nullptr : program_.library.load_if_standard(pass.then)) {
      for (const Syntax* inner : then->statements) add(*then, *inner, stages);
      stages.emplace_back();
    }
  }

  void add_rule(const Module& module, const Syntax& statement, std::vector<Stage>& stages) {
    Rule rule = compile_rule(program_.library, module, statement);
    if (rule.name.empty()) rule.name = fmt::format("e{}", ++unnamed_);
    const auto [first, is_new] = defined_.try_emplace({&module, rule.name}, rule.span);
    if (!is_new && first->second.begin != rule.span.begin) {
      throw Error(rule.span, fmt::format("the rule `{}` is defined twice", rule.name),
                  "the first is at " + first->second.location().str());
    }
    if (is_skipped(rule)) return;
    if (rule.last && !is_new) return;
    if (stages.empty()) stages.emplace_back();
    Stage& stage = rule.last ? last_ : stages.back();
    stage.rules.push_back(&program_.rules.emplace_back(std::move(rule)));
  }

  Program& program_;
  const CompileOptions& options_;
  Stage last_;
  std::set<const Module*> included_;
  std::map<std::pair<const Module*, std::string>, Span> defined_;
  std::vector<std::string> names_;
  int unnamed_ = 0;
};

void build_trees(std::vector<Stage>& stages) {
  for (Stage& stage : stages) {
    build_trees(stage.repeated);
    std::ranges::stable_sort(stage.rules, std::greater(), &Rule::priority);
    for (uint32_t i = 0; i < stage.rules.size(); ++i) {
      for (const ProbePath& path : stage.rules[i]->paths) stage.tree.add(path, i);
    }
  }
  std::erase_if(stages, [](const Stage& stage) { return stage.rules.empty() && stage.repeated.empty(); });
}

void compile_tests(Program& program, const Module& module, std::span<const Syntax* const> statements) {
  for (const Syntax* statement : statements) {
    if (statement->is(Kind::Test)) program.tests.push_back(compile_test(program.library, module, *statement));
    if (statement->is(Kind::Repeat)) compile_tests(program, module, statement->children);
  }
}

}  // namespace

std::unique_ptr<Program> compile(std::string dialect, std::span<const RuleSource> sources,
                                 const StandardLibrary& standard, const CompileOptions& options) {
  auto program = std::make_unique<Program>(std::move(dialect), standard, options);
  const std::vector<const Module*>& modules = program->sources = load(program->library, sources);
  program->library.require_params_exist();

  StageBuilder builder(*program, options);
  for (size_t i = 0; i < modules.size(); ++i) {
    builder.add_source(*modules[i], sources[i].kind == RuleSource::Kind::File);
  }
  builder.finish();
  build_trees(program->stages);

  for (size_t i = 0; options.with_tests && i < modules.size(); ++i) {
    compile_tests(*program, *modules[i], modules[i]->statements);
  }
  return program;
}

}  // namespace rw
