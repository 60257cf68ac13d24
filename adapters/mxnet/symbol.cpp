#include "adapters/mxnet/symbol.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "adapters/adapter.h"
#include "dsl/text.h"

namespace rw::mxnet {

const std::string* find_text(const Texts& texts, std::string_view name) {
  const auto found = std::ranges::find(texts, name, &Texts::value_type::first);
  return found == texts.end() ? nullptr : &found->second;
}

void set_text(Texts& texts, std::string_view name, std::string text) {
  const auto found = std::ranges::find(texts, name, &Texts::value_type::first);
  (found == texts.end() ? texts.emplace_back(name, "") : *found).second = std::move(text);
}

const std::string* SymbolNode::find(std::string_view attribute) const {
  const std::string* found = find_text(attributes, attribute);
  return found != nullptr || !parameters ? found : find_text(*parameters, attribute);
}

std::vector<uint32_t> post_order(const Symbol& symbol, std::span<const uint32_t> roots) {
  enum State : uint8_t { kWaiting, kEntered, kPlaced };
  std::vector<State> states(symbol.nodes.size());
  std::vector<std::pair<uint32_t, size_t>> path;  // each node with the number of its edges that were followed
  std::vector<uint32_t> order;
  const auto enter = [&](uint32_t id) {
    if (states[id] == kEntered) throw FormatError(fmt::format("{} depends on itself", describe(symbol.nodes[id])));
    if (states[id] == kPlaced) return;
    states[id] = kEntered;
    path.emplace_back(id, 0);
  };
  for (const uint32_t root : roots) {
    for (enter(root); !path.empty();) {
      const uint32_t id = path.back().first;
      const SymbolNode& node = symbol.nodes[id];
      const size_t edge = path.back().second++;
      if (edge < node.inputs.size()) {
        enter(node.inputs[edge].node);
      } else if (edge - node.inputs.size() < node.control_deps.size()) {
        enter(node.control_deps[edge - node.inputs.size()]);
      } else {
        states[id] = kPlaced;
        order.push_back(id);
        path.pop_back();
      }
    }
  }
  return order;
}

std::vector<uint32_t> needed_nodes(const Symbol& symbol) {
  std::vector<uint32_t> roots;
  for (const Entry& head : symbol.heads) roots.push_back(head.node);
  return post_order(symbol, roots);
}

std::vector<uint32_t> needed_variables(const Symbol& symbol) {
  std::vector<uint32_t> variables = needed_nodes(symbol);
  std::erase_if(variables, [&](uint32_t id) { return !symbol.nodes[id].is_variable(); });
  return variables;
}

std::string describe(const SymbolNode& node) {
  return fmt::format("{} {}", node.is_variable() ? "the variable" : printable(node.op), quote(node.name));
}

}  // namespace rw::mxnet
