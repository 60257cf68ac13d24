// Changes of constants and attributes.
#include <cmath>
#include <numeric>

#include "author/search/changes.h"

namespace rw::search {
namespace {

using Role = Term::Role;
using Element = AttributeType::Element;

constexpr size_t kMostListed = 32;

Number other_number(const Term& term, Number old, const Shape& shape, Chance& chance) {
  Dice& dice = chance.dice;
  if (term.type.dtype == DType::Bool) return old == 0 ? 1 : 0;
  if (std::abs(old) > 1000) old = 1;
  const std::vector<Number>& mentioned = chance.vocabulary.numbers;
  const Number named = mentioned.empty() ? 4 : dice.pick(mentioned);
  if (term.is_real()) {
    const auto number =
        dice.among<Number>({0, 1, -1, 2, -2, 0.5, 3, 6, 1e-5, 100, -old, -old, old * 2, old + 1, old * 1.02, named});
    return term.type.dtype == DType::F64 ? number : static_cast<float>(number);
  }
  const auto rank = static_cast<Number>(shape.size());
  const Number extent = shape.empty() ? 3 : static_cast<Number>(dice.pick(shape));
  const auto number = dice.among<Number>({0, 0, 1, 1, -1, -1, 2, old + 1, old + 1, old - 1, -old, old * 2, extent,
                                          -extent - 1, old < 0 ? old + rank : old - rank, std::round(named)});
  return std::clamp<Number>(number, lowest(term.type.dtype), highest(term.type.dtype));
}

void change_numbers(Term& term, const Shape& shape, Chance& chance) {
  Dice& dice = chance.dice;
  std::vector<Number>& numbers = term.numbers;
  const auto other = [&](Number old) { return other_number(term, old, shape, chance); };
  const bool is_list = term.is_index && term.type.shape.size() == 1;
  const size_t way = numbers.size() > kMostListed ? 0 : dice.below(is_list ? 12 : 6);
  if (way == 0) {
    std::ranges::fill(numbers, other(numbers[0]));
  } else if (way == 1) {
    for (Number& number : numbers) number = other(number);
  } else if (way >= 5 && way <= 8 && numbers.size() > 1) {
    dice.shuffle(numbers);
  } else if (way == 9) {
    const Number added = other(numbers[0]);
    numbers.insert(numbers.begin() + dice.between(0, std::ssize(numbers)), added);
  } else if (way == 10) {
    numbers.erase(numbers.begin() + dice.between(0, std::ssize(numbers) - 1));
  } else {
    Number& number = dice.pick(numbers);
    number = other(number);
  }
  if (is_list) term.type.shape = {std::ssize(numbers)};
}

// A rule often asks that two constants be equal, so as a rule those that are stay so.
void change_with_its_equals(Sketch& sketch, Term& term, Chance& chance) {
  const Term old = term;
  change_numbers(term, some_shape(sketch, chance.dice), chance);
  for (Term* other : chance.dice.one_in(2) ? numbered_terms(sketch) : std::vector<Term*>()) {
    if (other->numbers != old.numbers || other->type != old.type) continue;
    other->numbers = term.numbers;
    other->type = term.type;
  }
}

Term indices(Shape shape, std::vector<Number> numbers) {
  Term term = literal(DType::I64, std::move(shape), std::move(numbers));
  term.is_index = true;
  return term;
}

Term index_list(const auto& numbers) { return indices({std::ssize(numbers)}, {numbers.begin(), numbers.end()}); }

Term some_axes(const Shape& shape, bool is_list, Dice& dice) {
  Shape axes(std::max<size_t>(shape.size(), 1));
  std::iota(axes.begin(), axes.end(), 0);
  dice.shuffle(axes);
  if (is_list && dice.one_in(2)) return index_list(axes);
  if (dice.one_in(4)) axes[0] -= std::ssize(axes);
  if (!is_list) return indices({}, {static_cast<Number>(axes[0])});
  axes.resize(dice.between(1, std::min<int64_t>(std::ssize(axes), 2)));
  return index_list(axes);
}

// Sizes, steps or pads: one or two for each axis, or for all but two.
Term some_sizes(const Shape& shape, Dice& dice) {
  const int64_t axes =
      std::max<int64_t>(dice.among<int64_t>({1, std::ssize(shape), std::ssize(shape), std::ssize(shape) - 2}), 1);
  Term sizes = indices(dice.among<Shape>({{axes}, {axes}, {axes}, {2 * axes}, {axes, 2}}), {});
  const int64_t low = dice.between(0, 1);
  const int64_t high = low + dice.between(0, 1);
  sizes.numbers.resize(element_count(sizes.type.shape));
  for (Number& number : sizes.numbers) number = dice.between(low, high);
  return sizes;
}

bool is_settable(const AttributeDefinition& attribute) {
  return !attribute.derived && !(attribute.when && attribute.when->constant.is_false());
}

Setting holding(const AttributeDefinition& attribute, Datum value) {
  static const Graph kNoGraph("");  // only values and types need one
  return setting_of(kNoGraph, attribute.name, &attribute, value);
}

void set(Call& call, const Setting& setting) {
  const auto own = std::ranges::find(call.settings, setting.name, &Setting::name);
  (own == call.settings.end() ? call.settings.emplace_back() : *own) = setting;
}

std::vector<Datum> choices_for(const AttributeType& type) {
  if (type.is_list) return {};
  switch (type.element) {
    case Element::Bool: return {Datum::of_bool(false), Datum::of_bool(true)};
    case Element::Int:
    case Element::Int32: return {Datum::of_int(0), Datum::of_int(1), Datum::of_int(2)};
    case Element::Float: return {Datum::of_real(0.25)};
    case Element::Enum: break;
    default: return {};
  }
  std::vector<Datum> members;
  for (const Attribute& member : type.enumeration->members) {
    if (!member.value.is(Datum::Kind::DType)) members.push_back(member.value);
  }
  return members;
}

}  // namespace

std::vector<Sketch> usual_suspects(const Sketch& sketch) {
  constexpr size_t kLongestList = 4;
  std::vector<Sketch> variants;
  for (size_t i = 0; i < sketch.calls.size(); ++i) {
    for (const AttributeDefinition& attribute : sketch.calls[i].op->definition().attributes) {
      for (const Datum& choice : is_settable(attribute) ? choices_for(attribute.type) : std::vector<Datum>()) {
        const Setting setting = holding(attribute, choice);
        const auto is_it = [&](const Setting& own) {
          return own.name == setting.name && own.word == setting.word && own.value.numbers == setting.value.numbers;
        };
        if (std::ranges::none_of(sketch.calls[i].settings, is_it)) set(variants.emplace_back(sketch).calls[i], setting);
      }
    }
  }
  for (size_t i = 0; i < sketch.terms.size(); ++i) {
    const Term& term = sketch.terms[i];
    for (size_t place = 0; term.is_index && term.numbers.size() <= kLongestList && place < term.numbers.size();
         ++place) {
      for (const Number number : {0, -1}) {
        if (number != term.numbers[place]) variants.emplace_back(sketch).terms[i].numbers[place] = number;
      }
    }
  }
  return variants;
}

std::optional<DType> fixed_dtype(const OperandDefinition* operand) {
  if (operand == nullptr || operand->types.empty()) return std::nullopt;
  const Code& first = operand->types[0];
  if (first.is(Code::Kind::Constant) && first.constant.is(Datum::Kind::DType)) return first.constant.dtype();
  return operand->axis_rank ? std::optional(DType::I64) : std::nullopt;
}

Term invent_constant(const OperandDefinition* operand, const Type& data, Chance& chance) {
  Dice& dice = chance.dice;
  Shape shape = data.shape;
  for (int64_t& extent : shape) extent = extent < 0 ? 2 : extent;
  const DType dtype =
      fixed_dtype(operand).value_or(is_number(data.dtype) && !data.quantization ? data.dtype : DType::F32);
  if (fixed_dtype(operand) && is_integer(dtype)) {
    if (operand->axis_rank) return some_axes(shape, !dice.one_in(3), dice);
    dice.shuffle(shape);
    const size_t way = dice.below(6);
    return way == 0   ? index_list(shape)
           : way == 1 ? index_list(Shape{-1})
           : way == 2 ? some_axes(shape, false, dice)
                      : some_sizes(shape, dice);
  }
  const size_t way = shape.empty() ? 0 : dice.below(5);
  if (way > 0) {
    if (way > 2) shape = {dice.pick(shape)};
    return {.role = Role::Random, .type = {.dtype = dtype, .ranked = true, .shape = shape}};
  }
  Term scalar = literal(dtype, {}, {1});
  change_numbers(scalar, shape, chance);
  return scalar;
}

std::optional<Setting> invent_setting(const Op& op, const AttributeDefinition& attribute, const Shape& shape,
                                      Chance& chance) {
  Dice& dice = chance.dice;
  const AttributeType& type = attribute.type;
  Setting setting{.name = std::string(attribute.name)};
  if (type.element == Element::Int || type.element == Element::Int32) {
    setting.value = attribute.axis_rank ? some_axes(shape, type.is_list, dice)
                    : type.is_list      ? some_sizes(shape, dice)
                                        : indices({}, {dice.among<Number>({0, 1, 1, 2})});
  } else if (type.is_list || type.element == Element::Graph || type.element == Element::Any) {
    return std::nullopt;
  } else if (type.element == Element::Enum) {
    const Datum member = dice.pick(type.enumeration->members).value;
    return holding(attribute, member.is(Datum::Kind::DType) ? Datum::of(some_dtype(dice)) : member);
  } else if (type.element == Element::DType) {
    setting.word = name_of(some_dtype(dice));
  } else if (type.element == Element::String) {
    const std::vector<std::string> words = words_for(op, attribute.name, chance.vocabulary);
    if (words.empty() && attribute.default_value) return std::nullopt;
    setting.word = words.empty() ? "\"\"" : dice.pick(words);
  } else if (type.element == Element::Bool) {
    setting.value = literal(DType::Bool, {}, {dice.among<Number>({0, 1})});
  } else {
    setting.value = literal(DType::F32, type.element == Element::Tensor ? Shape{1} : Shape(), {1});
    change_numbers(setting.value, shape, chance);
  }
  return setting;
}

bool change_constant(Sketch& sketch, Chance& chance) {
  const std::vector<Term*> constants =
      terms_where(sketch, [](const Term& term) { return term.is_constant() && !term.is_index; });
  if (constants.empty()) return false;
  Term& term = *chance.dice.pick(constants);
  if (term.role == Role::Literal && chance.dice.one_in(6)) {
    term.role = Role::Random;
    term.numbers.clear();
    return true;
  }
  term.role = Role::Literal;
  term.numbers.resize(element_count(term.type.shape), 1);
  if (!term.numbers.empty()) change_with_its_equals(sketch, term, chance);
  return true;
}

bool change_indices(Sketch& sketch, Chance& chance) {
  std::vector<Term*> lists = numbered_terms(sketch);
  std::erase_if(lists, [](const Term* term) { return !term->is_index; });
  if (!lists.empty()) change_with_its_equals(sketch, *chance.dice.pick(lists), chance);
  return !lists.empty();
}

// Makes one op count from the other end: places become those from the end, and steps of 1 go backwards.
bool mirror_indices(Sketch& sketch, Chance& chance) {
  const Call& call = chance.dice.pick(sketch.calls);
  bool changed = false;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const OperandDefinition* operand = call.op->definition().operand_at(i, call.operands.size());
    if (call.operands[i] == kAbsent || operand == nullptr || operand->axis_rank) continue;
    Term& term = sketch.terms[call.operands[i]];
    if (!term.is_index || term.numbers.empty()) continue;
    const bool are_steps = is_uniform(term) && term.numbers[0] == 1 && !chance.dice.one_in(4);
    for (Number& number : term.numbers) number = are_steps ? -1 : -1 - number;
    changed = true;
  }
  return changed;
}

bool change_attribute(Sketch& sketch, Chance& chance) {
  Dice& dice = chance.dice;
  std::vector<std::pair<Call*, const AttributeDefinition*>> places;
  for (Call& call : sketch.calls) {
    for (const AttributeDefinition& attribute : call.op->definition().attributes) {
      if (is_settable(attribute)) places.emplace_back(&call, &attribute);
    }
  }
  if (places.empty()) return false;
  const auto [call, attribute] = dice.pick(places);
  const bool has_operand = !call->operands.empty() && call->operands[0] != kAbsent && !dice.one_in(4);
  const Shape shape = has_operand ? sketch.terms[call->operands[0]].type.shape : some_shape(sketch, dice);
  const auto old = std::ranges::find(call->settings, attribute->name, &Setting::name);
  std::optional<Setting> setting;
  if (old != call->settings.end() && !old->value.numbers.empty() && !dice.one_in(3)) {
    setting = *old;
    setting->is_given = true;
    change_numbers(setting->value, shape, chance);
  } else if (setting = invent_setting(*call->op, *attribute, shape, chance); !setting) {
    return false;
  }
  const bool everywhere = dice.one_in(3);
  for (Call& other : sketch.calls) {
    if (&other == call || (everywhere && other.op->definition().find(attribute->name) != nullptr)) set(other, *setting);
  }
  return true;
}

bool simplify_constant(Sketch& sketch, Chance& chance) {
  Dice& dice = chance.dice;
  const std::vector<Term*> constants =
      terms_where(sketch, [](const Term& term) { return term.is_constant() && !term.is_index; });
  if (constants.empty()) return false;
  Term& term = *dice.pick(constants);
  term.role = dice.one_in(4) ? Role::Random : Role::Literal;
  term.numbers.resize(term.role == Role::Literal ? element_count(term.type.shape) : 0);
  dice.one_in(2) ? std::iota(term.numbers.begin(), term.numbers.end(), 1)
                 : void(std::ranges::fill(term.numbers, dice.between(0, 2)));
  return true;
}

bool drop_attribute(Sketch& sketch, Chance& chance) {
  std::vector<Setting*> given;
  for (Call& call : sketch.calls) {
    for (Setting& setting : call.settings) {
      if (setting.is_given && !setting.body) given.push_back(&setting);
    }
  }
  if (!given.empty()) chance.dice.pick(given)->is_given = false;
  return !given.empty();
}

// To either side of a change in an op that the graph has, or that the rule may make.
bool change_opset(Sketch& sketch, Chance& chance) {
  Dice& dice = chance.dice;
  if (sketch.opset != 0 && dice.one_in(2)) {
    sketch.opset = 0;
    return true;
  }
  const std::vector<const Op*>& named = chance.vocabulary.ops;
  const Op& op = named.empty() || dice.one_in(2) ? *dice.pick(sketch.calls).op : *dice.pick(named);
  if (op.definition().changes.empty()) return false;
  sketch.opset = dice.pick(op.definition().changes).opset;
  sketch.opset -= static_cast<int>(dice.below(2));
  return true;
}

}  // namespace rw::search
