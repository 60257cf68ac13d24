// A dialect with what the engine promises to every format: nested graphs, control edges, loops and effects.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/rules.h"

namespace rw::toy {

const StandardLibrary& library();

// Builds a graph whose values are all f32[2], and are known by their names.
class Model {
 public:
  Model() : scope(graph.add_scope(Scope::Kind::Entry)) {}

  ValueId value(const std::string& name);
  void input(const std::string& name) { graph.add_boundary(Node::Role::Input, scope, value(name)); }
  void output(const std::string& name) { graph.add_boundary(Node::Role::Output, scope, value(name)); }
  void constant(const std::string& name, double number);
  // `results` and `operands` are separated by spaces. An operand may be made later, to close a loop.
  NodeId add(const std::string& results, const std::string& op, const std::string& operands,
             const std::vector<Attribute>& attributes = {});
  // Adds `result = Region(body=...)`, whose body `fill` builds.
  NodeId region(const std::string& result, const std::function<void()>& fill);

  Report apply(const std::string& rules, bool validates = true);
  // Each op of a scope in order, as in "y=A(x) z=B(y,y)", with nested graphs in braces.
  std::string listing(ScopeId id = {}) const;
  // The names of the nodes that must run before the one that makes `name`.
  std::string awaited_by(const std::string& name) const;

  Graph graph{"toy"};
  ScopeId scope;

 private:
  std::map<std::string, ValueId> values_;
};

}  // namespace rw::toy
