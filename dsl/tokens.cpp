#include "dsl/tokens.h"

#include "dsl/grammar.h"

namespace rw {
namespace {

namespace peg = tao::pegtl;
using grammar::unclosed, peg::one, peg::opt, peg::seq, peg::sor;
using Input = peg::memory_input<peg::tracking_mode::lazy>;

template <char Quote>
struct closed : seq<unclosed<Quote>, one<Quote>> {};
struct closed_string : seq<opt<one<'b', 'r'>>, sor<closed<'"'>, closed<'\''>>> {};
struct open_string : seq<opt<one<'b', 'r'>>, sor<unclosed<'"'>, unclosed<'\''>>> {};
struct pair : sor<seq<one<'=', '!', '<', '>', ':'>, one<'='>>, seq<one<'=', '-'>, one<'>'>>, peg::two<'*'>,
                  peg::two<'/'>, peg::two<'?'>> {};

template <typename... Rules>
bool take(Input& in) {
  return peg::parse<sor<Rules..., peg::failure>>(in);  // `sor` rewinds after each choice but its last
}

Token::Kind take_token(Input& in) {
  if (take<grammar::comment>(in)) return Token::Kind::Comment;
  if (take<closed_string>(in)) return Token::Kind::String;
  if (take<open_string>(in)) return Token::Kind::OpenString;
  if (take<grammar::identifier, one<'$'>>(in)) return Token::Kind::Word;
  if (take<grammar::real, grammar::integer>(in)) return Token::Kind::Number;
  take<pair, peg::any>(in);
  return Token::Kind::Symbol;
}

}  // namespace

int Tokens::index_at(uint32_t offset) const {
  return static_cast<int>(std::ranges::lower_bound(code, offset, {}, &Token::begin) - code.begin());
}

Tokens tokenize(std::string_view text) {
  Tokens tokens;
  Input in(text.data(), text.size(), "");
  int line = 0;
  int opener = Token::kNone;
  while (!in.empty()) {
    if (take<grammar::space>(in)) continue;
    if (take<peg::string<'\r', '\n'>, grammar::line_break>(in)) {
      ++line;
      continue;
    }
    const char* begin = in.current();
    const Token::Kind kind = take_token(in);
    const Token token{kind, {begin, in.current()}, static_cast<uint32_t>(begin - text.data()), line, opener};
    if (token.opens()) opener = static_cast<int>(tokens.code.size());
    if (token.closes() && opener != Token::kNone) opener = tokens.code[opener].opener;
    (token.is(Token::Kind::Comment) ? tokens.comments : tokens.code).push_back(token);
  }
  return tokens;
}

}  // namespace rw
