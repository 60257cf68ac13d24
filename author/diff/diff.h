// The front door of `rewrite diff` and `--html`.
#pragma once

#include "author/diff/listing.h"
#include "rewrite/model.h"

namespace rw::diff {

// It keeps alive what it needs of the model.
std::shared_ptr<const Outline> outline_of(const rewrite::Model& model);

// Throws Error unless the models have one dialect.
void require_one_dialect(const rewrite::Model& before, const rewrite::Model& after);

// Likewise. If the graphs are the same, the saved values of their variables are compared too.
Difference compare(const rewrite::Model& before, const rewrite::Model& after);

// The page of what one run of rules did to a model, by rule. They must have been applied with `names_authors`.
std::string page_of_rules(const rewrite::Model& model, const Both<std::string>& names);

}  // namespace rw::diff
