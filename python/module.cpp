// `nnrewrite._core`: the C++ library as it is. The package around it makes it Python.
//
// Every call that may wait for a model or for rules gives up the GIL first, since their holder may need it.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "engine/io/large_pages.h"
#include "python/data.h"
#include "rewrite/rewrite.h"

namespace rw::python {
namespace {

using rewrite::Info, rewrite::Location, rewrite::Match, rewrite::Model, rewrite::Report, rewrite::RuleReport,
    rewrite::Rules, rewrite::Violation;
using Path = std::filesystem::path;
using Names = std::vector<std::string>;
using Released = nb::call_guard<nb::gil_scoped_release>;

auto released(const auto& work) {
  const nb::gil_scoped_release released;
  return work();
}

// Ctrl-C, and whatever the callback raises, passes through the library.
rewrite::OnProgress watching(nb::handle callback) {
  return [callback](const rewrite::Progress& progress) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!callback.is_none()) callback(progress.step, progress.done, progress.total);
    return true;
  };
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const rewrite::Error& error) {
    const nb::object type = nb::module_::import_("nnrewrite").attr("Error");
    const Location at = error.location().value_or(Location());
    nb::object place = nb::none();
    if (error.location()) place = nb::make_tuple(text(at.file), at.line, at.column, at.end_line, at.end_column);
    PyErr_SetObject(type.ptr(), type(text(error.what()), text(error.message()), place).ptr());
  }
}

void bind_results(nb::module_& module) {
  nb::class_<RuleReport>(module, "RuleReport")
      .def_ro("name", &RuleReport::name)
      .def_ro("count", &RuleReport::count)
      .def_ro("from_standard_library", &RuleReport::from_standard_library)
      .def_prop_ro("why_not", &RuleReport::why_not);
  nb::class_<Violation>(module, "Violation")
      .def_prop_ro("is_certain", [](const Violation& self) { return !self.undecided; })
      .def_prop_ro("text", &Violation::str);
  nb::class_<rewrite::Explanation>(module, "Explanation")
      .def_ro("rule", &rewrite::Explanation::rule)
      .def_prop_ro("text", &rewrite::Explanation::str);
  nb::class_<Report>(module, "Report")
      .def_ro("rules", &Report::rules)
      .def_ro("violations", &Report::violations)
      .def_ro("explanations", &Report::explanations)
      .def_ro("notes", &Report::notes)
      .def_ro("nodes_before", &Report::nodes_before)
      .def_ro("nodes_after", &Report::nodes_after);
  nb::class_<Info>(module, "Info")
      .def_ro("inputs", &Info::inputs)
      .def_ro("outputs", &Info::outputs)
      .def_ro("details", &Info::details)
      .def_prop_ro("ops", [](const Info& self) {
        nb::dict ops;
        for (const auto& [op, count] : self.ops) ops[text(op)] = count;
        return ops;
      });
  nb::class_<Match>(module, "Match")
      .def_prop_ro("op", [](const Match& self) { return text(self.op); })
      .def_prop_ro("name", [](const Match& self) { return text(self.name); })
      .def_ro("text", &Match::text)
      .def("bindings", [](const Match& self) {
        nb::dict bindings;
        for (const Match::Binding& binding : self.bindings) bindings[text(binding.name)] = to_python(binding.data);
        return bindings;
      });
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("load", &Model::load, Released())
      .def_static("from_bytes",
                  [](const nb::bytes& bytes, const Path& weights) {
                    return released([&, view = std::string_view(bytes.c_str(), bytes.size()), owner = shared(bytes)] {
                      return Model::from_view(view, owner, weights);
                    });
                  })
      .def(
          "save",
          [](const Model& self, const Path& path, nb::handle progress) {
            const rewrite::Saved saved = self.save(path, {.on_progress = watching(progress)});
            return std::pair(saved.path, saved.notes);
          },
          nb::arg(), nb::arg().none(), Released())
      .def("to_bytes",
           [](const Model& self) {
             const std::string bytes = released([&, watch = watching(nb::none())] { return self.to_bytes(watch); });
             nb::bytes copy(static_cast<const void*>(nullptr), bytes.size());
             char* start = PyBytes_AsString(copy.ptr());
             prefer_large_pages(start, bytes.size());
             std::ranges::copy(bytes, start);
             return copy;
           })
      .def("dialect", &Model::dialect, Released())
      .def("files", &Model::files, Released())
      .def("info", &Model::info, Released())
      .def(
          "text",
          [](const Model& self, const Names& around, int distance) {
            std::string all;
            self.print([&](std::string_view piece) { all += piece; }, {around, distance});
            return all;
          },
          Released())
      .def(
          "find", [](const Model& self, std::string_view pattern) { return self.find(pattern, watching(Py_None)); },
          Released())
      .def("copy", &Model::copy, Released())
      .def("cut", &Model::cut, Released());
}

void bind_rules(nb::module_& module) {
  using Kind = rewrite::RuleSource::Kind;
  nb::class_<Rules>(module, "Rules")
      .def("__init__",
           [](Rules* self, const nb::bytes& source, bool is_file, const nb::dict& functions, const Names& skipped) {
             rewrite::RuleOptions options{.skipped = skipped};
             for (const auto& [name, function] : functions) {
               options.functions[nb::cast<std::string>(name)] = function_of(nb::borrow(function));
             }
             const std::string value(source.c_str(), source.size());
             released(
                 [&] { return new (self) Rules({{is_file ? Kind::File : Kind::Text, value, "<rules>"}}, options); });
           })
      .def(
          "apply",
          [](const Rules& self, Model& model, const rewrite::Params& params, const Names& kept, const Names& explained,
             nb::handle progress) {
            rewrite::ApplyOptions options{.params = params, .kept = kept, .on_progress = watching(progress)};
            options.explained = explained;
            return self.apply(model, options);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), Released());
}

}  // namespace
}  // namespace rw::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace rw::python;
  nb::set_leak_warnings(false);  // rules that are global, and hold a function, live until the end
  nb::register_exception_translator(translate);
  bind_data(module);
  bind_results(module);
  bind_model(module);
  bind_rules(module);
}
