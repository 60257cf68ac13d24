// Rule text, and positions in it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "rewrite/error.h"

namespace rw {

using rewrite::Location;

struct Source {
  std::string name;  // as messages show it
  std::string text;
  std::vector<int> breaks_by_block;  // the line breaks up to the end of each; without them, they are counted anew

  // Once the text is final.
  void count_lines();
};

// A range of bytes in a source, which must outlive it.
struct Span {
  const Source* source = nullptr;
  uint32_t begin = 0;
  uint32_t end = 0;

  std::string_view text() const { return std::string_view(source->text).substr(begin, end - begin); }
  Location location() const;
  // The line that holds the start of the span, and under it a caret.
  std::string excerpt() const;
};

}  // namespace rw
