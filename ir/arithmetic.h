// The one definition of scalar arithmetic. The interpreter includes this file, and all emitted
// source starts with it, so it includes nothing. Every function is total and correctly rounded.
#ifndef ANABRANCH_ARITHMETIC
#define ANABRANCH_ARITHMETIC

#ifdef __CUDACC__
#define AB_FN __device__ __forceinline__
#define AB_LIBM(name) ::name
#else
#define AB_FN inline __attribute__((always_inline))
#define AB_LIBM(name) __builtin_##name
#endif

namespace ab::math {

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned;
using i32 = int;
using u64 = unsigned long long;
using i64 = long long;
using f32 = float;
using f64 = double;
// The bits of the 16-bit floats.
enum class f16 : u16 {};
enum class bf16 : u16 {};

template <class To, class From>
AB_FN To bitcast(From x) {
#ifdef __CUDACC__
  To y;
  memcpy(&y, &x, sizeof y);
  return y;
#else
  return __builtin_bit_cast(To, x);
#endif
}

// Integers wrap. A zero divisor gives 0, and a shift by a count outside the width shifts all out.
#define AB_INTEGER_ARITHMETIC(T, U)                                                        \
  AB_FN T add(T a, T b) { return T(U(a) + U(b)); }                                         \
  AB_FN T sub(T a, T b) { return T(U(a) - U(b)); }                                         \
  AB_FN T mul(T a, T b) { return T(U(a) * U(b)); }                                         \
  AB_FN T neg(T a) { return T(-U(a)); }                                                    \
  AB_FN T abs(T a) { return a < 0 ? neg(a) : a; }                                          \
  AB_FN T min(T a, T b) { return a < b ? a : b; }                                          \
  AB_FN T max(T a, T b) { return a > b ? a : b; }                                          \
  AB_FN T shl(T a, T b) { return U(b) < 8 * sizeof(T) ? T(U(a) << b) : 0; }                \
  AB_FN T shr(T a, T b) { return a >> (U(b) < 8 * sizeof(T) ? b : T(8 * sizeof(T) - 1)); } \
  AB_FN T floor_div(T a, T b) {                                                            \
    if (b == 0 || b == -1) return mul(a, b);                                               \
    return a / b - T(a % b != 0 && (a < 0) != (b < 0));                                    \
  }                                                                                        \
  AB_FN T mod(T a, T b) { return b == 0 ? 0 : sub(a, mul(floor_div(a, b), b)); }
AB_INTEGER_ARITHMETIC(i32, u32)
AB_INTEGER_ARITHMETIC(i64, u64)
#undef AB_INTEGER_ARITHMETIC

// In `min` and `max`, NaN wins, as in NumPy.
#define AB_FLOAT_ARITHMETIC(T, suffix)                                    \
  AB_FN T add(T a, T b) { return a + b; }                                 \
  AB_FN T sub(T a, T b) { return a - b; }                                 \
  AB_FN T mul(T a, T b) { return a * b; }                                 \
  AB_FN T div(T a, T b) { return a / b; }                                 \
  AB_FN T neg(T a) { return -a; }                                         \
  AB_FN T abs(T a) { return AB_LIBM(fabs##suffix)(a); }                   \
  AB_FN T fma(T a, T b, T c) { return AB_LIBM(fma##suffix)(a, b, c); }    \
  AB_FN T floor(T a) { return AB_LIBM(floor##suffix)(a); }                \
  AB_FN T rint(T a) { return AB_LIBM(rint##suffix)(a); }                  \
  AB_FN T sqrt(T a) { return AB_LIBM(sqrt##suffix)(a); }                  \
  AB_FN T copy_sign(T a, T b) { return AB_LIBM(copysign##suffix)(a, b); } \
  AB_FN T min(T a, T b) { return a < b || a != a ? a : b; }               \
  AB_FN T max(T a, T b) { return a > b || a != a ? a : b; }
AB_FLOAT_ARITHMETIC(f32, f)
AB_FLOAT_ARITHMETIC(f64, )
#undef AB_FLOAT_ARITHMETIC

/// The exact remainder of truncating division, by long division: each subtraction is exact.
template <class T>
AB_FN T truncated_mod(T a, T b) {
  T rest = abs(a);
  const T divisor = abs(b);
  if (!(divisor > 0) || !(rest < bitcast<f32>(0x7f800000))) return bitcast<f32>(0x7fc00000);
  if (rest < divisor) return a;
  T step = divisor;
  while (step * 2 <= rest) step *= 2;
  while (true) {
    if (rest >= step) rest -= step;
    if (step == divisor) return a < 0 ? -rest : rest;
    step *= T(0.5);
  }
}

/// For floats. The remainder takes the sign of the divisor.
template <class T>
AB_FN T mod(T a, T b) {
  const T rest = truncated_mod(a, b);
  if (rest == 0) return copy_sign(T(0), b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

/// For floats.
template <class T>
AB_FN T floor_div(T a, T b) {
  if (b == 0) return a / b;
  const T rest = truncated_mod(a, b);
  const T quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? T(1) : T(0));
  if (quotient == 0) return copy_sign(T(0), a / b);
  return quotient - floor(quotient) > T(0.5) ? floor(quotient) + 1 : floor(quotient);
}

// clang-format off
template <class T> AB_FN T bit_and(T a, T b) { return a & b; }
template <class T> AB_FN T bit_or(T a, T b) { return a | b; }
template <class T> AB_FN T bit_xor(T a, T b) { return a ^ b; }
template <class T> AB_FN auto eq(T a, T b) { return a == b; }
template <class T> AB_FN auto ne(T a, T b) { return a != b; }
template <class T> AB_FN auto lt(T a, T b) { return a < b; }
template <class T> AB_FN auto le(T a, T b) { return a <= b; }
template <class C, class T> AB_FN T select(C condition, T a, T b) { return condition ? a : b; }

template <class T> constexpr bool kIsHalf = __is_enum(T);
template <class T> constexpr bool kIsFloat = false;
template <> inline constexpr bool kIsFloat<f32> = true;
template <> inline constexpr bool kIsFloat<f64> = true;
template <class T> constexpr bool kIsBool = T(2) == T(1);
template <class T> constexpr i64 kMax = i64(~0ull >> (64 - 8 * sizeof(T) + (T(-1) < T(1))));
template <class T> constexpr i64 kMin = T(-1) < T(1) ? -kMax<T> - 1 : 0;
// clang-format on

/// Every NaN narrows to this, in both 16-bit formats.
constexpr i32 kHalfNan = 0x7fff;

/// To the nearest bfloat16, ties to even. The bits are an i32 or a vector of them.
template <class Bits>
AB_FN Bits bf16_bits(Bits bits) {
  const Bits magnitude = bits & 0x7fffffff, low = (bits & 0xffff) + (bits >> 16 & 1);
  return magnitude > 0x7f800000 ? Bits{} + kHalfNan
                                : (bits >> 16 & 0xffff) + ((low + 0x7fff) >> 16);
}

AB_FN bf16 narrow(f32 x, bf16) { return bf16(bf16_bits(bitcast<i32>(x))); }
AB_FN f32 widen(bf16 x) { return bitcast<f32>(u32(x) << 16); }

AB_FN f16 narrow(f32 x, f16) {
#ifdef __CUDACC__
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return f16(bits);
#else
  if (x != x) return f16(kHalfNan);
  // Adding a power of two 13 binary places higher rounds the magnitude to a float16's precision,
  // and leaves the count of its last places in the low bits.
  const f32 magnitude = min(abs(x), 65536.0f);
  const i32 exponent = max(bitcast<i32>(magnitude) >> 23, 127 - 14);
  const i32 places = bitcast<i32>(magnitude + bitcast<f32>((exponent + 13) << 23)) & 0xfff;
  return f16((bitcast<u32>(x) >> 16 & 0x8000) | (((exponent - (127 - 14)) << 10) + places));
#endif
}

AB_FN f32 widen(f16 x) {
#ifdef __CUDACC__
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(u16(x)));
  return value;
#else
  const u32 shifted = (u32(x) & 0x7fff) << 13;
  const f32 magnitude = shifted >= 0x7c00 << 13 ? bitcast<f32>(shifted | 0x7f800000)
                                                : bitcast<f32>(shifted) * 0x1p112f;
  return u32(x) & 0x8000 ? -magnitude : magnitude;
#endif
}

/// To float32, choosing the neighbour with an odd mantissa where that is inexact. Rounding the
/// result to 16 bits then equals rounding `x` once.
AB_FN f32 round_to_odd(f64 x) {
  const f32 nearest = f32(x);
  if (nearest == x || x != x) return nearest;
  return bitcast<f32>((bitcast<i32>(nearest) - i32(abs(f64(nearest)) > abs(x))) | 1);
}

/// Integers wrap into a narrower type. Floats truncate and saturate, and NaN becomes 0. The
/// 16-bit floats convert through float32.
template <class To, class From>
AB_FN To cast(From x) {
  if constexpr (kIsHalf<From>) {
    return cast<To>(widen(x));
  } else if constexpr (kIsHalf<To> && kIsFloat<From> && sizeof(From) == 8) {
    return narrow(round_to_odd(x), To{});
  } else if constexpr (kIsHalf<To>) {
    return narrow(f32(x), To{});
  } else if constexpr (kIsBool<To>) {
    return x != From(0);
  } else if constexpr (kIsFloat<From> && !kIsFloat<To>) {
#ifdef __CUDACC__
    if constexpr (sizeof(From) == 4 && sizeof(To) == 1 && kMin<To> == 0) {
      u32 level;
      asm("cvt.rzi.sat.u8.f32 %0, %1;" : "=r"(level) : "f"(x));
      __builtin_assume(level < 256);
      return To(level);
    }
    // The hardware's 32-bit conversion already saturates and maps NaN to 0.
    if constexpr (sizeof(From) == 4 && sizeof(To) <= 4 && kMax<To> <= kMax<i32>) {
      return To(min(max(__float2int_rz(x), i32(kMin<To>)), i32(kMax<To>)));
    }
#endif
    return x != x                    ? To(0)
           : x <= From(kMin<To>)     ? To(kMin<To>)
           : x >= From(To(kMax<To>)) ? To(kMax<To>)
                                     : To(x);
  } else {
#ifdef __CUDACC__
    // From 32 bits, the conversion runs at four times the rate of one from 8 or 16 bits.
    if constexpr (kIsFloat<To> && sizeof(To) == 4 && sizeof(From) < 4 && !kIsBool<From>) {
      f32 real;
      asm("cvt.rn.f32.s32 %0, %1;" : "=f"(real) : "r"(i32(x)));
      return real;
    }
#endif
    return To(x);
  }
}

/// Philox4x32-10 (Salmon et al., 2011), in place on the counter `c`. A Word is a u32 or a vector of
/// them, and `high` gives the upper half of its product with a u32.
template <class Word, class High>
AB_FN void philox(Word k0, Word k1, Word (&c)[4], High high) {
  constexpr u32 kFirst = 0xD2511F53u, kSecond = 0xCD9E8D57u;
  for (int round = 0; round < 10; ++round) {
    const Word c0 = c[0], c2 = c[2];
    c[0] = high(c2, kSecond) ^ c[1] ^ k0;
    c[1] = c2 * kSecond;
    c[2] = high(c0, kFirst) ^ c[3] ^ k1;
    c[3] = c0 * kFirst;
    k0 += 0x9E3779B9u;
    k1 += 0xBB67AE85u;
  }
}

/// The first two words of Philox, with each pair of words low half first. A draw is
/// random(sample key, site, counter).
AB_FN i64 random(u64 key, u64 first, u64 second) {
  u32 c[4] = {u32(first), u32(first >> 32), u32(second), u32(second >> 32)};
  philox(u32(key), u32(key >> 32), c, [](u32 a, u32 b) { return u32(u64(a) * b >> 32); });
  return i64(u64(c[1]) << 32 | c[0]);
}

AB_FN u64 sample_key(u64 seed, u32 epoch, i64 id, u32 occurrence) {
  return random(seed, id, u64(occurrence) << 32 | epoch);
}

}  // namespace ab::math

#endif
