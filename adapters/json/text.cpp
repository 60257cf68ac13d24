#include "adapters/json/text.h"

#include <fmt/format.h>

#include <charconv>

#include "adapters/adapter.h"
#include "adapters/impostors.h"
#include "dsl/limits.h"
#include "dsl/text.h"

namespace rw {
namespace {

std::string_view after(std::string_view text, std::string_view start) {
  text.remove_prefix(text.starts_with(start) ? start.size() : 0);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

// The parser does not recurse, but copying and printing do. Its own callback for this takes quadratic time.
void limit_nesting(std::string_view text) {
  size_t depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); i += text[i] == '\\' ? 2 : 1) {
    is_quoted = text[i] != '\n' && is_quoted != (text[i] == '"');
    if (is_quoted) continue;
    if ((text[i] == ']' || text[i] == '}') && depth > 0) --depth;
    if ((text[i] == '[' || text[i] == '{') && ++depth > limits::kJsonNesting) {
      throw FormatError(fmt::format("values may nest at most {} deep", limits::kJsonNesting));
    }
  }
}

}  // namespace

bool starts_as_json_object(std::string_view bytes) {
  std::string_view text = after(without_byte_order_mark(bytes), "");
  while (text.starts_with("//") || text.starts_with("/*")) {
    const std::string_view end = text.starts_with("//") ? "\n" : "*/";
    text = after(text.substr(std::min(text.find(end), text.size())), end);
  }
  return text.starts_with('{');
}

template <typename Json>
Json parse_json(std::string_view bytes) try {
  limit_nesting(bytes);
  return Json::parse(bytes, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
} catch (const nlohmann::json::exception& cause) {
  throw FormatError(json_cause(cause));
}
template nlohmann::json parse_json(std::string_view);
template nlohmann::ordered_json parse_json(std::string_view);

nlohmann::ordered_json single(float number) {
  const std::string text = fmt::format("{}", number);
  double wide = 0;
  std::from_chars(text.data(), text.data() + text.size(), wide);
  return wide;
}

std::string json_cause(const std::exception& error) {
  constexpr size_t kLongest = 240;  // it may end with all that was last read
  const std::string_view text = error.what();
  if (!text.starts_with("[json.")) return std::string(text);
  return printable(after(text.substr(text.find("] ") + 2), "parse error at").substr(0, kLongest));
}

}  // namespace rw
