// What a rule speaks of, itself or through its patterns and defs. The edges of its conditions lie near those things.
#pragma once

#include "author/search/sketch.h"

namespace rw::search {

// A string literal, and the expression that it stands in.
struct Word {
  std::string literal;
  std::string_view context;
};

struct Vocabulary {
  std::vector<Number> numbers;
  std::vector<Word> words;
  std::vector<const Op*> ops;             // by name, or by a tag
  std::span<const Op* const> tagged_ops;  // all of the dialect
};

std::vector<const Op*> tagged_ops(const Library& library);
Vocabulary vocabulary_of(const Library& library, const Module& module, const Syntax& rule,
                         std::span<const Op* const> tagged);
// The string literals that the op's definition, or the rule, has beside the name of this attribute.
std::vector<std::string> words_for(const Op& op, std::string_view attribute, const Vocabulary& vocabulary);

}  // namespace rw::search
