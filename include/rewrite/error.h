#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace rewrite {

// A range in a rule file. Lines and columns count from 1, columns count characters, and the end is exclusive.
struct Location {
  std::string file;
  int line = 0;
  int column = 0;
  int end_line = 0;
  int end_column = 0;

  // "opt.rw:7:27"
  std::string str() const;
};

// What is wrong with a rule, a model or an option. `what()` is the whole text that the command would show.
class Error : public std::runtime_error {
 public:
  explicit Error(std::string message, std::string_view hint = {});

  const std::string& message() const { return message_; }
  // How to mend it; may be empty.
  const std::string& hint() const { return hint_; }
  const std::optional<Location>& location() const { return location_; }

 protected:
  Error(std::string message, std::string_view hint, Location location, std::string_view excerpt);

 private:
  std::string message_;
  std::string hint_;
  std::optional<Location> location_;
};

// A callback for progress has returned false.
class Cancelled : public Error {
 public:
  Cancelled() : Error("the work was cancelled") {}
};

}  // namespace rewrite
