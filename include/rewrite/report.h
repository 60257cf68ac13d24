// What running rules did.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rewrite/error.h"

namespace rewrite {

// Why a rule did not fire at some node.
struct Miss {
  std::string node;  // as in `CONV_2D "conv1"`
  std::string reason;
  Location location;  // of the part of the rule
};

struct RuleReport {
  std::string name;
  size_t count = 0;
  bool from_standard_library = false;
  // Of a rule that never fired: a match that a guarantee refused, or else the node that came closest.
  std::optional<Miss> refused;
  std::optional<Miss> closest;

  // Either of them as the command words it, or nothing.
  std::string why_not() const;
};

// A match of a `forbid`.
struct Violation {
  std::string message;
  std::string node;
  Location location;
  std::optional<std::string> undecided;  // what is unknown, if it only may match

  // As the command words it.
  std::string str() const;
};

struct Report {
  std::vector<RuleReport> rules;
  std::vector<Violation> violations;
  std::map<std::string, std::string> authors;  // for a value's name, the rule that made it or changed what it reads
  std::vector<std::string> notes;              // what the user should hear
  size_t nodes_before = 0;
  size_t nodes_after = 0;

  // How often the rule or pass of that name fired. Throws Error if there is none.
  size_t count(std::string_view rule) const;
};

}  // namespace rewrite
