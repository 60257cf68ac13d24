// Between the engine's types and the plain data of the public headers.
#pragma once

#include "engine/graph/graph.h"
#include "rewrite/data.h"

namespace rw {

// Keeps valid the files that a graph's constants are views of.
using Owner = std::shared_ptr<const void>;

rewrite::Array exported(const Tensor& tensor, const Owner& owner);
rewrite::Type exported(const Graph& graph, const Type& type);
rewrite::Value exported(const Graph& graph, ValueId value, const Owner& owner);
// What has no plain form comes as its notation.
rewrite::Data exported(const Graph& graph, const Datum& datum, const Owner& owner);

// These throw Undefined for what the engine cannot hold.
Type imported(Symbols& symbols, const rewrite::Type& type);
// The array must outlive the tensor.
Tensor view_of(const rewrite::Array& array);
// A deep copy, which lives in `arena`, but for the tensors that `keep` takes.
Datum imported(Arena& arena, const rewrite::Data& data, absl::FunctionRef<Datum(Tensor)> keep);

}  // namespace rw
