#pragma once

#include <nanobind/ndarray.h>

#include "ir/type.h"

namespace ab::python {

inline nanobind::dlpack::dtype to_dlpack(DType dtype) {
  using enum nanobind::dlpack::dtype_code;
  const char kind = info(dtype).kind;
  const auto code = dtype == DType::BF16 ? Bfloat
                    : kind == 'f'        ? Float
                    : kind == 'b'        ? Bool
                    : kind == 'u'        ? UInt
                                         : Int;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * info(dtype).size), 1};
}

inline std::optional<DType> from_dlpack(nanobind::dlpack::dtype given) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (to_dlpack(static_cast<DType>(i)) == given) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace ab::python
