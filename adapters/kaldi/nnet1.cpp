// nnet1: a chain of components. A ParallelComponent is a Split, a chain for each of its results, and an Append.
#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <ranges>

#include "adapters/kaldi/descriptors.h"
#include "adapters/kaldi/layer.h"
#include "dsl/limits.h"
#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::kaldi {
namespace {

constexpr std::string_view kParallel = "ParallelComponent";

// Values are named by the numbers that nnet-info shows: `component2.1.3` is the third component of the first network
// that is nested in the second.
class Reader {
 public:
  Reader(Cursor& cursor, Source& source, Graph& graph) : cursor_(cursor), source_(source), graph_(graph) {}

  void read() {
    const std::string_view start = cursor_.rest;
    const bool is_enclosed = cursor_.accept("<Nnet>");
    source_.opening = cursor_.since(start);
    if (cursor_.peek() == "<NumComponents>") throw FormatError("it is an nnet2 model, not one of nnet3 or nnet1");
    std::vector<Component> chain;
    try {
      chain = read_chain("component", is_enclosed, 0);
    } catch (const FormatError& cause) {
      throw FormatError(fmt::format("{}: {}", where_, cause.what()));
    }
    source_.closing = cursor_.rest;
    std::ranges::move(chain, std::back_inserter(source_.components));
    ValueId value = add_frames(graph_, kMainInput, chain.empty() ? kAnyExtent : source_.components[0].input_width);
    graph_.add_boundary(Node::Role::Input, kMain, value);
    for (Component& component : source_.components) value = add(component, value);
    add_output(graph_, value, kMainOutput, kNoOrigin);
    finish_graph(graph_, source_);
  }

 private:
  // Up to its `</Nnet>`.
  std::vector<Component> read_chain(std::string_view prefix, bool is_enclosed, size_t depth) {
    require_shallow(depth);
    std::vector<Component> chain;
    while (cursor_.peek() != "</Nnet>" && (is_enclosed || !cursor_.peek().empty())) {
      if (!cursor_.peek().starts_with('<') || !cursor_.peek().ends_with('>')) cursor_.fail("a component or </Nnet>");
      const std::string_view start = cursor_.rest;
      const std::string_view tag = cursor_.token();
      const Layout* layout = nnet1_layout_of(tag);
      const std::string_view name = source_.arena.text(fmt::format("{}{}", prefix, chain.size() + 1));
      Component& component = chain.emplace_back(
          Component{&source_, name, layout == nullptr ? tag.substr(1, tag.size() - 2) : layout->type, layout});
      const std::string described = fmt::format("{} {}", printable(component.type), quote(name));
      where_ = "in " + described;
      if (cursor_.peek() == "<InputDim>") {
        throw FormatError("this is a prototype, of which nnet-initialize makes a model");
      }
      component.output_width = cursor_.integer();
      component.input_width = cursor_.integer();
      if (std::min(component.input_width, component.output_width) <= 0) throw FormatError("its sizes must be positive");
      component.type == kParallel ? read_branches(component, depth) : read_nnet1_data(cursor_, source_, component);
      component.bytes = cursor_.since(start);
      where_ = "after " + described;
    }
    return chain;
  }

  // Each of its parts is a network, whose parts are components.
  void read_branches(Component& parallel, size_t depth) {
    cursor_.expect("<NestedNnetCount>");
    for (int32_t i = 1, count = cursor_.integer(); i <= count; ++i) {
      cursor_.expect("<NestedNnet>");
      cursor_.integer();
      cursor_.accept("<Nnet>");
      Component& branch = parallel.parts.emplace_back();
      branch.parts = read_chain(fmt::format("{}.{}.", parallel.name, i), true, depth + 1);
      if (branch.parts.empty()) throw FormatError("a nested network is empty");
      cursor_.token();
    }
    if (parallel.parts.empty()) throw FormatError("it nests no network");
    cursor_.expect("</ParallelComponent>");
    cursor_.accept(kEndOfComponent);
  }

  ValueId add(Component& component, ValueId input) {
    if (width_of(graph_, input) != component.input_width) {
      throw FormatError(fmt::format("{} {} does not fit: it takes {}, but gets {}", printable(component.type),
                                    quote(component.name), counted(component.input_width, "column"),
                                    width_of(graph_, input)));
    }
    if (component.type != kParallel) {
      const ValueId result =
          add_frames(graph_, component.name, component.output_width, source_.add({nullptr, &component}));
      add_component(graph_, source_, component, input, result);
      return result;
    }
    std::vector<ValueId> ends;
    for (const Component& branch : component.parts) {
      const std::string name = fmt::format("{}.{}.input", component.name, ends.size() + 1);
      ends.push_back(add_frames(graph_, graph_.interner.text(name), branch.parts[0].input_width));
    }
    const Datum sizes = source_.arena.list_of(ends, [&](ValueId end) { return Datum::of_int(width_of(graph_, end)); });
    add_op(graph_, "Split", {&input, 1}, {ends[0], static_cast<uint32_t>(ends.size())},
           std::array{Attribute{"sizes", sizes}});
    for (size_t i = 0; i < ends.size(); ++i) {
      for (Component& inner : component.parts[i].parts) ends[i] = add(inner, ends[i]);
    }
    const ValueId result = add_frames(graph_, component.name, component.output_width, source_.add({}));
    add_op(graph_, "Append", ends, {result, 1});
    return result;
  }

  Cursor& cursor_;
  Source& source_;
  Graph& graph_;
  std::string where_ = "at its start";
};

class Writer {
 public:
  Writer(const Graph& graph, const Source& source, Encoder& encoder)
      : graph_(graph), source_(source), encoder_(encoder) {}

  void write() {
    const Scope& scope = graph_[kMain];
    if (scope.inputs.size() != 1 || scope.outputs.size() != 1) {
      throw FormatError(
          fmt::format("nnet1 has one input and one output, not {} and {}", scope.inputs.size(), scope.outputs.size()));
    }
    const Chain chain = chain_to(graph_.boundary_value(scope.outputs[0]), 0);
    const bool keeps_tags = source_.form == Form::Nnet1;
    encoder_.out.write(keeps_tags ? source_.opening : "<Nnet> ");
    write(chain);
    encoder_.out.write(keeps_tags ? source_.closing : "</Nnet> ");
  }

 private:
  struct Chain;
  struct Step {
    ValueId result;
    std::vector<Chain> branches;
  };
  struct Chain {
    ValueId start;
    std::vector<Step> steps;  // the last first
  };

  [[noreturn]] void refuse(NodeId node, std::string_view why) const {
    throw FormatError(fmt::format("nnet1 is a chain, and cannot hold {}: {}", describe(graph_, node), why));
  }

  // Back to the input, or in a branch to a Split.
  Chain chain_to(ValueId end, size_t depth) {
    require_shallow(depth);
    Chain chain{behind_identities(graph_, end)};
    for (;;) {
      const NodeId node = graph_[chain.start].producer;
      if (graph_[node].role == Node::Role::Input || (depth > 0 && graph_.op_name(node) == "Split")) return chain;
      if (!seen_.insert(node).second) refuse(node, "its result is read twice");
      Step& step = chain.steps.emplace_back(Step{chain.start});
      const NodeId reader = graph_.op_name(node) == "Append" ? add_branches(step, node, depth) : node;
      if (graph_[reader].operands.empty()) refuse(node, "it reads nothing");
      chain.start = behind_identities(graph_, graph_.operand(reader, 0));
    }
  }

  // Gives the Split.
  NodeId add_branches(Step& step, NodeId append, size_t depth) {
    for (const UseId use : graph_[append].operands) step.branches.push_back(chain_to(graph_[use].value, depth + 1));
    const NodeId split = graph_[step.branches[0].start].producer;
    for (size_t i = 0; i < step.branches.size(); ++i) {
      if (graph_.op_name(split) != "Split" || graph_[split].results.size() != step.branches.size() ||
          step.branches[i].start != graph_[split].results[i]) {
        refuse(append, "its operands must come from the results of one Split, in order");
      }
    }
    return split;
  }

  void begin(std::string_view type, int64_t output_width, int64_t input_width) {
    encoder_.token(fmt::format("<{}>", type));
    for (const int64_t width : {output_width, input_width}) encoder_.integer(known_width(width, type));
    encoder_.end_line();
  }

  void end() {
    encoder_.token(kEndOfComponent);
    encoder_.end_line();
  }

  void write_copy(ValueId from, int64_t first, int64_t count) {
    if (count > limits::kListElements) throw FormatError(fmt::format("a Copy of {} columns would be too large", count));
    begin("Copy", count, width_of(graph_, from));
    Arena arena;
    encoder_.item(Item::Integers, arena.list_of(std::views::iota(first + 1, first + 1 + count), Datum::of_int));
    end();
  }

  void write_parallel(const Step& step) {
    const NodeId split = graph_[step.branches[0].start].producer;
    begin(kParallel, width_of(graph_, step.result), width_of(graph_, graph_.operand(split, 0)));
    const auto numbered = [&](std::string_view tag, size_t number) {
      encoder_.token(tag);
      encoder_.integer(static_cast<int64_t>(number));
      encoder_.end_line();
    };
    numbered("<NestedNnetCount>", step.branches.size());
    for (size_t i = 0; i < step.branches.size(); ++i) {
      numbered("<NestedNnet>", i + 1);
      encoder_.token("<Nnet>");
      encoder_.end_line();
      write(step.branches[i]);
      encoder_.token("</Nnet>");
      encoder_.end_line();
    }
    encoder_.token("</ParallelComponent>");
    end();
  }

  void write(const Step& step) {
    if (!step.branches.empty()) return write_parallel(step);
    const NodeId node = graph_[step.result].producer;
    // A cut may leave one branch, which takes its columns.
    if (graph_.op_name(node) == "Split") {
      int64_t first = 0;
      for (size_t i = 0; graph_[node].results[i] != step.result; ++i) {
        first += width_of(graph_, graph_[node].results[i]);
      }
      return write_copy(graph_.operand(node, 0), first, width_of(graph_, step.result));
    }
    const Layer layer = layer_of(graph_, source_, node);
    if (layer.is_unchanged) return encoder_.copy(*layer.model->source->file, layer.model->bytes);
    begin(layer.op, layer.output_width, layer.input_width);
    write_fields(graph_, layer, encoder_);
    end();
  }

  // Kaldi cannot tell the width of an empty network.
  void write(const Chain& chain) {
    if (chain.steps.empty()) write_copy(chain.start, 0, width_of(graph_, chain.start));
    for (const Step& step : std::views::reverse(chain.steps)) write(step);
  }

  const Graph& graph_;
  const Source& source_;
  Encoder& encoder_;
  absl::flat_hash_set<NodeId> seen_;
};

}  // namespace

bool is_of_nnet1(std::string_view op) { return op == "Split" || (layout_of(op) != nullptr && layout_of(op)->is_nnet1); }

void read_nnet1(Cursor& cursor, Source& source, Graph& graph) { Reader(cursor, source, graph).read(); }

void write_nnet1(const Graph& graph, const Source& source, Encoder& encoder) {
  refuse_foreign_ops(graph, "nnet1", [&](NodeId node) {
    const std::string_view op = graph.op_name(node);
    return !is_of_nnet1(op) && op != "Append" && op != "Identity" && !op.starts_with(kCustomPrefix);
  });
  Writer(graph, source, encoder).write();
}

}  // namespace rw::kaldi
