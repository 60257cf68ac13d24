// What running rules did.
#pragma once

#include <cstdint>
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

// One reason why a rule did not fire, for all the nodes that share it.
struct Cause {
  // The nearest to firing first.
  enum class Kind : uint8_t {
    Refused,   // it matched, and a guarantee refused the rewrite
    Taken,     // it matched, and another rewrite came first
    Late,      // it matched only after the rule's stage
    Needless,  // it matched, and nothing would change, or `[once]` forbids it
    Near,      // a part of the pattern or a condition fails
    Far,       // only the root's op fits
    Absent,    // the model lacks the root's op
  };
  struct Example {
    std::string node;  // the root, as in `CONV_2D "conv1"`; empty if the cause is at no node
    std::string found;
  };

  Kind kind = Kind::Near;
  std::string title;
  size_t count = 0;     // of nodes
  Location location;    // of the part of the rule
  std::string excerpt;  // its line, and under that a caret
  std::string expected;
  std::vector<Example> examples;  // the first few
  std::string edit;               // what gets these nodes past this cause
};

struct Explanation {
  std::string rule;
  Location location;
  size_t fired = 0;
  std::vector<Cause> causes;  // the nearest first

  // As the command words it, in whole lines.
  std::string str() const;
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
  std::vector<Explanation> explanations;  // of `ApplyOptions::explained`
  std::vector<Violation> violations;
  std::map<std::string, std::string> authors;  // for a value's name, the rule that made it or changed what it reads
  std::vector<std::string> notes;              // what the user should hear
  size_t nodes_before = 0;
  size_t nodes_after = 0;

  // How often the rule or pass of that name fired. Throws Error if there is none.
  size_t count(std::string_view rule) const;
};

}  // namespace rewrite
