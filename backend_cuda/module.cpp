#include "backend_cuda/module.h"

#include <tbb/parallel_for_each.h>

#include <map>
#include <ranges>

#include "backend_cuda/nvrtc.h"
#include "kernels/split.h"

namespace ab::cuda {
namespace {

constexpr size_t kMaxGridHeight = 65535;

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device), "describe the GPU");
  return value;
}

std::vector<std::shared_ptr<void>> upload_constants(const Plan& plan) {
  std::vector<std::shared_ptr<void>> buffers;
  const Stream stream = make_stream();
  for (const ir::Op* op : plan.constants) {
    buffers.push_back(allocate_device(op->data->size()));
    check(cudaMemcpyAsync(buffers.back().get(), op->data->data(), op->data->size(),
                          cudaMemcpyHostToDevice, stream.get()),
          "upload a constant");
  }
  check(cudaStreamSynchronize(stream.get()), "upload a constant");
  return buffers;
}

}  // namespace

Module::Module(Plan lowered, int device)
    : plan(std::move(lowered)),
      source(codegen::emit(plan)),
      constants(upload_constants(plan)),
      multiprocessors_(attribute(cudaDevAttrMultiProcessorCount, device)) {
  const int capability = 10 * attribute(cudaDevAttrComputeCapabilityMajor, device) +
                         attribute(cudaDevAttrComputeCapabilityMinor, device);
  struct Distinct {
    const codegen::Kernel* source;
    std::string binary = {};
    cudaKernel_t kernel = nullptr;
  };
  std::map<std::string, Distinct> distinct;
  for (const codegen::Kernel& kernel : source.kernels) {
    if (!kernel.name.empty()) distinct.emplace(kernel.name, Distinct{&kernel});
  }
  tbb::parallel_for_each(distinct, [&](auto& entry) {
    entry.second.binary =
        compile(codegen::translation_unit(Target::Cuda, {entry.second.source, 1}), capability);
  });
  for (auto& [name, entry] : distinct) {
    Library& library = libraries_.emplace_back();
    check(cudaLibraryLoadData(std::out_ptr(library), entry.binary.c_str(), nullptr, nullptr, 0,
                              nullptr, nullptr, 0),
          "load a kernel");
    check(cudaLibraryGetKernel(&entry.kernel, library.get(), name.c_str()), "find a kernel");
  }
  for (const auto [node, kernel] : std::views::zip(plan.nodes, source.kernels)) {
    const bool is_split = node.split != nullptr;
    kernels_.push_back(is_split ? nullptr : distinct.at(kernel.name).kernel);
    table_offsets.push_back(table_offsets.back() + (is_split ? sizeof(SplitTable) / sizeof(uint64_t)
                                                             : kernel.table.size()));
  }
}

size_t Module::max_blocks(int threads) const {
  return size_t(multiprocessors_) * plan.schedule.grid_threads / threads;
}

void Module::launch(size_t index, const uint64_t* table, size_t capacity,
                    const cudaGraphConditionalHandle* condition, cudaStream_t stream) const {
  const Node& node = plan.nodes[index];
  table += table_offsets[index];
  if (node.split) {
    const auto* split = reinterpret_cast<const SplitTable*>(table);
    return check(condition ? launch_loop_split(split, *condition, stream)
                           : launch_split(split, node.lists_written(), capacity, stream),
                 "launch a split");
  }
  const size_t samples_per_block = node.mapping == Mapping::Thread ? node.threads : 1;
  const size_t height =
      std::min({(capacity + samples_per_block - 1) / samples_per_block,
                (max_blocks(node.threads) + node.tiles - 1) / node.tiles, kMaxGridHeight});
  void* arguments[] = {&table};
  check(cudaLaunchKernel(kernels_[index], dim3(node.tiles, height), dim3(node.threads), arguments,
                         0, stream),
        "launch a kernel");
}

}  // namespace ab::cuda
