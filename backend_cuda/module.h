#pragma once

#include <vector>

#include "backend_cuda/api.h"
#include "codegen/source.h"

namespace ab::cuda {

/// A plan with its kernels loaded on the current device.
class Module {
 public:
  /// Distinct kernels are compiled in parallel, and equal ones once.
  Module(Plan plan, int device);

  /// Queues one node, for a batch of up to `capacity` samples. A loop's split needs its
  /// `condition`.
  void launch(size_t index, const uint64_t* table, size_t capacity,
              const cudaGraphConditionalHandle* condition, cudaStream_t stream) const;
  /// The most blocks of this size in a grid. Kernels loop over any further work, which keeps the
  /// launch of an arm that no sample takes short.
  size_t max_blocks(int threads) const;

  const Plan plan;
  const codegen::Source source;
  /// Where each node's part of the table starts, in words. The last entry is the table's size.
  std::vector<size_t> table_offsets{0};
  /// The elements of each of the plan's constants, in device memory.
  const std::vector<std::shared_ptr<void>> constants;

 private:
  int multiprocessors_ = 0;
  std::vector<Library> libraries_;
  std::vector<cudaKernel_t> kernels_;  ///< by node; null for a split
};

}  // namespace ab::cuda
