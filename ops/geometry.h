#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "frontend/registry.h"
#include "ops/image.h"

// Geometric ops. `inputs` is an image, a mask, boxes or keypoints, or any list or record of them.
// An op draws once and moves them all alike; scalars and vectors among them pass through. A `size`
// is {height, width}, or one number for both unless it says otherwise.
namespace ab {

/// Warps take the first two only.
enum class Interpolation : uint8_t { Nearest, Bilinear, NearestExact, Bicubic, Lanczos };
enum class PaddingMode : uint8_t { Constant, Edge, Reflect, Symmetric };

/// What stands where a result has no source pixel. Instance masks beside boxes get 0.
struct Fill {
  Fill() = default;
  /// One number is for images and semantic masks alike; one for each channel is for images.
  Fill(Values numbers) : image(std::move(numbers)) {
    if (image.size() == 1) mask = image[0];
  }
  Fill(std::initializer_list<Value> numbers) : Fill(Values(numbers)) {}

  Values image;               ///< 0 if empty
  std::optional<Value> mask;  ///< a semantic mask cannot be padded without it
};

// crop.cpp: ops that move whole pixels.

Transformed crop(const Object& inputs, const Value& top, const Value& left, const Value& height,
                 const Value& width, const Fill& fill = {});
Transformed center_crop(const Object& inputs, const Values& output_size, const Fill& fill = {});
/// The corners from the top left, row by row, and the middle.
List five_crop(const Object& inputs, const Values& size);
List ten_crop(const Object& inputs, const Values& size, bool flip_vertically = false,
              const Object& flip_pairs = {});
/// `padding` is one number, {left and right, top and bottom} or {left, top, right, bottom}.
Transformed pad(const Object& inputs, const Values& padding, const Fill& fill = {},
                PaddingMode mode = PaddingMode::Constant);

struct RandomCropOptions {
  Values padding = {};
  bool pad_if_needed = false;
  Fill fill = {};
  PaddingMode padding_mode = PaddingMode::Constant;
  std::string key = {};
};
Transformed random_crop(const Object& inputs, const Values& size,
                        const RandomCropOptions& options = {});
Transformed random_zoom_out(const Object& inputs, const Fill& fill = {},
                            const Values& side_range = {1.0, 4.0}, const Value& p = 0.5,
                            std::string_view key = {});

// `flip_pairs` has the indices of the left and right joints to swap, for Keypoints that have no
// flip pairs of their own.
Transformed horizontal_flip(const Object& inputs, const Object& flip_pairs = {});
Transformed vertical_flip(const Object& inputs, const Object& flip_pairs = {});
Transformed random_horizontal_flip(const Object& inputs, const Value& p = 0.5,
                                   std::string_view key = {}, const Object& flip_pairs = {});
Transformed random_vertical_flip(const Object& inputs, const Value& p = 0.5,
                                 std::string_view key = {}, const Object& flip_pairs = {});

void register_crops(Registry& registry);

// resize.cpp

struct Resampling {
  Interpolation interpolation = Interpolation::Bilinear;
  bool antialias = true;
};

struct ResizeOptions {
  Interpolation interpolation = Interpolation::Bilinear;
  std::optional<Value> max_size = {};  ///< of the longer side, unless `size` gives both
  bool antialias = true;
};
/// One number is the size of the shorter side. With none, the longer side becomes `max_size`.
Transformed resize(const Object& inputs, const Values& size, const ResizeOptions& options = {});
Transformed resized_crop(const Object& inputs, const Value& top, const Value& left,
                         const Value& height, const Value& width, const Values& size,
                         const Resampling& resampling = {});

struct ResizedCropOptions {
  Values scale = {0.08, 1.0};        ///< range of the crop's share of the area
  Values ratio = {0.75, 4.0 / 3.0};  ///< range of its width over its height
  Interpolation interpolation = Interpolation::Bilinear;
  bool antialias = true;
  std::string key = {};
};
Transformed random_resized_crop(const Object& inputs, const Values& size,
                                const ResizedCropOptions& options = {});
/// `target_size` is {width, height}, as torchvision reads it.
Transformed scale_jitter(const Object& inputs, const Values& target_size,
                         const Values& scale_range = {0.1, 2.0}, const Resampling& resampling = {},
                         std::string_view key = {});
Transformed random_shortest_size(const Object& inputs, const Values& min_size,
                                 const ResizeOptions& options = {}, std::string_view key = {});
Transformed random_resize(const Object& inputs, const Value& min_size, const Value& max_size,
                          const Resampling& resampling = {}, std::string_view key = {});
/// Resizes to the largest size of the same shape that fits `size`, and pads evenly to that.
Transformed letterbox(const Object& inputs, const Values& size, const Fill& fill = {},
                      const Resampling& resampling = {});

void register_resizes(Registry& registry);

// affine.cpp. Angles are in degrees, and points are {x, y} in pixels.

struct RotateOptions {
  Interpolation interpolation = Interpolation::Nearest;
  bool expand = false;  ///< whether the result grows to hold the whole image
  Values center = {};   ///< the middle if empty
  Fill fill = {};
};
/// Counter-clockwise.
Transformed rotate(const Object& inputs, const Value& angle, const RotateOptions& options = {});
/// `degrees` is {low, high}, or one number for as much either way.
Transformed random_rotation(const Object& inputs, const Values& degrees,
                            const RotateOptions& options = {}, std::string_view key = {});

struct AffineOptions {
  Interpolation interpolation = Interpolation::Nearest;
  Fill fill = {};
  Values center = {};  ///< the middle if empty
};
/// `angle` is clockwise. `shear` is {x, y}, or one number for x.
Transformed affine(const Object& inputs, const Value& angle, const Values& translate,
                   const Value& scale, const Values& shear, const AffineOptions& options = {});

/// An empty one is not drawn.
struct AffineRanges {
  Values degrees = {0.0};
  Values translate = {};  ///< the most along {x, y}, as shares of the image
  Values scale = {};
  Values shear = {};  ///< as `degrees` for x, or {x low, x high, y low, y high}
};
Transformed random_affine(const Object& inputs, const AffineRanges& ranges,
                          const AffineOptions& options = {}, std::string_view key = {});

void register_affine_warps(Registry& registry);

// distort.cpp

struct WarpOptions {
  Interpolation interpolation = Interpolation::Bilinear;
  Fill fill = {};
};
/// Takes four points to four others. Each list is {x0, y0, x1, y1, ...}.
Transformed perspective(const Object& inputs, const Values& startpoints, const Values& endpoints,
                        const WarpOptions& options = {});
Transformed random_perspective(const Object& inputs, const Value& distortion_scale = 0.5,
                               const Value& p = 0.5, const WarpOptions& options = {},
                               std::string_view key = {});
/// `displacement` is [height, width, 2], with or without a leading 1: where each pixel comes from,
/// as {x, y} offsets in halves of the image's extents.
Transformed elastic(const Object& inputs, const Value& displacement,
                    const WarpOptions& options = {});
/// `elastic` by blurred noise. `alpha` and `sigma` are one number, or one for x and one for y.
Transformed elastic_transform(const Object& inputs, const Values& alpha = {50.0},
                              const Values& sigma = {5.0}, const WarpOptions& options = {},
                              std::string_view key = {});

void register_distortions(Registry& registry);

}  // namespace ab
