#include "adapters/kaldi/config.h"

#include <fmt/format.h>

#include <tao/pegtl.hpp>

#include "adapters/kaldi/stream.h"
#include "dsl/limits.h"
#include "dsl/text.h"

namespace rw::kaldi {
namespace {

namespace peg = tao::pegtl;
using peg::blank, peg::not_at, peg::not_one, peg::one, peg::opt, peg::plus, peg::seq, peg::sor, peg::star;

struct blanks : star<blank> {};

// A value without quotes may hold blanks, and runs up to the next key.
struct name : seq<peg::identifier_first, star<sor<peg::identifier_other, one<'-', '.'>>>> {};
struct key : name {};
struct piece : plus<not_one<' ', '\t', '='>> {};
struct bare : seq<opt<piece>, star<plus<blank>, not_at<name, blanks, one<'='>>, piece>> {};
template <char Quote>
struct inside : star<not_one<Quote>> {};
template <char Quote>
struct quoted : seq<one<Quote>, inside<Quote>, one<Quote>> {};
struct option : seq<key, one<'='>, sor<quoted<'"'>, quoted<'\''>, bare>> {};
struct options : seq<blanks, star<option, blanks>, peg::eof> {};

struct word : plus<not_one<' ', '\t', '(', ')', ','>> {};
struct open : one<'('> {};
struct close : one<')'> {};
struct term : seq<blanks, word, blanks, sor<seq<open, peg::list<term, one<','>>, close, blanks>, not_at<one<'('>>>> {};
struct descriptor : seq<term, peg::eof> {};

struct TakeValue {
  static void apply(const auto& in, std::vector<Option>& found) { found.back().value = in.string_view(); }
};

template <typename Rule>
struct Action : peg::nothing<Rule> {};
template <>
struct Action<key> {
  static void apply(const auto& in, std::vector<Option>& found) { found.push_back({in.string_view()}); }
};
template <>
struct Action<bare> : TakeValue {};
template <char Quote>
struct Action<inside<Quote>> : TakeValue {};

// These work on the calls that are open.
template <>
struct Action<word> {
  static void apply(const auto& in, std::vector<Term*>& calls) {
    calls.back()->arguments.push_back({in.string_view()});
  }
};
template <>
struct Action<open> {
  static void apply0(std::vector<Term*>& calls) {
    if (calls.size() > limits::kNesting) {
      throw FormatError(fmt::format("descriptors may only be nested {} deep", limits::kNesting));
    }
    calls.push_back(&calls.back()->arguments.back());
  }
};
template <>
struct Action<close> {
  static void apply0(std::vector<Term*>& calls) { calls.pop_back(); }
};

template <typename Rule>
bool parse(std::string_view text, auto&... state) {
  return peg::parse<Rule, Action>(peg::memory_input<peg::tracking_mode::lazy>(text.data(), text.size(), ""), state...);
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 100;
  return quote(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

bool means_the_same(const Term& a, const Term& b) {
  const bool are_numbers = !is_legal_name(a.word) && real_in(a.word);
  const bool are_integers = integer_in(a.word) && integer_in(b.word);
  return (a.word == b.word || (are_integers ? integer_in(a.word) == integer_in(b.word)
                                            : are_numbers && real_in(a.word) == real_in(b.word))) &&
         std::ranges::equal(a.arguments, b.arguments, means_the_same);
}

}  // namespace

const Option* Line::find(std::string_view key) const {
  const auto found = std::ranges::find(options, key, &Option::key);
  return found == options.end() ? nullptr : &*found;
}

std::string_view Line::get(std::string_view key) const {
  if (find(key) == nullptr) throw FormatError(fmt::format("it lacks `{}=`", key));
  return find(key)->value;
}

int32_t Line::integer(std::string_view key, int32_t least) const {
  const std::optional<int32_t> number = integer_in(get(key));
  if (number && *number >= least) return *number;
  throw FormatError(fmt::format("`{}` must be an integer from {} up, not {}", key, least, excerpt(get(key))));
}

std::vector<Option> parse_options(std::string_view text) {
  std::vector<Option> found;
  if (parse<options>(text, found)) return found;
  throw FormatError(fmt::format("options are written `key=value`, with no blank at the `=`, unlike {}", excerpt(text)));
}

Line parse_line(std::string_view text) {
  Cursor cursor(text.substr(0, text.find('#')), false);
  if (cursor.peek().empty()) return {text};
  return {text, cursor.token(), parse_options(cursor.rest)};
}

Term parse_descriptor(std::string_view text) {
  Term all;
  std::vector<Term*> calls = {&all};
  if (parse<descriptor>(text, calls)) return std::move(all.arguments[0]);
  throw FormatError(fmt::format("{} is no descriptor: mind its commas and brackets", excerpt(text)));
}

std::string_view descriptor_arguments(std::string_view name) {
  using Form = std::pair<std::string_view, std::string_view>;
  static constexpr auto kForms = std::to_array<Form>({
      {"Append", "d+"},
      {"Const", "fi"},
      {"Failover", "dd"},
      {"IfDefined", "d"},
      {"Offset", "di?"},
      {"ReplaceIndex", "dti"},
      {"Round", "di"},
      {"Scale", "fd"},
      {"Sum", "d+"},
      {"Switch", "d+"},
  });
  const auto* found = std::ranges::find(kForms, name, &Form::first);
  return found == kForms.end() ? std::string_view() : found->second;
}

bool is_legal_name(std::string_view text) { return parse<seq<name, peg::eof>>(text); }

std::string with_options(const Line& line, const Changes& changes) {
  std::string text;
  const char* copied = line.text.data();
  for (const Option& option : line.options) {
    const auto change = std::ranges::find(changes, option.key, &Changes::value_type::first);
    if (change == changes.end() || change->second == option.value) continue;
    if (option.key == "input" && means_the_same(parse_descriptor(option.value), parse_descriptor(change->second))) {
      continue;
    }
    text.append(copied, option.value.data()).append(change->second);
    copied = option.value.data() + option.value.size();
  }
  const char* end = line.text.data() + line.text.substr(0, line.text.find('#')).find_last_not_of(kBlanks) + 1;
  text.append(copied, std::max(copied, end));
  for (const auto& [key, value] : changes) {
    if (line.find(key) == nullptr) text += fmt::format(" {}={}", key, value);
  }
  return text.append(std::max(copied, end), line.text.data() + line.text.size());
}

}  // namespace rw::kaldi
