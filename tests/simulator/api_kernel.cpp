// Runtime entry points that load and launch kernels, including those that only nvcc's stubs call.
#include <cuda_runtime_api.h>
#include <cxxabi.h>
#include <fatbinary_section.h>

#include <cstring>
#include <format>

#include "tests/simulator/device.h"
#include "tests/simulator/interpreter.h"
#include "tests/simulator/module.h"

using namespace ab::sim;

namespace {

struct Library {
  /// A fatbin is parsed on first use, since registering it can report no error.
  const std::shared_ptr<Module>& load(Device& device) {
    if (!module) module = std::make_shared<Module>(extract_ptx(image), device.memory);
    return module;
  }

  const void* image;
  std::shared_ptr<Module> module;
};

struct Function {
  cudaLibrary_t library;
  std::string name;
  std::optional<size_t> max_dynamic_shared_bytes{};
};

/// Guarded by the device's mutex.
struct Registry {
  Handles<cudaLibrary_t, Library> libraries{"library"};
  Handles<cudaKernel_t, Function> functions{"kernel"};
  std::map<const void*, cudaKernel_t> stubs;

  /// Takes a kernel's handle or the address of its host stub.
  Function& function(const void* key) {
    const auto stub = stubs.find(key);
    return functions[stub != stubs.end() ? stub->second
                                         : static_cast<cudaKernel_t>(const_cast<void*>(key))];
  }
};

Registry& registry() {
  static auto* registry = new Registry;
  return *registry;
}

struct Configuration {
  dim3 grid, block;
  size_t shared_bytes;
  cudaStream_t stream;
};

/// A stack, since the arguments of one `<<<>>>` may launch another.
thread_local std::vector<Configuration> configurations;

std::string demangle(const std::string& name) {
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : name;
}

const Kernel& decoded(Device& device, const Function& function) {
  try {
    return registry().libraries[function.library].load(device)->kernel(function.name);
  } catch (const Fault& fault) {
    throw Fault(fault.code, "kernel {}: {}", demangle(function.name), fault.what());
  }
}

size_t max_dynamic_shared_bytes(const Function& function, const Kernel& kernel) {
  return function.max_dynamic_shared_bytes.value_or(
      kSharedBytesPerBlock - std::min(kSharedBytesPerBlock, kernel.static_shared_bytes));
}

void check_limits(const Function& function, const Kernel& kernel, const Launch& launch) {
  const auto check = [&](cudaError_t code, const char* what, int64_t value, int64_t low,
                         int64_t high) {
    if (value >= low && value <= high) return;
    throw Error(code, "kernel {}: {} is {}, outside {}..{}", demangle(function.name), what, value,
                low, high);
  };
  for (int axis = 0; axis < 3; ++axis) {
    check(cudaErrorInvalidConfiguration, "a grid extent", launch.grid[axis], 1, kMaxGrid[axis]);
    check(cudaErrorInvalidConfiguration, "a block extent", launch.block[axis], 1, kMaxBlock[axis]);
  }
  const int64_t threads = launch.block[0] * launch.block[1] * launch.block[2];
  check(cudaErrorInvalidConfiguration, "the block size", threads, 1, kMaxThreadsPerBlock);
  check(cudaErrorInvalidValue, "the block size, under its launch bounds,", threads, 1,
        kernel.entry->max_threads);
  check(cudaErrorInvalidValue, "static shared memory", kernel.static_shared_bytes, 0,
        kSharedBytesPerBlock);
  check(cudaErrorInvalidValue, "dynamic shared memory", launch.dynamic_shared_bytes, 0,
        max_dynamic_shared_bytes(function, kernel));
  check(cudaErrorInvalidValue, "the size of the parameters", kernel.parameter_bytes, 0,
        kMaxParameterBytes);
}

}  // namespace

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**,
                                unsigned jit_options, cudaLibraryOption*, void**,
                                unsigned library_options) {
  return api_call(__func__, [&](Device& device) {
    if (jit_options + library_options != 0) unsupported("options when loading a library");
    Library loaded{&deref(static_cast<const char*>(code)), nullptr};
    loaded.load(device);
    deref(library) = registry().libraries.add(std::move(loaded));
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return api_call(__func__, [&](Device& device) {
    registry().libraries.remove(library).module->unload(device.memory);
    std::erase_if(registry().functions.objects,
                  [&](const auto& entry) { return entry.second.library == library; });
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  return api_call(__func__, [&](Device& device) {
    if (registry().libraries[library].load(device)->find(&deref(name)) == nullptr) {
      throw Error(cudaErrorSymbolNotFound, "the library has no kernel {}", name);
    }
    deref(kernel) = registry().functions.add({library, name});
  });
}

cudaError_t cudaLaunchKernel(const void* handle, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return api_call(__func__, [&](Device& device) {
    const Function& function = registry().function(handle);
    const Kernel& kernel = decoded(device, function);
    Launch launch{{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared_bytes, {}};
    check_limits(function, kernel, launch);
    launch.parameters.resize(kernel.parameter_bytes);
    for (size_t i = 0; i < kernel.parameters.size(); ++i) {
      const auto [offset, bytes] = kernel.parameters[i];
      std::memcpy(&launch.parameters[offset], (&deref(arguments))[i], bytes);
    }
    // The module owns the kernel, and a graph may outlive the library.
    auto run = [&device, &kernel, module = registry().libraries[function.library].module,
                launch = std::move(launch)] {
      if (!module->is_loaded()) throw Fault(cudaErrorLaunchFailure, "its library was unloaded");
      run_kernel(kernel, launch, device.memory, device.counters);
    };
    device.submit(device.stream(stream),
                  {"kernel " + demangle(function.name), std::move(run), true});
  });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* handle,
                                void** arguments) {
  const cudaError_t error = api_call(__func__, [&](Device&) {
    const unsigned count = deref(config).numAttrs;
    for (const cudaLaunchAttribute& attribute : std::span(config->attrs, count)) {
      // CUB asks for this one, which lets a kernel start early but never obliges it to.
      if (attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization) continue;
      unsupported(std::format("launch attribute {}", static_cast<int>(attribute.id)));
    }
  });
  if (error != cudaSuccess) return error;
  return cudaLaunchKernel(handle, config->gridDim, config->blockDim, arguments,
                          config->dynamicSmemBytes, config->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* handle) {
  return api_call(__func__, [&](Device& device) {
    const Function& function = registry().function(handle);
    const Kernel& kernel = decoded(device, function);
    deref(attributes) = {};
    attributes->sharedSizeBytes = kernel.static_shared_bytes;
    attributes->localSizeBytes = kernel.local_bytes;
    attributes->maxThreadsPerBlock = std::min<int>(kernel.entry->max_threads, kMaxThreadsPerBlock);
    attributes->maxDynamicSharedSizeBytes = max_dynamic_shared_bytes(function, kernel);
    attributes->numRegs = 32;  // Unknown from PTX. This many never limits occupancy.
    attributes->ptxVersion = kernel.ptx->target;
    attributes->binaryVersion = kArchitecture;
  });
}

cudaError_t cudaFuncSetAttribute(const void* handle, cudaFuncAttribute attribute, int value) {
  return api_call(__func__, [&](Device& device) {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) {
      unsupported(std::format("function attribute {}", static_cast<int>(attribute)));
    }
    Function& function = registry().function(handle);
    if (value < 0 ||
        value + decoded(device, function).static_shared_bytes > kSharedBytesPerBlockOptIn) {
      throw Error(cudaErrorInvalidValue, "a block cannot have {} bytes of dynamic shared memory",
                  value);
    }
    function.max_dynamic_shared_bytes = value;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* handle,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned /*flags*/) {
  return api_call(__func__, [&](Device& device) {
    if (threads < 1) throw Error(cudaErrorInvalidValue, "the block size is {}", threads);
    shared_bytes += decoded(device, registry().function(handle)).static_shared_bytes;
    deref(blocks) = std::min<int>(
        {kMaxBlocksPerMultiprocessor, kMaxThreadsPerMultiprocessor / threads,
         static_cast<int>(kSharedBytesPerMultiprocessor / std::max<size_t>(shared_bytes, 1))});
  });
}

// NOLINTBEGIN(bugprone-reserved-identifier): nvcc chooses these names.
extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  cudaLibrary_t library = nullptr;
  api_call(__func__, [&](Device&) {
    library = registry().libraries.add({static_cast<__fatBinC_Wrapper_t*>(wrapper)->data, nullptr});
  });
  return reinterpret_cast<void**>(library);
}

void __cudaRegisterFunction(void** library, const char* stub, char*, const char* name, int, uint3*,
                            uint3*, dim3*, dim3*, int*) {
  api_call(__func__, [&](Device&) {
    registry().stubs[stub] =
        registry().functions.add({reinterpret_cast<cudaLibrary_t>(library), name});
  });
}

// Variables come from the PTX, and fatbins stay loaded until the process ends.
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       void* stream) {
  if (configurations.empty()) return last_error() = cudaErrorMissingConfiguration;
  const Configuration& top = configurations.back();
  *grid = top.grid;
  *block = top.block;
  *shared_bytes = top.shared_bytes;
  *static_cast<cudaStream_t*>(stream) = top.stream;
  configurations.pop_back();
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  return api_call(__func__, [&](Device&) { *kernel = registry().stubs[stub]; });
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
