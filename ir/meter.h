#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <span>

#include "ir/stats.h"

namespace ab {

/// Follows the bytes of one kind of memory that the process holds.
class Gauge {
 public:
  void add(int64_t bytes);
  int64_t peak() const { return peak_; }

 private:
  std::atomic<int64_t> held_ = 0, peak_ = 0;
};
inline Gauge gpu_memory, pinned_memory;

/// Collects the measurements of one loader and its executors. Safe on any thread.
class Meter {
 public:
  using Clock = std::chrono::steady_clock;

  /// Times a phase on this thread for as long as it lives, and is an NVTX range. Without a meter it
  /// is only the range.
  class Span {
   public:
    Span(Meter* meter, Phase phase);
    ~Span();
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;

   private:
    Meter* meter_;
    Phase phase_;
    Clock::time_point begin_;
  };

  /// Time spent in one of `Stats::kernels`.
  struct Lap {
    size_t kernel;
    Clock::duration taken;
    uint64_t runs;
  };

  /// One bar of the trace.
  struct Event {
    Clock::time_point begin;
    Clock::duration taken;
    int32_t thread;  ///< or kGpu
    uint32_t what;   ///< a Phase, or the number of phases plus a kernel's index
  };
  static constexpr int32_t kGpu = INT32_MAX;  ///< no thread has this number
  /// The trace forgets all but the latest.
  static constexpr size_t kMaxEvents = 1 << 18;

  /// With `profile`, executors also time kernels and count arms, and there is a trace.
  explicit Meter(bool profile) : profile_(profile) {}
  static bool profiles(const Meter* meter) { return meter && meter->profile_; }

  /// Calls `change` with the totals, on one thread at a time, and returns what it does.
  template <class Change>
  auto update(const Change& change) {
    const std::lock_guard lock(mutex_);
    return change(totals_);
  }
  /// Appends to `Stats::kernels` or `Stats::branches`, and returns the index of the first.
  template <class T>
  size_t declare(std::vector<T> Stats::* list, const std::vector<T>& more) {
    return update([&](Stats& stats) {
      (stats.*list).insert((stats.*list).end(), more.begin(), more.end());
      return (stats.*list).size() - more.size();
    });
  }
  /// Adds laps that followed each other from `begin`, on this thread or once the GPU was free.
  void add_laps(Clock::time_point begin, std::span<const Lap> laps, bool on_gpu);

  Stats stats() const;
  std::deque<Event> events() const;
  /// Sets every count and time to zero, and empties the trace.
  void reset();

 private:
  void trace(const Event& event);

  const bool profile_;
  std::array<std::atomic<Clock::rep>, kPhaseNames.size()> ticks_ = {};
  mutable std::mutex mutex_;
  Stats totals_;
  std::deque<Event> events_;
  Clock::time_point gpu_free_;
};

}  // namespace ab
