#include "backend_cuda/toolkit.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <climits>
#include <cstdlib>
#include <format>
#include <vector>

#include "ir/error.h"

namespace ab::cuda {

ToolkitLibrary::ToolkitLibrary(const std::string& name, const std::string& built_with)
    : file_(std::format("lib{}.so.{}", name, CUDART_VERSION / 1000)),
      handle_(dlopen(file_.c_str(), RTLD_NOW | RTLD_NOLOAD)) {
  std::vector<std::string> folders{"", built_with + '/', "/usr/local/cuda/lib64/"};
  if (const char* wheels = std::getenv("ANABRANCH_CUDA_LIBRARIES"))
    folders.insert(folders.begin() + 1, std::format("{}/", wheels));
  if (const char* home = std::getenv("CUDA_HOME"))
    folders.insert(folders.begin(), std::format("{}/lib64/", home));
  for (const std::string& folder : folders) {
    if (!handle_) handle_ = dlopen((folder + file_).c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  if (handle_) return;
  throw Error(std::format(
      "the CUDA backend needs {}, which was not found\n  help: pip install 'anabranch[cuda]', or "
      "install the CUDA Toolkit {} and name its folder in CUDA_HOME",
      file_, CUDART_VERSION / 1000));
}

void* ToolkitLibrary::find(const char* function) const {
  void* address = dlsym(handle_, function);
  if (!address) throw Error(std::format("{} has no {}", file_, function));
  return address;
}

std::string ToolkitLibrary::folder() const {
  char folder[PATH_MAX] = ".";
  dlinfo(handle_, RTLD_DI_ORIGIN, folder);
  return folder;
}

}  // namespace ab::cuda
