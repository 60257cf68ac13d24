// From an nnet3 model or a config to a graph.
#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include "adapters/kaldi/source.h"
#include "dsl/text.h"
#include "engine/tensor/elements.h"

namespace rw::kaldi {
namespace {

// Takes one line off the text.
std::string_view next_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return line;
}

template <typename Map>
std::string hint_for(std::string_view name, const Map& known) {
  std::vector<std::string> names;
  for (const auto& item : known) names.emplace_back(item.first);
  std::ranges::sort(names);
  const std::string hint = suggestion(name, names);
  return hint.empty() ? "" : "; " + hint;
}

class Reader {
 public:
  Reader(Source& source, Graph& graph) : source_(source), graph_(graph) {}

  void read_lines(std::string_view text) {
    if (const size_t end = text.find('\n'); end != std::string_view::npos && text.substr(0, end).ends_with('\r')) {
      source_.line_end = "\r\n";
    }
    while (!text.empty()) {
      Line& line = source_.lines.emplace_back(Line{next_line(text)});
      on_behalf_of(line, [&] { line = parse_line(line.text); });
      source_.add({&line});
    }
  }

  void read_components(Cursor& cursor) {
    const std::string_view start = cursor.rest;
    cursor.expect("<NumComponents>");
    const int32_t count = cursor.integer();
    source_.counter = cursor.since(start);
    std::string where = "before its first component";
    try {
      for (int32_t i = 0; i < count; ++i) {
        const std::string_view label = cursor.rest;
        cursor.expect("<ComponentName>");
        Component& component = add_named_component(source_.arena.text(cursor.token()), source_.add({}));
        component.label = cursor.since(label);
        where = fmt::format("in the component {}", quote(component.name));
        read_nnet3_component(cursor, source_, component);
        where.replace(0, 2, "after");
      }
      const std::string_view closing = cursor.rest;
      cursor.expect("</Nnet3>");
      source_.closing = cursor.since(closing);
    } catch (const FormatError& cause) {
      throw FormatError(fmt::format("{}: {}", where, cause.what()));
    }
  }

  // Lines may refer forwards. Outputs come last, since they rename values.
  void build() {
    for_each_line([&](const Line& line, Origin origin) { declare(line, origin); });
    for_each_line([&](const Line& line, Origin origin) { add_node(line, origin); });
    for_each_line([&](const Line& line, Origin origin) {
      if (line.keyword != "output-node") return;
      add_output(graph_, input_of(line), line.get("name"), origin);
    });
    finish_graph(graph_, source_);
  }

 private:
  void on_behalf_of(const Line& line, absl::FunctionRef<void()> action) const {
    try {
      action();
    } catch (const FormatError& cause) {
      const std::string_view bytes = source_.file->bytes();
      const Option* name = line.find("name");
      throw FormatError(fmt::format("line {}{}: {}", std::count(bytes.data(), line.text.data(), '\n') + 1,
                                    name == nullptr ? "" : ", " + quote(name->value), cause.what()));
    }
  }

  void for_each_line(absl::FunctionRef<void(const Line&, Origin)> action) const {
    for (Origin origin = 0; origin < source_.lines.size(); ++origin) {
      const Line& line = source_.lines[origin];
      if (!line.keyword.empty()) on_behalf_of(line, [&] { action(line, origin); });
    }
  }

  Component& add_named_component(std::string_view name, Origin origin) {
    Component& component = source_.components.emplace_back(Component{&source_, name});
    if (!components_.try_emplace(name, &component).second) {
      throw FormatError(fmt::format("two components are named {}", quote(name)));
    }
    component.origin = origin;
    source_.entries[origin].component = &component;
    return component;
  }

  void declare(const Line& line, Origin origin) {
    const bool is_input = line.keyword == "input-node";
    const bool is_output = line.keyword == "output-node";
    const bool is_component = line.keyword == "component" && source_.form == Form::Config;
    if (!is_input && !is_output && !is_component && line.keyword != "component-node" &&
        line.keyword != "dim-range-node") {
      throw FormatError(
          fmt::format("a line starts with {}input-node, component-node, dim-range-node or output-node, not {}",
                      source_.form == Form::Config ? "component, " : "", quote(line.keyword)));
    }
    const std::string_view name = line.get("name");
    if (!is_legal_name(name)) {
      throw FormatError("a name has letters, digits, `_`, `-` and `.`, and starts with a letter");
    }
    if (is_component) return read_config_component(line, source_, add_named_component(name, origin));
    const ValueId value =
        is_output ? ValueId::None : add_frames(graph_, name, is_input ? line.integer("dim", 1) : kAnyExtent, origin);
    if (!values_.try_emplace(name, value).second) throw FormatError("an earlier node has that name");
    if (is_input) graph_.add_boundary(Node::Role::Input, kMain, value, origin);
  }

  void add_node(const Line& line, Origin origin) {
    if (line.keyword == "dim-range-node") {
      const std::array<Attribute, 2> range = {{{"dim_offset", Datum::of_int(line.integer("dim-offset", 0))},
                                               {"dim", Datum::of_int(line.integer("dim", 1))}}};
      add_op(graph_, "DimRange", std::array{value_named(line.get("input-node"))}, {values_[line.get("name")], 1}, range,
             origin);
    }
    if (line.keyword != "component-node") return;
    const std::string_view name = line.get("component");
    const auto found = components_.find(name);
    if (found == components_.end()) {
      throw FormatError(fmt::format("no component is named {}{}", quote(name), hint_for(name, components_)));
    }
    const ValueId result = values_[line.get("name")];
    const Component* last = found->second;
    while (!last->parts.empty()) last = &last->parts.back();
    Type type = *graph_[result].type;
    type.shape[1] = last->output_width;
    graph_.set_type(result, graph_.interner.type(type));
    source_.entries[origin].component = found->second;
    add_component(graph_, source_, *found->second, input_of(line), result);
  }

  ValueId value_named(std::string_view name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) {
      throw FormatError(fmt::format("no node is named {}{}", quote(name), hint_for(name, values_)));
    }
    if (found->second == ValueId::None) {
      throw FormatError(fmt::format("{} is an output, which nothing can read", quote(name)));
    }
    return found->second;
  }

  ValueId input_of(const Line& line) {
    reader_ = line.get("name");
    inner_count_ = 0;
    return add_descriptor(parse_descriptor(line.get("input")));
  }

  ValueId add_number(const Term& term, bool is_real, std::string_view name) {
    const std::optional<float> real = real_in(term.word);
    const std::optional<int32_t> integer = integer_in(term.word);
    if (!term.arguments.empty() || (is_real ? !real : !integer)) {
      throw FormatError(fmt::format("{} is no {}", quote(term.word), is_real ? "number" : "integer"));
    }
    const Tensor number = is_real ? tensor_of(DType::F32, {}, std::vector<double>{*real})
                                  : tensor_of(DType::I32, {}, std::vector<int64_t>{*integer});
    const ValueId value = graph_.add_value(kMain, graph_.interner.type(Type::of(number)), graph_.interner.text(name));
    graph_.set_constant(value, number);
    return value;
  }

  // Kaldi calls what a node reads `NODE_input`.
  ValueId add_descriptor(const Term& term) {
    if (term.arguments.empty()) return value_named(term.word);
    const std::string_view form = descriptor_arguments(term.word);
    if (form.empty()) throw FormatError(fmt::format("there is no descriptor {}", quote(term.word)));
    const size_t count = term.arguments.size();
    if (count + (form.ends_with('+') || form.ends_with('?') ? 1 : 0) < form.size() ||
        (count > form.size() && !form.ends_with('+'))) {
      throw FormatError(fmt::format("{} cannot have {}", term.word, counted(count, "argument")));
    }
    std::string name = fmt::format("{}_input", reader_);
    if (const size_t number = inner_count_++; number > 0 || values_.contains(name)) name += fmt::format("/{}", number);
    std::vector<ValueId> operands;
    std::vector<Attribute> attributes;
    for (size_t i = 0; i < count; ++i) {
      const Term& argument = term.arguments[i];
      const char kind = form[std::min(i, form.size() - 1)];
      if (kind == 't') {
        attributes.push_back({"index", Datum::of(argument.word)});
      } else {
        operands.push_back(kind == 'd' || kind == '+'
                               ? add_descriptor(argument)
                               : add_number(argument, kind == 'f', fmt::format("{}/n{}", name, i)));
      }
    }
    const ValueId value = add_frames(graph_, graph_.interner.text(name), kAnyExtent);
    add_op(graph_, term.word, operands, {value, 1}, attributes);
    return value;
  }

  Source& source_;
  Graph& graph_;
  absl::flat_hash_map<std::string_view, Component*> components_;
  absl::flat_hash_map<std::string_view, ValueId> values_;  // None for an output
  std::string_view reader_;                                // the node whose descriptor is in hand
  size_t inner_count_ = 0;
};

std::string_view read_transitions(Cursor& cursor) {
  constexpr std::string_view kEnd = "</TransitionModel>";
  const std::string_view start = cursor.rest;
  const size_t end = start.find(kEnd);
  if (end == std::string_view::npos) throw FormatError("it is cut short in its transition model");
  cursor.rest.remove_prefix(end + kEnd.size());
  if (cursor.peek() == "<Nnet>") throw FormatError("it is an nnet2 model, not one of nnet3 or nnet1");
  if (cursor.peek() == "<DIMENSION>") throw FormatError("it is a GMM, not a neural network");
  return cursor.since(start);
}

void read_priors(Cursor& cursor, AcousticParts& parts) {
  try {
    const std::string_view context = cursor.rest;
    for (const char* tag : {"<LeftContext>", "<RightContext>"}) {
      cursor.expect(tag);
      cursor.integer();
    }
    cursor.expect("<Priors>");
    parts.context = cursor.since(context);
    parts.priors = cursor.rest;
    parts.prior_count = cursor.tensor(Item::Vector, {}).size();
  } catch (const FormatError& cause) {
    throw FormatError(fmt::format("in its context and priors: {}", cause.what()));
  }
}

}  // namespace

void read_config(std::string_view text, Source& source, Graph& graph) {
  Reader reader(source, graph);
  reader.read_lines(text);
  reader.build();
}

void read_nnet3(Cursor& cursor, Source& source, Graph& graph) {
  if (cursor.peek() == "<TransitionModel>") source.acoustic = {read_transitions(cursor)};
  const std::string_view start = cursor.rest;
  cursor.expect("<Nnet3>");
  const std::string_view head = start.substr(0, start.find("<NumComponents>"));
  if (head.size() == start.size()) throw FormatError("it is cut short before its components");
  // The lines lie between blank ones.
  cursor.skip_blanks();
  const size_t first = head.rfind('\n', start.size() - cursor.rest.size());
  const size_t last = head.find('\n', head.find_last_not_of(kBlanks));
  if (first == std::string_view::npos || last == std::string_view::npos) {
    throw FormatError("its nodes need lines of their own");
  }
  source.opening = head.substr(0, std::min(first, last) + 1);
  source.gap = head.substr(last + 1);
  cursor.rest = start.substr(head.size());

  Reader reader(source, graph);
  reader.read_lines(head.substr(source.opening.size(), last + 1 - source.opening.size()));
  reader.read_components(cursor);
  if (source.acoustic) {
    read_priors(cursor, *source.acoustic);
  } else {
    source.closing = {source.closing.data(), source.closing.size() + cursor.rest.size()};
  }
  reader.build();
  for (const NodeId output : source.acoustic ? graph[kMain].outputs : std::vector<NodeId>()) {
    if (graph.node_name(output) == kMainOutput) {
      source.acoustic->output_width = width_of(graph, graph.boundary_value(output));
    }
  }
}

}  // namespace rw::kaldi
