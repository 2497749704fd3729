#include "runtime/loader.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <format>

#include "frontend/json.h"
#include "ir/files.h"
#include "ir/formatting.h"
#include "ir/meter.h"
#include "runtime/prefetcher.h"
#include "runtime/report.h"

namespace ab {
namespace {

/// Of the state's format. Every later release must read each earlier version.
constexpr int kStateVersion = 1;

Shard checked_shard(const LoaderOptions& options) {
  if (!options.shard) {
    const Shard found = Ranks::from_environment().shard;
    if (found.world_size == 1) return found;
    throw Error(std::format(
        "this process is rank {} of {}, so the loader must be told how to shard\n"
        "  help: shard=\"auto\" gives each rank its share, and shard=False gives each everything",
        found.rank, found.world_size));
  }
  const Shard shard = *options.shard;
  if (shard.rank < 0 || shard.rank >= shard.world_size)
    throw Error(std::format("there is no rank {} in a world of {}", shard.rank, shard.world_size));
  if (shard.world_size > 1 && !options.last_batch) {
    throw Error(
        "with several ranks, last_batch must be chosen\n"
        "  help: \"drop\" or \"pad\" give every rank the same number of full batches, for "
        "training; "
        "\"partial\" gives each sample exactly once, for evaluation");
  }
  return shard;
}

void check(const LoaderOptions& options, const Source& source) {
  if (options.batch_size < 1 || options.batch_size > kMaxElements)
    throw Error(std::format("batch_size must be from 1 to 2^30, not {}", options.batch_size));
  if (options.prefetch < 1 || options.prefetch > kMaxPrefetch)
    throw Error(
        std::format("prefetch must be from 1 to {}, not {}", kMaxPrefetch, options.prefetch));
  if (!(options.max_skipped >= 0 && options.max_skipped <= 1)) {
    throw Error(std::format("max_skipped is a fraction of the epoch, from 0 to 1, not {}",
                            format_float(options.max_skipped)));
  }
  const Sampling& sampling = options.sampling;
  if (source.size() == kStream &&
      (sampling.shuffle || sampling.sampler || !sampling.weights.empty())) {
    throw Error(
        "this source can only be read in order, so it takes no shuffle, weights or sampler\n"
        "  help: shuffle inside it, or use one that has a length and can be indexed");
  }
  sampling.check(source.size());
}

uint64_t bytes_in(const Column& column, size_t size) {
  uint64_t bytes = column.type.is_static() ? size * column.type.bytes() : 0;
  for (const View& view : column.ragged) bytes += byte_size(column.type, view.extents);
  return bytes;
}

/// 64 bits are kept as text, since many readers of JSON round large numbers.
uint64_t word(const Json& node) {
  const std::string text = node.string();
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, 16);
  if (error != std::errc() || end != text.data() + text.size())
    node.fail("expected hexadecimal digits, not " + node.dump());
  return value;
}

}  // namespace

Loader::Loader(ir::Program program, std::shared_ptr<const Source> source, LoaderOptions options)
    : source_(std::move(source)),
      options_(std::move(options)),
      shard_(checked_shard(options_)),
      process_(getpid()),
      declared_(program.parameters) {
  check(options_, *source_);
  if (std::shared_ptr<const Source> specialized = source_->specialize(program))
    source_ = std::move(specialized);
  options_.execution.meter = std::make_shared<Meter>(options_.profile);
  prefetcher_ = std::make_unique<Prefetcher>(
      std::make_unique<BatchMaker>(std::move(program), source_, options_, shard_),
      options_.memory_limit > 0 ? 1 : options_.prefetch, options_.execution.meter);
}

Loader::~Loader() {
  // A forked process has none of the threads, so nothing that they use can be taken apart.
  if (getpid() != process_) std::ignore = prefetcher_.release();
}

Prefetcher& Loader::prefetcher() const {
  if (getpid() == process_) return *prefetcher_;
  throw Error(
      "a loader cannot be used after a fork, as its threads stay in the parent\n"
      "  help: make it in the process that uses it");
}

Meter& Loader::meter() const {
  prefetcher();  // one of its threads may have held the meter's lock at a fork
  return *options_.execution.meter;
}

const std::shared_ptr<const EpochOrder>& Loader::order(uint32_t epoch) {
  if (!order_ || order_->epoch() != epoch)
    order_ = std::make_shared<EpochOrder>(options_.sampling, source_->size(), options_.seed, epoch);
  return order_;
}

uint64_t Loader::size() {
  if (source_->size() == kStream) throw Error("the length of this source is not known");
  return prefetcher_->maker().steps(order(consumed().epoch)->size());
}

Loader::Pass Loader::start() {
  prefetcher().clear();
  if (!measured_since_) measured_since_ = Meter::Clock::now();
  Pass pass;
  pass.order_ = order(upcoming_.epoch);
  pass.start_ = pass.position_ = upcoming_.position;
  pass.jumps_ = jumps_;
  pass.may_be_peek_ = !has_returned_batch_;
  prefetcher().find(pass.order_, pass.position_);
  note_progress(pass);
  return pass;
}

void Loader::note_progress(const Pass& pass) {
  // A state with another seed has been loaded, and cannot describe this pass.
  if (pass.order_->seed() != options_.seed) return;
  const uint64_t remaining = pass.order_->size() - pass.position_;
  const bool has_steps_left = options_.last_batch == LastBatch::Drop
                                  ? remaining >= options_.batch_size * shard_.world_size
                                  : remaining > 0;
  const bool is_peek = !pass.over_ && (pass.batches_ == 0 ||
                                       (pass.batches_ == 1 && pass.may_be_peek_ && has_steps_left));
  has_returned_batch_ |= pass.batches_ > 0;
  if (pass.jumps_ == jumps_)
    upcoming_ = is_peek ? Cursor{pass.epoch(), pass.start_} : Cursor{pass.epoch() + 1, 0};
  consumed_ = pass.over_ ? upcoming_ : Cursor{pass.epoch(), pass.position_};
  latest_ = pass.lifetime_;
  // A pass that has given one batch while a loop is running does not take that loop's place.
  const std::shared_ptr<const void> loop = loop_.lock();
  if (pass.batches_ <= 1 && (loop ? loop != pass.lifetime_ : pass.batches_ == 0)) return;
  loop_ = pass.over_ ? nullptr : pass.lifetime_;
  in_loop_ = consumed_;
}

/// A peek inside a loop counts only while it lasts, or a checkpoint would skip the loop's rest.
Loader::Cursor Loader::consumed() const {
  return latest_.expired() && !loop_.expired() ? in_loop_ : consumed_;
}

std::shared_ptr<StepResult> Loader::wait_for_step(const Pass& pass, const Waiter& waiter,
                                                  bool& was_late) {
  Prefetcher& ahead = prefetcher();
  std::optional<Meter::Span> waiting;
  while (true) {
    if (std::shared_ptr<StepResult> result = ahead.find(pass.order_, pass.position_)) return result;
    if (!waiting) waiting.emplace(&meter(), Phase::Wait);
    was_late = true;
    const auto wait = [&] { ahead.wait(std::chrono::milliseconds(50)); };
    waiter ? waiter(wait) : wait();
  }
}

bool Loader::is_at_end(const Pass& pass, const Waiter& waiter) {
  if (pass.over_) return true;
  if (source_->size() != kStream)
    return prefetcher().maker().steps(pass.order_->size() - pass.position_) == 0;
  bool was_late = false;
  const std::shared_ptr<StepResult> result = wait_for_step(pass, waiter, was_late);
  return !result->error && result->end == pass.position_;
}

std::optional<Batch> Loader::next(Pass& pass, const Waiter& waiter) {
  Prefetcher& ahead = prefetcher();
  bool was_late = false;
  while (!pass.over_) {
    const std::shared_ptr<StepResult> result = wait_for_step(pass, waiter, was_late);
    source_->check_unchanged();
    report(pass, result->skipped, result->end);
    if (result->error) {
      ahead.clear();
      std::rethrow_exception(result->error);
    }
    ahead.pop(charge(result->batch));
    count_step(*result, was_late);
    pass.over_ = result->end == pass.position_;
    if (pass.over_) ahead.clear();  // Another pass at this position must read the end again.
    pass.position_ = result->end;
    pass.reported_.clear();
    pass.dropped_ += result->dropped;
    pass.batches_ += result->batch.size() > 0;
    note_progress(pass);
    if (result->batch.size() > 0) return std::move(result->batch);
  }
  return std::nullopt;
}

void Loader::count_step(const StepResult& step, bool late) {
  const std::chrono::duration<double> passed = Meter::Clock::now() - *measured_since_;
  options_.execution.meter->update([&](Stats& stats) {
    stats.seconds = passed.count();
    stats.samples += step.batch.size();
    stats.dropped += step.dropped;
    stats.skipped += step.skipped.size();
    stats.batches += step.batch.size() > 0;
    stats.late_batches += step.batch.size() > 0 && late;
  });
}

void Loader::report(Pass& pass, std::vector<Skipped> skipped, uint64_t end) const {
  std::erase_if(skipped, [&](const Skipped& sample) { return pass.reported_.contains(sample.id); });
  if (skipped.empty()) return;
  for (const Skipped& sample : skipped) pass.reported_.insert(sample.id);
  pass.skipped_.append_range(skipped);
  if (options_.on_error == OnError::Raise) {
    throw SampleFailed(skipped[0].message +
                       (skipped.size() > 1
                            ? std::format("\n  {} more of its batch failed", skipped.size() - 1)
                            : ""));
  }
  // A stream is taken to be no shorter than this, or its first bad sample would always be too many.
  constexpr uint64_t kShortestStream = 1000;
  const uint64_t length =
      source_->size() == kStream ? std::max(end, kShortestStream) : pass.order_->size();
  const double budget = options_.max_skipped * static_cast<double>(length);
  // A rank sees only its own failures. It stops once they are clearly more than its part.
  constexpr double kChance = 16, kRounding = 1e-6;
  const double allowed = std::min(budget, 2 * budget / shard_.world_size + kChance);
  if (static_cast<double>(pass.skipped_.size()) <= allowed + kRounding) return;
  throw SampleFailed(
      std::format("too many samples failed: {}{}, where max_skipped is {} of {}. The last was\n{}",
                  pass.skipped_.size(), shard_.world_size > 1 ? " on this rank alone" : "",
                  format_float(options_.max_skipped), length, skipped.back().message));
}

size_t Loader::charge(Batch& batch) {
  const uint64_t limit = options_.memory_limit, held = *held_bytes_;
  if (limit == 0) return options_.prefetch;
  uint64_t total = 0;
  for (const auto& [name, column] : batch.columns) total += bytes_in(column, batch.size());
  if (held + total > limit) {
    throw Error(std::format(
        "the next batch takes {} bytes and earlier ones that are still held take {}, which is more "
        "than the memory_limit of {}\n  help: let go of earlier batches, or raise the limit",
        total, held, limit));
  }
  for (auto& [name, column] : batch.columns) {
    const uint64_t bytes = bytes_in(column, batch.size());
    *held_bytes_ += bytes;
    column.owner = {column.owner.get(), [owner = column.owner, counter = held_bytes_,
                                         bytes](const void*) { *counter -= bytes; }};
  }
  return std::clamp<uint64_t>((limit - held - total) / std::max<uint64_t>(total, 1), 1,
                              options_.prefetch);
}

void Loader::jump(Cursor to) {
  consumed_ = upcoming_ = to;
  loop_.reset();
  ++jumps_;
}

void Loader::set_epoch(uint32_t epoch) {
  jump({epoch, epoch == upcoming_.epoch ? upcoming_.position : 0});
}

void Loader::set_parameters(const Parameters& changes) {
  Parameters merged = changes;
  merged.insert(parameters_.begin(), parameters_.end());
  if (bind_parameters(declared_, {.parameters = merged}) ==
      bind_parameters(declared_, {.parameters = parameters_})) {
    return;
  }
  prefetcher().set_parameters(merged);
  parameters_ = std::move(merged);
}

std::string Loader::state_dict() {
  const Cursor cursor = consumed();
  return format_state(cursor, cursor.position > 0);
}

std::string Loader::get_next_pass_state() { return format_state(upcoming_, true); }

std::string Loader::format_state(Cursor cursor, bool with_order) {
  const auto [epoch, position] = cursor;
  return std::format(
      R"({{"version": {}, "epoch": {}, "position": {}, "seed": "{:x}", "samples": {}, )"
      R"("data": "{:016x}", "order": "{:016x}"}})",
      kStateVersion, epoch, position, options_.seed, source_->size() % kStream,
      source_->fingerprint(), with_order ? order(epoch)->fingerprint() : 0);
}

void Loader::load_state_dict(std::string_view state) {
  const Json root = Json::parse(state, "the loader's state");
  if (const int64_t version = root.at("version").integer(1, INT32_MAX); version > kStateVersion) {
    root.fail(std::format("it has version {}, and this release reads up to version {}", version,
                          kStateVersion));
  }
  const uint64_t samples = root.at("samples").integer(0, kStream), seed = word(root.at("seed"));
  if (samples != source_->size() % kStream || word(root.at("data")) != source_->fingerprint()) {
    root.fail(std::format(
        "it is of another data set, with {}\n  help: set_epoch starts an epoch on this one",
        samples == source_->size() % kStream
            ? "other samples"
            : std::format("{} samples, not {}", samples, source_->size() % kStream)));
  }
  const Cursor cursor{static_cast<uint32_t>(root.at("epoch").integer(0, UINT32_MAX)),
                      static_cast<uint64_t>(root.at("position").integer(0, INT64_MAX))};
  std::shared_ptr<const EpochOrder> saved;
  if (cursor.position > 0) {
    saved = std::make_shared<EpochOrder>(options_.sampling, source_->size(), seed, cursor.epoch);
    if (word(root.at("order")) != saved->fingerprint() || cursor.position > saved->size()) {
      root.fail(
          "it is from the middle of an epoch in another order\n"
          "  help: use the same shuffle, weights and repeats, and a sampler that depends only on "
          "the epoch");
    }
  }
  options_.seed = seed;
  order_ = std::move(saved);
  jump(cursor);
}

Stats Loader::stats() const {
  Stats stats = meter().stats();
  stats.device = Device::find(options_.execution.device).name();
  stats.threads = host_threads(options_.execution);
  return stats;
}

void Loader::reset_stats() {
  meter().reset();
  if (measured_since_) measured_since_ = Meter::Clock::now();
}

void Loader::write_trace(const std::filesystem::path& file) const {
  if (!options_.profile)
    throw Error("this loader keeps no trace\n  help: make it with the option 'profile'");
  write_file(file, trace_json(meter()));
}

}  // namespace ab
