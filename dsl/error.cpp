#include "dsl/error.h"

#include <fmt/format.h>

namespace rw {
namespace {

std::string hint_line(std::string_view hint) { return hint.empty() ? "" : fmt::format("\n  {}", hint); }

}  // namespace

Error::Error(std::string message, std::string_view hint)
    : std::runtime_error(fmt::format("error: {}{}", message, hint_line(hint))), message_(std::move(message)) {}

Error::Error(Span span, std::string message, std::string_view hint)
    : std::runtime_error(
          fmt::format("{}: error: {}\n{}{}", span.location().str(), message, span.excerpt(), hint_line(hint))),
      message_(std::move(message)),
      location_(span.location()) {}

}  // namespace rw
