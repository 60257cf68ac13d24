// A rule file in an editor. It is known by its tokens, since it seldom parses while somebody types.
#pragma once

#include <array>
#include <filesystem>

#include "dsl/source.h"
#include "dsl/tokens.h"

namespace rw::lsp {

constexpr auto kStatementWords =
    std::to_array<std::string_view>({"rule", "test", "forbid", "run", "stage", "repeat", "dialect", "import", "param",
                                     "def", "extern", "pattern", "op", "enum", "attributes"});
// The other words that are no names.
constexpr auto kInnerWords =
    std::to_array<std::string_view>({"where", "let", "match", "replace", "given", "expect", "unchanged", "return",
                                     "require", "when", "const", "and", "or", "not", "in", "is", "if", "else", "for"});

bool is_name(const Token& token);

// A range of tokens. Those in `repeat` count as statements of the file, and so do its two braces.
struct Statement {
  int first = 0;
  int end = 0;
  std::string_view dialect;  // empty before the first section
};

struct Document {
  Document(const std::filesystem::path& path, std::string text);
  Document(const Document&) = delete;

  Span span(int token) const { return {&source, tokens.code[token].begin, tokens.code[token].end()}; }
  // The last one that starts at or before a token; an empty one if there is none.
  Statement statement_at(int token) const;
  // Overwrites a statement with spaces in a copy of the text, so that all others keep their places.
  void blank_out(const Statement& statement, std::string& text) const;

  Source source;  // its name is the path
  Tokens tokens;
  std::vector<Statement> statements;
};

}  // namespace rw::lsp
