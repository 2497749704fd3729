#include <cub/block/block_scan.cuh>

#include "kernels/split.h"

namespace ab::cuda {
namespace {

constexpr int kSplitThreads = 256;

template <class T>
__device__ T* at(uint64_t address) {
  return reinterpret_cast<T*>(address);
}

/// Lists the samples of one arm, on one block, and returns how many there are. CUB's device-wide
/// compaction takes its item count from the host, which a nested split does not have, so each block
/// scans its way along the list.
__device__ __forceinline__ int compact(const SplitTable* table, unsigned arm, unsigned arms,
                                       int capacity) {
  using Scan = cub::BlockScan<int, kSplitThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scratch;
  const int* list = at<int>(table->list);
  const int count = list ? *at<int>(table->count) : static_cast<int>(table->size);
  int* chosen = at<int>(table->lists) + static_cast<size_t>(arm) * capacity;
  int written = 0;
  for (int start = 0; start < count; start += kSplitThreads) {
    const int position = start + static_cast<int>(threadIdx.x);
    int sample = 0;
    bool takes_arm = false;
    if (position < count) {
      sample = list ? list[position] : position;
      takes_arm = at<int>(table->status)[sample] == 0 &&
                  min(at<unsigned>(table->selector)[sample], arms - 1) == arm;
    }
    int before = 0, total = 0;
    Scan(scratch).ExclusiveSum(takes_arm ? 1 : 0, before, total);
    __syncthreads();  // all have read their entries, which may now be overwritten
    if (takes_arm) chosen[written + before] = sample;
    written += total;
  }
  if (threadIdx.x == 0) at<int>(table->counts)[arm] = written;
  return written;
}

__global__ __launch_bounds__(kSplitThreads) void split(const SplitTable* table, int capacity) {
  compact(table, blockIdx.x, gridDim.x, capacity);
}

__global__ __launch_bounds__(kSplitThreads) void split_loop(const SplitTable* table,
                                                            cudaGraphConditionalHandle condition) {
  const int going_on = compact(table, 0, 2, 0);
  if (threadIdx.x == 0) cudaGraphSetConditional(condition, going_on > 0);
}

}  // namespace

cudaError_t launch_split(const SplitTable* table, int arms, int capacity, cudaStream_t stream) {
  void* arguments[] = {&table, &capacity};
  return cudaLaunchKernel(reinterpret_cast<const void*>(split), dim3(arms), dim3(kSplitThreads),
                          arguments, 0, stream);
}

cudaError_t launch_loop_split(const SplitTable* table, cudaGraphConditionalHandle condition,
                              cudaStream_t stream) {
  void* arguments[] = {&table, &condition};
  return cudaLaunchKernel(reinterpret_cast<const void*>(split_loop), dim3(1), dim3(kSplitThreads),
                          arguments, 0, stream);
}

}  // namespace ab::cuda
