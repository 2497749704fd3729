#include "ops/color.h"

#include <array>
#include <format>
#include <optional>

#include "frontend/control.h"
#include "frontend/probe.h"
#include "frontend/tensor.h"
#include "frontend/tracer.h"
#include "ops/image.h"
#include "ops/image_ops.h"
#include "ops/levels.h"
#include "ops/math.h"
#include "ops/random.h"

namespace ab {
namespace {

using levels::blend;
using levels::saturate;
using unchecked::load;

/// Up to here, the channels of a pixel are worked on together, in registers.
constexpr int kFewChannels = 4;

void require_grey_or_rgb(const Image& image) {
  if (image.channels == 1 || image.channels == 3) return;
  refuse(std::format("{} takes an image with 1 or 3 channels, not {}", image.op, image.channels));
}

/// An image whose pixels are `change` of all channels of this one's.
Value map_pixels(const Image& image, const std::function<Values(const Values&)>& change) {
  return image.generate([&](const Value& y, const Value& x, const Value& c) {
    return choose(c, change(image.pixel(y, x)));
  });
}

Values saturated(const Values& rgb, const Value& factor) {
  const DType dtype = rgb[0].dtype();
  const Value grey = levels::grey(rgb, dtype);
  Values result;
  for (const Value& level : rgb) result.push_back(saturate(blend(level, grey, factor), dtype));
  return result;
}

/// Turning the hue keeps the least and the greatest channel, so it needs no more of HSV than the
/// angle, here in sixths of a turn.
Values hue_turned(const Values& rgb, const Value& factor) {
  const DType dtype = rgb[0].dtype();
  const Value &r = rgb[0], &g = rgb[1], &b = rgb[2];
  const auto wide = [&](const Value& x) {
    return cast(x, info(dtype).size < 4 ? DType::I32 : dtype);
  };
  const Value top = maximum(maximum(r, g), b);
  const Value chroma = cast(top - minimum(minimum(r, g), b), DType::F32);
  const Value lean = where(top == r, wide(g) - b, where(top == g, wide(b) - r, wide(r) - g));
  const Value hue = lean / where(chroma == 0, 1, chroma) +
                    where(top == r, 0.0, where(top == g, 2.0, 4.0)) + cast(factor, DType::F32) * 6;
  Values result;
  for (const int own : {0, 2, 4}) {
    const Value ahead = hue - own, away = abs(fma(round(ahead * (1. / 6)), -6, ahead));
    const Value level = fma(-chroma, minimum(1, maximum(0, away - 1)), top);
    // torchvision goes through the 0..1 scale, and comes back as `to_dtype` does.
    const double stretch = is_float(dtype) ? 1 : 1 + 0.999 / static_cast<double>(info(dtype).max);
    result.push_back(saturate(level * stretch, dtype));
  }
  return result;
}

/// Brightness, contrast, saturation and hue, each at a place in a sequence that may differ by
/// sample. It makes at most two passes over the pixels: contrast needs the mean of what precedes
/// it.
class Changes {
 public:
  enum Kind : uint8_t { Brightness, Contrast, Saturation, Hue, KindCount };
  static constexpr int kNowhere = -1;

  /// Draws the factors.
  Changes(const Image& image, const Jitter& ranges) : image_(image) {
    constexpr std::array<std::string_view, KindCount> kNames{"brightness", "contrast", "saturation",
                                                             "hue"};
    const std::array given{&ranges.brightness, &ranges.contrast, &ranges.saturation, &ranges.hue};
    for (int kind = 0; kind < KindCount; ++kind) {
      const Values& range = *given[kind];
      if (range.empty()) continue;
      const std::string what = std::format("'{}' of {}", kNames[kind], image.op);
      if (range.size() > 2) refuse(what + " takes one number or two");
      const Value same = kind == Hue ? 0.0 : 1.0, least = kind == Hue ? -0.5 : 0.0;
      const Value reach = same - range[0];
      const Value low = range.size() == 2 ? range[0] : kind == Hue ? reach : maximum(reach, 0);
      const Value high = range.size() == 2 ? range[1] : same + range[0];
      require((least <= low) & (low <= high) & (kind == Hue ? high <= 0.5 : true),
              what + (kind == Hue ? " must be from 0 to 0.5, or a rising range within -0.5 and 0.5"
                                  : " must not be negative, and a range must rise"));
      if (((low == same) & (high == same)).known_integer() == 1) continue;
      if (kind >= Saturation) require_grey_or_rgb(image);
      if (kind < Saturation || image.channels == 3)
        factors_[kind] = uniform(low, high, kNames[kind]);
    }
  }

  /// `places` has, for each kind, a number below `length` or kNowhere.
  Value apply(const Values& places, int length) const {
    const Value first = cast(0, DType::I32);
    if (!factors_[Contrast]) return pass(image_, places, first, length, {});
    const Object before =
        if_(places[Contrast] > 0,
            {[&] { return pass(image_, places, first, places[Contrast], {}); }, here()},
            {[&] { return image_.value; }, here()}, here());
    const Image halfway(before.value(), image_.op);
    const Object middle =
        if_(places[Contrast] >= 0, {[&] { return levels::mean_grey(halfway); }, here()},
            {[] { return 0.0; }, here()}, here());
    return pass(halfway, places, maximum(places[Contrast], 0), length, middle.value());
  }

 private:
  Values change(int kind, const Values& pixel, const std::optional<Value>& middle) const {
    const Value& factor = factors_[kind].value();
    if (kind >= Saturation)
      return kind == Hue ? hue_turned(pixel, factor) : saturated(pixel, factor);
    Values result;
    for (const Value& level : pixel) {
      result.push_back(kind == Brightness
                           ? levels::brightness(factor)(level, 0)
                           : saturate(blend(level, middle.value(), factor), level.dtype()));
    }
    return result;
  }

  Value pass(const Image& image, const Values& places, const Value& begin, const Value& end,
             const std::optional<Value>& middle) const {
    const auto in_turn = [&](const Values& pixel) {
      return fold(end - begin, pixel, [&](const Value& step, Values now) {
        for (int kind = 0; kind < KindCount; ++kind) {
          if (!factors_[kind] || (kind == Contrast && !middle)) continue;
          // A fold of one trip or none is a branch that all pixels take together.
          now = fold(cast(places[kind] == begin + step, DType::I32), now,
                     [&](const Value&, const Values& in) {
                       return Trip{false, change(kind, in, middle)};
                     });
        }
        return Trip{true, now};
      });
    };
    if (image.channels == 3) return map_pixels(image, in_turn);
    return levels::apply(image,
                         [&](const Value& level, const Value&) { return in_turn({level})[0]; });
  }

  const Image& image_;
  std::array<std::optional<Value>, KindCount> factors_;
};

/// The entries of `sources` must be channels of the image.
Value take_channels(const Image& image, const Value& sources) {
  if (image.channels > kFewChannels) {
    return image.generate([&](const Value& y, const Value& x, const Value& c) {
      return image(y, x, load(sources, {c}));
    });
  }
  Values each;
  for (int c = 0; c < image.channels; ++c) each.push_back(load(sources, {c}));
  return image.generate([&](const Value& y, const Value& x, const Value& c) {
    return choose(choose(c, each), image.pixel(y, x));
  });
}

Jitter jitter_ranges(const Arguments& a) {
  return {a[0].scalars(), a[1].scalars(), a[2].scalars(), a[3].scalars()};
}

}  // namespace

Value rgb_to_grayscale(const Value& value, int num_output_channels) {
  const Image image(value, "rgb_to_grayscale");
  require_grey_or_rgb(image);
  if (num_output_channels != 1 && num_output_channels != 3)
    refuse("'num_output_channels' of rgb_to_grayscale must be 1 or 3");
  const auto grey = [&](const Values& i) {
    const Values pixel = image.pixel(i[0], i[1]);
    return image.channels == 1 ? pixel[0] : cast(levels::grey(pixel, DType::F32), value.dtype());
  };
  return generate({image.height, image.width, num_output_channels}, grey, value.type().layout);
}

Value grayscale_to_rgb(const Value& value) {
  const Image image(value, "grayscale_to_rgb");
  if (image.channels >= 3) return value;
  require_grey_or_rgb(image);
  return rgb_to_grayscale(value, 3);
}

Value adjust_saturation(const Value& value, const Value& saturation_factor) {
  const Image image(value, "adjust_saturation");
  require_grey_or_rgb(image);
  require(saturation_factor >= 0, "'saturation_factor' of adjust_saturation must not be negative");
  if (image.channels == 1) return value;
  return map_pixels(image, [&](const Values& rgb) { return saturated(rgb, saturation_factor); });
}

Value adjust_hue(const Value& value, const Value& hue_factor) {
  const Image image(value, "adjust_hue");
  require_grey_or_rgb(image);
  require(abs(hue_factor) <= 0.5, "'hue_factor' of adjust_hue must be from -0.5 to 0.5");
  if (image.channels == 1) return value;
  return map_pixels(image, [&](const Values& rgb) { return hue_turned(rgb, hue_factor); });
}

Value permute_channels(const Value& value, const Value& permutation) {
  const Image image(value, "permute_channels");
  const std::string rule =
      std::format("'permutation' of permute_channels must be {} integers from 0 to {}",
                  image.channels, image.channels - 1);
  if (permutation.rank() != 1 || !is_integer(permutation.dtype())) refuse(rule);
  require(extent(permutation, 0) == image.channels, rule);
  require(sum((permutation < 0) | (permutation >= image.channels)) == 0, rule);
  return take_channels(image, cast(permutation, DType::I32));
}

Value random_channel_permutation(const Value& value, std::string_view key) {
  const Call call("random_channel_permutation", key);
  const Image image(value, "random_channel_permutation");
  return take_channels(image, random_permutation(image.channels));
}

Value color_jitter(const Value& value, const Jitter& ranges, std::string_view key) {
  const Call call("color_jitter", key);
  const Image image(value, "color_jitter");
  const Value order = random_permutation(Changes::KindCount);
  Values places;
  for (int kind = 0; kind < Changes::KindCount; ++kind) places.push_back(load(order, {kind}));
  return Changes(image, ranges).apply(places, Changes::KindCount);
}

Value random_photometric_distort(const Value& value, const Jitter& ranges, const Value& p,
                                 std::string_view key) {
  const Call call("random_photometric_distort", key);
  const Image image(value, "random_photometric_distort");
  // Contrast comes either before saturation and hue, or after them.
  constexpr int kLength = 5;
  Values places{0, where(coin(), 1, kLength - 1), 2, 3};
  for (Value& place : places) place = cast(where(coin(p), place, Changes::kNowhere), DType::I32);
  const Image changed(Changes(image, ranges).apply(places, kLength), image.op);
  const Value shuffles = coin(p), order = random_permutation(image.channels);
  return take_channels(changed, generate({image.channels}, [&](const Values& c) {
                         return where(shuffles, load(order, c), c[0]);
                       }));
}

Value normalize(const Value& value, const Values& mean, const Values& std, Layout layout,
                DType dtype) {
  const Image image(value, "normalize");
  if (!is_float(dtype)) refuse("'dtype' of normalize must be float32, float16 or bfloat16");
  for (const Value& deviation : std) require(deviation != 0, "'std' of normalize must not be 0");
  if (!is_float(value.dtype()) && !is_version_1_spec()) {
    for (const Value& channel_mean : mean) {
      require(!(channel_mean > 1),
              "normalize scales an integer image to 0..1, so 'mean' must be at most 1\n  help: "
              "divide a 'mean' and 'std' on the scale 0..255 by 255");
    }
  }
  const Value deviations = image.per_channel(std, "std");
  probe_normalisation(mean, std);
  const Value scale = 1 / (deviations * white(value.dtype()));
  const Value offset = -image.per_channel(mean, "mean") / deviations;
  const auto pixel = [&](const Value& y, const Value& x, const Value& c) {
    return cast(fma(image(y, x, c), load(scale, {c}), load(offset, {c})), dtype);
  };
  if (layout == Layout::CHW) {
    return generate(
        {image.channels, image.height, image.width},
        [&](const Values& i) { return pixel(i[1], i[2], i[0]); }, layout);
  }
  return generate(extents(value), [&](const Values& i) { return pixel(i[0], i[1], i[2]); }, layout);
}

void register_color(Registry& registry) {
  using A = const Arguments&;
  const ImageOps ops{registry};
  const Parameter key{"key", Object()};
  for (const char* name : {"rgb_to_grayscale", "grayscale"}) {
    ops.add(
        name, {{"num_output_channels", 1}}, "The luma of an RGB image, in 1 or 3 channels.",
        [](const Value& image, A a) { return rgb_to_grayscale(image, a[0].known_integer(1, 3)); });
  }
  ops.add("grayscale_to_rgb", {}, "Repeats a single channel three times.",
          [](const Value& image, A) { return grayscale_to_rgb(image); });
  ops.add("random_grayscale", {{"p", 0.1}, key},
          "With probability p, makes every channel the luma.", [](const Value& value, A a) {
            const Call call("random_grayscale", a[1].text());
            const Image image(value, "random_grayscale");
            require_grey_or_rgb(image);
            return if_(coin(a[0].scalar()),
                       {[&] { return rgb_to_grayscale(value, image.channels); }, here()},
                       {[&] { return value; }, here()}, here())
                .value();
          });
  ops.add("adjust_saturation", {{"saturation_factor"}},
          "Moves each pixel away from its grey by the factor: 0 gives that grey.",
          [](const Value& image, A a) { return adjust_saturation(image, a[0].scalar()); });
  ops.add("adjust_hue", {{"hue_factor"}}, "Turns the hue, by -0.5 to 0.5 of a whole turn.",
          [](const Value& image, A a) { return adjust_hue(image, a[0].scalar()); });
  ops.add("permute_channels", {{"permutation"}},
          "Channel c of the result is channel permutation[c]. [2, 1, 0] turns RGB into BGR.",
          [](const Value& image, A a) { return permute_channels(image, a[0].value()); });
  ops.add("random_channel_permutation", {key}, "Puts the channels in a random order.",
          [](const Value& image, A a) { return random_channel_permutation(image, a[0].text()); });
  ops.add(
      "color_jitter",
      {{"brightness", Object()},
       {"contrast", Object()},
       {"saturation", Object()},
       {"hue", Object()},
       key},
      "Changes brightness, contrast, saturation and hue by random factors, in a random order. "
      "Each is a range, or how far the range reaches to either side of no change.",
      [](const Value& image, A a) { return color_jitter(image, jitter_ranges(a), a[4].text()); });
  ops.add("random_photometric_distort",
          {{"brightness", List{0.875, 1.125}},
           {"contrast", List{0.5, 1.5}},
           {"saturation", List{0.5, 1.5}},
           {"hue", List{-0.05, 0.05}},
           {"p", 0.5},
           key},
          "SSD's distortion: each change, and a shuffle of the channels, with probability p.",
          [](const Value& image, A a) {
            return random_photometric_distort(image, jitter_ranges(a), a[4].scalar(), a[5].text());
          });
  ops.add("normalize", {{"mean"}, {"std"}, {"dtype", "float32"}, {"layout", "chw"}},
          "Scales to 0..1, subtracts the mean and divides by std. The dtype is float32, float16 or "
          "bfloat16, and the layout 'chw' or 'hwc'.",
          [](const Value& image, A a) {
            const Layout layout = a[3].choice({"chw", "hwc"}) == 0 ? Layout::CHW : Layout::HWC;
            return normalize(image, a[0].scalars(), a[1].scalars(), layout, a[2].dtype());
          });
}

}  // namespace ab
