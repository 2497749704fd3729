#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "launcher/job.h"
#include "runtime/loader_options.h"
#include "runtime/preview/preview.h"

// The launcher's verbs. Each throws on failure.
namespace ab::launcher {

struct RunOptions {
  LoaderOptions loader = {.last_batch = LastBatch::Partial};
  std::optional<std::filesystem::path> data, out;
  std::optional<size_t> batch_size;
  uint32_t epoch = 0;
  Parameters parameters;
  bool no_shard = false;
  bool overwrite = false;  ///< whether an output may replace a file that no earlier run wrote
  /// Each replaces the spec's.
  std::optional<size_t> cache_bytes;
  std::optional<bool> cache_on_device;
  std::optional<double> nvjpeg;
};

/// On SIGINT, SIGTERM or SIGHUP, it removes its unfinished files and ends the process.
void run(const Job& job, const RunOptions& options);

struct BenchOptions {
  double seconds = 3;
  std::optional<uint64_t> batches;  ///< replaces `seconds`
  bool no_profile = false, json = false;
  std::optional<std::filesystem::path> trace;
};

/// Times the job as it would run in training, and then again with a profile.
void bench(const Job& job, const RunOptions& running, const BenchOptions& options);

/// Lowers the job for every target, and lists its outputs.
void check(const Job& job);

enum class Explain : uint8_t { All, Passes, Plan, Graph, Source };

struct ExplainOptions {
  Target target = Target::Cuda;
  Branches branches = Branches::Auto;
  Explain part = Explain::All;
};

void explain(const Job& job, const ExplainOptions& options);

/// Prints the path of some samples, and writes their pictures to `out`.
void show_preview(const Job& job, const preview::Request& request,
                  const std::optional<std::filesystem::path>& out, bool overwrite);

/// Prints each op whose name contains the text, with its parameters and what it does.
void list_ops(const std::string& text);

/// Prints the state of each part of the machine's set-up, with the fix for any that is missing.
/// It fails if the default device needs one of those.
void doctor();

}  // namespace ab::launcher
