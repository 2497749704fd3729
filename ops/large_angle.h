#pragma once

#include "frontend/value.h"

namespace ab {

/// Returns the float32 or float64 scalar `radians`, less whole turns if it is too large for
/// `sin_cos_radians`. Smaller values are returned unchanged, at the cost of a comparison.
Value reduce_large_angle(const Value& radians);

}  // namespace ab
