#include "engine/translate.h"

#include "engine/compile/library.h"
#include "engine/graph/copy.h"
#include "engine/ops/opsets.h"

namespace rw {

void translate(const Graph& from, Graph& to, const StandardLibrary& standard) {
  const Library library(to.dialect(), standard, {});
  Evaluator evaluator(library, to);
  const bool is_stored = from.dialect() == to.dialect();
  to.set_opset(kMain, is_stored ? from[kMain].opset : evaluator.conventions.test_opset);
  Forms forms(evaluator);
  Copier copier(to, from, {});
  for (const NodeId input : from[kMain].inputs) {
    copier.copy_value(from.boundary_value(input), kMain);
    copier.copy_boundary(input, kMain);
  }
  copier.copy_nodes(kMain, kMain, NodeId::None);
  for (const NodeId output : from[kMain].outputs) copier.copy_boundary(output, kMain);
  if (!is_stored) forms.lower_all();
}

}  // namespace rw
