#include "author/check/fingerprint.h"

#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>

namespace rw::author {
namespace {

template <typename... Parts>
void mix(uint64_t& hash, const Parts&... parts) {
  hash = absl::Hash<std::tuple<uint64_t, Parts...>>()({hash, parts...});
}

class Hasher {
 public:
  Hasher(const Plan& plan, std::span<const Datum> bindings) : bindings_(bindings), locals_(plan.frame_size) {}

  uint64_t take() { return std::exchange(hash_, 0); }

  void add(const Step& step) {
    mix(hash_, step.kind, step.optional, step.any_result, step.member, step.low, step.high, step.jump, step.callee);
    for (const Op* op : step.ops) mix(hash_, op);
    for (const std::string_view name : step.names) mix(hash_, name);
    if (step.code != nullptr) add(*step.code);
    if (step.let != nullptr) {
      add(step.let->value);
      add(step.let->target);
    }
    for (const Slot slot : {step.in, step.out, step.other}) add_slot(slot);
    for (const LoopVariable& variable : step.loop) {
      for (const Slot slot : {variable.item, variable.list, variable.collected}) add_slot(slot);
    }
    for (Slot i = 1; step.callee != nullptr && i < step.callee->parameter_count; ++i) add_slot(step.out + i);
  }

 private:
  void add(const Code& code) {
    mix(hash_, code.kind, code.op, code.member, code.negated, code.name, code.function, code.def, code.args.size());
    if (code.is(Code::Kind::Constant)) add(code.constant);
    add_slot(code.slot);
    for (const Code& argument : code.args) add(argument);
    if (code.plan == nullptr) return;
    for (const Step& step : code.plan->steps) add(step);
  }

  void add(const Datum& datum) {
    mix(hash_, datum.kind);
    if (datum.is(Datum::Kind::List)) {
      for (const Datum& item : datum.list()) add(item);
      mix(hash_, datum.size);
    } else if (datum.is(Datum::Kind::Attributes)) {
      for (const Attribute& attribute : datum.attributes()) {
        mix(hash_, attribute.name);
        add(attribute.value);
      }
    } else if (datum.is(Datum::Kind::String) || datum.is_unknown()) {
      mix(hash_, datum.text());
    } else {
      mix(hash_, datum.integer);
    }
  }

  // A variable that the match did not bind is known by what came before its first mention.
  void add_slot(Slot slot) {
    if (slot == kNoSlot) return;
    if (slot < bindings_.size() && !bindings_[slot].is(Datum::Kind::Unbound)) return add(bindings_[slot]);
    if (slot >= locals_.size()) locals_.resize(slot + 1);
    if (locals_[slot] == 0) locals_[slot] = hash_ | 1U;
    mix(hash_, locals_[slot]);
  }

  std::span<const Datum> bindings_;
  absl::InlinedVector<uint64_t, 32> locals_;
  uint64_t hash_ = 0;
};

}  // namespace

std::vector<uint64_t> condition_fingerprints(const Plan& plan, std::span<const Datum> bindings) {
  std::vector<uint64_t> hashes;
  Hasher hasher(plan, bindings);
  for (const Step& step : plan.steps) {
    if (step.kind != Step::Kind::Check && step.kind != Step::Kind::Let) continue;
    hasher.add(step);
    const uint64_t hash = hasher.take();
    if (step.kind == Step::Kind::Check) hashes.push_back(hash);
  }
  return hashes;
}

uint64_t fingerprint(const Plan& plan) {
  Hasher hasher(plan, {});
  for (const Step& step : plan.steps) hasher.add(step);
  return hasher.take();
}

uint64_t fingerprint(const Graph& graph) {
  constexpr size_t kMostBytes = 1 << 20;
  absl::flat_hash_map<ValueId, uint64_t> hashes;
  const auto hash_of = [&](ValueId value) {
    if (const auto known = hashes.find(value); known != hashes.end()) return known->second;
    uint64_t hash = 0;
    if (value != ValueId::None && graph[value].is_constant() && graph.constant(value).byte_size() <= kMostBytes) {
      mix(hash, graph[value].type, graph.constant(value).bytes().view);
    } else {
      mix(hash, value);
    }
    return hash;
  };
  uint64_t whole = graph.op_count();
  for (const NodeId id : graph.nodes({})) {
    const Node& node = graph[id];
    uint64_t hash = 0;
    mix(hash, node.op, node.attributes, node.role == Node::Role::Input ? graph.node_name(id) : "");
    for (const UseId use : node.operands) mix(hash, hash_of(graph[use].value));
    for (const ValueId result : node.results) {
      mix(hash, graph[result].type);
      hashes[result] = hash;
    }
    if (node.results.empty()) whole += hash;
  }
  return whole;
}

}  // namespace rw::author
