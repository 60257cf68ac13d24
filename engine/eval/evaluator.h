// Runs compiled expressions against one graph.
//
// What depends on the model never throws: an index out of range, a dynamic dimension or an absent operand gives
// an Unknown that carries its reason. What is wrong for every model, such as adding strings, throws Error.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <deque>
#include <utility>

#include "engine/eval/code.h"
#include "engine/eval/flow.h"
#include "engine/eval/known_values.h"
#include "engine/graph/names.h"
#include "engine/ops/op.h"
#include "engine/ops/type_memo.h"
#include "engine/pulse.h"

namespace re2 {
class RE2;
}

namespace rw {

// Thrown inside an operator or a function, and turned into an Error with its place in the rule.
class Misuse : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Like Undefined, but nothing is wrong: too little is known.
class NotKnown : public Undefined {
 public:
  using Undefined::Undefined;
};

// Sets a variable for as long as it lives.
template <typename T>
class Scoped {
 public:
  Scoped(T& variable, T value) : variable_(variable), saved_(std::exchange(variable, std::move(value))) {}
  Scoped(const Scoped&) = delete;
  ~Scoped() { variable_ = std::move(saved_); }

 private:
  T& variable_;
  T saved_;
};

// What `is` calls.
class PatternTester {
 public:
  virtual ~PatternTester() = default;
  virtual Datum test(const Plan& plan, Datum subject, bool negated) = 0;
};

// What a call of an op calls, while a replacement is being drafted.
class OpMaker {
 public:
  virtual ~OpMaker() = default;
  // `result_count` is the number of names that the call is assigned to, or none.
  virtual Datum make(const NodeView& node, Datum result_count, Span span) = 0;
  virtual const NodeView* producer_of(ValueId value) const = 0;
  // A nested graph with inputs of these types, and a copy of one with other outputs.
  virtual Datum make_body(std::span<const Datum> input_types) = 0;
  virtual Datum with_outputs(Datum body, std::span<const Datum> outputs) = 0;
  // Of a graph that those made.
  virtual std::span<const Datum> boundary_of(Datum body, Member which) const = 0;
};

// The limit on the work at one node.
uint64_t search_steps(const Graph& graph);

class Evaluator {
  std::vector<std::byte> first_block_ = std::vector<std::byte>(size_t{1} << 15);  // of the arena

 public:
  Evaluator(const OpTable& ops, Graph& graph);
  ~Evaluator();

  Datum evaluate(const Code& code) {
    if (code.is(Code::Kind::Constant)) return code.constant;
    if (code.is(Code::Kind::Load)) return slot(code.slot).is(Datum::Kind::Unbound) ? Datum::none() : slot(code.slot);
    return evaluate_guarded(code, Datum::none());
  }
  Datum evaluate_assigned(const Code& code, Datum result_count);
  // True, false or Unknown.
  Datum test(const Code& condition);
  void assign(const Code& target, Datum value);
  Datum call(const Def& def, std::span<const Datum> arguments);

  // Frees every datum made so far, and starts with one frame of empty slots.
  void reset(Slot frame_size);
  Datum& slot(Slot index) { return slots[frame + index]; }

  Datum keep(Tensor tensor) { return Datum::of(&tensors_.emplace_back(std::move(tensor))); }
  template <typename... Args>
  std::string_view text(fmt::format_string<Args...> format, Args&&... args) {
    return formatted(format, fmt::make_format_args(args...));
  }
  const re2::RE2& regex(std::string_view pattern);

  const Op& op_of(NodeId node) { return op_of(graph[node].op); }
  const Op& op_of(OpId id) { return index_of(id) < ops_.size() && ops_[id] != nullptr ? *ops_[id] : link(id); }
  NodeView view(NodeId node);
  // The node that makes a value, drafted or real, or the node that a Node datum names.
  std::optional<NodeView> producer_view(Datum value);
  // How expressions and patterns refer to a node: by its first result, if it has one.
  Datum handle(NodeId node) const {
    return graph[node].results.empty() ? Datum::of(node) : Datum::of(graph[node].results.first);
  }
  // The constant that a value is, seen through identity ops; None if it is no constant.
  ValueId stored_constant(ValueId value);
  // `.value`
  Datum known_value(ValueId value);

  const OpTable& table;
  const Conventions conventions;
  Graph& graph;
  Names names;
  Flow flow;
  KnownValues known_values;
  Pulse pulse;
  TypeMemo type_memo;
  // Whatever asks the graph for more than a type counts here, so that its answer is not taken for that of a like node.
  uint64_t close_looks = 0;
  std::shared_ptr<const void> owner;  // of the files that the graph has views of
  Arena arena;
  std::vector<Datum> slots;
  size_t frame = 0;
  ScopeId scope{};    // the one that the match lies in
  Span last_unknown;  // where the latest Unknown arose
  PatternTester* tester = nullptr;
  OpMaker* maker = nullptr;
  // Not null in a test: how many random constants of each type it has made.
  std::map<std::string, uint32_t>* random_counts = nullptr;

 private:
  Datum evaluate_guarded(const Code& code, Datum result_count);
  Datum evaluate_compound(const Code& code, Datum result_count);
  Datum evaluate_list(const Code& code);
  Datum evaluate_logic(const Code& code);
  Datum evaluate_function(const Code& code);
  Datum evaluate_make(const Code& code, Datum result_count);
  // These push onto `scratch_`, and give an Unknown if they cannot.
  Datum push_items(const Code& code);
  Datum push_comprehension(const Code& code, size_t clause);
  Datum pop_list(size_t start);
  // Throws Misuse past the limits on work and on memory.
  void spend(uint64_t steps);
  void spend_on_nested(std::span<const Datum> items);
  const Op& link(OpId id);
  std::string_view formatted(fmt::string_view format, fmt::format_args args);

  IdVector<OpId, const Op*> ops_;
  std::deque<Op> undeclared_ops_;
  std::vector<Datum> scratch_;
  std::deque<Tensor> tensors_;
  std::map<std::string, std::unique_ptr<re2::RE2>, std::less<>> regexes_;
  uint64_t steps_ = 0;
  int call_depth_ = 0;
  int value_depth_ = 0;
  uint64_t depth_stops_ = 0;  // how often `.value` has met its limit
};

}  // namespace rw
