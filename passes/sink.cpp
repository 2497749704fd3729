#include <algorithm>

#include "passes/cost.h"
#include "passes/passes.h"

namespace ab::passes {
namespace {

using namespace ir;

void sink(Region& region) {
  // Only the latest stage waits, so no more tensors are alive at once than before.
  auto waiting = region.ops.end();
  for (auto op = region.ops.begin(); op != region.ops.end(); ++op) {
    if (op->kind() == OpClass::Control) {
      for (Region& arm : op->regions) sink(arm);
    }
    if (waiting != region.ops.end() &&
        (contains(*op, wants_tiles) || std::ranges::contains(captures(*op), waiting->result()))) {
      region.ops.splice(op, region.ops, waiting);
      waiting = region.ops.end();
    }
    if (wants_tiles(*op)) waiting = op;
  }
  if (waiting != region.ops.end()) region.ops.splice(region.ops.end(), region.ops, waiting);
}

}  // namespace

Program sink_pixel_stages(Program program) {
  sink(program.body);
  return program;
}

}  // namespace ab::passes
