// Loops and branches. In the file a subgraph captures nothing: attributes tie its variables to the node's inputs. In
// the graph, only the values that a loop carries are operands, and a body captures the rest.
#pragma once

#include "adapters/mxnet/symbol.h"

namespace rw::mxnet {

// How many of the operands of a `_foreach` it steps through. The file has no such attribute.
constexpr std::string_view kDataCount = "num_data";

struct Wiring {
  static constexpr uint32_t kCaptured = UINT32_MAX;
  struct Variable {
    uint32_t input = 0;            // of the node
    uint32_t operand = kCaptured;  // the loop's operand that it stands for
  };

  std::vector<uint32_t> operands;             // the node's input for each
  std::vector<std::vector<Variable>> bodies;  // each in the order of `needed_variables`
  size_t data_count = 0;
};

// The attributes that hold the op's graphs; none unless it is a loop or a branch.
std::span<const std::string_view> body_names(std::string_view op);
// Whether a loop or a branch has this attribute only in the file.
bool is_wiring(std::string_view attribute);

// Throws FormatError.
Wiring read_wiring(const SymbolNode& node);
// The node must have its inputs. Those of a `_foreach` start with its operands.
void write_wiring(const Wiring& wiring, SymbolNode& node);

}  // namespace rw::mxnet
