#include "ir/type.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

namespace ab {
namespace {

constexpr std::array<DTypeInfo, kDTypeCount> kDTypes{{
    {"bool", "bool", 'b', 1, 0, 1},
    {"uint8", "u8", 'u', 1, 0, UINT8_MAX},
    {"int8", "i8", 'i', 1, INT8_MIN, INT8_MAX},
    {"uint16", "u16", 'u', 2, 0, UINT16_MAX},
    {"int16", "i16", 'i', 2, INT16_MIN, INT16_MAX},
    {"int32", "i32", 'i', 4, INT32_MIN, INT32_MAX},
    {"int64", "i64", 'i', 8, INT64_MIN, INT64_MAX},
    {"float32", "f32", 'f', 4, 0, 0},
    {"float16", "f16", 'f', 2, 0, 0},
    {"bfloat16", "bf16", 'f', 2, 0, 0},
    {"float64", "f64", 'f', 8, 0, 0},
    {"uint32", "u32", 'u', 4, 0, UINT32_MAX},
    {"uint64", "u64", 'u', 8, 0, INT64_MAX},
}};

}  // namespace

const DTypeInfo& info(DType dtype) { return kDTypes[std::to_underlying(dtype)]; }

std::optional<DType> find_dtype(std::string_view name) {
  for (const auto& [index, dtype] : std::views::enumerate(kDTypes)) {
    if (dtype.name == name || dtype.short_name == name) return static_cast<DType>(index);
  }
  return std::nullopt;
}

std::string_view name(Layout layout) {
  constexpr std::array<std::string_view, 3> kNames{"plain", "hwc", "chw"};
  return kNames[static_cast<size_t>(layout)];
}

bool Type::is_static() const { return !std::ranges::contains(shape, kDynamic); }

int64_t Type::bytes() const {
  int64_t total = info(dtype).size;
  for (const int32_t extent : shape) total *= extent;
  return total;
}

bool Type::accepts(const Type& other) const {
  return dtype == other.dtype && layout == other.layout && rank() == other.rank() &&
         join(*this, other) == *this;
}

Type join(const Type& a, const Type& b) {
  Type joined = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != b.shape[axis]) joined.shape[axis] = kDynamic;
  }
  return joined;
}

std::string to_string(const Type& type) {
  std::string text(info(type.dtype).short_name);
  for (int axis = 0; axis < type.rank(); ++axis) {
    text += axis == 0 ? '[' : ',';
    text += type.shape[axis] == kDynamic ? "?" : std::to_string(type.shape[axis]);
  }
  if (!type.is_scalar()) text += ']';
  if (type.layout != Layout::Plain) text.append(":").append(name(type.layout));
  return text;
}

}  // namespace ab
