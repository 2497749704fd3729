#include "tests/devices/fixture.h"

namespace ab::test {
namespace {

AB_ON_EACH_DEVICE(Branches);

TEST_P(Branches, AnyMaskAtAnyBatchSize) {
  const Type type{DType::I32, {5}};
  const auto executor = compile(
      trace_one({{"n", kInt}, {"x", type}},
                [](const Values& in) {
                  return if_(in[0], [&] { return cumsum(in[1]); }, [&] { return in[1] ^ 5; });
                }),
      options());
  for (const int size : {1, 31, 33, 1025, 2, 0}) {
    const std::vector<std::function<int(int)>> masks{[](int) { return 0; }, [](int) { return 7; },
                                                     [](int i) { return i % 2; },
                                                     [&](int i) { return i == size - 1; }};
    for (const auto& mask : masks) {
      Inputs inputs = integers(each(range(size), mask));
      inputs.fields["x"] = random_tensors(type, std::vector<Shape>(std::max(size, 1), {5}));
      const Outputs outputs = run(*executor, inputs);
      ASSERT_EQ(outputs.size(), size);
      for (int row = 0; row < size; ++row) {
        std::vector<uint32_t> expected = elements<uint32_t>(inputs.fields["x"], row);
        if (mask(row)) std::partial_sum(expected.begin(), expected.end(), expected.begin());
        for (uint32_t& x : expected) x ^= mask(row) ? 0 : 5;
        ASSERT_EQ(elements<uint32_t>(outputs.columns.at("out"), row), expected)
            << row << " of " << size;
      }
    }
  }
}

TEST_P(Branches, NestSixDeepAndReachOuterValues) {
  const ir::Program program = trace_one({{"n", kInt}}, [](const Values& in) {
    const Value outer = in[0] * 1000, odd = in[0] & 1;
    std::function<Value(int)> level = [&](int depth) -> Value {
      if (depth == 6) return if_(odd, [&] { return outer + 1; }, [&] { return outer + 2; }).value();
      return if_((in[0] >> (depth + 1)) & 1, [&] { return level(depth + 1); },
                 [&] { return in[0] + depth; })
          .value();
    };
    return level(0);
  });
  EXPECT_EQ(scalars<int32_t>(run(program, integers(range(130)))), each(range(130), [](int n) {
              for (int depth = 0; depth < 6; ++depth) {
                if (!((n >> (depth + 1)) & 1)) return n + depth;
              }
              return n * 1000 + (n & 1 ? 1 : 2);
            }));
}

TEST_P(Branches, ElifChainsMissingElseAndRebinding) {
  const ir::Program program = trace_spec({{"n", kInt}}, R"j(
    {"set": ["a", "b"], "to": "n, n * 2"},
    {"if": "n % 3 == 0", "then": [{"set": ["a", "b"], "to": "b, a"}], "else": [
      {"if": "n % 3 == 1", "then": [{"set": "a", "to": 7}]}]},
    {"set": "pair", "to": "[a, [b, 1]] if n > 4 else [b, [a, 2]]"})j",
                                         R"j("out": "pair[0] * 100 + pair[1][0] * pair[-1][1]")j");
  EXPECT_EQ(scalars<int32_t>(run(program, integers(range(12)))), each(range(12), [](int n) {
              int a = n, b = n * 2;
              if (n % 3 == 0) std::swap(a, b);
              if (n % 3 == 1) a = 7;
              return n > 4 ? a * 100 + b : b * 100 + a * 2;
            }));
}

TEST_P(Branches, SwitchTakesItsCaseOrTheDefault) {
  const ir::Program program = trace_spec({{"n", kInt}}, R"j(
    {"switch": "n", "cases": [[{"set": "n", "to": "n + 10"}], [], [{"set": "n", "to": "n * n * n"}]],
     "default": [{"set": "n", "to": "-n"}]},
    {"switch": "astype(n, 'int64') << 32", "cases": [[{"set": "n", "to": 99}]], "default": []})j",
                                         R"j("out": "n")j");
  EXPECT_THAT(scalars<int32_t>(run(program, integers({-2, -1, 0, 1, 2, 3, 400}))),
              testing::ElementsAre(2, 1, 10, 1, 8, -3, -400));
}

TEST_P(Branches, TheSideNotTakenIsHarmless) {
  const ir::Program program =
      trace_spec({{"n", kInt}}, R"j({"set": "table", "to": [5, 0, 7]})j", R"j(
    "both": "0 <= n < 3 and 10 // table[n] > 1", "either": "n < 0 or n > 2 or not table[n]",
    "chain": "0 <= n < 3 < table[n]", "pick": "table[n] if -3 <= n <= 2 else -1")j");
  const Outputs outputs = run(program, integers({-1000000, -1, 0, 1, 2, 3}));
  EXPECT_THAT(outputs.failures, testing::IsEmpty());
  EXPECT_THAT(scalars<uint8_t>(outputs, "both"), testing::ElementsAre(0, 0, 1, 0, 0, 0));
  EXPECT_THAT(scalars<uint8_t>(outputs, "either"), testing::ElementsAre(1, 1, 0, 1, 0, 1));
  EXPECT_THAT(scalars<uint8_t>(outputs, "chain"), testing::ElementsAre(0, 0, 1, 0, 1, 0));
  EXPECT_THAT(scalars<int64_t>(outputs, "pick"), testing::ElementsAre(-1, 7, 5, 0, 7, -1));
}

TEST_P(Branches, PredicatesOfAnyScalarDtype) {
  const ir::Program program = trace_one({{"n", kInt}}, [](const Values& in) {
    Variable bits("bits", cast(0, DType::I32));
    int bit = 1;
    for (const Value& predicate :
         {cast(in[0], DType::U8), cast(in[0], DType::I16), cast(in[0], DType::I64) << 32,
          in[0] * 0.001, in[0] / in[0] - 1, in[0] > 1}) {
      if_(predicate, [&] { bits.set(bits.value() | bit); });
      bit *= 2;
    }
    return bits.get();
  });
  // 0 / 0 is NaN, which is true.
  EXPECT_THAT(scalars<int32_t>(run(program, integers({0, 1, 256, 65536}))),
              testing::ElementsAre(16, 15, 46, 44));
}

TEST_P(Branches, PixelsDecideAndArmsGiveDifferentExtents) {
  const ir::Program program = trace_one({{"image", kRgb}}, [](const Values& in) {
    return if_(mean(in[0]) < 127.5, [&] { return crop(in[0], 1, 0, 2, 3); }, [&] { return in[0]; });
  });
  std::vector<Shape> shapes;
  for (int i = 0; i < 20; ++i) shapes.push_back({3 + i % 5, 3 + 7 * i, 3});
  const Column images = random_tensors(kRgb, shapes);
  const Outputs outputs = run(program, batch_of(20, {{"image", images}}));
  int dark = 0;
  for (int row = 0; row < 20; ++row) {
    const std::vector<uint8_t> all = elements<uint8_t>(images, row);
    std::vector<uint8_t> expected = all;
    if (2 * std::accumulate(all.begin(), all.end(), size_t{0}) < 255 * all.size()) {
      ++dark;
      const int pitch = shapes[row][1] * 3;
      expected.assign(&all[pitch], &all[pitch] + 9);
      expected.insert(expected.end(), &all[2 * pitch], &all[2 * pitch] + 9);
    }
    EXPECT_EQ(elements<uint8_t>(outputs.columns.at("out"), row), expected) << row;
  }
  EXPECT_THAT(dark, testing::AllOf(testing::Gt(3), testing::Lt(17)));
}

TEST_P(Branches, ALongChainKeepsEachPathsImage) {
  constexpr int kSteps = 7;
  for (const Type& type : {rgb(80, 75), kRgb}) {
    const ir::Program program = trace_one({{"n", kInt}, {"image", type}}, [](const Values& in) {
      Variable image("image", in[1]);
      for (int step = 0; step < kSteps; ++step) {
        if_((in[0] >> step) & 1,
            [&] { image.set(vertical_flip(image.value()) + at(image.value(), {0, 0, step % 3})); });
      }
      return image.get();
    });
    const std::vector<int32_t> paths{0, 1, 64, 85, 42, 127, 99};
    Inputs inputs = integers(paths);
    inputs.fields["image"] = random_tensors(type, std::vector<Shape>(paths.size(), {80, 75, 3}));
    const Outputs outputs = run(program, inputs);
    for (size_t row = 0; row < paths.size(); ++row) {
      std::vector<uint8_t> image = elements<uint8_t>(inputs.fields["image"], row);
      for (int step = 0; step < kSteps; ++step) {
        if (!((paths[row] >> step) & 1)) continue;
        const std::vector<uint8_t> old = image;
        for (int i = 0; i < 80 * 225; ++i)
          image[i] = old[(79 - i / 225) * 225 + i % 225] + old[step % 3];
      }
      EXPECT_EQ(elements<uint8_t>(outputs.columns.at("out"), row), image) << paths[row];
    }
  }
}

}  // namespace
}  // namespace ab::test
