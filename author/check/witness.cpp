#include "author/check/witness.h"

#include "dsl/limits.h"
#include "engine/eval/operators.h"
#include "engine/rewrite/inference.h"
#include "engine/tensor/elements.h"
#include "engine/tensor/layout.h"

namespace rw::author {
namespace {

using Element = AttributeType::Element;

constexpr int64_t kExtent = 2;  // of every free dimension, so that most ops fit together

// Throws Undefined where the sketch is no graph.
class Builder {
 public:
  Builder(Witness& witness, const Sketch& sketch, const Flavour* flavour)
      : graph_(witness.graph),
        evaluator_(witness.evaluator),
        sketch_(sketch),
        flavour_(flavour),
        nodes_(sketch.nodes.size()) {}

  Datum build() {
    graph_.set_opset(graph_.add_scope(Scope::Kind::Entry), evaluator_.conventions.test_opset);
    for (size_t i = 0; i < nodes_.size(); ++i) node(i);
    const int top = sketch_[sketch_.root].node;
    const Datum root = top < 0 ? Datum::of(value(sketch_.root, nullptr)) : evaluator_.handle(node(top));
    // An op of no kind uses the results, so that no rewrite has to keep the name of an output.
    std::vector<ValueId> unused;
    for (const ValueId id : graph_.value_ids()) {
      if (graph_[id].use_count == 0) unused.push_back(id);
    }
    const ValueId end = add_value(Type::open());
    const std::array<Attribute, 1> mark = {{{"?", Datum::of_bool(true)}}};
    graph_.add_node({.op = graph_.interner.op("?"),
                     .attributes = graph_.interner.attributes(mark),
                     .results = {end, 1},
                     .scope = kMain},
                    unused);
    graph_.add_boundary(Node::Role::Output, kMain, end);
    return root;
  }

 private:
  // A number that no rule is likely to name.
  int64_t odd_number(TermId id) const { return 1'234'567 + 10'007 * int64_t{sketch_.find(id)}; }

  std::optional<Datum> literal(TermId id) {
    const Term& term = sketch_[id];
    if (term.literal == nullptr) return std::nullopt;
    constexpr double kNearlyOne = 1.0005;
    const Datum exact = evaluator_.evaluate(*term.literal);
    return term.is_off ? calculate(evaluator_, Operator::Multiply, exact, Datum::of_real(kNearlyOne)) : exact;
  }

  std::optional<Datum> literal(const Term& term, Member member) {
    return term.members.contains(member) ? literal(term.members.at(member)) : std::nullopt;
  }

  // The contents of a constant, or an item of a list.
  Datum contents(TermId id) {
    if (const std::optional<Datum> pinned = literal(id)) return *pinned;
    if (!sketch_[id].items) return Datum::of_int(flavour_ == nullptr ? odd_number(id) : kExtent);
    if (++lists_ > sketch_.terms.size() * 4) throw Undefined("a list holds itself");
    return evaluator_.arena.list_of(*sketch_[id].items, [&](TermId item) { return contents(item); });
  }

  // The axes, with the first two swapped.
  Datum permutation() {
    const std::span<Datum> axes = evaluator_.arena.array<Datum>(flavour_->rank);
    for (size_t i = 0; i < axes.size(); ++i) axes[i] = Datum::of_size(i < 2 && axes.size() > 1 ? 1 - i : i);
    return Datum::of(axes);
  }

  int64_t free_dimension() {
    if (flavour_ != nullptr) return kExtent;
    return graph_.interner.with_symbols({.ranked = true, .shape = {kAnyExtent}})->shape[0];
  }

  Type demanded_type(const Term& term) {
    Type type = Type::open();
    if (const std::optional<Datum> dtype = literal(term, Member::DType); dtype && dtype->is(Datum::Kind::DType)) {
      type = *type_of(evaluator_, *dtype);
    }
    if (term.members.contains(Member::Quantized)) {
      const auto scale = static_cast<float>(literal(term, Member::Scale).value_or(Datum::of_real(0.1234)).number());
      const int64_t zero_point = literal(term, Member::ZeroPoint).value_or(Datum::of_int(37)).integer;
      type.quantization = std::make_shared<Quantization>(Quantization{{scale}, {zero_point}});
      type.scaling = Type::Scaling::Settled;
    }
    if (term.members.contains(Member::Shape) && sketch_[term.members.at(Member::Shape)].items) {
      type.ranked = true;
      for (const TermId item : *sketch_[term.members.at(Member::Shape)].items) {
        const std::optional<Datum> extent = literal(item);
        if (extent && as_int(evaluator_, *extent) < 0) throw Undefined("an extent is negative");
        type.shape.push_back(extent ? as_int(evaluator_, *extent)
                                    : dimensions_.try_emplace(sketch_.find(item), free_dimension()).first->second);
      }
    } else if (const std::optional<Datum> rank = literal(term, Member::Rank)) {
      type.ranked = true;
      type.shape.resize(std::clamp<int64_t>(as_int(evaluator_, *rank), 0, limits::kRank));
      std::ranges::generate(type.shape, [&] { return free_dimension(); });
    }
    return type;
  }

  // With the flavour in place of what is open.
  Type filled(Type type) const {
    if (flavour_ == nullptr) return type;
    if (type.dtype == DType::Unknown) type.dtype = flavour_->dtype;
    if (!type.ranked) type.shape.assign(flavour_->rank, kExtent);
    if (type.scaling != Type::Scaling::Settled && bits(type.dtype) == 8 && is_integer(type.dtype)) {
      type.quantization = std::make_shared<Quantization>(Quantization{{0.125F}, {0}});
    }
    type.ranked = true;
    type.scaling = Type::Scaling::Settled;
    return type;
  }

  ValueId add_value(const Type& type) {
    return graph_.add_value(kMain, graph_.interner.type(type),
                            graph_.interner.text(fmt::format("?{}", graph_.value_ids().size())));
  }

  ValueId add_constant(TermId id, Type type, const OperandDefinition* operand) {
    const Term& term = sketch_[id];
    const bool is_stated = term.literal != nullptr || term.items;
    const bool holds_axes = flavour_ != nullptr && operand != nullptr && operand->axis_rank;
    const bool holds_sizes = flavour_ != nullptr && !type.ranked && is_integer(type.dtype) && bits(type.dtype) > 8;
    Tensor tensor = as_tensor(evaluator_, holds_axes && !is_stated ? permutation() : contents(id));
    if (holds_sizes && !is_stated && !holds_axes) tensor = broadcast_to(tensor, {static_cast<int64_t>(flavour_->rank)});
    // A number stands for constants of any shape.
    if (tensor.rank() > 0 || (flavour_ != nullptr && is_stated && !type.ranked)) {
      std::tie(type.ranked, type.shape) = std::pair(true, tensor.shape);
    }
    type = filled(type);
    if (flavour_ != nullptr) {
      constexpr int64_t kMostElements = 1 << 16;
      if (element_count(type.shape) > kMostElements) throw Undefined("a constant is too large to try");
      tensor = broadcast_to(fitted(tensor, type.dtype), type.shape);
      tensor.quantization = type.quantization;
    }
    tensor.weak = false;
    const ValueId constant = add_value(type);
    graph_.set_constant(constant, std::move(tensor));
    return constant;
  }

  // A free value has no producer, so that no op of a pattern matches it.
  ValueId value(TermId id, const OperandDefinition* operand) {
    const Term& term = sketch_[id];
    if (term.is_absent) return ValueId::None;
    if (term.node >= 0) {
      const IdRange<ValueId> results = graph_[node(term.node)].results;
      if (std::cmp_less_equal(results.size(), std::max(term.result, 0))) throw Undefined("an op has no such result");
      return results[std::max(term.result, 0)];
    }
    if (const auto known = values_.find(sketch_.find(id)); known != values_.end()) return known->second;
    Type type = demanded_type(term);
    const bool has_own_type = flavour_ != nullptr && operand != nullptr && !operand->types.empty() &&
                              operand->types[0].constant.is(Datum::Kind::DType);
    if (has_own_type && type.dtype == DType::Unknown) type.dtype = operand->types[0].constant.dtype();
    const bool holds_axes = flavour_ != nullptr && operand != nullptr && operand->axis_rank;
    const bool is_constant = term.is_constant || term.literal != nullptr || term.items || holds_axes;
    return values_[sketch_.find(id)] = is_constant ? add_constant(id, type, operand) : add_value(filled(type));
  }

  // None leaves it at its default.
  Datum usual_attribute(const AttributeDefinition* attribute) {
    if (attribute == nullptr) return Datum::of_int(1);
    if (attribute->default_value || attribute->derived) return Datum::none();
    if (attribute->type.is_list) return permutation();
    switch (attribute->type.element) {
      case Element::Bool: return Datum::of_bool(true);
      case Element::Float: return Datum::of_single(0.25F);
      case Element::String: return Datum::of(std::string_view("?"));
      case Element::DType: return Datum::of(flavour_->dtype);
      case Element::Enum: return attribute->type.enumeration->members.at(0).value;
      case Element::Graph: throw Undefined("a nested graph is not built");
      default: return Datum::of_int(attribute->axis_rank ? 0 : 1);
    }
  }

  AttributesId attributes(const SketchedNode& node, const OpDefinition& definition) {
    std::vector<Attribute> all;
    const auto add_free = [&](std::string_view name) {
      all.push_back({name, flavour_ != nullptr ? usual_attribute(definition.find(name))
                                               : Datum::unknown(evaluator_.text("?{}", ++unknowns_))});
    };
    for (const auto& [name, id] : node.attributes) {
      const Term& term = sketch_[id];
      if (term.is_absent || term.literal != nullptr || term.items || (term.is_shared && flavour_ == nullptr)) {
        all.push_back({name, term.is_absent ? Datum::none() : as_plain_data(evaluator_, contents(id))});
      } else {
        add_free(name);
      }
    }
    for (const AttributeDefinition& attribute : definition.attributes) {
      if (node.takes_other_attributes && !attribute.derived && find_attribute(all, attribute.name) == nullptr) {
        add_free(attribute.name);
      }
    }
    if (node.takes_other_attributes && definition.takes_other_attributes && flavour_ == nullptr) add_free("?");
    std::erase_if(all, [](const Attribute& attribute) { return attribute.value.is_none(); });
    return graph_.interner.attributes(all);
  }

  // Others come before it: as many as its `index` says, or else more than a rule is likely to name.
  NodeId add_boundary(const SketchedNode& node, Node::Role role, ValueId value) {
    constexpr int64_t kLateIndex = 23;
    int64_t index = flavour_ == nullptr ? kLateIndex : 0;
    for (const auto& [name, id] : node.attributes) {
      const Datum pinned = literal(id).value_or(Datum());
      if (pinned.is(Datum::Kind::Int)) index = std::min(pinned.integer, kLateIndex - 1);
      if (pinned.is(Datum::Kind::String)) graph_.rename(value, graph_.interner.text(pinned.text()));
    }
    while (std::ssize(role == Node::Role::Input ? graph_[kMain].inputs : graph_[kMain].outputs) < index) {
      graph_.add_boundary(role, kMain, add_value(filled(Type::open())));
    }
    return graph_.add_boundary(role, kMain, value);
  }

  std::vector<Type> result_types(size_t index) {
    const TermId list = sketch_.nodes[index].results;
    std::vector<Type> types(list != kNoTerm && sketch_[list].items ? sketch_[list].items->size() : 1, Type::open());
    for (TermId id = 0; id < std::ssize(sketch_.terms); ++id) {
      const Term& term = sketch_.terms[id];
      if (term.same != kNoTerm || std::cmp_not_equal(term.node, index) || term.members.empty()) continue;
      Type& type = types.at(std::max(term.result, 0));
      type = merged(type, demanded_type(term)).value_or(type);
    }
    return types;
  }

  // A result has the type that its op gives, and what that leaves open from the first operand.
  void settle_results(NodeId id, std::vector<Type> types) {
    const std::span<const Datum> inferred = inferred_types(evaluator_, id);
    const ValueId first = graph_[id].operands.empty() ? ValueId::None : graph_.operand(id, 0);
    for (size_t i = 0; i < types.size(); ++i) {
      std::optional<Type> type = i < inferred.size() ? merged(types[i], *inferred[i].type) : types[i];
      if (!type) throw Undefined("a result cannot have the type that the pattern asks for");
      if (first != ValueId::None) type = merged(*type, graph_[first].type->elements_only()).value_or(*type);
      graph_.set_type(graph_[id].results[i], graph_.interner.type(filled(*type)));
    }
  }

  NodeId node(size_t index) {
    if (nodes_[index] == NodeId::None) throw Undefined("a node reads its own result");
    if (nodes_[index]) return *nodes_[index];
    nodes_[index] = NodeId::None;
    const SketchedNode& sketched = sketch_.nodes[index];
    const Op* named = sketch_[sketched.op].op;
    const OpId id = graph_.interner.op(named != nullptr ? std::string(named->name())
                                                        : fmt::format("?{}", sketch_.find(sketched.op)));
    const Op& op = evaluator_.op_of(id);
    std::vector<ValueId> operands;
    for (const TermId operand : sketched.operands) {
      operands.push_back(value(operand, op.definition().operand_at(operands.size(), sketched.operands.size())));
    }
    if (op.is(Trait::Output)) {
      if (operands.at(0) == ValueId::None) throw Undefined("an output has no value");
      return *(nodes_[index] = add_boundary(sketched, Node::Role::Output, operands[0]));
    }
    const std::vector<Type> types = result_types(index);
    if (op.is(Trait::Input)) {
      return *(nodes_[index] = add_boundary(sketched, Node::Role::Input, add_value(filled(types[0]))));
    }
    const IdRange<ValueId> results{static_cast<ValueId>(graph_.value_ids().size()),
                                   static_cast<uint32_t>(types.size())};
    for (const Type& type : types) add_value(type);
    nodes_[index] = graph_.add_node(
        {.op = id, .attributes = attributes(sketched, op.definition()), .results = results, .scope = kMain}, operands);
    if (flavour_ != nullptr) settle_results(*nodes_[index], types);
    return *nodes_[index];
  }

  Graph& graph_;
  Evaluator& evaluator_;
  const Sketch& sketch_;
  const Flavour* flavour_;
  std::vector<std::optional<NodeId>> nodes_;  // None while its operands are being built
  std::map<TermId, ValueId> values_;
  std::map<TermId, int64_t> dimensions_;
  size_t lists_ = 0;
  int unknowns_ = 0;
};

}  // namespace

std::unique_ptr<Witness> Witness::build(const Library& library, const Sketch& sketch, const Flavour* flavour) {
  auto witness = std::make_unique<Witness>(library);
  try {
    witness->root = Builder(*witness, sketch, flavour).build();
  } catch (const std::runtime_error&) {  // Undefined, or an op's definition that cannot take what was made up
    return nullptr;
  }
  return witness;
}

bool Witness::fires(const Rule& rule) {
  Rewriter rewriter(evaluator);
  Rewriter::Outcome outcome = Rewriter::Outcome::Refused;
  try {
    matcher.search(rule.plan, root, {}, [&] {
      outcome = rewriter.apply(rule, matcher.claims());
      return outcome != Rewriter::Outcome::Refused;
    });
  } catch (const std::runtime_error&) {  // as from an extern function, which only an embedding program has
    return false;
  }
  return outcome == Rewriter::Outcome::Changed;
}

const Flavour* flavour_that_fires(const Library& library, const Sketch& sketch, const Rule& rule) {
  static constexpr auto kFlavours = std::to_array<Flavour>(
      {{DType::F32, 4}, {DType::F32, 2}, {DType::F32, 1}, {DType::I32, 2}, {DType::I8, 4}, {DType::Bool, 2}});
  const auto* found = std::ranges::find_if(kFlavours, [&](const Flavour& flavour) {
    const std::unique_ptr<Witness> witness = Witness::build(library, sketch, &flavour);
    return witness != nullptr && witness->fires(rule);
  });
  return found == kFlavours.end() ? nullptr : found;
}

}  // namespace rw::author
