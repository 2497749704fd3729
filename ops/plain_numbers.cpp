#include "ops/plain_numbers.h"

#include <cmath>
#include <format>

#include "frontend/control.h"
#include "frontend/tensor.h"
#include "frontend/tracer.h"
#include "ops/array.h"
#include "ops/math.h"

namespace ab {
namespace {

/// A scalar or a tensor of one element as a weak number.
Value to_plain_number(const Value& x) {
  const Value number = x.rank() == 0 ? x : reshape(x, {});
  if (number.dtype() == DType::U64)
    check_here(number <= INT64_MAX, "a plain integer is out of range for int64");
  if (is_integer(number.dtype())) return weak_integer(number);
  return Value((is_half(number.dtype()) ? cast(number, DType::F32) : number).ssa(), true);
}

/// What Python's `int(x)` gives.
Value to_plain_integer(const Value& x) {
  const Value number = to_plain_number(x);
  if (is_float(number.dtype()))
    check_here((number >= -0x1p63) & (number < 0x1p63),
               "int() takes a finite number that int64 holds");
  return weak_integer(number);
}

/// Rounds an integer to a multiple of `unit`, halves to the even multiple.
Value round_to_multiple(const Value& x, int64_t unit) {
  const Value wide = x.is_weak() || x.dtype() == DType::U64 ? x : cast(x, DType::I64);
  const Value quotient = floor_div(wide, unit), remainder = wide % unit;
  const Value rounded = (quotient + (remainder + (quotient & 1) > unit / 2)) * unit;
  return x.is_weak() ? rounded : cast(rounded, x.dtype());
}

/// What `round(x, digits)` gives. NumPy rounds the scaled float, and Python the exact product.
Value round_to_digits(const Value& x, int digits) {
  const double scale = std::pow(10.0, std::abs(digits));
  if (!is_float(x.dtype()))
    return digits >= 0 ? x : round_to_multiple(x, static_cast<int64_t>(scale));
  const Value scaled = digits >= 0 ? x * scale : x / scale;
  const auto unscale = [&](const Value& y) { return digits >= 0 ? y / scale : y * scale; };
  if (!x.is_weak()) return unscale(round(scaled));
  const Value error = digits >= 0 ? fma(x, scale, -scaled) : fma(-scaled, scale, x);
  const Value is_false_tie = (scaled - floor(scaled) == 0.5) & (error != 0);
  const Value rounded = where(is_false_tie, floor(scaled) + (error > 0), round(scaled));
  return where(abs(scaled) < 0x1p53, unscale(rounded), x);
}

/// `a if condition else b`, which keeps track of a plain integer beside one with a dtype.
Object select_number(const Value& condition, const Value& a, const Value& b) {
  const auto is_integer_scalar = [](const Value& x) {
    return x.rank() == 0 && is_integer(x.dtype());
  };
  if (!is_integer_scalar(a) || !is_integer_scalar(b) || a.is_weak() == b.is_weak() ||
      Tracer::current().builder.in_elements())
    return where(condition, a, b);
  return if_(condition, {[&] { return a; }}, {[&] { return b; }});
}

}  // namespace

void register_plain_numbers(Registry& registry) {
  const Parameter x{"x"};
  registry.add({"item",
                {x},
                "A scalar as a plain number, which takes the dtype of what it meets.",
                [](const Arguments& a) { return to_plain_number(a[0].value()); }});
  registry.add({"_int", {x}, "What Python's `int(x)` gives.", [](const Arguments& a) {
                  return to_plain_integer(a[0].value());
                }});
  registry.add(
      {"_large_integer",
       {{"bits"}, {"other"}},
       "A plain integer from 2^63 on, given as its int64 bits, in an operation with `other`.",
       [](const Arguments& a) {
         const Value other = a[1].value(), number = cast(a[0].scalar(), DType::U64);
         if (is_float(other.dtype())) return to_plain_number(cast(number, DType::F64));
         if (other.dtype() == DType::U64) return number;
         refuse(std::format("{} is out of range for {}",
                            static_cast<uint64_t>(number.known().value_or(0)),
                            info(other.dtype()).name));
       }});
  registry.add({"_plain_beside",
                {x, {"other"}},
                "A field that holds Python numbers, in an operation with `other`. It is weak if "
                "`other` has a dtype, and otherwise keeps its own for an output.",
                [](const Arguments& a) {
                  const Value *number = a[0].object.get<Value>(), *other = a[1].object.get<Value>();
                  const bool is_weakened =
                      number && number->dtype() != DType::U64 && other && !other->is_weak();
                  return is_weakened ? Object(to_plain_number(*number)) : a[0].object;
                }});
  registry.add(
      {"_round", {x, {"digits"}}, "What `round(x, digits)` gives.", [](const Arguments& a) {
         const int min_digits = is_float(a[0].value().dtype()) ? -22 : -18;
         return round_to_digits(a[0].value(), a[1].known_integer(min_digits, 22));
       }});
  registry.add(
      {"_select",
       {{"condition"}, {"a"}, {"b"}},
       "One step of Python's `min` or `max`.",
       [](const Arguments& a) { return select_number(a[0].value(), a[1].value(), a[2].value()); }});
}

}  // namespace ab
