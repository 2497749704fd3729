#include "ir/stats.h"

#include <algorithm>

namespace ab {

void KernelStats::add_line(const Loc& loc) {
  const Loc line = loc.substr(0, loc.find('\n'));  // without the calls that led there
  if (!line.empty() && !std::ranges::contains(lines, line)) lines.push_back(line);
}

void KernelStats::add_lines(const ir::Op& op) {
  for (const ir::Region& region : op.regions)
    ir::walk(region, [&](const ir::Op& inner) { add_line(inner.loc); });
  add_line(op.loc);
}

double Stats::waiting() const {
  return seconds > 0 ? std::min(1.0, seconds_in(Phase::Wait) / seconds) : 0;
}

std::string_view Stats::limited_by() const {
  constexpr double kHardly = 0.05;
  const double run = seconds_in(Phase::Run), gpu = seconds_in(Phase::GpuWait),
               decode = seconds_in(Phase::Decode);
  if (waiting() < kHardly) return "consumer";
  if (seconds_in(Phase::Read) > run) return "reading";
  if (!device.starts_with("cuda"))
    return decode > seconds_in(Phase::Compute) ? "decoding" : "computing";
  if (gpu > run / 2) return "gpu";
  return decode / threads > (run - gpu) / 2 ? "decoding" : "uploading";
}

}  // namespace ab
