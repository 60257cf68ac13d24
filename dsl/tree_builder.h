// PEGTL rules that build the syntax tree as they match. A finished node is pushed on a stack, and a parent takes
// its children from there. The grammar never backtracks over a finished node.
#pragma once

#include <algorithm>
#include <tao/pegtl.hpp>
#include <vector>

#include "dsl/syntax.h"

namespace rw::grammar {

namespace peg = tao::pegtl;

class TreeBuilder {
 public:
  explicit TreeBuilder(SyntaxTree& tree) : tree_(tree), token_end_(tree.source.text.data()) {}

  size_t size() const { return stack_.size(); }
  const Syntax* top() const { return stack_.back(); }
  void truncate(size_t size) { stack_.resize(size); }
  // Replaces the nodes from `first_child` up by their parent.
  void fold(Syntax::Kind kind, size_t first_child, const char* begin);

  // Spans end at their last token, not after the blanks that follow it.
  void end_token(const char* position) { token_end_ = position; }
  [[noreturn]] void fail(const char* position, std::string_view expected) const;

  void descend(const char* position);
  void ascend() { --depth_; }

  bool skips_tests = false;
  int open_brackets = 0;  // inside brackets, a line break is a blank

 private:
  uint32_t offset(const char* position) const { return position - tree_.source.text.data(); }

  SyntaxTree& tree_;
  std::vector<const Syntax*> stack_;
  const char* token_end_;
  int depth_ = 0;
};

// Adapts `Derived::run(input, builder, inner)` to PEGTL's calling convention; `inner()` matches the rules.
template <typename Derived, typename... Rules>
struct custom_rule {
  using rule_t = Derived;
  using subs_t = peg::type_list<Rules...>;

  template <peg::apply_mode A, peg::rewind_mode M, template <typename...> class Action,
            template <typename...> class Control, typename Input>
  static bool match(Input& in, TreeBuilder& builder) {
    return Derived::run(in, builder, [&] {
      return Control<peg::seq<Rules...>>::template match<A, peg::rewind_mode::required, Action, Control>(in, builder);
    });
  }
};

// A node whose children are the last `Adopted` finished nodes, and those that the rules make.
template <Syntax::Kind K, size_t Adopted, typename... Rules>
struct node_with : custom_rule<node_with<K, Adopted, Rules...>, Rules...> {
  static bool run(auto& in, TreeBuilder& builder, auto inner) {
    const size_t mark = builder.size();
    const char* begin = in.current();
    if (!inner()) {
      builder.truncate(mark);
      return false;
    }
    builder.fold(K, mark - Adopted, begin);
    return true;
  }
};

template <Syntax::Kind K, typename... Rules>
using node = node_with<K, 0, Rules...>;

// A node that starts with what was parsed just before: the left side of an operator.
template <Syntax::Kind K, typename... Rules>
using suffix = node_with<K, 1, Rules...>;

template <size_t N>
struct Words {
  // NOLINTNEXTLINE(google-explicit-constructor, modernize-avoid-c-arrays): made from a literal
  constexpr Words(const char (&text)[N]) { std::copy_n(text, N, letters.begin()); }
  constexpr std::string_view view() const { return {letters.data(), N - 1}; }
  std::array<char, N> letters{};
};

template <Words Text>
struct text : custom_rule<text<Text>> {
  static bool run(auto& in, TreeBuilder& /*builder*/, auto /*inner*/) {
    // The source ends with a 0, which no token has.
    for (size_t i = 0; i < Text.view().size(); ++i) {
      if (in.current()[i] != Text.letters[i]) return false;
    }
    in.bump(Text.view().size());
    return true;
  }
};

template <Words Expected, typename... Rules>
struct expect : custom_rule<expect<Expected, Rules...>, Rules...> {
  static bool run(auto& in, TreeBuilder& builder, auto inner) {
    if (!inner()) builder.fail(in.current(), Expected.view());
    return true;
  }
};

// Counts against the nesting limit, which keeps the parser's own recursion shallow.
template <typename... Rules>
struct nested : custom_rule<nested<Rules...>, Rules...> {
  static bool run(auto& in, TreeBuilder& builder, auto inner) {
    builder.descend(in.current());
    const bool matched = inner();
    builder.ascend();
    return matched;
  }
};

struct token_end : custom_rule<token_end> {
  static bool run(auto& in, TreeBuilder& builder, auto /*inner*/) {
    builder.end_token(in.current());
    return true;
  }
};

template <int Change>
struct bracket_count : custom_rule<bracket_count<Change>> {
  static bool run(auto& /*in*/, TreeBuilder& builder, auto /*inner*/) {
    builder.open_brackets += Change;
    return true;
  }
};

// In a formatted file, a statement that starts a line ends before the next line that starts with a word or a comment.
struct skipped_test : custom_rule<skipped_test> {
  static bool run(auto& in, TreeBuilder& builder, auto /*inner*/) {
    const std::string_view rest(in.current(), in.size());
    if (!builder.skips_tests || !rest.starts_with("test \"") || in.current() == in.begin() ||
        in.current()[-1] != '\n') {
      return false;
    }
    size_t end = rest.find('\n');
    while (end < rest.size() - 1 && std::string_view(" \n)]}").find(rest[end + 1]) != std::string_view::npos) {
      end = rest.find('\n', end + 1);
    }
    in.bump(std::min(end, rest.size()));
    return true;
  }
};

struct in_brackets : custom_rule<in_brackets> {
  static bool run(auto& /*in*/, TreeBuilder& builder, auto /*inner*/) { return builder.open_brackets > 0; }
};

}  // namespace rw::grammar
