#include "ir/text.h"

#include "ir/arithmetic.h"
#include "passes/lower.h"
#include "tests/support.h"

namespace ab::test {
namespace {

using testing::HasSubstr;

TEST(Text, ReadsBackWhatItPrintsAfterEveryPass) {
  const ir::Program traced =
      trace_spec({{"a \"file\"", kInt}, {"file", {DType::U8, {kDynamic}}}}, R"j(
    {"set": "image", "to": "random_resized_crop(decode_image(file), 9)"},
    {"if": "log(mean(image)) < 1e-7", "then": [{"set": "image", "to": "equalize(image)"}]})j",
                 R"j("out": "image")j");
  const auto round_trip = [](std::string_view pass, const ir::Program& program, double) {
    EXPECT_EQ(to_string(ir::parse(to_string(program))), to_string(program)) << pass;
  };
  round_trip("trace", traced, 0);
  for (const Target target : {Target::Cpu, Target::Cuda})
    lower(traced, target, Branches::Auto, round_trip);
}

TEST(Text, ReadsBackConstantTensorsAndFloat64) {
  const ir::Program traced = trace({{"index", kInt}}, [](const Values& fields) {
    const Value table = make_constant({DType::U32, {2}}, std::string("\0\"\n\xff\1\2\3\4", 8));
    return NamedValues{{"out", cast(at(table, {fields[0]}), DType::F64) * 0.1}};
  });
  const std::string text = to_string(traced);
  EXPECT_THAT(text, HasSubstr("00220aff01020304"));
  EXPECT_THAT(text, HasSubstr("0.1"));
  EXPECT_EQ(to_string(ir::parse(text)), text);
}

TEST(Text, RefusesMalformedPrograms) {
  const auto refusal = [](const std::string& ops) {
    return error_of(
        [&] { ir::parse("program(\"x\" %0: i32) {\n" + ops + "\nreturn (\"y\" %1: i32) }"); });
  };
  EXPECT_EQ(refusal("%1: i32 = neg (%0)"), "no error");
  EXPECT_EQ(refusal("%1: i32 = negate (%0)"), "line 2: expected an opcode");
  EXPECT_EQ(refusal("%1: i32 = neg (%7)"), "line 2: %7 is not defined");
  EXPECT_THAT(refusal("%1: i32 = sqrt (%0)"), HasSubstr("sqrt has the wrong operands"));
  EXPECT_THAT(refusal("switch (%0) { %1: i32 = neg (%0) yield () }"), HasSubstr("out of scope"));
}

// The known answers published with Random123.
TEST(Philox, MatchesItsAuthorsVectors) {
  EXPECT_EQ(static_cast<uint64_t>(math::random(0, 0, 0)), 0xe169c58d'6627e8d5);
  EXPECT_EQ(static_cast<uint64_t>(
                math::random(0x299f31d0'a4093822, 0x85a308d3'243f6a88, 0x03707344'13198a2e)),
            0x94fdcceb'd16cfe09);
}

}  // namespace
}  // namespace ab::test
