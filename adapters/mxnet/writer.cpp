// Turns a graph into a symbol and its arrays.

#include <absl/container/flat_hash_set.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "adapters/mxnet/control_flow.h"
#include "adapters/mxnet/naming.h"
#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::mxnet {
namespace {

// What the writers of all graphs share.
struct Context {
  const Source& source;
  const Graph& graph;
  std::vector<std::string>& notes;
  bool has_weights_file;
  Naming naming{source, graph};
  NodeWriter nodes{source, graph};
};

bool is_written(const Value& value) {
  return !value.erased && value.is_constant() && (value.use_count > 0 || value.origin != kNoOrigin);
}

class SymbolWriter {
 public:
  SymbolWriter(Context& context, ScopeId scope) : context_(context), graph_(context.graph), scope_(scope) {}

  Symbol write() {
    for (const NodeId node : graph_.nodes(scope_)) {
      if (graph_[node].role == Node::Role::Compute) write_op(node);
    }
    for (const NodeId output : graph_[scope_].outputs) symbol_.heads.push_back(head_for(graph_.boundary_value(output)));
    for (const ValueId value : scope_ == kMain ? graph_.value_ids() : IdRange<ValueId>()) {
      const bool is_input =
          !graph_[value].erased && graph_[value].producer != NodeId::None && is_variable(graph_, value);
      if ((is_input || is_written(graph_[value])) && !is_implied(value)) entry_of(value);
    }
    return std::move(symbol_);
  }

 private:
  Entry add(SymbolNode node, std::string_view name) {
    node.name = name;
    symbol_.nodes.push_back(std::move(node));
    return {static_cast<uint32_t>(symbol_.nodes.size() - 1)};
  }

  Entry add(std::string_view op, Texts attributes, std::string_view name, std::vector<Entry> inputs) {
    const auto spelled = context_.source.op_spellings.find(op);
    SymbolNode node = context_.nodes.made(spelled == context_.source.op_spellings.end() ? op : spelled->second,
                                          std::move(attributes));
    node.inputs = std::move(inputs);
    return add(std::move(node), name);
  }

  // A variable is written when it is first read.
  Entry entry_of(ValueId value) {
    if (const auto found = entries_.find(value); found != entries_.end()) return found->second;
    return scope_ == kMain ? add_variable(value) : add_inner_variable(value);
  }

  Entry add_variable(ValueId value) {
    const auto write_one = [&](ValueId one) {
      entries_[one] = add(context_.nodes.variable(one, context_.has_weights_file), context_.naming.of_variable(one));
    };
    if (graph_[value].is_constant()) write_one(value);
    // Inputs keep their order.
    while (!entries_.contains(value)) {
      const ValueId input = graph_.boundary_value(graph_[kMain].inputs.at(written_inputs_++));
      if (input == value || !is_implied(input)) write_one(input);
    }
    return entries_[value];
  }

  // For an input of a body, and for what it captures.
  Entry add_inner_variable(ValueId value) {
    std::string name(is_variable(graph_, value) ? context_.naming.of_variable(value) : graph_[value].name);
    while (name.empty() || !inner_names_.insert(name).second) name += fmt::format("_{}", symbol_.nodes.size());
    inner_values_[symbol_.nodes.size()] = value;
    return entries_[value] = add(context_.nodes.made("null", {}), name);
  }

  // Whether the file left the variable out, and the loader would still make it up as it is.
  bool is_implied(ValueId id) const {
    const Value& value = graph_[id];
    const Source& source = context_.source;
    if (source.style.version >= kListsAllInputs || !is_variable(graph_, id) || value.origin == kNoOrigin ||
        source.variables[value.origin].node != nullptr || value.use_count != 1 || value.retyped ||
        (context_.has_weights_file && !value.is_constant() && learned_use(graph_, id) != UseId::None)) {
      return false;
    }
    const NodeId user = graph_[value.first_use].user;
    const std::string_view role = operand_info(graph_, value.first_use).name;
    const UseId next{index_of(value.first_use) + 1};
    const bool is_last = index_of(next) == graph_[user].operands.end().index;
    return graph_[user].scope == kMain && !role.empty() &&
           context_.naming.of_variable(id) == fmt::format("{}_{}", context_.naming.of_node(user), role) &&
           (is_last || (graph_[next].value != ValueId::None && is_implied(graph_[next].value)));
  }

  // Ops that give `entry` unchanged, as a result that MXNet calls as it did the value.
  Entry carried(Entry entry, ValueId value) {
    const Label& label = *context_.naming.carrier_of(value);
    constexpr std::string_view kNumbered = "output";
    if (label.suffix == kNumbered) return add("_copy", {}, label.node, {entry});
    if (label.suffix == "loss") return add("make_loss", {}, label.node, {entry});
    const std::string name = fmt::format("{}_{}", label.node, label.suffix);
    uint32_t index = 0;
    if (!label.suffix.starts_with(kNumbered) || !absl::SimpleAtoi(label.suffix.substr(kNumbered.size()), &index)) {
      context_.notes.push_back(fmt::format("only its old op could be called {}, so MXNet now calls that value {}",
                                           quote(name), quote(name + "_output")));
      return add("_copy", {}, name, {entry});
    }
    const uint32_t count =
        std::max(index + 1, graph_[value].name == name ? 2U : 1U);  // an only result goes by its node
    if (count > 1) {
      entry = add("Concat", {{"dim", "0"}, {"num_args", std::to_string(count)}}, name + "_copies",
                  std::vector(count, entry));
    }
    entry = add("SliceChannel", {{"axis", "0"}, {"num_outputs", std::to_string(count)}}, label.node, {entry});
    symbol_.nodes.back().result_count = count;
    context_.notes.push_back(
        fmt::format("a SliceChannel keeps the name {}; it goes if you rename that value", quote(name)));
    return {entry.node, index};
  }

  Entry head_for(ValueId value) {
    const Entry entry = entry_of(value);
    if (!symbol_.nodes[entry.node].is_variable()) return entry;
    if (scope_ != kMain) return add("_copy", {}, symbol_.nodes[entry.node].name + "_copy", {entry});
    return context_.naming.carrier_of(value) != nullptr ? carried(entry, value) : entry;
  }

  void write_operands(NodeId id, const SymbolNode* stored, SymbolNode& node) {
    for (size_t i = 0; i < graph_[id].operands.size(); ++i) {
      const ValueId value = graph_.operand(id, i);
      if (value == ValueId::None) {
        throw FormatError(fmt::format("{} leaves out an operand, though it has a later one", describe(graph_, id)));
      }
      if (is_implied(value)) break;
      Entry entry = entry_of(value);
      if (stored != nullptr && i < stored->inputs.size() && symbol_.nodes[entry.node].is_variable()) {
        entry.version = stored->inputs[i].version;
      }
      node.inputs.push_back(entry);
    }
  }

  void write_bodies(NodeId id, SymbolNode& node) {
    const std::span<const Attribute> attributes = graph_.attributes(id);
    Wiring wiring{.operands = std::vector(graph_[id].operands.size(), Wiring::kCaptured)};
    absl::flat_hash_map<ValueId, uint32_t> captures;
    // Gives `place` an input of the node, unless it has one.
    const auto input_for = [&](uint32_t& place, ValueId value) {
      if (place != Wiring::kCaptured) return place;
      Entry entry = entry_of(value);
      if (is_variable(graph_, value) && graph_[value].origin != kNoOrigin) {
        entry.version = context_.source.variables[graph_[value].origin].version;
      }
      node.inputs.push_back(entry);
      return place = node.inputs.size() - 1;
    };
    if (const Datum* count = find_attribute(attributes, kDataCount)) {
      wiring.data_count = count->integer;
      for (size_t i = 0; i < wiring.operands.size(); ++i) input_for(wiring.operands[i], graph_.operand(id, i));
    }
    for (const std::string_view name : body_names(graph_.op_name(id))) {
      const ScopeId scope = find_attribute(attributes, name)->scope();
      absl::flat_hash_map<ValueId, uint32_t> operands;
      for (const NodeId input : graph_[scope].inputs) operands.emplace(graph_.boundary_value(input), operands.size());
      if (operands.size() != wiring.operands.size()) {
        throw FormatError(fmt::format("`{}` of {} needs one input for each operand", name, describe(graph_, id)));
      }
      SymbolWriter inner(context_, scope);
      std::vector<Wiring::Variable>& body = wiring.bodies.emplace_back();
      for (const uint32_t variable : needed_variables(node.subgraphs.emplace_back(inner.write()))) {
        const ValueId value = inner.inner_values_.at(variable);
        if (const auto found = operands.find(value); found != operands.end()) {
          body.push_back({input_for(wiring.operands[found->second], graph_.operand(id, found->second)), found->second});
        } else {
          body.push_back({input_for(captures.try_emplace(value, Wiring::kCaptured).first->second, value)});
        }
      }
    }
    write_wiring(wiring, node);
  }

  void write_op(NodeId id) {
    const StoredNode* stored = graph_[id].origin == kNoOrigin ? nullptr : &context_.source.nodes[graph_[id].origin];
    SymbolNode node = context_.nodes.op(id);
    node.name = context_.naming.of_node(id);
    if (body_names(graph_.op_name(id)).empty()) {
      write_operands(id, stored == nullptr ? nullptr : stored->node, node);
    } else {
      write_bodies(id, node);
    }
    for (const NodeId earlier : graph_.control_inputs(id)) {
      if (!graph_[earlier].results.empty()) node.control_deps.push_back(entry_of(graph_[earlier].results.first).node);
    }
    for (const ValueId value : stored == nullptr ? std::span<const ValueId>() : stored->awaited_variables) {
      if (!graph_[value].erased && graph_.is_visible(value, scope_)) node.control_deps.push_back(entry_of(value).node);
    }
    const uint32_t place = add(std::move(node), context_.naming.of_node(id)).node;
    for (uint32_t i = 0; i < graph_[id].results.size(); ++i) {
      const ValueId result = graph_[id].results[i];
      entries_[result] = context_.naming.carrier_of(result) == nullptr ? Entry{place, i} : carried({place, i}, result);
    }
  }

  Context& context_;
  const Graph& graph_;
  ScopeId scope_;
  Symbol symbol_;
  absl::flat_hash_map<ValueId, Entry> entries_;
  size_t written_inputs_ = 0;
  absl::flat_hash_map<uint32_t, ValueId> inner_values_;  // by node
  absl::flat_hash_set<std::string> inner_names_;
};

// An array is an auxiliary state if an op takes it for one. Where we cannot tell that, it is what it was.
std::string_view prefix_of(const Graph& graph, ValueId constant, const Array* stored) {
  bool is_doubtful = graph[constant].use_count == 0;
  for (const UseId use : graph.uses(constant)) {
    const NodeId user = graph[use].user;
    if (graph[user].scope == kMain && operand_info(graph, use).is_auxiliary) return kAuxiliaryPrefix;
    is_doubtful = is_doubtful || graph[user].scope != kMain || graph.op_name(user).starts_with(kCustomPrefix);
  }
  return is_doubtful && stored != nullptr && !stored->prefix().empty() ? stored->prefix() : kArgumentPrefix;
}

// The old ones in their order, and then the new.
std::vector<NamedArray> arrays_of(const Context& context) {
  const Graph& graph = context.graph;
  const std::vector<Array>& old = context.source.params.arrays;
  const bool has_prefixes = old.empty() || !std::ranges::all_of(old, &std::string_view::empty, &Array::prefix);
  std::vector<NamedArray> arrays;
  absl::flat_hash_map<std::string_view, const Array*> holders;
  for (const ValueId value : graph.value_ids()) {
    if (graph[value].erased || !is_variable(graph, value)) continue;
    if (graph[value].producer == NodeId::None && !is_written(graph[value])) continue;
    const Origin origin = graph[value].origin;
    const bool is_stored = graph[value].is_constant() && origin != kNoOrigin;
    const Array* stored = is_stored ? &old[context.source.variables[origin].array] : nullptr;
    const std::string_view name = context.naming.of_variable(value);
    holders[name] = stored;
    if (!graph[value].is_constant()) continue;
    arrays.push_back({fmt::format("{}{}", has_prefixes ? prefix_of(graph, value, stored) : "", name), stored,
                      &graph.constant(value)});
  }
  for (const uint32_t index : context.source.strays) {
    const Array& stray = old[index];
    const auto [holder, is_free] = holders.try_emplace(stray.name(), &stray);
    if (is_free) {
      arrays.push_back({std::string(stray.key), &stray});
    } else if (holder->second == nullptr || holder->second->record != stray.record) {
      context.notes.push_back(
          fmt::format("the unused array {} is left out, since its name is taken", quote(stray.key)));
    }
  }
  std::ranges::stable_sort(arrays, {}, [&](const NamedArray& array) {
    return array.stored == nullptr ? std::ssize(old) : array.stored - old.data();
  });
  return arrays;
}

}  // namespace

Written write_graph(const Source& source, const Graph& graph, std::vector<std::string>& notes) {
  refuse_foreign_ops(graph, "MXNet", [&](NodeId node) {
    const std::string_view op = graph.op_name(node);
    return op.find('.') != std::string_view::npos && !op.starts_with(kCustomPrefix);
  });
  bool has_weights_file = source.weights != nullptr || !source.strays.empty();
  for (const ValueId value : graph.value_ids()) has_weights_file = has_weights_file || is_written(graph[value]);
  Context context{source, graph, notes, has_weights_file};
  Written written{SymbolWriter(context, kMain).write(), arrays_of(context), has_weights_file};
  written.symbol.others = source.symbol.others;
  return written;
}

}  // namespace rw::mxnet
