#include "dsl/format.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

#include "dsl/error.h"
#include "dsl/limits.h"
#include "dsl/syntax.h"
#include "dsl/text.h"
#include "dsl/tokens.h"

namespace rw {
namespace {

using Kind = Syntax::Kind;

constexpr int kStep = 2;
// Without it, lines that align with the end of a huge one would make the result quadratic.
constexpr int kDeepestIndent = 100;

// What the tree says of a token.
struct Role {
  bool is_operand = false;       // a name or a literal, and no keyword
  bool is_infix = false;         // an operator with two operands
  bool is_tight = false;         // the `=` of `axis=1`
  bool stands_apart = false;     // a bracket that neither calls nor indexes, as that of `[once]`
  bool starts_item = false;      // of the file or of a block
  bool is_tall = false;          // a `{` whose block has several lines
  bool is_condition = false;     // at the `if` of `a if c else b`
  int operation = Token::kNone;  // at an operator or just after it: where its expression starts
};

class RoleFinder {
 public:
  explicit RoleFinder(const Tokens& tokens) : tokens_(tokens), roles_(tokens.code.size()) {}

  std::vector<Role> find(const Syntax& file) && {
    visit(file, 0);
    for (const Token& token : tokens_.code) {
      if (token.text == "}") roles_[token.opener].is_tall = token.line != tokens_.code[token.opener].line;
    }
    return std::move(roles_);
  }

 private:
  int first(const Syntax& node) const { return tokens_.index_at(node.span.begin); }

  // `start` is the node's first token, but for the tail of a chain of `else`, where it is the chain's.
  void visit(const Syntax& node, int start) {
    switch (node.kind) {
      case Kind::Name:
      case Kind::Integer:
      case Kind::Real:
      case Kind::String: roles_[start].is_operand = true; break;
      case Kind::Keyword: roles_[start + 1].is_tight = true; break;
      case Kind::Options: roles_[start].stands_apart = true; break;
      case Kind::Parameters: roles_[start].stands_apart = tokens_.code[start - 1].text == "]"; break;
      case Kind::Parameter:
        if (node.size() > 1 && node[1].is(Kind::Default)) roles_[first(node[1])].is_tight = true;
        break;
      case Kind::Binary: roles_[first(node[1])].is_infix = true; [[fallthrough]];
      case Kind::Compare:
      case Kind::Is:
      case Kind::And:
      case Kind::Or:
      case Kind::Coalesce:
      case Kind::Alternative:
      case Kind::Conditional: mark_operators(node, start); break;
      default: break;
    }
    for (const Syntax* child : node.children) {
      const int index = first(*child);
      const int opener = tokens_.code[index].opener;
      if (node.is(Kind::File) || (opener >= start && tokens_.code[opener].text == "{")) {
        roles_[index].starts_item = true;
      }
      const bool chains = node.is(Kind::Conditional) && child->is(Kind::Conditional) && child == &node.back();
      visit(*child, chains ? start : index);
    }
  }

  void mark_operators(const Syntax& node, int start) {
    for (size_t i = 1; i < node.size(); ++i) {
      for (int index = tokens_.index_at(node[i - 1].span.end), last = first(node[i]); index <= last; ++index) {
        roles_[index].operation = start;
        roles_[index].is_condition = node.is(Kind::Conditional) && i == 1;
      }
    }
  }

  const Tokens& tokens_;
  std::vector<Role> roles_;
};

std::string comment_text(const Token& comment) {
  std::string text(comment.text);
  absl::StripTrailingAsciiWhitespace(&text);
  std::ranges::replace(text, '\t', ' ');
  return text;
}

class Writer {
 public:
  Writer(const Tokens& tokens, std::vector<Role> roles)
      : code_(tokens.code), comments_(tokens.comments), roles_(std::move(roles)), continuations_(code_.size()) {}

  std::string write() && {
    for (int index = 0; index < std::ssize(code_); ++index) write_token(index);
    write_comments(UINT32_MAX, 0, /*between_items=*/true);
    if (!out_.empty()) out_ += '\n';
    return std::move(out_);
  }

 private:
  // The file, a block, or a pair of brackets.
  struct Level {
    bool is_block = false;
    int content = 0;  // the column of its items
    int close = 0;    // and that of its closing bracket
    int indent = 0;   // of the latest line that started in it
    bool has_line = false;
    bool is_subscript = false;
  };

  void write_token(int index) {
    const Token& token = code_[index];
    const bool starts_item = roles_[index].starts_item;
    const bool between_items = starts_item || token.text == "}";
    Level& level = levels_.back();
    const bool commented = !comments_.empty() && comments_[0].begin < token.begin;
    const bool breaks = index == 0 || commented || (token.line != code_[index - 1].line && token.text != "{") ||
                        (between_items && token.opener != Token::kNone && roles_[token.opener].is_tall);
    if (breaks) {
      const int indent = indent_of(index);
      write_comments(token.begin, token.closes() ? level.content : indent, between_items);
      start_line(token, indent, starts_item);
      level.indent = indent_;
      level.has_line = true;
    } else if (has_space_before(index)) {
      append(" ");
    }
    const bool aligns = breaks ? !starts_item : !level.is_block && !level.has_line;
    continuations_[index] = aligns ? column_ : level.indent + kStep;
    append(token.text);
    line_ = token.line;
    at_top_ = token.text == "{";
    if (token.opens()) levels_.push_back(level_opened_by(index));
    if (token.closes()) levels_.pop_back();
  }

  void write_comments(uint32_t before, int indent, bool between_items) {
    for (; !comments_.empty() && comments_[0].begin < before; comments_ = comments_.subspan(1)) {
      if (comments_[0].line == line_) {
        append("  ");
      } else {
        start_line(comments_[0], indent, between_items);
      }
      append(comment_text(comments_[0]));
      line_ = comments_[0].line;
    }
  }

  void start_line(const Token& token, int indent, bool may_follow_blank_line) {
    if (!out_.empty()) out_ += may_follow_blank_line && !at_top_ && token.line > line_ + 1 ? "\n\n" : "\n";
    at_top_ = false;
    column_ = indent_ = std::min(indent, kDeepestIndent);
    out_.append(indent_, ' ');
  }

  void append(std::string_view text) {
    out_ += text;
    column_ += static_cast<int>(character_count(text));
  }

  Level level_opened_by(int index) const {
    if (code_[index].text == "{") {
      // That of `match` or `given` belongs to this line, and any other to the whole statement.
      const bool follows_keyword = code_[index - 1].is(Token::Kind::Word) && !roles_[index - 1].is_operand;
      const int outer = follows_keyword ? indent_ : levels_.back().content;
      return {true, outer + kStep, outer, outer + kStep};
    }
    const bool hangs = code_[index + 1].line != code_[index].line;
    const int content = hangs ? indent_ + kStep : column_;
    return {false, content, hangs ? indent_ : column_ - 1, content, false, code_[index].text == "[" && applies(index)};
  }

  int indent_of(int index) const {
    const Token& token = code_[index];
    const Role& role = roles_[index];
    const Level& level = levels_.back();
    if (token.closes()) return level.close;
    if (role.starts_item || token.text == "{") return level.content;
    if (role.operation != Token::kNone) {
      // The tree does not say just where parentheses stand: its start may lie outside this level, or deeper in it.
      int start = role.operation;
      while (start > token.opener && code_[start].opener != token.opener) start = code_[start].opener;
      return (start > token.opener ? continuations_[start] : level.content) + (role.is_condition ? kStep : 0);
    }
    const std::string_view before = code_[index - 1].text;
    if (before == "=" || before == "=>" || before == "->") return level.indent + kStep;
    return level.content + (level.is_block ? kStep : 0);
  }

  // Whether a bracket calls or indexes what stands before it.
  bool applies(int index) const {
    if (roles_[index].starts_item || roles_[index].stands_apart) return false;
    const std::string_view before = code_[index - 1].text;
    return roles_[index - 1].is_operand || before == ")" || before == "]" || before == "?";
  }

  bool has_space_before(int index) const {
    const std::string_view before = code_[index - 1].text;
    const std::string_view text = code_[index].text;
    if (before == "(" || before == "[" || before == "." || text == ")" || text == "]" || text == ",") return false;
    if (before == ",") return true;
    if (text == ".") return code_[index - 1].is(Token::Kind::Number);  // which would take the dot
    if (text == "?") return before == "?";
    if (text == ":" || roles_[index].is_tight || roles_[index - 1].is_tight) return false;
    if (before == ":") return !levels_.back().is_subscript;
    if (before == "-" || before == "*" || before == "**") return roles_[index - 1].is_infix;
    if (text == "(" || text == "[") return !applies(index);
    return before != "{" || text != "}";
  }

  std::span<const Token> code_;
  std::span<const Token> comments_;  // those that are still to come
  std::vector<Role> roles_;
  std::vector<int> continuations_;  // the column of the further lines of an expression that starts at each token
  std::vector<Level> levels_ = {{.is_block = true}};
  std::string out_;
  int line_ = -1;  // in the input, of what was written last
  int indent_ = 0;
  int column_ = 0;
  bool at_top_ = true;  // of the file or of a block
};

bool same_shape(const Syntax& a, const Syntax& b) {
  return a.kind == b.kind && std::ranges::equal(a.children, b.children,
                                                [](const Syntax* x, const Syntax* y) { return same_shape(*x, *y); });
}

bool means_the_same(const Syntax& tree, const Tokens& tokens, const std::string& text) try {
  const Tokens again = tokenize(text);
  return same_shape(tree, *parse({"", text})->root) &&
         std::ranges::equal(tokens.code, again.code, {}, &Token::text, &Token::text) &&
         std::ranges::equal(tokens.comments, again.comments, {}, comment_text, &Token::text);
} catch (const Error&) {
  return false;
}

}  // namespace

std::string formatted(Source source) {
  if (source.text.size() > limits::kRuleFileBytes) {
    throw Error(fmt::format("{} is too large to format", printable(source.name)),
                fmt::format("a rule file may have {} MiB", limits::kRuleFileBytes >> 20));
  }
  const std::unique_ptr<SyntaxTree> tree = parse(std::move(source));
  const Tokens tokens = tokenize(tree->source.text);
  std::string text = Writer(tokens, RoleFinder(tokens).find(*tree->root)).write();
  if (!means_the_same(*tree->root, tokens, text)) {
    throw Error(fmt::format("cannot format {} without changing its meaning", printable(tree->source.name)),
                "this is a fault of the formatter; please report it");
  }
  return text;
}

}  // namespace rw
