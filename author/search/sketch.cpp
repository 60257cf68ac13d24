#include "author/search/sketch.h"

#include "engine/tensor/elements.h"

namespace rw::search {
namespace {

template <typename Item>
std::vector<Item> cycled(const std::vector<Item>& items, size_t count) {
  std::vector<Item> result(count);
  for (size_t i = 0; i < count && !items.empty(); ++i) result[i] = items[i % items.size()];
  return result;
}

void add_reads(Call& call, std::vector<Ref*>& places) {
  for (Ref& operand : call.operands) {
    if (operand != kAbsent) places.push_back(&operand);
  }
  for (Setting& setting : call.settings) {
    for (Ref& output : setting.body ? std::span(setting.body->outputs) : std::span<Ref>()) places.push_back(&output);
  }
}

void drop_unneeded_calls(Sketch& sketch) {
  std::vector<bool> needed(sketch.terms.size());
  for (const Ref output : sketch.outputs) needed[output] = true;
  for (size_t i = sketch.calls.size(); i-- > 0;) {
    Call& call = sketch.calls[i];
    if (!call.results.empty() && !call.op->is(Trait::Writes) &&
        std::ranges::none_of(call.results, [&](Ref result) { return needed[result]; })) {
      sketch.calls.erase(sketch.calls.begin() + static_cast<ptrdiff_t>(i));
      continue;
    }
    std::vector<Ref*> places;
    add_reads(call, places);
    for (const Ref* place : places) needed[*place] = true;
  }
}

}  // namespace

Ref Sketch::add(Term term) {
  terms.push_back(std::move(term));
  return static_cast<Ref>(terms.size() - 1);
}

Ref Sketch::add_input(Type type) {
  constexpr std::string_view kUsual = "xzuv";
  std::string name;
  for (size_t i = 0; name.empty() || std::ranges::count(terms, name, &Term::name) > 0; ++i) {
    name = i < kUsual.size() ? std::string(1, kUsual[i]) : fmt::format("x{}", i + 1);
  }
  return add({.role = Term::Role::Input, .stated = Term::Stated::All, .type = std::move(type), .name = name});
}

Term literal(DType dtype, Shape shape, std::vector<Number> numbers) {
  return {.type = {.dtype = dtype, .ranked = true, .shape = std::move(shape)}, .numbers = std::move(numbers)};
}

Term literal(const Tensor& tensor) {
  return {.type = Type::of(tensor), .numbers = with_number_type(real_dtype(tensor), [&]<typename Element>(Element) {
                                      const std::vector<Element> all = elements<Element>(tensor);
                                      return std::vector<Number>(all.begin(), all.end());
                                    })};
}

bool is_uniform(const Term& term) {
  return term.role == Term::Role::Literal &&
         std::ranges::all_of(term.numbers, [&](Number number) { return number == term.numbers[0]; });
}

bool resize(Term& term, const Shape& shape) {
  constexpr double kMostElements = 2048;
  constexpr size_t kMostListed = 16;
  const auto size_of = [](const Shape& extents) {
    double size = 1;
    for (const int64_t extent : extents) size *= static_cast<double>(extent < 0 ? 2 : extent);
    return size;
  };
  if (size_of(shape) > std::max(kMostElements, size_of(term.type.shape))) return false;
  term.type.ranked = true;
  term.type.shape = shape;
  for (int64_t& extent : term.type.shape) extent = extent < 0 && term.is_constant() ? 2 : extent;
  if (term.type.quantization && term.type.quantization->per_axis()) {
    Quantization fitting = *term.type.quantization;
    const size_t count = fitting.axis < std::ssize(shape) ? std::max<int64_t>(term.type.shape[fitting.axis], 1) : 1;
    fitting.scale = cycled(fitting.scale, count);
    fitting.zero_point = cycled(fitting.zero_point, count);
    term.type.quantization = std::make_shared<const Quantization>(std::move(fitting));
  }
  if (term.role != Term::Role::Literal) return true;
  const auto count = static_cast<size_t>(size_of(shape));
  if (count > kMostListed && term.is_real() && !is_uniform(term)) term.role = Term::Role::Random;
  term.numbers = cycled(term.numbers, term.role == Term::Role::Literal ? count : 0);
  return true;
}

std::vector<Ref*> reads(Sketch& sketch) {
  std::vector<Ref*> places;
  for (Call& call : sketch.calls) add_reads(call, places);
  for (Ref& output : sketch.outputs) places.push_back(&output);
  return places;
}

void prune(Sketch& sketch) {
  drop_unneeded_calls(sketch);
  std::vector<Ref*> places = reads(sketch);
  for (Call& call : sketch.calls) {
    for (Ref& result : call.results) places.push_back(&result);
    for (Setting& setting : call.settings) {
      for (Ref& input : setting.body ? std::span(setting.body->inputs) : std::span<Ref>()) places.push_back(&input);
    }
  }
  std::vector<Ref> moved(sketch.terms.size(), kAbsent);
  for (const Ref* place : places) moved[*place] = 0;
  std::vector<Term> old = std::exchange(sketch.terms, {});
  for (size_t i = 0; i < old.size(); ++i) {
    if (moved[i] != kAbsent) moved[i] = sketch.add(std::move(old[i]));
  }
  for (Ref* place : places) *place = moved[*place];
}

}  // namespace rw::search
