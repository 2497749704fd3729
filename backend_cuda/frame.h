#pragma once

#include <optional>
#include <vector>

#include "backend_cuda/module.h"
#include "backend_cuda/relay.h"
#include "backend_cuda/stopwatch.h"
#include "backend_cuda/upload.h"
#include "ir/arithmetic.h"
#include "ir/buffer_pool.h"
#include "kernels/abi.h"

namespace ab::cuda {

/// Where the frames of one executor get the memory that they hand to the user.
using OutputPools = std::vector<BufferPool>;

/// The stream, graph and memory that carry one batch at a time. Batches in different frames
/// overlap. Its device must be current for every call.
class Frame {
 public:
  /// With a `stopwatch`, it times each kernel.
  Frame(const Module& module, codegen::HostServices& services, OutputPools& pools,
        const Stopwatch* stopwatch);

  /// Queues the upload, the graph and the download of the statuses. Does not wait for the GPU.
  void start(const Inputs& inputs);
  /// Waits for the batch. It runs again if a heap has to grow, and after callbacks have answered.
  Outputs finish();
  /// Waits until nothing is queued, and lets go of the batch.
  void abandon() noexcept;

 private:
  /// The offsets of the parts of `ledger_`. The table comes first. The host writes up to `views`,
  /// the graph clears from there on, and the host reads from `heaps` up to `slots`.
  struct Ledger {
    size_t compaction = 0, heaps = 0, views = 0, statuses = 0, laps = 0, slots = 0, size = 0;
    std::vector<size_t> output_views = {}, pool_slots = {};
  };

  void grow(size_t capacity);
  void capture(size_t capacity);
  /// Waits for the run of the graph that is under way.
  void await_run();
  /// Returns whether the run that has just ended found one too small.
  bool grow_heaps();
  void upload_table();
  void launch();
  /// Takes a buffer for each dense output.
  void acquire(std::vector<std::shared_ptr<void>>& buffers);
  void queue_compaction(cudaStream_t stream, size_t capacity, bool copies);
  uint64_t resolve(codegen::Binding binding) const;
  void write_table();

  const Module& module_;
  codegen::HostServices& services_;
  OutputPools& output_pools_;
  const Stopwatch* stopwatch_;
  Upload::UsedInputs used_inputs_;
  Stream stream_ = make_stream();
  Upload upload_;
  Relay relay_;

  size_t capacity_ = 0;
  Ledger layout_;
  Buffer ledger_, host_ledger_{allocate_pinned}, scratch_heap_, compaction_workspace_;
  std::vector<size_t> output_heap_bytes_;  ///< by output; 0 for a dense one
  std::vector<Buffer> spills_, pools_, split_lists_, split_counts_;
  std::vector<const int32_t*> lists_, counts_;
  GraphExec graph_;

  // The batch under way.
  uint64_t seed_ = 0, epoch_ = 0;
  std::optional<codegen::HostStage> host_;
  Upload::Addresses addresses_;
  const void* mailboxes_ = nullptr;
  std::vector<std::shared_ptr<const void>> held_inputs_;
  std::vector<std::shared_ptr<void>> dense_outputs_, compacted_outputs_;
  /// Each ragged output has its own heap, so that holding one does not hold the others' memory.
  std::vector<std::shared_ptr<void>> output_heaps_;
  size_t size_ = 0;
  Meter::Clock::time_point launched_;
};

}  // namespace ab::cuda
