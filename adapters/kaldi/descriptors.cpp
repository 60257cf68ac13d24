#include "adapters/kaldi/descriptors.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/ranges.h>

#include "dsl/limits.h"
#include "dsl/text.h"
#include "engine/tensor/elements.h"
#include "engine/text/notation.h"

namespace rw::kaldi {
namespace {

// What a descriptor has in it.
enum Content : uint8_t { kSum = 1, kOptional = 2, kSwitch = 4, kConst = 8, kNonzeroConst = 16 };

struct Nesting {
  uint8_t adds;
  uint8_t forbids;
};

Nesting nesting_of(std::string_view op) {
  if (op == "Append") return {0, 0};
  if (op == "Sum") return {kSum, 0};
  if (op == "Const") return {kConst, 0};
  if (op == "IfDefined" || op == "Failover") return {kOptional, kNonzeroConst};
  if (op == "Switch") return {kSwitch, kSum | kOptional | kConst};
  if (op == "Scale") return {0, kOptional | kSwitch | kConst};
  return {0, kConst};
}

double number_in(const Graph& graph, NodeId node, ValueId operand) {
  if (!graph[operand].is_constant() || graph.constant(operand).size() != 1) {
    throw FormatError(fmt::format("{} needs a constant number", describe(graph, node)));
  }
  return elements<double>(graph.constant(operand))[0];
}

}  // namespace

ValueId behind_identities(const Graph& graph, ValueId value) {
  while (graph[value].producer != NodeId::None && graph.op_name(graph[value].producer) == "Identity") {
    value = graph.operand(graph[value].producer, 0);
  }
  if (graph[value].producer == NodeId::None) {
    throw FormatError(
        fmt::format("{} is a constant, which Kaldi only has as a component's weights", quote(graph[value].name)));
  }
  return value;
}

bool Descriptors::is_descriptor(ValueId value) const {
  return !descriptor_arguments(graph_.op_name(graph_[value].producer)).empty();
}

Descriptors::Spelling Descriptors::of_node(ValueId value, bool is_held) const {
  const int64_t key = is_held ? ~int64_t{index_of(value)} : index_of(value);
  return {name_of_(value, is_held), {{width_of(graph_, value), {{key, 1.0F}}}}};
}

Descriptors::Spelling Descriptors::hold(ValueId value) {
  value = behind_identities(graph_, value);
  if (held_.insert(value).second) newly_held_.push_back(value);
  return of_node(value, true);
}

ValueId Descriptors::take_held() {
  if (newly_held_.empty()) return ValueId::None;
  const ValueId value = newly_held_.back();
  newly_held_.pop_back();
  return value;
}

std::string Descriptors::text_of_held(ValueId value) {
  return is_descriptor(value) ? of_call(graph_[value].producer, 0).text : name_of_(value, false);
}

std::string Descriptors::node(ValueId value) {
  value = behind_identities(graph_, value);
  const bool needs_holder = is_descriptor(value) || graph_.op_name(graph_[value].producer) == "DimRange";
  return needs_holder ? hold(value).text : name_of_(value, false);
}

Descriptors::Spelling Descriptors::spelling(ValueId value, int depth) {
  // Each reader repeats a shared descriptor, which could double the text at each step.
  constexpr size_t kLongestShared = 4096;
  const ValueId named = std::exchange(value, behind_identities(graph_, value));
  if (!is_descriptor(value)) return of_node(value, false);
  if (held_.contains(value) || depth >= limits::kNesting) return hold(value);
  if (graph_[value].use_count == 1 && named == value) return of_call(graph_[value].producer, depth);
  const auto [known, is_new] = shared_.try_emplace(value);
  std::optional<Spelling>& shared = known->second;
  if (is_new) shared = of_call(graph_[value].producer, depth);
  const bool fits = shared && shared->text.size() <= kLongestShared && depth + shared->height <= limits::kNesting;
  return fits && !held_.contains(value) ? *shared : hold(value);
}

// Operands that are combined block by block must have the same blocks, and in each read a node with only one scale.
void Descriptors::align(std::span<const ValueId> values, std::span<Spelling> operands) {
  const auto hold_those = [&](auto is_guilty) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (is_guilty(operands[i].blocks)) operands[i] = hold(values[i]);
    }
  };
  const auto is_aligned = [&](const Spelling& operand) {
    return std::ranges::equal(operand.blocks, operands[0].blocks, {}, &Block::width, &Block::width);
  };
  if (!std::ranges::all_of(operands, is_aligned)) hold_those([](const auto& blocks) { return blocks.size() > 1; });
  absl::flat_hash_map<std::pair<size_t, int64_t>, float> scales;
  bool clashes = false;
  for (const Spelling& operand : operands) {
    for (size_t i = 0; i < operand.blocks.size(); ++i) {
      for (const auto& [node, scale] : operand.blocks[i].scales) {
        clashes = clashes || scales.try_emplace({i, node}, scale).first->second != scale;
      }
    }
  }
  if (!clashes) return;
  hold_those([](const auto& blocks) {
    return blocks.size() > 1 ||
           std::ranges::any_of(blocks[0].scales, [](const auto& read) { return read.second != 1; });
  });
}

Descriptors::Spelling Descriptors::of_call(NodeId node, int depth) {
  const std::string_view op = graph_.op_name(node);
  std::string form(descriptor_arguments(op));
  std::erase(form, 't');
  const Nesting nesting = nesting_of(op);
  std::vector<ValueId> values;
  std::vector<Spelling> operands;
  std::vector<std::string> numbers;
  float factor = 1;
  for (size_t i = 0; i < graph_[node].operands.size(); ++i) {
    const ValueId value = graph_.operand(node, i);
    const char kind = form[std::min(i, form.size() - 1)];
    if (kind == 'f') {
      factor = static_cast<float>(number_in(graph_, node, value));
      numbers.push_back(fmt::format("{}", factor));
    } else if (kind == 'i' || kind == '?') {
      numbers.push_back(std::to_string(static_cast<int64_t>(number_in(graph_, node, value))));
    } else {
      values.push_back(value);
      if ((operands.emplace_back(spelling(value, depth + 1)).traits & nesting.forbids) != 0) {
        operands.back() = hold(value);
      }
    }
  }
  if (op != "Append") align(values, operands);

  const int64_t width = width_of(graph_, graph_[node].results.first);
  Spelling whole{.traits = nesting.adds};
  if (op == "Const") {
    whole.blocks = {{width}};
    whole.traits |= factor == 0 ? 0 : kNonzeroConst;
  }
  std::vector<std::string> arguments;
  for (Spelling& operand : operands) {
    const size_t first = op == "Append" ? whole.blocks.size() : 0;
    whole.blocks.resize(first + operand.blocks.size());
    for (size_t i = 0; i < operand.blocks.size(); ++i) {
      whole.blocks[first + i].width = operand.blocks[i].width;
      for (const auto& [read, scale] : operand.blocks[i].scales) {
        whole.blocks[first + i].scales.emplace_back(read, scale * factor);
      }
    }
    whole.traits |= operand.traits;
    whole.height = std::max(whole.height, operand.height);
    arguments.push_back(std::move(operand.text));
  }
  int64_t total = 0;
  for (const Block& block : whole.blocks) total = total < 0 || block.width < 0 ? kAnyExtent : total + block.width;
  if (total >= 0 && width >= 0 && total != width) {
    throw FormatError(fmt::format("{} has {} columns, but its loop needs {}", describe(graph_, node), total, width));
  }
  if (op == "ReplaceIndex") arguments.emplace_back(find_attribute(graph_.attributes(node), "index")->text());
  arguments.insert(op == "Scale" ? arguments.begin() : arguments.end(), numbers.begin(), numbers.end());
  whole.text = fmt::format("{}({})", op, fmt::join(arguments, ", "));
  ++whole.height;
  return whole;
}

}  // namespace rw::kaldi
