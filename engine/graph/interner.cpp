#include "engine/graph/interner.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_set.h>
#include <absl/hash/hash.h>
#include <deque>

#include <algorithm>

namespace rw {
namespace {

using Kind = Datum::Kind;

struct TypeHash {
  size_t operator()(const Type& type) const {
    const Quantization* quantization = type.quantization.get();
    return absl::HashOf(type.dtype, type.ranked, type.shape,
                        quantization == nullptr ? absl::Span<const float>() : quantization->scale,
                        quantization == nullptr ? 0 : quantization->opaque);
  }
};

void append_bytes(std::string& key, const auto& object) {
  key.append(reinterpret_cast<const char*>(&object), sizeof(object));
}

// Appends bytes that only an identical datum gives.
void append_key(std::string& key, const Datum& datum) {
  append_bytes(key, std::array<uint32_t, 2>{
                        static_cast<uint32_t>(datum.kind) << 16U | datum.encoding << 8U | datum.flags, datum.size});
  switch (datum.kind) {
    case Kind::String:
    case Kind::Unknown: key += datum.text(); break;
    case Kind::Tensor:
      append_bytes(key, datum.tensor->dtype);
      append_bytes(key, datum.tensor->weak);
      append_bytes(key, reinterpret_cast<uintptr_t>(datum.tensor->quantization.get()));
      key += shape_text(datum.tensor->shape);
      append_key(key, Datum::of(datum.tensor->bytes().view));
      break;
    case Kind::List:
      for (const Datum& item : datum.list()) append_key(key, item);
      break;
    case Kind::Attributes:
      for (const Attribute& attribute : datum.attributes()) {
        append_key(key, Datum::of(attribute.name));
        append_key(key, attribute.value);
      }
      break;
    default: append_bytes(key, datum.integer);
  }
}

}  // namespace

struct Interner::Tables {
  // Copies what the datum points to, and notes the scopes in it.
  Datum stored(Datum datum, std::vector<ScopeId>& scopes) {
    datum.axis_rank = 0;  // nodes of other ranks share the copy
    if (datum.is(Kind::Scope)) scopes.push_back(datum.scope());
    if (datum.is(Kind::String) || datum.is_unknown()) datum.chars = arena.text(datum.text()).data();
    if (datum.is(Kind::Tensor)) datum.tensor = &tensors.emplace_back(*datum.tensor);
    if (datum.is(Kind::List)) {
      datum.items = arena.list_of(datum.list(), [&](const Datum& item) { return stored(item, scopes); }).items;
    }
    if (datum.is(Kind::Attributes)) {
      const std::span<Attribute> entries = arena.array<Attribute>(datum.size);
      for (size_t i = 0; i < entries.size(); ++i) {
        entries[i] = {arena.text(datum.entries[i].name), stored(datum.entries[i].value, scopes)};
      }
      datum.entries = entries.data();
    }
    return datum;
  }

  Arena arena;
  absl::flat_hash_map<std::string_view, OpId> ops;
  std::array<OpId, 256> recent_ops{};
  absl::node_hash_set<Type, TypeHash> types;
  const Type* last_type = nullptr;  // neighbours often have one type
  absl::flat_hash_map<std::string_view, AttributesId> attribute_sets;
  std::string key;
  std::deque<Tensor> tensors;
};

Interner::Interner() : tables_(std::make_unique<Tables>()) {
  op("Input");
  op("Output");
  attribute_sets_.add({});
  scope_sets_.add({});
}
Interner::Interner(Interner&&) noexcept = default;
Interner& Interner::operator=(Interner&&) noexcept = default;
Interner::~Interner() = default;

std::optional<OpId> Interner::find_op(std::string_view name) const {
  const auto found = tables_->ops.find(name);
  return found == tables_->ops.end() ? std::nullopt : std::optional(found->second);
}

OpId Interner::op(std::string_view name) {
  // A reader asks for each node, and a model has few kinds.
  OpId& recent = tables_->recent_ops[name.empty() ? 0 : (name.size() * 31 + name[0] * 5 + name.back()) % 256];
  if (index_of(recent) < op_names_.size() && op_names_[recent] == name) return recent;
  if (const std::optional<OpId> known = find_op(name)) return recent = *known;
  const OpId id = op_names_.add(text(name));
  return tables_->ops[op_names_[id]] = id;
}

const Type* Interner::type(const Type& type) {
  if (tables_->last_type == nullptr || !(*tables_->last_type == type)) {
    tables_->last_type = &*tables_->types.insert(type).first;
  }
  return tables_->last_type;
}

const Type* Interner::with_symbols(Type type) {
  for (int64_t& dimension : type.shape) dimension = dimension == kAnyExtent ? symbols.fresh() : dimension;
  return this->type(type);
}

bool Interner::has_vague_types() const { return std::ranges::any_of(tables_->types, &Type::is_vague); }

AttributesId Interner::attributes(std::span<const Attribute> attributes) {
  if (attributes.empty()) return AttributesId::Empty;
  std::string& key = tables_->key;
  key.clear();
  append_key(key, Datum::of(attributes));
  if (const auto found = tables_->attribute_sets.find(key); found != tables_->attribute_sets.end()) {
    return found->second;
  }
  std::vector<ScopeId> scopes;
  const AttributesId id = attribute_sets_.add(tables_->stored(Datum::of(attributes), scopes).attributes());
  scope_sets_.add(tables_->arena.copy<ScopeId>(scopes));
  return tables_->attribute_sets[text(key)] = id;
}

std::string_view Interner::text(std::string_view text) { return tables_->arena.text(text); }

}  // namespace rw
