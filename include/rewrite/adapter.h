// Lets rules work on a graph that a program keeps in its own types.
#pragma once

#include "rewrite/data.h"

namespace rewrite {

// A place in `Graph::values` or in `Graph::nodes`. What rules add gets the places that follow.
using Id = uint32_t;
constexpr Id kAbsent = UINT32_MAX;  // an optional operand that is left out

struct Node {
  std::string op;
  std::vector<Id> operands;
  std::vector<Id> results;
  Attributes attributes;
  std::string name;  // only for messages; a new node gets that of the one that it replaces
};

struct Graph {
  // With "custom", the rules declare the ops. With a built-in one, the standard rules apply too.
  std::string dialect = "custom";
  int opset = 0;  // for "onnx"
  std::vector<Value> values;
  std::vector<Node> nodes;  // in any order, but without a cycle
  std::vector<Id> inputs;
  std::vector<Id> outputs;
};

// The net effect of the rules. Whatever it does not list is as it was. A value whose op was replaced keeps its id.
struct Journal {
  std::map<Id, Value> added_values;
  std::map<Id, Value> changed_values;  // in name or type
  std::map<Id, Node> added_nodes;
  std::map<Id, Node> changed_nodes;  // as a rule, only in their operands
  std::vector<Id> removed_nodes;
  std::vector<Id> removed_values;
  // The whole new graph: its nodes in an order in which they can run, and its interface.
  std::vector<Id> order;
  std::vector<Id> inputs;
  std::vector<Id> outputs;
  int opset = 0;
};

class Adapter {
 public:
  virtual ~Adapter() = default;
  // Constants may be views of the program's own weights, which are never written to.
  virtual Graph describe() = 0;
  // Called once all rules have run, and only if they changed something. A new constant may be a view of an old one, or
  // be computed from it when first read; so read the new ones before you free any.
  virtual void replay(const Journal& journal) = 0;
};

}  // namespace rewrite
