#include "adapters/json/text.h"

#include <fmt/format.h>

#include <charconv>

#include "adapters/adapter.h"
#include "dsl/limits.h"
#include "dsl/text.h"

namespace rw {
namespace {

// The parser does not recurse, but copying and printing do. Its own callback for this takes quadratic time.
void limit_nesting(const nlohmann::ordered_json& json, int depth) {
  if (!json.is_structured()) return;
  if (depth > 4 * limits::kNesting) throw FormatError(fmt::format("it nests over {} deep", 4 * limits::kNesting));
  for (const nlohmann::ordered_json& item : json) limit_nesting(item, depth + 1);
}

}  // namespace

bool starts_as_json_object(std::string_view bytes) {
  const size_t start = bytes.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  return start != std::string_view::npos && bytes[start] == '{';
}

nlohmann::ordered_json parse_json(std::string_view bytes) try {
  nlohmann::ordered_json json = nlohmann::ordered_json::parse(bytes);
  limit_nesting(json, 0);
  return json;
} catch (const nlohmann::json::exception& cause) {
  throw FormatError(json_cause(cause));
}

nlohmann::ordered_json single(float number) {
  const std::string text = fmt::format("{}", number);
  double wide = 0;
  std::from_chars(text.data(), text.data() + text.size(), wide);
  return wide;
}

std::string json_cause(const std::exception& error) {
  const std::string_view text = error.what();
  return printable(text.starts_with("[json.") ? text.substr(text.find("] ") + 2) : text);
}

}  // namespace rw
