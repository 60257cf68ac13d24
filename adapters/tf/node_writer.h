// Writes the nodes of the main graph, or of one function. An old one is copied, but for what the graph decides.
#pragma once

#include "adapters/tf/frames.h"
#include "adapters/tf/naming.h"

namespace rw::tf {

using FunctionNames = IdVector<ScopeId, std::string>;

class NodeWriter {
 public:
  NodeWriter(const Source& source, const Graph& graph, ScopeId scope, std::vector<ValueId> constants,
             const FunctionNames& functions);

  void write(Message& body, uint32_t number);
  // As another node's input names it.
  std::string reference(ValueId value) const;
  // Throws FormatError if it is not known.
  int64_t code(ValueId value) const;
  // The name that a node of the input has now; empty if it is gone.
  std::string_view heir_of(std::string_view old) const;
  const Signature* signature_of(NodeId node) const;
  const Naming& names() const { return names_; }

 private:
  using Attributes = std::map<std::string_view, Message>;

  const StoredValue& stored(ValueId value) const;
  int64_t known_code(ValueId value) const;
  bool holds_constant(NodeId node) const;
  Message finished(Message& node, std::string_view old, const Attributes& changed, bool is_retyped) const;
  Message constant(ValueId value, std::string_view name, std::span<const NodeId> awaited) const;
  Message placeholder(NodeId input) const;
  Message shim(const Naming::Shim& shim) const;
  Message node(NodeId id, std::span<const std::string> inputs) const;
  Message attribute(NodeId id, const Attribute& attribute) const;
  void add_types(NodeId id, const Signature& signature, Attributes& attributes) const;

  const Source& source_;
  const Graph& graph_;
  ScopeId scope_;
  const FunctionNames& functions_;
  std::vector<ValueId> constants_;
  Naming names_;
  Frames frames_;
  mutable absl::flat_hash_map<std::string_view, std::string_view> heirs_;
};

}  // namespace rw::tf
