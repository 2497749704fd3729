#include <format>

#include "backend_cuda/api.h"
#include "backend_cuda/executor.h"
#include "backend_cuda/installation.h"

namespace ab::cuda {

std::string describe_driver() {
  constexpr int kMajor = CUDART_VERSION / 1000;
  int version = 0;
  const bool found = cudaDriverGetVersion(&version) == cudaSuccess && version != 0;
  std::string text = found ? std::format("for CUDA {}.{}", version / 1000, version % 1000 / 10)
                           : "there is no NVIDIA driver";
  if (version / 1000 < kMajor) {
    throw Error(std::format(
        "{}\n  help: to use a GPU, install a driver for CUDA {} or later; start a container with "
        "--gpus all",
        text, kMajor));
  }
  const int count = device_count();
  if (count == 0) {
    throw Error(text +
                ", but it finds no GPU\n  help: see what nvidia-smi lists, and whether "
                "CUDA_VISIBLE_DEVICES hides it");
  }
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp gpu{};
    check(cudaGetDeviceProperties(&gpu, device), "describe the GPU");
    text += std::format("\ncuda:{} is {}, compute capability {}.{}, {} MiB", device, gpu.name,
                        gpu.major, gpu.minor, gpu.totalGlobalMem >> 20);
  }
  return text;
}

}  // namespace ab::cuda
