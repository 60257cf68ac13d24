#include "author/search/changes.h"

namespace rw::search {
namespace {

struct Way {
  bool (*make)(Sketch&, Chance&);
  std::array<size_t, 4> weights;  // for each Purpose
};

constexpr auto kWays = std::to_array<Way>({
    {change_one_shape, {4, 6, 4, 1}},
    {change_extent_everywhere, {3, 3, 4, 2}},
    {make_square, {2, 5, 2, 5}},
    {change_dynamic, {2, 0, 1, 4}},
    {change_rank, {3, 1, 3, 0}},
    {change_broadcast, {3, 2, 1, 0}},
    {change_element_type, {3, 0, 2, 0}},
    {change_quantization, {10, 1, 1, 0}},
    {unstate_type, {0, 1, 2, 0}},
    {change_constant, {6, 1, 1, 0}},
    {change_indices, {8, 5, 2, 1}},
    {mirror_indices, {2, 0, 0, 0}},
    {change_attribute, {10, 2, 1, 0}},
    {simplify_constant, {0, 0, 3, 0}},
    {drop_attribute, {0, 0, 2, 0}},
    {change_opset, {1, 0, 1, 0}},
    {swap_operands, {2, 0, 0, 0}},
    {rewire_operand, {1, 0, 1, 0}},
    {change_operand_count, {2, 0, 2, 0}},
    {change_constness, {1, 0, 1, 0}},
    {change_op, {3, 0, 0, 0}},
    {expose_value, {1, 0, 0, 0}},
    {add_twin, {1, 0, 0, 0}},
    {drop_call, {1, 0, 4, 0}},
    {drop_output, {0, 0, 1, 0}},
});

}  // namespace

bool change(Sketch& sketch, Purpose purpose, Chance& chance) {
  const auto weight = [&](const Way& way) { return way.weights[static_cast<size_t>(purpose)]; };
  size_t total = 0;
  for (const Way& way : kWays) total += weight(way);
  const Way* way = kWays.data();
  for (size_t drawn = chance.dice.below(total); drawn >= weight(*way); ++way) drawn -= weight(*way);
  const bool changed = !sketch.calls.empty() && !sketch.terms.empty() && way->make(sketch, chance);
  prune(sketch);
  // A shape that no definition gives is checked by none, and might now be a lie.
  for (Term& term : sketch.terms) {
    if (term.role == Term::Role::Result) term.stated = std::min(term.stated, Term::Stated::Elements);
  }
  return changed;
}

std::vector<Term*> terms_where(Sketch& sketch, absl::FunctionRef<bool(const Term&)> wanted) {
  std::vector<Term*> found;
  for (Term& term : sketch.terms) {
    if (wanted(term)) found.push_back(&term);
  }
  return found;
}

std::vector<Term*> numbered_terms(Sketch& sketch) {
  std::vector<Term*> found = terms_where(sketch, [](const Term& term) { return !term.numbers.empty(); });
  for (Call& call : sketch.calls) {
    for (Setting& setting : call.settings) {
      if (setting.is_given && !setting.value.numbers.empty()) found.push_back(&setting.value);
    }
  }
  return found;
}

Shape some_shape(const Sketch& sketch, Dice& dice) {
  const Term* term = &dice.pick(sketch.terms);
  for (size_t tries = sketch.terms.size(); tries > 0 && (term->is_index || term->type.shape.empty()); --tries) {
    term = &dice.pick(sketch.terms);
  }
  Shape shape = term->type.shape;
  for (int64_t& extent : shape) extent = extent < 0 ? 2 : extent;
  return shape;
}

}  // namespace rw::search
