#include "ops/taps.h"

#include <numbers>

#include "frontend/control.h"
#include "frontend/tensor.h"
#include "ops/math.h"

namespace ab {
namespace {

using unchecked::load;
using unchecked::Taps;

Value lanczos(const Value& x) {
  const Value angle = x * std::numbers::pi;
  const Value sines = 3 * sin_cos_radians(angle).sin * sin_cos_radians(angle / 3).sin;
  return where(x < 1e-4, 1, where(x < 3, sines / (angle * angle), 0));
}

Value table(const Value& size, const std::function<Value(const Value&)>& entry) {
  return generate({size}, [&](const Values& i) { return entry(i[0]); });
}

/// A filter from `from` pixels to `to`. Antialiasing widens it by the reduction. It is cut off at
/// the image's ends, and its weights are scaled to add up to 1.
Taps windowed_taps(const Value& from, const Value& to, const Resampling& resampling) {
  const bool linear = resampling.interpolation == Interpolation::Bilinear;
  const bool is_cubic = resampling.interpolation == Interpolation::Bicubic;
  const Value scale = from / to;
  const Value stretch = resampling.antialias ? maximum(scale, 1) : Value(1.0);
  const Value radius = linear ? stretch : stretch * (is_cubic ? 2 : 3);
  const Value taps = minimum(to_index(radius * 2) + 1, from);
  const auto centre = [&](const Value& o) { return scale * (o + 0.5); };
  const auto first = [&](const Value& o) {
    return clip(to_index(centre(o) - radius + 0.5), 0, from - 1);
  };
  const auto count = [&](const Value& o) {
    return clip(minimum(to_index(centre(o) + radius + 0.5), from) - first(o), 1, taps);
  };
  const auto weight = [&](const Value& tap, const Value& o) {
    const Value x = abs((first(o) + tap) - centre(o) + 0.5) * (1 / stretch);
    return where(tap < count(o),
                 linear     ? maximum(1 - x, 0)
                 : is_cubic ? cubic(x, -0.5)
                            : lanczos(x),
                 0);
  };
  const Value total = table(to, [&](const Value& o) {
    return fold(taps, {0.0}, [&](const Value& tap, const Values& so_far) {
      return Trip{true, {so_far[0] + weight(tap, o)}};
    })[0];
  });
  return {table(to, first), table(to, count), generate({taps, to}, [&](const Values& i) {
            return weight(i[0], i[1]) / load(total, {i[1]});
          })};
}

/// Without antialiasing, PyTorch's cubic is sharper and repeats the pixels at the image's ends.
Taps plain_cubic_taps(const Value& from, const Value& to) {
  constexpr int kTaps = 4;
  const auto centre = [&](const Value& o) { return fma(from / to, o + 0.5, -0.5); };
  const auto unclamped = [&](const Value& o, int tap) { return floor(centre(o)) + (tap - 1); };
  const auto pixel = [&](const Value& o, int tap) {
    return clip(to_index(unclamped(o, tap)), 0, from - 1);
  };
  return {table(to, [&](const Value& o) { return pixel(o, 0); }),
          table(to, [&](const Value& o) { return pixel(o, kTaps - 1) - pixel(o, 0) + 1; }),
          generate({minimum(from, kTaps), to}, [&](const Values& i) {
            const Value& o = i[1];
            Value weight = 0.0;
            for (int tap = 0; tap < kTaps; ++tap) {
              weight = weight + where(pixel(o, tap) == pixel(o, 0) + i[0],
                                      cubic(abs(unclamped(o, tap) - centre(o)), -0.75), 0);
            }
            return weight;
          })};
}

Taps identity_taps(const Value& size) {
  return {table(size, [](const Value& o) { return o; }),
          table(size, [](const Value&) { return to_index(1); }),
          generate({1, size}, [](const Values&) { return Value(1.0); })};
}

}  // namespace

Value cubic(const Value& x, double slope) {
  const Value near = fma(fma(slope + 2, x, -(slope + 3)) * x, x, 1);
  const Value far = fma(fma(x - 5, x, 8), x, -4) * slope;
  return where(x < 1, near, where(x < 2, far, 0));
}

Value filter_to_size(const Image& image, const Size& size, const Resampling& resampling) {
  const auto taps = [&](const Value& from, const Value& to) {
    return resampling.interpolation == Interpolation::Bicubic && !resampling.antialias
               ? plain_cubic_taps(from, to)
               : windowed_taps(from, to, resampling);
  };
  const Taps rows = taps(image.height, size.height), columns = taps(image.width, size.width);
  if (resampling.interpolation == Interpolation::Bilinear || image.value.dtype() != DType::U8)
    return unchecked::resample(image.value, rows, columns);
  // These filters overshoot, so it shows that torchvision and Pillow filter along the rows first
  // and saturate to uint8 in between.
  const Value narrowed = unchecked::resample(image.value, identity_taps(image.height), columns);
  return unchecked::resample(narrowed, rows, identity_taps(size.width));
}

}  // namespace ab
