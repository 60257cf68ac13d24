// A graph in `.rw` notation. Each line is a pattern that matches its own node, so it can be copied into a rule.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "engine/eval/evaluator.h"

namespace rw {

// A variable for a value of that name.
std::string identifier_for(std::string_view name);
// Shapes, axes and scalars are short, and say more than their names do.
bool is_shown_in_full(const Value& value, const Tensor& constant);
// What follows `name=`.
std::string attribute_notation(Evaluator& evaluator, const OpDefinition& op, const Attribute& attribute);

class Printer {
 public:
  Printer(Evaluator& evaluator, std::function<void(std::string_view)> write)
      : evaluator_(evaluator), graph_(evaluator.graph), write_(std::move(write)) {}

  // From now on, only nodes at most `distance` edges from such a value are printed.
  void focus_on(ValueId value, int distance);
  void print(ScopeId scope);

 private:
  bool is_shown(NodeId node) const { return !focused_ || focus_.contains(node); }
  const std::string& variable(ValueId value);
  std::string typed(ValueId value);
  std::string operand(ValueId value);
  std::string real_names(IdRange<ValueId> values);
  std::string line(NodeId node);

  Evaluator& evaluator_;
  const Graph& graph_;
  std::function<void(std::string_view)> write_;
  bool focused_ = false;
  absl::flat_hash_set<NodeId> focus_;
  IdVector<ValueId, std::string> variables_;
  absl::flat_hash_map<std::string, int> last_suffix_;  // of each name that is taken
};

}  // namespace rw
