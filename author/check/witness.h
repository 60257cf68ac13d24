// A small graph that a pattern matches, on which the real matcher and the real rewriter can be asked about rules.
#pragma once

#include "author/check/sketch.h"
#include "engine/compile/program.h"
#include "engine/rewrite/rewriter.h"

namespace rw::author {

// What the values are like, where a pattern leaves them free.
struct Flavour {
  DType dtype;
  size_t rank;
};

class Witness {
 public:
  // Without a flavour, all that is free is unknown, or else equal to nothing but itself. So what matches here matches
  // wherever the sketch does. Null if the sketch is no graph.
  static std::unique_ptr<Witness> build(const Library& library, const Sketch& sketch, const Flavour* flavour = nullptr);
  explicit Witness(const Library& library) : graph(library.dialect()), evaluator(library, graph), matcher(evaluator) {}

  // Whether the rule changes the graph at its root.
  bool fires(const Rule& rule);

  Graph graph;
  Evaluator evaluator;
  Matcher matcher;
  Datum root;
};

// The first of some usual flavours in which the rule fires on the sketch, or null.
const Flavour* flavour_that_fires(const Library& library, const Sketch& sketch, const Rule& rule);

// That of an op that stands for any.
inline bool is_stand_in(const Op& op) { return op.name().starts_with('?'); }

}  // namespace rw::author
