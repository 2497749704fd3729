#include "frontend/value.h"

#include <algorithm>
#include <format>

#include "frontend/control.h"
#include "frontend/tensor.h"
#include "frontend/tracer.h"
#include "frontend/uint64_arithmetic.h"

namespace ab {
namespace {

using ir::Opcode;

ir::Builder& scalar_builder() { return Tracer::current().builder; }

int kind_order(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

bool all_weak(const Values& values) { return std::ranges::all_of(values, &Value::is_weak); }

bool holds(DType dtype, int64_t number) {
  return !is_integer(dtype) || (number >= info(dtype).min && number <= info(dtype).max);
}

bool surely_holds(DType dtype, const ir::Value& x, int depth) {
  constexpr int kMaxDepth = 4;
  if (x.dtype() == DType::U64) return dtype == DType::U64;
  if (holds(dtype, info(x.dtype()).min) && holds(dtype, info(x.dtype()).max)) return true;
  const ir::Op* op = scalar_builder().definition(x);
  if (!op || depth == kMaxDepth) return false;
  const auto operand = [&](int i) { return surely_holds(dtype, op->operands[i], depth + 1); };
  if (op->code == Opcode::Const) return holds(dtype, op->number);
  if (op->code == Opcode::Select) return operand(1) && operand(2);
  return op->code == Opcode::Cast && !is_float(op->operands[0].dtype()) && operand(0);
}

/// Applies an opcode to the operands, element by element, as values of `dtype`.
Value arithmetic(Opcode code, DType dtype, const Values& operands) {
  const bool logical = dtype == DType::Bool && code >= Opcode::And && code <= Opcode::Xor;
  return map_elements(operands, [&](const Values& elements) {
    Values in;
    for (const Value& x : elements)
      in.push_back(cast(convert(x, dtype), logical ? dtype : get_arithmetic_dtype(dtype)));
    std::optional<Value> result;
    if (dtype == DType::U64) result = apply_to_uint64_bits(code, in);
    if (!result) result = Value(scalar_builder().apply(code, ssa(in)));
    return Value((ir::is_comparison(code) ? *result : cast(*result, dtype)).ssa(),
                 all_weak(elements));
  });
}

/// Plain bools are integers in arithmetic, as Python's are. NumPy divides its bools as int8.
DType get_result_dtype(Opcode code, const Value& a, const Value& b) {
  const DType promoted = promote(a, b);
  if (promoted != DType::Bool || code < Opcode::Add || code > Opcode::Mod) return promoted;
  if (all_weak({a, b})) return DType::I64;
  return code == Opcode::FloorDiv || code == Opcode::Mod ? DType::I8 : promoted;
}

Value binary(Opcode code, const Value& a, const Value& b) {
  return arithmetic(code, get_result_dtype(code, a, b), {a, b});
}

/// The dtype in which a sign is changed, which for a plain bool is that of a plain integer.
DType get_signed_dtype(const Value& x) {
  return x.is_weak() && x.dtype() == DType::Bool ? DType::I64 : x.dtype();
}

Value bitwise(Opcode code, std::string_view symbol, const Value& a, const Value& b) {
  if (is_float(promote(a, b))) {
    refuse(std::format("'{}' takes integers of a common dtype, not {} and {}", symbol,
                       info(a.dtype()).name, info(b.dtype()).name));
  }
  return binary(code, a, b);
}

/// A float32 that is ordered against every 8- and 16-bit integer as the plain float `x` is.
Value make_integer_threshold(const Value& x) {
  return cast(where(floor(x) == x, x, floor(x) + 0.5), DType::F32);
}

/// Integers compare by value, whatever their dtypes.
Value compare(Opcode code, const Value& a, const Value& b) {
  const DType promoted = promote(a, b);
  for (const bool is_left : {true, false}) {
    const Value& x = is_left ? a : b;
    const Value& other = is_left ? b : a;
    const auto compare_with = [&](const Value& replacement) {
      return is_left ? compare(code, replacement, b) : compare(code, a, replacement);
    };
    if (other.dtype() == DType::U64 && info(x.dtype()).kind == 'i') {
      const bool if_negative = code == Opcode::Ne || (code != Opcode::Eq && is_left);
      return where(x < 0, cast(if_negative, DType::Bool), compare_with(cast(x, DType::U64)));
    }
    if (x.is_weak() && x.dtype() == DType::F64 && promoted == DType::F32 &&
        !is_float(other.dtype()))
      return compare_with(make_integer_threshold(x));
  }
  if (is_float(promoted) || promoted == DType::U64) return arithmetic(code, promoted, {a, b});
  DType dtype = get_arithmetic_dtype(promoted);
  for (const Value& x : {a, b}) {
    if (!x.is_weak()) continue;
    const std::optional<int64_t> known = x.known_integer();
    if (!known || !holds(dtype, *known)) dtype = DType::I64;
  }
  return arithmetic(code, dtype, {a, b});
}

}  // namespace

struct Value::Flags {
  Value is_plain, has_overflowed;
};

Value::Value(double literal)
    : dtype_(DType::F64), literal_(ir::from_double(DType::F64, literal)), weak_(true) {}

Value Value::from_bits(DType dtype, ir::Scalar bits) {
  Value number(bits);
  number.dtype_ = dtype;
  number.weak_ = false;
  return number;
}

Value::Value(ir::Value ssa, bool weak) : dtype_(ssa.dtype()), weak_(weak) {
  const std::optional<ir::Scalar> constant = scalar_builder().constant_value(ssa);
  literal_ = constant.value_or(0);
  if (!constant) ssa_ = std::move(ssa);
}

Value Value::get_plain_flag() const { return flags_ ? flags_->is_plain : weak_; }

Value Value::get_overflow_flag() const { return flags_ ? flags_->has_overflowed : false; }

Value Value::with_flags(const Value& is_plain, const Value& has_overflowed) const {
  Value result = without_flags();
  if (is_plain.known_integer() != weak_ || has_overflowed.known_integer() != 0)
    result.flags_ = std::make_shared<const Flags>(is_plain, has_overflowed);
  return result;
}

Value Value::without_flags() const {
  Value result = *this;
  result.flags_ = nullptr;
  return result;
}

bool Value::is_in_scope() const {
  if (flags_ && !(flags_->is_plain.is_in_scope() && flags_->has_overflowed.is_in_scope()))
    return false;
  return !ssa_ || scalar_builder().in_scope(ssa_);
}

void Value::suggest_name(const std::string& name) const {
  if (ssa_) ssa_.suggest_name(name);
}

ir::Value Value::ssa() const {
  Tracer& tracer = Tracer::current();
  if (flags_) {
    check_here(!flags_->has_overflowed,
               std::format("a plain integer has overflowed {}\n  help: {}", info(dtype_).name,
                           weak_ ? "reduce it with '&' or '%' after each step, or use a float"
                                 : "call int() on every path, so that it is an int64"));
    return without_flags().ssa();
  }
  if (!ssa_) return tracer.builder.constant(dtype(), *known());
  if (tracer.builder.in_scope(ssa_)) return tracer.builder.cast(ssa_, dtype());
  const auto home = tracer.homes.find(ssa_);
  if (home == tracer.homes.end())
    refuse("a value is used outside the pipeline, function or loop that made it");
  refuse(
      std::format("a value is used outside the branch that made it\n  {}: made here\n"
                  "  help: return it from the branch, or keep it in a variable",
                  home->second));
}

std::optional<ir::Scalar> Value::known() const {
  if (ssa_ || (flags_ && flags_->has_overflowed.known_integer() != 0)) return std::nullopt;
  return dtype() == dtype_ ? literal_ : ir::evaluate(Opcode::Cast, dtype_, dtype(), literal_);
}

std::optional<int64_t> Value::known_integer() const {
  return is_float(dtype_) || (dtype_ == DType::U64 && literal_ < 0) ? std::nullopt : known();
}

std::string Value::identity() const {
  if (flags_) {
    return std::format("{}({}{})", without_flags().identity(), flags_->is_plain.identity(),
                       flags_->has_overflowed.identity());
  }
  return std::format(
      "{}{}{};", static_cast<int>(dtype_), weak_ ? '~' : '=',
      ssa_ ? std::format("{}", static_cast<const void*>(&ssa_.type())) : std::to_string(literal_));
}

Values traced(const ir::Values& values) { return Values(values.begin(), values.end()); }

ir::Values ssa(const Values& values) {
  ir::Values result;
  result.reserve(values.size());
  for (const Value& value : values) result.push_back(value.ssa());
  return result;
}

std::string describe(const Type& type) {
  std::string text = to_string(Type{type.dtype, type.shape});
  text.replace(0, info(type.dtype).short_name.size(), info(type.dtype).name);
  if (type.layout == Layout::Plain) return text;
  return text + (type.layout == Layout::HWC ? " (HWC)" : " (CHW)");
}

DType promote(const Value& a, const Value& b) {
  const DType x = a.dtype(), y = b.dtype();
  if (kind_order(x) < kind_order(y)) return promote(b, a);
  if (b.is_weak()) return x;
  if (!a.is_weak()) return promote_dtypes(x, y);
  return kind_order(x) == kind_order(y) ? y : is_float(x) ? get_fractional_dtype(y) : x;
}

DType promote(const Values& values) {
  // The weak values come last, as they take the dtype of all the others together.
  std::optional<Value> strong, weak;
  for (const Value& x : values) {
    if (!x.is_weak()) {
      strong = Value::from_bits(strong ? promote(*strong, x) : x.dtype(), 0);
    } else if (!weak || kind_order(x.dtype()) > kind_order(weak->dtype())) {
      weak = x;
    }
  }
  return strong && weak ? promote(*strong, *weak) : strong ? strong->dtype() : weak.value().dtype();
}

Value cast(const Value& x, DType dtype) {
  // Only a cast to float64 bypasses the default float, and keeps the precision of a weak float.
  const DefaultFloatScope scope(dtype == DType::F64 ? dtype : get_default_float());
  if (const std::optional<ir::Scalar> bits = x.known())
    return Value::from_bits(
        dtype, x.dtype() == dtype ? *bits : ir::evaluate(Opcode::Cast, x.dtype(), dtype, *bits));
  if (x.dtype() == dtype) return Value(x.ssa());
  return map_elements(
      {x}, [&](const Values& e) { return Value(scalar_builder().cast(e[0].ssa(), dtype)); });
}

bool surely_holds(DType dtype, const Value& x) { return surely_holds(dtype, x.ssa(), 0); }

Value convert(const Value& x, DType dtype) {
  const std::optional<int64_t> known = x.known_integer();
  if (known && !holds(dtype, *known)) {
    refuse(std::format("{} is out of range for {}", *known, info(dtype).name));
  }
  if (x.is_weak() && !known && is_integer(x.dtype()) && !surely_holds(dtype, x) &&
      !scalar_builder().varies(x.ssa())) {
    check_here((x >= info(dtype).min) & (x <= info(dtype).max),
               std::format("a plain integer is out of range for {}", info(dtype).name));
  }
  return cast(x, dtype);
}

Value weak_integer(const Value& x) { return Value(cast(x, DType::I64).ssa(), true); }

Value bitcast(const Value& x, DType dtype) {
  if (!has_arithmetic(x.dtype()) || !has_arithmetic(dtype) ||
      info(x.dtype()).size != info(dtype).size)
    refuse("bitcast converts between int32 and float32, or between int64 and float64");
  return map_elements({x}, [&](const Values& e) {
    return Value(scalar_builder().emit(Opcode::Bitcast, {e[0].ssa()}, {dtype}));
  });
}

Value operator+(const Value& a, const Value& b) { return binary(Opcode::Add, a, b); }
Value operator*(const Value& a, const Value& b) { return binary(Opcode::Mul, a, b); }
Value operator/(const Value& a, const Value& b) {
  // A plain number is taken as a float, so that it does not make a bool an int64 first.
  const Value plain_float = 0.0;
  const DType dtype = promote(a.is_weak() ? plain_float : a, b.is_weak() ? plain_float : b);
  const bool is_narrow = !is_float(dtype) && info(a.dtype()).size < 4 && info(b.dtype()).size < 4;
  return arithmetic(Opcode::Div, is_narrow ? DType::F32 : get_fractional_dtype(dtype), {a, b});
}
Value floor_div(const Value& a, const Value& b) { return binary(Opcode::FloorDiv, a, b); }
Value operator%(const Value& a, const Value& b) { return binary(Opcode::Mod, a, b); }
Value operator&(const Value& a, const Value& b) { return bitwise(Opcode::And, "&", a, b); }
Value operator|(const Value& a, const Value& b) { return bitwise(Opcode::Or, "|", a, b); }
Value operator^(const Value& a, const Value& b) { return bitwise(Opcode::Xor, "^", a, b); }
Value operator<<(const Value& a, const Value& b) { return bitwise(Opcode::Shl, "<<", a, b); }
Value operator>>(const Value& a, const Value& b) { return bitwise(Opcode::Shr, ">>", a, b); }
Value operator==(const Value& a, const Value& b) { return compare(Opcode::Eq, a, b); }
Value operator!=(const Value& a, const Value& b) { return compare(Opcode::Ne, a, b); }
Value operator<(const Value& a, const Value& b) { return compare(Opcode::Lt, a, b); }
Value operator<=(const Value& a, const Value& b) { return compare(Opcode::Le, a, b); }
Value operator>(const Value& a, const Value& b) { return b < a; }
Value operator>=(const Value& a, const Value& b) { return b <= a; }
Value operator!(const Value& x) { return cast(x, DType::Bool) ^ true; }
Value minimum(const Value& a, const Value& b) { return binary(Opcode::Min, a, b); }
Value maximum(const Value& a, const Value& b) { return binary(Opcode::Max, a, b); }
Value abs(const Value& x) { return arithmetic(Opcode::Abs, get_signed_dtype(x), {x}); }
Value sqrt(const Value& x) {
  return arithmetic(Opcode::Sqrt, get_fractional_dtype(x.dtype()), {x});
}

Value operator-(const Value& a, const Value& b) {
  if (promote(a, b) == DType::Bool && !all_weak({a, b}))
    refuse("'-' does not take two bools\n  help: use '^'");
  return binary(Opcode::Sub, a, b);
}

Value operator-(const Value& x) {
  const DType dtype = get_signed_dtype(x);
  if (dtype == DType::Bool) refuse("'-' does not take a bool\n  help: use '~'");
  return arithmetic(Opcode::Neg, dtype, {x});
}

Value operator~(const Value& x) {
  if (x.dtype() == DType::Bool) return !x;
  return bitwise(Opcode::Xor, "~", x,
                 is_integer(x.dtype()) && !x.is_weak() ? cast(-1, x.dtype()) : -1);
}

Value clip(const Value& x, const Value& low, const Value& high) {
  return minimum(maximum(x, low), high);
}

Value where(const Value& condition, const Value& a, const Value& b) {
  // A mask selects plain floats as float32, which is what arithmetic on bools gives.
  const bool is_from_mask = condition.rank() > 0 && all_weak({a, b}) && is_float(promote(a, b));
  const DType dtype = is_from_mask ? DType::F32 : promote(a, b);
  return map_elements({condition, a, b}, [&](const Values& e) {
    const Values operands{cast(e[0], DType::Bool), convert(e[1], dtype), convert(e[2], dtype)};
    return Value(scalar_builder().apply(Opcode::Select, ssa(operands)),
                 !is_from_mask && all_weak({a, b}));
  });
}

Value floor(const Value& x) {
  return is_float(x.dtype()) ? arithmetic(Opcode::Floor, x.dtype(), {x}) : x;
}

Value round(const Value& x) {
  return is_float(x.dtype()) ? arithmetic(Opcode::Rint, x.dtype(), {x}) : x;
}

Value fma(const Value& a, const Value& b, const Value& c) {
  return arithmetic(Opcode::Fma, get_arithmetic_dtype(get_fractional_dtype(promote({a, b, c}))),
                    {a, b, c});
}

}  // namespace ab
