#include "author/lsp/loading.h"

#include <algorithm>

#include "adapters/formats.h"
#include "author/lsp/protocol.h"
#include "dsl/text.h"
#include "engine/io/input_file.h"

namespace rw::lsp {
namespace {

bool parses(std::string_view text) try {
  parse({"", std::string(text)});
  return true;
} catch (const Error&) {
  return false;
}

std::string without_broken_statements(const Document& document) {
  std::string text = document.source.text;
  if (parses(text)) return text;
  for (const Statement& statement : document.statements) {
    const Span span{&document.source, document.span(statement.first).begin, document.span(statement.end - 1).end};
    if (!parses(span.text())) document.blank_out(statement, text);
  }
  return text;
}

bool reads(const Module& start, const std::string& file) {
  std::vector<const Module*> modules = {&start};
  for (size_t i = 0; i < modules.size(); ++i) {
    if (is_same_file(modules[i]->tree->source.name, file)) return true;
    for (const Module* imported : modules[i]->imports) {
      if (std::ranges::find(modules, imported) == modules.end()) modules.push_back(imported);
    }
  }
  return false;
}

// The path that a string token of an `import` stands for.
std::string imported_path(const Document& document, int token) {
  const std::string path = string_value({Syntax::Kind::String, 1, document.span(token), {}});
  return path.starts_with("std/") ? path : (std::filesystem::path(document.source.name).parent_path() / path).string();
}

}  // namespace

LoadedFile::LoadedFile(const std::string& path, const std::string& dialect, FileTexts open_texts)
    : texts(std::move(open_texts)),
      library(dialect, standard_library(), {.texts = &texts}),
      module(*library.load_text({"", "import " + quote(path)}, Grammar::File).imports[0]) {}

std::unique_ptr<LoadedFile> load_what_is_sound(const Document& document, const std::string& dialect, FileTexts texts) {
  constexpr int kMostFaults = 20;
  std::string& text = texts[real_path(document.source.name)] = without_broken_statements(document);
  for (int faults = 0; faults < kMostFaults; ++faults) {
    try {
      return std::make_unique<LoadedFile>(document.source.name, dialect, texts);
    } catch (const Error& error) {
      const std::optional<int> token = token_at_fault(document, error, dialect, texts);
      if (!token) break;
      document.blank_out(document.statement_at(*token), text);
    }
  }
  text.clear();
  return std::make_unique<LoadedFile>(document.source.name, dialect, texts);
}

std::optional<int> import_that_reads(const Document& document, const std::string& file, const std::string& dialect,
                                     const FileTexts& texts) {
  const std::span<const Token> code = document.tokens.code;
  for (const Statement& statement : document.statements) {
    const int path = statement.first + 1;
    if (path == statement.end || code[path - 1].text != "import" || !code[path].is(Token::Kind::String)) continue;
    if (!statement.dialect.empty() && statement.dialect != dialect) continue;
    try {
      if (reads(LoadedFile(imported_path(document, path), dialect, texts).module, file)) return path;
    } catch (const Error& error) {
      if (error.location() && is_same_file(error.location()->file, file)) return path;
    }
  }
  return std::nullopt;
}

std::optional<int> token_at_fault(const Document& document, const Error& error, const std::string& dialect,
                                  const FileTexts& texts) {
  if (!error.location()) return std::nullopt;
  if (error.location()->file != document.source.name) {
    return import_that_reads(document, error.location()->file, dialect, texts);
  }
  const std::string_view text = document.source.text;
  return document.tokens.index_at(offset_of(text, range_of(text, *error.location())["start"]));
}

}  // namespace rw::lsp
