#pragma once

#include "frontend/value.h"

namespace ab {

/// Sums a float tensor along `axis`, in float32 for the 16-bit floats. The order of the additions
/// follows from the extents alone. A long axis is summed in parallel and with compensation, so the
/// error does not grow with its length.
Value sum_floats(const Value& tensor, int axis);

}  // namespace ab
