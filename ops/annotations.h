#pragma once

#include <string>

#include "frontend/registry.h"
#include "ops/image.h"

// Masks, boxes and keypoints, and the ops that are about them. A `canvas_size` is the {height,
// width} of the image that coordinates refer to. Without one, they take it from the first image or
// mask that they go through an op with.
namespace ab {

/// A semantic mask is [height, width], or an HWC image of up to four channels. Any other tensor of
/// three axes is [instance, height, width].
Object mask(const Value& data);
/// `data` is [instance, 4], and `format` is "xyxy", "xywh" or "cxcywh". Each field has a row for
/// every box. The fields "masks" and "keypoints" get those roles.
Object boxes(const Value& data, const std::string& format = "xyxy", const Keywords& fields = {},
             const Values& canvas_size = {});
/// The last axis is x, y and then anything that stays as it is, such as visibility. `flip_pairs`
/// has the indices, along the second last axis, of the joints that every flip swaps.
Object keypoints(const Value& data, const Values& canvas_size = {}, const Object& flip_pairs = {});

Transformed convert_bounding_box_format(const Object& inputs, const std::string& new_format);
Transformed clamp_bounding_boxes(const Object& inputs);
Transformed clamp_keypoints(const Object& inputs);
/// Removes the boxes that are too small or reach outside the image. Their rows also go from their
/// fields, and from the instance masks, keypoints and plain tensors beside them.
Transformed sanitize_bounding_boxes(const Object& inputs, const Value& min_size = 1.0,
                                    const Value& min_area = 1.0);

struct IouCropOptions {
  Value min_scale = 0.3, max_scale = 1.0;
  Value min_aspect_ratio = 0.5, max_aspect_ratio = 2.0;
  /// The overlaps to choose from. One of 1 or more leaves the sample as it is.
  Values sampler_options = {0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0};
  Value trials = 40;
  std::string key = {};
};
/// SSD's crop. Boxes whose centres are outside it become empty, for sanitize_bounding_boxes.
Transformed random_iou_crop(const Object& inputs, const IouCropOptions& options = {});

void register_annotations(Registry& registry);

}  // namespace ab
