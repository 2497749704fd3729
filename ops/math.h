#pragma once

#include "frontend/registry.h"
#include "frontend/value.h"

namespace ab {

// Written in correctly rounded primitives, so that every device gives the same bits. Each is within
// a few units in the last place; sin, cos and tan for |x| up to 1e5 in float32, and 1e15 in
// float64.
Value exp(const Value& x);
Value expm1(const Value& x);
Value log(const Value& x);
Value log1p(const Value& x);
Value log2(const Value& x);
Value log10(const Value& x);
Value sin(const Value& x);
Value cos(const Value& x);
Value tan(const Value& x);
Value tanh(const Value& x);
Value arctan(const Value& x);
Value arctan2(const Value& y, const Value& x);
/// Integers give an integer, which wraps. A negative exponent then fails the sample.
Value power(const Value& base, const Value& exponent);

Value ceil(const Value& x);
Value trunc(const Value& x);
Value sign(const Value& x);
Value isnan(const Value& x);
Value isinf(const Value& x);
Value isfinite(const Value& x);

/// The scalar at an index, by selects. An index out of range gives the last.
Value choose(const Value& index, const Values& scalars);

struct SinCos {
  Value sin, cos;
};
/// Of a scalar of the default float, up to 2^17 in float32 and 2^44 in float64.
SinCos sin_cos_radians(const Value& x);
/// Of a scalar. Exact at multiples of 90 degrees.
SinCos sin_cos_degrees(const Value& degrees);

void register_math(Registry& registry);

}  // namespace ab
