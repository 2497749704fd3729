#include <csignal>
#include <format>
#include <print>

#include "ir/output_types.h"
#include "launcher/commands.h"
#include "launcher/loading.h"
#include "launcher/output_folder.h"
#include "launcher/progress.h"
#include "runtime/loader.h"

namespace ab::launcher {
namespace {

volatile std::sig_atomic_t received_signal = 0;

struct Interrupted {};

/// Lets the run stop while it waits for a batch, and remove its drafts. A second signal ends it at
/// once.
void defer_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_handler = [](int signal) { received_signal = signal; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

void stop_on_signal() {
  if (received_signal != 0) throw Interrupted();
}

/// The next batch, with a line for each sample that was skipped on the way to it.
std::optional<Batch> next_batch(Loader& loader, Loader::Pass& pass, Progress& progress) {
  const size_t reported = pass.skipped().size();
  const uint64_t position = pass.position();
  std::optional<Batch> batch = loader.next(pass, [](const std::function<void()>& wait) {
    stop_on_signal();
    wait();
  });
  stop_on_signal();
  for (const Skipped& skipped : std::span(pass.skipped()).subspan(reported))
    progress.print("skipped " + skipped.message);
  progress.advance(pass.position() - position);
  return batch;
}

}  // namespace

void run(const Job& job, const RunOptions& options) {
  const Loading loading(job, options);
  const auto& [settings, thread_limit, source, program] = loading;
  const std::string device = Device::find(settings.execution.device).name();
  const Shard shard = settings.shard.value_or(Shard{});

  const std::vector<Type> types = ir::OutputTypes(program).resolve(
      bind_parameters(program.parameters, {.parameters = options.parameters}));
  std::vector<ir::Field> fields = ir::result_fields(program);
  for (size_t i = 0; i < fields.size() && !program.collate; ++i) fields[i].type = types[i];
  Loader loader(program, source, settings);
  loader.set_epoch(options.epoch);
  loader.set_parameters(options.parameters);
  defer_signals();
  std::optional<OutputFolder> folder;
  if (options.out)
    folder.emplace(OutputOptions{*options.out, shard, options.overwrite, source->get_array_files()},
                   fields);

  std::optional<Progress> progress(source->size());
  Loader::Pass pass = loader.start();
  size_t kept = 0;
  try {
    while (const std::optional<Batch> batch = next_batch(loader, pass, *progress)) {
      if (folder) folder->append(batch->columns, batch->ids);
      kept += batch->size();
    }
  } catch (const Interrupted&) {
    // The loader is left running, since its destructor would wait for the samples under way.
    progress.reset();
    folder.reset();
    std::fputs("interrupted; nothing was written\n", stderr);
    std::raise(received_signal);
    std::_Exit(1);
  }
  const size_t removed_count = folder ? folder->commit() : 0;
  const double seconds = progress->seconds();
  progress.reset();

  const size_t total = kept + pass.dropped() + pass.skipped().size();
  if (shard.world_size > 1) std::print("rank {} of {}: ", shard.rank, shard.world_size);
  std::println("{} samples on {} in {:.2f} s ({:.0f} a second)", total, device, seconds,
               total / seconds);
  if (!pass.skipped().empty()) std::print("{} skipped, ", pass.skipped().size());
  if (pass.dropped() > 0) std::print("{} dropped, ", pass.dropped());
  if (kept < total) std::println("{} kept", kept);
  for (const ir::Field& output : fields)
    std::println("  {}: {}", output.name, describe(output.type));
  if (removed_count > 0) std::println("removed {} stale files of earlier runs", removed_count);
  std::println("{}", folder ? "written to " + folder->get_directory().string()
                            : "nothing was written; --out DIR keeps the results");
}

}  // namespace ab::launcher
