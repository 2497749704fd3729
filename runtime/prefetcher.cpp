#include "runtime/prefetcher.h"

#include <algorithm>
#include <utility>

#include "codegen/cancellation.h"
#include "ir/meter.h"

namespace ab {

struct Prefetcher::Running {
  std::shared_ptr<Entry> entry;
  uint64_t parameter_changes = 0;
  std::future<Outputs> outputs = {};
  std::exception_ptr error = {};
};

Prefetcher::Prefetcher(std::unique_ptr<BatchMaker> maker, size_t depth,
                       std::shared_ptr<Meter> meter)
    : maker_(std::move(maker)), meter_(std::move(meter)), depth_(depth) {}

Prefetcher::~Prefetcher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  can_read_.notify_one();
  can_run_.notify_one();
}

void Prefetcher::restart(std::shared_ptr<const EpochOrder> order, uint64_t begin) {
  entries_.clear();
  order_ = std::move(order);
  front_ = begin;
  next_read_ = order_ ? std::optional(begin) : std::nullopt;
  ++restarts_;
  can_read_.notify_one();
}

std::shared_ptr<StepResult> Prefetcher::find(const std::shared_ptr<const EpochOrder>& order,
                                             uint64_t begin) {
  const std::lock_guard lock(mutex_);
  // Destroying the thread requests a stop, which cancels the step under way.
  const auto start_thread = [this](void (Prefetcher::*loop)()) {
    return std::jthread([this, loop](std::stop_token token) {
      const CancellationScope scope(std::move(token));
      (this->*loop)();
    });
  };
  if (!reader_.joinable()) reader_ = start_thread(&Prefetcher::read_steps);
  if (!runner_.joinable()) runner_ = start_thread(&Prefetcher::run_steps);
  if (order != order_ || begin != front_) restart(order, begin);
  return entries_.empty() ? nullptr : entries_.front()->result;
}

void Prefetcher::wait(std::chrono::milliseconds most) {
  std::unique_lock lock(mutex_);
  done_.wait_for(lock, most, [&] { return !entries_.empty() && entries_.front()->result; });
}

void Prefetcher::pop(size_t depth) {
  {
    const std::lock_guard lock(mutex_);
    front_ = entries_.front()->step.end;
    entries_.pop_front();
    depth_ = depth;
  }
  can_read_.notify_one();
}

void Prefetcher::clear() {
  const std::lock_guard lock(mutex_);
  restart(nullptr, 0);
}

void Prefetcher::set_parameters(Parameters parameters) {
  const std::lock_guard lock(mutex_);
  parameters_ = std::move(parameters);
  ++parameter_changes_;
  for (const std::shared_ptr<Entry>& entry : entries_) {
    entry->started = false;
    entry->result.reset();
  }
  can_run_.notify_one();
}

void Prefetcher::read_steps() {
  std::unique_lock lock(mutex_);
  while (true) {
    can_read_.wait(lock, [&] { return stopping_ || (next_read_ && entries_.size() < depth_); });
    if (stopping_) return;
    const uint64_t restarts = restarts_, begin = next_read_.value_or(0);
    const auto entry = std::make_shared<Entry>(Entry{{order_, begin, begin}});
    lock.unlock();
    try {
      const Meter::Span span(meter_.get(), Phase::Read);
      entry->step = maker_->read(entry->step.order, begin);
    } catch (const std::exception&) {
      entry->read_error = std::current_exception();
    }
    lock.lock();
    if (restarts != restarts_) continue;
    next_read_ = entry->step.end > begin ? std::optional(entry->step.end) : std::nullopt;
    entries_.push_back(entry);
    can_run_.notify_one();
  }
}

/// Starts each step before it awaits the one before, so that a GPU works while the host decodes.
void Prefetcher::run_steps() {
  Running previous;
  while (true) {
    Running current;
    Parameters parameters;
    {
      std::unique_lock lock(mutex_);
      const auto waiting = [&] { return std::ranges::find(entries_, false, &Entry::started); };
      can_run_.wait(lock,
                    [&] { return stopping_ || previous.entry || waiting() != entries_.end(); });
      if (stopping_) return;
      if (const auto entry = waiting(); entry != entries_.end()) {
        (*entry)->started = true;
        current = {*entry, parameter_changes_, {}, (*entry)->read_error};
        parameters = parameters_;
      }
    }
    try {
      if (current.entry && !current.error) {
        const Meter::Span span(meter_.get(), Phase::Run);
        current.outputs = maker_->start(current.entry->step.reading, parameters);
      }
    } catch (const std::exception&) {
      current.error = std::current_exception();
    }
    finish(previous);
    if (!current.outputs.valid() ||
        current.outputs.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
      finish(current);
    }
    previous = std::move(current);
  }
}

void Prefetcher::finish(Running& running) {
  if (!running.entry) return;
  Running taken = std::exchange(running, {});
  auto result = std::make_shared<StepResult>(StepResult{.error = taken.error});
  try {
    if (!taken.error) {
      const Meter::Span span(meter_.get(), Phase::Run);
      Outputs outputs = taken.outputs.get();
      meter_->update([&](Stats& stats) {
        stats.decoded += outputs.decoded;
        stats.batches_made += !taken.entry->step.reading.draws.empty();
      });
      *result = maker_->finish(taken.entry->step, std::move(outputs));
    }
  } catch (const std::exception&) {
    result->error = std::current_exception();
  }
  {
    const std::lock_guard lock(mutex_);
    if (taken.parameter_changes == parameter_changes_) taken.entry->result = std::move(result);
  }
  done_.notify_all();
}

}  // namespace ab
