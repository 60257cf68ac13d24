#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <array>
#include <charconv>

#include "dsl/error.h"
#include "dsl/grammar.h"
#include "dsl/limits.h"
#include "dsl/text.h"

namespace rw {
namespace grammar {
namespace {

bool is_word_character(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// The word, the operator or the one character at the start of `rest`.
std::string_view first_token(std::string_view rest) {
  if (rest.empty()) return rest;
  for (const std::string_view pair : {"=>", "->", "==", "!=", "<=", ">=", ":=", "**", "??", "&&", "||", "//", "/*"}) {
    if (rest.starts_with(pair)) return pair;
  }
  if (rest.starts_with("...")) return "...";
  size_t size = 1;
  const auto goes_on = [&](char c) { return is_word_character(rest[0]) ? is_word_character(c) : (c & 0xc0) == 0x80; };
  while (size < rest.size() && goes_on(rest[size])) ++size;
  return rest.substr(0, size);
}

// The usual mistakes. An empty field matches anything, and the first row that matches wins.
struct Mistake {
  std::string_view expected, found, hint;
};
constexpr auto kMistakes = std::to_array<Mistake>({
    {"", "\u00a0", "this is a no-break space; type a plain one"},
    {"", "\u201c", "use straight quotes"},
    {"", "\u201d", "use straight quotes"},
    {"", "\u2018", "use straight quotes"},
    {"", "\u2019", "use straight quotes"},
    {"", "&&", "write `and`"},
    {"", "||", "write `or`"},
    {"", "!", "write `not`"},
    {"", "//", "a comment starts with `#`"},
    {"", "/*", "a comment starts with `#`"},
    {"", ";", "each statement has a line of its own, and no `;`"},
    {"", "...", "`*_` matches any operands, and `**_` any attributes"},
    {"`=>`", ")", "this closes no bracket"},
    {"`=>`", "", "a rule reads `pattern => replacement`"},
    {"`else`", "", "a rule's condition follows `where`; `if` is for `a if c else b`"},
    {"`:` or `{`", "-", "a name holds only letters, digits and `_`"},
    {"`,` or `)`", "=>", "is a bracket left open?"},
    {"`,` or `]`", "=>", "is a bracket left open?"},
    {"the end of the line", "=", "to compare, write `==`"},
});

std::string hint_for(std::string_view expected, std::string_view found) {
  for (const Mistake& mistake : kMistakes) {
    if ((mistake.expected.empty() || mistake.expected == expected) &&
        (mistake.found.empty() || mistake.found == found)) {
      return std::string(mistake.hint);
    }
  }
  if (found.empty()) return "";
  if (!absl::ascii_isascii(found[0])) return "outside strings and comments, rules are ASCII";
  if (!expected.starts_with("a statement")) return "";
  const std::vector<std::string> keywords = {"dialect", "import", "param", "rule", "def",  "pattern", "stage",
                                             "repeat",  "forbid", "test",  "op",   "enum", "extern",  "run"};
  const std::string near = suggestion(found, keywords);
  return near.empty() ? "a rule reads `rule name: pattern => replacement`" : near;
}

}  // namespace

void TreeBuilder::fold(Syntax::Kind kind, size_t first_child, const char* begin) {
  const std::span<const Syntax* const> made = std::span(stack_).subspan(first_child);
  const uint32_t start = made.empty() ? offset(begin) : std::min(offset(begin), made[0]->span.begin);
  Syntax node{kind, 1, {&tree_.source, start, std::max(start, offset(token_end_))}, {}};
  std::pmr::polymorphic_allocator<> memory(&tree_.memory);
  if (kind == Group) {
    node.kind = made[0]->kind;
    node.height = made[0]->height;
    node.children = made[0]->children;
    if (node.children.empty()) node.span = made[0]->span;  // a leaf is known by its text
  } else if (!made.empty()) {
    auto* children = memory.allocate_object<const Syntax*>(made.size());
    std::ranges::copy(made, children);
    node.children = {children, made.size()};
    for (const Syntax* child : made) node.height = std::max<int>(node.height, child->height + 1);
  }
  if (node.height > limits::kExpressionHeight) {
    throw Error(node.span, fmt::format("an expression may chain at most {} operations", limits::kExpressionHeight));
  }
  stack_.resize(first_child);
  stack_.push_back(memory.new_object<Syntax>(node));
}

void TreeBuilder::fail(const char* position, std::string_view expected) const {
  const std::string_view text = tree_.source.text;
  const std::string_view found = first_token(text.substr(offset(position)));
  if (found.empty() || found == "\n" || found == "\r") {
    const uint32_t at = expected == "a closing quote" ? offset(position) : offset(token_end_);
    throw Error({&tree_.source, at, at},
                fmt::format("expected {}, but the {} ends", expected, found.empty() ? "text" : "line"),
                hint_for(expected, ""));
  }
  // A try that was given up may have read past this place.
  const std::string_view gap(std::min(token_end_, position), position);
  const bool on_later_line = gap.find_first_of("\r\n") != std::string_view::npos;
  throw Error(
      {&tree_.source, offset(position), static_cast<uint32_t>(offset(position) + found.size())},
      fmt::format("expected {}, but found `{}`", expected, printable(found)),
      open_brackets > 0 && on_later_line ? "is a bracket on an earlier line left open?" : hint_for(expected, found));
}

void TreeBuilder::descend(const char* position) {
  if (++depth_ > limits::kNesting) {
    throw Error({&tree_.source, offset(position), offset(position)},
                fmt::format("brackets may nest at most {} deep", limits::kNesting));
  }
}

}  // namespace grammar

namespace {

void require_utf8(const Source& source) {
  if (std::ranges::all_of(source.text, [](char c) { return static_cast<signed char>(c) > 0; })) return;
  tao::pegtl::memory_input<tao::pegtl::tracking_mode::lazy> in(source.text, "");
  tao::pegtl::parse<tao::pegtl::star<tao::pegtl::utf8::not_one<0>>>(in);
  if (in.empty()) return;
  const auto at = static_cast<uint32_t>(source.text.size() - in.size());
  throw Error(
      fmt::format("{} is not UTF-8 text, at line {}", printable(source.name), Span{&source, at, at}.location().line),
      "a rule file is plain text; if this one is in UTF-16 or Latin-1, save it as UTF-8");
}

}  // namespace

std::unique_ptr<SyntaxTree> parse(Source source, Grammar grammar) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (source.text.starts_with(kByteOrderMark)) source.text.erase(0, kByteOrderMark.size());
  require_utf8(source);

  auto tree = std::make_unique<SyntaxTree>();
  tree->source = std::move(source);
  tree->source.count_lines();
  grammar::TreeBuilder builder(*tree);
  tao::pegtl::memory_input<tao::pegtl::tracking_mode::lazy> in(tree->source.text, "");
  switch (grammar) {
    case Grammar::Untested: builder.skips_tests = true; [[fallthrough]];
    case Grammar::File: tao::pegtl::parse<grammar::file>(in, builder); break;
    case Grammar::Snippet: tao::pegtl::parse<grammar::snippet>(in, builder); break;
    case Grammar::Query: tao::pegtl::parse<grammar::whole_query>(in, builder); break;
    case Grammar::Expression: tao::pegtl::parse<grammar::whole_expression>(in, builder); break;
  }
  tree->root = builder.top();
  return tree;
}

std::string string_value(const Syntax& literal) {
  const std::string_view text = literal.text();
  const size_t start = text.find_first_of("\"'") + 1;
  const std::string_view body = text.substr(start, text.size() - start - 1);
  if (text[0] == 'r') return std::string(body);

  // As in Python, an escape that means nothing stays as it is, so "\d+" is a working regular expression.
  constexpr std::string_view kEscapes = "ntr0\\\"'";
  constexpr std::string_view kMeanings("\n\t\r\0\\\"'", kEscapes.size());
  std::string value;
  for (size_t i = 0; i < body.size(); ++i) {
    const std::string_view rest = body.substr(i + 1);
    uint8_t byte = 0;
    if (body[i] == '\\' && kEscapes.find(rest[0]) != std::string_view::npos) {
      value += kMeanings[kEscapes.find(rest[0])];
      ++i;
    } else if (body[i] == '\\' && rest.size() > 2 && rest[0] == 'x' &&
               std::from_chars(&rest[1], &rest[1] + 2, byte, 16).ptr == &rest[1] + 2) {
      value += static_cast<char>(byte);
      i += 3;
    } else {
      value += body[i];
    }
  }
  return value;
}

}  // namespace rw
