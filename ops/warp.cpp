#include "ops/warp.h"

#include <format>
#include <numeric>

#include "frontend/control.h"
#include "frontend/tensor.h"
#include "ops/math.h"
#include "ops/taps.h"

namespace ab {
namespace {

using unchecked::load;

/// The two or four pixels around a position along one axis. One that is outside the image has no
/// weight. The cubic is that of Pillow, as torchvision has none for the affine warps of tensors.
struct Neighbours {
  Neighbours(const Value& position, const Value& extent, bool is_cubic) {
    const Value first = to_index(floor(position)), part = position - floor(position);
    for (int side = is_cubic ? -1 : 0; side <= (is_cubic ? 2 : 1); ++side) {
      indices.push_back(clip(first + side, 0, extent - 1));
      const Value weight = is_cubic ? cubic(abs(part - side), -1) : side == 0 ? 1 - part : part;
      weights.push_back(where(indices.back() == first + side, weight, 0));
    }
  }

  Value total() const { return std::accumulate(weights.begin() + 1, weights.end(), weights[0]); }

  Value mix(const std::function<Value(const Value& index)>& level) const {
    Value sum = weights[0] * level(indices[0]);
    for (size_t i = 1; i < weights.size(); ++i) sum = fma(weights[i], level(indices[i]), sum);
    return sum;
  }

  Values indices, weights;
};

Value sample_smoothly(const Image& image, const Size& size, const SourceFn& source,
                      const Values& fill, bool is_cubic) {
  const Value background = image.per_channel(fill.empty() ? Values{0} : fill, "fill");
  const DType dtype = image.value.dtype();
  return image.generate(
      size.height, size.width, [&](const Value& y, const Value& x, const Value& c) {
        const Point from = source(y, x);
        const Neighbours down(from.y, image.height, is_cubic),
            across(from.x, image.width, is_cubic);
        const Value covered = down.total() * across.total();
        const Value touches = (is_cubic ? abs(covered) : covered) > 0;
        const Value outside = load(background, {c});
        const Value mixed = down.mix([&](const Value& row) {
          return across.mix([&](const Value& column) { return image(row, column, c); });
        });
        const Value inner =
            to_pixel(fill.empty() ? mixed : fma(mixed - outside, covered, outside), dtype);
        return where(touches, inner, to_pixel(outside, dtype));
      });
}

}  // namespace

void require_warping(Interpolation interpolation, std::string_view op) {
  if (interpolation == Interpolation::NearestExact || interpolation == Interpolation::Lanczos)
    refuse(std::format("'interpolation' of {} must be 'nearest', 'bilinear' or 'bicubic'", op));
}

Mapping warp(const Scene& scene, const Size& size, const SourceFn& source,
             const WarpOptions& options) {
  require_warping(options.interpolation, scene.op);
  scene.require_pixels();
  const auto nearest = [=](const Value& y, const Value& x) {
    const Point from = source(y, x);
    const Value row = to_index(round(from.y));
    return scene.pixel_at(row, to_index(round(from.x)));
  };
  Mapping mapping{size, nearest, {}};
  mapping.pads = true;
  mapping.fill = options.fill;
  if (options.interpolation != Interpolation::Nearest) {
    mapping.interpolate = [=](const Image& image) {
      return sample_smoothly(image, size, source, options.fill.image,
                             options.interpolation == Interpolation::Bicubic);
    };
  }
  return mapping;
}

Fill or_zero(Fill fill) {
  if (fill.image.empty()) fill.image = {0};
  return fill;
}

}  // namespace ab
