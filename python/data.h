// The library's plain data as Python objects.
#pragma once

#include <nanobind/nanobind.h>

#include "rewrite/data.h"

namespace rw::python {

namespace nb = nanobind;

// Names come from files, so they need not be UTF-8.
nb::str text(std::string_view bytes);

// Any thread may drop it, with or without the GIL.
std::shared_ptr<nb::object> shared(nb::object object);

nb::object to_python(const rewrite::Data& data);
// The function takes a list of arguments.
rewrite::Function function_of(nb::object function);

// Array and Value.
void bind_data(nb::module_& module);

}  // namespace rw::python
