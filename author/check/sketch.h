// What a pattern asks of a graph. Its plan is read as a list of demands, where the matcher reads it as tests.
#pragma once

#include <map>

#include "engine/match/plan.h"

namespace rw::author {

using TermId = int32_t;
constexpr TermId kNoTerm = -1;

// A value, an attribute, a list or a dimension. What is not set here is free.
struct Term {
  TermId same = kNoTerm;  // it has been merged into that one
  int node = -1;          // that makes it
  int result = -1;
  bool is_absent = false;
  bool is_constant = false;
  bool is_shared = false;  // a name stands for it in two places
  bool is_off = false;     // it only comes near to its literal
  const Code* literal = nullptr;
  const Op* op = nullptr;
  std::optional<std::vector<TermId>> items;
  std::map<Member, TermId> members;
};

struct SketchedNode {
  TermId op = kNoTerm;
  std::vector<TermId> operands;
  TermId results = kNoTerm;  // a list, if the pattern names them
  std::vector<std::pair<std::string_view, TermId>> attributes;
  bool takes_other_attributes = true;
  int group = 0;
};

// One way through the pattern's alternatives, optional parts and lengths of lists.
struct Sketch {
  std::vector<Term> terms;
  std::vector<SketchedNode> nodes;
  TermId root = kNoTerm;

  TermId find(TermId id) const {
    while (terms[id].same != kNoTerm) id = terms[id].same;
    return id;
  }
  const Term& operator[](TermId id) const { return terms[find(id)]; }
  Term& operator[](TermId id) { return terms[find(id)]; }
};

struct Sketches {
  std::vector<Sketch> all;
  // Whether they stand for all that the pattern matches. A few lengths stand for all lists, and a few depths for all
  // recursion.
  bool is_complete = true;
};

// Of its conditions, only those count that equate a variable, an element type or a rank with a literal.
Sketches sketch(const Plan& plan);

bool reads_variables(const Code& code);

}  // namespace rw::author
