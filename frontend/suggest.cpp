#include "frontend/suggest.h"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace ab {
namespace {

/// Edits from one to the other, ignoring letter case.
size_t distance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const unsigned char x : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const bool differs = std::tolower(x) != std::tolower(static_cast<unsigned char>(b[j]));
      const size_t best = std::min({diagonal + differs, row[j] + 1, row[j + 1] + 1});
      diagonal = row[j + 1];
      row[j + 1] = best;
    }
  }
  return row.back();
}

}  // namespace

std::string suggest(const std::string& name, const std::vector<std::string>& candidates) {
  constexpr size_t kLongestName = 100;
  std::string nearest;
  size_t least = (name.size() + 2) / 3 + 1;
  for (const std::string& candidate : candidates) {
    if (std::max(name.size(), candidate.size()) > kLongestName) continue;
    // "sharpness" is as good as a near miss for "adjust_sharpness".
    const size_t edits = candidate.ends_with('_' + name) ? 1 : distance(name, candidate);
    if (edits < least) {
      least = edits;
      nearest = candidate;
    }
  }
  return nearest.empty() ? "" : "\n  help: did you mean '" + nearest + "'?";
}

}  // namespace ab
