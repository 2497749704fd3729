#include "ops/random.h"

#include <numbers>

#include "frontend/control.h"
#include "frontend/probe.h"
#include "frontend/tensor.h"
#include "ops/math.h"

namespace ab {
namespace {

/// A multiple of 2^-24 in [0, 1), from the lowest bits.
Value fraction(const Value& bits) { return (cast(bits, DType::I32) & 0xFFFFFF) * 0x1p-24; }

/// The logarithm of a draw from the Gamma distribution, which itself may be too small for a float.
/// Marsaglia and Tsang's method gives one for shape + 1, and a uniform factor lowers the shape.
Value log_gamma_draw(const Value& shape) {
  constexpr int kTries = 32;  // each succeeds more than 19 times in 20
  const Value middle = shape + 2.0 / 3, spread = 1 / sqrt(9 * middle);
  const Value log_cube = fold(kTries, {0.0}, [&](const Value&, const Values&) {
    const Value x = normal(), logarithm = 3 * log1p(spread * x);
    const Value accepted =
        log(1 - uniform()) < 0.5 * x * x + middle * (logarithm - expm1(logarithm));
    return Trip{!accepted, {where(accepted, logarithm, 0)}};
  })[0];
  return log(middle) + log_cube + log(1 - uniform()) / shape;
}

/// A float32 draw is scaled in float64 if a parameter has that dtype, as a timestamp may.
DType get_draw_dtype(const Value& a, const Value& b) {
  return a.dtype() == DType::F64 || b.dtype() == DType::F64 ? DType::F64 : DType::F32;
}

}  // namespace

Value coin(const Value& p, std::string_view key) {
  const Call call("coin", key);
  const DefaultFloatScope scope(DType::F32);
  require((p >= 0) & (p <= 1), "a probability must be from 0 to 1");
  return probe_draw("coin", key, {p}, fraction(random_bits()) < p);
}

Value uniform(const Value& low, const Value& high, std::string_view key) {
  const Call call("uniform", key);
  const DefaultFloatScope scope(DType::F32);
  const DType dtype = get_draw_dtype(low, high);
  return probe_draw(
      "uniform", key, {low, high},
      fma(fraction(random_bits()), cast(high, dtype) - cast(low, dtype), cast(low, dtype)));
}

Value normal(const Value& mean, const Value& std, std::string_view key) {
  const Call call("normal", key);
  const DefaultFloatScope scope(DType::F32);
  const Value bits = random_bits();
  const DType dtype = get_draw_dtype(mean, std);
  // The Box-Muller transform.
  const Value radius = sqrt(-2 * log(1 - fraction(bits)));
  return probe_draw("normal", key, {mean, std},
                    fma(radius * sin_cos_radians(fraction(bits >> 32) * (2 * std::numbers::pi)).cos,
                        cast(std, dtype), cast(mean, dtype)));
}

Value randint(const Value& low, const Value& high, std::string_view key) {
  const Call call("randint", key);
  for (const Value& bound : {low, high}) {
    if (is_float(bound.dtype())) refuse("randint takes integers, not " + describe(bound.type()));
  }
  const Value span = cast(high, DType::I64) - cast(low, DType::I64);
  require((low < high) & (span > 0), "randint needs low < high, less than 2^63 apart");
  return probe_draw("randint", key, {low, high},
                    weak_integer((random_bits() & INT64_MAX) % span + cast(low, DType::I64)));
}

Value beta(const Value& a, const Value& b, std::string_view key) {
  const Call call("beta", key);
  const DefaultFloatScope scope(DType::F32);
  require((a >= 1e-30) & (b >= 1e-30), "the parameters of a Beta distribution must be positive");
  const Value first = log_gamma_draw(cast(a, DType::F32));
  return probe_draw("beta", key, {a, b},
                    1 / (1 + exp(log_gamma_draw(cast(b, DType::F32)) - first)));
}

Value random_permutation(int count) {
  const Call call("random_permutation");
  const DefaultFloatScope scope(DType::F32);
  // Each item takes a random place among those before it, and moves the ones behind it back.
  const Value places = generate({count}, [&](const Values& i) {
    return cast(fraction(random_bits()) * (i[0] + 1), DType::I32);
  });
  const Value order = generate({count}, [&](const Values& i) {
    return fold(count, {unchecked::load(places, i)}, [&](const Value& other, const Values& place) {
      return Trip{true,
                  {place[0] + ((other > i[0]) & (unchecked::load(places, {other}) <= place[0]))}};
    })[0];
  });
  return probe_draw("permutation", {}, {count}, order);
}

void register_random(Registry& registry) {
  using Draw = std::function<Value(const Arguments&, const std::string& key)>;
  const auto add = [&](const char* name, std::vector<Parameter> parameters, std::string summary,
                       const Draw& draw) {
    parameters.insert(parameters.end(), {{"key", Object()}, {"size", Object()}});
    summary += " With `size`, a tensor of that shape, whose elements are independent.";
    registry.add({name, parameters, summary, [=](const Arguments& a) {
                    const auto one = [&](const Values&) { return draw(a, a[a.size() - 2].text()); };
                    const Values size = a.back().scalars();
                    return size.empty() ? one({}) : generate(size, one);
                  }});
  };
  add("coin", {{"p", 0.5}}, "True with probability p.",
      [](const Arguments& a, const std::string& key) { return coin(a[0].scalar(), key); });
  add("uniform", {{"low", 0.0}, {"high", 1.0}}, "A uniform float32, or float64 if a bound is.",
      [](const Arguments& a, const std::string& key) {
        return uniform(a[0].object.scalar(a[0].what), a[1].object.scalar(a[1].what), key);
      });
  add("normal", {{"mean", 0.0}, {"std", 1.0}}, "A normal float32, or float64 if a parameter is.",
      [](const Arguments& a, const std::string& key) {
        return normal(a[0].object.scalar(a[0].what), a[1].object.scalar(a[1].what), key);
      });
  add("beta", {{"a"}, {"b"}}, "A float32 from the Beta distribution.",
      [](const Arguments& a, const std::string& key) {
        return beta(a[0].scalar(), a[1].scalar(), key);
      });
  add("randint", {{"low"}, {"high"}}, "A uniform integer; high is excluded.",
      [](const Arguments& a, const std::string& key) {
        return randint(a[0].scalar(), a[1].scalar(), key);
      });
}

}  // namespace ab
