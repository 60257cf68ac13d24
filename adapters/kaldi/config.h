// The lines that state an nnet3 network, and the descriptors in them.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace rw::kaldi {

struct Option {
  std::string_view key;
  std::string_view value;  // without its quotes
};

struct Line {
  std::string_view text;     // without its end
  std::string_view keyword;  // empty for a comment or a blank line
  std::vector<Option> options;

  const Option* find(std::string_view key) const;
  // These throw FormatError if it is absent, or no such number.
  std::string_view get(std::string_view key) const;
  int32_t integer(std::string_view key, int32_t least) const;
};

// A name, a number, or a call.
struct Term {
  std::string_view word;
  std::vector<Term> arguments;
};

// These throw FormatError, and give views of the text.
Line parse_line(std::string_view text);
std::vector<Option> parse_options(std::string_view text);
Term parse_descriptor(std::string_view text);

// What the arguments of a call are: `d` a descriptor, `+` any more of those, `i` an integer, `?` perhaps one, `f` a
// number, and `t` an index. Empty if no descriptor has that name.
std::string_view descriptor_arguments(std::string_view name);
bool is_legal_name(std::string_view name);

// The line with other values, or further options. All else keeps its bytes, as does a value that means the same.
using Changes = std::vector<std::pair<std::string, std::string>>;
std::string with_options(const Line& line, const Changes& changes);

}  // namespace rw::kaldi
