#include <cmath>

#include "tests/devices/fixture.h"

namespace ab::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

AB_ON_EACH_DEVICE(Drops);
AB_ON_EACH_DEVICE(Parameters);

TEST_P(Drops, ShortenEveryKindOfOutput) {
  const auto executor =
      compile(trace({{"n", kInt}},
                    [](const Values& in) {
                      Variable bytes("bytes");
                      if_(
                          in[0] % 3 == 0, [] { drop(); },
                          [&] { bytes.set(cast(stack({in[0], 1, 2}), DType::U8)); });
                      check(in[0] != 4, "four");
                      const auto ramp = [&](const Value& size) {
                        return generate({size}, [&](const Values& i) { return i[0] + in[0]; });
                      };
                      return NamedValues{{"out", in[0]},
                                         {"bytes", bytes.value()},
                                         {"wide", ramp(100)},
                                         {"ragged", ramp(in[0])}};
                    }),
              options());
  const Outputs outputs = run(*executor, integers(range(8)));
  EXPECT_THAT(outputs.rows, ElementsAre(1, 2, 5, 7));
  EXPECT_THAT(scalars<int32_t>(outputs), ElementsAre(1, 2, 5, 7));
  ASSERT_EQ(outputs.failures.size(), 1);
  EXPECT_THAT(elements<uint8_t>(outputs.columns.at("bytes"), 2), ElementsAre(5, 1, 2));
  EXPECT_EQ(elements<int32_t>(outputs.columns.at("wide"), 3), range(100, 7));
  EXPECT_EQ(elements<int32_t>(outputs.columns.at("ragged"), 2), range(5, 5));
  EXPECT_EQ(outputs.columns.at("ragged").ragged.size(), 4);
  EXPECT_EQ(run(*executor, integers({3, 6})).size(), 0);
}

TEST_P(Drops, FilterALargeBatchOfRecords) {
  constexpr int kRows = 100'003;
  const Type row_type{DType::I16, {3}};
  const ir::Program program =
      trace_spec({{"n", kInt}, {"x", kFloat}, {"row", row_type}}, R"j(
    {"set": "x", "to": "0.0 if x != x else x"},
    {"if": "x > 0.5", "then": [{"set": "x", "to": "sqrt(x)"}], "else": [{"set": "x", "to": "x * row[n % 3]"}]},
    {"set": "hash", "to": "astype(n, 'int64') * 0x7FB5D329728EA185 >> 40"},
    {"drop": "hash % 10 < 3"})j",
                 R"j("x": "x", "pair": "[hash, row[0]]", "odd": "n % 2 == 1")j");
  std::vector<float> xs = elements<float>(random_tensors({DType::F32, {kRows}}, {{kRows}}), 0);
  for (int i = 0; i < kRows; i += 7) xs[i] = NAN;
  Inputs inputs = integers(range(kRows));
  inputs.fields["x"] = Column::of(kFloat, xs);
  const Column rows = inputs.fields["row"] =
      random_tensors(row_type, std::vector<Shape>(kRows, {3}));
  std::vector<int32_t> kept;
  std::vector<float> values;
  std::vector<int64_t> pairs;
  std::vector<uint8_t> odd;
  for (int n = 0; n < kRows; ++n) {
    const int64_t hash = static_cast<int64_t>(n * 0x7FB5D329728EA185ULL) >> 40;
    if ((hash % 10 + 10) % 10 < 3) continue;
    const float x = std::isnan(xs[n]) ? 0 : xs[n];
    kept.push_back(n);
    values.push_back(x > 0.5f ? std::sqrt(x)
                              : x * static_cast<float>(rows.values<int16_t>(n)[n % 3]));
    pairs.insert(pairs.end(), {hash, rows.values<int16_t>(n)[0]});
    odd.push_back(n % 2);
  }
  const Outputs outputs = run(program, inputs);
  ASSERT_EQ(outputs.rows, kept);
  EXPECT_EQ(scalars<float>(outputs, "x"), values);
  EXPECT_EQ(scalars<uint8_t>(outputs, "odd"), odd);
  EXPECT_TRUE(
      std::equal(pairs.begin(), pairs.end(), outputs.columns.at("pair").values<int64_t>(0).data()));
}

TEST_P(Parameters, ChangeBetweenBatchesAndKeepOutputsDense) {
  const auto executor = compile(trace_spec({{"image", kRgb}}, R"j(
    {"set": "image", "to": "view(image, size)"},
    {"while": "coin()", "do": [{"set": "image", "to": "vertical_flip(image) if coin() else resize(image, [size, size])"}]},
    {"if": "invert", "then": [{"set": "image", "to": "~image"}]})j",
                                           R"j("out": "image", "gain": "gain * size")j", R"j(
    "parameters": {"size": 4, "gain": 0.5, "invert": false},
    "functions": {"view": {"params": ["x", "side"], "return": "random_horizontal_flip(random_resized_crop(x, side))"}},)j"),
                                options());
  Inputs inputs =
      batch_of(2, {{"image", Column::of(rgb(5, 9), std::vector<uint8_t>(2 * 5 * 9 * 3, 40))}});
  const auto expect = [&](int side, int level, float gain) {
    const Outputs outputs = run(*executor, inputs);
    EXPECT_EQ(outputs.columns.at("out").type, rgb(side, side));
    EXPECT_EQ(elements<uint8_t>(outputs.columns.at("out"), 1),
              std::vector<uint8_t>(side * side * 3, level));
    EXPECT_THAT(scalars<float>(outputs, "gain"), ElementsAre(gain, gain));
  };
  expect(4, 40, 2);
  inputs.parameters = {{"size", 31}, {"gain", -2}, {"invert", true}};
  expect(31, 215, -62);
  inputs.parameters = {{"size", 1}};
  expect(1, 40, 0.5);
  for (const double impossible : {-3.0, 1e6}) {
    inputs.parameters = {{"size", impossible}};
    EXPECT_EQ(run(*executor, inputs).failures.size(), 2);
  }
  inputs.parameters = {{"size", 2.5}};
  EXPECT_THAT(error_of([&] { executor->run(inputs); }),
              HasSubstr("parameter 'size' takes a whole number"));
  inputs.parameters = {{"sise", 2}};
  EXPECT_THAT(error_of([&] { executor->run(inputs); }), HasSubstr("there is no parameter 'sise'"));
}

}  // namespace
}  // namespace ab::test
