#include "frontend/uint64_arithmetic.h"

namespace ab {
namespace {

/// Maps the unsigned order to the signed one, and back.
Value flip_sign_bit(const Value& bits) { return bits ^ INT64_MIN; }

Value is_at_least_unsigned(const Value& a, const Value& b) {
  return flip_sign_bit(a) >= flip_sign_bit(b);
}

Value halve_unsigned(const Value& bits) { return (bits >> 1) & INT64_MAX; }

/// Half of `a` is not negative, so a signed division gives all but the quotient's last bit.
Value divide_unsigned(const Value& a, const Value& b) {
  const Value estimate = where(b < 0, 0, floor_div(halve_unsigned(a), b) << 1);
  return where(b == 0, 0, estimate + is_at_least_unsigned(a - estimate * b, b));
}

}  // namespace

std::optional<Value> apply_to_uint64_bits(ir::Opcode code, const Values& bits) {
  const Value& a = bits.front();
  const Value& b = bits.back();
  // clang-format off
  switch (code) {
    case ir::Opcode::Abs: return a;
    case ir::Opcode::Lt: return !is_at_least_unsigned(a, b);
    case ir::Opcode::Le: return is_at_least_unsigned(b, a);
    case ir::Opcode::Min: return where(is_at_least_unsigned(a, b), b, a);
    case ir::Opcode::Max: return where(is_at_least_unsigned(a, b), a, b);
    case ir::Opcode::Shr: return where(b == 0, a, halve_unsigned(a) >> (b - 1));
    case ir::Opcode::FloorDiv: return divide_unsigned(a, b);
    case ir::Opcode::Mod: return where(b == 0, 0, a - divide_unsigned(a, b) * b);
    default: return std::nullopt;
  }
  // clang-format on
}

}  // namespace ab
