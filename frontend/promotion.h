#pragma once

#include "ir/type.h"

namespace ab {

/// The dtype of a plain float, and of a fractional result of 32- and 64-bit integers. It is float32
/// in C++ and inside image ops, and float64 in specs, which follow NumPy.
DType get_default_float();

/// Sets this thread's default float, to F32 or F64, for as long as it lives.
class DefaultFloatScope {
 public:
  explicit DefaultFloatScope(DType dtype);
  ~DefaultFloatScope();
  DefaultFloatScope(const DefaultFloatScope&) = delete;
  DefaultFloatScope& operator=(const DefaultFloatScope&) = delete;

 private:
  DType outer_;
};

/// The dtype of a fractional result of `dtype`, such as a quotient. 8- and 16-bit integers and
/// bools give float32.
DType get_fractional_dtype(DType dtype);

/// The dtype in which the IR computes on values of `dtype`.
DType get_arithmetic_dtype(DType dtype);

/// The dtype of an operation between two dtypes, neither of which is weak.
DType promote_dtypes(DType a, DType b);

}  // namespace ab
