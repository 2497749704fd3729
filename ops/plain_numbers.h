#pragma once

#include "frontend/registry.h"

namespace ab {

/// Adds `item`, and the internal ops with which the Python tracer follows Python's own numbers.
void register_plain_numbers(Registry& registry);

}  // namespace ab
