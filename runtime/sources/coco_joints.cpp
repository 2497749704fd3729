#include "runtime/sources/coco_joints.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>
#include <string>

namespace ab::coco {
namespace {

using Words = std::vector<std::string>;

/// Returns the lower-case words of a name such as "left_eye", "leftEye", "LEye" or "Left eye".
Words split_words(std::string_view name) {
  const auto at = [&](size_t i) { return i < name.size() ? static_cast<uint8_t>(name[i]) : 0; };
  Words words(1);
  for (size_t i = 0; i < name.size(); ++i) {
    const bool is_separator = std::ispunct(at(i)) || std::isspace(at(i));
    const bool starts_word =
        i > 0 && (std::isupper(at(i)) ? !std::isupper(at(i - 1)) || std::islower(at(i + 1))
                                      : std::isdigit(at(i)) && !std::isdigit(at(i - 1)));
    if ((is_separator || starts_word) && !words.back().empty()) words.emplace_back();
    if (!is_separator) words.back() += static_cast<char>(std::tolower(at(i)));
  }
  return words;
}

Words swap_sides(Words words) {
  static const std::map<std::string, std::string> kOpposites{
      {"left", "right"}, {"right", "left"}, {"l", "r"}, {"r", "l"}};
  for (std::string& word : words) {
    if (kOpposites.contains(word)) word = kOpposites.at(word);
  }
  return words;
}

}  // namespace

std::optional<FlipPairs> find_flip_pairs(std::span<const std::string_view> joint_names) {
  std::map<Words, int64_t> indices;
  for (const auto [index, name] : std::views::enumerate(joint_names)) {
    if (!indices.emplace(split_words(name), index).second) return std::nullopt;
  }
  FlipPairs pairs;
  for (const auto& [words, index] : indices) {
    const auto opposite = indices.find(swap_sides(words));
    if (opposite == indices.end()) return std::nullopt;
    if (index < opposite->second) pairs.push_back({index, opposite->second});
  }
  if (pairs.empty()) return std::nullopt;
  std::ranges::sort(pairs);
  return pairs;
}

}  // namespace ab::coco
