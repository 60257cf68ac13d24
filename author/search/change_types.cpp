// Changes of shapes, element types and quantization.
#include <numeric>

#include "author/search/changes.h"

namespace rw::search {
namespace {

using Role = Term::Role;
using Stated = Term::Stated;

std::vector<Term*> shaped_data(Sketch& sketch) {
  return terms_where(sketch, [](const Term& term) { return term.is_data() && !term.type.shape.empty(); });
}

int64_t other_extent(int64_t extent, const Sketch& sketch, Dice& dice) {
  const Shape other = some_shape(sketch, dice);
  const int64_t in_use = other.empty() ? 2 : dice.pick(other);
  return std::max<int64_t>(
      1, dice.among<int64_t>({1, 2, 3, in_use, in_use, extent + 1, extent - 1, extent * 2, extent / 2}));
}

// `moved` gives the new extent for an old one, and for its axis as counted from the end.
bool move_extents(Sketch& sketch, bool indices_too, absl::FunctionRef<int64_t(int64_t, size_t)> moved) {
  const auto has_shape = [](const Term& term) { return !term.is_index && !term.type.shape.empty(); };
  for (Term* term : terms_where(sketch, has_shape)) {
    Shape shape = term->type.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = moved(shape[axis], shape.size() - axis);
    if (!resize(*term, shape)) return false;
  }
  for (Term* term : indices_too ? numbered_terms(sketch) : std::vector<Term*>()) {
    for (size_t i = 0; term->is_index && !term->is_real() && i < term->numbers.size(); ++i) {
      Number& number = term->numbers[i];
      if (number > 1 && number < INT32_MAX) number = moved(static_cast<int64_t>(number), term->numbers.size() - i);
    }
  }
  return true;
}

// Makes a list that has an entry for each of `rank` axes gain that of `axis`, or with no `entry`, lose it.
void follow_rank(Term& list, size_t rank, size_t axis, std::optional<Number> entry) {
  Shape& shape = list.type.shape;
  std::vector<Number>& numbers = list.numbers;
  if (shape.empty() || rank == 0 || numbers.size() % rank != 0 || numbers.size() > 2 * rank) return;
  std::vector<Number> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  const auto place = static_cast<Number>(axis);
  if (std::ranges::is_permutation(numbers, axes)) {
    if (!entry) std::erase(numbers, place);
    for (Number& number : numbers) number += number < place ? 0 : entry ? 1 : -1;
    if (entry) numbers.insert(numbers.begin() + static_cast<ptrdiff_t>(axis), place);
  } else {
    // Two entries for an axis lie side by side in a matrix, and in the two halves of a list.
    for (size_t i = numbers.size() / rank; i-- > 0;) {
      const size_t at = shape.size() == 1 ? i * rank + axis : axis * shape[1];
      const auto where = numbers.begin() + static_cast<ptrdiff_t>(std::min(at, numbers.size() - (entry ? 0 : 1)));
      entry ? numbers.insert(where, *entry) : numbers.erase(where);
    }
  }
  shape = shape.size() == 1 || numbers.size() % shape[1] != 0 ? Shape{std::ssize(numbers)}
                                                              : Shape{std::ssize(numbers) / shape[1], shape[1]};
}

SharedQuantization per_tensor(float scale, int64_t zero_point) {
  return std::make_shared<const Quantization>(Quantization{{scale}, {zero_point}});
}

bool same_elements(const Type& a, const Type& b) {
  return a.dtype == b.dtype && (a.quantization == nullptr) == (b.quantization == nullptr);
}

// Constants and results that become quantized leave the details to the definitions of their ops.
void retype(Term& term, DType dtype, const SharedQuantization& quantization) {
  const bool is_open = quantization && term.role != Role::Input && !term.type.quantization;
  if (is_open) {
    term.stated = Stated::Nothing;
    return;
  }
  term.type.dtype = dtype;
  term.type.quantization = quantization;
  for (Number& number : term.is_real() ? std::span<Number>() : term.numbers) {
    number = std::clamp<Number>(number < 0 ? std::floor(number) : std::ceil(number), lowest(dtype), highest(dtype));
  }
}

}  // namespace

DType some_dtype(Dice& dice) {
  using enum DType;
  return dice.among({F32, F32, F32, F16, F16, F64, I32, I32, I64, I8, U8, I16, Bool});
}

bool change_one_shape(Sketch& sketch, Chance& chance) {
  Dice& dice = chance.dice;
  const std::vector<Term*> data = terms_where(sketch, &Term::is_data);
  if (data.empty()) return false;
  Term& term = *dice.pick(data);
  Shape shape = term.type.shape;
  const size_t way = shape.empty() ? 0 : dice.below(8);
  if (way == 0) {
    shape.insert(shape.begin() + dice.between(0, std::ssize(shape)),
                 dice.one_in(2) ? 1 : other_extent(1, sketch, dice));
  } else if (way == 1) {
    shape.erase(shape.begin() + dice.between(0, std::ssize(shape) - 1));
  } else if (way == 2) {
    dice.shuffle(shape);
  } else {
    int64_t& extent = dice.pick(shape);
    extent = other_extent(extent, sketch, dice);
  }
  return resize(term, shape);
}

bool change_extent_everywhere(Sketch& sketch, Chance& chance) {
  Dice& dice = chance.dice;
  const std::vector<Term*> data = shaped_data(sketch);
  if (data.empty()) return false;
  const Shape shape = dice.pick(data)->type.shape;
  const size_t axis = dice.below(shape.size());
  const int64_t extent = other_extent(shape[axis], sketch, dice);
  const bool on_any_axis = dice.one_in(2);
  return move_extents(sketch, dice.one_in(2), [&](int64_t old, size_t from_end) {
    return old == shape[axis] && (on_any_axis || from_end == shape.size() - axis) ? extent : old;
  });
}

// Where all extents are equal, mixing up axes keeps the type, so the engine lets it through.
bool make_square(Sketch& sketch, Chance& chance) {
  const int64_t extent = chance.dice.among({2, 2, 2, 3, 3, 4});
  const bool ones_too = chance.dice.one_in(2);
  return move_extents(sketch, chance.dice.one_in(3),
                      [&](int64_t old, size_t) { return old == 1 && !ones_too ? old : extent; });
}

bool change_dynamic(Sketch& sketch, Chance& chance) {
  Dice& dice = chance.dice;
  const std::vector<Term*> inputs = terms_where(sketch, [](const Term& term) { return term.role == Role::Input; });
  if (inputs.empty()) return false;
  Type& type = dice.pick(inputs)->type;
  if (type.shape.empty()) return false;
  if (dice.one_in(12)) {
    type = type.elements_only();
    return true;
  }
  const size_t axis = dice.one_in(3) ? 0 : dice.below(type.shape.size());
  const int64_t old = type.shape[axis];
  const int64_t extent = old < 0 ? dice.between(1, 3) : kAnyExtent - dice.between(1, 3);
  for (Term* input : dice.one_in(2) ? inputs : std::vector<Term*>()) {
    if (axis < input->type.shape.size() && input->type.shape[axis] == old) input->type.shape[axis] = extent;
  }
  type.shape[axis] = extent;
  return true;
}

bool change_rank(Sketch& sketch, Chance& chance) {
  constexpr size_t kHighestRank = 6;
  Dice& dice = chance.dice;
  const std::vector<Term*> data = shaped_data(sketch);
  if (data.empty()) return false;
  const Shape model = dice.pick(data)->type.shape;
  const bool grows = model.size() < kHighestRank && dice.one_in(2);
  const size_t axis = dice.below(model.size() + (grows ? 1 : 0));
  const auto extent = dice.among<int64_t>({1, 2, std::max<int64_t>(dice.pick(model), 1)});
  for (Term* term : data) {
    Shape shape = term->type.shape;
    if (shape.size() != model.size()) continue;
    grows ? shape.insert(shape.begin() + axis, extent) : shape.erase(shape.begin() + axis);
    if (!resize(*term, shape)) return false;
  }
  for (Term* term : numbered_terms(sketch)) {
    if (!term->is_index || term->type.shape.size() > 2 || dice.one_in(8)) continue;
    const auto entry = dice.among<Number>({0, 1, static_cast<Number>(extent), term->numbers[0]});
    follow_rank(*term, model.size(), axis, grows ? std::optional(entry) : std::nullopt);
  }
  return true;
}

// Gives an operand a shape that broadcasts with the result of its op, and may enlarge it.
bool change_broadcast(Sketch& sketch, Chance& chance) {
  Dice& dice = chance.dice;
  const Call& call = dice.pick(sketch.calls);
  const Ref operand = call.operands.size() < 2 || call.results.empty() ? kAbsent : dice.pick(call.operands);
  if (operand == kAbsent || !sketch.terms[operand].is_data()) return false;
  Shape shape = sketch.terms[call.results[0]].type.shape;
  const size_t kept = dice.one_in(2) ? dice.below(shape.size() + 1) : SIZE_MAX;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool stays = kept == SIZE_MAX ? dice.one_in(2) : axis == kept;
    shape[axis] = !stays ? 1 : shape[axis] == 1 || shape[axis] == kAnyExtent ? dice.between(1, 3) : shape[axis];
  }
  while (!shape.empty() && shape[0] == 1 && !dice.one_in(3)) shape.erase(shape.begin());
  if (dice.one_in(6)) shape.insert(shape.begin(), dice.between(1, 2));
  return resize(sketch.terms[operand], shape);
}

bool change_element_type(Sketch& sketch, Chance& chance) {
  Dice& dice = chance.dice;
  const std::vector<Term*> typed = terms_where(sketch, [](const Term& term) {
    return is_number(term.type.dtype) && (term.is_data() || term.stated != Stated::Nothing);
  });
  if (typed.empty()) return false;
  Term& chosen = *dice.pick(typed);
  const Type old = chosen.type;
  const bool quantizes = dice.one_in(old.quantization ? 2 : 4);
  const DType dtype = quantizes ? dice.among({DType::I8, DType::I8, DType::U8, DType::I16}) : some_dtype(dice);
  const SharedQuantization quantization =
      quantizes ? per_tensor(dtype == DType::I16 ? 0.001F : 0.05F, dtype == DType::U8 ? 128 : 0) : nullptr;
  if (dice.one_in(4)) {
    retype(chosen, dtype, quantization);
    return true;
  }
  for (Term& term : sketch.terms) {
    // A bias has a wider type than what it goes with.
    const bool goes_along = old.quantization && term.type.quantization && term.is_constant() && !quantizes;
    if ((same_elements(term.type, old) || goes_along) && !term.is_index) retype(term, dtype, quantization);
  }
  for (Call& call : sketch.calls) {
    for (Setting& setting : call.settings) {
      if (setting.word == name_of(old.dtype) && !dice.one_in(4)) setting.word = name_of(dtype);
      if (!setting.value.is_index && setting.value.type.dtype == old.dtype) retype(setting.value, dtype, nullptr);
    }
  }
  return true;
}

bool change_quantization(Sketch& sketch, Chance& chance) {
  Dice& dice = chance.dice;
  const std::vector<Term*> quantized =
      terms_where(sketch, [](const Term& term) { return term.type.quantization != nullptr; });
  if (quantized.empty()) return false;
  Term& chosen = *dice.pick(quantized);
  const Type old = chosen.type;
  Quantization changed = *old.quantization;
  const size_t way = dice.below(8);
  if (way == 0 && chosen.is_constant() && !old.shape.empty()) {
    changed.axis = static_cast<int>(dice.below(old.shape.size()));
    changed.scale.resize(changed.per_axis() ? 1 : std::max<int64_t>(old.shape[changed.axis], 1), changed.scale[0] * 2);
    changed.zero_point.assign(changed.scale.size(), changed.zero_point[0]);
  }
  const float factor = way < 2 ? 1 : dice.among({0.125F, 0.25F, 0.5F, 1.5F, 2.0F, 4.0F});
  for (float& scale : changed.scale) scale *= factor;
  if (way % 3 == 1 && bits(old.dtype) == 8) {
    std::ranges::fill(changed.zero_point, lowest(old.dtype) + dice.among({0, 0, 64, 128, 128, 131, 255}));
  }
  const auto shared = std::make_shared<const Quantization>(std::move(changed));
  const bool everywhere = dice.one_in(2);
  for (Term* term : quantized) {
    if (term == &chosen || (everywhere && term->type.dtype == old.dtype && !shared->per_axis() &&
                            same_quantization(term->type.quantization, old.quantization))) {
      term->type.quantization = shared;
    }
  }
  chosen.stated = std::max(chosen.stated, Stated::Elements);
  return true;
}

bool unstate_type(Sketch& sketch, Chance& chance) {
  const std::vector<Term*> stated =
      terms_where(sketch, [](const Term& term) { return term.stated != Stated::Nothing && term.role != Role::Input; });
  if (!stated.empty()) chance.dice.pick(stated)->stated = Stated::Nothing;
  return !stated.empty();
}

}  // namespace rw::search
