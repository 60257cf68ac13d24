// `run shape`: gives an input another shape, and has all that depends on it follow.

#include <fmt/ranges.h>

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

// A shape, or the factors of one dimension, before and after the change.
struct Change {
  Shape before;
  Shape after;
};

// A dimension into which a reshape merged one that has changed. Its factors tell a later reshape how to part it again,
// as sizes alone cannot: the batch may lie inside the heads, or around them.
struct Merger {
  int64_t before;
  int64_t after;
  Change factors;
};
using Mergers = std::vector<Merger>;

const Merger* find_merger(const Mergers& mergers, int64_t before, int64_t after) {
  const auto found =
      std::ranges::find_if(mergers, [&](const Merger& m) { return m.before == before && m.after == after; });
  return found == mergers.end() ? nullptr : &*found;
}

Change factored(const Change& shape, const Mergers& mergers) {
  if (shape.before.size() != shape.after.size()) return shape;
  Change result;
  for (size_t axis = 0; axis < shape.before.size(); ++axis) {
    const Merger* merger = find_merger(mergers, shape.before[axis], shape.after[axis]);
    const Change factors = merger != nullptr ? merger->factors : Change{{shape.before[axis]}, {shape.after[axis]}};
    std::ranges::copy(factors.before, std::back_inserter(result.before));
    std::ranges::copy(factors.after, std::back_inserter(result.after));
  }
  return result;
}

// The product of the fixed dimensions ahead of each axis, and of all; nothing if that overflows.
Shape leading_products(const Shape& shape) {
  Shape products = {1};
  for (const int64_t extent : shape) {
    int64_t product = 0;
    if (__builtin_mul_overflow(products.back(), std::max<int64_t>(extent, 1), &product)) return {};
    products.push_back(product);
  }
  return products;
}

// What each changed dimension of a reshape's result is made of.
Mergers mergers_of(const Change& operand, const Change& result) {
  const Shape from = leading_products(operand.before);
  const Shape to = leading_products(result.before);
  if (operand.before.size() != operand.after.size() || result.before.size() != result.after.size() || from.empty() ||
      to.empty() || from.back() != to.back()) {
    return {};
  }
  Mergers mergers;
  size_t next = 0;
  for (size_t i = 0; i < result.before.size(); ++i) {
    if (result.before[i] <= 0 || result.before[i] == result.after[i]) continue;
    Change factors;
    int64_t covered = to[i];
    const auto add = [&](int64_t before, int64_t after) {
      if (before == 1 && after == 1) return;
      factors.before.push_back(before);
      factors.after.push_back(after);
      covered *= before;
    };
    bool holds_one = false;
    for (size_t axis = next; axis < operand.before.size() && !(holds_one && covered == to[i + 1]); ++axis) {
      if (operand.before[axis] <= 0 || operand.before[axis] == operand.after[axis]) continue;
      if (from[axis] % covered != 0 || to[i + 1] % from[axis + 1] != 0) continue;
      add(from[axis] / covered, from[axis] / covered);
      add(operand.before[axis], operand.after[axis]);
      holds_one = true;
      next = axis + 1;
    }
    add(to[i + 1] / covered, to[i + 1] / covered);
    if (holds_one) mergers.push_back({result.before[i], result.after[i], factors});
  }
  return mergers;
}

// The inputs of consecutive `run shape` statements change together, since one alone may fit no other.
class Follower {
 public:
  explicit Follower(Driver& driver) : driver_(driver), evaluator_(driver.evaluator()), graph_(evaluator_.graph) {
    walk(graph_, [&](NodeId node) {
      if (graph_[node].role == Node::Role::Compute) held_[node] = requirements(node);
    });
  }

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
  enum class Truth : uint8_t { Fails, Open, Holds };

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
    evaluator_.known_values.forget_passing();
  }

  void set_shape(ValueId value, const Type& inferred) {
    Type type = *graph_[value].type;
    if (inferred.ranked) type.shape = inferred.shape;
    if (!inferred.ranked) std::ranges::fill(type.shape, kAnyExtent);
    type.ranked = type.ranked || inferred.ranked;
    if (!inferred.ranked || std::ranges::count(inferred.shape, kAnyExtent) > 0) vague_.insert(value);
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

  void focus(NodeId node) {
    evaluator_.reset(0);
    evaluator_.scope = graph_[node].scope;
  }

  std::vector<Truth> requirements(NodeId node) {
    focus(node);
    std::vector<Truth> truths;
    try {
      OpFrame frame(evaluator_, node);
      frame.run_lets();
      for (const Requirement& requirement : frame.definition().requirements) {
        const Datum truth = frame.test(requirement.condition);
        truths.push_back(truth.is_true() ? Truth::Holds : truth.is_false() ? Truth::Fails : Truth::Open);
      }
    } catch (const Undefined&) {
      return {};  // a model may hold nodes that its ops' definitions would refuse
    }
    return truths;
  }

  // One that held and is now open would tie a freed dimension down, unless it is only that inference lost track.
  void check_requirements(NodeId node, bool is_vague) {
    const std::vector<Truth> holds = requirements(node);
    const std::vector<Truth>& held = held_[node];
    for (size_t i = 0; i < std::min(holds.size(), held.size()); ++i) {
      if (holds[i] < held[i] && (holds[i] == Truth::Fails || !is_vague)) {
        refuse(node, evaluator_.op_of(node).definition().requirements[i].message);
      }
    }
  }

  // Whether the value had a fixed size on this axis, counted from the last, and has another now.
  bool has_left_its_size(ValueId value, size_t from_last) const {
    const auto found = before_.find(value);
    if (found == before_.end()) return false;
    const Shape& old = found->second->shape;
    const Shape& now = graph_[value].type->shape;
    if (old.size() != now.size() || from_last >= old.size()) return false;
    const size_t axis = old.size() - 1 - from_last;
    return old[axis] >= 0 && old[axis] != now[axis];
  }

  void check_broadcast(NodeId node) const {
    const Shape& result = graph_[graph_[node].results.first].type->shape;
    for (const UseId use : graph_[node].operands) {
      const ValueId operand = graph_[use].value;
      for (size_t i = 0; i < result.size(); ++i) {
        const int64_t size = result[result.size() - 1 - i];
        if (size > 1 && has_left_its_size(operand, i) && graph_[operand].type->shape.rbegin()[i] < 0) {
          refuse(node, fmt::format("a freed dimension meets one of {}", size));
        }
      }
    }
  }

  // A function serves all its callers, so the shapes in it cannot follow one of them.
  void check_call(NodeId node) const {
    bool is_resized = false;
    for (const UseId use : graph_[node].operands) {
      const ValueId operand = graph_[use].value;
      for (size_t i = 0; operand != ValueId::None && i < graph_[operand].type->shape.size(); ++i) {
        is_resized = is_resized || has_left_its_size(operand, i);
      }
    }
    if (!is_resized || graph_.function_of(graph_[node].op).empty()) return;
    std::vector<NodeId> nodes = {node};
    absl::flat_hash_set<ScopeId> seen;
    while (!nodes.empty()) {
      const NodeId inner = nodes.back();
      nodes.pop_back();
      if (evaluator_.op_of(inner).is(Trait::Reshapes)) refuse(node, "it calls a function that reshapes");
      for (const ScopeId scope : graph_.scopes_of(inner)) {
        if (!seen.insert(scope).second) continue;
        for (const NodeId called : graph_.nodes(scope)) nodes.push_back(called);
      }
    }
  }

  // The dialect's `decided(y)` gives the one nested graph of a node that can still run.
  Datum decided(NodeId node) {
    const Def* def = evaluator_.table.role("decided");
    if (def == nullptr || graph_[node].results.empty() || graph_.scopes_of(node).size() < 2) return {};
    focus(node);
    return evaluator_.call(*def, std::array{Datum::of(graph_[node].results.first)});
  }

  void enter(NodeId node) {
    const bool is_dead = dead_.contains(graph_[node].scope);
    const Datum taken = is_dead ? Datum() : decided(node);
    for (const ScopeId scope : graph_.scopes_of(node)) {
      if (graph_[scope].kind != Scope::Kind::Nested) continue;
      if (is_dead || (taken.is(Datum::Kind::Scope) && taken.scope() != scope)) dead_.insert(scope);
    }
    if (!is_dead && is_reached(node)) {
      for_each_passed_type(evaluator_, node, [&](ValueId input, const Type& type) { set_shape(input, type); });
    }
  }

  // The other branches need not fit the new shape, so they go.
  bool take_branch(NodeId node) {
    const Datum taken = decided(node);
    if (!taken.is(Datum::Kind::Scope)) return false;
    const IdRange<ValueId> results = graph_[node].results;
    std::vector<std::pair<UseId, const Type*>> uses;
    for (const ValueId result : results) {
      for (const UseId use : graph_.uses(result)) uses.emplace_back(use, graph_[result].type);
      graph_.set_type(result, graph_.interner.type(graph_[result].type->elements_only()));
    }
    const auto inlined = [&] { return evaluator_.call(*evaluator_.table.role("inlined"), std::array{taken}); };
    if (!driver_.replace(results, inlined, /*counts=*/false)) return false;
    for (const auto& [use, old] : uses) {
      const ValueId value = graph_[use].value;
      before_.try_emplace(value, old);
      graph_.retype(value, graph_[value].type);
    }
    evaluator_.known_values.forget_passing();
    return true;
  }

  Change change_of(ValueId value) const {
    const auto found = before_.find(value);
    return {(found == before_.end() ? graph_[value].type : found->second)->shape, graph_[value].type->shape};
  }

  // What is known of the operands' dimensions holds for the results', unless the node merges them anew.
  void note_mergers(NodeId node) {
    Mergers inherited;
    for (const UseId use : graph_[node].operands) {
      for (const Merger& merger : mergers_[graph_[use].value]) {
        if (find_merger(inherited, merger.before, merger.after) == nullptr) inherited.push_back(merger);
      }
    }
    const bool reshapes = evaluator_.op_of(node).is(Trait::Reshapes) && !graph_[node].operands.empty();
    for (const ValueId result : graph_[node].results) {
      mergers_[result] =
          reshapes ? mergers_of(factored(change_of(graph_.operand(node, 0)), inherited), change_of(result)) : inherited;
    }
  }

  Datum with_shape(const Shape& shape) {
    Type type = Type::open();
    type.ranked = true;
    type.shape = shape;
    return Datum::of(graph_.interner.type(type));
  }

  // The dialect's `follow` makes again a node that holds a shape in a constant.
  bool remake(NodeId node) {
    const Def* follow = evaluator_.table.role("follow");
    const ValueId result = graph_[node].results.first;
    const auto operand = graph_[node].operands.empty() ? before_.end() : before_.find(graph_.operand(node, 0));
    if (follow == nullptr || graph_[node].results.size() != 1 || operand == before_.end()) return false;
    const Type* old = graph_[result].type;
    const Change factors = factored(change_of(operand->first), mergers_[operand->first]);
    const std::array arguments = {Datum::of(result), Datum::of(operand->second), Datum::of(old),
                                  with_shape(factors.before), with_shape(factors.after)};
    graph_.set_type(result, graph_.interner.type(old->elements_only()));
    Datum made;
    const bool changed = driver_.replace(
        {result, 1}, [&] { return evaluator_.arena.list(std::array{made = evaluator_.call(*follow, arguments)}); },
        /*counts=*/false);
    graph_.set_type(result, old);
    if (made.is_fault()) refuse(node, made.text());
    if (!changed) return false;
    before_[made.value()] = old;
    evaluator_.known_values.forget_passing();
    graph_.retype(made.value(), graph_[made.value()].type);
    if (vague_.contains(graph_.operand(graph_[made.value()].producer, 0))) vague_.insert(made.value());
    note_mergers(graph_[made.value()].producer);
    return true;
  }

  void leave(NodeId node) {
    if (graph_[node].role != Node::Role::Compute || dead_.contains(graph_[node].scope) || !is_reached(node)) return;
    if (take_branch(node)) return;
    focus(node);
    if (remake(node)) return;
    check_call(node);
    bool is_vague = false;
    for (const UseId use : graph_[node].operands) is_vague = is_vague || vague_.contains(graph_[use].value);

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
      if (is_vague) vague_.insert(results[i]);
    }
    if (!is_vague && evaluator_.op_of(node).is(Trait::Elementwise) && !results.empty()) check_broadcast(node);
    check_requirements(node, is_vague);
    note_mergers(node);
  }

  Driver& driver_;
  Evaluator& evaluator_;
  Graph& graph_;
  absl::flat_hash_map<ValueId, const Type*> before_;
  absl::flat_hash_set<ValueId> touched_;
  absl::flat_hash_set<ValueId> stated_;
  absl::flat_hash_set<ScopeId> dead_;
  absl::flat_hash_map<ValueId, Mergers> mergers_;
  absl::flat_hash_set<ValueId> vague_;                    // at or after an op whose definition does not tell its shape
  absl::flat_hash_map<NodeId, std::vector<Truth>> held_;  // the requirements before the change
  absl::flat_hash_map<int64_t, int64_t> bound_;           // what each old symbol becomes
};

}  // namespace

void change_shape(Driver& driver, Arguments arguments) {
  Follower follower(driver);
  for (size_t i = 0; i < arguments.size(); i += 2) {
    follower.set_input(as_text(arguments[i]), items_of(driver.evaluator(), arguments[i + 1]));
  }
  follower.run();
}

}  // namespace rw
