// Every backend must give the interpreter's bits. tests/python compares those with torchvision's.

#include "tests/devices/fixture.h"

namespace ab::test {
namespace {

AB_ON_EACH_BACKEND(Ops);
AB_DEVICE_SUITE(ImageTypes, "cpu", "cuda_auto");

/// Sizes around each SIMD width, and strips that are reduced many times over.
Inputs awkward_images(const Type& type) {
  std::vector<Shape> shapes{{1, 1},   {1, 2},   {1, 37},  {41, 1},   {2, 2},  {3, 15},
                            {16, 16}, {17, 33}, {70, 91}, {3, 2900}, {700, 5}};
  for (Shape& shape : shapes) shape.push_back(type.shape[2]);
  return batch_of(shapes.size(), {{"image", random_tensors(type, shapes)}});
}

ir::Program geometry(const Type& type) {
  return trace_spec({{"image", type}}, "", R"j(
    "resize": "resize(image, [19, 21])", "tiny": "resize(image, [2, 1])",
    "crop": "random_horizontal_flip(random_resized_crop(image, [7, 35]))",
    "pad": "center_crop(vertical_flip(image), [9, 20])",
    "warp": "rotate(image, uniform(-180, 180), 'bilinear', fill=1)",
    "sharp": "adjust_sharpness(horizontal_flip(image), 1.7)", "mean": "mean(image)",
    "planes": "normalize(image, 0.4, 0.3)")j");
}

TEST_P(Ops, OnRaggedRgb) {
  EXPECT_TRUE(matches_reference(geometry(kRgb), awkward_images(kRgb)));
  EXPECT_TRUE(matches_reference(trace_spec({{"image", kRgb}}, "", R"j(
    "short": "resize(image, 9, max_size=30, antialias=False)", "nearest": "resize(image, [5, 40], 'nearest')",
    "turned": "rotate(crop(image, -1, 2, 12, 20), 33, expand=True, center=[1, 2])", "equal": "equalize(image)",
    "pixels": "normalize(image, [0.1, 0.2, 0.3], [1, 2, 3], layout='hwc')", "row": "image[-1] * [1, 2, 3]")j"),
                                awkward_images(kRgb)));
}

TEST_P(ImageTypes, OtherChannelCountsAndDtypes) {
  for (const auto& [dtype, channels] : {std::pair(DType::U8, 1),
                                        {DType::U8, 4},
                                        {DType::U8, 5},
                                        {DType::U16, 2},
                                        {DType::F32, 3}}) {
    const Type type{dtype, {kDynamic, kDynamic, channels}};
    EXPECT_TRUE(matches_reference(geometry(type), awkward_images(type))) << describe(type);
  }
}

TEST_P(Ops, InCheapAndCostlyArms) {
  const ir::Program program = trace_spec({{"image", rgb(72, 81)}}, R"j(
    {"if": "coin()", "then": [{"set": "image", "to": "where(image > 99, 255 - image, image)"}]},
    {"switch": "randint(0, 3)", "cases": [[], [{"set": "image", "to": "horizontal_flip(image)"}],
                                          [{"set": "image", "to": "vertical_flip(image)"}]]},
    {"switch": "randint(0, 4)", "cases": [[], [{"set": "image", "to": "equalize(image >> 1)"}],
      [{"set": "image", "to": "rotate(image, 10) if coin() else rotate(image, -20)"}],
      [{"set": "image", "to": "adjust_sharpness(image, uniform(0, 2))"}]]})j",
                                         R"j("out": "normalize(image, 0.5, 0.2)")j");
  EXPECT_TRUE(matches_reference(
      program,
      batch_of(24, {{"image", random_tensors(rgb(72, 81), std::vector<Shape>(24, {72, 81, 3}))}})));
}

class HostCompilers : public testing::TestWithParam<std::string> {};

TEST_P(HostCompilers, GiveTheSameBitsAtEverySimdWidth) {
  const std::string probe = GetParam() + " -E -x c++ /dev/null >/dev/null 2>&1";
  // NOLINTNEXTLINE(bugprone-command-processor)
  if (std::system(probe.c_str()) != 0) GTEST_SKIP() << "cannot run " << GetParam();
  const ir::Program equalized =
      trace_one({{"image", kRgb}}, [](const Values& in) { return equalize(in[0]); });
  setenv("CXX", GetParam().c_str(), 1);
  for (const ir::Program& program : {geometry(kRgb), equalized}) {
    EXPECT_TRUE(same(compile(program, {"reference"})->run(awkward_images(kRgb)),
                     compile(program, {"cpu"})->run(awkward_images(kRgb))));
  }
  unsetenv("CXX");
}

INSTANTIATE_TEST_SUITE_P(, HostCompilers,
                         testing::Values("g++ -mno-avx512vbmi", "g++ -mno-avx512f", "g++ -mno-avx",
                                         "clang++", "clang++ -mno-avx512f",
                                         // The distribution's GCC, as on a training machine.
                                         "/usr/bin/g++"),
                         [](const auto& test) { return "cpu_" + std::to_string(test.index); });

}  // namespace
}  // namespace ab::test
