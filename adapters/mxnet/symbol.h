// A symbol file as plain data, and its JSON text.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rw::mxnet {

struct Symbol;

// Names and texts, in order.
using Texts = std::vector<std::pair<std::string, std::string>>;
const std::string* find_text(const Texts& texts, std::string_view name);
void set_text(Texts& texts, std::string_view name, std::string text);

// One result of a node. The version counts the writes to a variable.
struct Entry {
  uint32_t node = 0;
  uint32_t index = 0;
  uint32_t version = 0;
};

struct SymbolNode {
  std::string op;
  std::string name;
  std::vector<Entry> inputs;
  std::optional<Texts> parameters;  // `param`, before 0.9
  Texts attributes;
  std::vector<uint32_t> control_deps;
  std::vector<Symbol> subgraphs;
  Texts others;               // keys that mean nothing to us, with their JSON
  uint32_t result_count = 0;  // hidden ones included; 0 if the file does not say

  bool is_variable() const { return op == "null"; }
  // The loader merges both sets.
  const std::string* find(std::string_view attribute) const;
};

struct Symbol {
  std::vector<SymbolNode> nodes;
  std::vector<Entry> heads;
  Texts others;
};

// What tells the files of different versions apart.
struct Style {
  int64_t version = 800;  // major * 10000 + minor * 100 + patch
  std::string_view attribute_key;
  bool has_parameters = false;
  bool has_entry_versions = false;
  bool has_result_counts = false;
  bool has_numpy_shapes = false;  // an unknown dimension is -1 and not 0, and there are scalars

  bool operator==(const Style&) const = default;
};

// Every entry and control dependency of the result names a node. Throws FormatError.
Symbol parse_symbol(std::string_view text, Style& style);
// In MXNet's own layout.
std::string symbol_text(const Symbol& symbol, const Style& style);

// The nodes that the roots need, each after its inputs. Throws FormatError for a cycle.
std::vector<uint32_t> post_order(const Symbol& symbol, std::span<const uint32_t> roots);
// Those that the heads need. MXNet numbers a graph's inputs in this order.
std::vector<uint32_t> needed_nodes(const Symbol& symbol);
std::vector<uint32_t> needed_variables(const Symbol& symbol);

// `Convolution "conv1"`
std::string describe(const SymbolNode& node);

}  // namespace rw::mxnet
