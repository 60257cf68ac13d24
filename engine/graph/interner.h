// The immutable things that a graph's nodes and values share: op names, types, attribute sets and dimension
// symbols. Each is stored once, and lives as long as the graph.
#pragma once

#include <memory>

#include "engine/graph/datum.h"
#include "engine/graph/symbols.h"
#include "engine/graph/type.h"

namespace rw {

// Before the name of an op that the format does not have built in.
constexpr std::string_view kCustomPrefix = "custom.";

class Interner {
 public:
  Interner();
  Interner(Interner&&) noexcept;
  Interner& operator=(Interner&&) noexcept;
  ~Interner();

  // Ops are spelled as a rule of the model's dialect spells them.
  OpId op(std::string_view name);
  std::optional<OpId> find_op(std::string_view name) const;
  std::string_view op_name(OpId op) const { return op_names_[op]; }
  size_t op_count() const { return op_names_.size(); }

  const Type* type(const Type& type);
  // The type, with a fresh symbol for each dynamic dimension that has none.
  const Type* with_symbols(Type type);
  bool has_vague_types() const;

  // Copies the attributes and all that they point to.
  AttributesId attributes(std::span<const Attribute> attributes);
  std::span<const Attribute> attributes(AttributesId id) const { return attribute_sets_[id]; }
  // The nested graphs that those attributes name.
  std::span<const ScopeId> scopes_in(AttributesId id) const { return scope_sets_[id]; }

  std::string_view text(std::string_view text);

  Symbols symbols;

 private:
  struct Tables;
  std::unique_ptr<Tables> tables_;
  IdVector<OpId, std::string_view> op_names_;
  IdVector<AttributesId, std::span<const Attribute>> attribute_sets_;
  IdVector<AttributesId, std::span<const ScopeId>> scope_sets_;
};

}  // namespace rw
