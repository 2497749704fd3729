#include "tests/simulator/device_memory.h"

#include <bit>
#include <cstring>
#include <format>

#include "tests/simulator/error.h"

namespace ab::sim {
namespace {

/// Calls `visit(line, bytes)` for each line that a range overlaps.
template <class Visit>
void for_each_line(uint64_t address, size_t size, Visit visit) {
  const uint64_t end = address + size;
  for (uint64_t line = address & -kLineBytes; line < end; line += kLineBytes) {
    visit(line, first_bytes(end - line) & ~first_bytes(std::max(line, address) - line));
  }
}

}  // namespace

uint64_t DeviceMemory::allocate(size_t size) {
  if (size > kCapacity - bytes_in_use_) {
    throw Error(cudaErrorMemoryAllocation, "out of memory: {} bytes requested, {} free", size,
                kCapacity - bytes_in_use_);
  }
  Allocation allocation;
  allocation.base = kFirstRegion + ((2 * allocations_.size() + 1) << (kRegionBits - 1));
  allocation.size = size;
  // calloc leaves large blocks unmapped until they are used.
  const size_t lines = size / kLineBytes + 1;
  allocation.data.reset(static_cast<std::byte*>(std::calloc(lines, kLineBytes)));
  allocation.initialised.reset(static_cast<uint64_t*>(std::calloc(lines, sizeof(uint64_t))));
  if (!allocation.data || !allocation.initialised) {
    throw Error(cudaErrorMemoryAllocation, "out of memory: the host cannot hold {} bytes", size);
  }
  allocation.pages.resize(size / kPageBytes + 1);
  allocation.name = std::format("allocation {} ({} bytes)", allocations_.size(), size);
  bytes_in_use_ += size;
  return allocations_.emplace_back(std::move(allocation)).base;
}

uint64_t DeviceMemory::allocate_variable(std::string_view name, size_t size, bool read_only) {
  const uint64_t address = allocate(size);
  Allocation& allocation = allocations_.back();
  allocation.name = std::format("variable {} ({} bytes)", name, size);
  allocation.read_only = read_only;
  std::fill_n(allocation.initialised.get(), size / kLineBytes + 1, ~uint64_t{0});
  return address;
}

void DeviceMemory::free(uint64_t address) {
  Allocation* allocation = find(address);
  if (allocation == nullptr || !allocation->data || allocation->base != address) {
    throw Error(cudaErrorInvalidValue, "cannot free {}", locate(address));
  }
  bytes_in_use_ -= std::exchange(allocation->size, 0);
  allocation->data.reset();
  allocation->initialised.reset();
  allocation->pages = std::vector<Page>();
  allocation->name.insert(0, "freed ");
}

void DeviceMemory::check_range(uint64_t address, size_t size) {
  const Allocation* allocation = find(address);
  if (allocation == nullptr || size > allocation->size ||
      address - allocation->base > allocation->size - size) {
    throw Error(cudaErrorInvalidValue, "{}: {} bytes at {}",
                allocation != nullptr && !allocation->data ? "use after free" : "out of bounds",
                size, locate(address));
  }
}

void DeviceMemory::touch_range(uint64_t address, size_t size, Access access) {
  for_each_line(address, size, [&](uint64_t line, uint64_t bytes) {
    touch({line, bytes, access, false, access == Access::Write});
  });
}

void DeviceMemory::fill(uint64_t address, std::byte value, size_t size) {
  touch_range(address, size, Access::Write);
  std::fill_n(data(address), size, value);
}

void DeviceMemory::write(uint64_t address, std::span<const std::byte> from) {
  touch_range(address, from.size(), Access::Write);
  std::memcpy(data(address), from.data(), from.size());
}

void DeviceMemory::read(std::span<std::byte> into, uint64_t address) {
  touch_range(address, into.size(), Access::Read);
  const Allocation& source = *find(address);
  std::memcpy(into.data(), source.at(address), into.size());
  for_each_line(address, into.size(), [&](uint64_t line, uint64_t bytes) {
    bytes &= ~source.initialised[(line - source.base) / kLineBytes];
    for (; bytes != 0; bytes &= bytes - 1) into[line + std::countr_zero(bytes) - address] = kPoison;
  });
}

void DeviceMemory::copy(uint64_t to, uint64_t from, size_t size) {
  touch_range(from, size, Access::Read);
  touch_range(to, size, Access::Write);
  const Allocation& source = *find(from);
  Allocation& target = *find(to);
  std::memcpy(target.at(to), source.at(from), size);
  for_each_line(from, size, [&](uint64_t line, uint64_t bytes) {
    bytes &= ~source.initialised[(line - source.base) / kLineBytes];
    for (; bytes != 0; bytes &= bytes - 1) {
      const uint64_t offset = line + std::countr_zero(bytes) - from + to - target.base;
      target.initialised[offset / kLineBytes] &= ~(uint64_t{1} << offset % kLineBytes);
    }
  });
}

void DeviceMemory::reset_condition(uint64_t handle, bool running) {
  Allocation& allocation = *find(handle);
  allocation.is_running_condition = running;
  allocation.initialised[0] = 0;
}

void DeviceMemory::set_condition(uint64_t handle, bool value) {
  const Allocation* allocation = find(handle);
  if (allocation == nullptr || allocation->base != handle || !allocation->is_running_condition) {
    throw Fault(cudaErrorIllegalAddress, "{:#x} is not a conditional handle of a running graph",
                handle);
  }
  if (allocation->pages[0].latest_id[static_cast<int>(Access::Write)] == ordering_.current_id()) {
    throw Fault(cudaErrorLaunchFailure, "race: one kernel sets a conditional handle twice");
  }
  fill(handle, static_cast<std::byte>(value), 1);
}

bool DeviceMemory::read_condition(uint64_t handle) {
  if (find(handle)->initialised[0] == 0) {
    throw Fault(cudaErrorLaunchFailure, "its conditional handle was not set in this launch");
  }
  return *touch({handle, 1, Access::Read, true, false}) != std::byte{0};
}

/// Whatever races with a use also races with a later one of the same bytes, kind and timeline. So
/// the history of a page stays bounded however long the host goes without waiting.
void DeviceMemory::forget_superseded(Page& page, Access access) {
  const auto is_alike = [&](const auto& use) {
    return use->access == access && use->operation->timeline == ordering_.current()->timeline;
  };
  const auto found = std::find_if(page.uses.rbegin(), page.uses.rend(), is_alike);
  if (found == page.uses.rend()) return;
  const Use* last = found->get();
  std::erase_if(page.uses, [&](const auto& use) {
    if (use.get() == last || !is_alike(use)) return false;
    uint64_t left = 0;
    for (size_t i = 0; i < use->bytes.size(); ++i) left |= use->bytes[i] &= ~last->bytes[i];
    return left == 0;
  });
}

bool DeviceMemory::can_race(Access access, const Use& other) const {
  if (!conflicts(access, other.access)) return false;
  if (other.operation != ordering_.current()) return ordering_.is_concurrent(*other.operation);
  return access == Access::NonCoherentRead || other.access == Access::NonCoherentRead;
}

void DeviceMemory::begin_use(Page& page, Access access) {
  std::erase_if(page.uses, [&](const auto& use) { return ordering_.is_complete(*use->operation); });
  forget_superseded(page, access);
  auto use = std::make_unique<Use>();
  use->operation = ordering_.current();
  use->access = access;
  for (const auto& other : page.uses) {
    if (can_race(access, *other)) use->contested = other->contested = true;
  }
  page.latest_id[static_cast<int>(access)] = ordering_.current_id();
  page.latest[static_cast<int>(access)] = use.get();
  page.uses.push_back(std::move(use));
}

void DeviceMemory::check_races(const Page& page, size_t index, const Touch& touch) {
  for (const auto& use : page.uses) {
    const uint64_t common = use->bytes[index] & touch.bytes;
    if (common == 0 || !can_race(touch.access, *use)) continue;
    const std::string location = locate(touch.line + std::countr_zero(common));
    if (use->operation == ordering_.current()) {
      throw Fault(cudaErrorLaunchFailure,
                  "race: one kernel writes {} and reads it with ld.global.nc", location);
    }
    throw Fault(cudaErrorLaunchFailure, "race: nothing orders the {} at {} after the {} by {}",
                describe(touch.access), location, describe(use->access), use->operation->name);
  }
}

std::string DeviceMemory::locate(uint64_t address) {
  const Allocation* allocation = find(address);
  if (allocation == nullptr) return std::format("{:#x}, which is not device memory", address);
  return std::format("offset {} of {}", static_cast<int64_t>(address - allocation->base),
                     allocation->name);
}

void DeviceMemory::report_invalid(const Touch& touch) {
  const Allocation* allocation = find(touch.line);
  const char* kind = "out-of-bounds";
  uint64_t bytes = touch.bytes;
  if (allocation != nullptr && !allocation->data) {
    kind = "use after free:";
  } else if (allocation != nullptr && touch.line - allocation->base < allocation->size) {
    const uint64_t beyond = bytes & ~first_bytes(allocation->base + allocation->size - touch.line);
    if (beyond != 0) bytes = beyond;
    if (beyond == 0) kind = "constant memory:";
  }
  throw Fault(cudaErrorIllegalAddress, "{} {} at {}", kind, describe(touch.access),
              locate(touch.line + std::countr_zero(bytes)));
}

void DeviceMemory::report_uninitialised(const Touch& touch, uint64_t initialised) {
  throw Fault(cudaErrorLaunchFailure, "uninitialised read at {}",
              locate(touch.line + std::countr_zero(touch.bytes & ~initialised)));
}

}  // namespace ab::sim
