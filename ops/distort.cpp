#include <cmath>

#include "frontend/control.h"
#include "frontend/tensor.h"
#include "ops/filters.h"
#include "ops/geometry.h"
#include "ops/random.h"
#include "ops/warp.h"

namespace ab {
namespace {

using unchecked::load;

/// A 3 by 3 matrix, row by row, that acts on (x, y, 1). Its scale does not matter.
struct Homography {
  Values m;

  Point operator()(const Point& p) const {
    const auto row = [&](size_t i) { return fma(m[i], p.x, fma(m[i + 1], p.y, m[i + 2])); };
    const Value depth = 1 / row(6);
    return {row(0) * depth, row(3) * depth};
  }

  Homography operator*(const Homography& first) const {
    Homography product;
    for (size_t i = 0; i < 9; ++i) {
      const size_t row = i / 3 * 3, column = i % 3;
      product.m.push_back(
          fma(m[row], first.m[column],
              fma(m[row + 1], first.m[column + 3], m[row + 2] * first.m[column + 6])));
    }
    return product;
  }

  /// The adjugate.
  Homography inverse() const {
    Homography result;
    for (size_t i = 0; i < 9; ++i) {
      const auto at = [&](size_t row, size_t column) {
        return m[(i % 3 + row) % 3 * 3 + (i / 3 + column) % 3];
      };
      result.m.push_back(at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1));
    }
    return result;
  }

  Value is_invertible() const {
    const Value determinant = (*this * inverse()).m[0];
    return (determinant != 0) & (abs(determinant) < INFINITY);
  }
};

/// Four points as {x0, y0, x1, y1, ...}.
class Quadrilateral {
 public:
  explicit Quadrilateral(const Values& numbers) {
    for (size_t i = 0; i < 8; i += 2)
      points_.push_back({cast(numbers[i], DType::F32), cast(numbers[i + 1], DType::F32)});
  }

  /// Whether no three of them are on a line.
  Value is_proper() const {
    Value proper = true;
    for (size_t i = 0; i < 4; ++i) proper = proper & (abs(area(i, i + 1, i + 2)) > 0);
    return proper;
  }

  /// Takes (1, 0, 0), (0, 1, 0), (0, 0, 1) and (1, 1, 1) to them.
  Homography from_basis() const {
    Homography result{Values(9, 0.0)};
    for (size_t i = 0; i < 3; ++i) {
      const Value weight = area(3, (i + 1) % 3, (i + 2) % 3) / area(0, 1, 2);
      result.m[i] = points_[i].x * weight;
      result.m[i + 3] = points_[i].y * weight;
      result.m[i + 6] = weight;
    }
    return result;
  }

 private:
  /// Twice that of a triangle, with the sign of its orientation.
  Value area(size_t i, size_t j, size_t k) const {
    const Point &a = points_[i % 4], &b = points_[j % 4], &c = points_[k % 4];
    return (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x);
  }

  std::vector<Point> points_;
};

/// `map` takes a point of the result to its source.
Transformed project(const Scene& scene, const Homography& map, const WarpOptions& options) {
  const auto source = [&](const Value& y, const Value& x) {
    const Point from = map({x + 0.5, y + 0.5});
    return Point{from.x - 0.5, from.y - 0.5};
  };
  Mapping mapping = warp(scene, scene.size, source, options);
  mapping.corner = map.inverse();
  return scene.apply(mapping);
}

Homography between(const Quadrilateral& start, const Quadrilateral& end) {
  const Homography onto_start = start.from_basis();
  return onto_start * end.from_basis().inverse();
}

Transformed perspective_by_coefficients(const Object& inputs, const Values& coefficients,
                                        const WarpOptions& options) {
  if (coefficients.size() != 8) refuse("'coefficients' of perspective takes eight numbers");
  Homography map;
  for (const Value& coefficient : coefficients) map.m.push_back(cast(coefficient, DType::F32));
  map.m.emplace_back(1.0);
  require(map.is_invertible(), "'coefficients' of perspective must be finite and invertible");
  return project({inputs, "perspective"}, map, options);
}

/// `offset` gives {x, y} in pixels for a pixel of the result.
Transformed displace(const Scene& scene, const SourceFn& offset, const WarpOptions& options) {
  const auto source = [&](const Value& y, const Value& x) {
    const Point by = offset(y, x);
    return Point{x + by.x, y + by.y};
  };
  Mapping mapping = warp(scene, scene.size, source, options);
  // As in torchvision, a point snaps to a pixel and goes against the offset there.
  mapping.keypoint = [&](const Point& p) {
    const SourcePixel at = scene.pixel_at(to_index(p.y), to_index(p.x));
    const Point by = offset(at.y, at.x);
    return Point{at.x - by.x, at.y - by.y};
  };
  mapping.corner = [&](const Point& p) { return mapping.keypoint({-floor(-p.x), -floor(-p.y)}); };
  return scene.apply(mapping);
}

/// From a list of four [x, y], or a tensor of that shape.
Values points_of(const Argument& argument) {
  Values numbers;
  if (const Value* tensor = argument.object.get<Value>(); tensor && tensor->rank() == 2) {
    require((extent(*tensor, 0) == 4) & (extent(*tensor, 1) == 2),
            argument.what + " must be four points [x, y]");
    for (int i = 0; i < 8; ++i) numbers.push_back(load(*tensor, {i / 2, i % 2}));
    return numbers;
  }
  for (const Object& point : argument.object.list(argument.what)) {
    const Values own = point.scalars("each point of " + argument.what);
    if (own.size() != 2) point.mismatch("each point of " + argument.what, "[x, y]");
    numbers.append_range(own);
  }
  return numbers;
}

}  // namespace

Transformed perspective(const Object& inputs, const Values& startpoints, const Values& endpoints,
                        const WarpOptions& options) {
  if (startpoints.size() != 8 || endpoints.size() != 8)
    refuse("perspective takes four 'startpoints' and four 'endpoints'");
  const Scene scene(inputs, "perspective");
  const Quadrilateral start(startpoints), end(endpoints);
  require(start.is_proper() & end.is_proper(),
          "three of the 'startpoints' or 'endpoints' of perspective are on one line");
  return project(scene, between(start, end), options);
}

Transformed random_perspective(const Object& inputs, const Value& distortion_scale, const Value& p,
                               const WarpOptions& options, std::string_view key) {
  const Call call("random_perspective", key);
  const Scene scene(inputs, "random_perspective");
  require((distortion_scale >= 0) & (distortion_scale <= 1),
          "'distortion_scale' of random_perspective must be from 0 to 1");
  Values corners, moved;
  for (const bool at_end : {false, false, true, false, true, true, false, true}) {
    const Value& extent = corners.size() % 2 == 0 ? scene.size.width : scene.size.height;
    const Value inset = randint(0, to_index(distortion_scale * (extent >> 1)) + 1);
    corners.push_back(at_end ? extent - 1 : 0);
    moved.push_back(at_end ? extent - 1 - inset : inset);
  }
  const Quadrilateral start(corners), end(moved);
  return scene.change_if(coin(p) & start.is_proper() & end.is_proper(), [&] {
    return project(scene, between(start, end), {options.interpolation, or_zero(options.fill)});
  });
}

Transformed elastic(const Object& inputs, const Value& displacement, const WarpOptions& options) {
  const Scene scene(inputs, "elastic");
  const std::string rule = "'displacement' of elastic must be [height, width, 2], as the image is";
  const bool batched = displacement.rank() == 4;
  if (displacement.rank() != 3 && !batched) refuse(rule + ", not " + describe(displacement.type()));
  require((extent(displacement, -3) == scene.size.height) &
              (extent(displacement, -2) == scene.size.width) & (extent(displacement, -1) == 2) &
              (batched ? extent(displacement, 0) == 1 : true),
          rule);
  const auto offset = [&](const Value& y, const Value& x) {
    const auto along = [&](int axis, const Value& extent) {
      return load(displacement, batched ? Values{0, y, x, axis} : Values{y, x, axis}) *
             (extent * 0.5);
    };
    return Point{along(0, scene.size.width), along(1, scene.size.height)};
  };
  return displace(scene, offset, options);
}

Transformed elastic_transform(const Object& inputs, const Values& alpha, const Values& sigma,
                              const WarpOptions& options, std::string_view key) {
  const Call call("elastic_transform", key);
  const Scene scene(inputs, "elastic_transform");
  const auto per_axis = [&](std::string_view parameter, const Values& numbers) {
    return scene.pair(parameter, numbers.size() == 1 ? Values(2, numbers[0]) : numbers);
  };
  const Pair strengths = per_axis("alpha", alpha), spreads = per_axis("sigma", sigma);
  const auto smooth_noise = [&](const Value& spread) {
    const Value noise = generate(
        {scene.size.height, scene.size.width, 1}, [](const Values&) { return uniform(-1, 1); },
        Layout::HWC);
    const auto blurred = [&] {
      return gaussian_blur(noise, {to_index(8 * spread + 1) | 1}, {spreads[0], spreads[1]});
    };
    return if_(spread > 0, {blurred, here()}, {[&] { return noise; }, here()}, here()).value();
  };
  const Pair fields{smooth_noise(spreads[0]), smooth_noise(spreads[1])};
  const auto offset = [&](const Value& y, const Value& x) {
    return Point{load(fields[0], {y, x, 0}) * (strengths[0] * 0.5),
                 load(fields[1], {y, x, 0}) * (strengths[1] * 0.5)};
  };
  return displace(scene, offset, {options.interpolation, or_zero(options.fill)});
}

void register_distortions(Registry& registry) {
  const Parameter image{"image"}, bilinear{"interpolation", "bilinear"}, fill{"fill", Object()};
  const Parameter key{"key", Object()};
  const auto sampling = [](const Arguments& a, size_t first) {
    return WarpOptions{interpolation_of(a[first]), fill_of(a[first + 1])};
  };
  registry.add({"perspective",
                {image,
                 {"startpoints", Object()},
                 {"endpoints", Object()},
                 bilinear,
                 fill,
                 {"coefficients", Object()}},
                "Takes four points [x, y] to four others, or warps by eight coefficients.",
                [=](const Arguments& a) {
                  if (a[5].object.is_none())
                    return perspective(a[0].object, points_of(a[1]), points_of(a[2]),
                                       sampling(a, 3));
                  if (!a[1].object.is_none() || !a[2].object.is_none())
                    refuse("perspective takes points or 'coefficients', not both");
                  return perspective_by_coefficients(a[0].object, a[5].scalars(), sampling(a, 3));
                }});
  registry.add({"random_perspective",
                {image, {"distortion_scale", 0.5}, {"p", 0.5}, bilinear, fill, key},
                "With probability p, moves each corner inwards at random.",
                [=](const Arguments& a) {
                  return random_perspective(a[0].object, a[1].scalar(), a[2].scalar(),
                                            sampling(a, 3), a[5].text());
                }});
  registry.add(
      {"elastic",
       {image, {"displacement"}, bilinear, fill},
       "Takes each pixel from an offset [x, y], given in halves of the width and height.",
       [=](const Arguments& a) { return elastic(a[0].object, a[1].value(), sampling(a, 2)); }});
  registry.add({"elastic_transform",
                {image, {"alpha", 50.0}, {"sigma", 5.0}, bilinear, fill, key},
                "Displaces pixels by noise of strength alpha, blurred by sigma.",
                [=](const Arguments& a) {
                  return elastic_transform(a[0].object, a[1].scalars(), a[2].scalars(),
                                           sampling(a, 3), a[5].text());
                }});
}

}  // namespace ab
