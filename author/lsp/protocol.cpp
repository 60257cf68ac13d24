#include "author/lsp/protocol.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <charconv>

#include "dsl/limits.h"

namespace rw::lsp {
namespace {

// Of a line that is too long for a header, only the end.
std::optional<std::string> read_line(std::FILE* in) {
  constexpr size_t kKept = 1024;
  std::string line;
  for (int c = std::getc(in); c != '\n'; c = std::getc(in)) {
    if (c == EOF) return std::nullopt;
    if (line.size() == 2 * kKept) line.erase(0, kKept);
    if (c != '\r') line += absl::ascii_tolower(c);
  }
  return line;
}

std::string percent_encoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    const bool is_plain = absl::ascii_isalnum(c) || kept.find(c) != std::string_view::npos;
    encoded += is_plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    const bool is_escape =
        text[i] == '%' && i + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

bool ends_line(std::string_view text, size_t i) {
  return text[i] == '\n' || (text[i] == '\r' && text.substr(i + 1, 1) != "\n");
}

// What a byte of UTF-8 adds to a count of characters, or of UTF-16 units.
int characters(char byte) { return (byte & 0xc0) == 0x80 ? 0 : 1; }
int utf16_units(char byte) { return (byte & 0xf8) == 0xf0 ? 2 : characters(byte); }

size_t offset_at(std::string_view text, int64_t line, int64_t column, int (*width)(char)) {
  size_t i = 0;
  for (; i < text.size() && line > 0; ++i) line -= ends_line(text, i) ? 1 : 0;
  for (; i < text.size() && text[i] != '\r' && text[i] != '\n' && (column > 0 || width(text[i]) == 0); ++i) {
    column -= width(text[i]);
  }
  return i;
}

Json position_of(std::string_view text, size_t offset) {
  int line = 0;
  int column = 0;
  for (size_t i = 0; i < std::min(offset, text.size()); ++i) {
    line += ends_line(text, i) ? 1 : 0;
    column = ends_line(text, i) ? 0 : column + utf16_units(text[i]);
  }
  return {{"line", line}, {"character", column}};
}

}  // namespace

std::optional<std::string> read_message(std::FILE* in) {
  constexpr std::string_view kLength = "content-length:";
  size_t length = 0;
  for (bool started = false;; started = true) {
    const std::optional<std::string> line = read_line(in);
    if (!line) return std::nullopt;
    if (line->empty() && started) break;
    // Anywhere in the line, which finds the next header after a body that was longer than it said.
    const size_t name = line->rfind(kLength);
    if (name == std::string::npos) continue;
    if (!absl::SimpleAtoi(line->substr(name + kLength.size()), &length) || length > limits::kRuleFileBytes) length = 0;
  }
  std::string body(length, '\0');
  if (std::fread(body.data(), 1, length, in) != length) return std::nullopt;
  return body;
}

void write_message(std::FILE* out, Json message) {
  message["jsonrpc"] = "2.0";
  const std::string body = message.dump(-1, ' ', false, Json::error_handler_t::replace);
  fmt::print(out, "Content-Length: {}\r\n\r\n{}", body.size(), body);
  std::fflush(out);
}

std::filesystem::path path_of(const std::string& uri) {
  if (!absl::StartsWithIgnoreCase(uri, "file:")) return std::filesystem::absolute(percent_encoded(uri, ""));
  std::string_view path = std::string_view(uri).substr(uri.find(':') + 1);
  if (path.starts_with("//")) path.remove_prefix(std::min(path.find('/', 2), path.size()));  // the host
  return std::filesystem::path("/") / percent_decoded(path);
}

std::string uri_of(const std::filesystem::path& path) { return "file://" + percent_encoded(path.string(), "/-._~"); }

uint32_t offset_of(std::string_view text, const Json& position) {
  return offset_at(text, position.at("line").get<int64_t>(), position.at("character").get<int64_t>(), utf16_units);
}

Json range_of(std::string_view text, size_t begin, size_t end) {
  return {{"start", position_of(text, begin)}, {"end", position_of(text, end)}};
}

Json range_of(std::string_view text, const Location& location) {
  return range_of(text, offset_at(text, location.line - 1, location.column - 1, characters),
                  offset_at(text, location.end_line - 1, location.end_column - 1, characters));
}

}  // namespace rw::lsp
