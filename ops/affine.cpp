#include <cmath>
#include <format>

#include "frontend/control.h"
#include "ops/geometry.h"
#include "ops/math.h"
#include "ops/random.h"
#include "ops/warp.h"

namespace ab {
namespace {

using Row = std::array<Value, 3>;

Value dot(const Row& row, const Point& p) { return fma(row[0], p.x, fma(row[1], p.y, row[2])); }

/// Maps a position in the result to one in the source, both from the middle of their image.
struct Affine {
  Row x, y;

  Point operator()(const Point& p) const { return {dot(x, p), dot(y, p)}; }

  /// The same turn and stretch, shifted so that it takes `from` to `to`.
  Affine taking(const Point& from, const Point& to) const {
    const Point moved = (*this)(from);
    return {{x[0], x[1], to.x - moved.x}, {y[0], y[1], to.y - moved.y}};
  }

  Affine inverse() const {
    const Value d = x[0] * y[1] - x[1] * y[0];
    return Affine{{y[1] / d, -x[1] / d, 0.0}, {-y[0] / d, x[0] / d, 0.0}}.taking({x[2], y[2]},
                                                                                 {0, 0});
  }
};

/// `center`, from the middle of the image.
Point pivot_of(const Scene& scene, const Values& center) {
  if (center.empty()) return {0.0, 0.0};
  const auto [x, y] = scene.pair("center", center);
  return {x - scene.size.width * 0.5, y - scene.size.height * 0.5};
}

/// Points are placed on a canvas of extents `frame`.
Transformed warp_by(const Scene& scene, const Affine& map, const Size& size, const Size& frame,
                    const WarpOptions& options) {
  const Size& old = scene.size;
  const Value magnitude = abs(map({1, 1}).x) + abs(map({1, 1}).y);
  require(magnitude < INFINITY, "the arguments of " + scene.op + " must be finite");
  const auto source = [&](const Value& y, const Value& x) {
    const Point from = map({x - (size.width - 1) * 0.5, y - (size.height - 1) * 0.5});
    return Point{from.x + (old.width - 1) * 0.5, from.y + (old.height - 1) * 0.5};
  };
  Mapping mapping = warp(scene, size, source, options);
  mapping.corner = [&](const Point& p) {
    const Point to = map.inverse()({p.x - old.width * 0.5, p.y - old.height * 0.5});
    return Point{to.x + frame.width * 0.5, to.y + frame.height * 0.5};
  };
  return scene.apply(mapping);
}

/// How far the mapped corners of the image span along one axis.
Value span(const Size& size, const Row& row) {
  return abs(row[0]) * size.width + abs(row[1]) * size.height;
}

/// The same in whole pixels.
Value expanded_extent(const Size& size, const Row& row, const Value& extent) {
  constexpr double kSlack = 1e-4;  // keeps a rounding error from adding a pixel
  const Value reach = span(size, row) * 0.5, middle = row[2] + extent * 0.5;
  return to_index(-floor(kSlack - middle - reach) - floor(middle - reach + kSlack));
}

Transformed rotate_scene(const Scene& scene, const Value& angle, const RotateOptions& options) {
  const auto [s, c] = sin_cos_degrees(angle);
  const Point pivot = pivot_of(scene, options.center);
  Affine map{{c, -s, 0.0}, {s, c, 0.0}};
  if (!options.center.empty()) map = map.taking(pivot, pivot);
  const Size& old = scene.size;
  const WarpOptions sampling{options.interpolation, options.fill};
  if (!options.expand) return warp_by(scene, map, old, old, sampling);
  const Value quarter_turn = (c == 0) & options.center.empty();
  const Size size{where(quarter_turn, old.width, expanded_extent(old, map.y, old.height)),
                  where(quarter_turn, old.height, expanded_extent(old, map.x, old.width))};
  // As in torchvision, points are placed on the canvas before it is rounded up to whole pixels.
  const Size frame = options.center.empty() ? Size{span(old, map.y), span(old, map.x)} : size;
  return warp_by(scene, map, size, frame, sampling);
}

Transformed affine_scene(const Scene& scene, const Value& angle, const Point& shift,
                         const Value& scale, const Point& shear, const AffineOptions& options) {
  require(scale > 0, "'scale' of " + scene.op + " must be positive");
  const SinCos turn = sin_cos_degrees(angle), less_shear = sin_cos_degrees(angle - shear.y);
  const SinCos along_x = sin_cos_degrees(shear.x), along_y = sin_cos_degrees(shear.y);
  const Value slope = along_x.sin / along_x.cos;
  const Value a = less_shear.cos / along_y.cos, c = less_shear.sin / along_y.cos;
  const Value b = fma(a, slope, turn.sin), d = fma(-c, slope, turn.cos);
  const Point pivot = pivot_of(scene, options.center);
  const Affine map = Affine{{d / scale, b / scale, 0.0}, {-c / scale, a / scale, 0.0}}.taking(
      {pivot.x + shift.x, pivot.y + shift.y}, pivot);
  return warp_by(scene, map, scene.size, scene.size, {options.interpolation, options.fill});
}

/// From {low, high}, or from one number for as much either way.
Value draw_angle(const Scene& scene, std::string_view parameter, const Values& degrees) {
  const auto [low, high] =
      scene.pair(parameter, degrees.size() == 1 ? Values{-degrees[0], degrees[0]} : degrees);
  require(low <= high, std::format("'{}' of {} must be a range from low to high, or one number "
                                   "that is not negative",
                                   parameter, scene.op));
  return uniform(low, high);
}

}  // namespace

Transformed rotate(const Object& inputs, const Value& angle, const RotateOptions& options) {
  return rotate_scene({inputs, "rotate"}, angle, options);
}

Transformed random_rotation(const Object& inputs, const Values& degrees,
                            const RotateOptions& options, std::string_view key) {
  const Call call("random_rotation", key);
  const Scene scene(inputs, "random_rotation");
  return rotate_scene(
      scene, draw_angle(scene, "degrees", degrees),
      {options.interpolation, options.expand, options.center, or_zero(options.fill)});
}

Transformed affine(const Object& inputs, const Value& angle, const Values& translate,
                   const Value& scale, const Values& shear, const AffineOptions& options) {
  const Scene scene(inputs, "affine");
  const auto [x, y] = scene.pair("translate", translate);
  const Pair shears = scene.pair("shear", shear.size() == 1 ? Values{shear[0], 0.0} : shear);
  return affine_scene(scene, angle, {x, y}, scale, {shears[0], shears[1]}, options);
}

Transformed random_affine(const Object& inputs, const AffineRanges& ranges,
                          const AffineOptions& options, std::string_view key) {
  const Call call("random_affine", key);
  const Scene scene(inputs, "random_affine");
  const Value angle = draw_angle(scene, "degrees", ranges.degrees);
  Point shift{0.0, 0.0}, shear{0.0, 0.0};
  Value scale = 1.0;
  if (!ranges.translate.empty()) {
    const auto draw = [](const Value& share, const Value& extent) {
      require((share >= 0) & (share <= 1), "'translate' of random_affine must be from 0 to 1");
      return round(uniform(-share * extent, share * extent));
    };
    const Pair shares = scene.pair("translate", ranges.translate);
    shift = {draw(shares[0], scene.size.width), draw(shares[1], scene.size.height)};
  }
  if (!ranges.scale.empty()) {
    const auto [low, high] = scene.range("scale", ranges.scale, 0);
    scale = uniform(low, high);
  }
  if (const Values& ends = ranges.shear; ends.size() == 4) {
    shear = {draw_angle(scene, "shear", {ends[0], ends[1]}),
             draw_angle(scene, "shear", {ends[2], ends[3]})};
  } else if (!ends.empty()) {
    shear.x = draw_angle(scene, "shear", ends);
  }
  return affine_scene(scene, angle, shift, scale, shear,
                      {options.interpolation, or_zero(options.fill), options.center});
}

void register_affine_warps(Registry& registry) {
  const Parameter image{"image"}, nearest{"interpolation", "nearest"}, expand{"expand", false};
  const Parameter center{"center", Object()}, fill{"fill", Object()}, key{"key", Object()};
  const auto turning = [](const Arguments& a) {
    return RotateOptions{interpolation_of(a[2]), a[3].flag(), a[4].scalars(), fill_of(a[5])};
  };
  const auto sampling = [](const Arguments& a) {
    return AffineOptions{interpolation_of(a[5]), fill_of(a[6]), a[7].scalars()};
  };
  registry.add(
      {"rotate",
       {image, {"angle"}, nearest, expand, center, fill},
       "Rotates counter-clockwise, by degrees.",
       [=](const Arguments& a) { return rotate(a[0].object, a[1].scalar(), turning(a)); }});
  registry.add({"random_rotation",
                {image, {"degrees"}, nearest, expand, center, fill, key},
                "Rotates by an angle from [low, high], or by up to one number either way.",
                [=](const Arguments& a) {
                  return random_rotation(a[0].object, a[1].scalars(), turning(a), a[6].text());
                }});
  registry.add(
      {"affine",
       {image, {"angle"}, {"translate"}, {"scale"}, {"shear"}, nearest, fill, center},
       "Shears, scales and rotates clockwise about the center, then moves by [x, y] pixels.",
       [=](const Arguments& a) {
         // In torchvision a list of one number shears both ways, and a number along x.
         Values shear = a[4].scalars();
         if (a[4].object.get<List>() && shear.size() == 1) shear.push_back(shear[0]);
         return affine(a[0].object, a[1].scalar(), a[2].scalars(), a[3].scalar(), shear,
                       sampling(a));
       }});
  registry.add({"random_affine",
                {image,
                 {"degrees"},
                 {"translate", Object()},
                 {"scale", Object()},
                 {"shear", Object()},
                 nearest,
                 fill,
                 center,
                 key},
                "An affine warp with parameters from these ranges; translate is in shares of the "
                "width and height.",
                [=](const Arguments& a) {
                  return random_affine(
                      a[0].object, {a[1].scalars(), a[2].scalars(), a[3].scalars(), a[4].scalars()},
                      sampling(a), a[8].text());
                }});
}

}  // namespace ab
