#include "backend_cpu/stopwatch.h"

#include <format>
#include <utility>

namespace ab::cpu {
namespace {

/// A loop may take any number of laps, so they are handed over this many at a time.
constexpr size_t kMostLaps = 256;

void find_timed(const ir::Region& region, std::vector<const ir::Op*>& found) {
  for (const ir::Op& op : region.ops) {
    if (op.kind() == ir::OpClass::Stage || op.code == ir::Opcode::Callback) {
      found.push_back(&op);
    } else {
      for (const ir::Region& inner : op.regions) find_timed(inner, found);
    }
  }
}

}  // namespace

Stopwatch::Stopwatch(Plan& plan, Meter* meter)
    : math::HostClock{[](math::HostClock* self, math::i32 entry) {
        static_cast<Stopwatch*>(self)->charge(entry, entry > 0);
      }},
      meter_(Meter::profiles(meter) ? meter : nullptr) {
  if (!meter_) return;
  if (plan.nodes[0].mapping != Mapping::Lanes) find_timed(plan.program->body, plan.timed);
  std::vector<KernelStats> kernels{{"scalars"}};
  for (const ir::Op* op : plan.timed) {
    kernels.push_back({std::format("{} {}", info(op->code).name, to_string(op->result().type()))});
    kernels.back().add_lines(*op);
  }
  first_ = meter_->declare(&Stats::kernels, kernels);
}

void Stopwatch::start() {
  if (!meter_) return;
  laps_.reserve(kMostLaps);  // emitted code cannot be unwound
  begin_ = last_ = Meter::Clock::now();
}

void Stopwatch::stop(size_t samples) {
  if (!meter_) return;
  charge(0, samples);
  report();
}

void Stopwatch::charge(size_t entry, uint64_t runs) {
  const Meter::Clock::time_point now = Meter::Clock::now();
  laps_.push_back({first_ + entry, now - std::exchange(last_, now), runs});
  if (laps_.size() < kMostLaps) return;
  report();
  start();
}

void Stopwatch::report() {
  meter_->add_laps(begin_, laps_, false);
  laps_.clear();
}

}  // namespace ab::cpu
