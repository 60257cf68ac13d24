#include "author/search/vocabulary.h"

#include <absl/strings/numbers.h>

#include <set>

#include "dsl/text.h"

namespace rw::search {
namespace {

using Kind = Syntax::Kind;

template <typename Item>
void add_once(std::vector<Item>& items, const Item& item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(item);
}

void add_words(const Code& code, std::set<const Def*>& seen, std::vector<Word>& words) {
  for (const Code& argument : code.args) {
    const Datum& value = argument.constant;
    for (const Datum& item : value.is(Datum::Kind::List) ? value.list() : std::span(&value, 1)) {
      if (item.is(Datum::Kind::String) && code.span.source != nullptr) {
        words.push_back({quote(item.text()), code.span.text()});
      }
    }
    add_words(argument, seen, words);
  }
  if (code.def != nullptr && seen.insert(code.def).second) add_words(code.def->body, seen, words);
}

void add_words(const Syntax& syntax, std::string_view context, std::vector<Word>& words) {
  if (syntax.is(Kind::String)) words.push_back({quote(string_value(syntax)), context});
  for (const Syntax* child : syntax.children) add_words(*child, context, words);
}

}  // namespace

std::vector<const Op*> tagged_ops(const Library& library) {
  std::vector<const Op*> ops;
  for (const std::string& name : library.op_names()) {
    const Op* op = library.find_op(name);
    if (!op->tags().empty() && !op->is_boundary()) ops.push_back(op);
  }
  return ops;
}

Vocabulary vocabulary_of(const Library& library, const Module& module, const Syntax& rule,
                         std::span<const Op* const> tagged) {
  constexpr double kLargest = 256;  // as a size, more would not be a small test
  Vocabulary vocabulary{.tagged_ops = tagged};
  std::set<const Declaration*> seen;
  for (std::vector<std::pair<const Syntax*, const Module*>> pending = {{&rule, &module}}; !pending.empty();) {
    const auto [syntax, home] = pending.back();
    pending.pop_back();
    for (const Syntax* child : syntax->children) pending.emplace_back(child, home);
    const std::string_view text = syntax->text();
    if (double number = 0; syntax->is(Kind::Integer) || syntax->is(Kind::Real)) {
      if (absl::SimpleAtod(std::string(text), &number) && number <= kLargest) {
        add_once<Number>(vocabulary.numbers, number);
      }
    } else if (syntax->is(Kind::Keyword) || syntax->is(Kind::Compare)) {
      add_words(*syntax, text, vocabulary.words);
    } else if (syntax->is(Kind::Member)) {
      for (const Op* op : tagged) {
        if (op->has_tag(syntax->back().text())) add_once(vocabulary.ops, op);
      }
    }
    if (!syntax->is(Kind::Name) && !syntax->is(Kind::Member)) continue;
    if (const Op* op = library.find_op(text); op != nullptr && !op->is_boundary()) add_once(vocabulary.ops, op);
    const Declaration* declared = library.find(*home, text);
    if (declared != nullptr && (declared->is(Kind::Def) || declared->is(Kind::Pattern) || declared->is(Kind::Param)) &&
        seen.insert(declared).second) {
      pending.emplace_back(declared->syntax, declared->module);
    }
  }
  return vocabulary;
}

std::vector<std::string> words_for(const Op& op, std::string_view attribute, const Vocabulary& vocabulary) {
  const OpDefinition& definition = op.definition();
  std::vector<Word> words = vocabulary.words;
  std::set<const Def*> seen;
  for (const Requirement& requirement : definition.requirements) add_words(requirement.condition, seen, words);
  for (const Let& let : definition.lets) add_words(let.value, seen, words);
  for (const std::optional<Code>* code : {&definition.types, &definition.value}) {
    if (*code) add_words(**code, seen, words);
  }
  for (const Change& change : definition.changes) {
    if (change.code) add_words(*change.code, seen, words);
  }
  std::vector<std::string> literals;
  for (const Word& word : words) {
    if (word.context.find(attribute) != std::string_view::npos) add_once(literals, word.literal);
  }
  return literals;
}

}  // namespace rw::search
