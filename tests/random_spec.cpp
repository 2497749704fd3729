#include "tests/random_spec.h"

#include <cstdlib>
#include <format>

#include "ir/formatting.h"

namespace ab::test {
namespace {

/// Expands a grammar. In a pattern, `$` and a letter stand for a random production of that letter.
/// Every variable keeps one type, so that each program compiles: a, b and c are int32, x is
/// float32, u and v are images, r is a record and t a union.
class Generator {
 public:
  Generator(unsigned seed, bool images) : random_(seed), images_(images) {}

  std::string spec() {
    const std::string pictures = images_ ? R"(, "u")" : "";
    std::string functions;
    for (int i = 0; i < kFunctions; ++i, ++callable_) {
      in_function_ = true;
      functions += std::format(
          R"({}"f{}": {{"params": ["a", "n"{}, "k=2"], "steps": [{}, {}], "return": "{}"}})",
          i ? ", " : "", i, pictures, start(), block(1), expand("$R", 2));
    }
    in_function_ = false;
    const std::string steps = block(below(4) == 0 ? 3 : 2) + ", " + block(1);
    return std::format(
        R"j({{"version": 1, "parameters": {{"gain": 1.5}}, "unions": {{"T": ["none", "number", "pair"]}},
"functions": {{{}}},
"steps": [{{"set": ["a", "k"], "to": "n, gain"}}, {}, {}],
"outputs": {{"a": "a", "b": "[b, c, r.get('p', a)]", "x": "x", "t": "holds(t, 'pair')"{}}}}})j",
        functions, start(), steps,
        images_ ? R"j(, "u": "u", "v": "normalize(v, 0.5, 0.25)")j" : "");
  }

 private:
  static constexpr int kFunctions = 2;
  using Patterns = std::vector<std::string>;

  size_t below(size_t count) { return random_() % count; }

  std::string start() const {
    return std::format(
        R"j({{"set": ["b", "c", "x", "r", "t"{}], "to": "n * 3, astype(1, 'int32'), n * k / 7, {{}}, T.none(){}"}})j",
        images_ ? R"(, "v")" : "", images_ ? ", u" : "");
  }

  std::string block(int depth) {
    std::vector<std::string> steps(1 + below(3));
    for (std::string& step : steps) step = expand("$S", depth);
    return join_formatted(steps, ", ");
  }

  Patterns statements(bool leaf) const {
    Patterns all{
        R"({"set": "$V", "to": "$I"})",
        R"({"set": "$V", "to": "$I"})",
        R"({"set": "x", "to": "$F"})",
        R"({"set": ["a", "b"], "to": "b, a"})",
        R"j({"set": "r", "to": "r.set('$K', $I)"})j",
        R"j({"set": "t", "to": "$T"})j",
        R"j({"set": ["yes", "no"], "to": "split($I, $C)"}, {"set": "$V", "to": "merge(yes + $I, -no)"})j",
        R"({"$E": "$Q"})"};
    if (in_loop_) all.insert(all.end(), 2, R"({"$X": "$C"})");
    if (images_) all.insert(all.end(), 4, R"({"set": "$U", "to": "$M"})");
    if (callable_ > 0)
      all.push_back(images_ ? R"j({"set": ["$V", "$U"], "to": "$G($I, n, $M)"})j"
                            : R"j({"set": "$V", "to": "$G($I, n, k=$N)"})j");
    if (leaf) return all;
    all.insert(
        all.end(),
        {R"({"if": "$C", "then": [$B]})", R"({"if": "$C", "then": [$B], "else": [$B]})",
         R"({"if": "$C", "then": [$B, $Z]})",
         R"({"if": "a & 1", "then": [$B]}, {"if": "a & 1", "then": [$B], "else": [$B]})",
         R"({"switch": "$I % 3", "cases": [[$B], [], [$B]]})",
         R"({"switch": "$I", "cases": [[$B]], "default": [$B]})",
         R"j({"match": "t", "as": "held", "cases": {"none": [$B], "number": [{"set": "c", "to": "held"}, $B],
                               "pair": [{"set": ["b", "$H"], "to": "held"}]}})j",
         R"j({"for": "i", "in": "range($I % 4)", "do": [{"set": "c", "to": "c + i"}, $L]})j",
         R"j({"for": "i", "in": "range(2)", "do": [$L], "else": [$B]})j",
         R"j({"while": "coin(0.55)", "do": [$L], "else": [$B], "max_trips": 5})j"});
    return all;
  }

  Patterns productions(char symbol, bool leaf) const {
    const auto either = [&](Patterns leaves, const Patterns& deeper,
                            const Patterns& with_images = {}) {
      if (!leaf) leaves.insert(leaves.end(), deeper.begin(), deeper.end());
      if (!leaf && images_) leaves.insert(leaves.end(), with_images.begin(), with_images.end());
      return leaves;
    };
    // clang-format off
    switch (symbol) {
      case 'S': return statements(leaf);
      case 'V': return {"a", "b", "c"};
      case 'U': return {"u", "v"};
      case 'H': return {images_ ? "v" : "x"};
      case 'K': return {"p", "q"};
      case 'N': return {"0", "1", "2", "3", "7", "-5", "255"};
      case 'O': return {"+", "-", "*", "//", "%", "&", "|", "^", ">>"};
      case 'X': return {"break", "continue"};
      case 'E': return {"drop", "check"};
      case 'G': return callable_ == 1 ? Patterns{"f0"} : Patterns{"f0", "f1"};
      case 'R': return {images_ ? "$I, $M" : "$I"};
      case 'Z': return {in_function_ ? R"({"return": "$R"})" : R"({"return": null})", in_loop_ ? R"({"$X": true})" : R"({"set": "c", "to": "a"})"};
      case 'T': return {"T.none()", "T.number($I)", images_ ? "T.pair([$I, $M])" : "T.pair([$I, $F])"};
      case 'D': return {"((n + $I) % 9 + 1)", "4", "17"};
      case 'I': return either({"a", "b", "c", "n"},
                              {"($I $O $I)", "($I $O $N)", "($I if $C else $I)", "astype(randint(-9, 9), 'int32')", "r.get('$K', $I)",
                               "astype($F, 'int32')", "astype(astype($I, 'uint8'), 'int32')", "minimum($I, $I)", "[a, b, c][$I % 3]"},
                              {"astype(sum($M), 'int32')", "astype(shape($U)[1], 'int32')", "astype($U[-1, 0, 1], 'int32')"});
      case 'F': return either({"x", "uniform()"}, {"($F * $F)", "($I / 3)", "($F - k)", "sqrt(abs($F))"}, {"mean($M)"});
      case 'C': return either({"coin()", "a & 1", "b > c", "has(r, '$K')", "holds(t, 'number')"},
                              {"$I < $I", "($C and $C)", "($C or $C)", "(not $C)", "0 < $I < $I", "$F > 0.5"}, {"mean($U) > 127"});
      default: return either({"u", "v"},
                             {"horizontal_flip($M)", "vertical_flip($M)", "crop($M, $I % 3, -1, $D, $D)", "resize($M, [$D, $D])",
                              "($M + astype($I, 'uint8'))", "equalize($M)", "adjust_sharpness($M, 2)", "rotate($M, $I % 360)",
                              "($M if $C else $M)", "random_resized_crop($M, [3, 5])", "maximum($M, 99)", "r.set('m', $M).get('m')"});
    }
    // clang-format on
  }

  std::string expand(const std::string& pattern, int depth) {
    std::string text;
    for (size_t i = 0; i < pattern.size(); ++i) {
      if (pattern[i] != '$') {
        text += pattern[i];
        continue;
      }
      const char symbol = pattern[++i];
      if (symbol == 'B' || symbol == 'L') {
        const Scoped<bool> loop(in_loop_, in_loop_ || symbol == 'L');
        text += block(depth);
      } else if (symbol == 'Q') {
        // Rare for a drop and usual for a check, so that most samples get through.
        text += text.ends_with("drop\": \"") ? "coin(0.05)" : "coin(0.97)";
      } else {
        const Patterns choices = productions(symbol, depth <= 0);
        const std::string& choice = choices[below(choices.size())];
        // Expressions in a statement get a depth of their own.
        const bool nests = choice.contains("$B") || choice.contains("$L");
        text += expand(choice, symbol == 'S' && !nests ? 2 : depth - 1);
      }
    }
    return text;
  }

  std::mt19937 random_;
  bool images_;
  bool in_loop_ = false, in_function_ = false;
  int callable_ = 0;
};

unsigned setting(const char* name, unsigned usual) {
  const char* text = std::getenv(name);
  return text ? std::stoul(text) : usual;
}

}  // namespace

RandomSpec::RandomSpec(unsigned seed) {
  const bool images = seed % 3 != 0;
  text = Generator(seed, images).spec();
  std::mt19937 random(seed);
  std::vector<int32_t> numbers(images ? 7 : 37);
  std::vector<Shape> shapes;
  for (int32_t& n : numbers) {
    n = static_cast<int32_t>(random() % 40) - 8;
    shapes.push_back(
        {static_cast<int32_t>(1 + random() % 6), static_cast<int32_t>(1 + random() % 20), 3});
  }
  inputs = batch_of(numbers.size(),
                    {{"n", Column::of(kInt, numbers)}, {"u", random_tensors(kRgb, shapes, seed)}});
  inputs.seed = seed;
  inputs.parameters["gain"] = 0.5 * (seed % 5);
  std::vector<ir::Field> fields{{"n", kInt}};
  if (images) fields.push_back({"u", kRgb});
  program = Spec(Json::parse(text, "random.json")).trace(fields, builtin_ops());
}

std::vector<unsigned> seeds(unsigned usual) {
  std::vector<unsigned> all(setting("ANABRANCH_SEEDS", usual));
  std::iota(all.begin(), all.end(), setting("ANABRANCH_FIRST_SEED", 0));
  return all;
}

}  // namespace ab::test
