#include "author/lsp/cursor.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <map>

namespace rw::lsp {
namespace {

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> texts) {
  return std::ranges::find(texts, text) != texts.end();
}

}  // namespace

Cursor::Cursor(const Document& document, uint32_t offset)
    : document(document), offset(offset), at(document.tokens.index_at(offset)) {
  using enum Token::Kind;
  is_mute = std::ranges::any_of(document.tokens.comments, [&](const Token& comment) {
    return comment.begin < offset && offset <= comment.end();
  });
  if (at > 0 && offset <= token(at - 1).end()) {
    const Token& touched = token(at - 1);
    on_word = touched.is(Word);
    in_string = touched.is(OpenString) || (touched.is(String) && offset < touched.end());
    is_mute = is_mute || touched.is(Number);
    if (on_word || in_string) --at;
  }
  on_word = on_word || (at < std::ssize(document.tokens.code) && token(at).begin == offset && token(at).is(Word));
  statement = document.statement_at(on_word || in_string ? at : at - 1);
}

std::string_view Cursor::text(int index) const {
  return index >= statement.first && index < statement.end ? token(index).text : "";
}

int Cursor::bracket_around(int index) const {
  if (index <= statement.first) return Token::kNone;
  // From the token before, since the cursor may have none of its own.
  const Token& before = token(index - 1);
  int opener = before.opens() ? index - 1 : before.opener;
  if (before.closes() && opener != Token::kNone) opener = token(opener).opener;
  return opener >= statement.first ? opener : Token::kNone;
}

std::string Cursor::dotted_name(int last) const {
  int first = last;
  while (text(first - 1) == ".") first -= 2;
  if (text(first).empty() || !token(first).is(Token::Kind::Word)) return "";
  std::string name;
  for (int index = first; index <= last; ++index) name += text(index);
  return name;
}

std::vector<std::string> Cursor::callees(int bracket) const {
  if (text(bracket) != "(") return {};
  const int last = bracket - (text(bracket - 1) == "?" ? 2 : 1);
  if (text(last) != ")") return {dotted_name(last)};
  std::vector<std::string> names;
  for (int index = std::max(token(last).opener, statement.first) + 1; index <= last; ++index) {
    if (index == last || text(index) == "|") names.push_back(dotted_name(index - 1));
  }
  return names;
}

bool Cursor::may_start_statement() const {
  if (at == statement.first || (text(statement.first) == "repeat" && text(at - 1) == "{")) return true;
  const std::string_view gap = Span{&document.source, token(at - 1).end(), offset}.text();
  return gap.find_first_of("\r\n") != std::string_view::npos && bracket_around(at) == Token::kNone &&
         !is_one_of(text(at - 1), {":", "=", "=>", "->", "|", "and", "or"});
}

bool Cursor::is_label(int index) const {
  const std::string_view bracket = text(bracket_around(index));
  return text(index + 1) == "=" && is_one_of(bracket, {"(", "["}) && is_one_of(text(index - 1), {bracket, ","}) &&
         !is_parameter(index);
}

bool Cursor::is_parameter(int index) const {
  const int bracket = bracket_around(index);
  if (text(bracket) != "(" || !is_one_of(text(index - 1), {"(", ",", "*", "**"})) return false;
  if (!is_one_of(text(statement.first), {"def", "extern", "pattern", "op", "attributes", "test"})) return false;
  int name = bracket - 1;
  if (text(name) == "]") name = token(name).opener - 1;  // a test's options
  while (text(name - 1) == ".") name -= 2;
  return name == statement.first + (text(statement.first) == "extern" ? 2 : 1);
}

bool Cursor::is_variable(int index) const {
  const std::string_view name = text(index);
  if (index < statement.first + 2 || !is_name(token(index)) || name == "_" || text(index - 1) == ".") return false;
  if (name.starts_with('$') || is_parameter(index)) return text(index - 1) != "**" || !absl::ascii_isupper(name[0]);
  return !absl::ascii_isupper(name[0]) && text(index + 1) != "(" && !is_label(index);
}

// A name may be used before it is bound, as in `[d for d in shape]` or `=> k let k = 2`.
int Cursor::binding_strength(int index) const {
  constexpr int kMostNames = 32;
  int word = index - 1;
  while (index - word < kMostNames && !text(word).empty() &&
         (is_name(token(word)) || is_one_of(text(word), {",", "("}))) {
    --word;
  }
  if (text(word) == "for") {
    int bracket = bracket_around(at);
    while (bracket > token(word).opener) bracket = bracket_around(bracket);
    return bracket == token(word).opener ? 3 : -1;
  }
  if (text(word) == "let" || is_parameter(index)) return 2;
  return is_one_of(text(index + 1), {":", ":="}) && text(bracket_around(index)) != "[" ? 1 : 0;
}

std::vector<int> Cursor::variables() const {
  std::map<std::string_view, int> bindings;
  for (int index = statement.first; index < statement.end; ++index) {
    if (!is_variable(index)) continue;
    int& best = bindings.try_emplace(text(index), index).first->second;
    if (binding_strength(index) > binding_strength(best)) best = index;
  }
  std::vector<int> tokens;
  for (const auto& [name, index] : bindings) tokens.push_back(index);
  return tokens;
}

}  // namespace rw::lsp
