// Device allocations and their shadow: which bytes are initialised, and who has touched them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tests/simulator/access.h"
#include "tests/simulator/ordering.h"

namespace ab::sim {

/// What the host sees in place of data that it has no right to expect.
inline constexpr std::byte kPoison{0xCD};

/// Every access is made on behalf of the ordering's current operation, and throws a Fault if it is
/// out of bounds, reads uninitialised bytes or races with another operation.
class DeviceMemory {
 public:
  static constexpr size_t kCapacity = size_t{16} << 30;

  explicit DeviceMemory(const Ordering& ordering) : ordering_(ordering) {}

  /// Device addresses are not canonical on the host, so dereferencing one there crashes.
  static bool is_device_address(uint64_t address) { return address >> 62 == 1; }

  uint64_t allocate(size_t size);
  /// Allocates a module's variable, zeroed. The caller fills it through `data`.
  uint64_t allocate_variable(std::string_view name, size_t size, bool read_only);
  void free(uint64_t address);
  std::byte* data(uint64_t address) { return find(address)->at(address); }
  size_t bytes_in_use() const { return bytes_in_use_; }

  /// Gives "offset 8 of allocation 3 (16 bytes)".
  std::string locate(uint64_t address);

  /// Throws an Error unless the whole range lies in one live allocation.
  void check_range(uint64_t address, size_t size);

  void fill(uint64_t address, std::byte value, size_t size);
  void write(uint64_t address, std::span<const std::byte> from);
  /// Uninitialised bytes arrive as poison.
  void read(std::span<std::byte> into, uint64_t address);
  /// Uninitialised bytes stay uninitialised.
  void copy(uint64_t to, uint64_t from, size_t size);

  // A conditional handle is the address of a one-byte variable, so races on it are found as usual.
  /// Forgets the value. The handle can be set only while its graph is running.
  void reset_condition(uint64_t handle, bool running);
  void set_condition(uint64_t handle, bool value);
  bool read_condition(uint64_t handle);

  /// Checks and records an access, and returns the line's storage.
  std::byte* touch(const Touch& touch) {
    Allocation* allocation = find(touch.line);
    if (allocation == nullptr) [[unlikely]] {
      report_invalid(touch);
    }
    const uint64_t offset = touch.line - allocation->base;
    if (offset >= allocation->size || (touch.bytes & ~first_bytes(allocation->size - offset)) ||
        (touch.writes && allocation->read_only)) [[unlikely]] {
      report_invalid(touch);
    }
    Page& page = allocation->pages[offset / kPageBytes];
    const int kind = static_cast<int>(touch.access);
    if (page.latest_id[kind] != ordering_.current_id()) begin_use(page, touch.access);
    Use& use = *page.latest[kind];
    const size_t index = offset % kPageBytes / kLineBytes;
    if (use.contested) check_races(page, index, touch);
    use.bytes[index] |= touch.bytes;

    uint64_t& initialised = allocation->initialised[offset / kLineBytes];
    if (touch.reads && (touch.bytes & ~initialised)) [[unlikely]] {
      report_uninitialised(touch, initialised);
    }
    if (touch.writes) initialised |= touch.bytes;
    return allocation->at(touch.line);
  }

 private:
  // An allocation starts in the middle of its own region of addresses, which is never reused. So
  // overruns, underruns and stale pointers all name the allocation that they came from.
  static constexpr uint64_t kFirstRegion = uint64_t{1} << 62;
  static constexpr int kRegionBits = 36;
  static constexpr size_t kPageBytes = 4096;

  /// The bytes of one page that one operation has touched in one way.
  struct Use {
    std::shared_ptr<const Operation> operation;
    Access access = Access::Read;
    bool contested = false;  ///< A concurrent operation has a conflicting use of the page.
    std::array<uint64_t, kPageBytes / kLineBytes> bytes{};
  };

  struct Page {
    std::array<uint64_t, kAccessKinds> latest_id{};
    std::array<Use*, kAccessKinds> latest{};  ///< Valid only while its operation is current.
    std::vector<std::unique_ptr<Use>> uses;
  };

  struct Free {
    void operator()(void* pointer) const { std::free(pointer); }
  };

  struct Allocation {
    std::byte* at(uint64_t address) const { return data.get() + (address - base); }

    uint64_t base = 0;
    size_t size = 0;  ///< Zero once freed.
    bool read_only = false;
    bool is_running_condition = false;
    std::unique_ptr<std::byte[], Free> data;
    std::unique_ptr<uint64_t[], Free> initialised;
    std::vector<Page> pages;
    std::string name;
  };

  Allocation* find(uint64_t address) {
    const uint64_t index = (address - kFirstRegion) >> kRegionBits;
    return index < allocations_.size() ? &allocations_[index] : nullptr;
  }

  void touch_range(uint64_t address, size_t size, Access access);
  void forget_superseded(Page& page, Access access);
  /// Whether an access by the current operation is a race if it shares a byte with `other`.
  bool can_race(Access access, const Use& other) const;
  void begin_use(Page& page, Access access);
  void check_races(const Page& page, size_t index, const Touch& touch);
  [[noreturn]] void report_invalid(const Touch& touch);
  [[noreturn]] void report_uninitialised(const Touch& touch, uint64_t initialised);

  const Ordering& ordering_;
  std::vector<Allocation> allocations_;
  size_t bytes_in_use_ = 0;
};

}  // namespace ab::sim
