// `run fuse`: the region between named values becomes one custom op, or one call of a function.

#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/eval/operators.h"
#include "engine/graph/copy.h"
#include "engine/passes/passes.h"
#include "engine/passes/surgery.h"
#include "engine/rewrite/driver.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

class Fusion {
 public:
  Fusion(Driver& driver, Arguments arguments)
      : driver_(driver),
        evaluator_(driver.evaluator()),
        graph_(evaluator_.graph),
        inputs_(named_values(evaluator_, arguments[0], scope_)),
        outputs_(named_values(evaluator_, arguments[1], scope_)),
        region_(graph_, inputs_) {
    if (outputs_.empty()) throw Misuse("a region needs the names of its outputs");
    named_inputs_.insert(inputs_.begin(), inputs_.end());
    named_outputs_.insert(outputs_.begin(), outputs_.end());
    for (const ValueId output : outputs_) {
      if (graph_[output].producer == NodeId::None || is_input(graph_, output) || named_inputs_.contains(output)) {
        throw Misuse(fmt::format("no op of the region makes {}", quote(graph_[output].name)));
      }
      region_.add(output);
    }
    if (inputs_.empty()) {
      const absl::flat_hash_set<ValueId> loose(region_.loose_inputs().begin(), region_.loose_inputs().end());
      for (const NodeId input : graph_[*scope_].inputs) {
        if (loose.contains(graph_.boundary_value(input))) {
          inputs_.push_back(graph_.boundary_value(input));
        }
      }
    } else if (!region_.loose_inputs().empty()) {
      throw Error(fmt::format("the region is not closed: it also reads {}",
                              quoted_names(graph_, region_.missing_bounds(*scope_, outputs_))),
                  "name those as inputs too");
    }
    survey();
  }

  void to_op(const Op& op, bool with_constants, std::span<const Attribute> attributes) {
    std::vector<ValueId> operands = inputs_;
    std::ranges::copy_if(stored_, std::back_inserter(operands),
                         [&](ValueId value) { return with_constants || !graph_[value].is_constant(); });
    replace([&] {
      return evaluator_.maker->make({&op, listed(operands).list(), attributes}, Datum::of_size(outputs_.size()), {});
    });
  }

  // The dialect's `call(name, body, xs)` makes the call. Without one, a function is an op of a domain.
  void to_function(std::string_view asked) {
    const Def* call = evaluator_.table.role("call");
    if (call == nullptr && evaluator_.table.role("has_domains") == nullptr) {
      throw Misuse(fmt::format("{} has no functions", graph_.dialect()));
    }
    const std::string_view name = graph_.interner.text(call != nullptr || asked.find('.') != std::string_view::npos
                                                           ? std::string(asked)
                                                           : fmt::format("local.{}", asked));
    if (call == nullptr && graph_.interner.find_op(name)) {
      throw Misuse(fmt::format("the model already has an op named {}", quote(name)));
    }
    std::vector<ValueId> operands = inputs_;
    std::ranges::copy_if(stored_, std::back_inserter(operands), [&](ValueId value) { return !is_copyable(value); });

    const ScopeId body = graph_.add_scope(Scope::Kind::Function, name);
    graph_.set_opset(body, graph_[*scope_].opset);
    Copier copier(graph_);
    for (const ValueId operand : operands) {
      graph_.add_boundary(Node::Role::Input, body,
                          copier.copies[operand] = graph_.add_value(body, graph_[operand].type, graph_[operand].name));
    }
    copier.copy_nodes(*scope_, body, NodeId::None, [&](NodeId node) { return region_.contains(node); });
    for (const ValueId output : outputs_) graph_.add_boundary(Node::Role::Output, body, copier.copies.at(output));
    if (call != nullptr) {
      return replace(
          [&] { return evaluator_.call(*call, std::array{Datum::of(name), Datum::of(body), listed(operands)}); });
    }
    const OpId op = graph_.interner.op(name);
    graph_.define_function(op, body);
    replace([&] {
      return evaluator_.maker->make({&evaluator_.op_of(op), listed(operands).list()}, Datum::of_size(outputs_.size()),
                                    {});
    });
  }

 private:
  bool is_copyable(ValueId value) const {
    const Quantization* quantization = graph_[value].type->quantization.get();
    return graph_[value].is_constant() &&
           (graph_.has_portable_origins ||
            (graph_[value].storage == Value::Storage::Dense && (quantization == nullptr || quantization->opaque == 0)));
  }

  Datum listed(std::span<const ValueId> values) {
    return evaluator_.arena.list_of(values, [](ValueId value) { return Datum::of(value); });
  }

  // Finds the stored values that it reads, and what keeps it from being one op.
  void survey() {
    absl::flat_hash_set<ValueId> seen(inputs_.begin(), inputs_.end());
    absl::flat_hash_set<ValueId> variable(inputs_.begin(), inputs_.end());
    std::vector<ValueId> leaks;
    for (const NodeId node : graph_.nodes(*scope_)) {
      if (!region_.contains(node)) continue;
      if (driver_.effect_of(node) >= Effect::Reads) {
        throw Error(fmt::format("{} touches state, so it cannot be fused", describe(graph_, node)));
      }
      bool is_variable = driver_.effect_of(node) != Effect::None;
      for_each_read(graph_, node, [&](ValueId value) {
        is_variable = is_variable || variable.contains(value);
        const bool is_stored = graph_[value].producer == NodeId::None || is_input(graph_, value);
        if (is_stored && seen.insert(value).second) stored_.push_back(value);
      });
      // What is computed from constants alone can be computed on both sides.
      for (const ValueId result : is_variable ? graph_[node].results : IdRange<ValueId>()) {
        variable.insert(result);
        bool is_read_outside = false;
        for (const UseId use : graph_.uses(result)) {
          is_read_outside = is_read_outside || !region_.contains(graph_.ancestor_in(*scope_, graph_[use].user));
        }
        if (is_read_outside && !named_outputs_.contains(result)) leaks.push_back(result);
      }
    }
    require_no_cycle();
    if (!leaks.empty()) {
      throw Error(fmt::format("the region is not closed: {} is also used outside it", quoted_names(graph_, leaks)),
                  "name that as an output too");
    }
  }

  void require_no_cycle() const {
    absl::flat_hash_set<ValueId> downstream;
    for (const NodeId node : graph_.nodes(*scope_)) {
      bool follows = false;
      for_each_read(graph_, node, [&](ValueId value) { follows = follows || downstream.contains(value); });
      for (const ValueId result : graph_[node].results) {
        if (follows || named_outputs_.contains(result)) downstream.insert(result);
        if (downstream.contains(result) && named_inputs_.contains(result)) {
          throw Error(fmt::format("fusing would make a cycle: the input {} depends on an output of the region",
                                  quote(graph_[result].name)));
        }
      }
    }
  }

  void replace(absl::FunctionRef<Datum()> make) {
    const auto results = [&] {
      const Datum made = make();
      if (made.is_unknown()) throw_unknown(made);
      const Datum list = made.is(Datum::Kind::List) ? made : evaluator_.arena.list({&made, 1});
      if (list.size != outputs_.size()) {
        throw Undefined(fmt::format("the op has {}, not {}", counted(list.size, "result"), outputs_.size()));
      }
      return list;
    };
    if (!driver_.replace_all(outputs_, results)) {
      throw Misuse(fmt::format("the region cannot be fused: {}", driver_.refusal()));
    }
  }

  Driver& driver_;
  Evaluator& evaluator_;
  Graph& graph_;
  std::optional<ScopeId> scope_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  absl::flat_hash_set<ValueId> named_inputs_;
  absl::flat_hash_set<ValueId> named_outputs_;
  Region region_;
  std::vector<ValueId> stored_;  // in the order of their first use
};

}  // namespace

void fuse(Driver& driver, Arguments arguments) {
  const Datum op = arguments[2];
  const Datum function = arguments[3];
  if (op.is_none() == function.is_none()) throw Misuse("a region becomes either an `op` or a `function`");
  if (!op.is_none() && !op.is(Datum::Kind::Op)) throw Misuse("`op` is an op, as in op=custom.Block");
  std::vector<Attribute> attributes;
  for (const Datum& pair :
       arguments[5].is_none() ? std::span<const Datum>() : items_of(driver.evaluator(), arguments[5])) {
    if (!pair.is(Datum::Kind::List) || pair.size != 2) {
      throw Misuse(R"(`attributes` lists pairs, as in attributes=[["size", 3]])");
    }
    attributes.push_back({as_text(pair.items[0]), pair.items[1]});
  }
  Fusion fusion(driver, arguments);
  op.is_none() ? fusion.to_function(as_text(function)) : fusion.to_op(*op.op, !arguments[4].is_false(), attributes);
}

}  // namespace rw
