// The simulator throws; the runtime's entry points turn exceptions into CUDA error codes.
#pragma once

#include <driver_types.h>

#include <format>
#include <stdexcept>
#include <string>
#include <utility>

namespace ab::sim {

/// A call that the runtime refuses. The device stays usable.
struct Error : std::runtime_error {
  template <class... Args>
  Error(cudaError_t code, std::format_string<Args...> format, Args&&... args)
      : std::runtime_error(std::format(format, std::forward<Args>(args)...)), code(code) {}

  cudaError_t code;
};

/// An error that sticks to the device until a test takes it.
struct Fault : Error {
  using Error::Error;
};

[[noreturn]] inline void unsupported(const std::string& what) {
  throw Fault(cudaErrorNotSupported, "the simulator does not support {}", what);
}

}  // namespace ab::sim
