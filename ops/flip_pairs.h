#pragma once

#include <optional>
#include <string>

#include "frontend/object.h"

// A mirror image turns a left joint into a right one, so a flip also swaps their rows. The joints
// of Keypoints are along the second last axis.
namespace ab {

/// Returns int64 [pair, 2] from a list of pairs or a tensor, and nothing from None. `op` names the
/// caller in errors.
std::optional<Value> parse_flip_pairs(const Object& flip_pairs, const std::string& op);

/// Swaps the joints of all Keypoints in `inputs`, by their own flip pairs or else by `flip_pairs`.
/// Throws CompileError for Keypoints that may have several joints, if there are neither.
Object swap_paired_joints(const Object& inputs, const Object& flip_pairs, const std::string& op);

}  // namespace ab
