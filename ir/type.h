#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ab {

/// Arithmetic happens in I32, I64, F32 and F64. Other dtypes are only stored, cast and selected.
enum class DType : uint8_t { Bool, U8, I8, U16, I16, I32, I64, F32, F16, BF16, F64, U32, U64 };
inline constexpr int kDTypeCount = static_cast<int>(DType::U64) + 1;

struct DTypeInfo {
  std::string_view name;        ///< NumPy's name: "uint8"
  std::string_view short_name;  ///< in IR text and emitted source: "u8"
  char kind;                    ///< NumPy's kind: 'b', 'u', 'i' or 'f'
  int size;                     ///< in bytes
  /// The range, for all but floats. For U64, only the part of it that int64_t holds.
  int64_t min, max;
};

const DTypeInfo& info(DType dtype);
/// Looks a dtype up by either of its names.
std::optional<DType> find_dtype(std::string_view name);
inline bool is_float(DType dtype) { return info(dtype).kind == 'f'; }
inline bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }
inline bool is_integer(DType dtype) { return info(dtype).kind == 'i' || info(dtype).kind == 'u'; }
/// Whether the IR has arithmetic in this dtype.
inline bool has_arithmetic(DType dtype) { return info(dtype).size >= 4 && info(dtype).kind != 'u'; }

/// What the axes of a tensor mean. Storage is always dense and row-major.
enum class Layout : uint8_t { Plain, HWC, CHW };
std::string_view name(Layout layout);

/// An extent that may differ from sample to sample.
inline constexpr int32_t kDynamic = -1;
inline constexpr int kMaxRank = 6;
/// Bounds one sample's tensor, so that offsets within it fit 32 bits.
inline constexpr int64_t kMaxElements = int64_t{1} << 30;

using Shape = std::vector<int32_t>;

/// The type of one sample's value. Rank 0 is a scalar.
struct Type {
  DType dtype = DType::I32;
  Shape shape = {};
  Layout layout = Layout::Plain;

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_scalar() const { return shape.empty(); }
  bool is_static() const;
  /// Size of one sample. Requires `is_static()`.
  int64_t bytes() const;
  /// Whether a value of type `other` may stand where this type is expected.
  bool accepts(const Type& other) const;
  bool operator==(const Type&) const = default;
};

/// The most precise type that accepts both. They must agree in dtype, rank and layout.
Type join(const Type& a, const Type& b);
/// "u8[?,?,3]:hwc"
std::string to_string(const Type& type);

}  // namespace ab
