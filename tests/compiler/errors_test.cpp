#include "tests/support.h"

namespace ab::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

std::string steps_error(const std::string& steps) {
  return error_of([&] { trace_spec({{"image", kRgb}}, steps, R"j("out": "x")j"); });
}

std::string expression_error(const std::string& text) {
  return steps_error(R"j({"set": "x", "to": ")j" + text + "\"}");
}

std::string join_error(const std::string& then, const std::string& otherwise) {
  return steps_error(R"j({"if": "coin()", "then": [{"set": "x", "to": ")j" + then +
                     R"j("}], "else": [{"set": "x", "to": ")j" + otherwise + "\"}]}");
}

std::string file_error(const std::string& text) {
  return error_of([&] { Spec(Json::parse(text, "s.json")).trace({}, builtin_ops()); });
}

TEST(Joins, NameTheVariableAndBothPlaces) {
  EXPECT_EQ(join_error("image / 2", "image"),
            "s.json: outputs.out: the branches give 'x' different element types\n"
            "  s.json: steps[0].then[0]: float32[?,?,3] (HWC) here\n"
            "  s.json: steps[0].else[0]: uint8[?,?,3] (HWC) here\n"
            "  help: cast one branch so that both agree");
  EXPECT_THAT(join_error("image[0]", "image"), HasSubstr("'x' different numbers of axes"));
  EXPECT_THAT(join_error("normalize(image, 0, 1)", "image / 2"),
              HasSubstr("'x' different layouts"));
  EXPECT_THAT(join_error("[1, 2]", "[1, 2, 3]"),
              AllOf(HasSubstr("a list of 2 here"), HasSubstr("a list of 3 here")));
  EXPECT_THAT(join_error("image[0, 0, 0]", "256"), HasSubstr("different element types"));
  EXPECT_THAT(
      steps_error(R"j({"if": "coin()", "then": [{"set": "x", "to": 1}], "else": []})j"),
      AllOf(HasSubstr("'x' is not set on every path"), HasSubstr("steps[0].then[0]: set here"),
            HasSubstr("steps[0].else: not set here")));
}

TEST(Joins, AllowOtherExtentsWeakNumbersAndUnreadTemporaries) {
  EXPECT_EQ(join_error("crop(image, 0, 0, 2, 2)", "image"), "no error");
  EXPECT_EQ(join_error("image[0, 0, 0]", "255"), "no error");
  EXPECT_EQ(
      steps_error(
          R"j({"if": "coin()", "then": [{"set": "t", "to": "image"}], "else": [{"set": "t", "to": 1.5}]},
                            {"set": "x", "to": 1})j"),
      "no error");
}

TEST(Tracing, RefusesValuesThatEscapeAndBranchesOnElements) {
  const auto refusal = [](const std::function<Object(const Values&)>& body) {
    return error_of([&] { trace_one({{"image", kRgb}}, body); });
  };
  EXPECT_THAT(
      refusal([](const Values& in) {
        Values leaked;
        if_(coin(), [&] { leaked.push_back(mean(in[0])); });
        return leaked[0];
      }),
      AllOf(HasSubstr("used outside the branch that made it"), HasSubstr("errors_test.cpp:")));
  EXPECT_THAT(refusal([](const Values&) {
                return generate({4}, [](const Values& i) {
                  return if_(i[0], [] { return 1; }, [] { return 2; }).value();
                });
              }),
              HasSubstr("use where"));
  EXPECT_THAT(refusal([](const Values& in) {
                return generate({4}, [&](const Values& i) { return at(in[0], {i[0], 0, 0}); });
              }),
              HasSubstr("use at_clamped"));
  EXPECT_THAT(error_of([] { uniform(); }), HasSubstr("only while a pipeline is traced"));
}

TEST(Expressions, SayWhereAndWhy) {
  EXPECT_EQ(expression_error("1 +"),
            "s.json: steps[0].to: column 4: expected a value, not the end");
  EXPECT_THAT(expression_error("equalise(image)"), HasSubstr("did you mean 'equalize'?"));
  EXPECT_THAT(expression_error("sharpness(image, 2)"),
              HasSubstr("did you mean 'adjust_sharpness'?"));
  EXPECT_THAT(expression_error("resize(image, sise=3)"), HasSubstr("did you mean 'size'?"));
  EXPECT_THAT(expression_error("Image"), HasSubstr("did you mean 'image'?"));
  EXPECT_THAT(expression_error("resize(image)"), HasSubstr("resize needs 'size'"));
  EXPECT_THAT(expression_error("resize(image, 2.5)"),
              HasSubstr("'size' of resize takes whole numbers"));
  EXPECT_THAT(expression_error("resize(image, [0, 4])"),
              HasSubstr("'size' of resize must be from 1"));
  EXPECT_THAT(expression_error("resize(image, 4, 'cubic')"),
              HasSubstr("or 'bicubic' or 'lanczos', not 'cubic'"));
  EXPECT_THAT(expression_error("normalize(image, [1, 2], 1)"),
              HasSubstr("has 2 numbers, but the image has 3 channels"));
  EXPECT_THAT(expression_error("image + 256"), HasSubstr("256 is out of range for uint8"));
  EXPECT_THAT(expression_error("image * [1, 2]"), HasSubstr("do not match"));
  EXPECT_THAT(expression_error("1 if image > 3 else 0"),
              HasSubstr("a condition must be a scalar, not bool[?,?,3]"));
  EXPECT_THAT(expression_error("coin(50)"), HasSubstr("a probability must be from 0 to 1"));
  EXPECT_THAT(expression_error("99999999999999999999"), HasSubstr("out of range"));
}

TEST(Specs, SayWhereAndWhy) {
  EXPECT_THAT(file_error("{\n\"version\": 1,,}"),
              AllOf(StartsWith("s.json: not valid"), HasSubstr("line 2, column 14")));
  EXPECT_EQ(file_error("{}"), "s.json: 'version' is missing");
  EXPECT_THAT(file_error(R"({"version": 3, "new": 1})"),
              StartsWith("s.json: version: this release reads up to version 2"));
  EXPECT_THAT(file_error(R"({"version": 1, "batchsize": 3})"),
              HasSubstr("did you mean 'batch_size'?"));
  EXPECT_THAT(file_error(R"({"version": 1, "batch_size": 0})"),
              StartsWith("s.json: batch_size: expected a whole number from 1"));
  EXPECT_EQ(file_error(R"({"version": 1, "steps": [{}, {"to": 1, "to": 2}]})"),
            "s.json: steps[1].to: this key is given twice");
  EXPECT_THAT(file_error(R"({"version": 1, "outputs": {"../x": 1}})"),
              HasSubstr("only letters, digits and underscores"));
  EXPECT_THAT(steps_error(R"({"if": true, "then": {}})"),
              StartsWith("s.json: steps[0].then: expected an array"));
  EXPECT_EQ(file_error("\xEF\xBB\xBF{\"version\": 1.0, // why not\r\n \"outputs\": {\"x\": 1}}"),
            "no error");
}

TEST(Limits, DeepNestingIsRefusedAndLongChainsAreNot) {
  const auto repeat = [](const std::string& text, int count) {
    std::string all;
    while (count-- > 0) all += text;
    return all;
  };
  EXPECT_THAT(file_error(repeat("[", 100000)), HasSubstr("nests more than 200 deep"));
  for (const std::string& text :
       {repeat("(", 100000), repeat("-", 100000) + "1", repeat("not ", 100000) + "1",
        "image" + repeat("[0]", 100000), repeat("1 < ", 100000) + "1"}) {
    EXPECT_THAT(expression_error(text), HasSubstr("nests more than 200 deep"));
  }
  EXPECT_EQ(expression_error(repeat("1 + ", 20000) + "1"), "no error");
}

}  // namespace
}  // namespace ab::test
