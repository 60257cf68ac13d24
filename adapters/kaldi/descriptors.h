// Spells what a node reads. Kaldi takes only some nestings of descriptors, and none that leads back to itself, so
// some values have to be held by a node of their own.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include "adapters/kaldi/source.h"

namespace rw::kaldi {

// The value that an identity only gives another name.
ValueId behind_identities(const Graph& graph, ValueId value);

class Descriptors {
 public:
  // `name_of` gives the name of the node that makes or holds a value.
  using NameOf = std::function<std::string(ValueId, bool is_held)>;
  Descriptors(const Graph& graph, NameOf name_of) : graph_(graph), name_of_(std::move(name_of)) {}

  std::string text(ValueId value) { return spelling(value, 0).text; }
  // For a dim-range-node, which can only read an input or a component.
  std::string node(ValueId value);
  // A value that has come to need a holder, or None; and what that holder reads.
  ValueId take_held();
  std::string text_of_held(ValueId value);

 private:
  // Kaldi moves each Append to the outside. This is one of its arguments then.
  struct Block {
    int64_t width;
    std::vector<std::pair<int64_t, float>> scales;  // of the nodes that it reads
  };
  struct Spelling {
    std::string text;
    std::vector<Block> blocks;
    uint8_t traits = 0;
    int height = 0;
  };

  bool is_descriptor(ValueId value) const;
  Spelling of_node(ValueId value, bool is_held) const;
  Spelling hold(ValueId value);
  Spelling spelling(ValueId value, int depth);
  Spelling of_call(NodeId node, int depth);
  void align(std::span<const ValueId> values, std::span<Spelling> operands);

  const Graph& graph_;
  NameOf name_of_;
  absl::node_hash_map<ValueId, std::optional<Spelling>> shared_;  // nothing while it is being spelled
  absl::flat_hash_set<ValueId> held_;
  std::vector<ValueId> newly_held_;
};

}  // namespace rw::kaldi
