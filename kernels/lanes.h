// The arithmetic of ir/arithmetic.h on SIMD lanes, for emitted host code, with the same results.
// A dtype narrower than 32 bits takes a 32-bit lane, and a true bool is all ones. uint32 and uint64
// take the lanes of int32 and int64.
//
// Where compilers have no common spelling for an x86 instruction, it is inline assembly:
// <immintrin.h> alone would take longer to compile than a whole pipeline.
namespace ab::math {

#if defined(__AVX512BW__) && defined(__AVX512DQ__)
#define AB_AVX512
#define AB_AVX
constexpr i32 kLanes = 16;
#elif defined(__AVX2__) && defined(__FMA__)
#define AB_AVX
constexpr i32 kLanes = 8;
#else
constexpr i32 kLanes = 4;
#endif

typedef i32 vi32 __attribute__((vector_size(4 * kLanes)));
typedef u32 vu32 __attribute__((vector_size(4 * kLanes)));
typedef f32 vf32 __attribute__((vector_size(4 * kLanes)));

typedef u8 vbytes __attribute__((vector_size(4 * kLanes)));
/// Two neighbouring 32-bit lanes in each element.
typedef u64 vpairs __attribute__((vector_size(4 * kLanes)));
typedef i64 vwide __attribute__((vector_size(4 * kLanes)));

typedef f64 vdoubles __attribute__((vector_size(4 * kLanes)));

/// Two registers. One vector of twice the size would live in memory, and compile very slowly.
template <class T, class Half>
struct Halves {
  Half first, second;
  AB_FN T& operator[](i32 lane) { return reinterpret_cast<T*>(this)[lane]; }
  AB_FN T operator[](i32 lane) const { return reinterpret_cast<const T*>(this)[lane]; }
};
using vi64 = Halves<i64, vwide>;
using vf64 = Halves<f64, vdoubles>;

template <int... kIndex>
struct Indices {};
template <int kCount, int... kIndex>
struct Count : Count<kCount - 1, kCount - 1, kIndex...> {};
template <int... kIndex>
struct Count<0, kIndex...> : Indices<kIndex...> {};

template <class Pick, class V, int... kIndex>
AB_FN V shuffle(V a, V b, Pick, Indices<kIndex...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick{}(kIndex)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Pick{}(kIndex)...});
#endif
}

/// Element i of the result is element pick(i) of a followed by b.
template <class V, class Pick>
AB_FN V shuffle(V a, V b, Pick pick) {
  return shuffle(a, b, pick, Count<sizeof(V) / sizeof(a[0])>{});
}

template <int... kIndex>
AB_FN vi32 iota(Indices<kIndex...>) {
  return vi32{kIndex...};
}
AB_FN vi32 iota() { return iota(Count<kLanes>{}); }

AB_FN vi32 splat(i32 x) { return x - vi32{}; }
AB_FN vi32 splat(bool x) { return splat(-i32(x)); }
AB_FN vi32 splat(f16 x) { return splat(i32(x)); }
AB_FN vi32 splat(bf16 x) { return splat(i32(x)); }
AB_FN vi64 splat(i64 x) { return {x - vwide{}, x - vwide{}}; }
AB_FN vf32 splat(f32 x) { return x - vf32{}; }
AB_FN vf64 splat(f64 x) { return {x - vdoubles{}, x - vdoubles{}}; }
AB_FN vi32 splat(u32 x) { return splat(i32(x)); }
AB_FN vi64 splat(u64 x) { return splat(i64(x)); }

/// The vector that holds a T in each lane.
template <class T>
using Lanes = decltype(splat(T{}));

#define AB_EACH_LANE(V, element)                                                  \
  V result;                                                                       \
  for (u32 l = 0; l < sizeof result / sizeof result[0]; ++l) result[l] = element; \
  return result

#define AB_INTEGER_LANES(V, U, kBits)                                                  \
  AB_FN V add(V a, V b) { return V(U(a) + U(b)); }                                     \
  AB_FN V sub(V a, V b) { return V(U(a) - U(b)); }                                     \
  AB_FN V mul(V a, V b) { return V(U(a) * U(b)); }                                     \
  AB_FN V neg(V a) { return V(-U(a)); }                                                \
  AB_FN V abs(V a) { return a < 0 ? neg(a) : a; }                                      \
  AB_FN V min(V a, V b) { return a < b ? a : b; }                                      \
  AB_FN V max(V a, V b) { return a > b ? a : b; }                                      \
  AB_FN V shl(V a, V b) { return U(b) < kBits ? V(U(a) << U(b & (kBits - 1))) : V{}; } \
  AB_FN V shr(V a, V b) { return a >> (U(b) < kBits ? b : V{} + (kBits - 1)); }
AB_INTEGER_LANES(vi32, vu32, 32)
AB_INTEGER_LANES(vwide, vpairs, 64)

/// The quotient of two doubles is close enough to truncate to that of the integers.
inline vi32 floor_div(vi32 a, vi32 b) {
  using Doubles [[gnu::vector_size(8 * kLanes)]] = double;
  const vi32 is_special = (b == 0) | (b == -1), divisor = is_special ? splat(1) : b;
  const vi32 quotient = __builtin_convertvector(
      __builtin_convertvector(a, Doubles) / __builtin_convertvector(divisor, Doubles), vi32);
  return is_special ? mul(a, b) : quotient + ((mul(quotient, b) != a) & ((a ^ b) < 0));
}
inline vi32 mod(vi32 a, vi32 b) { return sub(a, mul(floor_div(a, b), b)) & (b != 0); }
inline vi64 floor_div(vi64 a, vi64 b) { AB_EACH_LANE(vi64, floor_div(a[l], b[l])); }
inline vi64 mod(vi64 a, vi64 b) { AB_EACH_LANE(vi64, mod(a[l], b[l])); }

AB_FN vi64 join_words(vi32 low, vi32 high) {
  return {vwide(shuffle(low, high, [](int i) { return i % 2 * kLanes + i / 2; })),
          vwide(shuffle(low, high, [](int i) { return i % 2 * kLanes + (kLanes + i) / 2; }))};
}

/// The low (0) or high (1) word of each lane.
template <int kWord>
AB_FN vi32 words(vi64 x) {
  return shuffle(vi32(x.first), vi32(x.second), [](int i) { return 2 * i + kWord; });
}

#define AB_FLOAT_LANES(V, Bits, kMagnitudeMask)                \
  AB_FN V add(V a, V b) { return a + b; }                      \
  AB_FN V sub(V a, V b) { return a - b; }                      \
  AB_FN V mul(V a, V b) { return a * b; }                      \
  AB_FN V div(V a, V b) { return a / b; }                      \
  AB_FN V neg(V a) { return -a; }                              \
  AB_FN V abs(V a) { return V(Bits(a) & (kMagnitudeMask)); }   \
  AB_FN V min(V a, V b) { return a != a ? a : a < b ? a : b; } \
  AB_FN V max(V a, V b) { return a != a ? a : a > b ? a : b; }
AB_FLOAT_LANES(vf32, vi32, i32(kMax<i32>))
AB_FLOAT_LANES(vdoubles, vwide, kMax<i64>)
inline vf32 floor_div(vf32 a, vf32 b) { AB_EACH_LANE(vf32, floor_div(a[l], b[l])); }
inline vf32 mod(vf32 a, vf32 b) { AB_EACH_LANE(vf32, mod(a[l], b[l])); }
inline vf64 floor_div(vf64 a, vf64 b) { AB_EACH_LANE(vf64, floor_div(a[l], b[l])); }
inline vf64 mod(vf64 a, vf64 b) { AB_EACH_LANE(vf64, mod(a[l], b[l])); }

#ifdef AB_AVX
#ifdef AB_AVX512
#define AB_ROUND "vrndscale"
#else
#define AB_ROUND "vround"
#endif
#define AB_INSTRUCTION(text, x)           \
  asm(text " %1, %0" : "=v"(x) : "v"(x)); \
  return x
#define AB_ROUNDED_LANES(V, suffix)                                   \
  AB_FN V floor(V a) { AB_INSTRUCTION(AB_ROUND suffix " $9,", a); }   \
  AB_FN V rint(V a) { AB_INSTRUCTION(AB_ROUND suffix " $8,", a); }    \
  AB_FN V sqrt(V a) { AB_INSTRUCTION("vsqrt" suffix, a); }            \
  AB_FN V fma(V a, V b, V c) {                                        \
    asm("vfmadd231" suffix " %2, %1, %0" : "+v"(c) : "v"(a), "v"(b)); \
    return c;                                                         \
  }
/// b where the two are unordered.
AB_FN vf32 at_least(vf32 a, vf32 b) {
  asm("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
  return a;
}
AB_FN vf32 at_most(vf32 a, vf32 b) {
  asm("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
  return a;
}
#else
#define AB_ROUNDED_LANES(V, suffix)                    \
  AB_FN V floor(V a) { AB_EACH_LANE(V, floor(a[l])); } \
  AB_FN V rint(V a) { AB_EACH_LANE(V, rint(a[l])); }   \
  AB_FN V sqrt(V a) { AB_EACH_LANE(V, sqrt(a[l])); }   \
  AB_FN V fma(V a, V b, V c) { AB_EACH_LANE(V, fma(a[l], b[l], c[l])); }
AB_FN vf32 at_least(vf32 a, vf32 b) { return a > b ? a : b; }
AB_FN vf32 at_most(vf32 a, vf32 b) { return a < b ? a : b; }
#endif
AB_ROUNDED_LANES(vf32, "ps")
AB_ROUNDED_LANES(vdoubles, "pd")

#define AB_BY_HALVES(name)                                                 \
  template <class T, class Half, class... Rest>                            \
  AB_FN Halves<T, Half> name(Halves<T, Half> a, Rest... rest) {            \
    return {name(a.first, rest.first...), name(a.second, rest.second...)}; \
  }
// These overload templates of ir/arithmetic.h, so they must be more specialised than those.
#define AB_BITWISE_HALVES(name) \
  AB_FN vi64 name(vi64 a, vi64 b) { return {name(a.first, b.first), name(a.second, b.second)}; }
#define AB_COMPARE_HALVES(name)                                                        \
  template <class T, class Half>                                                       \
  AB_FN vi32 name(Halves<T, Half> a, Halves<T, Half> b) {                              \
    return words<0>({vwide(name(a.first, b.first)), vwide(name(a.second, b.second))}); \
  }
// clang-format off
AB_BY_HALVES(add) AB_BY_HALVES(sub) AB_BY_HALVES(mul) AB_BY_HALVES(div) AB_BY_HALVES(neg)
AB_BY_HALVES(abs) AB_BY_HALVES(min) AB_BY_HALVES(max) AB_BY_HALVES(shl) AB_BY_HALVES(shr)
AB_BY_HALVES(fma) AB_BY_HALVES(floor) AB_BY_HALVES(rint) AB_BY_HALVES(sqrt)
AB_BITWISE_HALVES(bit_and) AB_BITWISE_HALVES(bit_or) AB_BITWISE_HALVES(bit_xor)
AB_COMPARE_HALVES(eq) AB_COMPARE_HALVES(ne) AB_COMPARE_HALVES(lt) AB_COMPARE_HALVES(le)
    // clang-format on

    template <class T, class Half>
    AB_FN Halves<T, Half> select(vi32 condition, Halves<T, Half> a, Halves<T, Half> b) {
  const vi64 mask = join_words(condition, condition), other = bitcast<vi64>(b);
  return bitcast<Halves<T, Half>>(bit_xor(other, bit_and(mask, bit_xor(bitcast<vi64>(a), other))));
}

/// The products of the even lanes.
AB_FN vpairs multiply_even(vpairs a, u32 b) {
#ifdef AB_AVX
  asm("vpmuludq %2, %1, %0" : "=v"(a) : "v"(a), "v"(b - vu32{}));
  return a;
#else
  return (a & 0xffffffffu) * b;
#endif
}

inline vi64 random(vi64 key, vi64 first, vi64 second) {
  vu32 c[4] = {vu32(words<0>(first)), vu32(words<1>(first)), vu32(words<0>(second)),
               vu32(words<1>(second))};
  philox(vu32(words<0>(key)), vu32(words<1>(key)), c, [](vu32 a, u32 b) {
    const vu32 even = vu32(multiply_even(vpairs(a), b)),
               odd = vu32(multiply_even(vpairs(a) >> 32, b));
    return shuffle(even, odd, [](int i) { return i % 2 ? kLanes + i : i + 1; });
  });
  return join_words(vi32(c[0]), vi32(c[1]));
}

inline vi64 sample_key(u64 seed, u32 epoch, vi64 id, vi32 occurrence) {
  return random(splat(i64(seed)), id, join_words(splat(i32(epoch)), occurrence));
}

/// An exact sum of 32-bit lanes that stays in one register.
class Sum {
 public:
  AB_FN void add(vi32 terms) {
    // Offset to be unsigned, since only AVX-512 can shift 64-bit lanes with their sign.
    const vpairs pairs = vpairs(vu32(terms) ^ 0x80000000u);
    totals_ += (pairs & 0xffffffffu) + (pairs >> 32);
    offset_ += u64(kLanes) << 31;
  }

  AB_FN i64 total() const {
    u64 all = -offset_;
    for (i32 l = 0; l < kLanes / 2; ++l) all += totals_[l];
    return i64(all);
  }

 private:
  vpairs totals_ = {};
  u64 offset_ = 0;
};

AB_FN bool any(vi32 mask) {
#if defined(AB_AVX512)
  unsigned short bits;
  asm("vpmovd2m %1, %0" : "=k"(bits) : "v"(mask));
#elif defined(AB_AVX)
  u32 bits;
  asm("vmovmskps %1, %0" : "=r"(bits) : "x"(mask));
#else
  const i32 bits = mask[0] | mask[1] | mask[2] | mask[3];
#endif
  return bits != 0;
}

/// The low bytes of each lane, as a value of the integer dtype T.
template <class T>
AB_FN vi32 wrap(vi32 x) {
  constexpr i32 kSpare = 32 - 8 * sizeof(T);
  if constexpr (kMin<T> == 0) return x & i32(kMax<T>);
  return vi32(vu32(x) << kSpare) >> kSpare;
}

template <class To>
AB_FN vi32 saturate(vf32 x) {
  if constexpr (kMin<To> < 0) x = x == x ? x : vf32{};
  constexpr f32 kTop = sizeof(To) == 4 ? 2147483520.0f : f32(kMax<To>);
  const vf32 inside = at_most(at_least(x, splat(f32(kMin<To>))), splat(kTop));
  const vi32 whole = __builtin_convertvector(inside, vi32);
  if constexpr (sizeof(To) == 4) return x > kTop ? splat(i32(kMax<To>)) : whole;
  return whole;
}

/// From a vector of int64 or float64.
template <class V>
AB_FN vf32 to_floats(V x) {
  typedef f32 Half __attribute__((vector_size(2 * kLanes)));
  const Half halves[] = {__builtin_convertvector(x.first, Half),
                         __builtin_convertvector(x.second, Half)};
  return __builtin_bit_cast(vf32, halves);
}

/// From a vector of int32 or float32.
template <class V>
AB_FN vf64 to_doubles(V x) {
  typedef f64 Doubles __attribute__((vector_size(8 * kLanes)));
  return __builtin_bit_cast(vf64, __builtin_convertvector(x, Doubles));
}

AB_FN vf64 to_doubles(vi64 x) {
  return {__builtin_convertvector(x.first, vdoubles), __builtin_convertvector(x.second, vdoubles)};
}

AB_FN vi32 narrow(vf32 x, bf16) { return bf16_bits(vi32(x)); }
AB_FN vf32 widen(vi32 x, bf16) { return vf32(vu32(x) << 16); }

#if defined(AB_AVX) && defined(__F16C__)
typedef u16 vhalves __attribute__((vector_size(2 * kLanes)));

AB_FN vi32 narrow(vf32 x, f16) {
  vhalves halves;
  vi32 words;
  asm("vcvtps2ph $8, %1, %0" : "=v"(halves) : "v"(x));
  asm("vpmovzxwd %1, %0" : "=v"(words) : "v"(halves));
  return x == x ? words : splat(kHalfNan);
}

AB_FN vf32 widen(vi32 x, f16) {
  vf32 values;
  asm("vcvtph2ps %1, %0" : "=v"(values) : "v"(__builtin_convertvector(x, vhalves)));
  return values;
}
#else
inline vi32 narrow(vf32 x, f16) { AB_EACH_LANE(vi32, i32(narrow(x[l], f16{}))); }
inline vf32 widen(vi32 x, f16) { AB_EACH_LANE(vf32, widen(f16(u16(x[l])))); }
#endif

template <class T>
constexpr bool kIsWideUnsigned = sizeof(T) >= 4 && T(-1) > T(0);
template <class T>
constexpr bool kIsDouble = kIsFloat<T> && sizeof(T) == 8;

/// For the conversions that have no vector instruction in AVX2.
template <class To, class From, class V>
inline Lanes<To> cast_each_lane(V x) {
  AB_EACH_LANE(Lanes<To>, splat(cast<To>(From(x[l])))[0]);
}

template <class To, class From, class V>
AB_FN Lanes<To> cast_lanes(V x) {
  if constexpr (kIsHalf<From> && kIsFloat<To> && sizeof(To) == 4) {
    return widen(x, From{});
  } else if constexpr (kIsHalf<From>) {
    return cast_lanes<To, f32>(widen(x, From{}));
  } else if constexpr (kIsBool<To>) {
    return ne(x, V{});
  } else if constexpr (kIsBool<From>) {
    return cast_lanes<To, u8>(x & 1);
  } else if constexpr (kIsDouble<From> && !kIsFloat<To>) {
    return cast_each_lane<To, From>(x);
  } else if constexpr (kIsHalf<To>) {
    return narrow(cast_lanes<f32, From>(x), To{});
  } else if constexpr (kIsFloat<To> && kIsWideUnsigned<From>) {
    return cast_each_lane<To, From>(x);
  } else if constexpr (kIsDouble<To>) {
    return to_doubles(x);
  } else if constexpr (kIsFloat<To> && sizeof(From) == 8) {
    return to_floats(x);
  } else if constexpr (kIsFloat<To>) {
    return __builtin_convertvector(x, vf32);
  } else if constexpr (kIsFloat<From> && (sizeof(To) == 8 || kIsWideUnsigned<To>)) {
    return cast_each_lane<To, From>(x);
  } else if constexpr (kIsFloat<From>) {
    return saturate<To>(x);
  } else if constexpr (sizeof(To) == 8 && sizeof(From) == 8) {
    return x;
  } else if constexpr (sizeof(To) == 8) {
    return join_words(x, kIsWideUnsigned<From> ? vi32{} : x >> 31);
  } else if constexpr (sizeof(From) == 8) {
    return wrap<To>(words<0>(x));
  } else {
    return wrap<To>(x);
  }
}

/// Whether the ramp from `base` stays within [low, high] in every lane, without wrapping.
AB_FN bool ramp_within(i32 base, i32 stride, i64 low, i64 high) {
  const i64 first = base, last = first + i64(stride) * (kLanes - 1);
  return min(first, last) >= low && max(first, last) <= high;
}

}  // namespace ab::math
