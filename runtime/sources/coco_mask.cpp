#include "runtime/sources/coco_mask.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <numeric>

#include "ir/error.h"

namespace ab::coco {
namespace {

/// Grid steps in a pixel. Its centre lies between the steps 2 and 3.
constexpr int kGrid = 5, kBeforeCentre = 2;
/// Tracing an edge takes time in proportion to its length.
constexpr double kMaxCoordinate = 1e6;

struct Point {
  int32_t x, y;
};

/// Sets the pixels from `begin` to `end`, counted down the columns.
void fill(int64_t begin, int64_t end, const Canvas& canvas) {
  int64_t x = begin / canvas.height, y = begin % canvas.height;
  for (; begin < end; ++begin) {
    canvas.pixels[y * canvas.width + x] = 1;
    if (++y == canvas.height) y = 0, ++x;
  }
}

/// Visits the grid points of an edge. They are the same whichever way it runs.
template <class Visit>
void walk_edge(Point from, Point to, Visit visit) {
  const bool steep = std::abs(to.x - from.x) < std::abs(to.y - from.y);
  const auto along_x = [&](Point p) { return steep ? Point{p.y, p.x} : p; };
  Point low = along_x(from), high = along_x(to);
  const bool backwards = low.x > high.x;
  if (backwards) std::swap(low, high);
  const int32_t length = high.x - low.x;
  const double slope = length == 0 ? 0 : static_cast<double>(high.y - low.y) / length;
  for (int32_t step = 0; step <= length; ++step) {
    const int32_t t = backwards ? length - step : step;
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): COCO's masks round this way
    visit(along_x({low.x + t, static_cast<int32_t>(low.y + slope * t + 0.5)}));
  }
}

}  // namespace

int32_t to_grid(double coordinate) {
  if (!(std::abs(coordinate) <= kMaxCoordinate))
    throw Error(std::format("a polygon has the coordinate {}", coordinate));
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): as above
  return static_cast<int32_t>(kGrid * coordinate + 0.5);
}

void draw_polygon(std::span<const int32_t> corners, const Canvas& canvas) {
  // Where the outline crosses the middle of a column, the pixels below change sides.
  std::vector<int64_t> crossings;
  Point last{};
  bool has_last = false;
  const auto visit = [&](Point point) {
    const int32_t left = point.x < last.x ? point.x : point.x - 1;
    if (has_last && point.x != last.x && left % kGrid == kBeforeCentre &&
        left / kGrid < canvas.width) {
      const double y = (std::min(point.y, last.y) + 0.5) / kGrid - 0.5;
      crossings.push_back(int64_t{left / kGrid} * canvas.height +
                          static_cast<int64_t>(std::ceil(std::clamp<double>(y, 0, canvas.height))));
    }
    last = point;
    has_last = true;
  };
  const size_t count = corners.size() / 2;
  const auto corner = [&](size_t i) { return Point{corners[2 * i], corners[2 * i + 1]}; };
  for (size_t i = 0; i < count; ++i) walk_edge(corner(i), corner((i + 1) % count), visit);
  std::ranges::sort(crossings);
  crossings.push_back(int64_t{canvas.height} * canvas.width);
  for (size_t i = 0; i + 1 < crossings.size(); i += 2) fill(crossings[i], crossings[i + 1], canvas);
}

std::vector<int32_t> parse_runs(std::string_view text) {
  // Signed numbers in groups of five bits, lowest first. From the fourth on, each is a difference
  // from the one two places before.
  constexpr int kMore = 32, kSign = 16, kMostBits = 35;
  std::vector<int32_t> runs;
  int64_t value = 0;
  int bits = 0;
  for (const char character : text) {
    const int group = character - '0';
    if (group < 0 || group >= 2 * kMore || bits == kMostBits)
      throw Error("the counts of a mask are malformed");
    value |= int64_t{group % kMore} << bits;
    bits += 5;
    if (group & kMore) continue;
    if (group & kSign) value -= int64_t{1} << bits;
    runs.push_back(static_cast<int32_t>(value + (runs.size() > 2 ? runs[runs.size() - 2] : 0)));
    value = bits = 0;
  }
  return runs;
}

void draw_runs(std::span<const int32_t> runs, const Canvas& canvas) {
  if (std::ranges::any_of(runs, [](int32_t run) { return run < 0; }) ||
      std::accumulate(runs.begin(), runs.end(), int64_t{0}) !=
          int64_t{canvas.height} * canvas.width) {
    throw Error(std::format("the counts of a mask do not cover the image's {} x {} pixels",
                            canvas.height, canvas.width));
  }
  int64_t at = 0;
  for (size_t i = 0; i < runs.size(); at += runs[i++]) {
    if (i % 2 == 1) fill(at, at + runs[i], canvas);
  }
}

}  // namespace ab::coco
