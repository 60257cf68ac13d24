#include "rewrite/error.h"

#include <fmt/format.h>

#include "dsl/text.h"

namespace rewrite {
namespace {

std::string hint_line(std::string_view hint) { return hint.empty() ? "" : fmt::format("\n  {}", hint); }

}  // namespace

std::string Location::str() const { return fmt::format("{}:{}:{}", rw::printable(file), line, column); }

Error::Error(std::string message, std::string_view hint)
    : std::runtime_error(fmt::format("error: {}{}", message, hint_line(hint))),
      message_(std::move(message)),
      hint_(hint) {}

Error::Error(std::string message, std::string_view hint, Location location, std::string_view excerpt)
    : std::runtime_error(fmt::format("{}: error: {}\n{}{}", location.str(), message, excerpt, hint_line(hint))),
      message_(std::move(message)),
      hint_(hint),
      location_(std::move(location)) {}

}  // namespace rewrite
