// `run join`: takes in another model, and connects the outputs of one to the inputs of the other.

#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/eval/operators.h"
#include "engine/passes/passes.h"
#include "engine/passes/surgery.h"
#include "engine/rewrite/driver.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

// For each Input node of one model, the Output node of the other that feeds it.
using Connections = std::map<NodeId, NodeId>;

std::string names_of(const Graph& graph, std::span<const NodeId> boundary) {
  std::vector<ValueId> values;
  for (const NodeId node : boundary) values.push_back(graph.boundary_value(node));
  return quoted_names(graph, values);
}

// Finds a model's inputs and outputs by their own names, or by aliases.
class Interface {
 public:
  explicit Interface(Graph& graph) : graph_(graph), names_(graph), outputs_(outputs_by_value(graph, kMain)) {}

  // The first of that name, or None.
  NodeId find(Node::Role role, std::string_view name) {
    auto values = names_.find(graph_.plain_name(name));
    const auto [first, last] = graph_.aliases.equal_range(name);
    std::transform(first, last, std::back_inserter(values), [](const auto& alias) { return alias.second; });
    std::vector<NodeId> found;
    for (const ValueId value : values) {
      if (graph_[value].erased || graph_[value].scope != kMain) continue;
      if (role == Node::Role::Input && is_input(graph_, value)) found.push_back(graph_[value].producer);
      if (role == Node::Role::Output && outputs_.contains(value)) found.push_back(outputs_[value]);
    }
    return found.empty() ? NodeId::None
                         : std::ranges::min(found, {}, [&](NodeId node) { return graph_.place_in_interface(node); });
  }

  // Any value of an open graph can serve as an output.
  void expose_if_open(std::string_view name) {
    if (!graph_.is_open || find(Node::Role::Output, name) != NodeId::None) return;
    for (const ValueId value : names_.find(graph_.plain_name(name))) {
      if (graph_[value].scope != kMain || is_input(graph_, value)) continue;
      outputs_[value] = graph_.add_boundary(Node::Role::Output, kMain, value);
    }
  }

 private:
  Graph& graph_;
  Names names_;
  absl::flat_hash_map<ValueId, NodeId> outputs_;
};

class Join {
 public:
  Join(Driver& driver, Graph& other, OriginShifts shifts)
      : driver_(driver),
        evaluator_(driver.evaluator()),
        graph_(evaluator_.graph),
        other_(other),
        own_(graph_),
        of_other_(other),
        copier_(graph_, other, shifts) {}

  void connect(std::string_view output, std::string_view input) {
    if (of_other_.find(Node::Role::Input, input) != NodeId::None) own_.expose_if_open(output);
    if (own_.find(Node::Role::Input, input) != NodeId::None) of_other_.expose_if_open(output);
    for (const bool forwards : {true, false}) {
      const NodeId from = (forwards ? own_ : of_other_).find(Node::Role::Output, output);
      const NodeId to = (forwards ? of_other_ : own_).find(Node::Role::Input, input);
      if (from == NodeId::None || to == NodeId::None) continue;
      if (!(forwards ? forwards_ : backwards_).try_emplace(to, from).second) {
        throw Misuse(fmt::format("the input {} is connected twice", quote(input)));
      }
      return;
    }
    throw Error(
        fmt::format("neither model has an output {} while the other has an input {}", quote(output), quote(input)),
        interfaces());
  }

  void run() {
    for (const NodeId input : other_[kMain].inputs) own_.expose_if_open(other_.node_name(input));
    for (const NodeId input : graph_[kMain].inputs) of_other_.expose_if_open(graph_.node_name(input));
    connect_namesakes(graph_, other_, forwards_, backwards_);
    connect_namesakes(other_, graph_, backwards_, forwards_);
    const UsualNames usual = usual_names(evaluator_);
    if (forwards_.empty() && backwards_.empty() && !usual.input.empty()) connect(usual.output, usual.input);
    if (forwards_.empty() && backwards_.empty()) {
      throw Error("no output of one model is named like an input of the other",
                  interfaces() + "; --connect OUT=IN joins others");
    }
    if (!forwards_.empty() && !backwards_.empty()) {
      throw Error(fmt::format("joining would make a loop: {} leads into the second model, and {} back into the first",
                              quote(other_.node_name(forwards_.begin()->first)),
                              quote(graph_.node_name(backwards_.begin()->first))));
    }
    const int opset = std::max(graph_[kMain].opset, other_[kMain].opset);
    const IdRange<ValueId> own_values = graph_.value_ids();
    const bool comes_second = backwards_.empty();
    NodeId before = comes_second ? NodeId::None : graph_[kMain].first;
    while (before != NodeId::None && graph_[before].role == Node::Role::Input) before = graph_[before].next;

    copier_.copy_nodes(kMain, kMain, before, [](NodeId) { return false; });
    const std::vector<NodeId> inputs = take_inputs();
    copier_.copy_nodes(kMain, kMain, before, [&](NodeId node) { return needs_copy(node); });
    const std::vector<NodeId> outputs = take_outputs();
    if (!comes_second) {
      graph_.put_first(inputs);
      graph_.put_first(outputs);
    }
    for (const ScopeId scope : graph_.scope_ids()) graph_.set_opset(scope, opset);
    make_names_unique(own_values.count, comes_second);
    driver_.count_change();
  }

 private:
  std::string interfaces() const {
    return fmt::format("the first takes {} and gives {}; the second takes {} and gives {}",
                       names_of(graph_, graph_[kMain].inputs), names_of(graph_, graph_[kMain].outputs),
                       names_of(other_, other_[kMain].inputs), names_of(other_, other_[kMain].outputs));
  }

  // Where names are given, they settle the direction, so that a model can be joined to its own copy.
  void connect_namesakes(const Graph& first, const Graph& second, Connections& connections,
                         const Connections& opposite) {
    if (!std::exchange(has_looked_, true)) has_given_direction_ = !connections.empty() || !opposite.empty();
    if (has_given_direction_ && connections.empty()) return;
    absl::flat_hash_map<std::string_view, NodeId> outputs;
    for (const NodeId output : first[kMain].outputs) outputs.try_emplace(first.node_name(output), output);
    for (const NodeId input : second[kMain].inputs) {
      const auto output = outputs.find(second.node_name(input));
      if (output != outputs.end() && !output->first.empty()) connections.try_emplace(input, output->second);
    }
  }

  void require_fit(std::string_view name, const Type* given, const Type* taken) const {
    if (merged(*given, *taken)) return;
    const std::string_view what = given->dtype != taken->dtype                       ? "types"
                                  : merged(given->shape_only(), taken->shape_only()) ? "quantizations"
                                                                                     : "shapes";
    throw Error(fmt::format("cannot connect {}: the {} differ", quote(name), what),
                fmt::format("one model has {}, and the other {}", notation(graph_, given), notation(graph_, taken)));
  }

  // A sparse constant loses its form with its origin, and then needs no op to make it dense.
  bool needs_copy(NodeId node) {
    const ValueId operand = other_[node].operands.size() == 1 ? other_.operand(node, 0) : ValueId::None;
    const Op* op = operand != ValueId::None && other_[operand].storage == Value::Storage::Sparse
                       ? evaluator_.table.find_op(other_.op_name(node))
                       : nullptr;
    if (op == nullptr || !op->is(Trait::Identity) || graph_.has_portable_origins) return true;
    const ValueId dense = copier_.counterpart(operand, kMain);
    copier_.copies[other_[node].results.first] = dense;
    return false;
  }

  std::vector<NodeId> take_inputs() {
    std::vector<NodeId> taken;
    absl::flat_hash_map<std::string_view, NodeId> own;
    for (const NodeId input : graph_[kMain].inputs) {
      if (!backwards_.contains(input)) own.try_emplace(graph_.node_name(input), input);
    }
    for (const NodeId input : other_[kMain].inputs) {
      const ValueId value = other_.boundary_value(input);
      const auto namesake = other_[value].storage == Value::Storage::Default ? own.end() : own.find(other_[value].name);
      const NodeId source = forwards_.contains(input) ? forwards_[input]
                            : namesake != own.end()   ? namesake->second
                                                      : NodeId::None;
      if (source == NodeId::None) {
        taken.push_back(copier_.copy_boundary(input, kMain));
        continue;
      }
      require_fit(other_[value].name, graph_[graph_.boundary_value(source)].type,
                  copier_.counterpart(other_[value].type));
      copier_.copies[value] = graph_.boundary_value(source);
      if (forwards_.contains(input)) continue;
      taken.push_back(source);
      driver_.notes.push_back(fmt::format("both models take {}, which is now one input", quote(other_[value].name)));
    }
    return taken;
  }

  std::vector<NodeId> take_outputs() {
    std::vector<NodeId> taken;
    absl::flat_hash_set<NodeId> connected;
    for (const auto& [input, output] : backwards_) connected.insert(output);
    for (const NodeId output : other_[kMain].outputs) {
      if (!connected.contains(output)) taken.push_back(copier_.copy_boundary(output, kMain));
    }
    std::vector<NodeId> inner;
    for (const auto& [input, output] : backwards_) {
      const ValueId old = graph_.boundary_value(input);
      const ValueId value = copier_.counterpart(other_.boundary_value(output), kMain);
      require_fit(graph_[old].name, graph_[value].type, graph_[old].type);
      std::vector<UseId> moved;
      graph_.redirect(std::array{Redirect{old, value, value}}, NodeId::None, moved);
      inner.push_back(input);
    }
    absl::flat_hash_set<NodeId> seen;
    for (const auto& [input, output] : forwards_) {
      if (seen.insert(output).second) inner.push_back(output);
    }
    std::vector<ValueId> released;
    erase_nodes(graph_, inner, released);
    return taken;
  }

  // The interface keeps its names, and where two of its values clash, the one that comes first does.
  void make_names_unique(uint32_t own_count, bool comes_second) {
    Names& names = evaluator_.names;
    const auto has_a_name = [&](ValueId id) {
      return !graph_[id].erased && !graph_[id].name.empty() && graph_[id].scope == kMain;
    };
    absl::flat_hash_map<std::string_view, absl::InlinedVector<ValueId, 1>>
        holders;  // of the first model, the last first
    for (uint32_t index = own_count; index-- > 0;) {
      const ValueId own{index};
      if (has_a_name(own) && !graph_[own].unnamed) holders[graph_[own].name].push_back(own);
    }
    for (const ValueId value : IdRange<ValueId>{ValueId{own_count}, graph_.value_ids().count - own_count}) {
      if (has_a_name(value)) names.rename(value, graph_[value].name);
    }
    for (uint32_t index = own_count; index < graph_.value_ids().size(); ++index) {
      const ValueId value{index};
      const std::string_view name = graph_[value].name;
      const auto rivals = has_a_name(value) ? holders.find(name) : holders.end();
      for (ValueId loser = ValueId::None; rivals != holders.end() && !rivals->second.empty() && loser != value;) {
        const ValueId own = rivals->second.back();
        const bool both_show = graph_.is_interface(own) && graph_.is_interface(value);
        loser = (both_show ? comes_second : !graph_.is_interface(value)) ? value : own;
        if (loser == own) rivals->second.pop_back();
        names.name_later(loser, name);
        if (!both_show) continue;
        names.name_the_rest();
        driver_.notes.push_back(
            fmt::format("both models have {}, so the later one's is now {}", quote(name), quote(graph_[loser].name)));
      }
    }
  }

  Driver& driver_;
  Evaluator& evaluator_;
  Graph& graph_;
  Graph& other_;
  Interface own_;
  Interface of_other_;
  Copier copier_;
  Connections forwards_;   // into the other model
  Connections backwards_;  // out of it
  bool has_looked_ = false;
  bool has_given_direction_ = false;
};

}  // namespace

void join(Driver& driver, Arguments arguments) {
  Evaluator& evaluator = driver.evaluator();
  if (!driver.load_other) throw Misuse("a test cannot load another model");
  const OtherModel other = driver.load_other(driver.running().folder / as_text(arguments[0]));
  Join join(driver, *other.graph, other.shifts);
  for (const Datum& pair : arguments[1].is_none() ? std::span<const Datum>() : items_of(evaluator, arguments[1])) {
    if (!pair.is(Datum::Kind::List) || pair.size != 2) {
      throw Misuse(R"(`connect` lists pairs, as in connect=[["out", "in"]])");
    }
    join.connect(as_text(pair.items[0]), as_text(pair.items[1]));
  }
  join.run();
}

}  // namespace rw
