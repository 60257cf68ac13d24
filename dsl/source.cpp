#include "dsl/source.h"

#include <fmt/format.h>

#include <algorithm>

#include "dsl/text.h"

namespace rw {
namespace {

constexpr size_t kBlock = 4096;

int breaks(std::string_view all, size_t from, size_t to) {
  const std::string_view part = all.substr(std::min(from, all.size()), to - from);
  int count = 0;
  for (size_t i = part.find('\n'); i != std::string_view::npos; i = part.find('\n', i + 1)) ++count;
  for (size_t i = part.find('\r'); i != std::string_view::npos; i = part.find('\r', i + 1)) {
    count += all.substr(from + i + 1, 1) == "\n" ? 0 : 1;
  }
  return count;
}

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

void Source::count_lines() {
  breaks_by_block.clear();
  int count = 0;
  for (size_t end = kBlock; end <= text.size(); end += kBlock) {
    breaks_by_block.push_back(count += breaks(text, end - kBlock, end));
  }
}

Location Span::location() const {
  const std::string_view all = source->text;
  const auto column = [&](size_t position) {
    const size_t start = line_start(all, position);
    return static_cast<int>(character_count(all.substr(start, position - start))) + 1;
  };
  const size_t blocks = std::min(begin / kBlock, source->breaks_by_block.size());
  const int line = 1 + (blocks == 0 ? 0 : source->breaks_by_block[blocks - 1]) + breaks(all, blocks * kBlock, begin);
  return {source->name, line, column(begin), line + breaks(all, begin, std::max(begin, end)), column(end)};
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
