#include "runtime/preview/picture.h"

#include <algorithm>
#include <cmath>
#include <format>

#include "frontend/value.h"
#include "ops/image.h"
#include "runtime/preview/tensor.h"

namespace ab::preview {
namespace {

constexpr Rgb kNotFinite{255, 0, 255};

bool channels_first(const Type& type) {
  return type.layout == Layout::CHW || seems_channels_first(type);
}

int channel_count(const Type& type) {
  return type.rank() == 2 ? 1 : type.shape[channels_first(type) ? 0 : 2];
}

int shown_length(int length, Extent size) {
  return std::max<int>(std::lround(1.0 * length * kPictureSide / std::max(size.height, size.width)),
                       1);
}

/// Of the finite elements.
std::pair<double, double> range_of(const HostTensor& image) {
  double least = INFINITY, greatest = -INFINITY;
  for (int64_t i = 0, count = element_count(image); i < count; ++i) {
    const double level = element(image, i);
    if (!std::isfinite(level)) continue;
    least = std::min(least, level);
    greatest = std::max(greatest, level);
  }
  return {least, greatest};
}

/// The original pixels from `first` to `second` that one shown pixel covers; at least one.
std::pair<int64_t, int64_t> covered(int64_t position, int shown, int original) {
  const int64_t first = position * original / shown;
  return {first, std::max((position + 1) * original / shown, first + 1)};
}

/// Averages each channel over a shown pixel, and takes `mean` + `std` * that to be from 0 to 1.
void paint(const HostTensor& image, const Normalisation& levels, Picture& picture) {
  const auto [height, width] = picture.original;
  const int channels = channel_count(image.type);
  const bool planar = channels_first(image.type);
  const int64_t pixel_stride = planar ? 1 : channels, channel_stride = planar ? height * width : 1;
  Raster& raster = picture.raster;
  for (int y = 0; y < raster.height; ++y) {
    const auto [top, bottom] = covered(y, raster.height, height);
    for (int x = 0; x < raster.width; ++x) {
      const auto [left, right] = covered(x, raster.width, width);
      for (int shown = 0; shown < 3; ++shown) {
        const int c = channels < 3 ? 0 : shown;
        double sum = 0;
        for (int64_t row = top; row < bottom; ++row) {
          for (int64_t column = left; column < right; ++column)
            sum += element(image, (row * width + column) * pixel_stride + c * channel_stride);
        }
        const double level =
            levels.mean[c % levels.mean.size()] +
            levels.std[c % levels.std.size()] * sum / (bottom - top) / (right - left);
        if (!std::isfinite(level)) {
          raster.at(y, x) = kNotFinite;
          break;
        }
        raster.at(y, x)[shown] = std::lround(std::clamp(level, 0.0, 1.0) * 255);
      }
    }
  }
}

}  // namespace

Picture::Picture(Extent size)
    : original(size),
      raster(shown_length(size.height, size), shown_length(size.width, size), kBlack) {}

std::optional<Extent> picture_extent(const Type& type) {
  constexpr int kMostChannels = 4;
  const Shape& shape = type.shape;
  if (type.rank() < 2 || type.rank() > 3 || type.bytes() == 0 ||
      channel_count(type) > kMostChannels)
    return std::nullopt;
  const int first = channels_first(type);
  // Without a layout, only its size tells an image from a table, such as keypoints.
  const int least_side = type.layout != Layout::Plain ? 1 : type.dtype == DType::U8 ? 8 : 24;
  if (std::min(shape[first], shape[first + 1]) < least_side) return std::nullopt;
  return Extent{shape[first], shape[first + 1]};
}

bool in_unit_range(const HostTensor& image) {
  constexpr double kRounding = 1e-3;
  const auto [least, greatest] = range_of(image);
  return least >= -kRounding && greatest <= 1 + kRounding;
}

Picture to_picture(const HostTensor& image, const std::optional<Normalisation>& normalisation) {
  Picture picture(*picture_extent(image.type));
  picture.caption = describe(image.type);
  Normalisation levels{{0}, {1}};
  if (normalisation) {
    levels = *normalisation;
    picture.caption += ", normalisation undone";
  } else if (image.type.dtype == DType::U8) {
    levels.std = {1.0 / 255};
  } else if (!in_unit_range(image)) {
    const auto [least, greatest] = range_of(image);
    const double span = greatest > least ? greatest - least : 1;
    levels = {{-least / span}, {1 / span}};
    picture.caption += std::format(", from {:.4g} to {:.4g}", least, greatest);
  }
  paint(image, levels, picture);
  return picture;
}

}  // namespace ab::preview
