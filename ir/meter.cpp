#include "ir/meter.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <utility>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

namespace ab {
namespace {

// These do next to nothing unless a tool such as Nsight Systems is attached.
#ifdef NVTX_VERSION
nvtxDomainHandle_t nvtx_domain() {
  static const nvtxDomainHandle_t kDomain = nvtxDomainCreateA("anabranch");
  return kDomain;
}

void push_range(const char* name) {
  nvtxEventAttributes_t range{};
  range.version = NVTX_VERSION;
  range.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = name;
  nvtxDomainRangePushEx(nvtx_domain(), &range);
}

void pop_range() { nvtxDomainRangePop(nvtx_domain()); }
#else
void push_range(const char* /*name*/) {}
void pop_range() {}
#endif

double in_seconds(Meter::Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

int32_t this_thread() {
  thread_local const int32_t kThread = gettid();
  return kThread;
}

/// Not from getrusage, whose figure starts at that of the process which launched this one.
uint64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  uint64_t kilobytes = 0;
  for (std::string word; kilobytes == 0 && status >> word;) {
    if (word == "VmHWM:") status >> kilobytes;
  }
  return kilobytes * 1024;
}

}  // namespace

void Gauge::add(int64_t bytes) {
  const int64_t held = held_ += bytes;
  for (int64_t peak = peak_; peak < held && !peak_.compare_exchange_weak(peak, held);) {
  }
}

Meter::Span::Span(Meter* meter, Phase phase) : meter_(meter), phase_(phase) {
  push_range(kPhaseNames[std::to_underlying(phase)]);
  if (meter) begin_ = Clock::now();
}

Meter::Span::~Span() {
  pop_range();
  if (!meter_) return;
  const Clock::duration taken = Clock::now() - begin_;
  meter_->ticks_[static_cast<size_t>(phase_)].fetch_add(taken.count(), std::memory_order_relaxed);
  if (!meter_->profile_) return;
  const std::lock_guard lock(meter_->mutex_);
  meter_->trace({begin_, taken, this_thread(), static_cast<uint32_t>(phase_)});
}

void Meter::trace(const Event& event) {
  if (events_.size() == kMaxEvents) events_.pop_front();
  events_.push_back(event);
}

void Meter::add_laps(Clock::time_point begin, std::span<const Lap> laps, bool on_gpu) {
  constexpr std::chrono::microseconds kWorthTracing(1);
  const std::lock_guard lock(mutex_);
  if (on_gpu) begin = std::max(begin, gpu_free_);
  for (const Lap& lap : laps) {
    KernelStats& kernel = totals_.kernels[lap.kernel];
    kernel.runs += lap.runs;
    kernel.seconds += in_seconds(lap.taken);
    if (lap.taken >= kWorthTracing) {
      trace({begin, lap.taken, on_gpu ? kGpu : this_thread(),
             static_cast<uint32_t>(kPhaseNames.size() + lap.kernel)});
    }
    begin += lap.taken;
  }
  if (on_gpu) gpu_free_ = begin;
}

Stats Meter::stats() const {
  std::unique_lock lock(mutex_);
  Stats stats = totals_;
  lock.unlock();
  for (size_t i = 0; i < ticks_.size(); ++i)
    stats.phase_seconds[i] = in_seconds(Clock::duration(ticks_[i].load()));
  for (KernelStats& kernel : stats.kernels)
    kernel.seconds_per_batch = stats.per_batch(kernel.seconds);
  stats.peak_host_bytes = peak_resident_bytes();
  stats.peak_gpu_bytes = gpu_memory.peak();
  stats.peak_pinned_bytes = pinned_memory.peak();
  return stats;
}

std::deque<Meter::Event> Meter::events() const {
  const std::lock_guard lock(mutex_);
  return events_;
}

void Meter::reset() {
  const std::lock_guard lock(mutex_);
  for (auto& ticks : ticks_) ticks = 0;
  totals_ = {.kernels = std::move(totals_.kernels), .branches = std::move(totals_.branches)};
  for (KernelStats& kernel : totals_.kernels) kernel = {kernel.name, kernel.lines};
  for (BranchStats& branch : totals_.branches) std::ranges::fill(branch.samples, 0);
  events_.clear();
}

}  // namespace ab
