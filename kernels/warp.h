// Wide accesses and separable filters, for emitted CUDA code.
namespace ab::math {

/// Neighbouring elements in registers. Indices must be known once loops are unrolled.
template <class T, i32 kCount>
class Run {
 public:
  /// `kIsReadOnly` is as for `load`.
  template <bool kIsReadOnly>
  AB_FN static Run load_from(const T* from) {
    Run run;
    if (u64(from) % sizeof(Chunk) == 0) {
#pragma unroll
      for (i32 i = 0; i < kWords; i += kChunkWords) {
        const Chunk chunk =
            load<kIsReadOnly>(reinterpret_cast<const Chunk*>(from) + i / kChunkWords);
        memcpy(run.words_ + i, &chunk, sizeof chunk);
      }
    } else {
#pragma unroll
      for (i32 i = 0; i < kCount; ++i) run.set(i, load<kIsReadOnly>(from + i));
    }
    return run;
  }

  AB_FN T operator[](i32 i) const {
    const u32 bits = words_[i / kPerWord] >> i % kPerWord * 8 * sizeof(T);
    return bitcast<T>(bits);
  }

  /// Each element is set once.
  AB_FN void set(i32 i, T value) {
    u32 bits = 0;
    memcpy(&bits, &value, sizeof value);
    words_[i / kPerWord] |= bits << i % kPerWord * 8 * sizeof(T);
  }

  /// `to` is in a tensor that a stage makes, whose runs are always aligned.
  AB_FN void store(T* to) const {
#pragma unroll
    for (i32 i = 0; i < kWords; i += kChunkWords) {
      Chunk chunk;
      memcpy(&chunk, words_ + i, sizeof chunk);
      reinterpret_cast<Chunk*>(to)[i / kChunkWords] = chunk;
    }
  }

 private:
  static constexpr i32 kPerWord = 4 / sizeof(T), kWords = kCount / kPerWord;
  static constexpr i32 kChunkWords = kWords % 4 == 0 ? 4 : kWords % 2 == 0 ? 2 : 1;
  struct alignas(4 * kChunkWords) Chunk {
    u32 words[kChunkWords];
  };

  u32 words_[kWords] = {};
};

AB_FN i32 warp_max(i32 value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kWholeWarp, value);
#else
  return warp_reduce(value, [](i32 a, i32 b) { return max(a, b); });
#endif
}

/// One axis of a Filter.
struct Taps {
  AB_FN Taps(i32 from, i32 count, const f32* of_first, i32 to_next)
      : first(from), end(from + count), weights(of_first), pitch(to_next) {}

  i32 first, end;
  const f32* weights;
  i32 pitch;  ///< from one tap's weight to the next
};

/// The Filter primitive along one row of a stage, for a whole warp. The lanes together sum a window
/// of the image's columns vertically into shared memory, and each then mixes its own columns of it.
/// A window holds kWindow sums. `kIsReadOnly` is as for `load`, for the image and the weights.
template <class T, i32 kChannels, i32 kWindow, bool kIsReadOnly, i32 kTapUnroll>
class RowFilter {
 public:
  AB_FN explicit RowFilter(i32* shared)
      : sums_(reinterpret_cast<f32*>(shared) + broadcast(threadIdx.x / 32) * kWindow) {}

  /// `points_left` counts the points of the row after those of this call.
  AB_FN void operator()(View image, Taps down, Taps across, i32 points_left,
                        f32 (&pixel)[kChannels]) {
    if (__all_sync(kWholeWarp, across.first >= begin_ && across.end <= end_)) {
      sum_across(across, across.end, pixel);
    } else {
      do {
        place_window(across, points_left, image.extent[1]);
        sum_down(image, down);
        const i32 count = max(min(across.end, end_) - across.first, 0);
        sum_across(across, across.first + count, pixel);
        across.first += count;
        across.weights += count * across.pitch;
      } while (__any_sync(kWholeWarp, across.first < across.end));
    }
#pragma unroll
    for (i32 c = 0; c < kChannels; ++c) pixel[c] *= kRestore;
  }

 private:
  static constexpr i32 kColumns = kWindow / kChannels;
  /// Elements that a lane sums side by side.
  static constexpr i32 kGroup = 10, kTailGroup = 5;
  static_assert(kWindow % (32 * kGroup) == 0);

  // A small unsigned integer needs no conversion: its bits are a subnormal float, 2^-149 times as
  // large. Scaling by powers of two changes no rounding, and GPUs take subnormals at full speed.
  static constexpr bool kAsSubnormal = sizeof(T) <= 2 && T(-1) > T(0);
  static constexpr f32 kBoost = kAsSubnormal ? 0x1p120f : 1, kRestore = kAsSubnormal ? 0x1p29f : 1;
  AB_FN static f32 real(T x) { return kAsSubnormal ? bitcast<f32>(u32(x)) : f32(x); }

  /// Covers the first column that a lane still needs, and as many as fit of those that later calls
  /// will need if they go on in the same direction.
  AB_FN void place_window(Taps across, i32 points_left, i32 width) {
    const i32 high = warp_max(across.end);
    const i32 low = -warp_max(across.first < across.end ? -across.first : -high);
    const i32 drift =
        __shfl_sync(kWholeWarp, across.end, 31) - __shfl_sync(kWholeWarp, across.end, 0);
    const i32 ahead = min(min(abs(drift) + 1, kColumns) * min(points_left, 1 << 20) / 31, kColumns);
    end_ = min(drift < 0 ? high : min(high + ahead, width), low + kColumns);
    begin_ = drift < 0 ? max(max(low - ahead, 0), end_ - kColumns) : low;
  }

  /// Adds the taps up to column `stop` to `pixel`.
  AB_FN void sum_across(const Taps& across, i32 stop, f32 (&pixel)[kChannels]) const {
    const f32* from = sums_ + (across.first - begin_) * kChannels;
    const f32* weights = across.weights;
#pragma unroll 1
    for (i32 count = stop - across.first; count > 0; count -= kTapUnroll) {
      f32 weight[kTapUnroll];
#pragma unroll
      for (i32 tap = 0; tap < kTapUnroll; ++tap) {
        if (tap < count) weight[tap] = load<kIsReadOnly>(weights + tap * across.pitch);
      }
#pragma unroll
      for (i32 tap = 0; tap < kTapUnroll; ++tap) {
#pragma unroll
        for (i32 c = 0; c < kChannels; ++c) {
          if (tap < count) pixel[c] = fma(weight[tap], from[tap * kChannels + c], pixel[c]);
        }
      }
      from += kTapUnroll * kChannels;
      weights += kTapUnroll * across.pitch;
    }
  }

  AB_FN void sum_down(View image, Taps down) {
    const i32 pitch = image.extent[1] * kChannels, length = (end_ - begin_) * kChannels;
    const T* corner = at<T>(image.data) + down.first * pitch + begin_ * kChannels;
    // How far the lowest row may be read, since the tensor ends.
    const i32 room = (image.extent[0] - down.end + 1) * pitch - begin_ * kChannels;
    __syncwarp();
    const i32 lane = threadIdx.x % 32;
    i32 start = 0;
#pragma unroll 1
    for (; start < min(length - 32 * kTailGroup, room - 32 * kGroup + 1); start += 32 * kGroup)
      sum_group<kGroup>(corner + lane + start, pitch, down, sums_ + lane + start);
    if (start < min(length, room - 32 * kTailGroup + 1)) {
      sum_group<kTailGroup>(corner + lane + start, pitch, down, sums_ + lane + start);
      start += 32 * kTailGroup;
    }
#pragma unroll 1
    for (i32 i = start + lane; i < length; i += 32)
      sum_group<1>(corner + i, pitch, down, sums_ + i);
    __syncwarp();
  }

  /// Adds `weight` times a lane's first `kCount` elements of `row` to `sums`.
  template <i32 kCount>
  AB_FN static void add_row(const T* row, f32 weight, f32* sums) {
    constexpr i32 kLast = kCount - 1;
    if constexpr (kLast > 0) add_row<kLast>(row, weight, sums);
    sums[kLast] = fma(weight, real(load_element<kIsReadOnly, 32 * kLast>(row)), sums[kLast]);
  }

  template <i32 kCount>
  AB_FN static void sum_group(const T* from, i32 pitch, Taps down, f32* to) {
    f32 sums[kCount] = {};
#pragma unroll 1
    for (i32 left = down.end - down.first; left > 0;
         --left, from += pitch, down.weights += down.pitch) {
      add_row<kCount>(from, load<kIsReadOnly>(down.weights) * kBoost, sums);
    }
#pragma unroll
    for (i32 g = 0; g < kCount; ++g) to[32 * g] = sums[g];
  }

  f32* sums_;
  i32 begin_ = 0, end_ = 0;  ///< the columns in the window
};

}  // namespace ab::math
