#include "ops/mapping.h"

#include <algorithm>
#include <array>
#include <format>

#include "frontend/compound.h"
#include "frontend/tensor.h"
#include "frontend/tracer.h"
#include "ops/box.h"

namespace ab {
namespace {

using unchecked::load;

/// The canvas of boxes or keypoints, or the extents of a mask.
Size size_of(const Role& role) {
  if (role.name != Role::kMask) return {role.canvas[0], role.canvas[1]};
  const int first = is_instance_mask(role) ? 1 : 0;
  return {extent(role.data, first), extent(role.data, first + 1)};
}

/// Throws CompileError for a leaf that may well be meant to move, but would not.
void refuse_unmarked(const Object& leaf, const std::string& op) {
  if (leaf.get(Compound::Kind::Union) || leaf.get(Compound::Kind::Part))
    refuse(std::format("{} cannot look into {}", op, leaf.describe()));
  if (!leaf.get<Value>() || leaf.value().rank() < 2 || is_image(leaf)) return;
  refuse(std::format("{} does not know how to move {}\n  help: mark it as Mask, Boxes or Keypoints",
                     op, leaf.describe()));
}

/// That of the first image, else of the first semantic mask, else of the first canvas or instances.
Size find_size(const Object& inputs, const std::string& op) {
  const List all = leaves(inputs);
  const auto image = std::ranges::find_if(all, is_image);
  if (image != all.end() || inputs.get<Value>()) {
    const Image first((image == all.end() ? inputs : *image).value(), op);
    return {first.height, first.width};
  }
  std::optional<Size> found;
  for (const Object& leaf : all) {
    const std::optional<Role> role = Role::of(leaf);
    if (!role) continue;
    const Size own = size_of(*role);
    if (role->name == Role::kMask && !is_instance_mask(*role)) return own;
    if (!found || found->height.known_integer() == -1) found = own;
  }
  if (!found)
    inputs.mismatch("'image' of " + op, "an image, Mask, Boxes or Keypoints, or a list of them");
  require(found->height >= 0,
          op + " needs the size of the image: pass the image too, or give 'canvas_size'");
  return *found;
}

Value same(const Size& a, const Size& b) { return (a.height == b.height) & (a.width == b.width); }

/// Whether a mask of three axes beside this leaf must be one of instances. Elsewhere it may be a
/// semantic mask as torchvision holds one, [1, height, width].
bool implies_instances(const Object& leaf) {
  const std::optional<Role> role = Role::of(leaf);
  return role && role->name != Role::kKeypoints && !is_instance_mask(*role);
}

Value move_image(const Image& image, const Mapping& mapping) {
  if (mapping.interpolate) return mapping.interpolate(image);
  const Values& fill = mapping.fill.image;
  const Value background = image.per_channel(fill.empty() ? Values{0} : fill, "fill");
  const auto pixel = [&](const Value& y, const Value& x, const Value& c) {
    const SourcePixel from = mapping.source(y, x);
    if (from.inside.known_integer() == 1) return image(from.y, from.x, c);
    return where(from.inside, image(from.y, from.x, c),
                 to_pixel(load(background, {c}), image.value.dtype()));
  };
  return image.generate(mapping.size.height, mapping.size.width, pixel);
}

/// The upright box around the moved corners. One that is inside out stays empty.
Box move_box(const Box& box, const Mapping& mapping) {
  const Point first = mapping.corner({box.left, box.top});
  Box around{first.x, first.y, first.x, first.y};
  for (const Point& corner :
       {Point{box.right, box.top}, Point{box.right, box.bottom}, Point{box.left, box.bottom}}) {
    const auto [x, y] = mapping.corner(corner);
    around = {minimum(around.left, x), minimum(around.top, y), maximum(around.right, x),
              maximum(around.bottom, y)};
  }
  around.right = where((box.width() < 0) | (box.height() < 0), around.left, around.right);
  return around.clamped(mapping.size);
}

/// For each of `count` positions from `first` on, the one among `extent` that mirroring gives.
Value mirrored_positions(const Value& first, const Value& count, const Value& extent,
                         bool repeats_edge) {
  const Value period = repeats_edge ? extent * 2 : maximum(extent * 2 - 2, 1);
  return generate({count}, [&](const Values& i) {
    const Value phase = (first + i[0]) % period;
    return minimum(phase, period - phase - int{repeats_edge});
  });
}

}  // namespace

Scene::Scene(Object given, std::string name)
    : inputs(std::move(given)), op(std::move(name)), size(find_size(inputs, op)) {}

void Scene::require_pixels() const {
  require((size.height > 0) & (size.width > 0), op + " of an empty image");
}

void Scene::require_same_size(const Role& role) const {
  const Size own = size_of(role);
  const Value exempt = is_instance_mask(role) ? extent(role.data, 0) == 0 : own.height < 0;
  require(exempt | same(own, size),
          std::format("{} is given {} of another size than the image", op,
                      role.name == Role::kMask ? "a mask" : role.name + " with a canvas"));
}

SourcePixel Scene::pixel_at(const Value& y, const Value& x) const {
  const Value row = clip(y, 0, size.height - 1), column = clip(x, 0, size.width - 1);
  return {row, column, (row == y) & (column == x)};
}

Value Scene::move_mask(const Role& mask, const Mapping& mapping) const {
  const bool instances = is_instance_mask(mask);
  if (!instances && !mapping.fill.mask) {
    require(!mapping.pads, op + " pads a semantic mask, so it needs the class to pad with, as in "
                                "fill={'image': 0, 'mask': 255}");
  }
  const bool ignores_fill = mapping.pads.known_integer() == 0 ||
                            (instances && std::ranges::any_of(leaves(inputs), implies_instances));
  const Value background = ignores_fill ? Value(0) : mapping.fill.mask.value_or(0);
  const size_t rows = instances ? 1 : 0;
  Values sizes = extents(mask.data);
  sizes[rows] = mapping.size.height;
  sizes[rows + 1] = mapping.size.width;
  const auto element = [&](Values i) {
    const SourcePixel from = mapping.source(i[rows], i[rows + 1]);
    i[rows] = from.y;
    i[rows + 1] = from.x;
    return where(from.inside, load(mask.data, i), convert(background, mask.data.dtype()));
  };
  return generate(sizes, element, mask.data.type().layout);
}

Object Scene::move(const Object& leaf, const Mapping& mapping) const {
  if (is_image(leaf)) {
    const Image image(leaf.value(), op);
    if (!image.height.is_same(size.height) || !image.width.is_same(size.width))
      require(same({image.height, image.width}, size), op + " is given images of different sizes");
    return move_image(image, mapping);
  }
  std::optional<Role> role = Role::of(leaf);
  if (!role) return refuse_unmarked(leaf, op), leaf;
  require_same_size(*role);
  if (role->name == Role::kMask) {
    role->data = move_mask(*role, mapping);
    return role->object();
  }
  if (!mapping.corner)
    refuse(std::format("{} moves {} only with constant padding", op, role->name));
  role->data =
      role->name == Role::kBoxes
          ? map_boxes(*role, role->format, [&](const Box& box) { return move_box(box, mapping); })
          : map_keypoints(*role, mapping.keypoint ? mapping.keypoint : mapping.corner);
  role->canvas = {mapping.size.height, mapping.size.width};
  for (auto& [key, field] : role->fields) {
    if (Role::of(field)) {
      field = move(field, mapping);
    } else if (field.value().rank() > 2) {
      refuse(
          std::format("{} does not know how to move '{}' of Boxes\n  help: mark it as Mask or "
                      "Keypoints, or if it should stay as it is, flatten its rows",
                      op, key));
    }
  }
  return role->object();
}

Transformed Scene::apply(const Mapping& mapping) const {
  return Transformed(map_leaves(inputs, [&](const Object& leaf) { return move(leaf, mapping); }));
}

Object Scene::unmoved() const {
  const std::function<Object(const Object&)> keep = [&](const Object& leaf) {
    std::optional<Role> role = Role::of(leaf);
    if (!role) return leaf;
    require_same_size(*role);
    if (role->name != Role::kMask) role->canvas = {size.height, size.width};
    for (auto& [key, field] : role->fields) field = keep(field);
    return role->object();
  };
  return map_leaves(inputs, keep);
}

Transformed Scene::change_if(const Value& condition, const std::function<Object()>& change) const {
  return Transformed(if_(condition, {change, here()}, {[&] { return unmoved(); }, here()}, here()));
}

Value Scene::pixels(std::string_view parameter, const Value& x, int64_t least) const {
  const std::string what = std::format("'{}' of {}", parameter, op);
  if (x.rank() != 0 || !is_integer(x.dtype())) {
    refuse(std::format("{} takes whole numbers, not {}", what, describe(x.type())));
  }
  constexpr int64_t kMost = kMaxElements - 1;  // so that a sum of two does not wrap
  require((x >= least) & (x <= kMost), std::format("{} must be from {} to {}", what, least, kMost));
  return to_index(x);
}

Pair Scene::pair(std::string_view parameter, const Values& numbers) const {
  if (numbers.size() != 2)
    refuse(std::format("'{}' of {} takes two numbers, not {}", parameter, op, numbers.size()));
  return {numbers[0], numbers[1]};
}

Size Scene::size_from(std::string_view parameter, const Values& numbers) const {
  if (numbers.empty() || numbers.size() > 2) {
    refuse(
        std::format("'{}' of {} takes one or two numbers, not {}", parameter, op, numbers.size()));
  }
  return {pixels(parameter, numbers.front(), 1), pixels(parameter, numbers.back(), 1)};
}

Pair Scene::range(std::string_view parameter, const Values& numbers, double least) const {
  Pair ends = pair(parameter, numbers);
  require(
      (ends[0] >= least) & (ends[0] <= ends[1]),
      std::format("'{}' of {} must go from low to high, and not below {}", parameter, op, least));
  return ends;
}

Value to_index(const Value& x) { return cast(x, DType::I32); }

Value to_pixel(const Value& x, DType dtype) { return cast(is_float(dtype) ? x : round(x), dtype); }

Mapping window(const Value& top, const Value& left, const Size& size) {
  return {size, [=](const Value& y, const Value& x) { return SourcePixel{y + top, x + left}; },
          [=](const Point& point) { return Point{point.x - left, point.y - top}; }};
}

Mapping padded_window(const Scene& scene, const Value& top, const Value& left, const Size& size,
                      const Fill& fill, PaddingMode mode) {
  Mapping mapping = window(top, left, size);
  const Value fits = (top >= 0) & (left >= 0) & (top + size.height <= scene.size.height) &
                     (left + size.width <= scene.size.width);
  if (fits.known_integer() == 1) return mapping;
  scene.require_pixels();
  const bool constant = mode == PaddingMode::Constant;
  if (!constant) mapping.corner = nullptr;
  mapping.pads = constant ? !fits : false;
  mapping.fill = fill;
  if (constant || mode == PaddingMode::Edge) {
    mapping.source = [=](const Value& y, const Value& x) {
      const SourcePixel nearest = scene.pixel_at(y + top, x + left);
      return constant ? nearest : SourcePixel{nearest.y, nearest.x};
    };
    return mapping;
  }
  const bool repeats_edge = mode == PaddingMode::Symmetric;
  const Value rows = mirrored_positions(top, size.height, scene.size.height, repeats_edge);
  const Value columns = mirrored_positions(left, size.width, scene.size.width, repeats_edge);
  mapping.source = [=](const Value& y, const Value& x) {
    return SourcePixel{load(rows, {y}), load(columns, {x})};
  };
  return mapping;
}

Mapping padding_window(const Scene& scene, const Value& top, const Value& left, const Size& size,
                       const Fill& fill, PaddingMode mode) {
  Mapping mapping = padded_window(scene, top, left, size, fill, mode);
  if (!mapping.pads.known()) mapping.pads = true;
  return mapping;
}

Mapping crop_window(const Scene& scene, const Value& top, const Value& left, const Value& height,
                    const Value& width, const Fill& fill) {
  const Value y = scene.pixels("top", top, -kMaxElements);
  const Value x = scene.pixels("left", left, -kMaxElements);
  return padded_window(scene, y, x,
                       {scene.pixels("height", height, 1), scene.pixels("width", width, 1)}, fill);
}

Fill fill_of(const Argument& argument) {
  const Compound* entries = argument.object.get(Compound::Kind::Record);
  if (!entries) return argument.scalars();
  Fill fill;
  for (const std::string& key : entries->labels) {
    const Argument entry(get(argument.object, key), std::format("'{}' in {}", key, argument.what));
    if (Argument(key, "a key of " + argument.what).choice({"image", "mask"}) == 0) {
      fill.image = entry.scalars();
    } else {
      fill.mask = entry.scalar();
    }
  }
  return fill;
}

Interpolation interpolation_of(const Argument& argument) {
  if (argument.object.get<Value>()) {
    const std::optional<int64_t> code = argument.scalar().known_integer();
    if (code != 0 && !is_version_1_spec()) {
      refuse(std::format(
          "{} must be a name, since Pillow and OpenCV number their methods differently\n"
          "  help: write 'nearest', 'bilinear' (Pillow's 2, OpenCV's 1), 'bicubic' (Pillow's 3, "
          "OpenCV's 2) or 'lanczos' (Pillow's 1, OpenCV's 4); for cv2.INTER_AREA, the closest is "
          "'bilinear' with antialias=True",
          argument.what));
    }
    using enum Interpolation;  // in Pillow's order
    return std::array{Nearest, Lanczos, Bilinear, Bicubic}.at(argument.known_integer(0, 3));
  }
  std::string name = argument.object.text(argument.what);
  std::ranges::replace(name, '_', '-');  // as in the name of torchvision's enumerator
  return static_cast<Interpolation>(
      Argument(name, argument.what)
          .choice({"nearest", "bilinear", "nearest-exact", "bicubic", "lanczos"}));
}

}  // namespace ab
