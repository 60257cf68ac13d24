// `run shape`: gives an input another shape, and has all that depends on it follow.

#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/eval/operators.h"
#include "engine/graph/walk.h"
#include "engine/ops/op_frame.h"
#include "engine/passes/passes.h"
#include "engine/rewrite/driver.h"
#include "engine/rewrite/inference.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

// The inputs of consecutive `run shape` statements change together, since one alone may fit no other.
class Follower {
 public:
  explicit Follower(Driver& driver) : driver_(driver), evaluator_(driver.evaluator()), graph_(evaluator_.graph) {}

  void set_input(std::string_view name, std::span<const Datum> dimensions) {
    const auto named = evaluator_.names.require(name);
    const auto* found = std::ranges::find_if(named, [&](ValueId value) { return is_model_input(value); });
    if (found == named.end()) throw Misuse(fmt::format("{} is not an input of the model", quote(name)));
    const Type& before = *graph_[*found].type;
    Type type = before;
    type.shape = as_dimensions(evaluator_, dimensions);
    if (std::exchange(type.ranked, true) && before.shape.size() != type.shape.size()) {
      throw Misuse(fmt::format("{} is {}, so its shape needs {}", quote(name), notation(graph_, &before),
                               counted(before.shape.size(), "dimension")));
    }
    for (size_t axis = 0; axis < before.shape.size(); ++axis) {
      if (!is_symbol(before.shape[axis])) continue;
      if (type.shape[axis] == kAnyExtent) type.shape[axis] = before.shape[axis];
      if (!bound_.try_emplace(before.shape[axis], type.shape[axis]).second &&
          bound_[before.shape[axis]] != type.shape[axis]) {
        bound_[before.shape[axis]] = before.shape[axis];
      }
    }
    set(*found, type);
    stated_.insert(*found);
  }

  // Other inputs follow where they share a symbol.
  void run() {
    for (const ValueId value : graph_.value_ids()) {
      if (!is_model_input(value) || stated_.contains(value)) continue;
      Type type = *graph_[value].type;
      for (int64_t& dimension : type.shape) dimension = bound_.contains(dimension) ? bound_[dimension] : dimension;
      set(value, type);
    }
    if (before_.empty()) return;
    driver_.count_change();
    walk(graph_, [&](NodeId node) { enter(node); }, [&](NodeId node) { leave(node); });
  }

 private:
  bool is_model_input(ValueId value) const {
    const NodeId producer = graph_[value].producer;
    return !graph_[value].erased && producer != NodeId::None && graph_[producer].role == Node::Role::Input &&
           graph_[graph_[value].scope].kind == Scope::Kind::Entry;
  }

  void set(ValueId value, const Type& type) {
    const Type* interned = graph_.interner.with_symbols(type);
    if (interned == graph_[value].type) return;
    before_.try_emplace(value, graph_[value].type);
    graph_.retype(value, interned);
  }

  void set_shape(ValueId value, const Type& inferred) {
    Type type = *graph_[value].type;
    if (inferred.ranked) type.shape = inferred.shape;
    if (!inferred.ranked) std::ranges::fill(type.shape, kAnyExtent);
    type.ranked = type.ranked || inferred.ranked;
    set(value, type);
    touched_.insert(value);
  }

  // What a value holds can change while its type stays, as with a shape.
  bool is_reached(NodeId node) const {
    for (const UseId use : graph_[node].operands) {
      if (before_.contains(graph_[use].value) || touched_.contains(graph_[use].value)) return true;
    }
    for (const ScopeId scope : graph_.scopes_of(node)) {
      if (std::ranges::any_of(graph_[scope].outputs, [&](NodeId output) { return is_reached(output); })) return true;
    }
    return false;
  }

  [[noreturn]] void refuse(NodeId node, std::string_view reason) const {
    std::vector<std::string> types;
    for (const UseId use : graph_[node].operands) {
      if (graph_[use].value != ValueId::None) types.push_back(notation(graph_, graph_[graph_[use].value].type));
    }
    throw Error(fmt::format("{} cannot follow the new shape: {}", describe(graph_, node), reason),
                fmt::format("its operands would be {}", fmt::join(types, ", ")));
  }

  // Which requirements are known to hold, or to fail.
  std::vector<Datum> requirements(NodeId node) {
    OpFrame frame(evaluator_, node);
    frame.run_lets();
    std::vector<Datum> truths;
    for (const Requirement& requirement : frame.definition().requirements) {
      truths.push_back(frame.test(requirement.condition));
    }
    return truths;
  }

  void swap_operand_types(NodeId node) {
    absl::flat_hash_set<ValueId> swapped;
    for (const UseId use : graph_[node].operands) {
      const auto found = before_.find(graph_[use].value);
      if (found == before_.end() || !swapped.insert(found->first).second) continue;
      const Type* other = std::exchange(found->second, graph_[found->first].type);
      graph_.set_type(found->first, other);
    }
  }

  void enter(NodeId node) {
    if (is_reached(node)) {
      for_each_passed_type(evaluator_, node, [&](ValueId input, const Type& type) { set_shape(input, type); });
    }
  }

  // The dialect's `follow(y, shape_before, result_before)` makes again a node that holds a shape in a constant.
  bool remake(NodeId node) {
    const Def* follow = evaluator_.table.role("follow");
    const ValueId result = graph_[node].results.first;
    const auto operand = graph_[node].operands.empty() ? before_.end() : before_.find(graph_.operand(node, 0));
    if (follow == nullptr || graph_[node].results.size() != 1 || operand == before_.end()) return false;
    const Type* old = graph_[result].type;
    const std::array arguments = {Datum::of(result), Datum::of(operand->second), Datum::of(old)};
    graph_.set_type(result, graph_.interner.type(old->elements_only()));
    Datum made;
    const bool changed = driver_.replace(
        {result, 1}, [&] { return evaluator_.arena.list(std::array{made = evaluator_.call(*follow, arguments)}); },
        /*counts=*/false);
    graph_.set_type(result, old);
    if (made.is_fault()) refuse(node, made.text());
    if (!changed) return false;
    before_[made.value()] = old;
    graph_.retype(made.value(), graph_[made.value()].type);
    return true;
  }

  void leave(NodeId node) {
    if (graph_[node].role != Node::Role::Compute || !is_reached(node)) return;
    evaluator_.reset(0);
    evaluator_.scope = graph_[node].scope;
    if (remake(node)) return;
    swap_operand_types(node);
    const std::vector<Datum> held = requirements(node);
    swap_operand_types(node);

    const IdRange<ValueId> results = graph_[node].results;
    const Datum types = OpFrame(evaluator_, node).result_types();
    if (types.is_fault()) refuse(node, types.text());
    const bool is_inferred = types.is(Datum::Kind::List) && types.size == results.size();
    for (size_t i = 0; i < results.size(); ++i) {
      const Type inferred = is_inferred ? *types.items[i].type : Type::open();
      if (!inferred.ranked && !evaluator_.conventions.types_are_hints && graph_[results[i]].type->ranked) {
        refuse(node, "the shape of its result is not known");
      }
      set_shape(results[i], inferred);
    }
    const std::vector<Datum> holds = requirements(node);
    for (size_t i = 0; i < holds.size(); ++i) {
      if (holds[i].is_false() ? !held[i].is_false() : held[i].is_true() && !holds[i].is_true()) {
        refuse(node, evaluator_.op_of(node).definition().requirements[i].message);
      }
    }
  }

  Driver& driver_;
  Evaluator& evaluator_;
  Graph& graph_;
  absl::flat_hash_map<ValueId, const Type*> before_;
  absl::flat_hash_set<ValueId> touched_;
  absl::flat_hash_set<ValueId> stated_;
  absl::flat_hash_map<int64_t, int64_t> bound_;  // what each old symbol becomes
};

}  // namespace

void change_shape(Driver& driver, Arguments arguments) {
  Follower follower(driver);
  for (size_t i = 0; i < arguments.size(); i += 2) {
    follower.set_input(as_text(arguments[i]), as_list(driver.evaluator(), arguments[i + 1]).list());
  }
  follower.run();
}

}  // namespace rw
