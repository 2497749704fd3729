#pragma once

#include "python/arrays.h"
#include "python/threads.h"
#include "runtime/source.h"

namespace ab::python {

/// A source as Python holds it.
struct SourceHandle {
  std::shared_ptr<const Source> source;
  int gpu = -1;  ///< where its device columns are
};

/// Text that may hold a file name, which need not be UTF-8.
nb::str to_str(std::string_view text);

void bind_sources(nb::module_& module);
void bind_loader(nb::module_& module);
void bind_preview(nb::module_& module);

}  // namespace ab::python
