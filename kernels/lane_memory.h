// Loads, stores and scans for emitted host code.
//
// A tensor is taken as `count` units of kBytes: elements, or whole uint8 pixels. A unit travels in
// the low bytes of a lane. Lanes past the end of a row hold any index at all, so no function here
// trusts an index to be in range.
namespace ab::math {

constexpr i32 kCacheLine = 64;
#if defined(AB_AVX512) && defined(__AVX512VBMI__)
constexpr bool kHasBytePermute = true;
#else
constexpr bool kHasBytePermute = false;
#endif

template <class V>
AB_FN V load_vector(const void* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

/// How many bytes `load_units` reads.
template <i32 kBytes>
constexpr i32 kLoadSpan = kBytes == 1 ? kLanes : 4 * kLanes;

/// Neighbouring units. Single bytes come zero-extended.
template <i32 kBytes>
AB_FN vi32 load_units(const u8* from) {
  if constexpr (kBytes == 1) {
#ifdef AB_AVX
    vi32 words;
    asm("vpmovzxbd %1, %0" : "=v"(words) : "m"(*reinterpret_cast<const u8(*)[kLanes]>(from)));
    return words;
#else
    AB_EACH_LANE(vi32, from[l]);
#endif
  } else if constexpr (kHasBytePermute) {
    const vbytes bytes = load_vector<vbytes>(from);
    return vi32(shuffle(bytes, bytes, [](int i) { return i / 4 * kBytes + i % 4; }));
  } else {
    // Bytes move only within 16-byte groups, which is what every processor does quickly.
    const vi32 words = load_vector<vi32>(from);
    const auto grouped =
        vbytes(shuffle(words, words, [](int i) { return i / 4 * kBytes + i % 4; }));
    return vi32(
        shuffle(grouped, grouped, [](int i) { return i / 16 * 16 + i % 16 / 4 * kBytes + i % 4; }));
  }
}

template <i32 kBytes>
AB_FN i32 load_unit(const u8* data, u64 index) {
  u32 word = 0;
#pragma GCC unroll 4
  for (i32 i = 0; i < kBytes; ++i) word |= u32(data[index * kBytes + i]) << 8 * i;
  return i32(word);
}

template <i32 kBytes>
__attribute__((noinline)) vi32 gather_by_lane(const u8* data, vu32 index) {
  AB_EACH_LANE(vi32, load_unit<kBytes>(data, index[l]));
}

#ifdef AB_AVX
template <i32 kScale>
AB_FN vu32 gather_words(const u8* data, vu32 offsets) {
  vu32 words{};
  const auto& memory = *reinterpret_cast<const u8(*)[1 << 30]>(data);
#ifdef AB_AVX512
  unsigned short mask = 0xffff;
  asm("vpgatherdd (%2,%3,%c4), %0%{%1%}"
      : "+&v"(words), "+Yk"(mask)
      : "r"(data), "v"(offsets), "i"(kScale), "m"(memory));
#else
  vu32 mask = ~words;
  asm("vpgatherdd %1, (%2,%3,%c4), %0"
      : "+&x"(words), "+&x"(mask)
      : "r"(data), "x"(offsets), "i"(kScale), "m"(memory));
#endif
  return words;
}
#endif

template <i32 kBytes>
AB_FN vi32 gather(const u8* data, i32 count, vi32 wanted) {
  const auto lesser = [](vu32 a, u32 limit) {
    const vu32 b = limit - vu32{};
    return a < b ? a : b;
  };
  const vu32 index = lesser(vu32(wanted), count - 1);
#ifdef AB_AVX
  if constexpr (kBytes == 4) return vi32(gather_words<4>(data, index));
  if (const u32 size = u32(count) * kBytes; __builtin_expect(size >= 4, true)) {
    // The last unit is read as the top of the last word, so that nothing past the end is touched.
    const vu32 offset = index * kBytes, start = lesser(offset, size - 4);
    return vi32(gather_words<1>(data, start) >> (offset - start) * 8);
  }
#endif
  return gather_by_lane<kBytes>(data, index);
}

/// Processors do not prefetch for gathers, so each miss would wait for memory. This reads a tensor
/// into the cache in order, unless a stage of so many `points` would use little of it.
template <i32 kBytes>
AB_FN void warm_up(const u8* data, i32 count, i32 points) {
  constexpr i32 kMostUnitsPerPoint = 4;
  if (count / kMostUnitsPerPoint > points) return;
  for (i64 i = 0; i < i64(count) * kBytes; i += kCacheLine)
    *static_cast<const volatile u8*>(data + i);
}

/// `gather`, for indices that are `base + kStride * lane` if `is_ramp`.
template <i32 kBytes, i32 kStride>
AB_FN vi32 gather(const u8* data, i32 count, vi32 wanted, i32 base, bool is_ramp) {
  constexpr i32 kStep = kStride > 0 ? kStride : -kStride,
                kFirst = kStride > 0 ? 0 : kStep * (kLanes - 1);
  static_assert(kStep == 1 || kStep == 2);
  const u64 lowest = u32(sub(base, kFirst)), upper = lowest + (kStep - 1) * kLanes;
  const u64 end = upper * kBytes + kLoadSpan<kBytes>;
  if (__builtin_expect(!is_ramp || end > u64(count) * kBytes, false)) {
    // Beyond a border, a clamped ramp stays on one unit.
    if (!any(wanted != wanted[0]) && u32(wanted[0]) < u32(count))
      return splat(load_unit<kBytes>(data, wanted[0]));
    return gather<kBytes>(data, count, wanted);
  }
  const vi32 words = load_units<kBytes>(data + lowest * kBytes);
  if constexpr (kStride == 1) return words;
  return shuffle(words, load_units<kBytes>(data + upper * kBytes),
                 [](int i) { return kFirst + kStride * i; });
}

/// `gather`, for indices that may turn out to be neighbours in a row, as a table's or a warp's may.
template <i32 kBytes>
AB_FN vi32 gather_in_row(const u8* data, i32 count, vi32 wanted) {
  if (any(sub(wanted, iota()) != wanted[0])) return gather<kBytes>(data, count, wanted);
  return gather<kBytes, 1>(data, count, wanted, wanted[0], true);
}

/// Asks for the unit some rows on from `index`. Processors foresee this only for rising addresses.
template <i32 kBytes>
AB_FN void prefetch_rows_on(u64 data, i32 index, i64 row_step) {
  constexpr i32 kRowsAhead = 4;
  __builtin_prefetch(at<u8>(data + (index + kRowsAhead * row_step) * kBytes));
}

/// `gather`, for 8-byte elements.
template <class T>
inline Lanes<T> gather_wide(const T* data, i32 count, vi32 index) {
  AB_EACH_LANE(Lanes<T>, data[u32(index[l]) < u32(count) ? index[l] : 0]);
}

/// Reads a table of 256 bytes at the low byte of each lane.
AB_FN vi32 look_up(const u8* table, vi32 index) {
#if defined(AB_AVX512) && defined(__AVX512VBMI__)
  const auto half = [&](const u8* from) {
    vi32 picked = index;
    asm("vpermi2b %2, %1, %0"
        : "+v"(picked)
        : "v"(load_vector<vi32>(from)), "v"(load_vector<vi32>(from + 64)));
    return picked;
  };
  return index < 128 ? half(table) : half(table + 128);
#else
  return gather<1>(table, 256, index);
#endif
}

/// The element of dtype T that starts at byte kOffset of each unit.
template <class T, i32 kOffset = 0>
AB_FN auto unpack(vi32 units) {
  if constexpr (kIsFloat<T>) {
    return vf32(units);
  } else if constexpr (kIsHalf<T>) {
    return wrap<u16>(units);
  } else if constexpr (kIsBool<T>) {
    return -(units & 1);
  } else {
    return wrap<T>(units >> 8 * kOffset);
  }
}

/// Stores neighbouring units. All `room` units from `to` on may be overwritten, so the caller must
/// work towards higher addresses.
template <i32 kBytes>
AB_FN void store_units(void* to, i32 room, vi32 words) {
  if constexpr (kBytes < 4 && kHasBytePermute) {
    words = vi32(shuffle(vbytes(words), vbytes(words), [](int i) {
      return i < kLanes * kBytes ? i / kBytes * 4 + i % kBytes : i;
    }));
  } else if constexpr (kBytes < 4) {
    const auto grouped = vi32(shuffle(vbytes(words), vbytes(words), [](int i) {
      return i % 16 < 4 * kBytes ? i / 16 * 16 + i % 16 / kBytes * 4 + i % 16 % kBytes : i;
    }));
    words = shuffle(grouped, grouped, [](int i) {
      return i < kLanes / 4 * kBytes ? i / kBytes * 4 + i % kBytes : i;
    });
  }
  constexpr i32 kSpan = (kBytes == 3 ? 4 : kBytes) * kLanes;
  if (__builtin_expect(i64(room) * kBytes >= kSpan, true)) {
    __builtin_memcpy(to, &words, kSpan);
  } else {
    const vi32 spilled = words;
    __builtin_memcpy(to, &spilled, min(room, kLanes) * kBytes);
  }
}

/// `store_units<4>` for a result that this thread will not read again: it bypasses the cache.
AB_FN void stream_units(void* to, i32 room, vi32 words) {
#ifdef AB_AVX
  if (room >= kLanes && u64(to) % sizeof words == 0) {
    asm("vmovntdq %1, %0" : "=m"(*static_cast<vi32*>(to)) : "v"(words));
    return;
  }
#endif
  store_units<4>(to, room, words);
}

/// `stream_units` for narrower units, which must come in order. It gathers them into whole lines.
class UnitStream {
 public:
  AB_FN explicit UnitStream(u8* to)
      : begin_(u64(to) % kCacheLine), end_(begin_), to_(to - begin_) {}

  template <i32 kBytes>
  AB_FN void put(i32 count, vi32 words) {
    store_units<kBytes>(held_ + end_, 4 * kLanes, words);
    end_ += count * kBytes;
    if (end_ < kBatch) return;
    i32 i = begin_ == 0 ? 0 : kCacheLine;
    if (begin_ != 0) __builtin_memcpy(to_ + begin_, held_ + begin_, kCacheLine - begin_);
    for (; i < kBatch; i += 4 * kLanes) stream_units(to_ + i, kLanes, load_vector<vi32>(held_ + i));
    __builtin_memcpy(held_, held_ + kBatch, 4 * kLanes);
    to_ += kBatch;
    end_ -= kBatch;
    begin_ = 0;
  }

  AB_FN void finish() { __builtin_memcpy(to_ + begin_, held_ + begin_, end_ - begin_); }

 private:
  static constexpr i32 kBatch = 512;

  alignas(kCacheLine) u8 held_[kBatch + 4 * kLanes];
  i64 begin_, end_;  ///< of what is held
  u8* to_;           ///< where `held_` goes
};

/// Vector kPart of these channels' elements, as they lie in memory when interleaved.
template <i32 kPart, i32 kChannel = 0, i32 kChannels>
AB_FN vi32 interleave(const vi32 (&channels)[kChannels], vi32 so_far) {
  so_far = shuffle(so_far, channels[kChannel], [](int l) {
    const int element = kPart * kLanes + l;
    return element % kChannels == kChannel ? kLanes + element / kChannels : l;
  });
  if constexpr (kChannel + 1 < kChannels) return interleave<kPart, kChannel + 1>(channels, so_far);
  return so_far;
}

/// Stores `room` pixels at most, from a vector for each channel, by `store_units` or
/// `stream_units`.
template <auto kStore, i32 kPart = 0, class T, i32 kChannels>
AB_FN void store_pixels(T* to, i32 room, const vi32 (&channels)[kChannels]) {
  const i32 left = room * kChannels - kPart * kLanes;
  if (left <= 0) return;
  kStore(to + kPart * kLanes, left, interleave<kPart>(channels, channels[0]));
  if constexpr (kPart + 1 < kChannels) store_pixels<kStore, kPart + 1>(to, room, channels);
}

/// Makes streamed stores visible to other threads.
AB_FN void end_streaming() {
#ifdef AB_AVX
  asm volatile("sfence" ::: "memory");
#endif
}

// For lanes that are samples: `active` rows of a column, of `width` elements each.

template <class T>
AB_FN auto gather_rows(const T* rows, i32 width, i32 active, vi32 position) {
  const vi32 index = add(iota() * width, position);
  if constexpr (sizeof(T) == 8) {
    return gather_wide(rows, active * width, index);
  } else {
    return unpack<T>(gather<sizeof(T)>(reinterpret_cast<const u8*>(rows), active * width, index));
  }
}

/// Not inlined, like `store_rows`: a record may have many columns, and each costs compile time.
/// A record has more columns than the processor's own prefetcher can follow.
template <class T>
AB_FN void prefetch_column(const T* rows) {
  for (u64 line = 0; line < sizeof(T) * kLanes; line += 64)
    __builtin_prefetch(at<u8>(u64(rows) + 4 * sizeof(T) * kLanes + line));
}

template <class T>
__attribute__((noinline, pure)) auto load_rows(const T* rows, i32 active) {
  prefetch_column(rows);
  T padded[4 / sizeof(T) > 1 ? 4 * kLanes / sizeof(T) : kLanes];
  if (active < kLanes || sizeof(T) == 2) {
    __builtin_memset(padded, 0, sizeof padded);
    rows = static_cast<const T*>(__builtin_memcpy(padded, rows, active * sizeof(T)));
  }
  if constexpr (sizeof(T) == 8) {
    return load_vector<Lanes<T>>(rows);
  } else {
    return unpack<T>(load_units<sizeof(T)>(reinterpret_cast<const u8*>(rows)));
  }
}

template <class T, class V>
__attribute__((noinline)) void store_rows(T* rows, i32 width, i32 active, V values) {
  prefetch_column(rows);
  if (width > 1 || active < kLanes) {
    for (i32 l = 0; l < active; ++l) rows[l * width] = T(values[l]);
  } else if constexpr (sizeof(T) == 8) {
    __builtin_memcpy(rows, &values, sizeof values);
  } else {
    store_units<sizeof(T)>(rows, kLanes, kIsBool<T> ? vi32(values) & 1 : vi32(values));
  }
}

inline void scan_rows(const i32* in, i32* out, i32 elements, i32 width) {
  for (i32 row = 0; row < elements; row += width) {
    for (i32 x = 0, sum = 0; x < width; ++x) out[row + x] = sum = add(sum, in[row + x]);
  }
}

}  // namespace ab::math
