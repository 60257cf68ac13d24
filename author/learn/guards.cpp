#include "author/learn/guards.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::learn {
namespace {

// The lower ones say more of why a change was made, and less of the model that it was made in.
enum class Tier : uint8_t {
  Constant,
  Elements,
  Attribute,
  Contents,
  Producer,
  Reader,
  Rank,
  Sharing,
  Shapes,
  Farther,
  Size,
  Name
};

struct Feature {
  Tier tier;
  Slot slot;
  std::string expression;
  auto operator<=>(const Feature&) const = default;
};

// What each expression gives at one site. One that is missing is unknown there, so no condition on it holds.
using Features = std::map<Feature, std::string>;

std::string op_making(const Outline& outline, ValueId value) {
  return outline[value].is_stored() || outline[outline.maker(value)].role == Vertex::Role::Variable
             ? "none"
             : outline.notation(outline[outline.maker(value)].op);
}

std::vector<VertexId> readers_of(const Outline& outline, ValueId value) {
  constexpr size_t kMostReaders = 16;
  std::vector<VertexId> readers;
  if (outline[value].is_stored() || outline[value].use_count > kMostReaders) return readers;
  for (const diff::Link& use : outline[outline.maker(value)].users) {
    if (use.is_operand() && use.result == outline.result_index(value)) readers.push_back(use.to);
  }
  return readers;
}

class Describer {
 public:
  Describer(const Outline& outline, const Example& example) : outline_(outline), example_(example) {}

  // The ops that read the value of a slot anywhere, so that a site can also say which do not.
  void meet(const Site& site) {
    for (Slot slot = 0; slot < site.size(); ++slot) {
      if (site[slot] == ValueId::None) continue;
      for (const VertexId reader : readers_of(outline_, site[slot])) readers_[slot].insert(outline_[reader].op);
    }
  }

  Features features_of(const Site& site) const {
    Features features;
    for (Slot slot = 0; slot < site.size(); ++slot) {
      if (site[slot] != ValueId::None) describe(site, slot, features);
    }
    return features;
  }

 private:
  void describe(const Site& site, Slot slot, Features& features) const {
    constexpr size_t kMostOperands = 4;
    const ValueId value = site[slot];
    const diff::Edge& edge = outline_[value];
    const std::string mark = mark_of(slot);
    const auto add = [&](Tier tier, std::string_view member, std::string text) {
      features[{tier, slot, mark + std::string(member)}] = std::move(text);
    };
    const bool is_matched = std::ranges::any_of(
        example_.steps, [&](const Step& step) { return std::ranges::count(step.results, slot) > 0; });
    add(Tier::Name, ".name", quote(edge.name));
    if (!is_matched) add(Tier::Constant, "", edge.constant ? "true" : "false");
    if (edge.constant && !edge.constant->literal.empty()) add(Tier::Contents, "", edge.constant->literal);
    if (edge.type->dtype != DType::Unknown) add(Tier::Elements, ".dtype", std::string(name_of(edge.type->dtype)));
    if (edge.type->ranked) add(Tier::Rank, ".rank", std::to_string(edge.type->shape.size()));
    for (size_t axis = 0; axis < edge.type->shape.size(); ++axis) {
      const int64_t extent = edge.type->shape[axis];
      if (extent >= 0) add(Tier::Size, fmt::format(".shape[{}]", axis), std::to_string(extent));
    }
    if (const auto& quantization = edge.type->quantization; quantization && quantization->scale.size() == 1) {
      add(Tier::Size, ".scale", notation(*outline_.graph, Datum::of_single(quantization->scale[0])));
    }
    for (Slot other = 0; other < slot && edge.type->is_static(); ++other) {
      if (site[other] == ValueId::None || !outline_[site[other]].type->is_static()) continue;
      add(Tier::Shapes, fmt::format(".shape == {}.shape", mark_of(other)),
          edge.type->shape == outline_[site[other]].type->shape ? "true" : "false");
    }
    if (!is_matched) add(Tier::Producer, ".op", op_making(outline_, value));
    if (edge.is_stored()) return;

    add(Tier::Sharing, ".uses", std::to_string(edge.use_count));
    const Vertex& maker = outline_[edge.maker];
    for (const diff::Setting& setting :
         maker.role == Vertex::Role::Op ? maker.settings : std::span<const diff::Setting>()) {
      if (setting.is_literal) {
        add(is_matched ? Tier::Attribute : Tier::Farther, ".attrs." + printable(setting.name), setting.text);
      }
    }
    for (size_t i = 0; maker.role == Vertex::Role::Op && i < std::min(maker.operands.size(), kMostOperands); ++i) {
      const ValueId operand = maker.operands[i].value;
      if (operand != ValueId::None) add(Tier::Farther, fmt::format(".inputs[{}].op", i), op_making(outline_, operand));
    }
    const std::vector<VertexId> readers = readers_of(outline_, value);
    for (const std::string_view op :
         readers.empty() || !readers_.contains(slot) ? std::set<std::string_view>() : readers_.at(slot)) {
      const bool reads = std::ranges::any_of(readers, [&](VertexId reader) { return outline_[reader].op == op; });
      features[{Tier::Reader, slot,
                fmt::format("any(user.op == {} for user in {}.users)", outline_.notation(op), mark)}] =
          reads ? "true" : "false";
    }
  }

  const Outline& outline_;
  const Example& example_;
  std::map<Slot, std::set<std::string_view>> readers_;
};

struct Guard {
  Feature feature;
  std::string condition;
  std::vector<size_t> left;  // the unwanted sites that pass it
  bool is_negative = false;  // it says where not to fire, which holds less well in other models
};

std::string membership(const std::string& expression, const std::set<std::string>& values, bool is_member) {
  if (values.size() == 1) return fmt::format("{} {} {}", expression, is_member ? "==" : "!=", *values.begin());
  return fmt::format("{} {} [{}]", expression, is_member ? "in" : "not in", fmt::join(values, ", "));
}

class Chooser {
 public:
  Chooser(const std::vector<Features>& wanted, std::vector<Features> unwanted) : unwanted_(std::move(unwanted)) {
    for (const auto& [feature, value] : wanted[0]) {
      if (!std::ranges::all_of(wanted,
                               [&, &feature = feature](const Features& site) { return site.contains(feature); })) {
        continue;
      }
      for (const Features& site : wanted) values_[feature].insert(site.at(feature));
    }
  }

  // The fewest conditions of these tiers that stop every site; nothing if a few cannot.
  std::optional<std::vector<Guard>> choose(Tier lowest, Tier highest, size_t most) const {
    std::vector<size_t> left(unwanted_.size());
    std::iota(left.begin(), left.end(), 0);
    std::vector<Guard> chosen;
    while (!left.empty()) {
      std::optional<Guard> best;
      for (const auto& [feature, values] : values_) {
        if (feature.tier < lowest || feature.tier > highest) continue;
        for (Guard& guard : guards_on(feature, values, left)) {
          const auto cost = [](const Guard& g) { return std::pair(g.left.size(), g.is_negative); };
          if (guard.left.size() < left.size() && (!best || cost(guard) < cost(*best))) best = std::move(guard);
        }
      }
      if (!best || chosen.size() == most) return std::nullopt;
      left = chosen.emplace_back(std::move(*best)).left;
    }
    return chosen;
  }

 private:
  std::vector<Guard> guards_on(const Feature& feature, const std::set<std::string>& values,
                               const std::vector<size_t>& sites) const {
    constexpr size_t kMostNames = 1000;  // each match searches the list
    const size_t longest_list = feature.tier == Tier::Name ? kMostNames : feature.tier == Tier::Size ? 1 : 3;
    std::vector<Guard> guards;
    const auto add = [&](std::string condition, bool is_negative, absl::FunctionRef<bool(const std::string&)> holds) {
      Guard& guard = guards.emplace_back(Guard{feature, std::move(condition), {}, is_negative});
      std::ranges::copy_if(sites, std::back_inserter(guard.left),
                           [&](size_t i) { return unwanted_[i].contains(feature) && holds(unwanted_[i].at(feature)); });
    };
    const auto is_wanted = [&](const std::string& value) { return values.contains(value); };
    const std::string& expression = feature.expression;
    if (feature.tier == Tier::Constant || feature.tier == Tier::Reader || feature.tier == Tier::Shapes) {
      const bool holds = values.contains("true");
      if (values.size() == 1 && (holds || feature.tier != Tier::Constant)) {
        add((holds ? "" : "not ") + expression, !holds, is_wanted);
      }
      return guards;
    }
    std::set<std::string> others;
    for (const size_t i : sites) {
      if (unwanted_[i].contains(feature) && !is_wanted(unwanted_[i].at(feature))) {
        others.insert(unwanted_[i].at(feature));
      }
    }
    if (values.size() <= longest_list && (values.size() <= others.size() || others.empty() || values.size() == 1)) {
      add(membership(expression, values, true), values.size() > 1, is_wanted);
    } else if (!others.empty() && others.size() <= longest_list) {
      add(membership(expression, others, false), true, is_wanted);
    }
    if (feature.tier == Tier::Size && values.size() > 1) {
      const auto number = [](const std::string& text) { return std::strtod(text.c_str(), nullptr); };
      const auto [least, most] = std::ranges::minmax(values, {}, number);
      add(expression + " >= " + least, false,
          [&, bound = number(least)](const std::string& value) { return number(value) >= bound; });
      add(expression + " <= " + most, false,
          [&, bound = number(most)](const std::string& value) { return number(value) <= bound; });
    }
    return guards;
  }

  std::vector<Features> unwanted_;
  std::map<Feature, std::set<std::string>> values_;  // at the wanted sites
};

}  // namespace

void add_guards(const Outline& before, Lesson& lesson, std::span<const Site> unwanted) {
  if (unwanted.empty()) return;
  // A slot that the pattern spells as a literal is the same everywhere.
  std::vector<Site> wanted;
  for (const Example& example : lesson.examples) {
    Site& site = wanted.emplace_back(example.slots);
    for (Slot slot = 0; slot < site.size(); ++slot) {
      site[slot] = unwanted[0][slot] == ValueId::None ? ValueId::None : site[slot];
    }
  }
  Describer describer(before, lesson.first());
  std::array<std::vector<Features>, 2> features;
  for (const std::span<const Site> sites : {std::span<const Site>(wanted), unwanted}) {
    for (const Site& site : sites) describer.meet(site);
  }
  for (const Site& site : wanted) features[0].push_back(describer.features_of(site));
  for (const Site& site : unwanted) features[1].push_back(describer.features_of(site));

  const Chooser chooser(features[0], std::move(features[1]));
  std::optional<std::vector<Guard>> guards = chooser.choose(Tier::Constant, Tier::Farther, 2);
  if (!guards) guards = chooser.choose(Tier::Constant, Tier::Size, 3);
  if (!guards) guards = chooser.choose(Tier::Name, Tier::Name, 2);
  for (const Guard& guard : guards.value_or(std::vector<Guard>())) {
    if (guard.feature.tier == Tier::Constant) {
      lesson.constants.insert(guard.feature.slot);
    } else {
      lesson.conditions.push_back(guard.condition);
    }
    lesson.names_used += guard.feature.tier == Tier::Name ? std::min(wanted.size(), unwanted.size()) : 0;
  }
}

}  // namespace rw::learn
