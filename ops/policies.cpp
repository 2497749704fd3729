#include "ops/policies.h"

#include <array>
#include <format>
#include <numbers>

#include "frontend/loop.h"
#include "frontend/probe.h"
#include "frontend/role.h"
#include "frontend/tensor.h"
#include "ops/color.h"
#include "ops/filters.h"
#include "ops/levels.h"
#include "ops/mapping.h"
#include "ops/math.h"
#include "ops/random.h"
#include "ops/warp.h"

namespace ab {
namespace {

/// In an order that makes the choices of each policy a range.
// clang-format off
enum Move : uint8_t {
  Identity,
  ShearX, ShearY, TranslateX, TranslateY, Rotate,
  Posterize, Solarize, AutoContrast, Equalize,
  Brightness, Color, Contrast, Sharpness,
  Invert,
};
// clang-format on

List move_names() {
  return {"Identity",   "ShearX",    "ShearY",   "TranslateX",   "TranslateY",
          "Rotate",     "Posterize", "Solarize", "AutoContrast", "Equalize",
          "Brightness", "Color",     "Contrast", "Sharpness",    "Invert"};
}

struct Step {
  Move move;
  uint8_t tenths;  ///< its probability
  uint8_t bin;
};

constexpr int kSubPolicies = 25;
/// The pairs of steps that AutoAugment (Cubuk et al., 2019) found for each data set.
// clang-format off
constexpr std::array<std::array<Step, 2 * size_t{kSubPolicies}>, 3> kLearned{{
    // ImageNet
    {{
     {Posterize, 4, 8}, {Rotate, 6, 9},            {Solarize, 6, 5}, {AutoContrast, 6, 0},
     {Equalize, 8, 0}, {Equalize, 6, 0},           {Posterize, 6, 7}, {Posterize, 6, 6},
     {Equalize, 4, 0}, {Solarize, 2, 4},           {Equalize, 4, 0}, {Rotate, 8, 8},
     {Solarize, 6, 3}, {Equalize, 6, 0},           {Posterize, 8, 5}, {Equalize, 10, 0},
     {Rotate, 2, 3}, {Solarize, 6, 8},             {Equalize, 6, 0}, {Posterize, 4, 6},
     {Rotate, 8, 8}, {Color, 4, 0},                {Rotate, 4, 9}, {Equalize, 6, 0},
     {Equalize, 0, 0}, {Equalize, 8, 0},           {Invert, 6, 0}, {Equalize, 10, 0},
     {Color, 6, 4}, {Contrast, 10, 8},             {Rotate, 8, 8}, {Color, 10, 2},
     {Color, 8, 8}, {Solarize, 8, 7},              {Sharpness, 4, 7}, {Invert, 6, 0},
     {ShearX, 6, 5}, {Equalize, 10, 0},            {Color, 4, 0}, {Equalize, 6, 0},
     {Equalize, 4, 0}, {Solarize, 2, 4},           {Solarize, 6, 5}, {AutoContrast, 6, 0},
     {Invert, 6, 0}, {Equalize, 10, 0},            {Color, 6, 4}, {Contrast, 10, 8},
     {Equalize, 8, 0}, {Equalize, 6, 0},
    }},
    // CIFAR-10
    {{
     {Invert, 1, 0}, {Contrast, 2, 6},             {Rotate, 7, 2}, {TranslateX, 3, 9},
     {Sharpness, 8, 1}, {Sharpness, 9, 3},         {ShearY, 5, 8}, {TranslateY, 7, 9},
     {AutoContrast, 5, 0}, {Equalize, 9, 0},       {ShearY, 2, 7}, {Posterize, 3, 7},
     {Color, 4, 3}, {Brightness, 6, 7},            {Sharpness, 3, 9}, {Brightness, 7, 9},
     {Equalize, 6, 0}, {Equalize, 5, 0},           {Contrast, 6, 7}, {Sharpness, 6, 5},
     {Color, 7, 7}, {TranslateX, 5, 8},            {Equalize, 3, 0}, {AutoContrast, 4, 0},
     {TranslateY, 4, 3}, {Sharpness, 2, 6},        {Brightness, 9, 6}, {Color, 2, 8},
     {Solarize, 5, 2}, {Invert, 0, 0},             {Equalize, 2, 0}, {AutoContrast, 6, 0},
     {Equalize, 2, 0}, {Equalize, 6, 0},           {Color, 9, 9}, {Equalize, 6, 0},
     {AutoContrast, 8, 0}, {Solarize, 2, 8},       {Brightness, 1, 3}, {Color, 7, 0},
     {Solarize, 4, 5}, {AutoContrast, 9, 0},       {TranslateY, 9, 9}, {TranslateY, 7, 9},
     {AutoContrast, 9, 0}, {Solarize, 8, 3},       {Equalize, 8, 0}, {Invert, 1, 0},
     {TranslateY, 7, 9}, {AutoContrast, 9, 0},
    }},
    // SVHN
    {{
     {ShearX, 9, 4}, {Invert, 2, 0},               {ShearY, 9, 8}, {Invert, 7, 0},
     {Equalize, 6, 0}, {Solarize, 6, 6},           {Invert, 9, 0}, {Equalize, 6, 0},
     {Equalize, 6, 0}, {Rotate, 9, 3},             {ShearX, 9, 4}, {AutoContrast, 8, 0},
     {ShearY, 9, 8}, {Invert, 4, 0},               {ShearY, 9, 5}, {Solarize, 2, 6},
     {Invert, 9, 0}, {AutoContrast, 8, 0},         {Equalize, 6, 0}, {Rotate, 9, 3},
     {ShearX, 9, 4}, {Solarize, 3, 3},             {ShearY, 8, 8}, {Invert, 7, 0},
     {Equalize, 9, 0}, {TranslateY, 6, 6},         {Invert, 9, 0}, {Equalize, 6, 0},
     {Contrast, 3, 3}, {Rotate, 8, 4},             {Invert, 8, 0}, {TranslateY, 0, 2},
     {ShearY, 7, 6}, {Solarize, 4, 8},             {Invert, 6, 0}, {Rotate, 8, 4},
     {ShearY, 3, 7}, {TranslateX, 9, 3},           {ShearX, 1, 6}, {Invert, 6, 0},
     {Solarize, 7, 2}, {TranslateY, 6, 7},         {ShearY, 8, 4}, {Invert, 8, 0},
     {ShearX, 7, 9}, {TranslateY, 8, 3},           {ShearY, 8, 5}, {AutoContrast, 7, 0},
     {ShearX, 7, 2}, {Invert, 1, 0},
    }},
}};
// clang-format on

/// What the last of a policy's bins of magnitude amounts to.
struct Strongest {
  Values translation;  ///< along x and y
  double shear = 0.3, degrees = 30, enhancement = 0.9;
  /// Posterize keeps `bits` in the first bin, and `bits_lost` fewer in the last.
  int bits = 8, bits_lost = 4;
};

Value whole_number(const Value& number, std::string_view name, const Image& image,
                   const Value& least, const Value& most, std::string_view range) {
  const std::string rule =
      std::format("'{}' of {} must be a whole number {}", name, image.op, range);
  if (!is_integer(number.dtype())) refuse(rule);
  require((number >= least) & (number <= most), rule);
  return number;
}

Value bin_count(const Value& number, const Image& image) {
  return whole_number(number, "num_magnitude_bins", image, 2, 1'000'000, "from 2 to 1,000,000");
}

/// Applies one move that a sample has drawn. The warps share one stage and the changes of level
/// another, so that a policy compiles to little code.
class Mover {
 public:
  Mover(const Image& original, Strongest strongest, Value bins, const PolicyOptions& options)
      : op_(original.op),
        strongest_(std::move(strongest)),
        bins_(std::move(bins)),
        options_(options) {
    // So that a message names the policy, and not the warp within it.
    require_warping(options.interpolation, op_);
    if (!options.fill.empty()) original.per_channel(options.fill, "fill");
  }

  Value operator()(const Value& value, const Value& move, const Value& bin) const {
    const Image image(value, op_);
    const Value sign = where(coin(), -1.0, 1.0);
    probe_detail({move_names(), move, " at bin ", bin, ", sign ", sign});
    const Value factor = 1 + sign * between(0, strongest_.enhancement, bin);
    const Value arm =
        where(move == int{Identity}, 0,
              where(move <= int{Rotate}, 1,
                    where(move == int{Color}, 2, where(move == int{Sharpness}, 3, 4))));
    return pick(arm,
                {[&] { return value; }, [&] { return warp(image, move, bin, sign); },
                 [&] { return image.channels == 3 ? adjust_saturation(value, factor) : value; },
                 [&] { return adjust_sharpness(value, factor); },
                 [&] { return change_levels(image, move, bin, factor); }});
  }

 private:
  static Value pick(const Value& index, const std::vector<std::function<Value()>>& bodies) {
    std::vector<Arm> arms;
    for (size_t i = 0; i + 1 < bodies.size(); ++i) arms.emplace_back(bodies[i], here());
    return switch_(index, arms, {bodies.back(), here()}, here()).value();
  }

  /// Each half counts from its own end, as torch.linspace does. Whole pixels depend on it.
  Value between(const Value& first, const Value& last, const Value& bin) const {
    const Value step = (last - first) / (bins_ - 1);
    return where(bin < (bins_ >> 1), fma(step, bin, first), fma(-step, bins_ - 1 - bin, last));
  }

  Value warp(const Image& image, const Value& move, const Value& bin, const Value& sign) const {
    const auto amount = [&](Move kind, const Value& most) {
      return where(move == int{kind}, sign * between(0, most, bin), 0);
    };
    const auto shear = [&](Move kind) {
      return arctan(amount(kind, strongest_.shear)) * (180 / std::numbers::pi);
    };
    // A shear keeps the top left corner in place, and a rotation the middle.
    const Value middle = where(move <= int{ShearY}, 0, 0.5);
    return affine(
        image.value, -amount(Rotate, strongest_.degrees),
        {trunc(amount(TranslateX, strongest_.translation[0])),
         trunc(amount(TranslateY, strongest_.translation[1]))},
        1.0, {shear(ShearX), shear(ShearY)},
        {options_.interpolation, options_.fill, {middle * image.width, middle * image.height}});
  }

  Value change_levels(const Image& image, const Value& move, const Value& bin,
                      const Value& factor) const {
    const DType dtype = image.value.dtype();
    const Value bits = round(strongest_.bits - bin / ((bins_ - 1) / strongest_.bits_lost));
    const Value threshold = where(move == int{Invert}, 0, between(1, 0, bin) * white(dtype));
    const levels::Curve simple = [&](const Value& level, const Value& c) {
      return where(move == int{Brightness}, levels::brightness(factor)(level, c),
                   where(move == int{Posterize}, levels::posterize(bits)(level, c),
                         levels::solarize(threshold)(level, c)));
    };
    const auto finish = dtype == DType::U8 ? levels::tabulate : levels::apply;
    const Value arm =
        where(move == int{Equalize}, 0,
              where(move == int{AutoContrast}, 1, where(move == int{Contrast}, 2, 3)));
    const Value made = pick(arm, {[&] { return finish(image, levels::equalize(image)); },
                                  [&] { return finish(image, levels::autocontrast(image)); },
                                  [&] { return finish(image, levels::contrast(image, factor)); },
                                  [&] { return finish(image, simple); }});
    return dtype == DType::U8 ? levels::apply(image, levels::from_table(made)) : made;
  }

  std::string op_;
  Strongest strongest_;
  Value bins_;
  const PolicyOptions& options_;
};

Values shares_of(const Image& image, double share) {
  return {image.width * share, image.height * share};
}

constexpr double kUsualTranslation = 150.0 / 331;

/// Applies `change` that many times, giving it the image so far and the count of earlier trips.
Value repeat(const Value& image, const Value& times,
             const std::function<Value(const Value&, const Value&)>& change) {
  Variable now("image", image, here());
  for_(times, [&](const Value& trip) { now.set(change(now.value(), trip), here()); }, {}, here());
  return now.value();
}

void refuse_roles(const Argument& argument) {
  for (const Object& leaf : leaves(argument.object)) {
    if (Role::of(leaf)) {
      refuse(std::format("{} holds {}, but a policy cannot move masks, boxes or keypoints",
                         argument.what, leaf.describe()));
    }
  }
}

}  // namespace

Value auto_augment(const Value& value, AutoAugmentPolicy policy, const PolicyOptions& options) {
  const Call call("auto_augment", options.key);
  const Image image(value, "auto_augment");
  const Mover mover(image, {shares_of(image, kUsualTranslation)}, 10, options);
  std::array<Values, 2> packed;
  const auto& steps = kLearned.at(static_cast<size_t>(policy));
  for (size_t i = 0; i < steps.size(); ++i)
    packed.at(i % 2).push_back(
        cast(steps[i].move | steps[i].tenths << 8 | steps[i].bin << 16, DType::I32));
  const Value chosen = randint(0, kSubPolicies);
  const Values pair{choose(chosen, packed[0]), choose(chosen, packed[1])};
  return repeat(value, 2, [&](const Value& now, const Value& trip) {
    const Value step = choose(trip, pair);
    const Value applies = randint(0, 10) < (step >> 8 & 0xff);
    return mover(now, where(applies, step & 0xff, int{Identity}), step >> 16);
  });
}

Value rand_augment(const Value& value, const Value& num_ops, const Value& magnitude,
                   const Value& num_magnitude_bins, const PolicyOptions& options) {
  const Call call("rand_augment", options.key);
  const Image image(value, "rand_augment");
  const Mover mover(image, {shares_of(image, kUsualTranslation)},
                    bin_count(num_magnitude_bins, image), options);
  whole_number(magnitude, "magnitude", image, 0, num_magnitude_bins - 1,
               "from 0, below num_magnitude_bins");
  whole_number(num_ops, "num_ops", image, 0, kDefaultMaxTrips, "from 0 to 10,000");
  return repeat(value, num_ops, [&](const Value& now, const Value&) {
    return mover(now, randint(0, int{Invert}), magnitude);
  });
}

Value trivial_augment_wide(const Value& value, const Value& num_magnitude_bins,
                           const PolicyOptions& options) {
  const Call call("trivial_augment_wide", options.key);
  const Image image(value, "trivial_augment_wide");
  const Strongest wide{.translation = {32.0, 32.0},
                       .shear = 0.99,
                       .degrees = 135,
                       .enhancement = 0.99,
                       .bits_lost = 6};
  const Mover mover(image, wide, bin_count(num_magnitude_bins, image), options);
  const Value move = randint(0, int{Invert});
  return mover(value, move, randint(0, num_magnitude_bins));
}

Value augmix(const Value& value, const AugMix& mix, const PolicyOptions& options) {
  constexpr int kBins = 10;
  const Call call("augmix", options.key);
  const Image image(value, "augmix");
  whole_number(mix.severity, "severity", image, 1, kBins, "from 1 to 10");
  whole_number(mix.mixture_width, "mixture_width", image, 1, kDefaultMaxTrips, "from 1 to 10,000");
  whole_number(mix.chain_depth, "chain_depth", image, INT32_MIN, kDefaultMaxTrips, "up to 10,000");
  require(mix.alpha > 0, "'alpha' of augmix must be positive");
  const Mover mover(image, {.translation = {image.width / 3, image.height / 3}, .bits = 4}, kBins,
                    options);
  const Value original = beta(mix.alpha, mix.alpha);
  Variable rest("rest", 1 - original, here());
  const Value mixed =
      repeat(value * original, mix.mixture_width, [&](const Value& so_far, const Value& chain) {
        // Each chain breaks its weight off what is left, which gives a Dirichlet distribution.
        const Value later = mix.mixture_width - 1 - chain;
        const Value weight =
            rest.value() * where(later > 0, beta(mix.alpha, mix.alpha * maximum(later, 1)), 1);
        rest.set(rest.value() - weight, here());
        const Value depth = where(mix.chain_depth > 0, mix.chain_depth, randint(1, 4));
        const Value changed = repeat(value, depth, [&](const Value& now, const Value&) {
          const Value move = randint(int{ShearX}, int{mix.all_ops ? Invert : Brightness});
          return mover(now, move, randint(0, mix.severity));
        });
        return fma(changed, weight, so_far);
      });
  return cast(mixed, value.dtype());
}

void register_policies(Registry& registry) {
  using Trace = std::function<Value(const Value& image, const Arguments&, const PolicyOptions&)>;
  const auto add = [&](const char* name, std::vector<Parameter> parameters,
                       const char* interpolation, const char* summary, const Trace& trace) {
    parameters.insert(parameters.begin(), {"image"});
    parameters.insert(parameters.end(),
                      {{"interpolation", interpolation}, {"fill", Object()}, {"key", Object()}});
    registry.add({name, parameters, summary, [=](const Arguments& a) -> Object {
                    const auto last = a.end() - 3;
                    const PolicyOptions options{interpolation_of(last[0]), fill_of(last[1]).image,
                                                last[2].text()};
                    refuse_roles(a[0]);
                    return map_images(a[0].object, name,
                                      [&](const Value& image) { return trace(image, a, options); });
                  }});
  };
  add("auto_augment", {{"policy", "imagenet"}}, "nearest",
      "One of 25 learned pairs of ops. The policy is 'imagenet', 'cifar10' or 'svhn'.",
      [](const Value& image, const Arguments& a, const PolicyOptions& options) {
        const size_t policy = a[1].choice({"imagenet", "cifar10", "svhn"});
        return auto_augment(image, static_cast<AutoAugmentPolicy>(policy), options);
      });
  add("rand_augment", {{"num_ops", 2}, {"magnitude", 9}, {"num_magnitude_bins", 31}}, "nearest",
      "Applies num_ops ops, each drawn from 14, at one magnitude.",
      [](const Value& image, const Arguments& a, const PolicyOptions& options) {
        return rand_augment(image, a[1].scalar(), a[2].scalar(), a[3].scalar(), options);
      });
  add("trivial_augment_wide", {{"num_magnitude_bins", 31}}, "nearest",
      "Applies one op, drawn from 14, at a random magnitude.",
      [](const Value& image, const Arguments& a, const PolicyOptions& options) {
        return trivial_augment_wide(image, a[1].scalar(), options);
      });
  add("augmix",
      {{"severity", 3},
       {"mixture_width", 3},
       {"chain_depth", -1},
       {"alpha", 1.0},
       {"all_ops", true}},
      "bilinear", "Blends the image with several random chains of ops on it.",
      [](const Value& image, const Arguments& a, const PolicyOptions& options) {
        return augmix(image,
                      {a[1].scalar(), a[2].scalar(), a[3].scalar(), a[4].scalar(), a[5].flag()},
                      options);
      });
}

}  // namespace ab
