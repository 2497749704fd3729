#include "ops/large_angle.h"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "frontend/control.h"
#include "frontend/tensor.h"

namespace ab {
namespace {

/// The terms add up to kTermScale / (2 pi). Without the scale, the last ones would underflow.
constexpr double kTermScale = 0x1p200;
constexpr std::array kTurnsPerRadianTerms{
    0x1.45f306dc9c883p+197,  -0x1.6b01ec5417056p+143, -0x1.6447e493ad4cep+89,
    0x1.e21c820ff28b2p+35,   -0x1.508510ea79237p-20,  0x1.b8e909374b802p-76,
    -0x1.b6d115f62e6dep-130, -0x1.80f10a71a76b3p-185, 0x1.cfba208d7d4bbp-240,
    -0x1.2edec598e3f65p-296, -0x1.741037d8cdc54p-351, 0x1.cc1a99cfa4e42p-405,
    0x1.7e2ef7e4a0ec8p-460,  -0x1.da00087e99fc0p-520, -0x1.0d0ee74a5f593p-574,
    0x1.f6d367ecf27cbp-630,  0x1.36e9e8c7ecd3dp-687,  -0x1.00ae9456c229cp-741,
    -0x1.41a0e84c2f8c6p-798, -0x1.0eb5ada2b2809p-855};
/// The terms whose product with a float32 can be significant.
constexpr int kFloat32TermCount = 4;

Value remove_whole_turns(const Value& turns) { return turns - round(turns); }

}  // namespace

Value reduce_large_angle(const Value& radians) {
  const bool is_float32 = radians.dtype() == DType::F32;
  const Value is_large = abs(radians) > (is_float32 ? 0x1p17 : 0x1p44);
  if (is_large.known_integer() == 0) return radians;
  const auto bytes =
      std::bit_cast<std::array<char, sizeof kTurnsPerRadianTerms>>(kTurnsPerRadianTerms);
  const int all_term_count = kTurnsPerRadianTerms.size();
  const Value terms = make_constant({DType::F64, {all_term_count}}, {bytes.begin(), bytes.end()});
  const Value term_count = cast(is_float32 ? kFloat32TermCount : all_term_count, DType::I32);
  const DefaultFloatScope exact_literals(DType::F64);
  // A product and its rounding error are both exact, and so are their fractional parts.
  const auto add_term = [&](const Value& index, const Values& carried) {
    const Value scaled = cast(radians, DType::F64) * (1 / kTermScale);
    const Value term = unchecked::load(terms, {index}), product = scaled * term;
    const Value error = fma(scaled, term, -product);
    const Value turns = remove_whole_turns(carried[0] + remove_whole_turns(product));
    return Trip{true, {remove_whole_turns(turns + remove_whole_turns(error))}};
  };
  const Value turns = fold(where(is_large, term_count, 0), {cast(0, DType::F64)}, add_term)[0];
  return where(is_large, cast(turns * (2 * std::numbers::pi), radians.dtype()), radians);
}

}  // namespace ab
