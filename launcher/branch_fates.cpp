#include "launcher/branch_fates.h"

#include <algorithm>
#include <format>

#include "passes/cost.h"

namespace ab::launcher {
namespace {

/// Of the stages inside the op that `test` accepts; 0 if none of them works on pixels.
double largest_stage(const ir::Op& op, const std::function<bool(const ir::Op&)>& test) {
  double most = 0;
  for (const ir::Region& region : op.regions) {
    ir::walk(region, [&](const ir::Op& inner) {
      if (test(inner)) most = std::max(most, passes::pixel_work(inner));
    });
  }
  return most;
}

bool is_stage(const ir::Op& op) { return op.kind() == ir::OpClass::Stage; }

}  // namespace

void RemovedBranches::count(const ir::Region& region, bool in_stage, Places& places) {
  for (const ir::Op& op : region.ops) {
    if (op.kind() == ir::OpClass::Control) {
      Census& census = places[op.loc];
      const bool tensors = std::ranges::any_of(op.results, &ir::Value::is_tensor);
      ++(in_stage ? census.in_stages : tensors ? census.of_tensors : census.of_scalars);
    }
    for (const ir::Region& inner : op.regions) count(inner, in_stage || is_stage(op), places);
  }
}

void RemovedBranches::see(std::string_view pass, const ir::Program& program) {
  Places places;
  count(program.body, false, places);
  for (const auto& [loc, before] : last_) {
    const Census now = places[loc];
    const auto note = [&, &place = loc](int gone, std::string reason) {
      if (gone <= 0) return;
      const auto same = std::ranges::find_if(
          fates, [&](const Fate& fate) { return fate.loc == place && fate.reason == reason; });
      (same == fates.end() ? fates.emplace_back(Fate{place, std::move(reason), 0}) : *same).count +=
          gone;
    };
    const int scalars = before.of_scalars - now.of_scalars,
              tensors = before.of_tensors - now.of_tensors;
    if (pass == "if_convert") {
      const int inside = std::min(now.in_stages - before.in_stages, tensors);
      note(scalars, "became selects, as its arms are a few scalar ops that cannot fail");
      note(inside, "moved inside one stage, as its arms are cheap and give equal extents");
      note(tensors - std::max(inside, 0),
           "became a choice of index or value in one stage, as its arms are cheap");
    } else {
      note(scalars + tensors,
           pass == "merge_branches"     ? "joined the branch before it, which has its condition"
           : pass == "remove_dead_code" ? "removed, as nothing needs its results"
           : pass == "simplify"         ? "removed, as its outcome is known when compiling"
                                        : std::format("removed by the pass {}", pass));
    }
  }
  last_ = std::move(places);
}

std::string why_split(const ir::Op& op, Branches branches) {
  if (branches == Branches::Split) return "as --branches split asks";
  return std::format(
      "as it holds a stage of about {:.0f} elements, which wants many blocks a sample",
      largest_stage(op, passes::wants_tiles));
}

std::string why_inside(const ir::Op& op, const Node& kernel, Target target, Branches branches) {
  if (kernel.mapping == Mapping::Lanes) return "under a mask, as each SIMD lane is a sample";
  if (target == Target::Cpu) return "native, as a thread has its sample to itself";
  if (!ir::contains(op, is_stage)) return "in the kernel, as it works only on scalars";
  if (branches == Branches::Inline) return "in the kernel, as --branches inline asks";
  return "in the kernel, as none of its stages wants more than one block a sample";
}

}  // namespace ab::launcher
