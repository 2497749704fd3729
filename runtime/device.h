#pragma once

#include <memory>
#include <optional>
#include <string>

#include "ir/executor.h"
#include "passes/plan.h"

namespace ab {

struct Device {
  enum class Kind : uint8_t { Reference, Cpu, Cuda };
  Kind kind;
  int index = 0;  ///< of the GPU

  /// From "auto", "cuda", "cuda:N", "cpu" or "reference". "auto" is CUDA where there is a GPU, else
  /// the CPU. Throws Error for any other name, and for a GPU that is absent or cannot be used.
  /// Without a number, the GPU is that of `local_rank`, by default the one from the environment.
  static Device find(const std::string& name, std::optional<int> local_rank = {});
  std::string name() const;
};

struct Options {
  std::string device = "auto";
  Branches branches = Branches::Auto;
  int threads = 0;                               ///< 0 for the available cores over the local ranks
  Callbacks callbacks = {};                      ///< by the names that `host_callback` gives
  std::function<int64_t(int64_t)> on_draw = {};  ///< as in Host
  DecodeOptions decode = {};
  bool one_stream = false;            ///< on CUDA, whether the arms of a branch take turns
  std::shared_ptr<Meter> meter = {};  ///< as in Host; a Loader brings its own
};

/// How many threads these options come to.
int host_threads(const Options& options);

/// Makes a traced program ready to run.
std::unique_ptr<Executor> compile(ir::Program program, const Options& options = {});

}  // namespace ab
