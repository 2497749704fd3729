#include "tests/devices/fixture.h"

namespace ab::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

AB_ON_EACH_DEVICE(Unions);
AB_ON_EACH_DEVICE(Records);
AB_ON_EACH_DEVICE(Parts);

TEST_P(Unions, BoxesAMaskOrNoAnnotation) {
  const Type boxes{DType::F32, {kDynamic, 4}}, mask{DType::U8, {kDynamic, kDynamic}};
  const ir::Program program =
      trace({{"n", kInt}, {"boxes", boxes}, {"mask", mask}}, [](const Values& in) {
        const Union annotation{"Annotation", {"boxes", "mask", "none"}};
        const Object tagged =
            switch_(in[0] % 3, {[&] { return annotation("none"); },
                                [&] { return annotation("mask", in[2] >> 7); },
                                [&] { return annotation("boxes", List{in[1], in[0]}); }});
        const Object size =
            match(tagged, {{"mask", [](const Object& held) { return sum(held.value()); }},
                           {"none", [](const Object&) { return -1; }},
                           {"boxes", [](const Object& held) {
                              return weak_integer(extent(held.list()[0].value(), 0) +
                                                  held.list()[1].value());
                            }}});
        if_(in[0] > 3, [&] { unwrap(tagged, "mask"); });
        return NamedValues{{"out", size.value()}, {"empty", holds(tagged, "none")}};
      });
  Inputs inputs = integers(range(7));
  inputs.fields["boxes"] = random_tensors(boxes, std::vector<Shape>(7, {5, 4}));
  inputs.fields["mask"] = random_tensors(mask, std::vector<Shape>(7, {9, 11}));
  const auto bright = [&](int row) {
    return std::ranges::count_if(inputs.fields["mask"].values<uint8_t>(row),
                                 [](int x) { return x > 127; });
  };
  const Outputs outputs = run(program, inputs);
  EXPECT_THAT(scalars<int64_t>(outputs), ElementsAre(-1, bright(1), 7, -1, bright(4)));
  EXPECT_THAT(scalars<uint8_t>(outputs, "empty"), ElementsAre(1, 0, 0, 1, 0));
  ASSERT_EQ(outputs.failures.size(), 2);
  EXPECT_EQ(outputs.failures[0].cause, "the Annotation does not hold 'mask'");
}

TEST_P(Unions, EightOrSixteenBitImages) {
  const Type deep{DType::U16, {kDynamic, kDynamic, 3}, Layout::HWC};
  const ir::Program program =
      trace_spec({{"n", kInt}, {"small", kRgb}, {"deep", deep}}, R"j(
    {"set": "pixels", "to": "Pixels.u16(deep) if n else Pixels.u8(small)"},
    {"match": "pixels", "as": "image", "cases": {"u16": [{"set": "image", "to": "astype(image >> 8, 'uint8')"}], "u8": []}})j",
                 R"j("out": "image")j", R"j("unions": {"Pixels": ["u8", "u16"]},)j");
  Inputs inputs = integers({0, 1});
  inputs.fields["small"] = random_tensors(kRgb, {{2, 3, 3}, {0, 0, 3}});
  inputs.fields["deep"] = random_tensors(deep, {{0, 0, 3}, {4, 1, 3}});
  const Column out = run(program, inputs).columns.at("out");
  std::vector<uint8_t> high;
  for (const uint16_t x : inputs.fields["deep"].values<uint16_t>(1)) high.push_back(x >> 8);
  EXPECT_EQ(elements<uint8_t>(out, 0), elements<uint8_t>(inputs.fields["small"], 0));
  EXPECT_EQ(elements<uint8_t>(out, 1), high);
}

TEST_P(Unions, DecodedOrCorruptWithAFallback) {
  // A grey 8 x 8 baseline file: every Huffman table has one code, for "no change" or "end of
  // block".
  std::vector<uint8_t> file{0xff, 0xd8, 0xff, 0xdb, 0, 67, 0};
  file.insert(file.end(), 64, 1);
  file.insert(file.end(), {0xff, 0xc0, 0, 11, 8, 0, 8, 0, 8, 1, 1, 0x11, 0});
  for (const uint8_t table : {0x00, 0x10}) {
    file.insert(file.end(), {0xff, 0xc4, 0, 20, table, 1});
    file.insert(file.end(), 16, 0);
  }
  file.insert(file.end(), {0xff, 0xda, 0, 8, 1, 1, 0, 0, 63, 0, 0x3f, 0xff, 0xd9});
  const Type bytes{DType::U8, {kDynamic}};
  const int size = static_cast<int>(file.size());
  const Column files{
      bytes, nullptr, {{file.data(), {size}}, {file.data(), {size - 3}}, {file.data(), {0}}}};
  const Outputs outputs =
      run(trace_spec({{"file", bytes}}, R"j({"match": "try_decode_image(file)", "as": "image",
    "cases": {"image": [{"set": "out", "to": "mean(image)"}]}, "default": [{"set": "out", "to": -1}]})j",
                     R"j("out": "out")j"),
          batch_of(3, {{"file", files}}));
  EXPECT_THAT(scalars<float>(outputs), ElementsAre(128, -1, -1));
}

TEST_P(Records, KeysSetOnSomePathsOrOnNone) {
  const ir::Program program =
      trace_spec({{"n", kInt}, {"weight", kFloat}, {"has_weight", {DType::Bool}}}, R"j(
    {"set": "row", "to": "{'weight': weight} if has_weight else {}"},
    {"for": "i", "in": "range(n)", "do": [{"set": "row", "to": "row.set('flips', row.get('flips', 0) + 1)"}]},
    {"if": "n == 3", "then": [{"set": "unused", "to": "row['weight']"}]})j",
                 R"j(
    "weight": "row.get('weight', 1)", "flips": "get(row, 'flips', -1)", "noted": "has(row, 'flips')",
    "never": "row.get('never', 7) + has(row, 'never')")j");
  Inputs inputs = integers({0, 2, 3, 3});
  inputs.fields["weight"] = Column::of<float>(kFloat, {0.5, NAN, 2, NAN});
  inputs.fields["has_weight"] = Column::of<uint8_t>({DType::Bool}, {1, 0, 1, 0});
  const Outputs outputs = run(program, inputs);
  EXPECT_THAT(scalars<float>(outputs, "weight"), ElementsAre(0.5, 1, 2));
  EXPECT_THAT(scalars<int64_t>(outputs, "flips"), ElementsAre(-1, 2, 3));
  EXPECT_THAT(scalars<uint8_t>(outputs, "noted"), ElementsAre(0, 1, 1));
  EXPECT_THAT(scalars<int64_t>(outputs, "never"), ElementsAre(7, 7, 7));
  EXPECT_THAT(outputs.failures.at(0).cause, HasSubstr("has no key 'weight'"));
}

TEST_P(Records, AnOptionalTensorIsNeverReadWhereItIsAbsent) {
  const ir::Program program = trace_spec({{"n", kInt}, {"image", rgb(80, 80)}}, R"j(
    {"set": "notes", "to": "{}"},
    {"if": "n", "then": [{"set": "notes", "to": "notes.set('flipped', vertical_flip(image))"}]},
    {"set": "image", "to": "notes['flipped'] if notes.has('flipped') else ~image"},
    {"set": "image", "to": "notes.get('flipped', image)"})j",
                                         R"j("out": "image[0, 0]")j");
  Inputs inputs = integers({0, 1});
  const Column images = inputs.fields["image"] =
      random_tensors(rgb(80, 80), {{80, 80, 3}, {80, 80, 3}});
  const Column out = run(program, inputs).columns.at("out");
  EXPECT_EQ(out.values<uint8_t>(0)[0], 255 - images.values<uint8_t>(0)[0]);
  EXPECT_EQ(out.values<uint8_t>(1)[0], images.values<uint8_t>(1)[79 * 80 * 3]);
}

TEST_P(Parts, OpsOnAPartRunOnlyForItsSamples) {
  const ir::Program program = trace_spec({{"n", kInt}}, R"j(
    {"set": ["low", "high"], "to": "split(n, n < 3)"},
    {"set": "low", "to": "([10, 20, 30] * astype(1, 'int32'))[low]"},
    {"set": ["odd", "even"], "to": "split(high, high % 2)"},
    {"set": "high", "to": "merge(-even, odd * 100)"})j",
                                         R"j("out": "merge(high, astype(low, 'int32'))")j");
  EXPECT_THAT(scalars<int32_t>(run(program, integers({0, 2, 3, 4, 1001}))),
              ElementsAre(10, 30, 300, -4, 100100));
}

}  // namespace
}  // namespace ab::test
