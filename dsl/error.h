#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "dsl/source.h"

namespace rw {

// What a user got wrong: a rule file, a model or an option. `what()` is the whole text to show.
class Error : public std::runtime_error {
 public:
  explicit Error(std::string message, std::string_view hint = {});
  Error(Span span, std::string message, std::string_view hint = {});

  const std::string& message() const { return message_; }
  const std::optional<Location>& location() const { return location_; }

 private:
  std::string message_;
  std::optional<Location> location_;
};

}  // namespace rw
