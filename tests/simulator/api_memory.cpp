// Runtime entry points that allocate, copy and fill memory.
#include <cuda_runtime_api.h>

#include <format>

#include "tests/simulator/device.h"

using namespace ab::sim;

namespace {

uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

/// One end of a copy.
struct Range {
  enum Kind : uint8_t { OnDevice, Pinned, Pageable };

  Range(Device& device, const void* pointer, size_t size)
      : address(address_of(pointer)), size(size) {
    if (pointer == nullptr) throw Error(cudaErrorInvalidValue, "a pointer is null");
    if (DeviceMemory::is_device_address(address)) {
      device.memory.check_range(address, size);
    } else {
      kind = device.pinned.contains(pointer, size) ? Pinned : Pageable;
    }
  }

  std::span<std::byte> host() const { return {reinterpret_cast<std::byte*>(address), size}; }

  uint64_t address;
  size_t size;
  Kind kind = OnDevice;
};

void transfer(Device& device, const Range& to, const Range& from) {
  if (to.kind == Range::OnDevice && from.kind == Range::OnDevice) {
    return device.memory.copy(to.address, from.address, to.size);
  }
  if (from.kind == Range::Pinned) {
    return device.memory.write(to.address, device.pinned.begin_upload(from.host()));
  }
  if (from.kind == Range::Pageable) return device.memory.write(to.address, from.host());
  if (to.kind == Range::Pageable) return device.memory.read(to.host(), from.address);
  std::vector<std::byte> data(to.size);
  device.memory.read(data, from.address);
  device.pinned.begin_download(to.host(), std::move(data));
}

/// Checks the direction that the caller stated against the one that the pointers show.
const char* direction(const Range& to, const Range& from, cudaMemcpyKind stated) {
  static constexpr std::array kNames{"host-to-host", "host-to-device", "device-to-host",
                                     "device-to-device"};
  const int actual = 2 * (from.kind == Range::OnDevice) + (to.kind == Range::OnDevice);
  if (stated != cudaMemcpyDefault && stated != actual) {
    throw Error(cudaErrorInvalidValue, "the kind is wrong for a {} copy", kNames[actual]);
  }
  if (actual == cudaMemcpyHostToHost) unsupported("host-to-host copies");
  return kNames[actual];
}

// The host waits only where the runtime's documentation promises that it does.
void copy(Device& device, void* target, const void* source, size_t size, cudaMemcpyKind kind,
          Stream& stream, bool blocking) {
  if (blocking) device.check_not_capturing();
  if (size == 0) return;
  const Range to(device, target, size), from(device, source, size);
  const std::string name = std::format("{} copy of {} bytes", direction(to, from, kind), size);
  if (std::max(to.address, from.address) - std::min(to.address, from.address) < size) {
    throw Error(cudaErrorInvalidValue, "the source and the target overlap");
  }
  if (stream.position.capture && (to.kind == Range::Pageable || from.kind == Range::Pageable)) {
    unsupported("capturing a copy of pageable memory");
  }
  // A blocking upload from pageable memory returns once staged, perhaps before it has arrived.
  const bool waits_before = blocking && from.kind == Range::Pageable;
  const bool waits_after = to.kind == Range::Pageable ||
                           (blocking && (to.kind == Range::Pinned || from.kind == Range::Pinned));
  device.counters.host_synchronizations += waits_before || waits_after;
  if (waits_before) device.synchronize(stream);
  device.submit(stream, {name, [&device, to, from] { transfer(device, to, from); }});
  if (waits_after) device.synchronize(stream);
}

void fill(Device& device, void* target, int value, size_t size, Stream& stream) {
  if (size == 0) return;
  const uint64_t address = address_of(target);
  device.memory.check_range(address, size);
  device.submit(stream, {std::format("memset of {} bytes", size), [&device, address, value, size] {
                           device.memory.fill(address, static_cast<std::byte>(value), size);
                         }});
}

}  // namespace

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return api_call(__func__, [&](Device& device) {
    device.check_not_capturing();
    deref(pointer) = size == 0 ? nullptr : reinterpret_cast<void*>(device.memory.allocate(size));
    device.counters.allocations += size != 0;
  });
}

cudaError_t cudaFree(void* pointer) {
  return api_call(__func__, [&](Device& device) {
    if (pointer == nullptr) return;
    device.check_not_capturing();
    device.drain();
    device.memory.free(address_of(pointer));
  });
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned flags) {
  return api_call(__func__, [&](Device& device) {
    if ((flags & cudaHostAllocMapped) != 0) unsupported("mapped host memory");
    device.check_not_capturing();
    deref(pointer) = size == 0 ? nullptr : device.pinned.allocate(size);
    device.counters.allocations += size != 0;
  });
}

cudaError_t cudaMallocHost(void** pointer, size_t size) {
  return cudaHostAlloc(pointer, size, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void* pointer) {
  return api_call(__func__, [&](Device& device) {
    if (pointer == nullptr) return;
    device.check_not_capturing();
    device.drain();
    device.pinned.free(pointer);
  });
}

cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  return api_call(__func__, [&](Device& device) {
    deref(available) = DeviceMemory::kCapacity - device.memory.bytes_in_use();
    deref(total) = DeviceMemory::kCapacity;
  });
}

cudaError_t cudaMemcpy(void* target, const void* source, size_t size, cudaMemcpyKind kind) {
  return api_call(__func__, [&](Device& device) {
    copy(device, target, source, size, kind, device.stream(nullptr), true);
  });
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return api_call(__func__, [&](Device& device) {
    copy(device, target, source, size, kind, device.stream(stream), false);
  });
}

cudaError_t cudaMemset(void* target, int value, size_t size) {
  return api_call(__func__, [&](Device& device) {
    device.check_not_capturing();
    fill(device, target, value, size, device.stream(nullptr));
  });
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t size, cudaStream_t stream) {
  return api_call(
      __func__, [&](Device& device) { fill(device, target, value, size, device.stream(stream)); });
}
