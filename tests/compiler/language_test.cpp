// What the tracer makes of loops, unions, records and functions, and what it refuses.

#include <format>

#include "codegen/source.h"
#include "ir/files.h"
#include "ir/text.h"
#include "passes/lower.h"
#include "passes/passes.h"
#include "tests/support.h"

namespace ab::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

ir::Program program_of(const std::string& steps, const std::string& sections = "") {
  return trace_spec({{"n", kInt}, {"image", kRgb}}, steps, R"j("out": "x")j", sections);
}

std::string refusal(const std::string& steps, const std::string& sections = "") {
  return error_of([&] { lower(program_of(steps, sections), Target::Cpu); });
}

std::string setting(const std::string& expression) {
  return R"j({"set": "x", "to": ")j" + expression + "\"}";
}

TEST(LoopPlans, AScalarLoopIsOneKernelHoweverManyGuardsItHas) {
  const Plan plan = lower(program_of(setting("n") + R"j(, {"while": "x > 0", "do": [
    {"set": "x", "to": "x - 1"}, {"continue": "coin()"}, {"continue": "x % 3"}, {"break": "x == 9"}]})j"),
                          Target::Cuda, Branches::Split);
  EXPECT_EQ(plan.nodes.size(), 1) << to_string(plan);
}

TEST(LoopPlans, ALoopOverPixelsShrinksAListInAGraphOfItsOwn) {
  const Plan plan =
      lower(program_of(setting("image") +
                       R"j(, {"while": "mean(x) > 9", "do": [{"set": "x", "to": "x >> 1"}]})j"),
            Target::Cuda);
  ASSERT_EQ(plan.graphs, 2);
  EXPECT_EQ(std::ranges::count(plan.nodes, 1, &Node::repeats), 2) << to_string(plan);
  EXPECT_LE(plan.memory.pools.at(0).slots, 2);
}

TEST(LoopErrors, NameTheVariableOrTheExit) {
  EXPECT_THAT(
      refusal(R"j({"for": "i", "in": "range(n)", "do": [{"set": "x", "to": "i"}]})j"),
      AllOf(HasSubstr("'x' is set only inside a loop"), HasSubstr("steps[0].do[0]: set here")));
  EXPECT_THAT(
      refusal(setting("image") + R"j(, {"while": "coin()", "do": [{"set": "x", "to": "x / 2"}]})j"),
      AllOf(HasSubstr("'x' different element types"), HasSubstr("steps[0]: uint8"),
            HasSubstr("steps[1].do[0]: float32")));
  EXPECT_THAT(refusal(R"j({"if": false, "then": [{"break": true}]})j"),
              HasSubstr("steps[0].then[0]: 'break' is outside a loop"));
  EXPECT_THAT(refusal(R"j({"for": "i", "in": "range(0, 9, 0)", "do": []})j"),
              HasSubstr("must not be 0"));
  EXPECT_THAT(refusal(R"j({"for": "i", "in": "range(1.5)", "do": []})j"),
              HasSubstr("a range takes integers"));
  EXPECT_THAT(refusal(R"j({"drop": true})j"), HasSubstr("no sample can reach the outputs"));
  EXPECT_THAT(error_of([] {
                const Function leave("leave", {}, [](const Arguments&) -> Object { break_(); });
                trace_one({}, [&](const Values&) {
                  return while_([] { return coin(); }, [&] { leave({}); }), 0;
                });
              }),
              HasSubstr("'break' is outside a loop"));
}

const std::string kShape = R"j("unions": {"Shape": ["dot", "line", "box"]},)j";
const std::string kAnyShape =
    R"j({"set": "s", "to": "Shape.dot(image) if n == 0 else Shape.line(image) if n == 1 else Shape.box(image)"},)j";

TEST(Match, IsOneSplitAndTheTagsAreInTheirDeclaredOrder) {
  const Plan plan = lower(program_of(kAnyShape + R"j({"match": "s", "as": "x", "cases": {
    "box": [{"set": "x", "to": "equalize(x)"}], "dot": [{"set": "x", "to": "rotate(x, 5)"}], "line": [{"set": "x", "to": "~x"}]}})j",
                                     kShape),
                          Target::Cuda);
  EXPECT_EQ(count_splits(plan), 1) << to_string(plan);
  EXPECT_EQ(plan.lists, 4);
  trace_one({}, [](const Values&) {
    EXPECT_EQ(Union({"Shape", {"dot", "line", "box"}})("box")
                  .get<Compound>()
                  ->items[0]
                  .value()
                  .known_integer(),
              2);
    return 0;
  });
}

TEST(Match, MustBeExhaustiveAndKnowItsTags) {
  EXPECT_THAT(refusal(kAnyShape + R"j({"match": "s", "cases": {"dot": [], "box": []}})j", kShape),
              HasSubstr("no case for 'line' of Shape"));
  EXPECT_THAT(
      refusal(kAnyShape + R"j({"match": "s", "cases": {"boxes": []}, "default": []})j", kShape),
      AllOf(HasSubstr("cases.boxes: Shape has no tag 'boxes'"), HasSubstr("did you mean 'box'?")));
  EXPECT_THAT(refusal(setting("Shape.circle(1)"), kShape), HasSubstr("Shape has no tag 'circle'"));
  EXPECT_THAT(refusal(R"j({"match": "n", "cases": {}})j"),
              HasSubstr("must be a tagged union, not int32"));
}

TEST(Record, GetAfterSetLeavesNothingBehind) {
  const ir::Program program =
      passes::remove_dead_code(program_of(setting("{}.set('k', n).get('k', 5)")));
  EXPECT_THAT(program.body.ops, testing::IsEmpty());
  EXPECT_THAT(refusal(setting("{'width': n}['widht']")), HasSubstr("did you mean 'width'?"));
}

TEST(Split, OpsOnBothPartsShareOneSplit) {
  const std::string parts =
      R"j({"set": ["dark", "light"], "to": "split(image, mean(image) < 60)"},)j";
  const Plan plan = lower(
      program_of(parts + setting("merge(rotate(equalize(dark), 9), adjust_sharpness(light, 2))")),
      Target::Cuda);
  EXPECT_EQ(count_splits(plan), 1) << to_string(plan);
  EXPECT_THAT(to_string(*plan.program), Not(HasSubstr("undefined")));
  EXPECT_THAT(refusal(parts + setting("dark + light")),
              HasSubstr("these parts hold different samples"));
  EXPECT_THAT(refusal(parts + setting("dark")), HasSubstr("not a part of a split"));
}

TEST(FunctionErrors, KeepTheCallStack) {
  const std::string functions = R"j("functions": {
    "a": {"params": ["x"], "return": "b(x)"}, "b": {"params": ["x"], "return": "c(x)"}, "c": {"params": ["x"], "return": "a(x + 1)"},
    "outer": {"params": ["x"], "return": "inner(x)"}, "inner": {"params": ["x", "strength=1"], "return": "equalize(x)"},
    "peek": {"return": "n"}, "loose": {"params": ["x=uniform()"]}, "knot": {"params": ["x=knot"]},
    "open": {"params": ["data"], "return": "decode_image(data)"}},)j";
  EXPECT_THAT(refusal(setting("a(n)"), functions), HasSubstr("in a cycle: a -> b -> c -> a"));
  EXPECT_THAT(
      refusal(setting("outer(n)"), functions),
      AllOf(testing::StartsWith("s.json: functions.inner.return: equalize takes an HWC image"),
            testing::EndsWith("\n  called from s.json: functions.outer.return\n  called from "
                              "s.json: steps[0].to")));
  EXPECT_THAT(refusal(setting("inner(image, strenght=2)"), functions),
              HasSubstr("did you mean 'strength'?"));
  EXPECT_THAT(refusal(setting("peek()"), functions),
              HasSubstr("there is no variable or field 'n'"));
  EXPECT_THAT(refusal(setting("loose()"), functions),
              HasSubstr("must be the same for every sample"));
  EXPECT_THAT(refusal(setting("knot()"), functions), HasSubstr("refers back to its own function"));
  EXPECT_THAT(refusal(setting("open(image[0, 0])"), functions),
              HasSubstr("takes a field of the source as it is"));
}

TEST(FunctionErrors, OneLibraryAtTwoVersions) {
  const TemporaryDirectory folder;
  const auto library = [&](const std::string& file, const std::string& version) {
    write_file(
        folder.path() / file,
        std::format(R"({{"version": 1, "library": {{"name": "aug", "version": "{}"}}}})", version));
    return (folder.path() / file).string();
  };
  const auto importing = [&](const std::string& a, const std::string& b) {
    return refusal(setting("n"), std::format(R"("imports": {{"a": "{}", "b": "{}"}},)", a, b));
  };
  EXPECT_THAT(importing(library("one.json", "1.0"), library("two.json", "2.0")),
              AllOf(HasSubstr("'aug' is imported at two versions"),
                    HasSubstr("imports.a: version 1.0"), HasSubstr("imports.b: version 2.0")));
  EXPECT_EQ(importing(library("one.json", "1.0"), library("copy.json", "1.0")), "no error");
  write_file(
      folder.path() / "outer.json",
      R"({"version": 1, "library": {"name": "outer", "version": "1"}, "imports": {"aug": "two.json"}})");
  EXPECT_THAT(importing(library("one.json", "1.0"), folder.path() / "outer.json"),
              HasSubstr("'aug' is imported at two versions"));
  EXPECT_THAT(importing("missing.json", "missing.json"),
              HasSubstr("imports.a: missing.json cannot be read"));
}

TEST(Inliner, FollowsItsCriterionKeepsNamesApartAndDropsWhatIsUnused) {
  const ir::Program program =
      program_of(R"j({"set": "dead", "to": "spare(n)"},)j" +
                     setting("scale(n) + scale(n + 1) + scale(n / 2) + once(n)"),
                 R"j(
    "functions": {"scale": {"params": ["x"], "return": "x * 3"}, "once": {"params": ["x"], "return": "-x"},
                  "spare": {"params": ["x"], "return": "x + 1"}, "uncalled": {"return": 1}},)j");
  const auto names = [](const ir::Program& of) {
    std::vector<std::string> all;
    for (const ir::Function* function : functions(of.body)) all.push_back(function->name);
    return all;
  };
  EXPECT_THAT(names(program), ElementsAre("spare", "scale", "scale#2", "once"));
  EXPECT_EQ(to_string(ir::parse(to_string(program))), to_string(program));
  EXPECT_THAT(names(passes::remove_dead_code(program)), ElementsAre("scale", "scale#2", "once"));
  EXPECT_THAT(names(passes::inline_calls(
                  program, [](const ir::Function&, int calls) { return calls == 1; })),
              ElementsAre("scale"));
}

TEST(Limits, ExponentialProgramsAreRefused) {
  const auto doubling = [](const std::string& first, const std::string& second) {
    std::string functions = R"j("functions": {"f0": {"params": ["x", "k"], "return": "x + k"})j";
    for (int i = 1; i <= 50; ++i) {
      functions += std::format(
          R"j(, "f{0}": {{"params": ["x", "k"], "return": "f{1}(f{1}(x, {2}), {3})"}})j", i, i - 1,
          first, second);
    }
    return refusal(setting("f50(n, 1)"), functions + "},");
  };
  EXPECT_THAT(doubling("k", "k"), HasSubstr("with every call inlined it has more than 250000 ops"));
  EXPECT_THAT(doubling("k * 2 % 1000003", "(k * 2 + 1) % 1000003"),
              HasSubstr("the pipeline is too large"));
  std::string steps = setting("n"), exits;
  for (int i = 0; i < 60; ++i) steps += ", " + setting("[x, x]");
  EXPECT_THAT(refusal(steps), HasSubstr("more than 100000 items"));
  for (int i = 0; i < 300; ++i)
    exits += std::format(R"j(, {{"if": "n == {}", "then": [{{"return": null}}]}})j", i);
  EXPECT_THAT(refusal(setting("n") + exits), HasSubstr("nest more than 200 deep"));
}

TEST(AnnotatedSource, HasTheUsersNamesAndPlacesAsHarmlessText) {
  const ir::Program program = trace({{"n", kInt}}, [](const Values& in) {
    const At at(Loc("odd\n#error place\\"));
    const Variable brightness("bright*/ness", in[0] * 2);
    return NamedValues{{"out", brightness.value() + 1}};
  });
  for (const Target target : {Target::Cpu, Target::Cuda}) {
    const Plan plan = lower(program, target);
    const codegen::Source source = codegen::emit(plan, codegen::Style::Annotated);
    EXPECT_THAT(source.kernels[0].text,
                AllOf(HasSubstr(" brightness_v"), HasSubstr("// odd #error place \n")));
    EXPECT_EQ(source.kernels[0].name, codegen::emit(plan).kernels[0].name);
  }
}

}  // namespace
}  // namespace ab::test
