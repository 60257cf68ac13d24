// Carries types through the ops' definitions. That changes what is known of the model, not the model.
#pragma once

#include "engine/ops/opsets.h"

namespace rw {

// Brings a graph that has just been read into the form of rules, and gives each value all of its type that can be
// known, with a symbol for each dynamic dimension. Costs nothing where a format states all types and they are static.
void prepare(Evaluator& evaluator, Forms& forms);

// Runs `action`, which changes nothing, on the prepared graph. Even if it throws, the graph gets its stored form back.
void look_at(const OpTable& ops, Graph& graph, absl::FunctionRef<void(Evaluator&)> action);

// The types that the definition gives the node's results; none if it gives none. They, and the evaluator's
// datums, last until its next work.
std::span<const Datum> inferred_types(Evaluator& evaluator, NodeId node);

// Calls `action` with each input of the node's nested graphs, and the interned type that the definition passes to it.
void for_each_passed_type(Evaluator& evaluator, NodeId node, absl::FunctionRef<void(ValueId, const Type&)> action);

// Like `walk`, but a function comes after its calls, as far as recursion allows, and its inputs first get the element
// types on which those agree.
void walk_callers_first(Graph& graph, absl::FunctionRef<void(NodeId)> enter, absl::FunctionRef<void(NodeId)> leave);

// Adds to what is known of a value, where `inferred` is the more recent. Whether anything was new.
bool update_type(Graph& graph, ValueId value, const Type& inferred);

// An output keeps its declaration, so the value that takes its place has the element type and the rank that
// the next reader will give it.
void pass_on_declaration(Evaluator& evaluator, ValueId output, ValueId heir);

}  // namespace rw
