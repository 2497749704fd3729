#include <algorithm>
#include <set>

#include "passes/passes.h"

namespace ab::passes {
namespace {

using namespace ir;

/// Slots start on a cache line.
constexpr int64_t kAlignment = 64;

std::optional<int64_t> slot_bytes(const Type& type) {
  if (!type.is_static()) return std::nullopt;
  return std::max<int64_t>(1, (type.bytes() + kAlignment - 1) / kAlignment) * kAlignment;
}

class MemoryPlanner {
 public:
  MemoryPlanner(const Program& program, const OutputTypes& outputs) {
    for (size_t i = 0; i < program.outputs.size(); ++i) {
      if (!program.body.yields[i].is_tensor()) continue;
      for (const Value& stage : writers(program.body, program.body.yields[i])) {
        if (plan.placements.contains(stage)) throw InternalError("one stage writes two outputs");
        plan.placements[stage] = {.output = i, .on_demand = !outputs.is_dense(i)};
      }
    }
    visit(program.body, {}, {});
  }

  MemoryPlan plan;

 private:
  using Slots = std::set<std::pair<int, int>>;  // of (pool, slot)
  /// For what a loop carries, whose slot changes from trip to trip.
  static constexpr std::pair<int, int> kAnywhere{-1, -1};

  /// `live` is what lies in scratch memory on entry. Those in `outlives` are needed afterwards.
  void visit(const Region& region, Values live, const ValueSet& outlives) {
    ValueMap<size_t> last_use;
    size_t position = 0;
    for (const Op& op : region.ops) {
      for (const Value& value : captures(op)) last_use[value] = position;
      ++position;
    }
    for (const Value& value : region.yields) last_use[value] = position;
    const auto needed_from = [&](const Value& value, size_t from) {
      return outlives.contains(value) || (last_use.contains(value) && last_use.at(value) >= from);
    };
    position = 0;
    for (const Op& op : region.ops) {
      std::erase_if(live, [&](const Value& value) { return !needed_from(value, position); });
      ++position;
      if (op.kind() == OpClass::Stage && op.result().is_tensor()) place(op.result(), live);
      if (op.kind() == OpClass::Control) {
        const ValueSet reread = op.code == Opcode::Loop ? used_by(op.body()) : ValueSet();
        ValueSet later;
        for (const Value& value : live) {
          // What the body of a loop reads from outside, the next trip reads again.
          if (needed_from(value, position) || reread.contains(value)) later.insert(value);
        }
        visit_control(op, live, later);
      }
      for (const Value& result : op.results) {
        if (!slots_[result].empty()) live.push_back(result);
      }
    }
  }

  void visit_control(const Op& op, Values live, const ValueSet& later) {
    if (op.code == Opcode::Loop) {
      for (size_t i = 0; i < op.results.size(); ++i) {
        if (!op.results[i].is_tensor()) continue;
        live.push_back(op.body().args[i + 1]);
        slots_[live.back()] = slots_[op.results[i]] = {kAnywhere};
      }
      return visit(op.body(), live, later);
    }
    for (const Region& arm : op.regions) {
      visit(arm, live, later);
      for (size_t i = 0; i < op.results.size(); ++i) {
        const Slots yielded = slots_[arm.yields[i]];
        slots_[op.results[i]].insert(yielded.begin(), yielded.end());
      }
    }
  }

  int pool_for(const Type& type) {
    const std::optional<int64_t> bytes = slot_bytes(type);
    const auto found = std::ranges::find(plan.pools, bytes, &Pool::bytes);
    if (found != plan.pools.end()) return found - plan.pools.begin();
    plan.pools.push_back({bytes});
    return std::ssize(plan.pools) - 1;
  }

  void place(const Value& tensor, const Values& live) {
    if (plan.placements.contains(tensor)) return;
    Placement& at = plan.placements[tensor];
    at.pool = pool_for(tensor.type());
    Pool& pool = plan.pools[at.pool];
    at.on_demand = !pool.bytes;
    Slots taken;
    Values holders;
    bool any_roams = false;
    for (const Value& value : live) {
      const Slots& own = slots_[value];
      // A tensor with fixed extents was made with them, so it is in the pool of that size.
      const bool roams = own.contains(kAnywhere) &&
                         (!value.type().is_static() || slot_bytes(value.type()) == pool.bytes);
      if (!roams && !std::ranges::contains(own, at.pool, &Slots::value_type::first)) continue;

      any_roams |= roams;
      taken.insert(own.begin(), own.end());
      holders.push_back(value);
    }
    while (taken.contains({at.pool, at.slot})) ++at.slot;
    // Choose when the sample runs if every slot is in use on some path, but on no path are all.
    if (any_roams || (at.slot == pool.slots && std::ssize(holders) < pool.slots)) {
      at.slot = 0;
      at.avoid = holders;
    }
    for (int i = 0; i <= std::ssize(at.avoid); ++i) slots_[tensor].insert({at.pool, at.slot + i});
    pool.slots = std::max<int>(pool.slots, at.slot + at.avoid.size() + 1);
  }

  /// Where each tensor may be.
  ValueMap<Slots> slots_;
};

}  // namespace

MemoryPlan plan_memory(const Program& program, const OutputTypes& outputs) {
  return MemoryPlanner(program, outputs).plan;
}

}  // namespace ab::passes
