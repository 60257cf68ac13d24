#include "author/lsp/document.h"

#include <algorithm>
#include <span>

namespace rw::lsp {
namespace {

// A bracket may have been left open, and a variable may be called `op`, so what follows the word decides too.
bool starts_statement(std::span<const Token> code, int index, int current) {
  const Token& token = code[index];
  const bool is_inside = token.opener >= current;
  if (token.text == "}") return !is_inside;
  const bool opens_repeat = index == current + 2 && code[current].text == "repeat" && code[index - 1].text == "{";
  if (opens_repeat) return true;
  if (code[index - 1].line == token.line || std::ranges::count(kStatementWords, token.text) == 0) return false;
  if (index + 1 == std::ssize(code) || code[index + 1].line != token.line) return !is_inside || token.text == "run";
  const Token& next = code[index + 1];
  return is_name(next) || next.is(Token::Kind::String) || next.is(Token::Kind::OpenString) || next.text == "{";
}

}  // namespace

bool is_name(const Token& token) {
  return token.is(Token::Kind::Word) && std::ranges::count(kInnerWords, token.text) == 0;
}

Document::Document(const std::filesystem::path& path, std::string text) : source{path.string(), std::move(text)} {
  // The parser would drop a byte-order mark, but the editor has counted it as one unit.
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (source.text.starts_with(kByteOrderMark)) source.text.replace(0, kByteOrderMark.size(), " ");
  tokens = tokenize(source.text);
  const std::span<const Token> code = tokens.code;
  std::string_view dialect;
  for (int index = 0; index < std::ssize(code); ++index) {
    if (index == 0 || starts_statement(code, index, statements.back().first)) {
      if (code[index].text == "dialect" && index + 1 < std::ssize(code)) dialect = code[index + 1].text;
      statements.push_back({index, index, dialect});
    }
    ++statements.back().end;
  }
}

Statement Document::statement_at(int token) const {
  const auto after = std::ranges::upper_bound(statements, token, {}, &Statement::first);
  return after == statements.begin() ? Statement() : *(after - 1);
}

void Document::blank_out(const Statement& statement, std::string& text) const {
  for (int index = statement.first; index < statement.end; ++index) {
    std::fill_n(text.begin() + tokens.code[index].begin, tokens.code[index].text.size(), ' ');
  }
}

}  // namespace rw::lsp
