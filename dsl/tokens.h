// Rule text as a row of tokens, for tools that need what the tree leaves out, or whose text does not parse yet.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace rw {

struct Token {
  enum class Kind : uint8_t {
    Word,  // a name or a keyword
    Number,
    String,
    OpenString,  // its line ends before its closing quote
    Symbol,      // an operator, a bracket, or any other byte
    Comment,
  };
  static constexpr int kNone = -1;

  Kind kind;
  std::string_view text;
  uint32_t begin = 0;
  int line = 0;
  int opener = kNone;  // the index of the bracket or brace that it stands in, or that it closes

  uint32_t end() const { return begin + text.size(); }
  bool is(Kind other) const { return kind == other; }
  bool opens() const { return text == "(" || text == "[" || text == "{"; }
  bool closes() const { return text == ")" || text == "]" || text == "}"; }
};

struct Tokens {
  std::vector<Token> code;
  std::vector<Token> comments;

  // The index of the first token of code that begins at or after `offset`.
  int index_at(uint32_t offset) const;
};

// Takes any text, which must outlive the tokens.
Tokens tokenize(std::string_view text);

}  // namespace rw
