// What backends and emitted code agree on. It follows ir/arithmetic.h and includes nothing.
#ifndef ANABRANCH_ABI
#define ANABRANCH_ABI

namespace ab::math {

/// A tensor of one sample. The same bytes as ab::View.
struct View {
  u64 data;
  i32 extent[6];
};

/// What a decoder gives: a window of an image, which has no data if it failed.
struct Decoded {
  View window;
  /// The window's top and left, and the image's height and width. The top is -1 after an error that
  /// fails the sample even if the image may be empty.
  i32 frame[4];
};

/// A scratch buffer that grows on demand. All zero before its first use.
struct Slot {
  u64 data;
  i64 capacity;
};

/// GPU memory that samples take pieces of. `used` may pass `capacity`: it then tells the host how
/// far to grow the heap before it runs the batch again.
struct DeviceHeap {
  u64 base, capacity, used;
};

/// Gives `bytes` of host memory in exchange for `old`, which may be 0. Returns 0 if it cannot.
struct HostHeap {
  u64 (*exchange)(HostHeap* self, u64 old, i64 bytes);
};

/// One sample's exchange with host callbacks on a GPU. It reads its answers, the Views from `next`
/// up to `end`, in order. When they run out it leaves its `arguments` and stops.
struct DeviceMailbox {
  u64 arguments, next, end;
};

/// Calls callback `index` of the plan, and gives the address of its result's View, or 0 if it
/// failed. Each argument is a View, or a scalar at the start of one.
struct HostMailbox {
  u64 (*call)(HostMailbox* self, i32 index, const View* arguments);
};

/// Charges the time since the last lap to one of its entries. Entry 0 takes what no other does.
struct HostClock {
  void (*lap)(HostClock* self, i32 entry);
};

/// Calls `work` for ranges that cover 0 up to `count`, on many host threads, and waits for them.
using ShareWork = void (*)(i32 count, void (*work)(const void* context, i32 begin, i32 end),
                           const void* context);

/// A sample's status is 0, or one of these, or one more than an index into the plan's failures.
constexpr i32 kOutOfMemory = -1;
constexpr i32 kDropped = -2;

}  // namespace ab::math

#endif
