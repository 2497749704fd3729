#pragma once

#include <array>

#include "frontend/promotion.h"

namespace ab {

/// What the elementary functions need to know of float32 or float64.
struct FloatFormat {
  DType integer_dtype;  ///< of the same size
  int mantissa_bits;    ///< without the implicit one
  int exponent_bias;
  /// The terms after which each series is more precise than the format.
  int exp_terms, sin_terms, cos_terms, log_terms, precise_log_terms, arctan_terms;
  /// Beyond these arguments, each function has reached its limit.
  std::array<double, 2> exp_range, expm1_range, exp2_range;
  double tanh_limit;
};

/// The format of the default float.
inline const FloatFormat& get_float_format() {
  static constexpr FloatFormat kFloat32{DType::I32, 23, 127,        7,         4,           6, 5,
                                        5,          8,  {-110, 90}, {-20, 89}, {-160, 130}, 10};
  static constexpr FloatFormat kFloat64{
      DType::I64, 52, 1023, 14, 8, 10, 11, 12, 21, {-750, 711}, {-40, 710}, {-1090, 1030}, 20};
  return get_default_float() == DType::F64 ? kFloat64 : kFloat32;
}

}  // namespace ab
