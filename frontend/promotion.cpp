#include "frontend/promotion.h"

#include <algorithm>
#include <utility>

namespace ab {
namespace {

thread_local DType default_float = DType::F32;

DType promote_integers(DType a, DType b) {
  const int64_t minimum = std::min(info(a).min, info(b).min);
  const int64_t maximum = std::max(info(a).max, info(b).max);
  if (a == DType::U64 || b == DType::U64) return minimum < 0 ? DType::F64 : DType::U64;
  for (const DType dtype : {DType::U8, DType::I8, DType::U16, DType::I16, DType::U32, DType::I32}) {
    if (info(dtype).min <= minimum && maximum <= info(dtype).max) return dtype;
  }
  return DType::I64;
}

}  // namespace

DType get_default_float() { return default_float; }

DefaultFloatScope::DefaultFloatScope(DType dtype) : outer_(std::exchange(default_float, dtype)) {}

DefaultFloatScope::~DefaultFloatScope() { default_float = outer_; }

DType get_fractional_dtype(DType dtype) {
  return is_float(dtype) ? dtype : info(dtype).size < 4 ? DType::F32 : default_float;
}

DType get_arithmetic_dtype(DType dtype) {
  if (has_arithmetic(dtype)) return dtype;
  return is_float(dtype) ? DType::F32 : info(dtype).size < 4 ? DType::I32 : DType::I64;
}

DType promote_dtypes(DType a, DType b) {
  if (a == b) return a;
  if (!is_float(a) && !is_float(b)) return promote_integers(a, b);
  if (!is_float(a)) std::swap(a, b);
  if (info(b).size == 1) return a;
  return a == DType::F64 || get_fractional_dtype(b) == DType::F64 ? DType::F64 : DType::F32;
}

}  // namespace ab
