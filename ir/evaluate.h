#pragma once

#include <cstdint>

#include "ir/op.h"

namespace ab::ir {

Scalar from_float(float value);
float to_float(Scalar scalar);
/// `value` cast to `dtype`.
Scalar from_double(DType dtype, double value);
/// A scalar of `dtype` cast to float64.
double to_double(DType dtype, Scalar scalar);
Scalar read_scalar(DType dtype, const void* data, int64_t index);
void write_scalar(DType dtype, void* data, int64_t index, Scalar value);

/// Computes an arithmetic opcode. `from` is the dtype of its last operand, `to` that of its result.
Scalar evaluate(Opcode code, DType from, DType to, Scalar a, Scalar b = 0, Scalar c = 0);

}  // namespace ab::ir
