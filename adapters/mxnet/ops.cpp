#include "adapters/mxnet/ops.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <deque>

#include "adapters/mxnet/op_table.h"

namespace rw::mxnet {
namespace {

// An empty last part is left out.
std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

struct Table {
  Table() {
    for (const std::string_view line : split(kOpTable.substr(1), '\n')) add(split(line, '|'));
  }

  void add(const std::vector<std::string_view>& fields) {
    OpInfo& op = ops.emplace_back();
    op.name = fields[0].substr(0, fields[0].find(' '));
    for (const std::string_view name : split(fields[0], ' ')) by_name[name] = &op;
    for (const std::string_view operand : split(fields[1], ' ')) {
      op.operands.push_back({operand.substr(operand.starts_with('&') ? 1 : 0), operand.starts_with('&')});
    }
    const std::vector<std::string_view> counts = split(fields[2], ' ');
    op.results = {std::stoul(std::string(counts[0])), std::stoul(std::string(counts[1]))};
    op.has_varying_results = counts[2] == "1";
    op.suffixes = split(fields[3], ' ');
    for (const std::string_view entry : split(fields.size() > 4 ? fields[4] : "", ';')) {
      const size_t colon = entry.find(':');
      AttributeInfo& attribute =
          op.attributes.emplace_back(AttributeInfo{entry.substr(0, colon), static_cast<TextKind>(entry[colon + 1])});
      if (entry.size() == colon + 2) continue;
      const Datum value = parse_attribute(attribute.kind, entry.substr(colon + 3), arena).value_or(Datum::none());
      attribute.default_text = attribute_text(attribute.kind, value);
    }
  }

  Arena arena;
  std::deque<OpInfo> ops;
  absl::flat_hash_map<std::string_view, const OpInfo*> by_name;
};

}  // namespace

bool OperandInfo::is_learned() const {
  return is_auxiliary || name == "weight" || name == "bias" || name == "gamma" || name == "beta" ||
         name == "parameters";
}

const AttributeInfo* OpInfo::find(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &AttributeInfo::name);
  return found == attributes.end() ? nullptr : &*found;
}

bool OpInfo::is_hint(std::string_view attribute) const {
  return attribute == "workspace" || attribute.starts_with("cudnn_") ||
         (attribute == "momentum" && std::ranges::any_of(operands, &OperandInfo::is_auxiliary));
}

const OpInfo* find_op(std::string_view name) {
  static const Table kTable;
  const auto found = kTable.by_name.find(name);
  return found == kTable.by_name.end() ? nullptr : found->second;
}

OperandInfo operand_info(const Graph& graph, UseId use) {
  const NodeId user = graph[use].user;
  const OpInfo* op = find_op(graph.op_name(user));
  const size_t position = index_of(use) - index_of(graph[user].operands.first);
  return op != nullptr && position < op->operands.size() ? op->operands[position] : OperandInfo();
}

std::optional<ResultCounts> result_counts(const OpInfo* op, std::span<const Attribute> attributes) {
  if (op == nullptr) return std::nullopt;
  if (!op->has_varying_results) return op->results;
  const auto get = [&](std::string_view name) {
    const Datum* found = find_attribute(attributes, name);
    return found == nullptr ? Datum::none() : *found;
  };
  const auto is = [&](std::string_view name, std::string_view text) {
    return get(name).is(Datum::Kind::String) && get(name).text() == text;
  };
  const auto all = [](size_t count) { return ResultCounts{count, count}; };
  for (const Datum& count : {get("num_outputs"), get("sections")}) {
    if (count.is(Datum::Kind::Int) && count.integer > 0) return all(count.integer);
  }
  if (get("indices").is(Datum::Kind::List) && get("indices").size > 0) return all(get("indices").size);
  if (get("output_mean_var").is_true() || get("output_score").is_true()) return all(op->suffixes.size());
  if (op->name == "RNN" && get("state_outputs").is_true()) return all(is("mode", "lstm") ? 3 : 2);
  if (op->name == "LeakyReLU" && is("act_type", "rrelu")) return all(2);
  if (op->name == "topk") return is("ret_typ", "both") ? all(2) : ResultCounts{1, is("ret_typ", "value") ? 2U : 1U};
  return op->suffixes.size() > 1 ? std::optional(op->results) : std::nullopt;
}

size_t total_results(const Graph& graph, NodeId node) {
  const std::optional<ResultCounts> known = result_counts(find_op(graph.op_name(node)), graph.attributes(node));
  return std::max(known.value_or(ResultCounts()).total, graph[node].results.size());
}

std::string result_suffix(const OpInfo* op, size_t index, size_t total) {
  if (op != nullptr && index < op->suffixes.size()) return std::string(op->suffixes[index]);
  return total == 1 ? "output" : fmt::format("output{}", index);
}

}  // namespace rw::mxnet
