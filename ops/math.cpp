#include "ops/math.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <ranges>

#include "frontend/control.h"
#include "frontend/python_arithmetic.h"
#include "frontend/tensor.h"
#include "frontend/tracer.h"
#include "ops/float_format.h"
#include "ops/large_angle.h"

namespace ab {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
/// A power with a known whole exponent up to this is a product.
constexpr int64_t kMaxMultiplied = 8;

/// The coefficients run from the constant term up.
Value polynomial(const Value& x, const std::vector<double>& coefficients) {
  Value result = coefficients.back();
  for (size_t i = coefficients.size() - 1; i-- > 0;) result = fma(result, x, coefficients[i]);
  return result;
}

// The helpers below compute in the default float, which `map_floats` sets.

/// The first `count` coefficients of a series.
std::vector<double> list_coefficients(int count, const std::function<double(int)>& coefficient) {
  return {std::from_range, std::views::iota(0, count) | std::views::transform(coefficient)};
}

double get_factorial(int n) { return n <= 1 ? 1 : n * get_factorial(n - 1); }
double get_alternating_sign(int k) { return k % 2 == 0 ? 1 : -1; }

double round_to_default_float(long double x) {
  return get_default_float() == DType::F32 ? static_cast<float>(x) : static_cast<double>(x);
}

/// A constant as the sum of three doubles.
using SplitConstant = std::array<double, 3>;
constexpr SplitConstant kLn2{ln2, 0x1.abc9e3b39803fp-56, 0x1.7b57a079a1934p-111};
constexpr SplitConstant kHalfPi{pi / 2, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};

/// x - count * unit, with `unit` taken as three floats so that the difference keeps its precision.
Value reduce_by(Value x, const Value& count, const SplitConstant& unit) {
  double remainder = unit[0];
  for (const double part : unit) {
    const double leading = get_default_float() == DType::F64 ? part : static_cast<float>(remainder);
    x = fma(count, -leading, x);
    remainder -= leading;
  }
  return x;
}

Value to_integer(const Value& x) { return cast(x, get_float_format().integer_dtype); }

Value power_of_two(const Value& exponent) {
  const FloatFormat& format = get_float_format();
  return bitcast((exponent + format.exponent_bias) << format.mantissa_bits, get_default_float());
}

/// Of `rest` radians, at most an eighth of a turn, plus a whole number of quarter turns.
SinCos sin_cos(const Value& rest, const Value& quarter_turns) {
  const Value square = rest * rest;
  const FloatFormat& format = get_float_format();
  const auto sin_term = [](int k) { return -get_alternating_sign(k) / get_factorial(2 * k + 3); };
  const auto cos_term = [](int k) { return get_alternating_sign(k) / get_factorial(2 * k); };
  const Value s =
      fma(polynomial(square, list_coefficients(format.sin_terms, sin_term)), square * rest, rest);
  const Value c = polynomial(square, list_coefficients(format.cos_terms, cos_term));
  const auto sine = [&](const Value& turns) {
    const Value magnitude = where(turns & 1, c, s);
    return where(turns & 2, -magnitude, magnitude);
  };
  const Value turns = to_integer(quarter_turns);
  return {sine(turns), sine(turns + 1)};
}

/// Applies `function` to the elements of the operands, converted to their fractional dtype, which
/// is then the default float. A 16-bit float is computed in float32 and rounded back.
Value map_floats(const Values& operands, const std::function<Value(const Values&)>& function) {
  const DType dtype = get_fractional_dtype(promote(operands));
  const DefaultFloatScope scope(get_arithmetic_dtype(dtype));
  return map_elements(operands, [&](Values elements) {
    for (Value& x : elements) x = cast(x, get_default_float());
    return Value(cast(function(elements), dtype).ssa(),
                 std::ranges::all_of(operands, &Value::is_weak));
  });
}

Value map_floats(const Value& x, const std::function<Value(const Value&)>& function) {
  return map_floats(Values{x}, [&](const Values& elements) { return function(elements[0]); });
}

/// False for None, and for a plain integer that no element of `x` can pass, as NumPy's clip allows.
bool is_limiting(const Argument& bound, const Value& x, bool is_lower) {
  if (bound.object.is_none()) return false;
  const Value limit = bound.value();
  const std::optional<int64_t> known = limit.known_integer();
  if (!known || !limit.is_weak() || x.is_weak() || !is_integer(x.dtype())) return true;
  return is_lower ? *known >= info(x.dtype()).min : *known <= info(x.dtype()).max;
}

Value is_negative(const Value& x) { return bitcast(x, get_float_format().integer_dtype) < 0; }

/// A number as the sum of two floats, the second far smaller.
struct Precise {
  Value high, low;
};

/// `larger` is zero, or at least as large in magnitude as `smaller`.
Precise precise_sum(const Value& larger, const Value& smaller) {
  const Value total = larger + smaller;
  return {total, smaller - (total - larger)};
}

/// The series of exp(x) from its term of degree `degree` on, over x^degree, for |x| up to ln(2)
/// / 2.
Value exp_tail(const Value& x, int degree) {
  const auto term = [&](int k) { return 1 / get_factorial(k + degree); };
  return polynomial(x, list_coefficients(get_float_format().exp_terms + 1 - degree, term));
}

/// x * 2^doublings
Value scale_by_power_of_two(const Value& x, const Value& doublings) {
  // Two factors reach the results that are subnormal or infinite.
  const Value exponent = to_integer(doublings);
  return x * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}

/// For |x| up to ln(2) / 2.
Value exp_reduced(const Value& x) { return fma(exp_tail(x, 1), x, 1); }

/// 2^(high + low), for |high| up to 1/2. In float64 the leading terms are added without rounding,
/// so that a power whose result is representable, such as 10^2, is exact.
Value exp2_reduced(const Value& high, const Value& low) {
  if (get_default_float() == DType::F32) return exp_reduced((high + low) * ln2);
  const Value x = high * ln2;
  const Value x_low = fma(high, ln2, -x) + fma(high, kLn2[1], low * ln2);
  const Precise leading = precise_sum(1.0, x);
  const Value tail = x * x * exp_tail(x, 2);
  return leading.high + (leading.low + fma(x_low, leading.high + tail, tail));
}

/// A positive finite number as mantissa * 2^exponent, with a mantissa near 1.
struct Binade {
  Value mantissa, exponent;
};

Binade binade(const Value& x) {
  const FloatFormat& format = get_float_format();
  const int shift = format.mantissa_bits;
  const Value root_half = bitcast(cast(std::numbers::sqrt2 / 2, x.dtype()), format.integer_dtype);
  const Value subnormal = x < std::ldexp(1.0, 1 - format.exponent_bias);
  const Value bits =
      bitcast(where(subnormal, x * std::ldexp(1.0, shift + 1), x), format.integer_dtype);
  const Value exponent = (bits - root_half) >> shift;
  return {bitcast(bits - (exponent << shift), x.dtype()),
          where(subnormal, exponent - (shift + 1), exponent)};
}

/// Extends a logarithm of positive finite numbers to all.
Value logarithm(const Value& value, const std::function<Value(const Value&)>& of_positive) {
  return map_floats(value, [&](const Value& x) {
    return where(x > 0, where(x < kInfinity, of_positive(x), x), where(x == 0, -kInfinity, kNan));
  });
}

/// `x` as the sum of a default float and a far smaller one.
std::pair<double, double> split_constant(long double x) {
  return {round_to_default_float(x), static_cast<double>(x - round_to_default_float(x))};
}

/// The series of `log`, keeping what each step rounds away: a power multiplies those errors.
Precise precise_log2(const Value& x) {
  const auto [scale, scale_low] = split_constant(2 / std::numbers::ln2_v<long double>);
  const std::vector<double> series = list_coefficients(get_float_format().precise_log_terms,
                                                       [](int k) { return 1.0 / (2 * k + 3); });
  const auto [mantissa, exponent] = binade(x);
  const Precise divisor = precise_sum(1.0, mantissa);
  const Value ratio = (mantissa - 1) / divisor.high, square = ratio * ratio;
  const Value ratio_low =
      (fma(-ratio, divisor.high, mantissa - 1) - ratio * divisor.low) / divisor.high;
  const Value tail =
      fma(ratio * square, polynomial(square, series), fma(ratio_low, square, ratio_low));
  const Value high = ratio * scale;
  const Value low = fma(tail, scale, fma(ratio, scale_low, fma(ratio, scale, -high)));
  const Precise leading = precise_sum(cast(exponent, x.dtype()), high);
  return precise_sum(leading.high, leading.low + low);
}

Value float_power(const Value& base, const Value& y) {
  const Value x = abs(base);
  const Precise bits = precise_log2(x);
  const Value product = y * where(x == 0, -kInfinity, where(x < kInfinity, bits.high, x));
  const auto [least, most] = get_float_format().exp2_range;
  const Value bounded = clip(product, least, most), doublings = round(bounded);
  const Value lost = where(bounded == product, fma(y, bits.low, fma(y, bits.high, -product)), 0);
  const Value size =
      where(x == 1, 1, scale_by_power_of_two(exp2_reduced(bounded - doublings, lost), doublings));
  const Value whole = floor(y) == y, odd = whole & (floor(y * 0.5) != y * 0.5);
  const Value result = where((base < 0) & (x < kInfinity) & ~whole, kNan,
                             where(odd & is_negative(base), -size, size));
  return where(y == 0, 1, result);
}

Value integer_power(const Value& base, const Value& exponent) {
  return fold(64, {cast(1, base.dtype()), base, exponent}, [](const Value&, const Values& state) {
    const Value &product = state[0], &square = state[1], &bits = state[2];
    return Trip{bits > 1, {where(bits & 1, product * square, product), square * square, bits >> 1}};
  })[0];
}

Value multiplied(const Value& base, int64_t times) {
  if (times <= 1) return times == 1 ? base : cast(1, base.dtype());
  const Value half = multiplied(base * base, times / 2);
  return times % 2 == 1 ? half * base : half;
}

/// The exponent, if it is known, whole and small.
std::optional<int64_t> small_whole(const Value& exponent) {
  if (!exponent.known()) return std::nullopt;
  const double number = ir::to_double(exponent.dtype(), *exponent.known());
  if (std::abs(number) > kMaxMultiplied || number != std::floor(number)) return std::nullopt;
  return static_cast<int64_t>(number);
}

}  // namespace

Value exp(const Value& value) {
  return map_floats(value, [](const Value& unbounded) {
    const auto [least, most] = get_float_format().exp_range;
    const Value x = clip(unbounded, least, most);
    const Value doublings = round(x * (1 / ln2));
    return scale_by_power_of_two(exp_reduced(reduce_by(x, doublings, kLn2)), doublings);
  });
}

Value expm1(const Value& value) {
  return map_floats(value, [](const Value& unbounded) {
    const FloatFormat& format = get_float_format();
    const Value x = clip(unbounded, format.expm1_range[0], format.expm1_range[1]);
    const Value doublings = round(x * (1 / ln2)), rest = reduce_by(x, doublings, kLn2);
    const Value half = power_of_two(to_integer(doublings) - 1);
    return where(abs(x) < std::ldexp(1.0, -2 - format.mantissa_bits), x,
                 fma(exp_tail(rest, 1) * rest, half, half - 0.5) * 2);
  });
}

Value log(const Value& value) {
  return logarithm(value, [](const Value& x) {
    const auto [mantissa, exponent] = binade(x);
    // log(m) = 2 atanh((m - 1) / (m + 1))
    const Value ratio = (mantissa - 1) / (mantissa + 1);
    const auto term = [](int k) { return 2.0 / (2 * k + 1); };
    const Value series =
        ratio * polynomial(ratio * ratio, list_coefficients(get_float_format().log_terms, term));
    return reduce_by(series, -exponent, kLn2);
  });
}

Value log2(const Value& value) {
  return logarithm(value, [](const Value& x) { return precise_log2(x).high; });
}

Value log10(const Value& value) {
  return logarithm(value, [](const Value& x) {
    const auto [scale, scale_low] =
        split_constant(std::numbers::ln2_v<long double> / std::numbers::ln10_v<long double>);
    const Precise bits = precise_log2(x);
    return fma(bits.high, scale, fma(bits.high, scale_low, bits.low * scale));
  });
}

Value log1p(const Value& value) {
  return map_floats(value, [](const Value& x) {
    const Value near = 1 + x;
    // The first-order correction for what that sum rounded away.
    const double max_exact = std::ldexp(1.0, get_float_format().mantissa_bits + 1);
    const Value correction = where((near > 0) & (near < max_exact), (x - (near - 1)) / near, 0);
    return where(near == 1, x, log(near) + correction);
  });
}

Value power(const Value& base, const Value& exponent) {
  const std::optional<int64_t> times = small_whole(exponent);
  const bool plain = base.is_weak() && exponent.is_weak();
  // As in Python, a plain integer may have a negative power.
  if (is_float(promote(base, exponent)) || (plain && exponent.known_integer().value_or(0) < 0)) {
    const bool is_root =
        exponent.known() && ir::to_double(exponent.dtype(), *exponent.known()) == 0.5;
    return map_floats({base, exponent}, [&](const Values& e) {
      if (is_root && e[0].dtype() == DType::F64) return sqrt(e[0]);
      if (!times) return float_power(e[0], e[1]);
      return *times < 0 ? 1 / multiplied(e[0], -*times) : multiplied(e[0], *times);
    });
  }
  const DType dtype = promote(base, exponent) == DType::Bool ? DType::I8 : promote(base, exponent);
  require(exponent.rank() == 0 ? exponent >= 0 : sum(exponent < 0) == 0,
          "an integer cannot have a negative power\n  help: convert it to float32");
  return map_elements({base, exponent}, [&](const Values& e) {
    const Value x = convert(e[0], dtype), y = convert(e[1], dtype);
    return Value((times && *times >= 0 ? multiplied(x, *times) : integer_power(x, y)).ssa(), plain);
  });
}

SinCos sin_cos_radians(const Value& x) {
  const Value quarter_turns = round(x * (2 / pi));
  return sin_cos(reduce_by(x, quarter_turns, kHalfPi), quarter_turns);
}

Value sin(const Value& x) {
  return map_floats(
      x, [](const Value& radians) { return sin_cos_radians(reduce_large_angle(radians)).sin; });
}

Value cos(const Value& x) {
  return map_floats(
      x, [](const Value& radians) { return sin_cos_radians(reduce_large_angle(radians)).cos; });
}

Value tan(const Value& x) {
  return map_floats(x, [](const Value& radians) {
    const SinCos both = sin_cos_radians(reduce_large_angle(radians));
    return both.sin / both.cos;
  });
}

Value tanh(const Value& value) {
  return map_floats(value, [](const Value& x) {
    const Value grown = expm1(2 * minimum(abs(x), get_float_format().tanh_limit)),
                size = grown / (grown + 2);
    return where(is_negative(x), -size, size);
  });
}

Value arctan(const Value& x) {
  return map_floats(x, [](const Value& slope) { return arctan2(slope, 1); });
}

Value arctan2(const Value& rise, const Value& run) {
  return map_floats({rise, run}, [](const Values& e) {
    const Value &y = e[0], &x = e[1];
    const Value low = minimum(abs(x), abs(y)), high = maximum(abs(x), abs(y));
    const Value slope = where(high == 0, 0, where(low == high, 1, low / high));
    // Past half of an eighth of a turn, the series starts from its end.
    const Value far = slope > std::numbers::sqrt2 - 1;
    const Value rest = where(far, (slope - 1) / (slope + 1), slope), square = rest * rest;
    const auto term = [](int k) { return -get_alternating_sign(k) / (2 * k + 3); };
    const Value series =
        polynomial(square, list_coefficients(get_float_format().arctan_terms, term));
    Value angle = fma(series, square * rest, rest) + where(far, pi / 4, 0);
    angle = where(abs(y) > abs(x), pi / 2 - angle, angle);
    angle = where(is_negative(x), pi - angle, angle);
    return where(is_negative(y), -angle, angle);
  });
}

Value ceil(const Value& x) { return is_float(x.dtype()) ? -floor(-x) : x; }
Value trunc(const Value& x) { return is_float(x.dtype()) ? where(x < 0, ceil(x), floor(x)) : x; }
Value isnan(const Value& x) { return x != x; }
Value isinf(const Value& x) {
  return abs(cast(x, get_arithmetic_dtype(get_fractional_dtype(x.dtype())))) == kInfinity;
}
Value isfinite(const Value& x) {
  return abs(cast(x, get_arithmetic_dtype(get_fractional_dtype(x.dtype())))) < kInfinity;
}

Value choose(const Value& index, const Values& scalars) {
  Value chosen = scalars.back();
  for (size_t i = scalars.size() - 1; i-- > 0;) chosen = where(index == i, scalars[i], chosen);
  return chosen;
}

Value sign(const Value& x) {
  if (x.dtype() == DType::Bool) refuse("sign does not take a bool");
  const Value unit = cast(cast(x > 0, DType::I32) - (x < 0), x.dtype());
  return is_float(x.dtype()) ? where(isnan(x), x, unit) : unit;
}

SinCos sin_cos_degrees(const Value& degrees) {
  const DefaultFloatScope scope(degrees.dtype() == DType::F64 ? DType::F64 : DType::F32);
  const Value quarter_turns = round(degrees / 90);
  return sin_cos(fma(quarter_turns, -90, degrees) * (pi / 180), quarter_turns);
}

void register_math(Registry& registry) {
  const auto unary = [&](const char* name, const char* summary, Value (*function)(const Value&)) {
    registry.add(
        {name, {{"x"}}, summary, [=](const Arguments& a) { return function(a[0].value()); }});
  };
  unary("abs", "The absolute value.", [](const Value& x) {
    return apply_as_python("abs", [](const Value& a, const Value&) { return abs(a); }, x, 0);
  });
  unary("floor", "Rounds down.", floor);
  unary("round", "Rounds to the nearest whole number, halves to even.", round);
  unary("sqrt", "The square root.", sqrt);
  unary("exp", "The exponential.", exp);
  unary("log", "The natural logarithm.", log);
  unary("sin", "The sine, of radians.", sin);
  unary("cos", "The cosine, of radians.", cos);
  unary("tan", "The tangent, of radians.", tan);
  unary("tanh", "The hyperbolic tangent.", tanh);
  unary("arctan", "The inverse tangent, in radians.", arctan);
  unary("expm1", "exp(x) - 1, precise near 0.", expm1);
  unary("log1p", "log(1 + x), precise near 0.", log1p);
  unary("log2", "The logarithm to base 2.", log2);
  unary("log10", "The logarithm to base 10.", log10);
  unary("ceil", "Rounds up.", ceil);
  unary("trunc", "Rounds towards zero.", trunc);
  unary("sign", "-1, 0 or 1, in the dtype of x. NaN stays NaN.", sign);
  unary("isnan", "Whether x is NaN.", isnan);
  unary("isinf", "Whether x is infinite.", isinf);
  unary("isfinite", "Whether x is neither NaN nor infinite.", isfinite);
  registry.add({"power",
                {{"x"}, {"exponent"}},
                "x to a power. Integers give an integer, and refuse a negative exponent.",
                [](const Arguments& a) { return power(a[0].value(), a[1].value()); }});
  registry.add({"arctan2",
                {{"y"}, {"x"}},
                "The angle of the point (x, y), from -pi to pi.",
                [](const Arguments& a) { return arctan2(a[0].value(), a[1].value()); }});

  registry.add({"minimum", {{"a"}, {"b"}}, "The lesser of two.", [](const Arguments& a) {
                  return minimum(a[0].value(), a[1].value());
                }});
  registry.add({"maximum", {{"a"}, {"b"}}, "The greater of two.", [](const Arguments& a) {
                  return maximum(a[0].value(), a[1].value());
                }});
  registry.add({"clip",
                {{"x"}, {"low"}, {"high"}},
                "Limits to a range. Either bound may be None.",
                [](const Arguments& a) {
                  Value x = a[0].value();
                  if (is_limiting(a[1], x, true)) x = maximum(x, a[1].value());
                  return is_limiting(a[2], x, false) ? minimum(x, a[2].value()) : x;
                }});
  registry.add(
      {"where",
       {{"condition"}, {"a"}, {"b"}},
       "Chooses element by element.",
       [](const Arguments& a) { return where(a[0].value(), a[1].value(), a[2].value()); }});
}

}  // namespace ab
