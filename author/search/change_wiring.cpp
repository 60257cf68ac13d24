// Changes of which ops there are, and of what each reads.
#include "author/search/changes.h"

namespace rw::search {
namespace {

using Role = Term::Role;

// Those that the call at this place can read.
std::vector<Ref> earlier_data(const Sketch& sketch, const Call& call) {
  std::vector<Ref> refs;
  for (Ref ref = 0; ref < std::ssize(sketch.terms); ++ref) {
    if (sketch.terms[ref].is_data()) refs.push_back(ref);
  }
  for (const Call* earlier = sketch.calls.data(); earlier != &call; ++earlier) {
    std::ranges::copy(earlier->results, std::back_inserter(refs));
  }
  return refs;
}

// Another value of that one's type.
Ref add_like(Sketch& sketch, Ref ref) {
  const Term term = sketch.terms[ref];
  return term.is_constant() ? sketch.add(term) : sketch.add_input(term.type);
}

void redirect(Sketch& sketch, Ref from, Ref to) {
  for (Ref* place : reads(sketch)) *place = *place == from ? to : *place;
}

}  // namespace

bool swap_operands(Sketch& sketch, Chance& chance) {
  std::vector<Ref>& operands = chance.dice.pick(sketch.calls).operands;
  if (operands.size() < 2) return false;
  const size_t first = chance.dice.below(operands.size());
  std::swap(operands[first], operands[(first + 1 + chance.dice.below(operands.size() - 1)) % operands.size()]);
  return true;
}

bool rewire_operand(Sketch& sketch, Chance& chance) {
  Dice& dice = chance.dice;
  Call& call = dice.pick(sketch.calls);
  const std::vector<Ref> others = earlier_data(sketch, call);
  if (call.operands.empty() || others.empty()) return false;
  Ref& operand = dice.pick(call.operands);
  if (operand == kAbsent || sketch.terms[operand].is_index) return false;
  operand = dice.one_in(2) ? dice.pick(others) : add_like(sketch, operand);
  return true;
}

bool change_operand_count(Sketch& sketch, Chance& chance) {
  Dice& dice = chance.dice;
  Call& call = dice.pick(sketch.calls);
  std::vector<Ref>& operands = call.operands;
  if (operands.empty() || operands[0] == kAbsent) return false;
  const OpDefinition& definition = call.op->definition();
  const bool has_list = definition.most_operands() == SIZE_MAX;
  const size_t count = has_list ? operands.size() : std::max(operands.size(), definition.most_operands());
  const size_t place = dice.below(count);
  const OperandDefinition* parameter = definition.operand_at(place, count);
  if (parameter == nullptr || (!parameter->optional && !parameter->variadic)) return false;
  operands.resize(count, kAbsent);
  const auto at = operands.begin() + static_cast<ptrdiff_t>(place);
  if (!parameter->variadic) {
    const Ref model = call.results.empty() || dice.one_in(2) ? operands[0] : call.results[0];
    *at = *at != kAbsent ? kAbsent : sketch.add(invent_constant(parameter, sketch.terms[model].type, chance));
  } else if (*at == kAbsent || dice.one_in(2)) {
    operands.erase(at);
  } else {
    operands.insert(at, dice.one_in(3) ? Ref{*at} : add_like(sketch, *at));
  }
  return true;
}

bool change_constness(Sketch& sketch, Chance& chance) {
  const auto ref = static_cast<Ref>(chance.dice.below(sketch.terms.size()));
  Term& term = sketch.terms[ref];
  if (term.is_constant()) {
    // Random sizes and axes would as a rule mean nothing, and not every kernel checks them.
    if (term.is_index) return false;
    redirect(sketch, ref, sketch.add_input(term.type));
    return true;
  }
  if (term.role != Role::Input || !term.type.is_static() || !is_number(term.type.dtype)) return false;
  term.role = Role::Random;
  term.name.clear();
  return true;
}

// To one that the rule speaks of, or to one that shares a tag.
bool change_op(Sketch& sketch, Chance& chance) {
  Dice& dice = chance.dice;
  const Call& chosen = dice.pick(sketch.calls);
  const Op* old = chosen.op;
  const bool is_named = old->tags().empty() || !dice.one_in(3);
  const std::string_view tag = is_named ? "" : old->tags()[dice.below(old->tags().size())];
  const size_t count = chosen.operands.size() - std::ranges::count(chosen.operands, kAbsent);
  std::vector<const Op*> others;
  for (const Op* op : is_named ? chance.vocabulary.ops : chance.vocabulary.tagged_ops) {
    if (op != old && (is_named || op->has_tag(tag)) && op->definition().fewest_operands() <= count &&
        count <= op->definition().most_operands()) {
      others.push_back(op);
    }
  }
  if (others.empty()) return false;
  const Op* op = dice.pick(others);
  const bool everywhere = dice.one_in(2);
  for (Call& call : sketch.calls) {
    if (&call != &chosen && !(everywhere && call.op == old)) continue;
    call.op = op;
    std::erase_if(call.settings, [&](const Setting& setting) {
      return !setting.body && (!setting.is_given || op->definition().find(setting.name) == nullptr);
    });
    for (const AttributeDefinition& attribute : op->definition().attributes) {
      if (attribute.default_value || attribute.derived ||
          std::ranges::count(call.settings, attribute.name, &Setting::name) > 0) {
        continue;
      }
      if (auto setting = invent_setting(*op, attribute, some_shape(sketch, dice), chance)) {
        call.settings.push_back(*setting);
      }
    }
  }
  return true;
}

bool expose_value(Sketch& sketch, Chance& chance) {
  const std::vector<Ref>& results = chance.dice.pick(sketch.calls).results;
  if (results.empty()) return false;
  const Ref result = chance.dice.pick(results);
  if (std::ranges::count(sketch.outputs, result) > 0) return false;
  sketch.outputs.push_back(result);
  return true;
}

// Repeats the ops from some place on. The twins share all that comes before, and some of the constants.
bool add_twin(Sketch& sketch, Chance& chance) {
  constexpr size_t kMostCalls = 8;
  const size_t count = sketch.calls.size();
  const auto has_body = [](const Call& call) {
    return std::ranges::any_of(call.settings, [](const Setting& setting) { return setting.body.has_value(); });
  };
  if (count > kMostCalls || std::ranges::any_of(sketch.calls, has_body)) return false;
  std::map<Ref, Ref> twins;
  for (size_t i = chance.dice.below(count); i < count; ++i) {
    Call call = sketch.calls[i];
    for (Ref& operand : call.operands) {
      if (twins.contains(operand)) {
        operand = twins[operand];
      } else if (operand != kAbsent && sketch.terms[operand].is_data() && chance.dice.one_in(2)) {
        operand = add_like(sketch, operand);
      }
    }
    for (Ref& result : call.results) {
      const Ref twin = twins[result] = sketch.add(sketch.terms[result]);
      sketch.terms[twin].name.clear();
      result = twin;
    }
    sketch.calls.push_back(std::move(call));
  }
  for (const Ref output : std::vector(sketch.outputs)) {
    if (twins.contains(output)) sketch.outputs.push_back(twins[output]);
  }
  return true;
}

// Its readers get one of its operands, or an input.
bool drop_call(Sketch& sketch, Chance& chance) {
  const Call& call = chance.dice.pick(sketch.calls);
  if (call.results.empty() || call.operands.empty() || sketch.calls.size() == 1) return false;
  const Ref result = chance.dice.pick(call.results);
  const Ref other = chance.dice.one_in(2) ? chance.dice.pick(call.operands) : add_like(sketch, result);
  if (other != kAbsent) redirect(sketch, result, other);
  return other != kAbsent;
}

bool drop_output(Sketch& sketch, Chance& chance) {
  if (sketch.outputs.size() < 2) return false;
  sketch.outputs.erase(sketch.outputs.begin() + chance.dice.between(0, std::ssize(sketch.outputs) - 1));
  return true;
}

}  // namespace rw::search
