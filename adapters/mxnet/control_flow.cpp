#include "adapters/mxnet/control_flow.h"

#include <fmt/ranges.h>

#include "adapters/adapter.h"
#include "adapters/mxnet/attributes.h"

namespace rw::mxnet {
namespace {

using Places = std::vector<uint32_t>;

// `then_branch` has `then_input_locs`.
std::string inputs_attribute(std::string_view body) {
  return fmt::format("{}_input_locs", body.substr(0, body.find('_')));
}

[[noreturn]] void misfit(const SymbolNode& node, std::string_view what) {
  throw FormatError(fmt::format("{}: {} not fit its inputs and subgraphs", describe(node), what));
}

// Each lies below `end`.
Places places(const SymbolNode& node, std::string_view attribute, size_t end) {
  Arena arena;
  const std::string* text = node.find(attribute);
  const auto list = text == nullptr ? std::nullopt : parse_attribute(TextKind::Ints, *text, arena);
  const auto fits = [&](const Datum& item) { return item.is_number() && static_cast<size_t>(item.integer) < end; };
  if (!list || list->is_none() || !std::ranges::all_of(list->list(), fits)) {
    misfit(node, fmt::format("`{}` does", attribute));
  }
  Places found;
  for (const Datum& item : list->list()) found.push_back(item.integer);
  return found;
}

Wiring read_foreach(const SymbolNode& node) {
  const size_t count = needed_variables(node.subgraphs[0]).size();
  Wiring wiring{.bodies = {std::vector<Wiring::Variable>(count)}};
  Places all = places(node, "in_data_locs", count);
  wiring.data_count = all.size();
  append(all, places(node, "in_state_locs", count));
  while (wiring.operands.size() < all.size()) wiring.operands.push_back(wiring.operands.size());
  append(all, places(node, "remain_locs", count));
  for (uint32_t i = 0; i < all.size(); ++i) {
    wiring.bodies[0][all[i]] = {i, i < wiring.operands.size() ? i : Wiring::kCaptured};
  }
  std::ranges::sort(all);
  if (all.size() != count || count != node.inputs.size() || std::ranges::adjacent_find(all) != all.end()) {
    misfit(node, "its `_locs` do");
  }
  return wiring;
}

}  // namespace

std::span<const std::string_view> body_names(std::string_view op) {
  static constexpr std::array<std::string_view, 1> kForeach = {"body"};
  static constexpr std::array<std::string_view, 2> kWhile = {"cond", "func"};
  static constexpr std::array<std::string_view, 3> kCond = {"cond", "then_branch", "else_branch"};
  if (op == "_foreach") return kForeach;
  if (op == "_while_loop") return kWhile;
  return op == "_cond" ? kCond : std::span<const std::string_view>();
}

bool is_wiring(std::string_view attribute) { return attribute.ends_with("_locs") || attribute == "num_args"; }

Wiring read_wiring(const SymbolNode& node) {
  const std::span<const std::string_view> names = body_names(node.op);
  if (node.subgraphs.size() != names.size()) {
    throw FormatError(fmt::format("{} needs {} subgraphs", describe(node), names.size()));
  }
  if (node.op == "_foreach") return read_foreach(node);
  Wiring wiring;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string attribute = inputs_attribute(names[i]);
    std::vector<Wiring::Variable>& body = wiring.bodies.emplace_back();
    for (const uint32_t input : places(node, attribute, node.inputs.size())) body.push_back({input});
    if (body.size() != needed_variables(node.subgraphs[i]).size()) misfit(node, fmt::format("`{}` does", attribute));
  }
  if (node.op == "_cond") return wiring;
  // The condition reads a loop variable where it reads the same input as `func`.
  Places operand_of_input(node.inputs.size(), Wiring::kCaptured);
  for (const uint32_t place : places(node, "func_var_locs", wiring.bodies[1].size())) {
    Wiring::Variable& variable = wiring.bodies[1][place];
    variable.operand = operand_of_input[variable.input] = wiring.operands.size();
    wiring.operands.push_back(variable.input);
  }
  for (Wiring::Variable& variable : wiring.bodies[0]) variable.operand = operand_of_input[variable.input];
  return wiring;
}

void write_wiring(const Wiring& wiring, SymbolNode& node) {
  const auto set = [&](std::string_view attribute, std::span<const uint32_t> list) {
    set_text(node.attributes, attribute, fmt::format("[{}]", fmt::join(list, ", ")));
  };
  set_text(node.attributes, "num_args", std::to_string(node.inputs.size() + wiring.bodies.size()));

  // Where the last graph has each operand, or for a `_foreach` each input.
  const bool is_foreach = node.op == "_foreach";
  const size_t carried = wiring.operands.size();
  Places positions(is_foreach ? node.inputs.size() : carried, Wiring::kCaptured);
  for (uint32_t i = 0; i < wiring.bodies.back().size(); ++i) {
    const Wiring::Variable& variable = wiring.bodies.back()[i];
    if (is_foreach || variable.operand != Wiring::kCaptured) {
      positions[is_foreach ? variable.input : variable.operand] = i;
    }
  }
  if (const auto unread = std::ranges::find(positions, Wiring::kCaptured); unread != positions.end()) {
    throw FormatError(fmt::format("the body of {} does not read its input {}, and MXNet needs it to read all",
                                  describe(node), unread - positions.begin()));
  }
  if (is_foreach) {
    const size_t data = std::min(wiring.data_count, carried);
    set("in_data_locs", std::span(positions).first(data));
    set("in_state_locs", std::span(positions).subspan(data, carried - data));
    set("remain_locs", std::span(positions).subspan(carried));
    return;
  }
  if (node.op == "_while_loop") set("func_var_locs", positions);
  for (size_t i = 0; i < wiring.bodies.size(); ++i) {
    Places inputs;
    for (const Wiring::Variable& variable : wiring.bodies[i]) inputs.push_back(variable.input);
    set(inputs_attribute(body_names(node.op)[i]), inputs);
  }
}

}  // namespace rw::mxnet
