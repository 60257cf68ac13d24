#include "python/data.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace rw::python {
namespace {

using rewrite::Array, rewrite::Data, rewrite::Value;

struct Converter {
  nb::object operator()(std::monostate) const { return nb::none(); }
  nb::object operator()(const std::string& bytes) const { return text(bytes); }
  nb::object operator()(rewrite::DType dtype) const { return text(name_of(dtype)); }
  nb::object operator()(const rewrite::List& items) const {
    nb::list list;
    for (const Data& item : items) list.append(to_python(item));
    return list;
  }
  nb::object operator()(const rewrite::Attributes& entries) const {
    nb::dict dict;
    for (const auto& [name, data] : entries) dict[text(name)] = to_python(data);
    return dict;
  }
  nb::object operator()(const auto& other) const { return nb::cast(other, nb::rv_policy::copy); }
};

// The Python side has brought the object into one of these forms.
Data from_python(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return nb::cast<bool>(object);
  if (nb::isinstance<nb::int_>(object)) return nb::cast<int64_t>(object);
  if (nb::isinstance<nb::float_>(object)) return nb::cast<double>(object);
  if (nb::isinstance<Array>(object)) return nb::cast<Array>(object);
  if (nb::bytes bytes; nb::try_cast(object, bytes)) return std::string(bytes.c_str(), bytes.size());
  if (nb::dict dict; nb::try_cast(object, dict)) {
    rewrite::Attributes entries;
    for (const auto& [name, item] : dict) entries[nb::cast<std::string>(name)] = from_python(item);
    return entries;
  }
  rewrite::List items;
  for (const nb::handle item : object) items.push_back(from_python(item));
  return items;
}

}  // namespace

nb::str text(std::string_view bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape"));
}

std::shared_ptr<nb::object> shared(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

nb::object to_python(const Data& data) { return std::visit(Converter(), static_cast<const Data::variant&>(data)); }

rewrite::Function function_of(nb::object function) {
  return [held = shared(std::move(function))](const rewrite::List& arguments) {
    const nb::gil_scoped_acquire gil;
    return from_python((*held)(Converter()(arguments)));
  };
}

void bind_data(nb::module_& module) {
  using Bytes = nb::ndarray<nb::numpy, const uint8_t, nb::ndim<1>>;
  nb::class_<Array>(module, "Array")
      .def("__init__",
           [](Array* self, std::string_view dtype, rewrite::Shape shape, const nb::bytes& bytes) {
             new (self) Array(rewrite::dtype_named(dtype).value(), std::move(shape), {bytes.c_str(), bytes.size()},
                              shared(bytes));
           })
      .def_prop_ro("dtype", [](const Array& self) { return name_of(self.dtype()); })
      .def_prop_ro("shape", &Array::shape)
      .def("bytes", [](const Array& self) {
        std::string_view bytes;
        {
          const nb::gil_scoped_release released;
          bytes = self.bytes();
        }
        return Bytes(bytes.empty() ? "" : bytes.data(), {bytes.size()}, nb::cast(self, nb::rv_policy::copy));
      });

  nb::class_<Value>(module, "Value")
      .def_prop_ro("name", [](const Value& self) { return text(self.name); })
      .def_prop_ro("dtype", [](const Value& self) { return name_of(self.type.dtype); })
      .def_prop_ro("shape", [](const Value& self) { return self.type.shape; })
      .def_prop_ro("scale", [](const Value& self) { return self.type.scale; })
      .def_prop_ro("zero_point", [](const Value& self) { return self.type.zero_point; })
      .def_prop_ro("axis", [](const Value& self) { return self.type.axis; })
      .def_prop_ro("type", [](const Value& self) { return self.type.str(); })
      .def_prop_ro("constant", [](const Value& self) { return self.constant; });
}

}  // namespace rw::python
