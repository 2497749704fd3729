// Addresses and slots, for emitted code of both dialects.
namespace ab::math {

/// On CUDA the pointer stays generic: with __cvta_global_to_generic, NVVM 13.0 never finishes
/// compiling a branch whose arms each load a View.
template <class T>
AB_FN T* at(u64 address) {
  return reinterpret_cast<T*>(address);
}

template <class... Arguments>
AB_FN void post(View* slot, Arguments... arguments) {
  ((*reinterpret_cast<Arguments*>(slot++) = arguments), ...);
}

#ifdef __CUDACC__
using Heap = DeviceHeap;

/// Loads from global memory. With `kIsReadOnly`, the kernel must not write that memory, and the
/// compiler may then move the load across stores.
template <bool kIsReadOnly, class T>
AB_FN T load(const T* address) {
  const auto load_as = [=](auto bits) {
    return bitcast<T>(__ldg(reinterpret_cast<const decltype(bits)*>(address)));
  };
  if constexpr (!kIsReadOnly) {
    return *address;
  } else if constexpr (sizeof(T) == 1) {
    return load_as(u8{});
  } else if constexpr (sizeof(T) == 2) {
    return load_as(u16{});
  } else if constexpr (sizeof(T) == 4) {
    return load_as(u32{});
  } else if constexpr (sizeof(T) == 8) {
    return load_as(uint2{});
  } else {
    static_assert(sizeof(T) == 16 && alignof(T) == 16);
    return load_as(uint4{});
  }
}

/// Loads `base[kIndex]`. Unlike `__ldg`, this gives the offset of a byte as an immediate.
template <bool kIsReadOnly, i32 kIndex, class T>
AB_FN T load_element(const T* base) {
  if constexpr (kIsReadOnly && sizeof(T) == 1) {
    u32 byte;
    asm("ld.global.nc.u8 %0, [%1+%2];" : "=r"(byte) : "l"(base), "n"(kIndex));
    __builtin_assume(byte < 256);
    return T(byte);
  } else {
    return load<kIsReadOnly>(base + kIndex);
  }
}

template <bool kIsReadOnly>
AB_FN View load(const View* address) {
  View view{load<kIsReadOnly>(&address->data)};
#pragma unroll
  for (i32 axis = 0; axis < 6; ++axis)
    view.extent[axis] = load<kIsReadOnly>(address->extent + axis);
  return view;
}

AB_FN u64 take(Heap* heap, u64, i64 bytes) {
  const u64 size = (bytes / 128 + 1) * 128;
  const u64 offset = atomicAdd(&heap->used, size);
  return offset + size <= heap->capacity ? heap->base + offset : 0;
}

/// The address of the View that a host callback answers with, or 0 if there is none.
template <class... Arguments>
AB_FN u64 ask(u64 mailboxes, i32 sample, i32, Arguments... arguments) {
  DeviceMailbox& box = at<DeviceMailbox>(mailboxes)[sample];
  if (box.next != box.end) return (box.next += sizeof(View)) - sizeof(View);
  post(at<View>(box.arguments), arguments...);
  return 0;
}
#else
using Heap = HostHeap;

AB_FN u64 take(Heap* heap, u64 old, i64 bytes) { return heap->exchange(heap, old, bytes); }

AB_FN void lap(HostClock* clock, i32 entry) { clock->lap(clock, entry); }

template <class Work>
AB_FN void share(u64 function, i32 count, const Work& work) {
  reinterpret_cast<ShareWork>(function)(
      count,
      [](const void* of, i32 begin, i32 end) { (*static_cast<const Work*>(of))(begin, end); },
      &work);
}

template <class... Arguments>
AB_FN u64 ask(u64 mailbox, i32, i32 index, Arguments... arguments) {
  View slots[sizeof...(arguments) + 1] = {};
  post(slots, arguments...);
  return at<HostMailbox>(mailbox)->call(at<HostMailbox>(mailbox), index, slots);
}
#endif

/// From `slot` on, the first slot of `bytes` in which none of the tensors is.
template <class... Views>
AB_FN u64 free_slot(u64 slot, i64 bytes, Views... tensors) {
  while (((slot == tensors.data) || ...)) slot += bytes;
  return slot;
}

/// The same for slots that grow. Returns room for `bytes`, or 0.
template <class... Views>
AB_FN u64 reserve(Slot* slot, Heap* heap, i64 bytes, Views... tensors) {
  while (slot->data != 0 && ((slot->data == tensors.data) || ...)) ++slot;
  if (slot->data == 0 || slot->capacity < bytes) {
    // Growing by half at least keeps a tensor that grows on every trip from taking ever more.
    const i64 capacity = slot->data == 0 ? bytes : max(bytes, slot->capacity + slot->capacity / 2);
    *slot = {take(heap, slot->data, capacity), capacity};
  }
  return slot->data;
}

}  // namespace ab::math
