// Python's functions on lists and strings, and questions about the model.
#include <absl/container/flat_hash_set.h>
#include <re2/re2.h>

#include <cmath>

#include "dsl/limits.h"
#include "dsl/text.h"
#include "engine/eval/functions.h"
#include "engine/eval/operators.h"
#include "engine/tensor/elements.h"

namespace rw {
namespace {

using Kind = Datum::Kind;

Datum length(Evaluator& e, Arguments a) {
  if (a[0].is(Kind::List) || a[0].is(Kind::String) || a[0].is(Kind::Attributes)) return Datum::of_int(a[0].size);
  return subscript(e, member(e, a[0], Member::Shape, "shape"), std::array{Datum::of_int(0)});
}

Datum range(Evaluator& e, Arguments a) {
  for (const Datum& bound : a) {
    if (bound.is(Kind::Symbol)) return dimension_datum(kAnyExtent);
  }
  const int64_t start = a[1].is_none() ? 0 : as_int(e, a[0]);
  const int64_t stop = as_int(e, a[a[1].is_none() ? 0 : 1]);
  const int64_t step = a[2].is_none() ? 1 : as_int(e, a[2]);
  const double count = std::ceil((static_cast<double>(stop) - static_cast<double>(start)) / static_cast<double>(step));
  if (step == 0 || count > limits::kListElements) {
    throw Undefined(fmt::format("a range needs a step, and may have at most {} items", limits::kListElements));
  }
  const std::span<Datum> items = e.arena.array<Datum>(static_cast<size_t>(std::max(count, 0.0)));
  for (int64_t i = 0; i < std::ssize(items); ++i) items[i] = Datum::of_int(start + i * step);
  return Datum::of(items);
}

Datum zip(Evaluator& e, Arguments a) {
  const Datum lists = e.arena.list_of(a[0].list(), [&](const Datum& list) { return as_list(e, list); });
  for (const Datum& list : lists.list()) {
    if (list.is_unknown()) return list;
  }
  const std::span<Datum> rows =
      e.arena.array<Datum>(lists.size == 0 ? 0 : std::ranges::min(lists.list(), {}, &Datum::size).size);
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] = e.arena.list_of(lists.list(), [&](const Datum& list) { return list.items[i]; });
  }
  return Datum::of(rows);
}

Datum enumerate(Evaluator& e, Arguments a) {
  const Datum start = Datum::of_int(a[1].is_none() ? 0 : as_int(e, a[1]));
  int64_t place = 0;
  return e.arena.list_of(items_of(e, a[0]), [&](Datum item) {
    return e.arena.list(std::array{calculate(e, Operator::Add, start, Datum::of_int(place++)), item});
  });
}

Datum running_sums(Evaluator& e, Arguments a) {
  Datum sum = Datum::of_int(0);
  return e.arena.list_of(items_of(e, a[0]), [&](Datum item) { return sum = calculate(e, Operator::Add, sum, item); });
}

Datum reordered(Evaluator& e, const Datum& list, auto reorder) {
  std::vector<Datum> items;
  std::ranges::copy(items_of(e, list), std::back_inserter(items));
  reorder(items);
  return e.arena.list(items);
}

Datum sorted(Evaluator& e, Arguments a) {
  const Tensor numbers = as_tensor(e, a[0]);
  return subscript(e, as_list(e, a[0]), std::array{e.keep(argsort(numbers))});
}

// `Decisive` is the truth that one item needs to settle the answer.
template <bool Decisive>
Datum any_or_all(Evaluator& e, Arguments a) {
  const Datum held = resolved(e, a[0]);
  if (held.is(Kind::Tensor)) return Datum::of_bool(has_truth(*held.tensor, Decisive) == Decisive);
  if (!held.is(Kind::List)) return truth(e, held);
  Datum result = Datum::of_bool(!Decisive);
  for (const Datum& item : held.list()) {
    const Datum one = item.is(Kind::Value) ? Datum::of_bool(true) : any_or_all<Decisive>(e, {&item, 1});
    if (!one.is_unknown() && one.is_true() == Decisive) return one;
    if (one.is_unknown()) result = one;
  }
  return result;
}

bool is_known(const Datum& datum) {
  if (datum.is(Kind::List)) return std::ranges::all_of(datum.list(), is_known);
  return !datum.is_unknown() && !datum.is(Kind::Symbol);
}

Datum wrap(Evaluator& e, Arguments a) {
  const auto wrapped = [&, rank = as_int(e, a[1])](const Datum& axis) {
    return Datum::of_size(wrapped_axis(as_int(e, axis), std::max<int64_t>(rank, 0)));
  };
  const Datum axes = as_scalar(e, a[0]);
  if (axes.is_unknown()) return axes;
  return axes.is(Kind::List) || axes.is(Kind::Tensor) ? e.arena.list_of(items_of(e, axes), wrapped) : wrapped(axes);
}

template <typename Number>
Datum number(Evaluator& e, Arguments a) {
  const Tensor tensor = as_tensor(e, a[0]);
  if (tensor.size() != 1) throw Undefined(fmt::format("an array of {} is not one number", tensor.size()));
  const Number value = elements<Number>(tensor)[0];
  if constexpr (std::is_integral_v<Number>) return Datum::of_int(value);
  return Datum::of_real(static_cast<double>(value));
}

Datum to_string(Evaluator& e, Arguments a) {
  const Datum plain = as_plain_data(e, a[0]);
  if (plain.is(Kind::DType)) return Datum::of(name_of(plain.dtype()));
  if (plain.is_number()) {
    return Datum::of(plain.is(Kind::Float) ? e.text("{}", plain.real) : e.text("{}", plain.integer));
  }
  return Datum::of(as_text(plain));
}

Datum matches(Evaluator& e, Arguments a) {
  const std::string_view text = as_text(a[0]);
  return Datum::of_bool(RE2::PartialMatch(re2::StringPiece(text.data(), text.size()), e.regex(as_text(a[1]))));
}

Datum value_named(Evaluator& e, Arguments a) {
  ++e.close_looks;
  const std::string_view name = as_text(a[0]);
  auto found = e.names.require(name, /*always_lists_inputs=*/true);
  found.erase(std::remove_if(found.begin(), found.end(), [&](ValueId v) { return !e.graph.is_visible(v, e.scope); }),
              found.end());
  if (found.size() > 1) throw Misuse(fmt::format("{} values are named {}", found.size(), quote(name)));
  return found.empty() ? Datum::fault(e.text("{} lies in another graph", quote(name))) : Datum::of(found[0]);
}

Datum feeds(Evaluator& e, Arguments a) {
  if (!a[0].is(Kind::Value)) throw Misuse(fmt::format("expected a value, but found {}", kind_name(a[0])));
  ++e.close_looks;
  std::vector<OpId> ops;
  for (const Datum& op : a[1].list()) {
    const std::optional<OpId> id = e.graph.interner.find_op(as_text(op));
    if (!id) return Datum::of_bool(false);
    ops.push_back(*id);
  }
  return Datum::of_bool(e.flow.feeds(a[0].value(), ops));
}

// Whether all ops of a graph, and of those that it calls, are declared and leave state alone.
Datum is_pure(Evaluator& e, Arguments a) {
  ++e.close_looks;
  if (!a[0].is(Kind::Scope) || a[0].size > 0) return Datum::of_bool(false);
  absl::flat_hash_set<ScopeId> seen = {a[0].scope()};
  for (std::vector<ScopeId> pending = {a[0].scope()}; !pending.empty();) {
    const ScopeId scope = pending.back();
    pending.pop_back();
    for (const NodeId node : e.graph.nodes(scope)) {
      const Op& op = e.op_of(node);
      const bool is_known = op.is_declared() || !e.graph.function_of(e.graph[node].op).empty();
      if (!is_known || op.is(Trait::Reads) || op.is(Trait::Writes)) return Datum::of_bool(false);
      for (const ScopeId called : e.graph.scopes_of(node)) {
        if (called == a[0].scope()) return Datum::of_bool(false);
        if (seen.insert(called).second) pending.push_back(called);
      }
    }
  }
  return Datum::of_bool(true);
}

using enum Function::Needs;

constexpr auto kFunctions = std::to_array<Function>({
    {"len", "list", Known, length},
    {"range", "start stop? step?", Known, range},
    {"cumsum", "list", Known, running_sums},
    {"zip", "*lists", Known, zip},
    {"enumerate", "list start?", Known, enumerate},
    {"reversed", "list", Known, [](Evaluator& e, Arguments a) { return reordered(e, a[0], std::ranges::reverse); }},
    {"sorted", "list", Numbers, sorted},
    {"list", "items", Known, [](Evaluator& e, Arguments a) { return as_list(e, a[0]); }},
    {"all", "items", Known, any_or_all<false>},
    {"any", "items", Known, any_or_all<true>},
    {"int", "x", Numbers, number<int64_t>},
    {"float", "x", Numbers, number<double>},
    {"str", "x", Known, to_string},
    {"wrap", "axis rank", Known, wrap},
    {"matches", "text regex", Known, matches},
    {"known", "x", Anything, [](Evaluator&, Arguments a) { return Datum::of_bool(is_known(a[0])); }},
    {"is_pure", "body", Known, is_pure},
    {"feeds", "value *ops", Known, feeds},
    {"graph.value", "name", Known, value_named},
});

}  // namespace

std::span<const Function> list_functions() { return kFunctions; }

}  // namespace rw
