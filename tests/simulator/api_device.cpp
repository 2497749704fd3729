// Runtime entry points that describe the device and its errors.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <format>
#include <string_view>

#include "tests/simulator/device.h"
#include "tests/simulator/module.h"

using namespace ab::sim;

namespace {

constexpr int kRegistersPerMultiprocessor = 65536;
constexpr int kConstantBytes = 65536;

struct ErrorText {
  cudaError_t code;
  const char* name;
  const char* meaning;
};

#define AB_ERROR(code, meaning) \
  ErrorText { code, #code, meaning }

/// Every code that the simulator returns.
constexpr std::array kErrors{
    AB_ERROR(cudaSuccess, "no error"),
    AB_ERROR(cudaErrorInvalidValue, "invalid argument"),
    AB_ERROR(cudaErrorMemoryAllocation, "out of memory"),
    AB_ERROR(cudaErrorInvalidConfiguration, "invalid grid or block size"),
    AB_ERROR(cudaErrorMissingConfiguration, "a kernel was called without <<<>>>"),
    AB_ERROR(cudaErrorInvalidDeviceFunction, "no such kernel"),
    AB_ERROR(cudaErrorInvalidDevice, "no such device"),
    AB_ERROR(cudaErrorInvalidKernelImage, "invalid device code"),
    AB_ERROR(cudaErrorNoKernelImageForDevice, "no code for this device"),
    AB_ERROR(cudaErrorInvalidResourceHandle, "invalid handle"),
    AB_ERROR(cudaErrorIllegalState, "not permitted in this state"),
    AB_ERROR(cudaErrorSymbolNotFound, "no such symbol"),
    AB_ERROR(cudaErrorIllegalAddress, "illegal memory access"),
    AB_ERROR(cudaErrorIllegalInstruction, "illegal instruction"),
    AB_ERROR(cudaErrorMisalignedAddress, "misaligned address"),
    AB_ERROR(cudaErrorInvalidPc, "invalid branch target"),
    AB_ERROR(cudaErrorLaunchFailure, "the simulator found a fault"),
    AB_ERROR(cudaErrorNotSupported, "not supported by the simulator"),
    AB_ERROR(cudaErrorStreamCaptureUnsupported, "not permitted during a capture"),
    AB_ERROR(cudaErrorStreamCaptureInvalidated, "an earlier error invalidated the capture"),
    AB_ERROR(cudaErrorStreamCaptureMerge, "two captures cannot merge"),
    AB_ERROR(cudaErrorStreamCaptureUnmatched, "another stream began the capture"),
    AB_ERROR(cudaErrorStreamCaptureUnjoined, "the capture has unjoined work"),
    AB_ERROR(cudaErrorStreamCaptureIsolation, "a dependency crosses the capture's boundary"),
    AB_ERROR(cudaErrorStreamCaptureImplicit, "the legacy stream would depend on a capture"),
    AB_ERROR(cudaErrorCapturedEvent, "the event was last recorded in a capture"),
    AB_ERROR(cudaErrorStreamCaptureWrongThread, "another thread began the capture"),
};

#undef AB_ERROR

ErrorText text_of(cudaError_t code) {
  for (const ErrorText& text : kErrors) {
    if (text.code == code) return text;
  }
  return {code, "unrecognized error code", "unrecognized error code"};
}

void check_ordinal(int ordinal) {
  if (ordinal != 0) throw Error(cudaErrorInvalidDevice, "there is no device {}", ordinal);
}

int attribute_value(cudaDeviceAttr attribute) {
  switch (attribute) {
      // clang-format off
    case cudaDevAttrComputeCapabilityMajor: return kArchitecture / 10;
    case cudaDevAttrComputeCapabilityMinor: return kArchitecture % 10;
    case cudaDevAttrMultiProcessorCount: return kMultiprocessors;
    case cudaDevAttrWarpSize: return kWarpSize;
    case cudaDevAttrMaxThreadsPerBlock: return kMaxThreadsPerBlock;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return kMaxThreadsPerMultiprocessor;
    case cudaDevAttrMaxBlocksPerMultiprocessor: return kMaxBlocksPerMultiprocessor;
    case cudaDevAttrMaxBlockDimX: return kMaxBlock[0];
    case cudaDevAttrMaxBlockDimY: return kMaxBlock[1];
    case cudaDevAttrMaxBlockDimZ: return kMaxBlock[2];
    case cudaDevAttrMaxGridDimX: return kMaxGrid[0];
    case cudaDevAttrMaxGridDimY: return kMaxGrid[1];
    case cudaDevAttrMaxGridDimZ: return kMaxGrid[2];
    case cudaDevAttrMaxSharedMemoryPerBlock: return kSharedBytesPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return kSharedBytesPerBlockOptIn;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return kSharedBytesPerMultiprocessor;
    case cudaDevAttrTotalConstantMemory: return kConstantBytes;
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor: return kRegistersPerMultiprocessor;
    case cudaDevAttrUnifiedAddressing: return 1;
    default: unsupported(std::format("device attribute {}", static_cast<int>(attribute)));
      // clang-format on
  }
}

cudaDeviceProp properties() {
  cudaDeviceProp result{};
  std::string_view("Anabranch PTX simulator").copy(result.name, sizeof(result.name) - 1);
  result.major = kArchitecture / 10;
  result.minor = kArchitecture % 10;
  result.multiProcessorCount = kMultiprocessors;
  result.warpSize = kWarpSize;
  result.maxThreadsPerBlock = kMaxThreadsPerBlock;
  result.maxThreadsPerMultiProcessor = kMaxThreadsPerMultiprocessor;
  result.maxBlocksPerMultiProcessor = kMaxBlocksPerMultiprocessor;
  std::ranges::copy(kMaxBlock, result.maxThreadsDim);
  std::ranges::copy(kMaxGrid, result.maxGridSize);
  result.sharedMemPerBlock = kSharedBytesPerBlock;
  result.sharedMemPerBlockOptin = kSharedBytesPerBlockOptIn;
  result.sharedMemPerMultiprocessor = kSharedBytesPerMultiprocessor;
  result.totalGlobalMem = DeviceMemory::kCapacity;
  result.totalConstMem = kConstantBytes;
  result.regsPerBlock = result.regsPerMultiprocessor = kRegistersPerMultiprocessor;
  result.unifiedAddressing = 1;
  return result;
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  return api_call(__func__, [&](Device&) { deref(count) = 1; });
}

cudaError_t cudaGetDevice(int* ordinal) {
  return api_call(__func__, [&](Device&) { deref(ordinal) = 0; });
}

cudaError_t cudaSetDevice(int ordinal) {
  host_thread().has_device = true;
  return api_call(__func__, [&](Device&) { check_ordinal(ordinal); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int ordinal) {
  return api_call(__func__, [&](Device&) {
    check_ordinal(ordinal);
    deref(value) = attribute_value(attribute);
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* result, int ordinal) {
  return api_call(__func__, [&](Device&) {
    check_ordinal(ordinal);
    deref(result) = properties();
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least != nullptr) *least = 0;
  if (greatest != nullptr) *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return api_call(__func__, [&](Device&) { deref(version) = CUDART_VERSION; });
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaGetLastError() { return std::exchange(last_error(), cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error(); }
const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).meaning; }
