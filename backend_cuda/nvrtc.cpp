#include "backend_cuda/nvrtc.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <format>
#include <memory>
#include <vector>

#include "backend_cuda/installation.h"
#include "backend_cuda/toolkit.h"
#include "codegen/cache.h"
#include "ir/error.h"
#include "ir/files.h"
#include "ir/formatting.h"

namespace ab::cuda {
namespace {

/// NVRTC opens its companion library by bare name, which finds one outside the loader's path only
/// if it is loaded already.
ToolkitLibrary open_with_builtins() {
  ToolkitLibrary library("nvrtc", ANABRANCH_CUDA_LIBRARY_DIR);
  int major = 0, minor = 0;
  reinterpret_cast<decltype(&nvrtcVersion)>(library.find("nvrtcVersion"))(&major, &minor);
  dlopen(std::format("{}/libnvrtc-builtins.so.{}.{}", library.folder(), major, minor).c_str(),
         RTLD_NOW | RTLD_LOCAL);
  return library;
}

const ToolkitLibrary& library() {
  static const ToolkitLibrary kLibrary = open_with_builtins();
  return kLibrary;
}

#define AB_NVRTC(function) reinterpret_cast<decltype(&function)>(library().find(#function))

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS)
    throw Error(std::format("NVRTC failed: {}", AB_NVRTC(nvrtcGetErrorString)(result)));
}

template <class Size, class Get>
std::string fetch(nvrtcProgram program, Size size_of, Get get) {
  size_t size = 0;
  check(size_of(program, &size));
  std::string bytes(size, '\0');
  check(get(program, bytes.data()));
  return bytes;
}

/// The newest architecture that NVRTC knows and the GPU can run.
int architecture_for(int capability) {
  int count = 0;
  check(AB_NVRTC(nvrtcGetNumSupportedArchs)(&count));
  std::vector<int> known(count);
  check(AB_NVRTC(nvrtcGetSupportedArchs)(known.data()));
  std::erase_if(known, [&](int architecture) { return architecture > capability; });
  if (known.empty()) {
    throw Error(std::format("this GPU (compute capability {}.{}) is too old for NVRTC",
                            capability / 10, capability % 10));
  }
  return *std::ranges::max_element(known);
}

std::string build(const std::string& source, const std::vector<const char*>& options, bool cubin) {
  nvrtcProgram program = nullptr;
  check(AB_NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, AB_NVRTC(nvrtcDestroyProgram));
  if (AB_NVRTC(nvrtcCompileProgram)(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    const std::string log =
        fetch(program, AB_NVRTC(nvrtcGetProgramLogSize), AB_NVRTC(nvrtcGetProgramLog));
    throw Error(std::format("NVRTC could not compile a kernel:\n{}", log.c_str()));
  }
  return cubin ? fetch(program, AB_NVRTC(nvrtcGetCUBINSize), AB_NVRTC(nvrtcGetCUBIN))
               : fetch(program, AB_NVRTC(nvrtcGetPTXSize), AB_NVRTC(nvrtcGetPTX));
}

std::string version() {
  int major = 0, minor = 0;
  check(AB_NVRTC(nvrtcVersion)(&major, &minor));
  return std::format("{}.{}", major, minor);
}

}  // namespace

std::string describe_nvrtc() { return version() + " in " + library().folder(); }

std::string compile(const std::string& source, int capability) {
  const int architecture = architecture_for(capability);
  const bool cubin = architecture == capability;
  const std::string target = std::format("-arch={}_{}", cubin ? "sm" : "compute", architecture);
  // Line information lets profilers and sanitizers name source lines, and keeps the PTX in the
  // cubin.
  const std::vector<const char*> options{target.c_str(), "-std=c++20", "-default-device",
                                         "--fmad=false", "-lineinfo",  "-w"};
  const std::string recipe =
      std::format("NVRTC {} {}\n{}", version(), join_formatted(options, " "), source);
  return codegen::cached(recipe, cubin ? ".cubin" : ".ptx",
                         [&](const std::filesystem::path& path) {
                           write_file(path, build(source, options, cubin));
                         })
      .content;
}

}  // namespace ab::cuda
