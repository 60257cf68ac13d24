#include "adapters/darknet/listing.h"

#include <fmt/format.h>

#include "adapters/adapter.h"
#include "adapters/darknet/keys.h"
#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::darknet {
namespace {

class Lister {
 public:
  explicit Lister(const Graph& graph)
      : graph_(graph), input_(graph.boundary_value(graph[kMain].inputs[0])), indices_(graph.value_ids().size()) {
    for (const NodeId node : graph.nodes(kMain)) {
      if (graph[node].role == Node::Role::Compute) nodes_.push_back(node);
    }
    for (const NodeId output : graph[kMain].outputs) {
      if (graph[outputs_.emplace_back(graph.boundary_value(output))].producer == NodeId::None) {
        throw FormatError(fmt::format("the output {} is a constant", quote(graph.node_name(output))));
      }
    }
  }

  std::vector<Entry> run() {
    const bool is_in_order = has_outputs_in_order();
    const IdVector<NodeId, size_t> first_output = first_outputs();
    if (!is_in_order) std::ranges::stable_sort(nodes_, {}, [&](NodeId node) { return first_output[node]; });

    indices_[previous_ = input_] = kNetInput;
    if (input_needs_an_index()) add({.value = input_, .inputs = {kNetInput}});
    size_t done = 0;
    for (const NodeId node : nodes_) {
      while (!is_in_order && done < first_output[node]) add_output(outputs_[done++], is_in_order);
      add_node(node);
    }
    while (done < outputs_.size()) add_output(outputs_[done++], is_in_order);
    return std::move(entries_);
  }

 private:
  const Kind& kind_of(NodeId node) const { return kind_named(graph_.op_name(node)); }
  bool is_head(ValueId value) const { return kind_of(graph_[value].producer).is_head(); }

  size_t reader_count(ValueId value) const {
    size_t count = 0;
    for (const UseId use : graph_.uses(value)) count += graph_[graph_[use].user].role == Node::Role::Keep ? 0 : 1;
    return count;
  }

  // Whether a runtime takes the value's own layer as an output.
  bool shows(ValueId output) const { return output != input_ && (is_head(output) || reader_count(output) == 1); }

  bool has_outputs_in_order() const {
    return std::ranges::all_of(outputs_, [&](ValueId output) { return shows(output); }) &&
           std::ranges::is_sorted(outputs_, {}, [&](ValueId output) { return graph_[graph_[output].producer].order; });
  }

  // For each node, the place of the first output that needs it.
  IdVector<NodeId, size_t> first_outputs() const {
    IdVector<NodeId, size_t> first(graph_.node_ids().size(), outputs_.size());
    for (size_t i = outputs_.size(); i-- > 0;) first[graph_[outputs_[i]].producer] = i;
    for (size_t i = nodes_.size(); i-- > 0;) {
      for (size_t operand = layer_operand_count(graph_, nodes_[i]); operand-- > 0;) {
        size_t& of_producer = first[graph_[graph_.operand(nodes_[i], operand)].producer];
        of_producer = std::min(of_producer, first[nodes_[i]]);
      }
    }
    return first;
  }

  // A dropout takes over the output of the layer before it, so it needs one too.
  bool input_needs_an_index() const {
    if (nodes_.empty()) return !outputs_.empty();
    return reader_count(input_) > 1 || !kind_of(nodes_[0]).reads_previous() || graph_.op_name(nodes_[0]) == "dropout";
  }

  void add(Entry entry) {
    previous_ = entry.value;
    if (entry.node != NodeId::None || entries_.empty()) indices_[entry.value] = std::ssize(entries_);
    entries_.push_back(std::move(entry));
  }

  void add_route(ValueId value) { add({.value = value, .inputs = {indices_[value]}}); }

  bool commutes(NodeId node) const {
    const std::string_view op = graph_.op_name(node);
    const auto is_one = [&](std::string_view name) {
      const Datum* factor = find_attribute(graph_.attributes(node), name);
      return factor == nullptr || factor->number() == 1;
    };
    return (op == "shortcut" || op == "sam") && graph_[node].operands.size() == 2 && is_one("alpha") &&
           is_one("beta") && graph_[graph_.operand(node, 0)].type == graph_[graph_.operand(node, 1)].type;
  }

  void add_node(NodeId node) {
    std::vector<ValueId> operands(layer_operand_count(graph_, node));
    for (size_t i = 0; i < operands.size(); ++i) operands[i] = graph_.operand(node, i);
    if (operands.empty() || graph_[node].results.size() != 1) {
      throw FormatError(fmt::format("{}: a layer reads another first, and has one result", describe(graph_, node)));
    }
    if (operands.size() == 2 && operands[1] == previous_ && commutes(node)) std::swap(operands[0], operands[1]);
    const bool reads_previous = kind_of(node).reads_previous();
    if (reads_previous && operands[0] != previous_) add_route(operands[0]);
    Entry entry{node, graph_[node].results.first};
    for (const ValueId operand : operands) entry.inputs.push_back(indices_[operand]);
    if (reads_previous) entry.inputs[0] = std::ssize(entries_) - 1;
    add(std::move(entry));
  }

  // One that other layers read as well shows through a route that nothing reads.
  void add_output(ValueId output, bool is_in_order) {
    if (!shows(output)) {
      add_route(output);
      entries_.back().is_output = true;
      previous_ = ValueId::None;
    } else if (is_in_order || indices_[output] + 1 == std::ssize(entries_)) {
      entries_[indices_[output]].is_output = true;
    } else {
      throw FormatError(fmt::format("{} is an output where it stands, so it cannot come after one that needs it",
                                    describe(graph_, graph_[output].producer)));
    }
  }

  const Graph& graph_;
  ValueId input_;
  std::vector<NodeId> nodes_;
  std::vector<ValueId> outputs_;
  IdVector<ValueId, int64_t> indices_;
  ValueId previous_ = ValueId::None;  // what the next layer would read
  std::vector<Entry> entries_;
};

}  // namespace

size_t layer_operand_count(const Graph& graph, NodeId node) {
  size_t count = 0;
  for (const UseId use : graph[node].operands) {
    if (graph[use].value == ValueId::None || graph[graph[use].value].producer == NodeId::None) break;
    ++count;
  }
  return count;
}

std::vector<Entry> list_layers(const Graph& graph) { return Lister(graph).run(); }

}  // namespace rw::darknet
