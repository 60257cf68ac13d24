#pragma once

#include "dsl/source.h"

namespace rw {

// The public error, which can also be made from a span.
class Error : public rewrite::Error {
 public:
  explicit Error(std::string message, std::string_view hint = {}) : rewrite::Error(std::move(message), hint) {}
  Error(Span span, std::string message, std::string_view hint = {})
      : rewrite::Error(std::move(message), hint, span.location(), span.excerpt()) {}
};

}  // namespace rw
