// What a rule speaks of, itself or through its patterns and defs. The edges of its conditions lie near those things.
#pragma once

#include "author/search/sketch.h"

namespace rw::author {

struct Vocabulary {
  std::vector<Number> numbers;
  std::vector<std::string> words;  // as literals
  std::vector<const Op*> ops;      // by name, or by a tag
  std::span<const Op* const> tagged_ops;  // all of the dialect
};

std::vector<const Op*> tagged_ops(const Library& library);
Vocabulary vocabulary_of(const Library& library, const Module& module, const Syntax& rule,
                         std::span<const Op* const> tagged);
// The string literals in its definition.
std::vector<std::string> words_of(const Op& op);

}  // namespace rw::author
