#include "ops/annotations.h"

#include <algorithm>
#include <format>

#include "frontend/compound.h"
#include "frontend/tensor.h"
#include "ops/box.h"
#include "ops/compress.h"
#include "ops/flip_pairs.h"
#include "ops/random.h"

namespace ab {
namespace {

using unchecked::load;

/// A copy that no op takes for an image, with extents that are the same at run time.
Value plain(const Value& data, const Values& sizes) {
  return generate(sizes, [&](const Values& i) { return load(data, i); });
}

Object instance_masks(const Value& data) {
  if (data.rank() != 3) Object(data).mismatch("'masks' of Boxes", "[instance, height, width]");
  const bool is_plain = data.type().layout == Layout::Plain;
  return Role{Role::kMask, is_plain ? data : plain(data, extents(data))}.object();
}

Values canvas_from(const Values& size, std::string_view role) {
  if (size.empty()) return {to_index(-1), to_index(-1)};
  const std::string rule = std::format("'canvas_size' of {} must be [height, width]", role);
  if (size.size() != 2) refuse(rule);
  for (const Value& extent : size)
    require((extent >= 0) & (extent < kMaxElements) & is_integer(extent.dtype()), rule);
  return {to_index(size[0]), to_index(size[1])};
}

std::string checked_format(const std::string& format, const char* what) {
  const std::vector<std::string> formats{"xyxy", "xywh", "cxcywh"};
  return formats[Argument(format, what).choice(formats)];
}

/// Changes the leaves and fields that have one role. Throws CompileError if there are none.
Transformed map_role(const Object& inputs, const std::string& op, const char* name,
                     const std::function<void(Role&)>& change) {
  bool found = false;
  const std::function<Object(const Object&)> visit = [&](const Object& leaf) {
    std::optional<Role> role = Role::of(leaf);
    if (!role) return leaf;
    for (auto& [key, field] : role->fields) field = visit(field);
    if (role->name == name) {
      change(*role);
      found = true;
    }
    return role->object();
  };
  Transformed result(map_leaves(inputs, visit));
  if (!found) refuse(std::format("{} needs {}, but is given {}", op, name, inputs.describe()));
  return result;
}

Role the_boxes(const Object& inputs, const std::string& op) {
  std::vector<Role> found;
  for (const Object& leaf : leaves(inputs)) {
    const std::optional<Role> role = Role::of(leaf);
    if (role && role->name == Role::kBoxes) found.push_back(*role);
  }
  if (found.size() != 1)
    refuse(std::format("{} needs exactly one set of Boxes, not {}", op, found.size()));
  return found[0];
}

/// Of anything that has a row for each box.
Object keep_rows(const Object& leaf, const Value& kept) {
  std::optional<Role> role = Role::of(leaf);
  const bool has_rows = role ? role->name != Role::kMask || is_instance_mask(*role)
                             : leaf.get<Value>() && leaf.value().rank() > 0;
  if (!has_rows) return leaf;
  require(extent(leaf.value(), 0) == extent(kept, 0),
          std::format("sanitize_bounding_boxes filters {}, so it must have a row for each box",
                      leaf.describe()));
  if (!role) return compress(kept, leaf.value());
  role->data = compress(kept, role->data);
  for (auto& [key, field] : role->fields) field = keep_rows(field, kept);
  return role->object();
}

Value has_centre_in(const Box& box, const Box& crop) {
  const Value x = (box.left + box.right) * 0.5, y = (box.top + box.bottom) * 0.5;
  return (crop.left < x) & (x < crop.right) & (crop.top < y) & (y < crop.bottom);
}

Value intersection_over_union(const Box& a, const Box& b) {
  const Box both{maximum(a.left, b.left), maximum(a.top, b.top), minimum(a.right, b.right),
                 minimum(a.bottom, b.bottom)};
  const Value shared = maximum(both.width(), 0) * maximum(both.height(), 0);
  return shared / (a.width() * a.height() + b.width() * b.height() - shared);
}

/// One try: {whether it will do, left, top, right, bottom}.
Values try_iou_crop(const Size& size, const Role& boxes, const Value& overlap,
                    const IouCropOptions& options) {
  const Value width = to_index(size.width * uniform(options.min_scale, options.max_scale));
  const Value height = to_index(size.height * uniform(options.min_scale, options.max_scale));
  const Value left = to_index((size.width - width) * uniform());
  const Value top = to_index((size.height - height) * uniform());
  const Box crop{left, top, left + width, top + height};
  const Value shaped =
      (width / height >= options.min_aspect_ratio) & (width / height <= options.max_aspect_ratio);
  const Value rows = where(shaped, extent(boxes.data, 0), 0);
  const Value found = fold(rows, {false}, [&](const Value& row, const Values&) {
    const Box box = box_at(boxes, row);
    const Value good = has_centre_in(box, crop) & (intersection_over_union(box, crop) >= overlap);
    return Trip{!good, {good}};
  })[0];
  return {found, crop.left, crop.top, crop.right, crop.bottom};
}

}  // namespace

Object mask(const Value& data) {
  constexpr int kMostChannels = 4;
  const Type type = data.type();
  if (type.rank() == 2) return Role{Role::kMask, data}.object();
  if (type.rank() != 3)
    Object(data).mismatch("a Mask", "[height, width] or [instance, height, width]");
  if (type.layout == Layout::CHW || type.shape[2] <= 0 || type.shape[2] > kMostChannels)
    return instance_masks(data);
  const auto element = [&](const Values& i) { return load(data, i); };
  return Role{Role::kMask,
              type.layout == Layout::HWC ? data : generate(extents(data), element, Layout::HWC)}
      .object();
}

Object boxes(const Value& data, const std::string& format, const Keywords& fields,
             const Values& canvas_size) {
  if (data.rank() != 2) Object(data).mismatch("'data' of Boxes", "[instance, 4]");
  const Value count = extent(data, 0);
  require((extent(data, 1) == 4) | (count == 0), "'data' of Boxes must have four columns");
  Role role{Role::kBoxes, cast(plain(data, {count, 4}), DType::F32),
            checked_format(format, "'format' of Boxes"), canvas_from(canvas_size, Role::kBoxes)};
  for (const auto& [key, given] : fields) {
    const std::string what = std::format("'{}' of Boxes", key);
    const std::optional<Role> own = Role::of(given);
    const Value rows = given.value(what);
    if (rows.rank() == 0) given.mismatch(what, "a tensor with a row for each box");
    require(extent(rows, 0) == count, what + " must have a row for each box");
    role.fields[key] = (own ? own->name == Role::kMask : key == "masks") ? instance_masks(rows)
                       : own                                             ? given
                       : key == "keypoints" ? keypoints(rows, canvas_size)
                                            : rows;
  }
  return role.object();
}

Object keypoints(const Value& data, const Values& canvas_size, const Object& flip_pairs) {
  if (data.rank() == 0) Object(data).mismatch("Keypoints", "a tensor");
  require(extent(data, -1) >= 2, "the last axis of Keypoints must start with x and y");
  return Role{Role::kKeypoints,
              cast(plain(data, extents(data)), DType::F32),
              "",
              canvas_from(canvas_size, Role::kKeypoints),
              {},
              parse_flip_pairs(flip_pairs, Role::kKeypoints)}
      .object();
}

Transformed convert_bounding_box_format(const Object& inputs, const std::string& new_format) {
  const std::string format =
      checked_format(new_format, "'new_format' of convert_bounding_box_format");
  return map_role(inputs, "convert_bounding_box_format", Role::kBoxes, [&](Role& role) {
    if (role.format != format) role.data = map_boxes(role, format, std::identity());
    role.format = format;
  });
}

Transformed clamp_bounding_boxes(const Object& inputs) {
  const Scene scene(inputs, "clamp_bounding_boxes");
  return map_role(scene.unmoved(), scene.op, Role::kBoxes, [&](Role& role) {
    role.data =
        map_boxes(role, role.format, [&](const Box& box) { return box.clamped(scene.size); });
  });
}

Transformed clamp_keypoints(const Object& inputs) {
  const Scene scene(inputs, "clamp_keypoints");
  return map_role(scene.unmoved(), scene.op, Role::kKeypoints, [&](Role& role) {
    role.data = map_keypoints(role, [&](const Point& p) {
      return Point{clip(p.x, 0, scene.size.width - 1), clip(p.y, 0, scene.size.height - 1)};
    });
  });
}

Transformed sanitize_bounding_boxes(const Object& inputs, const Value& min_size,
                                    const Value& min_area) {
  const Role all = the_boxes(inputs, "sanitize_bounding_boxes");
  const Scene scene(inputs, "sanitize_bounding_boxes");
  const Object checked = scene.unmoved();
  const Value kept = generate({extent(all.data, 0)}, [&](const Values& i) {
    const Box box = box_at(all, i[0]);
    return (box.width() >= min_size) & (box.height() >= min_size) &
           (box.width() * box.height() >= min_area) & (box.left >= 0) & (box.top >= 0) &
           (box.right <= scene.size.width) & (box.bottom <= scene.size.height);
  });
  return Transformed(map_leaves(
      checked, [&](const Object& leaf) { return is_image(leaf) ? leaf : keep_rows(leaf, kept); }));
}

Transformed random_iou_crop(const Object& inputs, const IouCropOptions& options) {
  constexpr int kMostRounds = 1000;
  const Call call("random_iou_crop", options.key);
  const Role all = the_boxes(inputs, "random_iou_crop");
  const Scene scene(inputs, "random_iou_crop");
  require(
      (options.min_scale > 0) & (options.min_scale <= options.max_scale) & (options.max_scale <= 1),
      "random_iou_crop needs 0 < min_scale <= max_scale <= 1");
  require(
      (options.trials >= 1) & (options.trials <= kMostRounds) & is_integer(options.trials.dtype()),
      std::format("'trials' of random_iou_crop must be a whole number from 1 to {}", kMostRounds));
  if (options.sampler_options.empty()) refuse("'sampler_options' of random_iou_crop is empty");
  const Value overlaps = cast(stack(options.sampler_options), DType::F32), zero = to_index(0);
  const Values none{false, zero, zero, zero, zero};
  const Value rounds = where(extent(all.data, 0) > 0, kMostRounds, 0);
  const Values chosen = fold(rounds, none, [&](const Value&, const Values&) {
    const Value overlap = load(overlaps, {randint(0, options.sampler_options.size())});
    const Values last =
        fold(where(overlap < 1, options.trials, 0), none, [&](const Value&, const Values&) {
          const Values tried = try_iou_crop(scene.size, all, overlap, options);
          return Trip{!tried[0], tried};
        });
    return Trip{(overlap < 1) & !last[0], last};
  });
  // Leaving the sample as it is counts as a crop too, so that a resize reads straight from it.
  const Value& found = chosen[0];
  const Box crop{where(found, chosen[1], 0), where(found, chosen[2], 0),
                 where(found, chosen[3], scene.size.width),
                 where(found, chosen[4], scene.size.height)};
  const Object emptied = map_role(inputs, scene.op, Role::kBoxes, [&](Role& role) {
    role.data = generate(extents(role.data), [&](const Values& i) {
      return where(has_centre_in(box_at(role, i[0]), crop) | !found, load(role.data, i), 0);
    });
  });
  return Scene(emptied, scene.op).apply(window(crop.top, crop.left, {crop.height(), crop.width()}));
}

void register_annotations(Registry& registry) {
  const Parameter data{"data"}, inputs{"inputs"}, canvas_size{"canvas_size", Object()};
  registry.add(
      {Role::kMask,
       {data},
       "Marks [height, width] as a semantic mask, or [instance, height, width] as instance "
       "masks, for geometric ops.",
       [](const Arguments& a) { return mask(a[0].value()); }});
  registry.add(
      {Role::kBoxes,
       {data, {"format", "xyxy"}, canvas_size, {"**fields"}},
       "Marks [instance, 4] as boxes in the format 'xyxy', 'xywh' or 'cxcywh'. Fields such "
       "as labels, masks and keypoints have a row for each box and stay with it.",
       [](const Arguments& a) {
         Keywords fields;
         for (const std::string& key : a[3].object.get<Compound>()->labels)
           fields.emplace_back(key, get(a[3].object, key));
         return boxes(a[0].value(), a[1].text(), fields, a[2].scalars());
       }});
  registry.add(
      {Role::kKeypoints,
       {data, canvas_size, {"flip_pairs", Object()}},
       "Marks a tensor whose last axis starts with x and y as points, for geometric ops. "
       "Every flip swaps the joints in each of flip_pairs.",
       [](const Arguments& a) { return keypoints(a[0].value(), a[1].scalars(), a[2].object); }});
  registry.add({"convert_bounding_box_format",
                {inputs, {"old_format", Object()}, {"new_format", Object()}},
                "Converts Boxes to new_format. A plain tensor also needs old_format.",
                [](const Arguments& a) -> Object {
                  const std::string& format = a[2].object.text(a[2].what);
                  if (a[0].object.get<Value>()) {
                    const Object marked = boxes(a[0].value(), a[1].object.text(a[1].what));
                    return convert_bounding_box_format(marked, format).value();
                  }
                  if (!a[1].object.is_none())
                    refuse("Boxes know their format; give only 'new_format'");
                  return convert_bounding_box_format(a[0].object, format);
                }});
  registry.add({"clamp_bounding_boxes",
                {inputs},
                "Cuts boxes off at the edges of the image.",
                [](const Arguments& a) { return clamp_bounding_boxes(a[0].object); }});
  registry.add({"clamp_keypoints",
                {inputs},
                "Moves keypoints that are outside onto the image.",
                [](const Arguments& a) { return clamp_keypoints(a[0].object); }});
  registry.add({"sanitize_bounding_boxes",
                {inputs, {"min_size", 1.0}, {"min_area", 1.0}},
                "Removes the boxes that are too small or reach outside the image, with their "
                "labels, masks and keypoints.",
                [](const Arguments& a) {
                  return sanitize_bounding_boxes(a[0].object, a[1].scalar(), a[2].scalar());
                }});
  const IouCropOptions usual;
  registry.add({"random_iou_crop",
                {inputs,
                 {"min_scale", usual.min_scale},
                 {"max_scale", usual.max_scale},
                 {"min_aspect_ratio", usual.min_aspect_ratio},
                 {"max_aspect_ratio", usual.max_aspect_ratio},
                 {"sampler_options", Object()},
                 {"trials", usual.trials},
                 {"key", Object()}},
                "SSD's crop, which overlaps some box by a randomly chosen share. Boxes whose "
                "centres it misses become empty: follow it with sanitize_bounding_boxes.",
                [=](const Arguments& a) {
                  return random_iou_crop(
                      a[0].object, {a[1].scalar(), a[2].scalar(), a[3].scalar(), a[4].scalar(),
                                    a[5].object.is_none() ? usual.sampler_options : a[5].scalars(),
                                    a[6].scalar(), a[7].text()});
                }});
}

}  // namespace ab
