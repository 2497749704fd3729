#include "runtime/preview/preview.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/pipeline.h"
#include "python/sources.h"

namespace ab::python {

void bind_preview(nb::module_& module) {
  using preview::Preview;
  using namespace nb::literals;
  nb::class_<Preview>(module, "Preview")
      .def("text", [](const Preview& self) { return to_str(to_text(self)); })
      .def("html", [](const Preview& self) { return to_str(to_html(self)); })
      .def("save", &preview::save);
  const auto make = [](const Program& program, const std::string& text, const std::string& file,
                       const SourceHandle& source, std::string title, std::vector<int64_t> ids,
                       size_t count, std::optional<int64_t> replay, uint64_t seed, uint32_t epoch,
                       uint32_t occurrence, std::map<std::string, double> parameters,
                       const std::string& device, std::map<Loc, std::string> code) {
    const preview::Request request{std::move(title),
                                   std::move(ids),
                                   count,
                                   replay,
                                   seed,
                                   epoch,
                                   occurrence,
                                   std::move(parameters),
                                   program.options(device, 1, "auto"),
                                   std::move(code)};
    return compute_interruptibly([text, file, source = source.source, request] {
      return make_preview(Spec(Json::parse(text, file)), *source, request);
    });
  };
  module.def("preview", make, "program"_a, "text"_a, "file"_a, "source"_a, "title"_a, "ids"_a,
             "count"_a, "replay"_a.none(), "seed"_a, "epoch"_a, "occurrence"_a, "parameters"_a,
             "device"_a, "code"_a);
}

}  // namespace ab::python
