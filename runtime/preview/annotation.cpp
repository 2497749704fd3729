#include "runtime/preview/annotation.h"

#include <algorithm>
#include <cmath>
#include <format>

#include "frontend/role.h"
#include "frontend/value.h"
#include "ir/formatting.h"
#include "runtime/preview/tensor.h"

namespace ab::preview {
namespace {

Rgb color_of(double number) {
  // clang-format off
  static constexpr std::array<Rgb, 11> kColors{{
      {255, 64, 64}, {48, 220, 80}, {64, 144, 255}, {255, 220, 32}, {230, 96, 255}, {32, 230, 230},
      {255, 150, 32}, {170, 255, 96}, {255, 150, 190}, {160, 140, 255}, {200, 170, 120}}};
  // clang-format on
  const double index = std::fmod(std::abs(number), kColors.size());
  return kColors[std::isfinite(index) ? static_cast<size_t>(index) : 0];
}

bool has_instances(const Type& mask) { return mask.rank() == 3 && mask.layout != Layout::HWC; }

/// Where a coordinate is shown. One that is far outside, or not a number, stays just outside.
int shown_at(double coordinate, const Picture& picture) {
  constexpr double kMargin = 8;
  const double at =
      coordinate * kPictureSide / std::max(picture.original.height, picture.original.width);
  return std::lround(std::fmin(std::fmax(at, -kMargin), kPictureSide + kMargin));
}

void draw_boxes(const Annotation& boxes, Picture& picture) {
  constexpr int kStroke = 2;
  const bool labelled = boxes.labels && boxes.labels->type.rank() == 1;
  Raster& raster = picture.raster;
  for (int row = 0; row < boxes.data.type.shape[0]; ++row) {
    std::array<int, 2> low{}, high{};  // x, then y
    for (int axis = 0; axis < 2; ++axis) {
      const double a = element(boxes.data, row * 4 + axis),
                   b = element(boxes.data, row * 4 + axis + 2);
      const double start = boxes.format == "cxcywh" ? a - b / 2 : a;
      low.at(axis) = shown_at(start, picture);
      high.at(axis) = shown_at(boxes.format == "xyxy" ? b : start + b, picture);
    }
    const auto [left, top] = low;
    const int width = high[0] - left, height = high[1] - top;
    if (width <= 0 && height <= 0) continue;
    const double label = labelled ? element(*boxes.labels, row) : row;
    const Rgb color = color_of(label);
    for (const int y : {top, top + height - kStroke}) raster.fill(y, left, kStroke, width, color);
    for (const int x : {left, left + width - kStroke}) raster.fill(top, x, height, kStroke, color);
    if (!labelled) continue;
    const std::string text = format_float(label);
    const int y = std::max(top - kLineHeight + kStroke, 0), x = std::max(left, 0);
    raster.fill(y, x, kLineHeight - kStroke, text_width(text) + 3, color);
    raster.write(y + 1, x + 2, text, kBlack);
  }
}

void draw_keypoints(const HostTensor& points, Picture& picture) {
  const Shape& shape = points.type.shape;
  const int columns = shape.back(), of_instance = shape.size() > 2 ? shape[shape.size() - 2] : 1;
  for (int64_t i = 0; i < element_count(points); i += columns) {
    if (columns > 2 && element(points, i + 2) == 0) continue;
    const int x = shown_at(element(points, i), picture),
              y = shown_at(element(points, i + 1), picture);
    const int64_t instance = i / columns / of_instance;
    picture.raster.fill(y - 3, x - 3, 6, 6, kBlack);
    picture.raster.fill(y - 2, x - 2, 4, 4, color_of(instance));
  }
}

void draw_mask(const HostTensor& mask, Picture& picture) {
  const Extent size = mask_extent(mask.type);
  Raster& raster = picture.raster;
  const int channels = mask.type.layout == Layout::HWC ? mask.type.shape[2] : 1;
  // The class, or 1 + the last instance, that is at a shown pixel.
  const auto region = [&](int y, int x) -> double {
    const int64_t row = (std::min(y, raster.height - 1) + 0.5) * size.height / raster.height;
    const int64_t column = (std::min(x, raster.width - 1) + 0.5) * size.width / raster.width;
    const int64_t offset = row * size.width + column;
    if (!has_instances(mask.type)) return element(mask, offset * channels);
    int64_t last = mask.type.shape[0];
    while (last > 0 && element(mask, (last - 1) * size.height * size.width + offset) == 0) --last;
    return last;
  };
  for (int y = 0; y < raster.height; ++y) {
    for (int x = 0; x < raster.width; ++x) {
      const double here = region(y, x);
      const double edge = std::max({here, region(y + 1, x), region(y, x + 1)});
      if (region(y + 1, x) != here || region(y, x + 1) != here) {
        raster.at(y, x) = color_of(edge - 1);
      } else if (here != 0) {
        for (int c = 0; c < 3; ++c)
          raster.at(y, x)[c] = (3 * raster.at(y, x)[c] + 2 * color_of(here - 1)[c]) / 5;
      }
    }
  }
}

}  // namespace

std::string Annotation::summary() const {
  return std::format("{} {}{}", role, describe(Type{data.type.dtype, data.type.shape}),
                     format.empty() ? "" : " (" + format + ")");
}

Extent mask_extent(const Type& type) {
  const int first = has_instances(type);
  return {type.shape[first], type.shape[first + 1]};
}

void draw(const Annotation& annotation, Picture& picture) {
  if (element_count(annotation.data) == 0) return;
  if (annotation.role == Role::kBoxes) draw_boxes(annotation, picture);
  if (annotation.role == Role::kKeypoints) draw_keypoints(annotation.data, picture);
  if (annotation.role == Role::kMask) draw_mask(annotation.data, picture);
}

}  // namespace ab::preview
