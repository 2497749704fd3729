#include <thrust/iterator/counting_iterator.h>

#include <cub/device/device_select.cuh>

#include "kernels/compact.h"

namespace ab::cuda {
namespace {

constexpr int kGatherThreads = 256;

/// CUB takes its item count from the host, so it goes over the whole capacity, and this masks out
/// what lies past the batch.
struct IsKept {
  const CompactTable* table;

  __device__ bool operator()(int sample) const {
    return static_cast<uint64_t>(sample) < table->size &&
           reinterpret_cast<const int*>(table->status)[sample] == 0;
  }
};

/// The workspace holds the count, then the rows, then CUB's scratch.
size_t scratch_offset(int capacity) {
  return (sizeof(int) * (capacity + size_t{1}) + 255) / 256 * 256;
}

template <class Unit>
__device__ void copy_rows(const CompactColumn& column, const int* rows, int count) {
  const uint64_t width = column.bytes / sizeof(Unit), units = width * count;
  for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < units; i += gridDim.x * blockDim.x) {
    const uint64_t row = width == 1 ? i : i / width;
    reinterpret_cast<Unit*>(column.to)[i] =
        reinterpret_cast<const Unit*>(column.from)[rows[row] * width + (i - row * width)];
  }
}

__global__ __launch_bounds__(kGatherThreads) void gather_rows(const CompactColumn* columns,
                                                              int count, const int* kept) {
  for (int i = 0; i < count; ++i) {
    const CompactColumn column = columns[i];
    if (column.bytes % 16 == 0) {
      copy_rows<uint4>(column, kept + 1, *kept);
    } else if (column.bytes % 4 == 0) {
      copy_rows<unsigned>(column, kept + 1, *kept);
    } else {
      copy_rows<unsigned char>(column, kept + 1, *kept);
    }
  }
}

cudaError_t select(void* scratch, size_t& bytes, const CompactTable* table, int* kept, int capacity,
                   cudaStream_t stream) {
  return cub::DeviceSelect::If(scratch, bytes, thrust::counting_iterator<int>(0),
                               kept ? kept + 1 : nullptr, kept, capacity, IsKept{table}, stream);
}

}  // namespace

cudaError_t compact_workspace_bytes(int capacity, size_t* bytes) {
  const cudaError_t status = select(nullptr, *bytes, nullptr, nullptr, capacity, nullptr);
  *bytes += scratch_offset(capacity);
  return status;
}

cudaError_t launch_compact(const CompactTable* table, int columns, int capacity, void* workspace,
                           size_t workspace_bytes, int max_blocks, cudaStream_t stream) {
  int* kept = static_cast<int*>(workspace);
  size_t scratch_bytes = workspace_bytes - scratch_offset(capacity);
  const cudaError_t status = select(static_cast<char*>(workspace) + scratch_offset(capacity),
                                    scratch_bytes, table, kept, capacity, stream);
  if (status != cudaSuccess || columns == 0) return status;
  const auto* first = reinterpret_cast<const CompactColumn*>(table + 1);
  void* arguments[] = {&first, &columns, &kept};
  return cudaLaunchKernel(reinterpret_cast<const void*>(gather_rows), dim3(max_blocks),
                          dim3(kGatherThreads), arguments, 0, stream);
}

}  // namespace ab::cuda
