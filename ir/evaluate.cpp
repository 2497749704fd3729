#include "ir/evaluate.h"

#include <type_traits>

#include "ir/arithmetic.h"

namespace ab::ir {
namespace {

/// Calls `visit` with a zero of the C++ type that holds `dtype`.
template <class Visit>
auto dispatch(DType dtype, const Visit& visit) {
  // clang-format off
  switch (dtype) {
    case DType::Bool: return visit(false);
    case DType::U8: return visit(math::u8{0});
    case DType::I8: return visit(math::i8{0});
    case DType::U16: return visit(math::u16{0});
    case DType::I16: return visit(math::i16{0});
    case DType::I32: return visit(0);
    case DType::I64: return visit(0LL);
    case DType::F16: return visit(math::f16{});
    case DType::BF16: return visit(math::bf16{});
    case DType::F64: return visit(0.0);
    case DType::U32: return visit(math::u32{0});
    case DType::U64: return visit(math::u64{0});
    case DType::F32: break;
  }
  // clang-format on
  return visit(0.0f);
}

template <class T>
Scalar pack(T value) {
  if constexpr (std::is_same_v<T, double>) return math::bitcast<Scalar>(value);
  if constexpr (math::kIsFloat<T> || math::kIsHalf<T>) return from_float(math::cast<float>(value));
  return static_cast<Scalar>(value);
}

template <class T>
T unpack(Scalar scalar) {
  if constexpr (std::is_same_v<T, double>) return math::bitcast<double>(scalar);
  if constexpr (math::kIsFloat<T> || math::kIsHalf<T>) return math::cast<T>(to_float(scalar));
  return static_cast<T>(scalar);
}

template <class T>
Scalar compute(Opcode code, T a, T b, T c) {
  using enum Opcode;
  constexpr bool kHasArithmetic = sizeof(T) >= 4 && std::is_signed_v<T>;
  if (code == Eq) return math::eq(a, b);
  if (code == Ne) return math::ne(a, b);
  if (code == Lt) return math::lt(a, b);
  if (code == Le) return math::le(a, b);
  if constexpr (std::is_floating_point_v<T>) {
    if (code == Div) return pack(math::div(a, b));
    if (code == Fma) return pack(math::fma(a, b, c));
    if (code == Floor) return pack(math::floor(a));
    if (code == Rint) return pack(math::rint(a));
    if (code == Sqrt) return pack(math::sqrt(a));
  } else if constexpr (std::is_integral_v<T>) {
    if (code == And) return pack(math::bit_and(a, b));
    if (code == Or) return pack(math::bit_or(a, b));
    if (code == Xor) return pack(math::bit_xor(a, b));
    if constexpr (kHasArithmetic) {
      if (code == Shl) return pack(math::shl(a, b));
      if (code == Shr) return pack(math::shr(a, b));
    }
  }
  if constexpr (kHasArithmetic) {
    if (code == Add) return pack(math::add(a, b));
    if (code == Sub) return pack(math::sub(a, b));
    if (code == Mul) return pack(math::mul(a, b));
    if (code == FloorDiv) return pack(math::floor_div(a, b));
    if (code == Mod) return pack(math::mod(a, b));
    if (code == Min) return pack(math::min(a, b));
    if (code == Max) return pack(math::max(a, b));
    if (code == Neg) return pack(math::neg(a));
    if (code == Abs) return pack(math::abs(a));
  }
  throw InternalError(std::string(info(code).name) + " is not defined on this dtype");
}

}  // namespace

Scalar from_float(float value) { return math::bitcast<int32_t>(value); }

float to_float(Scalar scalar) { return math::bitcast<float>(static_cast<int32_t>(scalar)); }

Scalar from_double(DType dtype, double value) {
  return evaluate(Opcode::Cast, DType::F64, dtype, pack(value));
}

double to_double(DType dtype, Scalar scalar) {
  return unpack<double>(evaluate(Opcode::Cast, dtype, DType::F64, scalar));
}

Scalar read_scalar(DType dtype, const void* data, int64_t index) {
  return dispatch(dtype, [&]<class T>(T) { return pack(static_cast<const T*>(data)[index]); });
}

void write_scalar(DType dtype, void* data, int64_t index, Scalar value) {
  dispatch(dtype, [&]<class T>(T) { static_cast<T*>(data)[index] = unpack<T>(value); });
}

Scalar evaluate(Opcode code, DType from, DType to, Scalar a, Scalar b, Scalar c) {
  if (code == Opcode::Select) return a ? b : c;
  if (code == Opcode::Bitcast) return a;
  return dispatch(from, [&]<class T>(T) {
    if (code != Opcode::Cast) return compute(code, unpack<T>(a), unpack<T>(b), unpack<T>(c));
    return dispatch(to, [&]<class To>(To) { return pack(math::cast<To>(unpack<T>(a))); });
  });
}

}  // namespace ab::ir
