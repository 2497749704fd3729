#include "passes/sweep.h"

#include <algorithm>

#include "passes/cost.h"
#include "passes/passes.h"

namespace ab::passes {
namespace {

using namespace ir;

/// A costlier body gains little from wide accesses, and would be compiled once for each point.
constexpr int64_t kMaxRunCost = 120;

/// Whether rows of this width leave at most an eighth of the lanes idle.
bool fills_warps(int32_t width) {
  const int32_t idle = (kWarpLanes - width % kWarpLanes) % kWarpLanes;
  return width == kDynamic || (width > 0 && 7 * idle <= width);
}

bool packs_into_words(const Type& type) { return info(type.dtype).size <= 4; }

}  // namespace

Sweep::Sweep(const Op& stage, const ValueMap<Scalar>& constants)
    : domain(domain_of(stage, constants)), point_(stage.body().args), constants_(constants) {
  if (domain.size() < 2 || pixel_work(stage) == 0 || is_tiny(stage, constants)) return;
  const int32_t width = domain.back();
  along_row_.insert(point_.back());
  const auto varies = [&](const Value& value) { return along_row_.contains(value); };
  // A histogram has the block's shared memory to itself.
  const bool can_filter =
      stage.code != Opcode::Histogram && (width == kDynamic || 2 * width > kWarpLanes);
  for (const Op& op : stage.body().ops) {
    if (op.code == Opcode::Filter && can_filter && !filter &&
        std::ranges::none_of(std::span(op.operands).first(5), varies))
      filter = &op;
    if (&op == filter || varies_along_row(op))
      along_row_.insert(op.results.begin(), op.results.end());
  }

  const int stacked = stage.code == Opcode::Generate ? static_cast<int>(stage.number) : kUnstacked;
  bool has_runs = !filter && !std::ranges::contains(domain, kDynamic) &&
                  static_cast<int64_t>(points(domain)) % kRunLength == 0 &&
                  cost(stage.body()) <= kMaxRunCost &&
                  (stacked <= 0 || stacked == std::ssize(domain)) &&
                  (stage.code != Opcode::Generate || packs_into_words(stage.result().type()));
  for (const Op& op : stage.body().ops) {
    if (op.code != Opcode::Load || std::ranges::contains(pictures, op.operands[0])) continue;
    const Type& type = op.operands[0].type();
    const bool fits =
        type.is_static() && packs_into_words(type) &&
        (type.shape == domain || (Shape(type.shape.begin(), type.shape.end() - 1) == domain &&
                                  type.shape.back() <= kMaxUnrolled));
    if (!fits) continue;
    pictures.push_back(op.operands[0]);
    if (!is_in_run(op)) pictures.pop_back();
  }
  // Gathers touch the fewest cache lines when neighbouring lanes take neighbouring points.
  walk(stage.body(), [&](const Op& op) {
    if (op.code == Opcode::Load && op.operands[0].type().rank() >= 3 && !is_in_run(op))
      has_runs = false;
  });
  if (!has_runs) pictures.clear();

  const bool has_rows = fills_warps(width) && points({domain.begin(), domain.end() - 1}) >= 8;
  kind = has_runs ? Kind::Runs : filter || has_rows ? Kind::Rows : Kind::Points;
}

bool Sweep::varies_along_row(const Op& op) const {
  return &op == filter || std::ranges::any_of(captures(op), [&](const Value& value) {
    return along_row_.contains(value);
  });
}

bool Sweep::is_in_run(const Op& load) const {
  const Values& in = load.operands;
  return std::ranges::contains(pictures, in[0]) &&
         std::equal(point_.begin(), point_.end(), in.begin() + 1) &&
         (in.size() == point_.size() + 1 || constants_.contains(in.back()));
}

}  // namespace ab::passes
