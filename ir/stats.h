#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/batch.h"

namespace ab {

enum class Phase : uint8_t {
  Read,     ///< the reading thread is in the source
  Run,      ///< the running thread is at work on a batch; the next three happen meanwhile
  Decode,   ///< summed over threads
  Compute,  ///< in the CPU's kernel, summed over threads; only beside decoding, or in a profile
  GpuWait,  ///< the running thread waits for the GPU
  Wait,     ///< the consumer waits for a batch
};
inline constexpr std::array<const char*, 6> kPhaseNames{"read",    "run",      "decode",
                                                        "compute", "gpu_wait", "wait"};

/// A CUDA kernel, or a stage of the CPU's one kernel.
struct KernelStats {
  std::string name;
  std::vector<Loc> lines = {};  ///< those with work in it
  uint64_t runs = 0;            ///< launches on CUDA; samples on the CPU
  double seconds = 0, seconds_per_batch = 0;

  void add_line(const Loc& loc);
  /// Adds those of the op and of all that is nested in it.
  void add_lines(const ir::Op& op);
};

struct BranchStats {
  Loc loc;
  std::string kind;  ///< ir::kIf or ir::kCases
  /// By arm, how often it was taken by the samples that were kept.
  std::vector<uint64_t> samples;
};

/// What a loader has done since its first pass began, or since its last reset.
struct Stats {
  std::string device = {};
  int threads = 0;
  double seconds = 0;  ///< up to the last step that the consumer took
  uint64_t batches = 0, samples = 0, dropped = 0, skipped = 0;
  uint64_t late_batches = 0;  ///< those that were not ready when they were asked for
  /// With those that were only prefetched. All that follows is work on these.
  uint64_t batches_made = 0;
  std::array<double, kPhaseNames.size()> phase_seconds = {};
  DecodeCounts decoded = {};
  /// Over the life of the process: its resident memory, and all that Anabranch held through CUDA.
  uint64_t peak_host_bytes = 0, peak_gpu_bytes = 0, peak_pinned_bytes = 0;
  /// Empty unless the loader profiles.
  std::vector<KernelStats> kernels = {};
  std::vector<BranchStats> branches = {};

  double seconds_in(Phase phase) const { return phase_seconds[std::to_underlying(phase)]; }
  double samples_per_second() const { return seconds > 0 ? samples / seconds : 0; }
  double per_batch(double total) const { return batches_made > 0 ? total / batches_made : 0; }
  /// The share of the time in which the consumer waited for data.
  double waiting() const;
  /// "consumer" if that hardly waits; else "reading", "decoding", "computing", "uploading" or
  /// "gpu".
  std::string_view limited_by() const;
};

}  // namespace ab
