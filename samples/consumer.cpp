// Hands batches to a CUDA kernel of the application's own: sample_consumer FOLDER

#include <cstdio>
#include <memory>
#include <print>

#include "consumer_kernel.h"
#include "ops/ops.h"
#include "runtime/handover.h"
#include "runtime/loader.h"
#include "runtime/sources/image_folder.h"

namespace {

using namespace ab;

void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) throw Error(cudaGetErrorString(status));
}

void run(const char* root) {
  const auto folder = std::make_shared<ImageFolder>(root);
  const ir::Program program = trace(folder->fields(), [](const Values& fields) {
    return NamedValues{{"image", center_crop(decode_image(fields[0]), {64}).value()}};
  });
  Loader loader(program, folder, {.batch_size = 4, .execution = {.device = "cuda:0"}});

  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  std::unique_ptr<unsigned long long, decltype(&cudaFree)> total(nullptr, cudaFree);
  check_cuda(cudaMalloc(std::out_ptr(total), sizeof *total));
  check_cuda(cudaMemsetAsync(total.get(), 0, sizeof *total, stream));
  for (const Batch& batch : loader) {
    // The batch is let go of before the kernel has run. Lending it keeps its memory from being
    // reused until the stream has got that far.
    const Column images = lend(batch.columns.at("image"), 0, reinterpret_cast<uintptr_t>(stream));
    check_cuda(add_bytes(images.data, batch.size() * images.type.bytes(), total.get(), stream));
  }
  unsigned long long sum = 0;
  check_cuda(cudaMemcpyAsync(&sum, total.get(), sizeof sum, cudaMemcpyDeviceToHost, stream));
  check_cuda(cudaStreamSynchronize(stream));

  std::println("the middles of {} images add up to {}", folder->size(), sum);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(argc > 1 ? argv[1] : "samples/photos");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
