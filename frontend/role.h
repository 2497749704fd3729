#pragma once

#include <map>
#include <optional>
#include <string>

#include "frontend/object.h"

namespace ab {

/// A tensor that geometric ops treat as something other than an image. A role exists only while
/// tracing, and gives its data wherever a plain tensor is wanted. ops/annotations.h makes them.
struct Role {
  static constexpr const char *kMask = "Mask", *kBoxes = "Boxes", *kKeypoints = "Keypoints";

  std::string name;
  Value data;
  std::string format = {};
  /// The int32 {height, width} of the image that coordinates refer to; -1 where it is not known.
  Values canvas = {};
  /// Each has a row for every row of `data`.
  std::map<std::string, Object> fields = {};
  /// Of Keypoints: the int64 [pair, 2] indices of the joints that a flip swaps.
  std::optional<Value> flip_pairs = {};

  /// Nothing if the object has no role.
  static std::optional<Role> of(const Object& object);
  Object object() const;
  /// Throws CompileError if there is no such field.
  const Object& field(const std::string& key) const;
  /// "Boxes (xyxy, labels)"
  std::string describe() const;
};

}  // namespace ab
