#include "backend_cuda/api.h"

#include <dlfcn.h>

#include <algorithm>
#include <format>

#include "ir/error.h"
#include "ir/meter.h"

namespace ab::cuda {
namespace {

std::shared_ptr<void> gauged(void* memory, int64_t bytes, Gauge& gauge,
                             cudaError_t (*free)(void*)) {
  int device = 0;
  cudaGetDevice(&device);
  gauge.add(bytes);
  return {memory, [device, bytes, &gauge, free](void* held) {
            const OnDevice on_device(device, std::nothrow);
            free(held);
            gauge.add(-bytes);
          }};
}

}  // namespace

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw Error(std::format(
      "CUDA could not {}: {} ({}){}", action, cudaGetErrorString(status), cudaGetErrorName(status),
      status == cudaErrorMemoryAllocation
          ? "\n  help: use smaller batches, hold fewer of them at once, or free memory elsewhere"
          : ""));
}

Stream make_stream() {
  Stream stream;
  int least = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, nullptr), "create a stream");
  check(cudaStreamCreateWithPriority(std::out_ptr(stream), cudaStreamNonBlocking, least),
        "create a stream");
  return stream;
}

Event make_event() {
  Event event;
  check(cudaEventCreateWithFlags(std::out_ptr(event), cudaEventDisableTiming), "create an event");
  return event;
}

std::shared_ptr<void> allocate_device(size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, std::max<size_t>(bytes, 1)),
        std::format("allocate {} bytes on the GPU", bytes));
  return gauged(memory, bytes, gpu_memory, cudaFree);
}

std::shared_ptr<void> allocate_pinned(size_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, std::max<size_t>(bytes, 1)), std::format("pin {} bytes", bytes));
  return gauged(memory, bytes, pinned_memory, cudaFreeHost);
}

void Buffer::reserve(size_t bytes, size_t spare) {
  if (memory_ && bytes <= size_) return;
  memory_.reset();
  size_ = 0;
  memory_ = allocate_(bytes + spare);
  size_ = bytes + spare;
}

namespace {

/// From the driver that the runtime has loaded. Null where the runtime has none behind it.
template <class Argument>
auto driver_function(const char* name) {
  static void* const kDriver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return reinterpret_cast<int (*)(Argument)>(kDriver ? dlsym(kDriver, name) : nullptr);
}

}  // namespace

// The thread's context is restored, not its device number, even if it had none. A thread that never
// chose a GPU reports GPU 0, and selecting that would give every rank of a job a context there.
OnDevice::OnDevice(int device, std::nothrow_t) noexcept {
  static const auto kGetCurrent = driver_function<void**>("cuCtxGetCurrent");
  if (kGetCurrent) kGetCurrent(&outer_context_);
  status_ = cudaSetDevice(device);
  // This needs a context too, so it comes second.
  if (status_ == cudaSuccess) cudaThreadExchangeStreamCaptureMode(&outer_mode_);
}

OnDevice::OnDevice(int device) : OnDevice(device, std::nothrow) {
  check(status_, std::format("use GPU {}", device));
}

OnDevice::~OnDevice() {
  static const auto kSetCurrent = driver_function<void*>("cuCtxSetCurrent");
  if (status_ != cudaSuccess) return;
  cudaThreadExchangeStreamCaptureMode(&outer_mode_);
  if (kSetCurrent) kSetCurrent(outer_context_);
}

}  // namespace ab::cuda
