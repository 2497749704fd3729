#include <format>

#include "frontend/control.h"
#include "ops/flip_pairs.h"
#include "ops/geometry.h"
#include "ops/mapping.h"
#include "ops/random.h"

namespace ab {
namespace {

struct Margins {
  Value left, top, right, bottom;
};

Margins margins_from(const Scene& scene, const Values& padding) {
  if (padding.size() != 1 && padding.size() != 2 && padding.size() != 4) {
    refuse(std::format("'padding' of {} takes one, two or four numbers, not {}", scene.op,
                       padding.size()));
  }
  const auto side = [&](size_t i) {
    return scene.pixels("padding", padding[i % padding.size()], -kMaxElements / 2);
  };
  return {side(0), side(1), side(2), side(3)};
}

Size padded_size(const Scene& scene, const Margins& margins) {
  const auto padded = [&](const Value& extent, const Value& before, const Value& after) {
    const Value total = cast(extent, DType::I64) + before + after;
    require((total > 0) & (total < kMaxElements),
            std::format("'padding' of {} must leave from 1 to {} pixels along each axis", scene.op,
                        kMaxElements - 1));
    return to_index(total);
  };
  return {padded(scene.size.height, margins.top, margins.bottom),
          padded(scene.size.width, margins.left, margins.right)};
}

/// Where a centred crop starts, given by how much the image is larger.
Value centred(const Value& spare) {
  return where(spare < 0, -(-spare >> 1), to_index(round(spare * 0.5)));
}

void require_room(const Scene& scene, const Size& room, const Size& size, std::string_view remedy) {
  require((size.height <= room.height) & (size.width <= room.width),
          std::format("'size' of {} is larger than the image{}", scene.op, remedy));
}

List corners_and_middle(const Scene& scene, const Values& numbers) {
  const Size size = scene.size_from("size", numbers);
  require_room(scene, scene.size, size, "");
  const Value none = to_index(0);
  const Value top = scene.size.height - size.height, left = scene.size.width - size.width;
  List crops;
  for (const auto& [y, x] : {Pair{none, none}, Pair{none, left}, Pair{top, none}, Pair{top, left},
                             Pair{centred(top), centred(left)}}) {
    crops.push_back(scene.apply(window(y, x, size)));
  }
  return crops;
}

/// The corners of boxes lie between pixels, whereas keypoints number them.
Transformed flip(const Scene& scene, bool vertically, const Object& flip_pairs) {
  const auto about = [&](int inset) {
    return [&, inset](const Point& p) {
      return vertically ? Point{p.x, scene.size.height - inset - p.y}
                        : Point{scene.size.width - inset - p.x, p.y};
    };
  };
  const auto source = [&](const Value& y, const Value& x) {
    const Point from = about(1)({x, y});
    return SourcePixel{from.y, from.x};
  };
  const Object mirrored = scene.apply({scene.size, source, about(0), about(1)});
  return Transformed(swap_paired_joints(mirrored, flip_pairs, scene.op));
}

Transformed random_flip(const Scene& scene, bool vertically, const Value& p, std::string_view key,
                        const Object& flip_pairs) {
  const Call call(scene.op, key);
  return scene.change_if(coin(p), [&] { return flip(scene, vertically, flip_pairs); });
}

PaddingMode padding_mode_of(const Argument& argument) {
  return static_cast<PaddingMode>(argument.choice({"constant", "edge", "reflect", "symmetric"}));
}

}  // namespace

Transformed crop(const Object& inputs, const Value& top, const Value& left, const Value& height,
                 const Value& width, const Fill& fill) {
  const Scene scene(inputs, "crop");
  return scene.apply(crop_window(scene, top, left, height, width, fill));
}

Transformed center_crop(const Object& inputs, const Values& output_size, const Fill& fill) {
  const Scene scene(inputs, "center_crop");
  const Size size = scene.size_from("output_size", output_size);
  const Value top = centred(scene.size.height - size.height);
  return scene.apply(padded_window(scene, top, centred(scene.size.width - size.width), size, fill));
}

List five_crop(const Object& inputs, const Values& size) {
  return corners_and_middle({inputs, "five_crop"}, size);
}

List ten_crop(const Object& inputs, const Values& size, bool flip_vertically,
              const Object& flip_pairs) {
  const Scene scene(inputs, "ten_crop");
  List crops = corners_and_middle(scene, size);
  for (const Object& more :
       corners_and_middle({flip(scene, flip_vertically, flip_pairs), scene.op}, size))
    crops.push_back(more);
  return crops;
}

Transformed pad(const Object& inputs, const Values& padding, const Fill& fill, PaddingMode mode) {
  const Scene scene(inputs, "pad");
  const Margins margins = margins_from(scene, padding);
  const Size size = padded_size(scene, margins);
  return scene.apply(padding_window(scene, -margins.top, -margins.left, size, fill, mode));
}

Transformed random_crop(const Object& inputs, const Values& numbers,
                        const RandomCropOptions& options) {
  const Call call("random_crop", options.key);
  const Scene scene(inputs, "random_crop");
  const Size size = scene.size_from("size", numbers);
  const Margins margins =
      margins_from(scene, options.padding.empty() ? Values{0} : options.padding);
  const Size room = padded_size(scene, margins);
  if (!options.pad_if_needed) require_room(scene, room, size, "; pad_if_needed=True would pad it");
  // What is missing is added on both sides, so the image may land anywhere in the crop.
  const auto offset = [](const Value& spare, const Value& before) {
    return to_index(randint(minimum(spare, 0), maximum(spare, 0) + 1)) - before;
  };
  const Value top = offset(room.height - size.height, margins.top);
  const Value left = offset(room.width - size.width, margins.left);
  if (options.padding.empty() && !options.pad_if_needed)
    return scene.apply(window(top, left, size));
  return scene.apply(padding_window(scene, top, left, size, options.fill, options.padding_mode));
}

Transformed random_zoom_out(const Object& inputs, const Fill& fill, const Values& side_range,
                            const Value& p, std::string_view key) {
  const Call call("random_zoom_out", key);
  const Scene scene(inputs, "random_zoom_out");
  const auto [least, most] = scene.range("side_range", side_range, 1);
  // Without a branch, a crop that follows computes only its own part of the canvas.
  const Value zooms = coin(p), ratio = uniform(least, most);
  const auto grown = [&](const Value& extent) {
    return where(zooms, to_index(extent * ratio), extent);
  };
  const Size size{grown(scene.size.height), grown(scene.size.width)};
  const Value left = to_index((size.width - scene.size.width) * uniform());
  const Value top = to_index((size.height - scene.size.height) * uniform());
  return scene.apply(padding_window(scene, -top, -left, size, fill));
}

Transformed horizontal_flip(const Object& inputs, const Object& flip_pairs) {
  return flip({inputs, "horizontal_flip"}, false, flip_pairs);
}

Transformed vertical_flip(const Object& inputs, const Object& flip_pairs) {
  return flip({inputs, "vertical_flip"}, true, flip_pairs);
}

Transformed random_horizontal_flip(const Object& inputs, const Value& p, std::string_view key,
                                   const Object& flip_pairs) {
  return random_flip({inputs, "random_horizontal_flip"}, false, p, key, flip_pairs);
}

Transformed random_vertical_flip(const Object& inputs, const Value& p, std::string_view key,
                                 const Object& flip_pairs) {
  return random_flip({inputs, "random_vertical_flip"}, true, p, key, flip_pairs);
}

void register_crops(Registry& registry) {
  const Parameter image{"image"}, size{"size"}, fill{"fill", Object()}, key{"key", Object()};
  const Parameter mode{"padding_mode", "constant"}, p{"p", 0.5};
  const Parameter flip_pairs{"flip_pairs", Object()};
  registry.add({"crop",
                {image, {"top"}, {"left"}, {"height"}, {"width"}, fill},
                "Crops. What lies outside the image is filled.",
                [](const Arguments& a) {
                  return crop(a[0].object, a[1].scalar(), a[2].scalar(), a[3].scalar(),
                              a[4].scalar(), fill_of(a[5]));
                }});
  registry.add(
      {"center_crop",
       {image, {"output_size"}, fill},
       "Crops the middle, padding an image that is too small.",
       [](const Arguments& a) { return center_crop(a[0].object, a[1].scalars(), fill_of(a[2])); }});
  registry.add({"five_crop",
                {image, size},
                "A list of the top left, top right, bottom left, bottom right and middle crops.",
                [](const Arguments& a) { return five_crop(a[0].object, a[1].scalars()); }});
  registry.add({"ten_crop",
                {image, size, {"vertical_flip", false}, flip_pairs},
                "The five crops of the image, then those of its mirror image.",
                [](const Arguments& a) {
                  return ten_crop(a[0].object, a[1].scalars(), a[2].flag(), a[3].object);
                }});
  registry.add({"pad",
                {image, {"padding"}, fill, mode},
                "Pads by one number, [left and right, top and bottom] or [left, top, right, "
                "bottom], in the mode 'constant', 'edge', 'reflect' or 'symmetric'.",
                [](const Arguments& a) {
                  return pad(a[0].object, a[1].scalars(), fill_of(a[2]), padding_mode_of(a[3]));
                }});
  registry.add({"random_crop",
                {image, size, {"padding", Object()}, {"pad_if_needed", false}, fill, mode, key},
                "Crops at a random place, after any padding.",
                [](const Arguments& a) {
                  return random_crop(a[0].object, a[1].scalars(),
                                     {a[2].scalars(), a[3].flag(), fill_of(a[4]),
                                      padding_mode_of(a[5]), a[6].text()});
                }});
  registry.add({"random_zoom_out",
                {image, fill, {"side_range", Values{1.0, 4.0}}, p, key},
                "With probability p, puts the image at a random place on a larger canvas.",
                [](const Arguments& a) {
                  return random_zoom_out(a[0].object, fill_of(a[1]), a[2].scalars(), a[3].scalar(),
                                         a[4].text());
                }});
  registry.add({"horizontal_flip",
                {image, flip_pairs},
                "Mirrors left and right. Keypoints need flip_pairs, the joints to swap.",
                [](const Arguments& a) { return horizontal_flip(a[0].object, a[1].object); }});
  registry.add({"vertical_flip",
                {image, flip_pairs},
                "Mirrors top and bottom. Keypoints need flip_pairs, the joints to swap.",
                [](const Arguments& a) { return vertical_flip(a[0].object, a[1].object); }});
  registry.add({"random_horizontal_flip",
                {image, p, key, flip_pairs},
                "Mirrors left and right with probability p.",
                [](const Arguments& a) {
                  return random_horizontal_flip(a[0].object, a[1].scalar(), a[2].text(),
                                                a[3].object);
                }});
  registry.add({"random_vertical_flip",
                {image, p, key, flip_pairs},
                "Mirrors top and bottom with probability p.",
                [](const Arguments& a) {
                  return random_vertical_flip(a[0].object, a[1].scalar(), a[2].text(), a[3].object);
                }});
}

}  // namespace ab
