#include "author/check/check.h"

#include <fmt/format.h>

#include "adapters/formats.h"
#include "author/check/checks.h"

namespace rw::author {
namespace {

// The file, and those of the user's that it imports.
std::vector<const Module*> own_modules(const Program& program) {
  std::vector<const Module*> modules = program.sources;
  for (size_t i = 0; i < modules.size(); ++i) {
    for (const Module* imported : modules[i]->imports) {
      if (!imported->standard && std::ranges::count(modules, imported) == 0) modules.push_back(imported);
    }
  }
  return modules;
}

auto key_of(const Finding& finding) {
  const Location& at = finding.place.location;
  return std::tie(at.file, at.line, at.column, finding.place.message);
}

}  // namespace

std::string Finding::str() const {
  std::string text =
      fmt::format("{}: warning: {}\n{}\n  {}\n", place.location.str(), place.message, place.excerpt, fix);
  for (const Place& other : related) {
    text += fmt::format("{}: note: {}\n{}\n", other.location.str(), other.message, other.excerpt);
  }
  return text;
}

Checked check(const std::string& file, FileTexts& texts, const std::map<std::string, std::string>& params) {
  Checked checked;
  std::vector<Finding>& findings = checked.findings;
  const RuleSource source{RuleSource::Kind::File, file};
  for (const std::string& dialect : dialects_of(source, standard_library(), &texts)) {
    const std::unique_ptr<Program> program =
        compile(dialect, {&source, 1}, standard_library(), {.params = params, .texts = &texts, .with_tests = true});
    checked.sections.push_back({dialect, program->rules.size() + program->forbids.size(), program->tests.size()});
    for (const Module* module : own_modules(*program)) find_unused(program->library, *module, findings);
    const size_t before = findings.size();
    find_endless(program->library, findings);
    if (findings.size() > before) continue;  // the other checks run the patterns
    find_shadowed(*program, program->stages, findings);
    find_undone(*program, findings);
  }
  // What comes before the first section is seen once for each dialect.
  std::ranges::stable_sort(findings, {}, key_of);
  findings.erase(std::ranges::unique(findings, {}, key_of).begin(), findings.end());
  return checked;
}

}  // namespace rw::author
