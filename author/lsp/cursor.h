// A place in a document, and what the tokens of its statement say about it.
#pragma once

#include <string>

#include "author/lsp/document.h"

namespace rw::lsp {

class Cursor {
 public:
  Cursor(const Document& document, uint32_t offset);

  // Empty outside the statement.
  std::string_view text(int token) const;
  // The bracket or brace of this statement that a token stands in, or else Token::kNone.
  int bracket_around(int token) const;
  // The dotted name that ends at a token, as `custom.Blend`; empty if something else stands before a dot.
  std::string dotted_name(int last) const;
  // The names that a parenthesis calls: one, or those of `(RELU | TANH)(`.
  std::vector<std::string> callees(int bracket) const;
  bool may_start_statement() const;
  // Whether it is the `axis` of `axis=1`.
  bool is_label(int token) const;
  // For each variable of the statement, the token that most likely binds it.
  std::vector<int> variables() const;
  bool is_parameter(int token) const;

  const Document& document;
  uint32_t offset;
  int at;  // the word or the string that it is in or touches, or else the next token
  bool on_word = false;
  bool in_string = false;
  bool is_mute = false;  // in a comment or a number
  Statement statement;

 private:
  const Token& token(int index) const { return document.tokens.code[index]; }
  bool is_variable(int index) const;
  int binding_strength(int index) const;
};

}  // namespace rw::lsp
