#include "frontend/control.h"
#include "frontend/probe.h"
#include "frontend/tensor.h"
#include "ops/geometry.h"
#include "ops/mapping.h"
#include "ops/math.h"
#include "ops/random.h"
#include "ops/taps.h"

namespace ab {
namespace {

/// The scene must not be empty.
Transformed resize_to(const Scene& scene, const Size& size, const Resampling& resampling) {
  if (resampling.interpolation == Interpolation::Lanczos && !resampling.antialias)
    refuse("'lanczos' of " + scene.op + " needs antialias=True");
  const bool exact = resampling.interpolation == Interpolation::NearestExact;
  const auto nearest = [&](const Value& position, const Value& from, const Value& to) {
    return minimum(to_index((exact ? position + 0.5 : position) * (from / to)), from - 1);
  };
  const Size& old = scene.size;
  Mapping mapping{size,
                  [&](const Value& y, const Value& x) {
                    return SourcePixel{nearest(y, old.height, size.height),
                                       nearest(x, old.width, size.width)};
                  },
                  [&](const Point& p) {
                    return Point{p.x * (size.width / old.width), p.y * (size.height / old.height)};
                  }};
  if (!exact && resampling.interpolation != Interpolation::Nearest)
    mapping.interpolate = [&](const Image& image) {
      return filter_to_size(image, size, resampling);
    };
  return scene.apply(mapping);
}

Scene with_pixels(const Object& inputs, const char* op) {
  Scene scene(inputs, op);
  scene.require_pixels();
  return scene;
}

Value shorter_side(const Size& size) { return minimum(size.height, size.width); }
Value longer_side(const Size& size) { return maximum(size.height, size.width); }

/// Both extents times `to / from`, rounded down exactly, but to one pixel at least.
Size scaled(const Size& size, const Value& to, const Value& from) {
  const auto scale = [&](const Value& extent) {
    return to_index(clip(floor_div(cast(extent, DType::I64) * to, from), 1, INT32_MAX));
  };
  return {scale(size.height), scale(size.width)};
}

/// `size`, or `fallback` scaled to a longer side of `most` if that of `size` is more.
Size at_most(const Size& size, const Value& most, const Size& fallback) {
  const Size limited = scaled(fallback, most, longer_side(fallback));
  const Value too_long = longer_side(size) > most;
  return {where(too_long, limited.height, size.height), where(too_long, limited.width, size.width)};
}

Size resized(const Scene& scene, const Values& size, const std::optional<Value>& max_size) {
  if (size.size() > 1 && max_size) refuse("'max_size' of resize needs 'size' to be one number");
  if (size.size() > 1 || (size.empty() && !max_size)) return scene.size_from("size", size);
  if (size.empty())
    return scaled(scene.size, scene.pixels("max_size", *max_size, 1), longer_side(scene.size));
  const Value shorter = scene.pixels("size", size[0], 1);
  Size wanted = scaled(scene.size, shorter, shorter_side(scene.size));
  if (!max_size) return wanted;
  const Value most = scene.pixels("max_size", *max_size, 1);
  require(most > shorter, "'max_size' of resize must be greater than 'size'");
  return at_most(wanted, most, wanted);
}

Resampling resampling_of(const Argument& interpolation, const Argument& antialias) {
  return {interpolation_of(interpolation), !antialias.object.is_none() && antialias.flag()};
}

ResizeOptions options_of(const Argument& interpolation, const Argument& max_size,
                         const Argument& antialias) {
  const Resampling resampling = resampling_of(interpolation, antialias);
  return {resampling.interpolation, max_size.scalar_if_given(), resampling.antialias};
}

}  // namespace

Transformed resize(const Object& inputs, const Values& size, const ResizeOptions& options) {
  const Scene scene = with_pixels(inputs, "resize");
  return resize_to(scene, resized(scene, size, options.max_size),
                   {options.interpolation, options.antialias});
}

Transformed resized_crop(const Object& inputs, const Value& top, const Value& left,
                         const Value& height, const Value& width, const Values& size,
                         const Resampling& resampling) {
  const Scene scene(inputs, "resized_crop");
  const Scene part(scene.apply(crop_window(scene, top, left, height, width, {})), scene.op);
  return resize_to(part, resized(part, size, {}), resampling);
}

Transformed random_resized_crop(const Object& inputs, const Values& size,
                                const ResizedCropOptions& options) {
  constexpr int kTries = 10;
  const Call call("random_resized_crop", options.key);
  const Scene scene = with_pixels(inputs, "random_resized_crop");
  const Size& whole = scene.size;
  const Pair scale = scene.pair("scale", options.scale), ratio = scene.pair("ratio", options.ratio);
  require((scale[0] >= 0) & (scale[0] <= scale[1]) & (ratio[0] > 0) & (ratio[0] <= ratio[1]),
          "'scale' and 'ratio' of random_resized_crop are positive ranges, from low to high");
  const Value none = to_index(0);
  const Values tried = fold(kTries, {false, none, none}, [&](const Value&, const Values&) {
    const Value area = whole.height * whole.width * uniform(scale[0], scale[1]);
    const Value aspect = exp(uniform(log(ratio[0]), log(ratio[1])));
    const Value h = to_index(round(sqrt(area / aspect))), w = to_index(round(sqrt(area * aspect)));
    const Value fits = (h > 0) & (h <= whole.height) & (w > 0) & (w <= whole.width);
    return Trip{!fits, {fits, h, w}};
  });
  // If no try fits, take the middle of the image, as large as the range of ratios allows.
  const Value& found = tried[0];
  const Value height =
      where(found, tried[1], clip(to_index(round(whole.width / ratio[0])), 1, whole.height));
  const Value width =
      where(found, tried[2], clip(to_index(round(whole.height * ratio[1])), 1, whole.width));
  const auto offset = [&](const Value& spare) {
    return where(found, to_index(randint(0, spare + 1)), spare >> 1);
  };
  const Value top = offset(whole.height - height);
  const Value left = offset(whole.width - width);
  probe_detail({"crop of ", height, " x ", width, " at top ", top, ", left ", left});
  const Scene part(scene.apply(window(top, left, {height, width})), scene.op);
  return resize_to(part, scene.size_from("size", size), {options.interpolation, options.antialias});
}

Transformed scale_jitter(const Object& inputs, const Values& target_size, const Values& scale_range,
                         const Resampling& resampling, std::string_view key) {
  const Call call("scale_jitter", key);
  const Scene scene = with_pixels(inputs, "scale_jitter");
  const auto [width, height] = scene.size_from("target_size", target_size);
  const auto [low, high] = scene.range("scale_range", scale_range, 0);
  const Value ratio =
      minimum(height / scene.size.height, width / scene.size.width) * uniform(low, high);
  const auto scale = [&](const Value& extent) { return maximum(to_index(extent * ratio), 1); };
  return resize_to(scene, {scale(scene.size.height), scale(scene.size.width)}, resampling);
}

Transformed random_shortest_size(const Object& inputs, const Values& min_size,
                                 const ResizeOptions& options, std::string_view key) {
  const Call call("random_shortest_size", key);
  const Scene scene = with_pixels(inputs, "random_shortest_size");
  if (min_size.empty()) refuse("'min_size' of random_shortest_size needs at least one number");
  Values choices;
  for (const Value& choice : min_size) choices.push_back(scene.pixels("min_size", choice, 1));
  const Value chosen = randint(0, choices.size());
  Size size =
      scaled(scene.size, unchecked::load(stack(choices), {chosen}), shorter_side(scene.size));
  if (options.max_size)
    size = at_most(size, scene.pixels("max_size", *options.max_size, 1), scene.size);
  return resize_to(scene, size, {options.interpolation, options.antialias});
}

Transformed random_resize(const Object& inputs, const Value& min_size, const Value& max_size,
                          const Resampling& resampling, std::string_view key) {
  const Call call("random_resize", key);
  const Scene scene = with_pixels(inputs, "random_resize");
  const Value low = scene.pixels("min_size", min_size, 1);
  const Value high = scene.pixels("max_size", max_size, 1);
  require(low < high, "'max_size' of random_resize must be greater than 'min_size'");
  return resize_to(scene, scaled(scene.size, randint(low, high), shorter_side(scene.size)),
                   resampling);
}

Transformed letterbox(const Object& inputs, const Values& numbers, const Fill& fill,
                      const Resampling& resampling) {
  const Scene scene = with_pixels(inputs, "letterbox");
  const Size size = scene.size_from("size", numbers);
  const Value ratio = minimum(size.height / scene.size.height, size.width / scene.size.width);
  const auto fit = [&](const Value& extent, const Value& room) {
    return clip(to_index(round(extent * ratio)), 1, room);
  };
  const Size inner{fit(scene.size.height, size.height), fit(scene.size.width, size.width)};
  const Scene fitted(resize_to(scene, inner, resampling), scene.op);
  const Value top = -((size.height - inner.height) >> 1), left = -((size.width - inner.width) >> 1);
  return fitted.apply(padding_window(fitted, top, left, size, fill));
}

void register_resizes(Registry& registry) {
  const Parameter image{"image"}, size{"size"}, key{"key", Object()},
      max_size{"max_size", Object()};
  const Parameter bilinear{"interpolation", "bilinear"}, antialias{"antialias", true};
  registry.add({"resize",
                {image, size, bilinear, max_size, antialias},
                "Resizes to [height, width], or the shorter side to one number, by 'nearest', "
                "'nearest-exact', 'bilinear', 'bicubic' or 'lanczos' interpolation.",
                [](const Arguments& a) {
                  return resize(a[0].object, a[1].scalars(), options_of(a[2], a[3], a[4]));
                }});
  registry.add({"resized_crop",
                {image, {"top"}, {"left"}, {"height"}, {"width"}, size, bilinear, antialias},
                "Crops, then resizes.",
                [](const Arguments& a) {
                  return resized_crop(a[0].object, a[1].scalar(), a[2].scalar(), a[3].scalar(),
                                      a[4].scalar(), a[5].scalars(), resampling_of(a[6], a[7]));
                }});
  const ResizedCropOptions usual;
  registry.add(
      {"random_resized_crop",
       {image, size, {"scale", usual.scale}, {"ratio", usual.ratio}, bilinear, antialias, key},
       "Resizes a crop of random area and shape.",
       [](const Arguments& a) {
         const Resampling how = resampling_of(a[4], a[5]);
         return random_resized_crop(
             a[0].object, a[1].scalars(),
             {a[2].scalars(), a[3].scalars(), how.interpolation, how.antialias, a[6].text()});
       }});
  registry.add(
      {"scale_jitter",
       {image, {"target_size"}, {"scale_range", Values{0.1, 2.0}}, bilinear, antialias, key},
       "Resizes to a random multiple of what fits target_size, which is [width, height].",
       [](const Arguments& a) {
         return scale_jitter(a[0].object, a[1].scalars(), a[2].scalars(), resampling_of(a[3], a[4]),
                             a[5].text());
       }});
  registry.add({"random_shortest_size",
                {image, {"min_size"}, max_size, bilinear, antialias, key},
                "Resizes the shorter side to one of min_size, keeping the longer within max_size.",
                [](const Arguments& a) {
                  return random_shortest_size(a[0].object, a[1].scalars(),
                                              options_of(a[3], a[2], a[4]), a[5].text());
                }});
  registry.add({"random_resize",
                {image, {"min_size"}, {"max_size"}, bilinear, antialias, key},
                "Resizes the shorter side to a random size; max_size is excluded.",
                [](const Arguments& a) {
                  return random_resize(a[0].object, a[1].scalar(), a[2].scalar(),
                                       resampling_of(a[3], a[4]), a[5].text());
                }});
  registry.add({"letterbox",
                {image, size, {"fill", Object()}, bilinear, antialias},
                "Resizes to fit [height, width] without changing the shape, and pads evenly.",
                [](const Arguments& a) {
                  return letterbox(a[0].object, a[1].scalars(), fill_of(a[2]),
                                   resampling_of(a[3], a[4]));
                }});
}

}  // namespace ab
