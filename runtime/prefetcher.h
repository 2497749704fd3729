#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <thread>

#include "runtime/batch_maker.h"

namespace ab {

/// Works ahead of the caller within one epoch: one thread reads steps, and another runs them. What
/// it holds is only a guess at what will be asked for next, and is thrown away if that is wrong.
class Prefetcher {
 public:
  Prefetcher(std::unique_ptr<BatchMaker> maker, size_t depth, std::shared_ptr<Meter> meter);
  /// Waits for the reading and the batch that are under way.
  ~Prefetcher();

  const BatchMaker& maker() const { return *maker_; }

  /// The result of the step that begins there, or null if it is not ready yet.
  std::shared_ptr<StepResult> find(const std::shared_ptr<const EpochOrder>& order, uint64_t begin);
  /// Returns when the step that was last asked for is ready, or the time is up.
  void wait(std::chrono::milliseconds most);
  /// Moves on from the step that was found, and keeps `depth` steps in hand from now on.
  void pop(size_t depth);
  /// Forgets every step.
  void clear();
  /// Runs the steps in hand again, without reading them again.
  void set_parameters(Parameters parameters);

 private:
  struct Entry {
    EpochStep step;
    std::exception_ptr read_error = {};
    bool started = false;
    std::shared_ptr<StepResult> result = {};
  };
  struct Running;

  void restart(std::shared_ptr<const EpochOrder> order, uint64_t begin);
  void read_steps();
  void run_steps();
  void finish(Running& running);

  std::unique_ptr<BatchMaker> maker_;
  std::shared_ptr<Meter> meter_;
  std::mutex mutex_;
  std::condition_variable can_read_, can_run_, done_;
  size_t depth_;
  std::shared_ptr<const EpochOrder> order_;
  uint64_t front_ = 0;                 ///< where the first entry begins
  std::optional<uint64_t> next_read_;  ///< none at the end of the epoch, and after an error
  std::deque<std::shared_ptr<Entry>> entries_;
  Parameters parameters_;
  uint64_t restarts_ = 0, parameter_changes_ = 0;
  bool stopping_ = false;
  /// Declared last, so that they are joined before the other members are destroyed.
  std::jthread reader_, runner_;
};

}  // namespace ab
