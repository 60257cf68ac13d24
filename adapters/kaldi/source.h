// What the adapter remembers of a file, and the steps that lead from its bytes to a graph and back.
#pragma once

#include "adapters/kaldi/config.h"
#include "adapters/kaldi/layouts.h"

namespace rw::kaldi {

constexpr std::string_view kMainInput = "input";
constexpr std::string_view kMainOutput = "output";
constexpr std::string_view kEndOfComponent = "<!EndOfComponent>";

enum class Form : uint8_t { Nnet3, Config, Nnet1 };

struct Source;

// An operand after the first. One of a config has no tensor, and one that is absent has no element type either.
struct Weight {
  Type type;
  std::optional<Tensor> tensor;
  ValueId value = ValueId::None;  // all nodes of the component share it
};

struct Component {
  const Source* source = nullptr;
  std::string_view name;
  std::string_view type;
  const Layout* layout = nullptr;  // null if its type, or one of its fields, is not known
  std::string_view bytes;          // with its tags
  std::string_view label;          // the bytes before those, which name it
  std::vector<Attribute> attributes;
  std::vector<Attribute> statistics;
  std::vector<Weight> weights;
  std::vector<Component> parts;
  int64_t input_width = kAnyExtent;
  int64_t output_width = kAnyExtent;
  Origin origin = kNoOrigin;
  bool is_used = false;
};

// What an origin stands for: a line, a component, a weight, or several of these. Origins follow the file's order.
struct Entry {
  const Line* line = nullptr;
  Component* component = nullptr;
  const Weight* weight = nullptr;
};

// What an `.mdl` file has around its network.
struct AcousticParts {
  std::string_view transitions;
  std::string_view context;
  std::string_view priors;
  int64_t prior_count = 0;
  int64_t output_width = kAnyExtent;
};

struct Source final : Provenance {
  std::vector<std::pair<std::string, std::string>> details() const override;
  Origin add(const Entry& entry) {
    entries.push_back(entry);
    return entries.size() - 1;
  }
  Entry entry(Origin origin) const { return origin == kNoOrigin ? Entry() : entries[origin]; }

  const InputFile* file = nullptr;
  Form form = Form::Nnet3;
  bool is_binary = false;
  std::string_view line_end = "\n";
  // The bytes before the first line, after the last, before the first component of nnet3, and after the last.
  std::string_view opening;
  std::string_view gap;
  std::string_view counter;
  std::string_view closing;
  std::optional<AcousticParts> acoustic;
  std::deque<Line> lines;
  std::deque<Component> components;
  std::deque<Tensor> statistics;
  Arena arena;
  std::vector<Entry> entries;  // also those of joined files
  std::vector<const Source*> joined;
  std::vector<NodeId> holders;  // Keep nodes, for what the file has but no output needs
  bool drops_unused = false;
  bool has_dropped = false;  // a component, which the graph cannot show
};

inline int64_t width_of(const Graph& graph, ValueId value) {
  const Shape& shape = graph[value].type->shape;
  return shape.size() == 2 && shape[1] >= 0 ? shape[1] : kAnyExtent;
}

// component_reader.cpp. The cursor stands at the type's tag, or in nnet1 after the two widths that follow that.
void read_nnet3_component(Cursor& cursor, Source& source, Component& component, size_t depth = 0);
void read_nnet1_data(Cursor& cursor, Source& source, Component& component);
void read_config_component(const Line& line, Source& source, Component& component, size_t depth = 0);
void require_shallow(size_t depth);

// building.cpp
ValueId add_frames(Graph& graph, std::string_view name, int64_t width, Origin origin = kNoOrigin);
NodeId add_op(Graph& graph, std::string_view op, std::span<const ValueId> operands, IdRange<ValueId> results,
              std::span<const Attribute> attributes = {}, Origin origin = kNoOrigin);
std::string op_name_of(const Component& component);
// The node has the origin of its result.
NodeId add_component(Graph& graph, Source& source, Component& component, ValueId input, ValueId result);
// The value takes the name and its node keeps its own, unless that needs an identity.
void add_output(Graph& graph, ValueId value, std::string_view name, Origin origin);
// Orders and checks the nodes, and learns the widths.
void finish_graph(Graph& graph, Source& source);

// nnet3_reader.cpp, nnet3_writer.cpp and nnet1.cpp
void read_nnet3(Cursor& cursor, Source& source, Graph& graph);
void read_config(std::string_view text, Source& source, Graph& graph);
void write_nnet3(const Graph& graph, const Source& source, Encoder& encoder, std::vector<std::string>& notes);
bool is_of_nnet1(std::string_view op);
void read_nnet1(Cursor& cursor, Source& source, Graph& graph);
void write_nnet1(const Graph& graph, const Source& source, Encoder& encoder);

}  // namespace rw::kaldi
