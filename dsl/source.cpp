#include "dsl/source.h"

#include <fmt/format.h>

#include <algorithm>

#include "dsl/text.h"

namespace rw {
namespace {

size_t line_start(std::string_view text, size_t position) {
  const size_t line_break = text.substr(0, position).find_last_of("\r\n");
  return line_break == std::string_view::npos ? 0 : line_break + 1;
}

std::string displayed(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '\t', ' ');
  return printable(spaced);
}

}  // namespace

Location Span::location() const {
  const std::string_view all = source->text;
  const auto breaks = [&](size_t from, size_t to) {
    int count = 0;
    for (size_t i = from; i < std::min(to, all.size()); ++i) {
      count += all[i] == '\n' || (all[i] == '\r' && all.substr(i + 1, 1) != "\n") ? 1 : 0;
    }
    return count;
  };
  const auto column = [&](size_t position) {
    const size_t start = line_start(all, position);
    return static_cast<int>(character_count(all.substr(start, position - start))) + 1;
  };
  const int line = 1 + breaks(0, begin);
  return {source->name, line, column(begin), line + breaks(begin, end), column(end)};
}

std::string Span::excerpt() const {
  constexpr size_t kContext = 120;  // a generated file may be one huge line
  const std::string_view all = source->text;
  const size_t start = std::max(line_start(all, begin), begin - std::min<size_t>(begin, kContext));
  const size_t stop = std::min({all.find_first_of("\r\n", begin), all.size(), begin + kContext});
  const size_t indent = character_count(displayed(all.substr(start, begin - start)));
  const size_t width = character_count(displayed(all.substr(begin, std::min<size_t>(end, stop) - begin)));
  return fmt::format("  {}\n  {}^{}", displayed(all.substr(start, stop - start)), std::string(indent, ' '),
                     std::string(std::max<size_t>(width, 1) - 1, '~'));
}

}  // namespace rw
