#include <cmath>

#include "tests/devices/fixture.h"

namespace ab::test {
namespace {

using testing::ElementsAre;

AB_DEVICE_SUITE(Arithmetic, "reference", "cpu", "cuda_auto");
AB_DEVICE_SUITE(Bits, "cpu", "cuda_auto");

constexpr float kInfinity = INFINITY, kNan = NAN;

/// One sample whose fields "a" and "b" pair every number with every other.
template <class T>
Inputs all_pairs(DType dtype, const std::vector<T>& numbers) {
  std::vector<T> a, b;
  for (const T x : numbers) {
    a.insert(a.end(), numbers.size(), x);
    b.append_range(numbers);
  }
  const Type type{dtype, {static_cast<int32_t>(a.size())}};
  return batch_of(1, {{"a", Column::of(type, a)}, {"b", Column::of(type, b)}});
}

ir::Program every_operator(const Type& type) {
  return trace({{"a", type}, {"b", type}}, [&](const Values& in) {
    const Value &a = in[0], &b = in[1];
    Values results{a + b,  a - b,         a * b,         a / b,  floor_div(a, b),
                   a % b,  minimum(a, b), maximum(a, b), -a,     abs(a),
                   a == b, a != b,        a < b,         a <= b, where(a < b, a, b),
                   sum(a), amin(a),       amax(b)};
    if (is_float(type.dtype)) {
      results.insert(results.end(),
                     {fma(a, b, a), floor(a), round(a), sqrt(a), exp(a), log(a), sin(a)});
    } else {
      results.insert(results.end(), {a & b, a | b, a ^ b, a << b, a >> b, ~a});
    }
    for (int dtype = 0; dtype <= static_cast<int>(DType::F32); ++dtype)
      results.push_back(cast(a, static_cast<DType>(dtype)));
    NamedValues named;
    for (const Value& result : results)
      named.emplace_back("r" + std::to_string(named.size()), result);
    return named;
  });
}

TEST_P(Bits, AreTheSameEverywhereForAwkwardOperands) {
  for (const Inputs& inputs :
       {all_pairs<float>(DType::F32, {0, -0.0f, 0.5, 1.5, -2.5, 7, 255.9, -129, 1e-42, 3e9, -3e9,
                                      2147483648.0, 1e19, -1e19, kInfinity, -kInfinity, kNan}),
        all_pairs<int32_t>(DType::I32,
                           {0, 1, -1, 7, -7, 31, 32, 256, 16777217, INT32_MAX, INT32_MIN}),
        all_pairs<int64_t>(DType::I64,
                           {0, 1, -1, 7, -7, 63, 64, int64_t{1} << 32, INT64_MAX, INT64_MIN}),
        all_pairs<uint8_t>(DType::U8, {0, 1, 7, 8, 128, 255}),
        all_pairs<int16_t>(DType::I16, {0, -1, 15, 300, INT16_MIN})}) {
    EXPECT_TRUE(matches_reference(every_operator(inputs.fields.at("a").type), inputs))
        << describe(inputs.fields.at("a").type);
  }
}

TEST_P(Arithmetic, EdgeCasesHaveTheirDocumentedResults) {
  const Type floats{DType::F32, {5}}, ints{DType::I32, {5}};
  const ir::Program program = trace_spec({{"x", floats}, {"n", ints}}, "", R"j(
    "byte": "astype(x, 'uint8')", "int": "astype(x, 'int32')", "least": "minimum(x, 1) != minimum(x, 1)",
    "quotient": "-7 // n", "rest": "-7 % n", "left": "1 << n", "right": "-8 >> n", "wrapped": "astype(n, 'uint8') + 255")j");
  const Outputs outputs = run(
      program, batch_of(1, {{"x", Column::of<float>(floats, {-1.9, 3.9, 1e20, -kInfinity, kNan})},
                            {"n", Column::of<int32_t>(ints, {0, 2, -2, 32, -1})}}));
  const auto ints_of = [&](const char* name) {
    return elements<int32_t>(outputs.columns.at(name), 0);
  };
  const auto bytes_of = [&](const char* name) {
    return elements<uint8_t>(outputs.columns.at(name), 0);
  };
  EXPECT_THAT(bytes_of("byte"), ElementsAre(0, 3, 255, 0, 0));
  EXPECT_THAT(ints_of("int"), ElementsAre(-1, 3, INT32_MAX, INT32_MIN, 0));
  EXPECT_THAT(bytes_of("least"), ElementsAre(0, 0, 0, 0, 1));
  EXPECT_THAT(ints_of("quotient"), ElementsAre(0, -4, 3, -1, 7));
  EXPECT_THAT(ints_of("rest"), ElementsAre(0, 1, -1, 25, 0));
  EXPECT_THAT(ints_of("left"), ElementsAre(1, 4, 0, 0, 0));
  EXPECT_THAT(ints_of("right"), ElementsAre(-8, -2, -1, -1, -1));
  EXPECT_THAT(bytes_of("wrapped"), ElementsAre(255, 1, 253, 31, 254));
}

TEST_P(Arithmetic, ElementaryFunctionsAreCloseToTheCLibrarys) {
  std::mt19937 random(3);
  std::vector<float> xs(2000);
  for (float& x : xs)
    x = std::ldexp(std::uniform_real_distribution<float>(-1, 1)(random),
                   static_cast<int>(random() % 27) - 10);
  const Type type{DType::F32, {2000}};
  const Outputs outputs =
      run(trace_spec({{"x", type}}, "", R"j("exp": "exp(x)", "log": "log(abs(x))", "sin": "sin(x)",
                                                                "cos": "cos(x)", "mod": "x % 0.37")j"),
          batch_of(1, {{"x", Column::of(type, xs)}}));
  const auto got = [&](const char* name, size_t i) {
    return outputs.columns.at(name).values<float>(0)[i];
  };
  for (size_t i = 0; i < xs.size(); ++i) {
    const double x = xs[i];
    // Equal here means within four units in the last place.
    EXPECT_FLOAT_EQ(got("exp", i), std::exp(x)) << x;
    EXPECT_FLOAT_EQ(got("log", i), std::log(std::abs(x))) << x;
    EXPECT_FLOAT_EQ(got("sin", i), std::sin(x)) << x;
    EXPECT_FLOAT_EQ(got("cos", i), std::cos(x)) << x;
    EXPECT_EQ(got("mod", i), std::fmod(xs[i], 0.37f) + (x < 0 ? 0.37f : 0)) << x;
  }
}

}  // namespace
}  // namespace ab::test
