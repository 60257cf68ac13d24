#include "engine/text/notation.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

#include "dsl/text.h"
#include "engine/ops/op.h"

namespace rw {
namespace {

using Kind = Datum::Kind;

std::string joined(const auto& items, auto show) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + show(item);
  return text;
}

std::string real_notation(auto number) {
  std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

// A long list of differing numbers is left as `_`, which a pattern accepts in its place.
std::string per_axis_notation(const auto& numbers, bool may_merge, auto show) {
  constexpr size_t kMostShown = 8;
  if (numbers.size() == 1 || (may_merge && std::ranges::count(numbers, numbers[0]) == std::ssize(numbers))) {
    return show(numbers[0]);
  }
  return numbers.size() > kMostShown ? "_" : "[" + joined(numbers, show) + "]";
}

std::string type_notation(const Graph& graph, const Type& type) {
  std::string text(name_of(type.dtype));
  const Quantization* quantization = type.quantization.get();
  if (type.scaling == Type::Scaling::Needed || (quantization != nullptr && quantization->opaque != 0)) {
    text += "(_, _)";
  } else if (quantization != nullptr) {
    text += fmt::format("({}, {}{})", per_axis_notation(quantization->scale, false, real_notation<float>),
                        per_axis_notation(quantization->zero_point, true, [](int64_t n) { return std::to_string(n); }),
                        quantization->per_axis() ? fmt::format(", axis={}", quantization->axis) : "");
  }
  if (!type.ranked) return text;
  return text + "[" +
         joined(type.shape,
                [&](int64_t dimension) {
                  return dimension == kAnyExtent
                             ? "_"
                             : notation(graph, dimension < 0 ? Datum::of_symbol(dimension) : Datum::of_int(dimension));
                }) +
         "]";
}

}  // namespace

std::string notation(const Graph& graph, const Datum& datum) {
  switch (datum.kind) {
    case Kind::Unbound:
    case Kind::None: return "none";
    case Kind::Unknown: return "_";
    case Kind::Bool: return datum.is_true() ? "true" : "false";
    case Kind::Int: return std::to_string(datum.integer);
    case Kind::Float:
      return datum.has(Datum::kSingle) ? real_notation(static_cast<float>(datum.real)) : real_notation(datum.real);
    case Kind::Symbol: return quote(graph.interner.symbols.text(datum.integer));
    case Kind::String: return quote(datum.text());
    case Kind::DType: return std::string(name_of(datum.dtype()));
    case Kind::Type: return type_notation(graph, *datum.type);
    case Kind::List: return "[" + joined(datum.list(), [&](const Datum& item) { return notation(graph, item); }) + "]";
    case Kind::Attributes:
      return "(" +
             joined(datum.attributes(),
                    [&](const Attribute& a) { return printable(a.name) + "=" + notation(graph, a.value); }) +
             ")";
    case Kind::Tensor: return "const " + type_notation(graph, Type::of(*datum.tensor));
    case Kind::Value: return quote(graph[datum.value()].name);
    case Kind::Node: return describe(graph, datum.node());
    case Kind::Scope: return fmt::format("graph{}", index_of(datum.scope()));
    case Kind::Op: return op_notation(graph.dialect(), datum.op->name());
    case Kind::Model: break;
  }
  return "graph";
}

std::string op_notation(std::string_view dialect, std::string_view name) {
  if (name.find('.') == std::string_view::npos && (name.empty() || !absl::ascii_isupper(name[0]))) {
    return op_notation(dialect, fmt::format("{}.{}", dialect, name));
  }
  const size_t dot = name.find('.') + 1;
  const std::string_view last = name.substr(dot);
  const bool plain = !last.empty() && !absl::ascii_isdigit(last[0]) &&
                     std::ranges::all_of(last, [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; });
  return plain ? printable(name) : printable(name.substr(0, dot)) + quote(last);
}

std::string describe(const Graph& graph, NodeId node) {
  const std::string_view name = graph.node_name(node);
  return op_notation(graph.dialect(), graph.op_name(node)) + (name.empty() ? "" : " " + quote(name));
}

std::string describe_root(const Graph& graph, Datum root) {
  const NodeId node = node_behind(graph, root);
  return node == NodeId::None ? "constant " + notation(graph, root) : describe(graph, node);
}

}  // namespace rw
