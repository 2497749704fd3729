#pragma once

#include <exception>
#include <future>
#include <memory>
#include <mutex>

#include "backend_cpu/thread_arena.h"
#include "runtime/loader_options.h"
#include "runtime/source.h"

namespace ab {

/// Samples that have been read, for some slots of a batch.
struct Reading {
  std::vector<Draw> draws = {};      ///< one a slot
  Inputs inputs = {};                ///< for the slots that could be read
  std::vector<Failure> unread = {};  ///< the others
};

/// One rank's part of one window of an epoch.
struct EpochStep {
  std::shared_ptr<const EpochOrder> order;
  uint64_t begin = 0, end = 0;  ///< the window; empty if the epoch is over
  size_t dealt = 0;             ///< the slots beyond these are padding
  Reading reading = {};
  bool is_contiguous = false;  ///< whether the rank gets one run of positions, not every n-th
};

/// What came of a step.
struct StepResult {
  uint64_t end = 0;  ///< of the window
  Batch batch = {};  ///< may be empty
  std::vector<Skipped> skipped = {};
  size_t dropped = 0;
  std::exception_ptr error = {};  ///< why there is no batch, if that is no one sample's fault
};

/// So that they need not be read.
void remove_unused_fields(ir::Program& program);

/// Deals, reads and runs the steps of one rank. One thread may `read` while another does the rest.
class BatchMaker {
 public:
  BatchMaker(ir::Program program, std::shared_ptr<const Source> source,
             const LoaderOptions& options, Shard shard);

  /// The number of steps in which this rank gets samples, in an epoch of this many positions.
  uint64_t steps(uint64_t positions) const;

  EpochStep read(std::shared_ptr<const EpochOrder> order, uint64_t begin);
  std::future<Outputs> start(Reading& reading, const Parameters& parameters);
  /// Takes what `start` gave, and fills the gaps if batches must be full.
  StepResult finish(const EpochStep& step, Outputs outputs);

 private:
  uint64_t position(const EpochStep& step, size_t slot) const;
  /// The first position that substitutes may come from.
  uint64_t pool_begin(uint64_t begin) const;
  Draw substitute(const EpochStep& step, size_t slot, uint32_t attempt) const;
  Reading read(const EpochStep& step, std::vector<Draw> draws);
  Outputs run(const EpochStep& step, std::vector<Draw> draws);
  void find_substitutes(const EpochStep& step, std::vector<size_t> slots, std::vector<Draw>& draws,
                        std::vector<uint32_t>& attempts);

  std::shared_ptr<const Source> source_;
  std::vector<ir::Field> wanted_;
  bool wants_ids_ = false;
  std::unique_ptr<Executor> executor_;
  Shard shard_;
  size_t batch_size_;
  uint64_t window_;
  LastBatch last_batch_;
  bool to_host_;
  bool contiguous_padding_;
  ThreadArena arena_;
  std::mutex source_mutex_;
};

}  // namespace ab
