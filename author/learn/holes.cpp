// Finds all the ways to fill each hole of one example. What passes through comes first, then what follows the sizes of
// the model, and then literals; what may well be chance comes last, where only further examples can pick it.
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "author/learn/relations.h"
#include "engine/text/notation.h"

namespace rw::learn {
namespace {

using diff::Constant, diff::Setting;

void append(Fillings& all, Fillings more) { std::ranges::move(more, std::back_inserter(all)); }

// Of `3` or `[3, 4]`; empty for any other text.
std::vector<int64_t> integers_in(const std::string& text) {
  std::vector<int64_t> numbers;
  const std::vector<std::string> items =
      absl::StrSplit(text.starts_with('[') ? text.substr(1, text.size() - 2) : text, ',');
  for (const std::string& item : items) {
    if (!absl::SimpleAtoi(item, &numbers.emplace_back())) return {};
  }
  return numbers;
}

class HoleFiller {
 public:
  HoleFiller(const Difference& difference, const Example& example)
      : difference_(difference), before_(difference[kBefore]), after_(difference[kAfter]), example_(example) {
    for (const bool is_replaced : {true, false}) {
      for (Slot slot = 0; slot < example.slots.size(); ++slot) {
        if (is_replaced != (std::ranges::count(example.replaced, slot) > 0)) continue;
        sources_.push_back({mark_of(slot), &before_[example.slots[slot]]});
      }
    }
  }

  Holes run() && {
    for (size_t i = 0; i < example_.made.size(); ++i) {
      const Made& made = example_.made[i];
      std::vector<Fillings> operands;
      for (size_t k = 0; k < made.operands.size(); ++k) operands.push_back(of_value(made.operands[k], made.id, k));
      const auto is_matched = [&](ValueId value) {
        const VertexId maker = after_.maker(value);
        return maker != VertexId::None && std::ranges::count(example_.made, maker, &Made::id) == 0;
      };
      if (after_[made.id].commutes && std::ranges::all_of(made.operands, is_matched)) std::ranges::sort(operands);
      for (size_t k = 0; k < operands.size(); ++k) add({Hole::Kind::Operand, i, k}, std::move(operands[k]));
      for (size_t k = 0; k < made.result_count; ++k) {
        add({Hole::Kind::Type, i, k}, of_type(made, after_[made.id].results[k]));
      }
      add_attributes(i);
    }
    for (size_t k = 0; k < example_.replaced.size(); ++k) {
      add({Hole::Kind::Replacement, kNone, k},
          of_value(difference_.counterparts[example_.slots[example_.replaced[k]]], VertexId::None, 0));
    }
    return std::move(holes_);
  }

 private:
  void add(Hole hole, Fillings fillings) {
    if (fillings.empty()) fillings.emplace_back(kCannotState);
    holes_[std::move(hole)] = std::move(fillings);
  }

  Fillings of_value(ValueId value, VertexId reader, size_t position) const {
    if (value == ValueId::None) return {"none"};
    if (after_[value].is_stored()) return of_constant(*after_[value].constant, reader, position);
    const VertexId maker = after_.maker(value);
    if (const auto made = std::ranges::find(example_.made, maker, &Made::id); made != example_.made.end()) {
      return {mark_of_made(made - example_.made.begin(), after_.result_index(value))};
    }
    Fillings found;
    for (Slot slot = 0; slot < example_.slots.size(); ++slot) {
      const ValueId old = example_.slots[slot];
      const auto step = std::ranges::find(example_.steps, before_.maker(old), &Step::id);
      const bool stays = step != example_.steps.end() && step->is_context &&
                         difference_.twins[kBefore][step->id] == maker &&
                         before_.result_index(old) == after_.result_index(value);
      if (stays || (step == example_.steps.end() && difference_.counterparts[old] == value)) {
        found.push_back(mark_of(slot));
      }
    }
    return found;
  }

  // Equal constants, and first the one that the same op had in that place.
  Fillings passed_through(const Constant& constant, VertexId reader, size_t position) const {
    Fillings found;
    for (const bool in_its_place : {true, false}) {
      for (const Step& step : std::views::reverse(example_.steps)) {
        for (size_t i = 0; i < step.operands.size(); ++i) {
          const Constant* old =
              step.operands[i] == kNone ? nullptr : before_[example_.slots[step.operands[i]]].constant.get();
          const bool is_its_place =
              reader != VertexId::None && before_[step.id].op == after_[reader].op && i == position;
          if (old != nullptr && old->content == constant.content && is_its_place == in_its_place) {
            found.push_back(mark_of(step.operands[i]));
          }
        }
      }
    }
    return found;
  }

  // The attributes and short constants of the pattern that are spelled so, or nearly.
  Fillings spelled(const std::string& text, bool at_defaults, bool of_constants) const {
    Fillings found;
    const auto compare = [&](const std::string& other, const std::string& mark) {
      if (other == text) found.push_back(mark);
      if (other == "[" + text + "]") found.push_back(mark + "[0]");
      if ("[" + other + "]" == text) found.push_back("[" + mark + "]");
    };
    for (size_t i = 0; i < example_.steps.size(); ++i) {
      for (const Setting& setting : before_[example_.steps[i].id].settings) {
        if (example_.steps[i].is_bare || !setting.is_literal || setting.is_default != at_defaults) continue;
        compare(setting.text, mark_of_attribute(i, setting.name));
      }
    }
    for (const Source& source : of_constants ? sources_ : std::span<const Source>()) {
      if (source.edge->constant && !source.edge->constant->literal.empty()) {
        compare(source.edge->constant->literal, source.mark);
      }
    }
    return found;
  }

  // The text itself, and the dimensions that it may stand for.
  Fillings literal_or_sizes(const std::string& text, bool is_shape) const {
    constexpr int64_t kLargestByChance = 4;
    const std::vector<int64_t> numbers = integers_in(text);
    if (numbers.empty()) return {text};
    Fillings found = text.starts_with('[') ? extents(numbers, sources_, is_shape) : extent(numbers[0], sources_);
    const bool is_likely = is_shape || std::ranges::max(numbers) > std::max(kLargestByChance, std::ssize(numbers));
    found.insert(is_likely ? found.end() : found.begin(), text);
    return found;
  }

  // A literal gets the type that its place asks for, which is not always the one that it has.
  std::string typed(const std::string& literal, const Tensor& tensor, VertexId reader) const {
    if (reader == VertexId::None) return literal;
    const Type type = Type::of(tensor).elements_only();
    if (tensor.quantization) return fmt::format("quantize({}, like={})", literal, notation(*after_.graph, &type));
    const auto has_its_type = [&](const diff::Operand& operand) {
      return operand.content == 0 && operand.value != ValueId::None &&
             after_[operand.value].type->dtype == tensor.dtype;
    };
    const bool is_usual = tensor.dtype == DType::F32 || tensor.dtype == DType::Bool ||
                          tensor.dtype == after_.integer_type ||
                          (after_[reader].is_declared && is_float(tensor.dtype) &&
                           std::ranges::any_of(after_[reader].operands, has_its_type));
    return is_usual ? literal : fmt::format("cast({}, {})", literal, name_of(tensor.dtype));
  }

  Fillings of_constant(const Constant& constant, VertexId reader, size_t position) const {
    const Tensor& tensor = constant.tensor;
    Fillings found = passed_through(constant, reader, position);
    if (!found.empty() && constant.literal.empty()) return found;
    const bool is_shape = reader != VertexId::None && states_result_shape(after_, reader, constant);
    const std::optional<std::string> uniform = uniform_value(constant);
    if (!uniform && !is_shape) append(found, rearrangements(tensor, sources_));
    Fillings calculated = calculations(tensor, sources_);
    // Among small integers, some sum or product is always right.
    const bool is_trivial = constant.literal == "0.0" || constant.literal == "1.0" || uniform == "0" || uniform == "1";
    if ((is_float(tensor.dtype) && !is_trivial) || (constant.literal.empty() && !uniform)) {
      append(found, std::exchange(calculated, {}));
    }

    Fillings literals;
    if (uniform && reader == VertexId::None) literals.push_back(*uniform);
    if (uniform) {
      Fillings shapes = extents(tensor.shape, sources_, true);
      shapes.push_back(shape_text(tensor.shape));
      for (const std::string& shape : shapes) {
        literals.push_back(uniform == "0" ? fmt::format("zeros({})", shape)
                                          : fmt::format("full({}, {})", shape, *uniform));
      }
    }
    if (!constant.literal.empty()) {
      if (!is_shape) append(literals, spelled(constant.literal, false, false));
      append(literals, literal_or_sizes(constant.literal, is_shape));
      append(literals, spelled(constant.literal, true, false));
    }
    for (const std::string& literal : literals) found.push_back(typed(literal, tensor, reader));
    append(found, std::move(calculated));
    return found;
  }

  void add_attributes(size_t index) {
    const Made& made = example_.made[index];
    const Vertex& vertex = after_[made.id];
    const Vertex* old = made.forebear == kNone ? nullptr : &before_[example_.steps[made.forebear].id];
    for (const Setting& setting : vertex.settings) {
      if (vertex.is_boundary() && setting.name != "name") continue;
      Fillings found;
      if (old != nullptr && are_same(old->setting(setting.name), &setting)) found.emplace_back(kHandedOn);
      if (setting.is_default) found.emplace_back(kLeftOut);
      for (size_t i = 0; i < example_.steps.size() && !vertex.is_boundary(); ++i) {
        const Setting* namesake =
            example_.steps[i].is_bare ? nullptr : before_[example_.steps[i].id].setting(setting.name);
        if (namesake != nullptr && namesake->key == setting.key) found.push_back(mark_of_attribute(i, setting.name));
      }
      if (setting.is_literal) {
        // An op that gets a new attribute has others, and any of them may hold that number too.
        if (old == nullptr) append(found, spelled(setting.text, false, true));
        append(found, literal_or_sizes(setting.text, false));
        if (old != nullptr) append(found, spelled(setting.text, false, true));
        append(found, spelled(setting.text, true, false));
      }
      add({Hole::Kind::Attribute, index, 0, setting.name}, std::move(found));
    }
    for (const Setting& setting : old == nullptr || old->is_boundary() ? std::span<const Setting>() : old->settings) {
      if (vertex.setting(setting.name) == nullptr) {
        add({Hole::Kind::Attribute, index, 0, setting.name}, {std::string(kLeftOut)});
      }
    }
  }

  // As much of a type as the op's definition may leave open.
  Fillings of_type(const Made& made, ValueId result) const {
    const Vertex& vertex = after_[made.id];
    const Type& type = *after_[result].type;
    const auto is_its_counterpart = [&](Slot slot) { return difference_.counterparts[example_.slots[slot]] == result; };
    if (vertex.types_follow || type.dtype == DType::Unknown ||
        std::ranges::any_of(example_.replaced, is_its_counterpart)) {
      return {std::string(kLeftOut)};
    }
    const auto has_its_dtype = [&](ValueId operand) {
      return operand != ValueId::None && after_[operand].type->dtype == type.dtype;
    };
    Fillings found;
    if (vertex.is_declared && !type.quantization && !after_.types_are_hints &&
        std::ranges::any_of(made.operands, has_its_dtype)) {
      found.emplace_back(kLeftOut);
    }
    const Type elements = type.elements_only();
    for (const Source& source : sources_) {
      const bool has_its_elements = diff::have_same_elements(*source.edge->type, type, false);
      if (source.edge->constant) continue;
      if (vertex.is_declared) {
        if (has_its_elements && type.quantization) {
          found.push_back(fmt::format("{1}({0}.scale, {0}.zero_point)", source.mark, name_of(type.dtype)));
        }
      } else if (diff::have_same_shape(*source.edge->type, type, false)) {
        found.insert(has_its_elements ? found.begin() : found.end(),
                     has_its_elements
                         ? fmt::format("like({})", source.mark)
                         : fmt::format("like({}, shape={}.shape)", notation(*after_.graph, &elements), source.mark));
      }
    }
    found.push_back(notation(*after_.graph, vertex.is_declared ? &elements : &type));
    return found;
  }

  const Difference& difference_;
  const Outline& before_;
  const Outline& after_;
  const Example& example_;
  std::vector<Source> sources_;  // the replaced values first
  Holes holes_;
};

}  // namespace

Holes holes_of(const Difference& difference, const Example& example) { return HoleFiller(difference, example).run(); }

}  // namespace rw::learn
