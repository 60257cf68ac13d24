#include <doctest/doctest.h>

#include "dsl/error.h"
#include "dsl/syntax.h"
#include "dsl/text.h"

namespace rw {
namespace {

// Each node that has children, in parentheses.
std::string grouped(const Syntax& syntax) {
  std::string text;
  for (const Syntax* child : syntax.children) text += (text.empty() ? "" : " ") + grouped(*child);
  return text.empty() ? std::string(syntax.text()) : "(" + text + ")";
}

std::string grouped(std::string text) { return grouped(*parse({"test", std::move(text)}, Grammar::Expression)->root); }

TEST_CASE("precedence is Python's, with ?? just above if") {
  CHECK(grouped("a + b * -c ** d") == "(a + (b * ((c ** d))))");
  CHECK(grouped("a - b - c") == "((a - b) - c)");
  CHECK(grouped("a or not b < c and d") == "(a (((b < c)) d))");
  CHECK(grouped("a ?? b or c if d else e") == "((a (b c)) d e)");
}

TEST_CASE("any bytes that are quoted read back the same") {
  std::string bytes = "é→";
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  CHECK(string_value(*parse({"test", quote(bytes)}, Grammar::Expression)->root) == bytes);
}

TEST_CASE("an error's column counts characters") {
  std::string place;
  try {
    parse({"test.rw", "dialect toy\r\nparam p = [\"é\" 2]"});
  } catch (const Error& error) {
    place = error.location()->str();
  }
  CHECK(place == "test.rw:2:16");
}

TEST_CASE("an error may lie before what a failed try has read") {
  CHECK_THROWS_WITH_AS(grouped("(a not\u0716n b)"), doctest::Contains("expected"), Error);
}

TEST_CASE("nesting past the limit is an error, not an overflow") {
  CHECK_THROWS_AS(grouped(std::string(100'000, '(')), Error);
  CHECK_THROWS_AS(grouped(std::string(100'000, '-') + "1"), Error);
}

}  // namespace
}  // namespace rw
