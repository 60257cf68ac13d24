// The grammar of `.rw`. Every token takes the blanks that follow it.
#pragma once

#include "dsl/tree_builder.h"

namespace rw::grammar {

using peg::at, peg::not_at, peg::one, peg::opt, peg::plus, peg::seq, peg::sor, peg::star;
using enum Syntax::Kind;

// Tokens

struct line_break : one<'\n', '\r'> {};
struct comment : seq<one<'#'>, star<peg::not_one<'\n', '\r'>>> {};
struct space : one<' ', '\t', '\f'> {};
struct blank : sor<space, comment> {};
struct blanks : seq<token_end, star<sor<blank, seq<at<line_break>, in_brackets, line_break>>>> {};
struct blank_lines : star<sor<blank, line_break>> {};

template <Words Text, typename... NotBefore>
struct symbol : seq<text<Text>, not_at<NotBefore>..., blanks> {};
template <Words Text>
struct word : seq<text<Text>, not_at<peg::identifier_other>> {};
template <Words Text>
struct keyword : seq<word<Text>, blanks> {};
// Lets what cannot start a statement continue the line before.
template <typename Rule>
struct continued : seq<blank_lines, Rule> {};

template <char C>
struct open : seq<one<C>, bracket_count<1>, blanks> {};
template <char C>
struct close : seq<one<C>, bracket_count<-1>, blanks> {};

struct comma : symbol<","> {};
struct colon : symbol<":", one<'='>> {};
struct equals : symbol<"=", one<'=', '>'>> {};
struct asterisk : symbol<"*", one<'*'>> {};
struct question : symbol<"?", one<'?'>> {};

struct operator_word
    : sor<word<"and">, word<"or">, word<"not">, word<"in">, word<"is">, word<"if">, word<"else">, word<"for">> {};
struct identifier : seq<opt<one<'$'>>, peg::identifier> {};
struct any_name : node<Name, identifier, blanks> {};
struct name : seq<not_at<operator_word>, any_name> {};

struct digits : seq<peg::digit, star<sor<peg::digit, one<'_'>>>> {};
struct exponent : seq<one<'e', 'E'>, opt<one<'+', '-'>>, digits> {};
struct real : sor<seq<digits, one<'.'>, opt<digits>, opt<exponent>>, seq<one<'.'>, digits, opt<exponent>>,
                  seq<digits, exponent>> {};
struct integer : sor<seq<peg::istring<'0', 'x'>, plus<peg::xdigit>>, digits> {};
struct number : seq<at<sor<peg::digit, one<'.'>>>, sor<node<Real, real, blanks>, node<Integer, integer, blanks>>> {};

template <char Quote>
struct unclosed
    : seq<one<Quote>, star<sor<seq<one<'\\'>, peg::not_one<'\n', '\r'>>, peg::not_one<Quote, '\n', '\r'>>>> {};
template <char Quote>
struct quoted : seq<unclosed<Quote>, expect<"a closing quote", one<Quote>>> {};
struct string : node<String, opt<one<'b', 'r'>>, sor<quoted<'"'>, quoted<'\''>>, blanks> {};

// Patterns and expressions, tightest first

struct pattern;
struct expression;
struct coalesce;
struct unary;
struct an_expression : expect<"an expression", expression> {};
struct a_pattern : expect<"a pattern or an expression", pattern> {};

template <typename Item>
struct commas : opt<Item, star<comma, Item>, opt<comma>> {};
struct close_paren : expect<"`,` or `)`", close<')'>> {};
struct close_bracket : expect<"`,` or `]`", close<']'>> {};

struct item : sor<node<Star, asterisk, a_pattern>, pattern> {};
struct items : node<Items, item, star<comma, expect<"a name or an expression", item>>> {};
struct keyword_argument
    : node<Keyword, at<peg::identifier, star<blank>, one<'='>, not_at<one<'=', '>'>>>, any_name, equals, a_pattern> {};

struct loop_name : sor<name, node<List, open<'('>, commas<loop_name>, close_paren>> {};
struct loop_names : node<Items, expect<"a name", loop_name>, star<comma, expect<"a name", loop_name>>> {};
struct for_clause : node<For, keyword<"for">, nested<loop_names>, expect<"`in`", keyword<"in">>,
                         expect<"an expression", coalesce>, star<keyword<"if">, expect<"a condition", coalesce>>> {};

struct comprehension : suffix<Comprehension, plus<for_clause>> {};
struct list : node<List, open<'['>, opt<item, sor<comprehension, seq<star<comma, item>, opt<comma>>>>, close_bracket> {
};
struct parenthesised : sor<node<List, at<one<'('>, blank_lines, one<')'>>, open<'('>, close<')'>>,
                           node<Group, open<'('>, expect<"a pattern or an expression", item>,
                                opt<suffix<List, comma, commas<item>>>, close_paren>> {};
struct argument : sor<node<DoubleStar, symbol<"**">, an_expression>, keyword_argument,
                      seq<item, opt<comprehension, suffix<List>>>> {};
struct primary : sor<string, name, number, list, parenthesised> {};

struct bound : sor<expression, node<Empty, token_end>> {};
struct slice_tail : suffix<Slice, symbol<":">, bound, opt<symbol<":">, bound>> {};
struct subscript
    : sor<node<Star, asterisk, an_expression>, seq<expression, opt<slice_tail>>, seq<at<one<':'>>, bound, slice_tail>> {
};
struct member : suffix<Member, symbol<".">, expect<"a name after `.`", sor<string, any_name>>> {};
struct postfix
    : seq<primary, star<at<one<'(', '[', '.', '?'>>, sor<suffix<Call, open<'('>, commas<argument>, close_paren>,
                                                         suffix<Index, open<'['>, commas<subscript>, close_bracket>,
                                                         member, suffix<Optional, question>>>> {};

template <typename Operator, typename Operand>
struct binary_tail : suffix<Binary, node<Token, Operator>, expect<"an operand", Operand>> {};

struct power : seq<postfix, opt<binary_tail<symbol<"**">, nested<unary>>>> {};
struct unary : sor<node<Negate, symbol<"-">, expect<"an operand", nested<unary>>>, power> {};
struct product
    : seq<unary, star<binary_tail<sor<asterisk, symbol<"//">, symbol<"/">, symbol<"%">, symbol<"@">>, unary>>> {};
struct sum : seq<product, star<binary_tail<sor<symbol<"+">, symbol<"-", one<'>'>>>, product>>> {};

template <typename Rule>
struct bindable : sor<node<Bind, at<identifier, star<blank>, text<":=">>, name, symbol<":=">,
                           expect<"a pattern", nested<bindable<Rule>>>>,
                      Rule> {};
template <typename Rule>
struct alternatives
    : seq<Rule, star<suffix<Alternative, continued<symbol<"|">>, blank_lines, expect<"a pattern", Rule>>>> {};

struct comparator : sor<symbol<"==">, symbol<"!=">, symbol<"<=">, symbol<">=">, symbol<"<">, symbol<">">, keyword<"in">,
                        seq<keyword<"not">, keyword<"in">>> {};
struct comparison : seq<sum, opt<sor<suffix<Compare, plus<node<Token, comparator>, expect<"an operand", sum>>>,
                                     suffix<Is, node<Token, keyword<"is">, opt<keyword<"not">>>,
                                            expect<"a pattern", bindable<alternatives<unary>>>>>>> {};
struct negation : sor<node<Not, keyword<"not">, expect<"a condition", nested<negation>>>, comparison> {};
struct conjunction
    : seq<negation, star<suffix<And, continued<keyword<"and">>, blank_lines, expect<"a condition", negation>>>> {};
struct disjunction
    : seq<conjunction, star<suffix<Or, continued<keyword<"or">>, blank_lines, expect<"a condition", conjunction>>>> {};
struct coalesce : seq<disjunction, star<suffix<Coalesce, symbol<"??">, expect<"an operand", disjunction>>>> {};
// Most arguments are one token, which need not pass through every level.
struct lone_token
    : seq<at<plus<peg::identifier_other>, one<',', ')', ']'>>, sor<name, seq<at<digits, one<',', ')', ']'>>, number>>> {
};
struct conditional : nested<coalesce, opt<suffix<Conditional, keyword<"if">, expect<"a condition", coalesce>,
                                                 expect<"`else`", keyword<"else">>, an_expression>>> {};
struct expression : sor<lone_token, conditional> {};

template <typename Type>
struct constraint : sor<seq<node<Token, keyword<"const">>, opt<not_at<word<"where">>, Type>>, Type> {};
struct typed : seq<expression, opt<suffix<Typed, colon, expect<"`const` or a type", nested<constraint<postfix>>>>>> {};
struct pattern : sor<lone_token, bindable<alternatives<typed>>> {};

// Parts of statements

struct a_name : expect<"a name", name> {};
struct a_string : expect<"a quoted text", string> {};
struct end_of_line : expect<"the end of the line", sor<line_break, peg::eof, at<one<'}'>>>> {};

template <typename Statement>
struct lines : seq<blank_lines, star<Statement, end_of_line, blank_lines>> {};
template <Words Expected, typename Statement>
struct block : seq<continued<one<'{'>>, lines<Statement>, expect<Expected, symbol<"}">>> {};

struct options : node<Options, open<'['>, commas<sor<keyword_argument, name>>, close_bracket> {};
struct parameter : node<Parameter, opt<node<Token, sor<symbol<"**">, asterisk>>>, name, opt<node<Optional, question>>,
                        opt<node<Annotation, colon, expect<"a type", constraint<alternatives<expression>>>>>,
                        opt<sor<node<Default, equals, an_expression>, node<Derived, symbol<":=">, an_expression>>>,
                        opt<node<When, keyword<"when">, an_expression>>> {};
struct parameters : node<Parameters, open<'('>, commas<parameter>, close_paren> {};
struct some_parameters : expect<"`(`", parameters> {};
struct definition : seq<expect<"`=`", continued<equals>>, blank_lines, a_pattern> {};

struct line : node<Line, items, opt<equals, blank_lines, expect<"a pattern or an expression", items>>> {};
struct where : node<Where, keyword<"where">, expect<"a condition", expression>> {};
struct let : node<Let, keyword<"let">, loop_names, definition> {};
struct clauses : star<continued<sor<where, let>>> {};
struct step : sor<let, node<Return, keyword<"return">, expect<"a value", items>>, line> {};
template <Words Keyword>
struct steps : node<Replace, keyword<Keyword>, expect<"`{`", block<"an assignment or `}`", step>>> {};
struct match_block : node<Match, keyword<"match">, block<"a pattern or `}`", line>> {};
struct short_match : node<Match, line> {};
struct arrow : node<Arrow, expect<"`=>`", continued<symbol<"=>">>>, blank_lines,
                    expect<"a replacement", sor<seq<at<one<'*'>>, item>, pattern>>> {};

// Statements

struct short_rule : seq<short_match, clauses, arrow, clauses> {};
struct long_rule
    : seq<continued<one<'{'>>, blank_lines, expect<"`match {`", match_block>, clauses, blank_lines,
          expect<"`where`, `let` or `replace`", steps<"replace">>, blank_lines, expect<"`}`", symbol<"}">>> {};
struct rule : node<Rule, keyword<"rule">, expect<"the rule's name", name>, opt<options>,
                   expect<"`:` or `{`", sor<seq<colon, blank_lines, expect<"a pattern", short_rule>>, long_rule>>> {};

struct query : seq<expect<"a pattern", sor<match_block, short_match>>, clauses> {};
struct forbid
    : node<Forbid, keyword<"forbid">, a_string,
           expect<"`:` or `{`", sor<seq<colon, blank_lines, query>,
                                    seq<one<'{'>, blank_lines, query, blank_lines, expect<"`}`", symbol<"}">>>>>> {};

struct short_test : seq<colon, blank_lines, node<Arrow, a_pattern>, arrow> {};
struct long_test
    : seq<continued<one<'{'>>, blank_lines, expect<"`given`", steps<"given">>, blank_lines,
          expect<"`expect`", sor<node<Arrow, keyword<"expect">, at<word<"unchanged">>, name>, steps<"expect">>>,
          blank_lines, expect<"`}`", symbol<"}">>> {};
struct test : node<Test, keyword<"test">, a_string, opt<options>, opt<parameters>, opt<options>,
                   expect<"`:` or `{`", sor<short_test, long_test>>> {};

struct require : node<Where, keyword<"require">, expect<"a condition", expression>, opt<comma, blank_lines, a_string>> {
};
struct before
    : node<Before,
           sor<node<Name, keyword<"always">>,
               seq<keyword<"before">, expect<"an opset", node<Integer, integer, blanks>>>>,
           expect<"`:`", colon>, sor<require, seq<a_name, opt<name>, opt<node<Default, equals, an_expression>>>>> {};
struct op_block : block<"`let`, `require`, `before` or `}`", sor<let, require, before>> {};
struct op : node<Op, keyword<"op">, a_name, star<member>, some_parameters, opt<continued<options>>,
                 opt<node<Arrow, continued<symbol<"->">>, blank_lines, an_expression>>,
                 opt<node<Default, continued<equals>, blank_lines, an_expression>>, opt<op_block>> {};

struct statement
    : sor<rule, op, skipped_test, test, node<Def, keyword<"def">, a_name, some_parameters, definition>,
          node<Pattern, keyword<"pattern">, a_name, some_parameters, definition>,
          node<Dialect, keyword<"dialect">, a_name>, node<Import, keyword<"import">, a_string>,
          node<Param, keyword<"param">, a_name, definition>, node<Stage, keyword<"stage">, opt<name>>,
          node<ExternDef, keyword<"extern">, expect<"`def`", keyword<"def">>, a_name, some_parameters>,
          node<Repeat, keyword<"repeat">, expect<"`{`", nested<block<"a statement or `}`", statement>>>>,
          node<Run, keyword<"run">, an_expression>, forbid, node<Enum, keyword<"enum">, a_name, some_parameters>,
          node<Attributes, keyword<"attributes">, a_name, some_parameters, opt<op_block>>> {};

struct file : node<File, lines<statement>, expect<"a statement", peg::eof>> {};
struct snippet : node<File, lines<sor<statement, node<Rule, short_rule>>>, expect<"a rule", peg::eof>> {};
struct the_end : seq<blank_lines, expect<"the end of the text", peg::eof>> {};
struct whole_query : seq<blank_lines, node<Rule, query>, the_end> {};
struct whole_expression : seq<blank_lines, an_expression, the_end> {};

}  // namespace rw::grammar
