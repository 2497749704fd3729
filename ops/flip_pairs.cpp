#include "ops/flip_pairs.h"

#include <format>

#include "frontend/compound.h"
#include "frontend/control.h"
#include "frontend/role.h"
#include "frontend/tensor.h"
#include "frontend/tracer.h"
#include "ops/image.h"

namespace ab {
namespace {

using unchecked::load;

constexpr const char* kExpectedPairs = "pairs of joint indices, such as [[1, 2], [3, 4]]";

Value stack_pairs(const List& pairs, const std::string& what) {
  if (pairs.empty()) return generate({0, 2}, [](const Values&) { return cast(0, DType::I64); });
  Values joints;
  for (const Object& pair : pairs) {
    const Values indices = pair.scalars(what);
    if (indices.size() != 2) Object(pairs).mismatch(what, kExpectedPairs);
    joints.append_range(indices);
  }
  const Value flat = stack(joints);
  return generate({static_cast<int32_t>(pairs.size()), 2},
                  [&](const Values& i) { return load(flat, {i[0] * 2 + i[1]}); });
}

/// Returns the int64 index of the joint that `joint` is paired with, or else `joint`.
Value find_paired_joint(const Value& pairs, const Value& joint) {
  return fold(
      extent(pairs, 0), {cast(joint, DType::I64)}, [&](const Value& row, const Values& found) {
        const Value first = load(pairs, {row, 0});
        const Value second = load(pairs, {row, 1});
        return Trip{true, {where(joint == first, second, where(joint == second, first, found[0]))}};
      })[0];
}

Value swap_joints(const Value& points, const Value& pairs, const std::string& op) {
  if (pairs.type().shape[0] == 0) return points;
  const Value joint_count = extent(points, -2);
  const Value is_invalid = generate(extents(pairs), [&](const Values& i) {
    const Value joint = load(pairs, i);
    return (joint < 0) | (joint >= joint_count) |
           (find_paired_joint(pairs, joint) != load(pairs, {i[0], 1 - i[1]}));
  });
  require((sum(is_invalid) == 0) | (extent(points, 0) == 0),
          std::format("'flip_pairs' of {} must hold indices along the second last axis of the "
                      "Keypoints, each in at most one pair",
                      op));
  const Value source_joints = generate({joint_count}, [&](const Values& i) {
    return cast(find_paired_joint(pairs, i[0]), DType::I32);
  });
  return generate(extents(points), [&](Values i) {
    Value& joint = i[i.size() - 2];
    joint = load(source_joints, {joint});
    return load(points, i);
  });
}

/// `instance_axes` is 1 for a field of Boxes, whose first axis cannot be that of the joints.
Object swap_joints_in_leaf(const Object& leaf, const std::optional<Value>& default_pairs,
                           int instance_axes, const std::string& op) {
  std::optional<Role> role = Role::of(leaf);
  if (!role) return leaf;
  for (auto& [key, field] : role->fields) field = swap_joints_in_leaf(field, default_pairs, 1, op);
  const int joint_axis = role->data.rank() - 2;
  if (role->name != Role::kKeypoints || joint_axis < instance_axes) return role->object();
  if (const std::optional<Value> pairs = role->flip_pairs ? role->flip_pairs : default_pairs) {
    role->data = swap_joints(role->data, *pairs, op);
  } else if (role->data.type().shape[joint_axis] != 1 && !is_version_1_spec()) {
    refuse(std::format(
        "{} needs 'flip_pairs', the indices of the left and right Keypoints that it must swap\n"
        "  help: give the flip or Keypoints flip_pairs=[[1, 2], [3, 4], ...], or the field "
        "'flip_pairs' of COCO; flip_pairs=[] swaps none",
        op));
  }
  return role->object();
}

}  // namespace

std::optional<Value> parse_flip_pairs(const Object& flip_pairs, const std::string& op) {
  if (flip_pairs.is_none()) return std::nullopt;
  const std::string what = std::format("'flip_pairs' of {}", op);
  const Value pairs =
      flip_pairs.get<List>() ? stack_pairs(flip_pairs.list(), what) : flip_pairs.value(what);
  if (pairs.rank() != 2 || !is_integer(pairs.dtype())) flip_pairs.mismatch(what, kExpectedPairs);
  require(extent(pairs, 1) == 2, what + " must have two columns");
  return generate({extent(pairs, 0), 2},
                  [&](const Values& i) { return cast(load(pairs, i), DType::I64); });
}

Object swap_paired_joints(const Object& inputs, const Object& flip_pairs, const std::string& op) {
  const std::optional<Value> pairs = parse_flip_pairs(flip_pairs, op);
  return map_leaves(inputs,
                    [&](const Object& leaf) { return swap_joints_in_leaf(leaf, pairs, 0, op); });
}

}  // namespace ab
