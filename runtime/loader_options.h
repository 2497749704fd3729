#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/device.h"
#include "runtime/ranks.h"
#include "runtime/sampler.h"

// What goes into a Loader, and what comes out.
namespace ab {

using Parameters = std::map<std::string, double>;

enum class LastBatch : uint8_t {
  Partial,  ///< each sample exactly once; batches may be short, and ranks differ in their steps
  Drop,     ///< full batches and equal steps; what is left of the epoch is not used
  Pad,      ///< full batches and equal steps; substitutes complete the last window
};

enum class OnError : uint8_t { Raise, Skip };

inline constexpr size_t kMaxPrefetch = 1024;

struct LoaderOptions {
  size_t batch_size = 64;
  uint64_t seed = 0;
  Sampling sampling = {};
  /// Required with several ranks. Otherwise Partial by default.
  std::optional<LastBatch> last_batch = {};
  /// Required where the environment has several ranks: `Ranks::from_environment().shard` takes this
  /// process's share, and `Shard{}` everything.
  std::optional<Shard> shard = {};
  OnError on_error = OnError::Raise;
  double max_skipped = 0.01;  ///< as a fraction of the epoch
  /// The most bytes in batches that the caller still holds; 0 for no limit.
  uint64_t memory_limit = 0;
  size_t prefetch = 3;   ///< batches under way or ready
  bool to_host = false;  ///< whether a GPU's outputs are copied to the host
  /// Whether to time each kernel, count each arm and keep a trace. It costs some speed.
  bool profile = false;
  Options execution = {};
  /// Under LastBatch::Pad, gives the samples of an incomplete last step to the lowest ranks. All
  /// padding is then at the end when the ranks' batches are concatenated.
  bool contiguous_padding = false;
};

struct Batch {
  Columns columns = {};
  std::vector<int64_t> ids = {};
  /// The rows that stand in for a sample that failed or was dropped, or that are padding.
  std::vector<int32_t> substitutes = {};

  size_t size() const { return ids.size(); }
};

/// A sample that failed.
struct Skipped {
  int64_t id;
  std::string message;  ///< its file and the cause
};

}  // namespace ab
