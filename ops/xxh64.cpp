#include "ops/xxh64.h"

#include <array>
#include <bit>

#include "frontend/control.h"
#include "frontend/tensor.h"

namespace ab::xxh64 {
namespace {

constexpr auto kPrime1 = static_cast<int64_t>(0x9E3779B185EBCA87);
constexpr auto kPrime2 = static_cast<int64_t>(0xC2B2AE3D27D4EB4F);
constexpr auto kPrime3 = static_cast<int64_t>(0x165667B19E3779F9);
constexpr auto kPrime4 = static_cast<int64_t>(0x85EBCA77C2B2AE63);
constexpr auto kPrime5 = static_cast<int64_t>(0x27D4EB2F165667C5);

// These treat an int64 as unsigned.

Value shift_right(const Value& x, int count) {
  return (x >> count) & static_cast<int64_t>(UINT64_MAX >> count);
}

Value rotate_left(const Value& x, int count) { return (x << count) | shift_right(x, 64 - count); }

/// Barrett's reduction, since SIMD lanes cannot divide. The divisor is from 1 to 2^59.
Value unsigned_remainder(const Value& x, const Value& divisor) {
  const Value inverse = floor_div(INT64_MAX, divisor) << 1;
  const auto high = [](const Value& v) { return shift_right(v, 32); };
  const auto low = [](const Value& v) { return v & UINT32_MAX; };
  // The upper word of x * inverse, which is less than 8 short of the quotient.
  const Value quotient =
      high(x) * high(inverse) + high(high(x) * low(inverse)) + high(low(x) * high(inverse));
  Value rest = x - quotient * divisor;
  for (const int times : {4, 2, 1})
    rest = where(rest >= divisor * times, rest - divisor * times, rest);
  return rest;
}

Value load_little_endian(const Value& bytes, const Value& offset, int byte_count) {
  Value word = cast(0, DType::I64);
  for (int i = 0; i < byte_count; ++i)
    word = word | (cast(unchecked::load(bytes, {offset + i}), DType::I64) << (8 * i));
  return word;
}

Value scramble_word(const Value& word) { return rotate_left(word * kPrime2, 31) * kPrime1; }

Value absorb_word(const Value& state, const Value& word) {
  return rotate_left(state ^ scramble_word(word), 27) * kPrime1 + kPrime4;
}

Value apply_avalanche(Value state) {
  state = (state ^ shift_right(state, 33)) * kPrime2;
  state = (state ^ shift_right(state, 29)) * kPrime3;
  return state ^ shift_right(state, 32);
}

/// Returns the state after the first `stripe_count` blocks of 32 bytes.
Value absorb_stripes(const Value& bytes, const Value& stripe_count, const Value& seed) {
  const Values initial{seed + kPrime1 + kPrime2, seed + kPrime2, seed, seed - kPrime1};
  const Values lanes = fold(stripe_count, initial, [&](const Value& stripe, Values next) {
    for (int lane = 0; lane < 4; ++lane) {
      const Value word = load_little_endian(bytes, stripe * 32 + lane * 8, 8);
      next[lane] = rotate_left(next[lane] + word * kPrime2, 31) * kPrime1;
    }
    return Trip{true, next};
  });
  Value state = rotate_left(lanes[0], 1) + rotate_left(lanes[1], 7) + rotate_left(lanes[2], 12) +
                rotate_left(lanes[3], 18);
  for (const Value& lane : lanes) state = (state ^ scramble_word(lane)) * kPrime1 + kPrime4;
  return where(stripe_count > 0, state, seed + kPrime5);
}

}  // namespace

Value hash_word(const Value& word, const Value& seed) {
  return apply_avalanche(absorb_word(seed + kPrime5 + 8, word));
}

Value hash_vector(const Value& bytes, const Value& seed) {
  const Value length = extent(bytes, 0);
  Value state = absorb_stripes(bytes, length >> 5, seed) + cast(length, DType::I64);
  // Absorbs as many words of `width` bytes as the last `length % block_size` bytes hold.
  const auto absorb_tail = [&](int block_size, int width, const auto& absorb) {
    const Value remainder = length & (block_size - 1);
    state = fold(floor_div(remainder, width), {state}, [&](const Value& i, const Values& carried) {
      const Value word = load_little_endian(bytes, length - remainder + i * width, width);
      return Trip{true, {absorb(carried[0], word)}};
    })[0];
  };
  absorb_tail(32, 8, absorb_word);
  absorb_tail(8, 4, [](const Value& previous, const Value& word) {
    return rotate_left(previous ^ (word * kPrime1), 23) * kPrime2 + kPrime3;
  });
  absorb_tail(4, 1, [](const Value& previous, const Value& byte) {
    return rotate_left(previous ^ (byte * kPrime5), 11) * kPrime1;
  });
  return apply_avalanche(state);
}

Value find_bucket(const Value& hash, const Value& bucket_count) {
  const bool is_power_of_two =
      std::has_single_bit<uint64_t>(bucket_count.known_integer().value_or(0));
  return is_power_of_two ? hash & (bucket_count - 1) : unsigned_remainder(hash, bucket_count);
}

}  // namespace ab::xxh64
