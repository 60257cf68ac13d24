// `run freeze`: keeps what inference needs, and gives its variables their values from a checkpoint.

#include "engine/passes/freeze.h"

#include <fmt/format.h>

#include "adapters/tf/source.h"
#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/passes/surgery.h"
#include "engine/text/notation.h"

namespace rw::tf {
namespace {

using Role = Node::Role;

constexpr std::string_view kStartCheck = "/has_started";
// The shared name with which a handle asks for a variable of its own.
constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

class Freezer {
 public:
  Freezer(Source& source, Driver& driver)
      : source_(source), driver_(driver), graph_(driver.evaluator().graph), needed_(graph_, {}), loading_(graph_, {}) {}

  void run(const std::filesystem::path& weights) {
    std::vector<NodeId> variables = distinct_variables();
    if (variables.empty()) return;
    find_keys(variables);
    keep_inference();
    std::vector<ValueId> changing;
    std::erase_if(variables, [&](NodeId node) { return graph_[node].erased; });
    Handles handles(driver_.evaluator());
    for (const NodeId node : variables) {
      const ValueId variable = graph_[node].results.first;
      const Handles::Reach reach = handles.reach_of(variable);
      if (reach.writers.empty()) {
        handles.store(driver_, variable, reach, value_of(node, weights));
      } else if (!loading_.contains(node) && !starts_itself(variable)) {
        start_with(node, value_of(node, weights));
        changing.push_back(variable);
      }
    }
    if (!changing.empty()) {
      driver_.notes.push_back(
          fmt::format("the outputs change these variables, which stay and start with their saved values: {}",
                      quoted_names(graph_, changing)));
    }
    source_.is_frozen = true;
    driver_.count_change();
  }

 private:
  // Nodes with one shared name are one variable, so the first takes the place of the others.
  std::vector<NodeId> distinct_variables() {
    std::vector<NodeId> variables;
    std::vector<std::pair<NodeId, NodeId>> twins;
    std::map<std::array<std::string_view, 2>, NodeId> by_name;
    for (const ScopeId scope : graph_.scope_ids()) {
      for (const NodeId node : graph_.nodes(scope)) {
        if (!is_variable(graph_, node)) continue;
        const std::string_view name = text_of(node, "shared_name");
        const bool is_own = name.empty() || name == kAnonymous;
        const std::array key = {text_of(node, "container"), is_own ? graph_.node_name(node) : name};
        const auto known = by_name.find(key);
        if (known != by_name.end()) {
          twins.emplace_back(node, known->second);
        } else if (scope == kMain) {
          by_name[key] = variables.emplace_back(node);
        }
      }
    }
    for (const auto& [twin, first] : twins) {
      const ValueId old = graph_[twin].results.first;
      if (graph_[twin].scope != kMain || !graph_.control_inputs(twin).empty() || graph_.is_interface(old)) {
        throw Error(fmt::format("{} cannot be frozen, since {} is the same variable and has to stay",
                                quote(graph_.node_name(first)), quote(graph_.node_name(twin))));
      }
      std::vector<UseId> moved;
      graph_.redirect(std::array{Redirect{old, graph_[first].results.first, old}}, NodeId::None, moved);
    }
    return variables;
  }

  std::string_view text_of(NodeId node, std::string_view attribute) const {
    const Datum* value = find_attribute(graph_.attributes(node), attribute);
    return value != nullptr ? value->text() : "";
  }

  bool starts_itself(ValueId variable) const {
    for (const UseId use : graph_.uses(variable)) {
      if (graph_.node_name(graph_[use].user).ends_with(kStartCheck)) return true;
    }
    return false;
  }

  // The first run that needs the variable gives it its value, so the graph needs no checkpoint and no initializer.
  void start_with(NodeId variable, const Tensor& start) {
    const ValueId old = graph_[variable].results.first;
    const Type* type = graph_[old].type;
    const bool is_handle = type->dtype == DType::Resource;
    const NodeId next = graph_[variable].next;
    const auto first_new = static_cast<NodeId>(graph_.node_ids().size());
    const auto named = [&](std::string_view ending) {
      return graph_.interner.text(fmt::format("{}{}", graph_[old].name, ending));
    };
    const auto add = [&](std::string_view op, std::string_view ending, std::vector<ValueId> operands,
                         const std::vector<const Type*>& types) {
      const IdRange<ValueId> results{static_cast<ValueId>(graph_.value_ids().size()),
                                     static_cast<uint32_t>(types.size())};
      for (const Type* result : types) graph_.add_value(kMain, result, named(ending));
      const NodeId node =
          graph_.add_node({.op = graph_.interner.op(op), .results = results, .scope = kMain}, operands, next);
      if (types.empty()) graph_.set_node_name(node, named(ending));
      return node;
    };
    const auto result = [&](NodeId node, size_t port = 0) { return graph_[node].results[port]; };
    const auto scalar = [&](DType dtype) { return graph_.interner.type({.dtype = dtype, .ranked = true}); };
    const ValueId value = graph_.add_value(kMain, graph_.interner.type(Type::of(start)), named("/start"));
    graph_.set_constant(value, start);
    const NodeId check =
        add(is_handle ? "VarIsInitializedOp" : "IsVariableInitialized", kStartCheck, {old}, {scalar(DType::Bool)});
    const NodeId fork = add(is_handle ? "Switch" : "RefSwitch", "/fork", {old, result(check)}, {type, type});
    NodeId set = add(is_handle ? "AssignVariableOp" : "Assign", "/set", {result(fork), value},
                     std::vector(is_handle ? 0 : 1, type));
    if (is_handle) {
      const NodeId after = add("Identity", "/after_set", {result(fork)}, {type});
      graph_.add_control_edge(std::exchange(set, after), after);
    }
    const NodeId join =
        add(is_handle ? "Merge" : "RefMerge", "/started", {result(set), result(fork, 1)}, {type, scalar(DType::I32)});
    std::vector<UseId> moved;
    graph_.redirect(std::array{Redirect{old, result(join), old}}, first_new, moved);
  }

  // The restoring ops tell under which key a variable is saved.
  void find_keys(std::span<const NodeId> variables) {
    std::map<ValueId, std::vector<std::string>> lists;
    Handles handles(driver_.evaluator());
    for (const NodeId node : variables) {
      for (const NodeId writer : handles.reach_of(graph_[node].results.first).writers) {
        writers_.insert(writer);
        ValueId value = graph_[writer].operands.size() == 2 ? graph_.operand(writer, 1) : ValueId::None;
        const auto made_by = [&](std::string_view op) {
          return value != ValueId::None && graph_[value].producer != NodeId::None &&
                 graph_.op_name(graph_[value].producer) == op;
        };
        while (made_by("Identity")) value = graph_.operand(graph_[value].producer, 0);
        if (!made_by("RestoreV2")) continue;
        const NodeId restore = graph_[value].producer;
        const ValueId list = driver_.evaluator().stored_constant(graph_.operand(restore, 1));
        std::vector<std::string>& keys = lists[list];
        if (keys.empty() && list != ValueId::None) keys = strings_in(graph_.constant(list));
        const size_t place = index_of(value) - index_of(graph_[restore].results.first);
        if (place < keys.size()) keys_[node].push_back(keys[place]);
      }
      if (const std::string_view name = text_of(node, "shared_name"); !name.empty()) keys_[node].emplace_back(name);
      keys_[node].emplace_back(graph_.node_name(node));
    }
  }

  Tensor value_of(NodeId variable, const std::filesystem::path& weights) {
    const std::filesystem::path path = weights.empty() ? checkpoint_of(source_) : weights;
    if (path.empty()) {
      throw Error("a GraphDef holds no values of its variables", "name their checkpoint with --weights");
    }
    if (!source_.checkpoint) source_.checkpoint.emplace(path);
    Checkpoint& checkpoint = *source_.checkpoint;
    const std::string name = quote(graph_.node_name(variable));
    const auto key = std::ranges::find_if(keys_[variable], [&](const std::string& k) { return checkpoint.has(k); });
    if (key == keys_[variable].end()) {
      throw Error(fmt::format("the checkpoint {} has no value for {}", printable(checkpoint.prefix().string()), name));
    }
    const Tensor tensor = checkpoint.read(*key);
    const std::string_view node = source_.values[graph_[graph_[variable].results.first].origin].node;
    const DType dtype = dtype_of(integer_of(lookup(node, NodeFields::kAttr, "dtype"), AttributeFields::kType));
    Type stated = read_shape(bytes_of(lookup(node, NodeFields::kAttr, "shape"), AttributeFields::kShape), dtype);
    stated.ranked = !stated.shape.empty();  // old graphs state no shape in the same way as a scalar's
    if (!merged(stated, Type::of(tensor))) {
      throw Error(fmt::format("the variable {} is {}, but the checkpoint has {}", name,
                              notation(graph_, graph_.interner.type(stated)),
                              notation(graph_, graph_.interner.type(Type::of(tensor)))));
    }
    return tensor;
  }

  // Without signatures, they are what does not follow from a gradient, and what only training reads.
  std::vector<ValueId> choose_outputs() {
    absl::flat_hash_set<NodeId> training;
    absl::flat_hash_set<NodeId> fed;
    const bool is_stated = !references_in(source_).outputs.empty();
    for (const NodeId node : graph_.nodes(kMain)) {
      const bool is_users = graph_[node].role != Role::Compute && graph_[node].origin == kNoOrigin;
      bool trains = false;
      bool is_fed = graph_[node].role == Role::Input;
      graph_.for_each_predecessor(node, [&](NodeId earlier) {
        trains = trains || training.contains(earlier);
        is_fed = is_fed || fed.contains(earlier);
      });
      // The gradient of a loop also hands the loop itself some empty lists to fill.
      trains = trains || (is_fed && graph_[node].role == Role::Compute && is_gradient(graph_.node_name(node)));
      if (trains) training.insert(node);
      if (is_fed) fed.insert(node);
      if (is_users || (graph_[node].role == Role::Output && (is_stated || !trains))) needed_.add(node);
    }
    std::vector<ValueId> exposed;
    for (NodeId node = is_stated ? NodeId::None : graph_[kMain].last; node != NodeId::None;
         node = graph_[node].previous) {
      if (!fed.contains(node) || training.contains(node) || needed_.contains(node) ||
          graph_[node].role != Role::Compute) {
        continue;
      }
      if (graph_[node].results.empty() || writers_.contains(node)) continue;
      bool is_trained_on = false;
      for (const UseId use : graph_.uses(graph_[node].results.first)) {
        is_trained_on = is_trained_on || training.contains(graph_[use].user);
      }
      if (!is_trained_on) continue;
      needed_.add(node);
      exposed.push_back(graph_[node].results.first);
    }
    return exposed;
  }

  // An initializer stays if it fills a table, or sets a variable that the outputs read.
  void keep_initializers() {
    const References references = references_in(source_);
    for (const NodeId root : graph_.loaders) {
      const auto names_it = [&](std::string_view name) { return TensorName(name).node == graph_.node_name(root); };
      if (graph_[root].erased || std::ranges::none_of(references.initializers, names_it)) continue;
      Region region(graph_, {});
      region.add(root);
      bool matters = false;
      for (const NodeId node : graph_.nodes(kMain)) {
        if (!region.contains(node)) continue;
        matters =
            matters || (is_variable(graph_, node) ? needed_.contains(node)
                                                  : !writers_.contains(node) && graph_[node].role == Role::Compute &&
                                                        driver_.effect_of(node) == Effect::Writes);
      }
      if (matters) loading_.add(root);
    }
  }

  void keep_inference() {
    const std::vector<ValueId> exposed = choose_outputs();
    keep_initializers();
    std::vector<NodeId> unneeded;
    for (NodeId node = graph_[kMain].last; node != NodeId::None; node = graph_[node].previous) {
      const bool is_input = graph_[node].role == Role::Input;
      const bool holds_an_asset = graph_[node].role == Role::Keep && loading_.reads(graph_.boundary_value(node));
      const bool stays = needed_.contains(node) || loading_.contains(node) || holds_an_asset ||
                         (is_input && needed_.reads(graph_.boundary_value(node))) ||
                         (graph_[node].role == Role::Keep && needed_.reads(graph_.boundary_value(node)) &&
                          graph_[graph_.boundary_value(node)].producer != NodeId::None &&
                          graph_.op_name(graph_[graph_.boundary_value(node)].producer).starts_with(kFedPrefix));
      if (!stays) unneeded.push_back(node);
    }
    std::vector<ValueId> released;
    erase_nodes(graph_, unneeded, released);
    for (const ValueId value : exposed) graph_.add_boundary(Role::Output, kMain, value);
    if (graph_[kMain].outputs.empty()) {
      throw Error("the graph has no output that inference could give", "name one first, as in -e 'run expose(\"y\")'");
    }
    driver_.erase_if_unused(released, /*counts=*/false);
    graph_.erase_uncalled_functions();
  }

  Source& source_;
  Driver& driver_;
  Graph& graph_;
  Region needed_;
  Region loading_;
  absl::flat_hash_set<NodeId> writers_;
  std::map<NodeId, std::vector<std::string>> keys_;  // the likeliest first
};

}  // namespace

void freeze_variables(Source& source, Driver& driver, const std::filesystem::path& weights) {
  Freezer(source, driver).run(weights);
}

}  // namespace rw::tf
