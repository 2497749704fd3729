#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <functional>
#include <iterator>
#include <memory>
#include <set>

#include "ir/stats.h"
#include "runtime/loader_options.h"
#include "runtime/source.h"

namespace ab {

class Prefetcher;
struct StepResult;

/// Batches of a pipeline over a source, epoch after epoch, made in the background. One thread at a
/// time may use it, and only in the process that made it.
///
///     for (const Batch& batch : loader) ...  // one epoch; the next loop is the next epoch
class Loader {
 public:
  /// One trip through an epoch. Several may be open at once, at the cost of their prefetching.
  class Pass {
   public:
    uint32_t epoch() const { return order_->epoch(); }
    /// How much of the epoch, over all ranks, the batches so far have covered.
    uint64_t position() const { return position_; }
    /// This rank's samples so far that failed, and how many the pipeline dropped.
    const std::vector<Skipped>& skipped() const { return skipped_; }
    uint64_t dropped() const { return dropped_; }

   private:
    friend Loader;
    std::shared_ptr<const EpochOrder> order_;
    uint64_t start_ = 0, position_ = 0, batches_ = 0, dropped_ = 0, jumps_ = 0;
    std::vector<Skipped> skipped_;
    std::set<int64_t> reported_;  ///< those of the step at `position_`, which may be tried again
    bool over_ = false;
    bool may_be_peek_ = false;
    std::shared_ptr<const void> lifetime_ = std::make_shared<char>();
  };

  /// Gets a function that waits a moment for the batch, and must call it. It may throw.
  using Waiter = std::function<void(const std::function<void()>& wait)>;

  /// Compiles the program. Only the fields that it uses are read; one named `sample_id` gets the
  /// id.
  Loader(ir::Program program, std::shared_ptr<const Source> source, LoaderOptions options = {});
  ~Loader();

  Shard shard() const { return shard_; }
  /// This rank's steps in a whole epoch. Under LastBatch::Partial, it gives no batch for a step
  /// whose samples all fail or are dropped.
  uint64_t size();

  /// Starts the next epoch. A pass from which no batch is taken uses up no epoch. Nor does a peek:
  /// the loader's first pass, if it is left after one batch that did not end the epoch.
  Pass start();
  /// The next batch, which is never empty, or none at the end. After SampleFailed, the next call
  /// gives that batch without the failed samples. After any other error, it tries the step again.
  std::optional<Batch> next(Pass& pass, const Waiter& waiter = {});

  /// Returns whether the pass has no step left for this rank. For a stream, that waits for the next
  /// step to be read.
  bool is_at_end(const Pass& pass, const Waiter& waiter = {});

  /// The epoch that the next pass has.
  uint32_t epoch() const { return upcoming_.epoch; }
  /// Keeps the position of a loaded state if that is in this epoch.
  void set_epoch(uint32_t epoch);
  /// Changes those that are named, from the next batch returned.
  void set_parameters(const Parameters& changes);

  /// A small JSON object that says how far the batches returned have got. It holds nothing of the
  /// rank, the world size or the batch size.
  std::string state_dict();
  /// The same for the start of the next pass, and always with the fingerprint of that epoch's
  /// order.
  std::string get_next_pass_state();
  /// Makes the next pass go on from there, with the state's seed. Throws Error, and changes
  /// nothing, if the state is of another data set or order.
  void load_state_dict(std::string_view state);

  /// Where the time has gone. runtime/report.h turns it into text or JSON.
  Stats stats() const;
  /// Starts the counts, the times and the trace afresh.
  void reset_stats();
  /// Writes the latest events, for Perfetto or Chrome. Throws Error unless the loader profiles.
  void write_trace(const std::filesystem::path& file) const;

  struct Iterator {
    Loader* loader;
    Pass pass;
    std::optional<Batch> batch = {};

    Batch& operator*() { return batch.value(); }
    Iterator& operator++() {
      batch.reset();
      batch = loader->next(pass);
      return *this;
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch; }
  };
  Iterator begin() { return std::move(++Iterator{this, start()}); }
  static std::default_sentinel_t end() { return {}; }

 private:
  struct Cursor {
    uint32_t epoch = 0;
    uint64_t position = 0;
  };

  Prefetcher& prefetcher() const;
  Meter& meter() const;
  const std::shared_ptr<const EpochOrder>& order(uint32_t epoch);
  Cursor consumed() const;
  std::string format_state(Cursor cursor, bool with_order);
  void jump(Cursor to);
  /// Waits for the step at the position of `pass`. Sets `was_late` if it was not ready.
  std::shared_ptr<StepResult> wait_for_step(const Pass& pass, const Waiter& waiter, bool& was_late);
  void note_progress(const Pass& pass);
  void count_step(const StepResult& step, bool late);
  void report(Pass& pass, std::vector<Skipped> skipped, uint64_t end) const;
  /// Counts the batch against the memory limit, and gives how many more may be prepared.
  size_t charge(Batch& batch);

  std::shared_ptr<const Source> source_;
  LoaderOptions options_;
  Shard shard_;
  int process_;
  std::vector<ir::Parameter> declared_;
  Parameters parameters_;
  std::unique_ptr<Prefetcher> prefetcher_;
  std::shared_ptr<const EpochOrder> order_;  ///< the last that was needed
  Cursor consumed_, upcoming_;
  /// The pass that moved `consumed_` last, and the last unfinished one that is more than a peek.
  std::weak_ptr<const void> latest_, loop_;
  Cursor in_loop_;
  /// Counts calls that chose `upcoming_`. A pass from before the last one leaves it alone.
  uint64_t jumps_ = 0;
  bool has_returned_batch_ = false;
  std::optional<std::chrono::steady_clock::time_point> measured_since_;
  std::shared_ptr<std::atomic<uint64_t>> held_bytes_ = std::make_shared<std::atomic<uint64_t>>();
};

}  // namespace ab
