#include <set>

#include "ir/files.h"
#include "tests/devices/fixture.h"

namespace ab::test {
namespace {

using testing::ElementsAre;

AB_ON_EACH_DEVICE(Functions);

TEST_P(Functions, NestInAnyOrderWithDefaultsAndFunctionsAsParameters) {
  const ir::Program program =
      trace_spec({{"n", kInt}}, R"j(
    {"set": "total", "to": "top(n)"},
    {"for": "i", "in": "range(n % 3)", "do": [{"if": "i", "then": [{"set": "total", "to": "twice(left, total)"}]}]})j",
                 R"j("out": "total + twice(abs, -n) + shift(n) + shift(n, extra=n) + wrap(n)")j",
                 R"j("functions": {
    "top": {"params": ["x"], "return": "left(x) + right(x, scale=3)"},
    "left": {"params": ["x"], "return": "base(x) + 1"},
    "right": {"params": ["x", "scale=1"], "return": "base(x, scale=scale)"},
    "base": {"params": ["x", "scale = 2 * 5"], "steps": [{"if": "x < 4", "then": [{"return": 0}]}], "return": "x * scale"},
    "twice": {"params": ["f", "x"], "return": "f(f(x))"},
    "wrap": {"params": ["x"], "return": "twice(inner, x)"},
    "inner": {"params": ["x"], "return": "twice(abs, x) + 1"},
    "shift": {"params": ["x", "extra=None"], "return": "x if extra is None else x + extra"}},)j");
  EXPECT_EQ(scalars<int32_t>(run(program, integers(range(20)))), each(range(20), [](int n) {
              const auto base = [](int x, int scale) { return x < 4 ? 0 : x * scale; };
              const auto left = [&](int x) { return base(x, 10) + 1; };
              const int total = left(n) + base(n, 3);
              return (n % 3 == 2 ? left(left(total)) : total) + n + n + 2 * n + n + 2;
            }));
}

TEST_P(Functions, ALargeOneThatIsNotInlinedGivesTheSame) {
  const Function scramble("scramble", {{"x"}}, [](const Arguments& a) {
    Value x = a[0].value();
    for (int i = 0; i < 30; ++i)
      x = if_(x & 1, [&] { return x * 3 + i; }, [&] { return x >> 1; }).value();
    return List{x, uniform()};
  });
  const ir::Program program = trace_one({{"n", kInt}, {"image", kRgb}}, [&](const Values& in) {
    const List first = scramble({in[0]}).list(), second = scramble({first[0]}).list();
    return List{second[0], first[1], second[1]};
  });
  Inputs inputs = integers(range(5));
  inputs.fields["image"] = random_tensors(kRgb, std::vector<Shape>(5, {1, 1, 3}));
  EXPECT_TRUE(matches_reference(program, inputs));
  const std::vector<float> out = elements<float>(run(program, inputs).columns.at("out"), 3);
  int x = 3;
  for (int i = 0; i < 60; ++i) x = x & 1 ? x * 3 + i % 30 : x >> 1;
  EXPECT_EQ(out[0], static_cast<float>(x));
  EXPECT_NE(out[1], out[2]);
}

TEST_P(Functions, EachCallDrawsAfreshAndAnImageSharesADrawWithItsMask) {
  const Function view("view", {{"image"}, {"mask", Object()}}, [](const Arguments& a) {
    const Value top = randint(0, 50), left = randint(0, 50);
    const auto cut = [&](const Object& x) {
      return x.is_none() ? x : Object(crop(x.value(), top, left, 4, 4));
    };
    return List{cut(a[0].object), cut(a[1].object)};
  });
  const ir::Program program = trace({{"image", kRgb}}, [&](const Values& in) {
    NamedValues outputs;
    for (int i = 0; i < 7; ++i)
      outputs.emplace_back("view" + std::to_string(i), view({in[0]}).list()[0].value());
    const List pair = view({in[0]}, {{"mask", ~in[0]}}).list();
    outputs.insert(outputs.end(), {{"view7", pair[0].value()}, {"mask", ~pair[1].value()}});
    return outputs;
  });
  const Outputs outputs =
      run(program, batch_of(1, {{"image", random_tensors(kRgb, {{60, 60, 3}})}}));
  std::set<std::vector<uint8_t>> views;
  for (const auto& [name, column] : outputs.columns) views.insert(elements<uint8_t>(column, 0));
  EXPECT_EQ(views.size(), 8);
  EXPECT_EQ(elements<uint8_t>(outputs.columns.at("view7"), 0),
            elements<uint8_t>(outputs.columns.at("mask"), 0));
}

TEST_P(Functions, FromLibrariesFailWithTheirCallStack) {
  const TemporaryDirectory folder;
  std::filesystem::create_directory(folder.path() / "lib");
  write_file(folder.path() / "lib/base.json",
             R"j({"version": 1, "library": {"name": "base", "version": "1"},
    "unions": {"Sign": ["plus", "minus"]},
    "functions": {"small": {"params": ["x"], "steps": [{"check": "x < 10", "message": "too large"}, {"drop": "x < 0"}], "return": "x"}}})j");
  write_file(folder.path() / "lib/more.json",
             R"j({"version": 1, "library": {"name": "more", "version": "1"},
    "imports": {"b": "base.json"}, "functions": {"double": {"params": ["x"], "return": "b.Sign.plus(b.small(x * 2))"}}})j");
  const ir::Program program =
      Spec(
          Json::parse(R"j({"version": 1, "imports": {"base": "lib/base.json", "m": "lib/more.json"},
    "steps": [{"set": "n", "to": "base.small(n)"}], "outputs": {"out": "m.double(n).unwrap('plus')"}})j",
                      folder.path() / "s.json"))
          .trace({{"n", kInt}}, builtin_ops());
  const Outputs outputs = run(program, integers({1, 10, 5, -1, 4}));
  EXPECT_THAT(scalars<int32_t>(outputs), ElementsAre(2, 8));
  const std::string root = folder.path().string(),
                    check = root +
                            "/lib/base.json: functions.small.steps[0].check\n  called from " + root;
  EXPECT_THAT(
      outputs.failures,
      ElementsAre(Failure{1, check + "/s.json: steps[0].to", "too large"},
                  Failure{2,
                          check + "/lib/more.json: functions.double.return\n  called from " + root +
                              "/s.json: outputs.out",
                          "too large"}));
}

}  // namespace
}  // namespace ab::test
