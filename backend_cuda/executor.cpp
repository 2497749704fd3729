#include "backend_cuda/executor.h"

#include <tbb/task_arena.h>

#include <mutex>
#include <optional>

#include "backend_cuda/frame.h"
#include "backend_cuda/handover.h"

namespace ab::cuda {
namespace {

/// What batches under way need, even if their executor goes first.
struct Shared {
  Shared(Plan plan, Host functions, int gpu, int threads)
      : device(gpu),
        module(std::move(plan), gpu),
        services(module.plan, std::move(functions), allocate_device),
        arena(threads) {
    for (size_t i = 0; i < module.plan.program->outputs.size(); ++i)
      pools.emplace_back(allocate_device);
    if (Meter::profiles(services.host.meter.get())) stopwatch.emplace(module, *services.host.meter);
  }

  const int device;
  const Module module;
  codegen::HostServices services;
  OutputPools pools;
  std::optional<Stopwatch> stopwatch;
  Stream copies = make_stream();
  tbb::task_arena arena;
  std::mutex mutex;
  std::vector<std::unique_ptr<Frame>> idle;
};

/// Holds a frame for one batch.
class Lease {
 public:
  explicit Lease(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->idle.empty())
      shared_->idle.push_back(
          std::make_unique<Frame>(shared_->module, shared_->services, shared_->pools,
                                  shared_->stopwatch ? &*shared_->stopwatch : nullptr));
    frame_ = std::move(shared_->idle.back());
    shared_->idle.pop_back();
  }
  Lease(const Lease&) = delete;
  ~Lease() { give_back(); }

  void start(const Inputs& inputs) { frame_->start(inputs); }

  Outputs finish() {
    const auto wait = [&] {
      const OnDevice on_device(shared_->device);
      Outputs outputs = frame_->finish();
      give_back();
      return outputs;
    };
    // Only callbacks need threads here, and a plain wait must not queue behind the decoders.
    return shared_->module.plan.callbacks.empty() ? wait() : shared_->arena.execute(wait);
  }

 private:
  void give_back() {
    if (!frame_) return;
    const OnDevice on_device(shared_->device, std::nothrow);
    frame_->abandon();
    const std::lock_guard lock(shared_->mutex);
    shared_->idle.push_back(std::move(frame_));
  }

  std::shared_ptr<Shared> shared_;
  std::unique_ptr<Frame> frame_;
};

std::shared_ptr<void> allocate_host(size_t bytes) {
  return {::operator new(bytes), [](void* memory) { ::operator delete(memory); }};
}

class CudaExecutor : public Executor {
 public:
  CudaExecutor(Plan plan, Host host, int device, int threads) {
    const OnDevice on_device(device);
    shared_.reset(new Shared(std::move(plan), std::move(host), device, threads),
                  [](Shared* shared) {
                    const OnDevice still_on_device(shared->device, std::nothrow);
                    delete shared;
                  });
    const Lease first(shared_);  // a missing nvJPEG is reported now
  }

  std::future<Outputs> submit(const Inputs& inputs) override {
    std::unique_ptr<Lease> lease;
    shared_->arena.execute([&] {
      const OnDevice on_device(shared_->device);
      reclaim();
      lease = std::make_unique<Lease>(shared_);
      lease->start(inputs);
    });
    return std::async(std::launch::deferred,
                      [lease = std::move(lease)] { return lease->finish(); });
  }

  Column to_host(const Column& column, size_t size) override {
    return column.on_device ? transfer(column, size) : column;
  }

  Column to_device(const Column& column, size_t size) override {
    return column.on_device ? column : transfer(column, size);
  }

 private:
  /// Copies a column to the other side.
  Column transfer(const Column& column, size_t size) {
    const OnDevice on_device(shared_->device);
    const bool dense = column.type.is_static();
    std::vector<size_t> offsets{0};
    for (size_t row = 0; row < (dense ? 1 : size); ++row) {
      offsets.push_back(offsets.back() + (dense ? size * column.type.bytes()
                                                : byte_size(column.type, column.row(row).extents)));
    }
    const std::shared_ptr<void> memory =
        (column.on_device ? allocate_host : allocate_device)(offsets.back());
    Column result{column.type, dense ? memory.get() : nullptr, {}, !column.on_device, memory};
    for (size_t i = 0; i + 1 < offsets.size(); ++i) {
      char* to = static_cast<char*>(memory.get()) + offsets[i];
      if (!dense) result.ragged.push_back({to, column.row(i).extents});
      if (offsets[i + 1] == offsets[i]) continue;
      check(cudaMemcpyAsync(to, column.row(i).data, offsets[i + 1] - offsets[i],
                            column.on_device ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice,
                            shared_->copies.get()),
            "copy a column");
    }
    check(cudaStreamSynchronize(shared_->copies.get()), "copy a column");
    return result;
  }

  std::shared_ptr<Shared> shared_;
};

}  // namespace

int device_count() {
  int driver = 0, count = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice || status == cudaErrorStubLibrary) return cudaGetLastError(), 0;
  check(status, "start (to do without the GPU, choose the device 'cpu')");
  return count;
}

std::unique_ptr<Executor> make_executor(Plan plan, Host host, int device, int threads) {
  return std::make_unique<CudaExecutor>(std::move(plan), std::move(host), device, threads);
}

}  // namespace ab::cuda
