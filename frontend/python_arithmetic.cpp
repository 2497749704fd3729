#include "frontend/python_arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <initializer_list>

#include "frontend/control.h"
#include "frontend/tracer.h"

namespace ab {
namespace {

bool is_one_of(std::string_view symbol, std::initializer_list<std::string_view> symbols) {
  return std::ranges::contains(symbols, symbol);
}

/// Whether the operator keeps only low bits of `a`, which are right even after an overflow.
bool is_masking(std::string_view symbol, const Value& b) {
  const int64_t number = b.known_integer().value_or(-1);
  return number >= 0 &&
         (symbol == "&" || (symbol == "%" && std::has_single_bit(static_cast<uint64_t>(number))));
}

/// Whether `result`, of the operator on `a` and `b`, has wrapped around.
Value detect_overflow(std::string_view symbol, const BinaryOperator& operation, const Value& a,
                      const Value& b, const Value& result) {
  if (symbol == "<<") return (result >> b) != a;
  if (!is_one_of(symbol, {"+", "-", "*", "**", "//", "abs"})) return false;
  if (result.dtype() == DType::I64 && symbol != "**" && surely_holds(DType::I32, a) &&
      surely_holds(DType::I32, b))
    return false;
  if (symbol == "abs") return result < 0;
  if (symbol == "//")
    return b.known_integer() > 0 ? Value(false) : (a < 0) & (b < 0) & (result < 0);
  // Wrapping changes a result by the dtype's whole range, and rounding by far less.
  const auto to_float = [](const Value& x) { return cast(x, DType::F32); };
  const double half_range = std::ldexp(1.0, 8 * info(result.dtype()).size - 1);
  return abs(operation(to_float(a), to_float(b)) - to_float(result)) > half_range;
}

Value is_finite(const Value& x) { return abs(cast(x, DType::F64)) < HUGE_VAL; }

/// A number as the nearest float64, and what that lacks of it.
struct RoundedNumber {
  Value nearest, error;
};

RoundedNumber round_to_float(const Value& x) {
  if (is_float(x.dtype())) return {x, 0.0};
  constexpr int64_t kLowBits = (1 << 11) - 1;  // without which an int64 is an exact float64
  const Value nearest = x * 1.0;
  return {nearest, ((x & ~kLowBits) * 1.0 - nearest) + (x & kLowBits)};
}

bool may_exceed_float(const Value& x) {
  return x.dtype() == DType::I64 && !surely_holds(DType::I32, x);
}

/// Python rounds the exact quotient of integers, and not that of their floats.
Value divide_integers(const Value& a, const Value& b) {
  const RoundedNumber x = round_to_float(a), y = round_to_float(b);
  const Value quotient = x.nearest / y.nearest;
  const Value remainder = fma(-quotient, y.nearest, x.nearest) + (x.error - quotient * y.error);
  return where((x.error == 0) & (y.error == 0), quotient, quotient + remainder / y.nearest);
}

/// Python compares an integer with a float by their exact values.
Value compare_exactly(const BinaryOperator& comparison, const Value& a, const Value& b) {
  const RoundedNumber x = round_to_float(a), y = round_to_float(b);
  return where(x.nearest == y.nearest, comparison(x.error, y.error),
               comparison(x.nearest, y.nearest));
}

/// Returns `a | b`, and emits nothing if either is known to be false.
Value combine_flags(const Value& a, const Value& b) {
  return a.known_integer() == 0 ? b : b.known_integer() == 0 ? a : a | b;
}

}  // namespace

Value apply_as_python(std::string_view symbol, const BinaryOperator& operation, const Value& a,
                      const Value& b) {
  const Value left = a.get_plain_flag(), right = b.get_plain_flag();
  if (left.known_integer() == 0 || right.known_integer() == 0 || a.rank() > 0 || b.rank() > 0 ||
      Tracer::current().builder.in_elements() || is_version_1_spec())
    return operation(a, b);
  const Value is_plain = left.known() ? right : right.known() ? left : left & right;
  // Python divides known numbers itself, and its tracer spells infinity as `1 / 0`.
  if (is_one_of(symbol, {"/", "//", "%"}) && !(a.known() && b.known()))
    check_here(combine_flags(!is_plain, b != 0), "division by zero");
  if (is_one_of(symbol, {"<<", ">>"}) && !is_float(b.dtype()))
    check_here(combine_flags(!is_plain, b >= 0), "a shift count is negative");
  if (symbol == "**" && (is_float(promote(a, b)) || b.known_integer().value_or(0) < 0)) {
    const Value power = operation(a, b);
    check_here(combine_flags(!is_plain, is_finite(power) | !is_finite(a) | !is_finite(b)),
               "a power of plain numbers is infinite or complex");
    return power;
  }
  const bool has_float = is_float(a.dtype()) || is_float(b.dtype());
  const bool rounds_integer =
      has_float ? is_one_of(symbol, {"==", "!=", "<", "<=", ">", ">="}) : symbol == "/";
  if (rounds_integer && a.is_weak() && b.is_weak() && (may_exceed_float(a) || may_exceed_float(b)))
    return has_float ? compare_exactly(operation, a, b) : divide_integers(a, b);
  if (has_float) return operation(a, b);
  if (symbol == "&" && is_masking(symbol, a) && !b.known())
    return apply_as_python(symbol, operation, b, a);

  // The low bits of these results depend only on the low bits of the operands.
  const bool is_left_modular =
      is_masking(symbol, b) || is_one_of(symbol, {"+", "-", "*", "&", "|", "^", "<<"});
  const bool is_right_modular = is_left_modular && symbol != "<<";
  const Value x = is_left_modular ? a.without_flags() : a;
  const Value y = is_right_modular ? b.without_flags() : b;
  const Value result = operation(x, y);
  if (!is_integer(result.dtype())) return result;
  if (is_masking(symbol, b)) return result.with_flags(is_plain, false);

  const Value inherited = combine_flags(is_left_modular ? a.get_overflow_flag() : false,
                                        is_right_modular ? b.get_overflow_flag() : false);
  Value overflow = detect_overflow(symbol, operation, x, y, result);
  if (!is_plain.known() && overflow.known_integer() != 0) overflow = overflow & is_plain;
  const Value flagged = result.with_flags(is_plain, combine_flags(inherited, overflow));
  // A counter is checked at once, so that its loop does not carry a flag.
  const bool is_counter = is_one_of(symbol, {"+", "-"}) && result.is_weak() && b.known() &&
                          inherited.known_integer() == 0;
  return is_counter ? Value(flagged.ssa(), true) : flagged;
}

}  // namespace ab
