#include "dsl/text.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <tao/pegtl/internal/peek_utf8.hpp>
#include <tao/pegtl/memory_input.hpp>
#include <vector>

namespace rw {
namespace {

// Insertions, deletions, substitutions and swaps of neighbours, without regard to letter case.
size_t edit_distance(std::string_view from, std::string_view to) {
  const std::string a = absl::AsciiStrToLower(std::string(from));
  const std::string b = absl::AsciiStrToLower(std::string(to));
  std::array<std::vector<size_t>, 3> rows;
  rows.fill(std::vector<size_t>(b.size() + 1));
  std::iota(rows[0].begin(), rows[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    std::vector<size_t>& row = rows[i % 3];
    const std::vector<size_t>& above = rows[(i + 2) % 3];
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], rows[(i + 1) % 3][j - 2] + 1);
      }
    }
  }
  return rows[a.size() % 3][b.size()];
}

std::string escaped(std::string_view text, bool in_quotes) {
  std::string out;
  tao::pegtl::memory_input<tao::pegtl::tracking_mode::lazy> in(text.data(), text.size(), "");
  while (!in.empty()) {
    const auto [code, size] = tao::pegtl::internal::peek_utf8::peek(in);
    const bool control = size == 0 || code < 0x20 || (code >= 0x7f && code < 0xa0);
    const std::string_view bytes(in.current(), std::max<size_t>(size, 1));
    if (in_quotes && (code == '"' || code == '\\')) out += '\\';
    for (const char byte : bytes) {
      if (control) {
        out += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
      } else {
        out += byte;
      }
    }
    in.bump(bytes.size());
  }
  return out;
}

}  // namespace

size_t character_count(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string printable(std::string_view text) { return escaped(text, false); }

std::string quote(std::string_view text) { return '"' + escaped(text, true) + '"'; }

std::string quoted_list(std::span<const std::string> texts) {
  std::vector<std::string> items;
  std::ranges::transform(texts, std::back_inserter(items), quote);
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string suggestion(std::string_view name, std::span<const std::string> known) {
  constexpr size_t kMostSuggestions = 3;
  constexpr size_t kLongestName = 256;
  if (name.size() > kLongestName) return "";
  size_t best = (name.size() + 1) / 3;
  std::vector<std::string> nearest;
  for (const std::string& candidate : known) {
    if (std::max(candidate.size(), name.size()) - std::min(candidate.size(), name.size()) > best) continue;
    const size_t distance = edit_distance(name, candidate);
    if (distance > best) continue;
    if (distance < best) nearest.clear();
    best = distance;
    nearest.push_back(printable(candidate));
  }
  if (nearest.empty() && name.size() > 2) {
    // `CONCAT` for `CONCATENATION`, `stride` for `stride_h`
    const std::string part = absl::AsciiStrToLower(std::string(name));
    for (const std::string& candidate : known) {
      if (absl::AsciiStrToLower(candidate).find(part) != std::string::npos) {
        nearest.push_back(printable(candidate));
      }
    }
  }
  if (nearest.empty()) return "";
  std::ranges::sort(nearest,
                    [](const auto& a, const auto& b) { return a.size() != b.size() ? a.size() < b.size() : a < b; });
  nearest.erase(std::unique(nearest.begin(), nearest.end()), nearest.end());
  nearest.resize(std::min(nearest.size(), kMostSuggestions));
  return fmt::format("did you mean `{}`?", fmt::join(nearest, "` or `"));
}

std::string listing(std::span<const std::string> known, std::string_view what) {
  constexpr size_t kMostListed = 12;
  if (known.empty()) return fmt::format("there are no {}", what);
  const auto listed = known.first(std::min(known.size(), kMostListed));
  return printable(
      fmt::format("the {} are {}{}", what, fmt::join(listed, ", "), known.size() > kMostListed ? ", ..." : ""));
}

std::string suggestion_or_list(std::string_view name, std::span<const std::string> known, std::string_view what) {
  const std::string near = suggestion(name, known);
  return near.empty() ? listing(known, what) : near;
}

}  // namespace rw
