#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace ab::coco {

using FlipPairs = std::vector<std::array<int64_t, 2>>;

/// Pairs the indices of the joint names that differ only in the word "left" or "right", or "l" or
/// "r", in any letter case. Returns nothing if no name has a side, or one has no counterpart.
std::optional<FlipPairs> find_flip_pairs(std::span<const std::string_view> joint_names);

}  // namespace ab::coco
