// `run cut`: keeps the part of a model between named values.

#include <ranges>
#include <set>

#include "dsl/error.h"
#include "engine/passes/passes.h"
#include "engine/passes/surgery.h"
#include "engine/rewrite/driver.h"

namespace rw {
namespace {

class Cut {
 public:
  Cut(Driver& driver, Arguments arguments)
      : driver_(driver),
        evaluator_(driver.evaluator()),
        graph_(evaluator_.graph),
        inputs_(named_values(evaluator_, arguments[0], scope_)),
        outputs_(named_values(evaluator_, arguments[1], scope_)),
        region_(graph_, inputs_) {
    if (!scope_) throw Misuse("a cut needs the names of its inputs, of its outputs, or of both");
    for (const NodeId output : outputs_.empty() ? graph_[*scope_].outputs : std::vector<NodeId>()) {
      outputs_.push_back(graph_.boundary_value(output));
    }
  }

  void run() {
    if (driver_.adapter_pass) driver_.adapter_pass("release_unused", driver_);
    for (const ValueId output : outputs_) region_.add(output);
    if (!graph_.is_open) add_writers();
    if (!inputs_.empty() && !region_.loose_inputs().empty()) {
      throw Error(fmt::format("the cut also needs {}", quoted_names(graph_, region_.missing_bounds(*scope_, outputs_))),
                  "name those as inputs too, or name only the outputs that do without them");
    }
    add_loaders();
    const auto first_new = static_cast<NodeId>(graph_.node_ids().size());
    std::vector<NodeId> inputs;
    absl::flat_hash_map<ValueId, ValueId> heirs;
    for (const ValueId value : inputs_) {
      inputs.push_back(is_input(graph_, value) ? graph_[value].producer : input_for(value));
      heirs[value] = graph_.boundary_value(inputs.back());
    }
    for (ValueId& value : outputs_) value = heirs.contains(value) ? heirs[value] : value;
    const std::vector<NodeId> outputs = output_nodes();

    absl::flat_hash_set<NodeId> kept(outputs.begin(), outputs.end());
    kept.insert(inputs.begin(), inputs.end());
    std::vector<NodeId> unneeded;
    for (NodeId node = graph_[*scope_].last; node != NodeId::None; node = graph_[node].previous) {
      if (!kept.contains(node) && node < first_new && !is_needed(node)) unneeded.push_back(node);
    }
    std::vector<ValueId> released;
    erase_nodes(graph_, unneeded, released);
    for (const ValueId value : graph_.value_ids()) {
      if (!graph_[value].erased && graph_[value].scope == *scope_ && graph_[value].use_count == 0) {
        released.push_back(value);
      }
    }
    driver_.erase_if_unused(released, /*counts=*/false);
    if (graph_.is_open) graph_.erase_uncalled_functions();
    graph_.put_first(inputs);
    graph_.put_first(outputs);
    const UsualNames usual = usual_names(evaluator_);
    const auto new_input = std::ranges::find_if(inputs, [&](NodeId node) { return node >= first_new; });
    if (new_input != inputs.end()) give_usual_name(graph_.boundary_value(*new_input), usual.input);
    if (!outputs_.empty() && !is_input(graph_, outputs_[0])) give_usual_name(outputs_[0], usual.output);
    driver_.count_change();
  }

 private:
  // Unless the interface has it already. The node keeps the old name, and users can still say that.
  void give_usual_name(ValueId value, std::string_view name) {
    if (name.empty()) return;
    for (const ValueId holder : evaluator_.names.find(name)) {
      if (graph_.is_interface(holder)) return;
      evaluator_.names.name_later(holder, name);
    }
    const NodeId producer = graph_[value].producer;
    if (producer != NodeId::None && !is_input(graph_, value)) {
      graph_.set_node_name(producer, graph_.node_name(producer));
    }
    graph_.aliases.emplace(graph_[value].name, value);
    evaluator_.names.rename(value, name);
  }

  bool is_needed(NodeId node) const {
    if (graph_[node].role == Node::Role::Compute) return region_.contains(node);
    return graph_[node].role != Node::Role::Output && region_.reads(graph_.boundary_value(node));
  }

  // Only a part that has state needs them.
  void add_loaders() {
    bool has_state = false;
    for (const NodeId node : graph_.nodes(*scope_)) {
      has_state = has_state ||
                  (region_.contains(node) && graph_[node].operands.empty() && driver_.effect_of(node) >= Effect::Reads);
    }
    for (const NodeId node : has_state ? graph_.loaders : std::vector<NodeId>()) {
      if (!graph_[node].erased) region_.add(node);
    }
  }

  // The variables that a node names: by their tensors, or by the op and the attributes that give their handles.
  std::vector<std::pair<uint32_t, uint32_t>> state_of(NodeId node) const {
    std::vector<std::pair<uint32_t, uint32_t>> state;
    for_each_read(graph_, node, [&](ValueId id) {
      const Value& value = graph_[id];
      if (value.storage != Value::Storage::State && value.type->dtype != DType::Resource) return;
      const bool is_handle = value.producer != NodeId::None && !is_input(graph_, id);
      state.emplace_back(is_handle ? index_of(graph_[value.producer].op) : UINT32_MAX,
                         is_handle ? index_of(graph_[value.producer].attributes) : index_of(id));
    });
    return state;
  }

  // No edge leads to an op that writes what the region reads in its next run.
  void add_writers() {
    for (bool grew = true; std::exchange(grew, false);) {
      std::set<std::pair<uint32_t, uint32_t>> touched;
      bool has_state = false;
      bool hides_state = false;  // in a graph that it calls
      for (const NodeId node : graph_.nodes(*scope_)) {
        if (!region_.contains(node) || driver_.effect_of(node) < Effect::Reads) continue;
        has_state = true;
        hides_state = hides_state || (!graph_.scopes_of(node).empty() && !graph_[node].results.empty());
        for (const auto& variable : state_of(node)) touched.insert(variable);
      }
      for (const NodeId node : graph_.nodes(*scope_)) {
        if (graph_[node].role != Node::Role::Compute || region_.contains(node) ||
            driver_.effect_of(node) != Effect::Writes) {
          continue;
        }
        const auto state = state_of(node);
        bool is_inside = !graph_[node].operands.empty();
        for_each_read(graph_, node, [&](ValueId value) {
          is_inside = is_inside && (region_.reads(value) || graph_[value].is_constant());
        });
        const bool stays =
            state.empty()
                ? (graph_.scopes_of(node).empty() ? is_inside : has_state)
                : hides_state || std::ranges::any_of(state, [&](const auto& v) { return touched.contains(v); });
        if (stays) region_.add(node);
        grew = grew || stays;
      }
    }
  }

  NodeId input_for(ValueId old) {
    const Value before = graph_[old];
    const ValueId value =
        graph_.add_value(*scope_, before.type, {}, before.producer == NodeId::None ? kNoOrigin : before.origin);
    const NodeId input = graph_.add_boundary(Node::Role::Input, *scope_, value);
    std::vector<UseId> moved;
    graph_.redirect(std::array{Redirect{old, value, value}}, NodeId::None, moved);
    evaluator_.names.name_later(old, before.name);
    evaluator_.names.rename(value, before.name);
    return input;
  }

  // An output that stays keeps its place in signatures.
  std::vector<NodeId> output_nodes() {
    absl::flat_hash_map<ValueId, std::vector<NodeId>> old;
    for (const NodeId output : std::views::reverse(graph_[*scope_].outputs)) {
      old[graph_.boundary_value(output)].push_back(output);
    }
    std::vector<NodeId> nodes;
    for (const ValueId value : outputs_) {
      std::vector<NodeId>& free = old[value];
      nodes.push_back(free.empty() ? graph_.add_boundary(Node::Role::Output, *scope_, value) : free.back());
      if (!free.empty()) free.pop_back();
    }
    return nodes;
  }

  Driver& driver_;
  Evaluator& evaluator_;
  Graph& graph_;
  std::optional<ScopeId> scope_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  Region region_;
};

}  // namespace

void cut(Driver& driver, Arguments arguments) { Cut(driver, arguments).run(); }

}  // namespace rw
