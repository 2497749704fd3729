#include "ops/filters.h"

#include "frontend/control.h"
#include "frontend/tensor.h"
#include "ops/image.h"
#include "ops/image_ops.h"
#include "ops/levels.h"
#include "ops/math.h"
#include "ops/random.h"

namespace ab {
namespace {

using unchecked::load;

void require_range(const Values& range, const std::string& what) {
  if (range.size() != 2) refuse(what + " takes two numbers");
  require(range[0] <= range[1], what + " must rise");
}

/// Along an axis of `length` pixels. What a reflection would read is added to the weight of the
/// pixel that it reflects, so every tap is inside the image.
unchecked::Taps gaussian_taps(const Value& length, const Value& size, const Value& sigma,
                              DType dtype) {
  // Taps beyond this many sigmas add up to less than 1/50 of the dtype's finest step.
  const double reach = dtype == DType::U8 ? 4 : 6;
  const Value radius = minimum(minimum(cast(size >> 1, DType::I32), length - 1),
                               cast(round(sigma * reach), DType::I32));
  const auto bell = [&](const Value& distance) {
    const Value sigmas = distance / sigma;
    return exp(-0.5 * sigmas * sigmas);
  };
  // The entry after the last tap stands for all that are farther.
  const Value bells =
      generate({radius + 2}, [&](const Values& i) { return where(i[0] > radius, 0, bell(i[0])); });
  // There are too few terms to gain from the two stages of `sum`.
  const Value total = fold(radius + 2, {0.0}, [&](const Value& i, const Values& so_far) {
    return Trip{true, {so_far[0] + load(bells, {i})}};
  })[0];
  const Value scale = 1 / (2 * total - 1);
  const auto weight = [&](const Value& distance) {
    return load(bells, {minimum(abs(distance), radius + 1)});
  };
  const auto first = [&](const Value& o) { return maximum(o - radius, 0); };
  const Value last = length - 1;
  return {generate({length}, [&](const Values& o) { return first(o[0]); }),
          generate({length},
                   [&](const Values& o) { return minimum(o[0] + radius, last) - first(o[0]) + 1; }),
          generate({2 * radius + 1, length}, [&](const Values& i) {
            const Value &o = i[1], from = first(o) + i[0];
            const Value reflected = where(from > 0, weight(from + o), 0) +
                                    where(from < last, weight((last - from) + (last - o)), 0);
            return (weight(from - o) + reflected) * scale;
          })};
}

/// From HWC to CHW, or back.
Value with_layout(const Value& image, Layout layout) {
  const int turn = layout == Layout::HWC ? 1 : 2;
  const auto turned = [](const Values& axes, int by) {
    return Values{axes[by], axes[(by + 1) % 3], axes[(by + 2) % 3]};
  };
  return generate(
      turned(extents(image), turn),
      [&](const Values& i) { return load(image, turned(i, 3 - turn)); }, layout);
}

/// `inside` takes a position within the box.
Value overwrite(const Image& image, const Values& box, const Image::PixelFn& inside) {
  return image.generate([&](const Value& y, const Value& x, const Value& c) {
    const Value row = y - box[0], column = x - box[1];
    return where((row >= 0) & (row < box[2]) & (column >= 0) & (column < box[3]),
                 cast(inside(row, column, c), image.value.dtype()), image(y, x, c));
  });
}

/// Top, left, height and width, from ten tries at a box smaller than the image. Else it is empty.
Values erasing_box(const Image& image, const Erasing& options) {
  const Value zero = cast(0, DType::I32), area = cast(image.height, DType::F32) * image.width;
  const Values size = fold(10, {zero, zero}, [&](const Value&, const Values&) {
    const Value erased = area * uniform(options.scale[0], options.scale[1]);
    const Value aspect = exp(uniform(log(options.ratio[0]), log(options.ratio[1])));
    const Value height = cast(round(sqrt(erased * aspect)), DType::I32);
    const Value width = cast(round(sqrt(erased / aspect)), DType::I32);
    const Value fits = (height < image.height) & (width < image.width);
    return Trip{!fits, {where(fits, height, 0), where(fits, width, 0)}};
  });
  const Value top = cast(randint(0, image.height - size[0] + 1), DType::I32);
  return {top, cast(randint(0, image.width - size[1] + 1), DType::I32), size[0], size[1]};
}

}  // namespace

Value adjust_sharpness(const Value& value, const Value& sharpness_factor) {
  const Image image(value, "adjust_sharpness");
  require(sharpness_factor >= 0, "'sharpness_factor' of adjust_sharpness must not be negative");
  const DType dtype = value.dtype(), exact = info(dtype).size < 4 ? DType::I32 : DType::F32;

  return image.generate([&](const Value& y, const Value& x, const Value& c) {
    const Value centre = cast(image(y, x, c), exact);
    Value total = centre * 4;
    for (const Value& row : {maximum(y - 1, 0), y, minimum(y + 1, image.height - 1)}) {
      for (const Value& column : {maximum(x - 1, 0), x, minimum(x + 1, image.width - 1)}) {
        total = total + image(row, column, c);
      }
    }
    const Value smooth = is_float(dtype) ? total * (1. / 13) : round(total * (1. / 13));
    const Value inner = (y > 0) & (y < image.height - 1) & (x > 0) & (x < image.width - 1);
    return levels::saturate(
        where(inner, fma(smooth - centre, 1.0 - sharpness_factor, centre), centre), dtype);
  });
}

Value gaussian_blur(const Value& value, const Values& kernel_size, const Values& sigma) {
  const Image image(value, "gaussian_blur");
  image.require_pixels();
  if (kernel_size.empty() || kernel_size.size() > 2 || sigma.size() > 2)
    refuse("'kernel_size' and 'sigma' of gaussian_blur take one number or two");
  const auto taps = [&](const Value& length, size_t axis) {
    const Value& size = kernel_size[axis % kernel_size.size()];
    const std::string rule = "'kernel_size' of gaussian_blur must be odd and positive";
    if (!is_integer(size.dtype())) refuse(rule);
    require((size > 0) & (size <= kMaxElements) & (size % 2 == 1), rule);
    const Value spread =
        sigma.empty() ? fma(size, 0.15, 0.35) : cast(sigma[axis % sigma.size()], DType::F32);
    require(spread > 0, "'sigma' of gaussian_blur must be positive");
    return gaussian_taps(length, size, spread, value.dtype());
  };
  const unchecked::Taps rows = taps(image.height, 1);
  return unchecked::resample(value, rows, taps(image.width, 0));
}

Value gaussian_noise(const Value& value, const Value& mean, const Value& sigma, bool clip,
                     std::string_view key) {
  const Call call("gaussian_noise", key);
  const Image image(value, "gaussian_noise");
  require(sigma >= 0, "'sigma' of gaussian_noise must not be negative");
  const DType dtype = value.dtype();
  const Value top = cast(white(dtype), DType::F32);
  return image.generate([&](const Value& y, const Value& x, const Value& c) {
    const Value noise = normal(mean * top, sigma * top);
    const Value noisy = image(y, x, c) + (is_float(dtype) ? noise : trunc(noise));
    if (clip) return levels::saturate(noisy, dtype);
    return is_float(dtype) ? noisy : cast(cast(noisy, DType::I64), dtype);
  });
}

Value erase(const Value& value, const Value& i, const Value& j, const Value& h, const Value& w,
            const Value& v) {
  const Image image(value, "erase");
  Values box;
  for (const Value& number : {i, j, h, w}) {
    const std::string rule = "'i', 'j', 'h' and 'w' of erase must be whole numbers, not negative";
    if (!is_integer(number.dtype())) refuse(rule);
    require(number >= 0, rule);
    box.push_back(cast(minimum(cast(number, DType::I64), kMaxElements), DType::I32));
  }
  const std::string rule = "'v' of erase must broadcast to [h, w, channels]";
  if (v.rank() > 3) refuse(rule);
  const Values wanted{box[2], box[3], image.channels};
  for (int axis = -v.rank(); axis < 0; ++axis)
    require((extent(v, axis) == 1) | (extent(v, axis) == wanted[3 + axis]), rule);
  return overwrite(image, box, [&](const Value& y, const Value& x, const Value& c) {
    const Values position{y, x, c};
    return v.rank() == 0 ? convert(v, value.dtype())
                         : at_clamped(v, {position.end() - v.rank(), position.end()});
  });
}

Value random_erasing(const Value& value, const Erasing& options) {
  // Recipes erase after they normalize. Fusion removes both changes of layout.
  if (value.type().layout == Layout::CHW && value.rank() == 3)
    return with_layout(random_erasing(with_layout(value, Layout::HWC), options), Layout::CHW);
  const Call call("random_erasing", options.key);
  const Image image(value, "random_erasing");
  require_range(options.scale, "'scale' of random_erasing");
  require_range(options.ratio, "'ratio' of random_erasing");
  require((options.scale[0] >= 0) & (options.scale[1] <= 1),
          "'scale' of random_erasing must be within 0 and 1");
  require(options.ratio[0] > 0, "'ratio' of random_erasing must be positive");
  const Value chosen = coin(options.p);
  Values box = erasing_box(image, options);
  box[2] = where(chosen, box[2], 0);
  if (!options.value.empty()) {
    const Value fill = image.per_channel(options.value, "value");
    return overwrite(image, box,
                     [&](const Value&, const Value&, const Value& c) { return load(fill, {c}); });
  }
  // Only the box is worth the draws.
  const Value noise = generate({maximum(box[2], 1), maximum(box[3], 1), image.channels},
                               [&](const Values&) { return cast(normal(), value.dtype()); });
  return overwrite(image, box, [&](const Value& y, const Value& x, const Value& c) {
    return at_clamped(noise, {y, x, c});
  });
}

void register_filters(Registry& registry) {
  using A = const Arguments&;
  const ImageOps ops{registry};
  const Parameter key{"key", Object()};
  ops.add("adjust_sharpness", {{"sharpness_factor"}}, "Smooths below 1 and sharpens above.",
          [](const Value& image, A a) { return adjust_sharpness(image, a[0].scalar()); });
  ops.add_random("adjust_sharpness");
  ops.add("channels_first", {}, "Turns HWC into CHW, as a last step. CHW stays as it is.",
          [](const Value& image, A) {
            if (image.rank() != 3) Object(image).mismatch("'image' of channels_first", "an image");
            const bool turned =
                image.type().layout == Layout::CHW || seems_channels_first(image.type());
            return turned ? image : with_layout(image, Layout::CHW);
          });
  ops.add(
      "gaussian_blur", {{"kernel_size"}, {"sigma", Object()}},
      "Blurs, reflecting the border. Each of kernel_size and sigma is one number, or [x, y].",
      [](const Value& image, A a) { return gaussian_blur(image, a[0].scalars(), a[1].scalars()); });
  ops.add("random_gaussian_blur", {{"kernel_size"}, {"sigma", List{0.1, 2.0}}, key},
          "Blurs, with a sigma drawn from the range.", [](const Value& image, A a) {
            const Call call("random_gaussian_blur", a[2].text());
            Values sigma = a[1].scalars();
            if (sigma.size() == 1) sigma.push_back(sigma[0]);
            require_range(sigma, a[1].what);
            require(sigma[0] > 0, a[1].what + " must be positive");
            return gaussian_blur(image, a[0].scalars(), {uniform(sigma[0], sigma[1])});
          });
  ops.add("gaussian_noise", {{"mean", 0.0}, {"sigma", 0.1}, {"clip", true}, key},
          "Adds a normal draw to each value. mean and sigma are on the 0..1 scale.",
          [](const Value& image, A a) {
            return gaussian_noise(image, a[0].scalar(), a[1].scalar(), a[2].flag(), a[3].text());
          });
  ops.add("erase", {{"i"}, {"j"}, {"h"}, {"w"}, {"v"}},
          "Sets h rows from i and w columns from j to v, which broadcasts to [h, w, channels].",
          [](const Value& image, A a) {
            return erase(image, a[0].scalar(), a[1].scalar(), a[2].scalar(), a[3].scalar(),
                         a[4].value());
          });
  ops.add("random_erasing",
          {{"p", 0.5}, {"scale", List{0.02, 0.33}}, {"ratio", List{0.3, 3.3}}, {"value", 0.0}, key},
          "With probability p, erases a random box. value is a number, one for each channel, or "
          "'random' for normal draws. The image may be CHW.",
          [](const Value& image, A a) {
            const bool noisy = a[3].object.get<std::string>() && a[3].choice({"random"}) == 0;
            return random_erasing(image,
                                  {a[0].scalar(), a[1].scalars(), a[2].scalars(),
                                   noisy ? Values{} : a[3].object.scalars(a[3].what), a[4].text()});
          });
}

}  // namespace ab
