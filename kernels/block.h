// What the threads of a CUDA block do together, for emitted code. Every thread of the block calls
// each function, and each but `warp_reduce` ends at a barrier. A block is a whole number of warps.
namespace ab::math {

constexpr u32 kWholeWarp = 0xffffffffu;

/// How many blocks of `block_threads` make `threads`, or fill a multiprocessor if it holds fewer.
constexpr i32 count_resident_blocks(i32 threads, i32 block_threads) {
#if __CUDA_ARCH__ == 750
  constexpr i32 kMaxThreads = 768;  // It holds 1,024, at which filters spill registers.
#elif __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
  constexpr i32 kMaxThreads = 2048;
#else
  constexpr i32 kMaxThreads = 1536;
#endif
  const i32 blocks = (threads < kMaxThreads ? threads : kMaxThreads) / block_threads;
  return blocks > 0 ? blocks : 1;
}

/// Lane 0's `value`. The compiler knows that all lanes share the result, so it keeps what follows
/// from it in the warp's uniform registers, and branches on it without divergence.
AB_FN u32 broadcast(u32 value) { return __shfl_sync(kWholeWarp, value, 0); }

/// Room for a word from each warp. It is outside the templates so that their instances share it.
AB_FN u64* warp_words() {
  __shared__ u64 words[32];
  return words;
}

/// Runs `compute` on one thread and gives its result to all.
template <class Compute>
AB_FN u64 once(Compute compute) {
  u64& result = *warp_words();
  if (threadIdx.x == 0) result = compute();
  __syncthreads();
  const u64 value = result;
  __syncthreads();
  return value;
}

template <class T, class Combine>
AB_FN T warp_reduce(T value, Combine combine) {
  for (int offset = 16; offset > 0; offset /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, offset));
  }
  return value;
}

template <class T, class Combine>
AB_FN T block_reduce(T value, Combine combine) {
  T* of_warp = reinterpret_cast<T*>(warp_words());
  value = warp_reduce(value, combine);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warp[0];
  for (u32 warp = 1; warp < blockDim.x / 32; ++warp) value = combine(value, of_warp[warp]);
  __syncthreads();
  return value;
}

/// Zeroed counters in shared memory, for a histogram.
AB_FN i32* begin_counts(i32* counts, i32 count) {
  for (i32 i = threadIdx.x; i < count; i += blockDim.x) counts[i] = 0;
  __syncthreads();
  return counts;
}

AB_FN void end_counts(const i32* counts, i32 count, i32* out) {
  __syncthreads();
  for (i32 i = threadIdx.x; i < count; i += blockDim.x) out[i] = counts[i];
  __syncthreads();
}

/// Running sums along each row, a warp to a row.
AB_FN void scan_rows(const i32* in, i32* out, i32 elements, i32 width) {
  const i32 lane = threadIdx.x % 32;
  for (i64 row = i64(threadIdx.x / 32) * width; row < elements;
       row += i64(blockDim.x / 32) * width) {
    i32 before = 0;
    for (i32 x = lane; x - lane < width; x += 32) {
      i32 sum = x < width ? in[row + x] : 0;
      for (i32 offset = 1; offset < 32; offset *= 2) {
        const i32 left = __shfl_up_sync(kWholeWarp, sum, offset);
        if (lane >= offset) sum = add(sum, left);
      }
      sum = add(sum, before);
      if (x < width) out[row + x] = sum;
      before = __shfl_sync(kWholeWarp, sum, 31);
    }
  }
  __syncthreads();
}

}  // namespace ab::math
