#include <algorithm>
#include <chrono>
#include <print>

#include "launcher/commands.h"
#include "launcher/loading.h"
#include "launcher/report_file.h"
#include "runtime/loader.h"
#include "runtime/report.h"

namespace ab::launcher {
namespace {

/// Prefetching starts over with each epoch, so a small data set is gone through several times in
/// one.
void lengthen_epochs(LoaderOptions& settings, uint64_t samples) {
  constexpr uint64_t kBatches = 256, kMostIds = 1 << 20;
  const uint64_t window = settings.batch_size * settings.shard.value_or(Shard{}).world_size;
  const uint64_t length = std::min(kBatches, kMostIds / window) * window;
  if (samples >= length || samples == 0) return;
  settings.sampling.sampler = [length, samples](uint32_t /*epoch*/) {
    std::vector<int64_t> ids(length);
    for (uint64_t i = 0; i < length; ++i) ids[i] = i % samples;
    return ids;
  };
}

/// Takes batches as fast as they come, and leaves what it measured in the loader's stats.
void measure(Loader& loader, const RunOptions& running, const BenchOptions& options) {
  loader.set_epoch(running.epoch);
  loader.set_parameters(running.parameters);
  Loader::Pass pass = loader.start();
  const auto take = [&] {
    if (loader.next(pass)) return;
    pass = loader.start();
    if (!loader.next(pass)) throw Error("there is nothing to time, as a whole epoch gave no batch");
  };
  // These take memory and build graphs, which later ones use again.
  for (size_t i = 0; i <= running.loader.prefetch; ++i) take();
  loader.reset_stats();
  using Clock = std::chrono::steady_clock;
  const auto end = Clock::now() + std::chrono::duration<double>(options.seconds);
  uint64_t taken = 0;
  do {
    take();
  } while (options.batches ? ++taken < *options.batches : Clock::now() < end);
}

}  // namespace

void bench(const Job& job, const RunOptions& running, const BenchOptions& options) {
  if (options.trace && !running.overwrite) check_report_target(*options.trace);
  Loading loading(job, running);
  lengthen_epochs(loading.settings, loading.source->size());
  std::optional<Loader> loader;
  const auto run_once = [&](bool profile) {
    loading.settings.profile = profile;
    measure(loader.emplace(loading.program, loading.source, loading.settings), running, options);
    return loader->stats();
  };
  Stats stats = run_once(false);
  if (!options.no_profile) {
    Stats profiled = run_once(true);
    stats.kernels = std::move(profiled.kernels);
    stats.branches = std::move(profiled.branches);
  }
  std::print("{}", options.json ? to_json(stats) : to_text(stats));
  if (options.trace) loader->write_trace(*options.trace);
}

}  // namespace ab::launcher
