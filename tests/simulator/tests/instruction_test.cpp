// Single instructions, against the host's arithmetic and against values worked out from the ISA.

#include <bit>
#include <cmath>
#include <format>
#include <random>

#include "tests/simulator/tests/harness.h"

namespace ab::sim {
namespace {

using u8 = uint8_t;
using u32 = uint32_t;
using i64 = int64_t;
using u64 = uint64_t;
using Instructions = SimulatorTest;

/// An expression of `a`, `b` and `c` for each side. Results are compared as 64 bits.
template <class T>
struct Expression {
  std::string device;
  u64 (*host)(T, T, T);
};

u64 bits(float value) { return std::isnan(value) ? 0x7FFFFFFF : std::bit_cast<u32>(value); }

#define PAIR(device, ...)                                                         \
  {device, []([[maybe_unused]] T a, [[maybe_unused]] T b, [[maybe_unused]] T c) { \
     return static_cast<u64>(__VA_ARGS__);                                        \
   }}
#define SAME(...) PAIR(#__VA_ARGS__, __VA_ARGS__)

/// Evaluates on every triple of `values`.
template <class T>
void compare(const char* type, const std::vector<T>& values,
             const std::vector<Expression<T>>& expressions) {
  const size_t n = values.size(), count = n * n * n;
  std::string source = std::format(
      "using T = {0}; __device__ u32 bits(float x) {{ return __float_as_uint(x); }}\n"
      "KERNEL k(const T* in, u64* out) {{ const T a = in[threadIdx.x], b = in[blockIdx.x % {1}], "
      "c = in[blockIdx.x / {1}];\n",
      type, n);
  for (size_t e = 0; e < expressions.size(); ++e) {
    source += std::format("out[{} + TID] = (u64)({});\n", e * count, expressions[e].device);
  }
  const Buffer<T> in(values);
  const Buffer<u64> out(count * expressions.size());
  Program(source + "}").launch({u32(n * n), u32(n)}, in.get(), out.get());
  const std::vector<u64> results = out.read();
  for (size_t i = 0; i < results.size(); ++i) {
    const T a = values[i % n], b = values[i / n % n], c = values[i / n / n % n];
    const Expression<T>& expression = expressions[i / count];
    ASSERT_EQ(results[i], expression.host(a, b, c))
        << expression.device << " of " << a << ", " << b << ", " << c;
  }
}

template <class T>
std::vector<T> awkward_integers() {
  constexpr T kTop = T{1} << (8 * sizeof(T) - 1);
  std::vector<T> values{0, 1, 2, 7, 31, 32, 255, 0x8000, T(-1), T(-7), kTop, kTop - 1};
  std::mt19937_64 random(values.size());
  while (values.size() < 20) values.push_back(random());
  return values;
}

TEST_F(Instructions, NarrowIntegers) {
  using T = u32;
  compare<T>("u32", awkward_integers<T>(),
             {SAME(a * b + c),
              SAME(a - b),
              SAME((a & b) | (~a ^ c)),
              SAME(a << (b & 31)),
              SAME(a >> (b & 31)),
              SAME(int(a) >> (b & 31)),
              SAME(b ? a / b : 0),
              SAME(b ? a % b : 0),
              SAME(int(a) / int((b | 2) & ~1U)),
              SAME(int(a) % int((b | 2) & ~1U)),
              SAME(a / 255),
              SAME(int(a) / 7),
              SAME(u64(a) * b),
              SAME(i64(int(a)) * int(b)),
              SAME(int(a) < int(b) ? a : c),
              SAME(a >= b && b != c),
              SAME((a < b) != (b < c)),
              SAME(short(a) * short(b)),
              SAME(short(a) < short(b)),
              SAME((signed char)(a + b)),
              SAME(u8(a) / (u8(b) | 1)),
              SAME(a << 7 | a >> 25),
              SAME(a >> 5 & 63),
              SAME(bits(float(a))),
              SAME(bits(float(int(a)))),
              PAIR("min(int(a), int(b))", std::min<int>(a, b)),
              PAIR("max(a, b)", std::max(a, b)),
              PAIR("abs(int(a | 1))", std::abs(int(a | 1))),
              PAIR("__umulhi(a, b)", u64(a) * b >> 32),
              PAIR("__popc(a)", std::popcount(a)),
              PAIR("__clz(a)", std::countl_zero(a)),
              PAIR("__ffs(a)", a ? std::countr_zero(a) + 1 : 0)});
}

TEST_F(Instructions, WideIntegers) {
  using T = u64;
  compare<T>("u64", awkward_integers<T>(),
             {SAME(a * b + c), SAME(0 - a), SAME(a << (b & 63)), SAME(i64(a) >> (b & 63)),
              SAME(b ? a / b : 0), SAME(i64(a) % i64((b | 2) & ~1ULL)), SAME(i64(a) / 1000),
              SAME(i64(a) <= i64(b) ? b : c), SAME(int(a)), SAME(short(a)), SAME(a << 9 | a >> 55),
              SAME(bits(float(a))), SAME(bits(float(i64(a)))), SAME(bits(float(double(a) / 3))),
              PAIR("__umul64hi(a, b)", __uint128_t{a} * b >> 64),
              PAIR("__mul64hi(a, b)", __int128_t{i64(a)} * i64(b) >> 64),
              PAIR("__popcll(a)", std::popcount(a)), PAIR("__clzll(a)", std::countl_zero(a))});
}

TEST_F(Instructions, FloatsAreBitExact) {
  using T = float;
  std::vector<T> values{0, -0.F, 1, -1, 0.5, 2.5, -3.5, 1e-40F, 3e38F, INFINITY, -INFINITY, NAN};
  std::mt19937 random(values.size());
  while (values.size() < 24) values.push_back(std::normal_distribution<T>(0, 100)(random));
  compare<T>("float", values,
             {SAME(bits(a * b + c)),
              SAME(bits(a - b)),
              SAME(bits(a / b)),
              SAME(bits(1 / a)),
              SAME(bits(fmaf(a, b, c))),
              SAME(bits(sqrtf(a))),
              SAME(bits(floorf(a))),
              SAME(bits(ceilf(a))),
              SAME(bits(truncf(a))),
              SAME(bits(rintf(a))),
              SAME(bits(copysignf(a, b) * c)),
              SAME(bits(-fabsf(a) * b)),
              SAME(a < b),
              SAME(a <= b),
              SAME(a == b),
              SAME(a != b),
              SAME(!(a < b)),
              SAME(!(a >= b)),
              SAME(!(a > b)),
              SAME(!(a <= b)),
              SAME(a < b || a > b),
              PAIR("isnan(a) || isnan(b)", std::isunordered(a, b)),
              SAME(fabsf(a) < 1e6F ? int(a) : 0)});
}

/// An instruction of `d` and `a` to `c`, each a register of 16, 32 or 64 bits: d16, a32, b64.
struct Case {
  const char* ptx;
  u64 expected, a, b = 0, c = 0;
};

void check(const std::vector<Case>& cases) {
  std::string source = "KERNEL k(const u64* in, u64* out) {\n";
  std::vector<u64> inputs;
  for (const Case& c : cases) {
    std::string ptx = "{ .reg .b16 a16, b16, d16; .reg .b32 a32, b32, c32, d32; ";
    ptx += ".reg .b64 a64, d64; mov.b64 a64, %1; cvt.u32.u64 a32, %1; cvt.u32.u64 b32, %2; ";
    ptx += "cvt.u32.u64 c32, %3; cvt.u16.u64 a16, %1; cvt.u16.u64 b16, %2; ";
    const std::string text = c.ptx;
    const std::string width = text.substr(text.find(" d") + 2, 2);
    source += std::format(R"(asm("{0}{1}; cvt.u64.u{2} %0, d{2}; }}" : "=l"(out[{3}]))", ptx, text,
                          width, inputs.size() / 3);
    source +=
        std::format(R"( : "l"(in[{0}]), "l"(in[{0} + 1]), "l"(in[{0} + 2]));)", inputs.size());
    inputs.insert(inputs.end(), {c.a, c.b, c.c});
  }
  const Buffer<u64> in(inputs), out(cases.size());
  Program(source + "}").launch({1, 1}, in.get(), out.get());
  const std::vector<u64> results = out.read();
  for (size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(results[i], cases[i].expected) << cases[i].ptx << " of " << std::hex << cases[i].a;
  }
}

TEST_F(Instructions, BitManipulation) {
  check({{"bfe.u32 d32, a32, b32, c32", 0xBC, 0xABCD, 4, 8},
         {"bfe.s32 d32, a32, b32, c32", 0xFFFFFFBC, 0xABCD, 4, 8},
         {"bfe.s32 d32, a32, b32, c32", 0xFFFFFFF8, 0x80000000, 28, 8},
         {"bfe.s32 d32, a32, b32, c32", 0, 0xFFFFFFFF, 4, 0},
         {"bfi.b32 d32, a32, b32, 8, c32", 0x1234FF78, 0xFFF, 0x12345678, 8},
         {"prmt.b32 d32, a32, b32, c32", 0xFF114488, 0x44332211, 0x88776655, 0xF037},
         {"lop3.b32 d32, a32, b32, c32, 0xCA", 0x1234CDEF, 0xFFFF0000, 0x12345678, 0x89ABCDEF},
         {"shf.l.wrap.b32 d32, a32, b32, c32", 0x2345678A, 0xA0000000, 0x12345678, 36},
         {"shf.r.clamp.b32 d32, a32, b32, c32", 7, 5, 7, 99},
         {"shl.b32 d32, a32, b32", 0, 1, 32},
         {"shr.s32 d32, a32, b32", 0xFFFFFFFF, 0x80000000, 200},
         {"shr.s16 d16, a16, b32", 0xF800, 0x8000, 4},
         {"dp4a.u32.u32 d32, a32, b32, c32", 255 * 2 + 3 * 4 + 100, 0xFF000003, 0x02090004, 100},
         {"dp4a.s32.u32 d32, a32, b32, c32", -2 + 3 * 4 + 100, 0xFF000003, 0x02090004, 100},
         {"div.s32 d32, a32, b32", 0x80000000, 0x80000000, 0xFFFFFFFF},
         {"mul.wide.s16 d32, a16, b16", 0xFFFFFFFA, 0xFFFE, 3},
         {"mov.b64 d64, {a32, b32}", 0x200000001, 1, 2},
         {"mov.b32 d32, {a16, b16}", 0x0002FFFF, 0xFFFF, 2},
         {"mov.b64 {c32, d32}, a64", 2, 0x200000001}});
}

TEST_F(Instructions, RoundingSaturationAndNaN) {
  const u64 nan = 0xFFC00001, one = bits(1), tiny = bits(1e-20F);
  check({{"min.f32 d32, a32, b32", one, nan, one},
         {"max.f32 d32, a32, b32", one, one, nan},
         {"min.f32 d32, a32, b32", 0x7FFFFFFF, nan, nan},
         {"min.NaN.f32 d32, a32, b32", 0x7FFFFFFF, one, nan},
         {"min.f32 d32, a32, b32", bits(-0.F), 0, bits(-0.F)},
         {"max.f32 d32, a32, b32", 0, bits(-0.F), 0},
         {"add.rp.f32 d32, a32, b32", one + 1, one, tiny},
         {"sub.rz.f32 d32, a32, b32", one - 1, one, tiny},
         {"fma.rm.f32 d32, a32, b32, c32", one - 1, bits(-1), tiny, one},
         {"cvt.rni.s32.f32 d32, a32", 2, bits(2.5)},
         {"cvt.rmi.s32.f32 d32, a32", u32(-3), bits(-2.5)},
         {"cvt.rpi.s32.f32 d32, a32", 3, bits(2.1F)},
         {"cvt.rzi.s32.f32 d32, a32", 0x7FFFFFFF, bits(3e9F)},
         {"cvt.rzi.s32.f32 d32, a32", 0x80000000, bits(-INFINITY)},
         {"cvt.rzi.u32.f32 d32, a32", 3000000000, bits(3e9F)},
         {"cvt.rzi.u32.f32 d32, a32", 0, bits(-5)},
         {"cvt.rzi.s32.f32 d32, a32", 0, nan},
         {"cvt.rzi.s64.f32 d64, a32", u64{1} << 63, nan},
         {"cvt.rzi.u64.f32 d64, a32", ~u64{0}, bits(1e30F)},
         {"cvt.rni.sat.u8.f32 d16, a32", 255, bits(300)},
         {"cvt.sat.u8.s32 d32, a32", 0, u32(-4)},
         {"cvt.sat.s8.u32 d32, a32", 127, 0xFFFFFFFF},
         {"cvt.s32.s8 d32, a32", 0xFFFFFF80, 0x180},
         {"cvt.sat.f32.f32 d32, a32", 0, nan},
         {"cvt.sat.f32.f32 d32, a32", one, bits(7)},
         {"cvt.rn.f32.s32 d32, a32", bits(16777220), 16777219},
         {"cvt.rz.f32.s32 d32, a32", bits(16777218), 16777219},
         {"cvt.rm.f32.u32 d32, a32", 0, 0},
         {"cvt.rm.f32.u32 d32, a32", bits(4294967040.F), 0xFFFFFFFF},
         {"cvt.rp.f32.u64 d32, a64", bits(0x1p63F) + 1, (u64{1} << 63) + 1},
         {"cvt.rn.f16.f32 d16, a32", 0x3555, bits(1.F / 3)},
         {"cvt.rn.f16.f32 d16, a32", 0x7C00, bits(65520)},
         {"cvt.rz.f16.f32 d16, a32", 0x7BFF, bits(1e9F)},
         {"cvt.rn.f16.f32 d16, a32", 0x8002, bits(-0x1.8p-24F)},
         {"cvt.rn.f16.f32 d16, a32", 0, 0},
         {"cvt.f32.f16 d32, a16", bits(-0x1p-24F), 0x8001},
         {"cvt.f32.f16 d32, a16", bits(65504), 0x7BFF},
         {"cvt.rn.bf16.f32 d16, a32", 0x3F82, 0x3F818000},
         {"cvt.f32.bf16 d32, a16", 0xC0490000, 0xC049}});
}

}  // namespace
}  // namespace ab::sim
