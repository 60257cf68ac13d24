// Lets a tool follow what the driver does.
#pragma once

#include "engine/rewrite/rewriter.h"

namespace rw {

class Watcher {
 public:
  struct Attempt {
    const Rule& rule;
    Datum root;
    std::span<const Claim> claims;
    Rewriter::Outcome outcome;
    const Rewriter::Refusal& refusal;
  };

  virtual ~Watcher() = default;
  // A stage, a pass or a `repeat` starts, so the one before has ended.
  virtual void begin(const Stage&) {}
  // The stage's rules are about to be tried at this node.
  virtual void visit(NodeId) {}
  // A match went to the rewriter. Its search is still running, so no other may start.
  virtual void attempted(const Attempt& attempt) = 0;
};

}  // namespace rw
