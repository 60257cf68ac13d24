#include "author/lsp/diagnostics.h"

#include <fmt/format.h>

#include "adapters/formats.h"
#include "author/check/check.h"
#include "author/lsp/loading.h"
#include "engine/io/input_file.h"

namespace rw::lsp {
namespace {

Diagnostic diagnostic_at(Location location, const Error& error, std::string_view prefix = "") {
  return {std::move(location), Diagnostic::Severity::Error,
          fmt::format("{}{}{}{}", prefix, error.message(), error.hint().empty() ? "" : "\n", error.hint())};
}

// For what has no better place.
Span start_of_section(const Document& document, std::string_view dialect) {
  const auto first = std::ranges::find(document.statements, dialect, &Statement::dialect);
  return first == document.statements.end() ? Span{&document.source} : document.span(first->first);
}

// The compiler stops at its first error. Nothing depends on a rule or a test, so it can go on without that one.
void diagnose_section(const Document& document, const std::string& dialect, FileTexts texts,
                      std::vector<Diagnostic>& found) {
  constexpr int kMostErrors = 20;
  const std::array<RuleSource, 1> sources = {{{RuleSource::Kind::File, document.source.name}}};
  std::string& text = texts.at(real_path(document.source.name));
  for (int errors = 0; errors < kMostErrors; ++errors) {
    try {
      const Rules rules(dialect, sources, standard_library(), {.texts = &texts, .with_tests = true});
      return;
    } catch (const Error& error) {
      const std::optional<Location>& location = error.location();
      const std::optional<int> token = token_at_fault(document, error, dialect, texts);
      if (location) found.push_back(diagnostic_at(*location, error));
      if (!location || location->file != document.source.name) {
        const Span span = token ? document.span(*token) : start_of_section(document, dialect);
        found.push_back(diagnostic_at(span.location(), error, location ? location->str() + ": " : ""));
        return;
      }
      const Statement statement = document.statement_at(*token);
      const std::string_view word = document.tokens.code[statement.first].text;
      if (word != "rule" && word != "test" && word != "forbid" && word != "run") return;
      document.blank_out(statement, text);
    }
  }
}

void add_warnings(const Document& document, FileTexts texts, std::vector<Diagnostic>& found) {
  for (const author::Finding& finding : author::check(document.source.name, texts).findings) {
    if (finding.place.location.file != document.source.name) continue;
    found.push_back(
        {finding.place.location, Diagnostic::Severity::Warning, finding.place.message + "\n" + finding.fix});
  }
}

}  // namespace

std::vector<Diagnostic> diagnose(const Document& document, const FileTexts& texts) {
  std::vector<std::string> dialects;
  try {
    parse(document.source);
    // As a text, since a file that is only imported need name none.
    dialects = dialects_of({RuleSource::Kind::Text, document.source.text, document.source.name}, standard_library());
  } catch (const Error& error) {
    return {diagnostic_at(error.location().value_or(Span{&document.source}.location()), error)};
  }
  std::vector<Diagnostic> found;
  for (const std::string& dialect : dialects) diagnose_section(document, dialect, texts, found);
  if (found.empty() && !dialects.empty()) add_warnings(document, texts, found);
  return found;
}

}  // namespace rw::lsp
