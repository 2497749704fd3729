#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontend/promotion.h"
#include "ir/op.h"

namespace ab {

/// A scalar or tensor of one sample, while a pipeline is traced. Operators work element by element
/// and broadcast, promote, divide and wrap as NumPy 2 does. Where NumPy gives float64 and no
/// operand has that dtype, they give the default float of frontend/promotion.h.
///
/// A plain number is weak, like a Python number in NumPy: it takes the dtype of what it meets, and
/// is int64 or the default float by itself. What is computed from weak values alone is weak.
class Value {
 public:
  Value(bool literal) : dtype_(DType::Bool), literal_(literal), weak_(true) {}
  template <std::integral T>
  Value(T literal) : dtype_(DType::I64), literal_(static_cast<int64_t>(literal)), weak_(true) {}
  Value(double literal);
  Value(const char*) = delete;
  /// A constant of the IR becomes a known number, which any trace or region may use.
  explicit Value(ir::Value ssa, bool weak = false);

  /// A known number of `dtype` with these bits.
  static Value from_bits(DType dtype, ir::Scalar bits);

  Type type() const { return rank() > 0 ? ssa_.type() : Type{dtype()}; }
  DType dtype() const { return weak_ && is_float(dtype_) ? get_default_float() : dtype_; }
  int rank() const { return ssa_ ? ssa_.type().rank() : 0; }
  bool is_weak() const { return weak_; }
  /// The value in the IR. Throws CompileError if it has escaped the arm or trace that made it.
  ir::Value ssa() const;
  /// The number, if it is an integer or bool that is known while tracing and that int64 holds.
  std::optional<int64_t> known_integer() const;
  /// Its bits, if it is any number that is known while tracing.
  std::optional<ir::Scalar> known() const;
  bool is_in_scope() const;
  /// Equal exactly for copies of one value, and for equal known numbers of one kind.
  std::string identity() const;
  bool is_same(const Value& other) const { return identity() == other.identity(); }
  void suggest_name(const std::string& name) const;

  /// A bool that holds for the samples in which Python has a plain number here. It differs by
  /// sample once a plain integer has been joined with one that has a dtype.
  Value get_plain_flag() const;
  /// A bool that holds for the samples in which Python has an integer that the dtype cannot hold,
  /// so that only the low bits are right. `ssa()` fails those samples.
  Value get_overflow_flag() const;
  Value with_flags(const Value& is_plain, const Value& has_overflowed) const;
  Value without_flags() const;

 private:
  struct Flags;

  ir::Value ssa_;
  /// Of `ssa_` or `literal_`. A weak float keeps its precision under any default float.
  DType dtype_;
  int64_t literal_ = 0;
  bool weak_ = false;
  /// Null unless the plain flag differs from `weak_` or the overflow flag may be true.
  std::shared_ptr<const Flags> flags_;
};

using Values = std::vector<Value>;

Values traced(const ir::Values& values);
ir::Values ssa(const Values& values);
/// In the user's terms: "uint8[?, ?, 3] (HWC)".
std::string describe(const Type& type);

/// The dtype of an operation between the two.
DType promote(const Value& a, const Value& b);
DType promote(const Values& values);
/// Integers wrap. Floats truncate towards zero and saturate, and NaN becomes 0.
Value cast(const Value& x, DType dtype);
/// Whether the way in which the integer `x` was computed shows that `dtype` holds it.
bool surely_holds(DType dtype, const Value& x);
/// Like `cast`, but refuses a known number that `dtype` cannot hold. Such a weak integer fails its
/// sample.
Value convert(const Value& x, DType dtype);
/// As a Python int: weak, and int64 by itself.
Value weak_integer(const Value& x);
/// Between int32 and float32, or int64 and float64.
Value bitcast(const Value& x, DType dtype);

Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
/// True division, in the operands' fractional dtype.
Value operator/(const Value& a, const Value& b);
Value floor_div(const Value& a, const Value& b);
/// The remainder takes the sign of the divisor.
Value operator%(const Value& a, const Value& b);
Value operator&(const Value& a, const Value& b);
Value operator|(const Value& a, const Value& b);
Value operator^(const Value& a, const Value& b);
Value operator<<(const Value& a, const Value& b);
Value operator>>(const Value& a, const Value& b);
Value operator==(const Value& a, const Value& b);
Value operator!=(const Value& a, const Value& b);
Value operator<(const Value& a, const Value& b);
Value operator<=(const Value& a, const Value& b);
Value operator>(const Value& a, const Value& b);
Value operator>=(const Value& a, const Value& b);
Value operator-(const Value& x);
Value operator~(const Value& x);
Value operator!(const Value& x);

Value minimum(const Value& a, const Value& b);
Value maximum(const Value& a, const Value& b);
Value clip(const Value& x, const Value& low, const Value& high);
/// Both sides are computed.
Value where(const Value& condition, const Value& a, const Value& b);
Value abs(const Value& x);
Value floor(const Value& x);
/// Halves go to the even neighbour.
Value round(const Value& x);
Value sqrt(const Value& x);
/// a * b + c with one rounding. Nothing else is ever contracted.
Value fma(const Value& a, const Value& b, const Value& c);

}  // namespace ab
