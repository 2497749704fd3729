#include "backend_cuda/frame.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <utility>

#include "backend_cuda/graph.h"
#include "kernels/compact.h"
#include "kernels/split.h"

namespace ab::cuda {
namespace {

using Kind = codegen::Binding::Kind;
using math::DeviceHeap;

}  // namespace

Frame::Frame(const Module& module, codegen::HostServices& services, OutputPools& pools,
             const Stopwatch* stopwatch)
    : module_(module),
      services_(services),
      output_pools_(pools),
      stopwatch_(stopwatch),
      used_inputs_{std::vector<bool>(module.plan.program->inputs.size())},
      upload_(module.plan.externs.empty() ? 0 : services.host.decode.nvjpeg,
              services.host.meter.get()),
      relay_(module.plan),
      output_heap_bytes_(pools.size()),
      spills_(module.source.spills.size()),
      pools_(module.plan.memory.pools.size()),
      split_lists_(module.plan.nodes.size()),
      split_counts_(module.plan.nodes.size()),
      lists_(module.plan.lists),
      counts_(module.plan.lists) {
  for (const codegen::Kernel& kernel : module.source.kernels) {
    for (const codegen::Binding& binding : kernel.table) {
      if (binding.kind == Kind::Field) used_inputs_.fields[binding.index] = true;
      if (binding.kind == Kind::Ids) used_inputs_.keys = true;
    }
  }
}

void Frame::grow(size_t capacity) {
  const Plan& plan = module_.plan;
  capacity_ = 0;  // in case an allocation fails
  size_t end = 0;
  const auto take = [&](size_t bytes) { return std::exchange(end, end + (bytes + 31) / 32 * 32); };
  layout_ = {};
  take(module_.table_offsets.back() * sizeof(uint64_t));
  const size_t outputs = plan.program->outputs.size();
  layout_.compaction = take(sizeof(CompactTable) + outputs * sizeof(CompactColumn));
  layout_.heaps = take((1 + outputs) * sizeof(DeviceHeap));  // the scratch heap comes first
  layout_.views = end;
  for (size_t i = 0; i < outputs; ++i) {
    layout_.output_views.push_back(
        take(plan.output_types.is_dense(i) ? 0 : capacity * sizeof(View)));
  }
  layout_.statuses = take(capacity * sizeof(int32_t));
  layout_.laps = take(stopwatch_ ? stopwatch_->bytes() : 0);
  layout_.slots = end;
  for (const auto [pool, buffer] : std::views::zip(plan.memory.pools, pools_)) {
    layout_.pool_slots.push_back(take(pool.bytes ? 0 : capacity * pool.slots * sizeof(math::Slot)));
    if (pool.bytes) buffer.reserve(capacity * pool.slots * *pool.bytes);
  }
  layout_.size = end;
  ledger_.reserve(layout_.size);
  host_ledger_.reserve(layout_.slots);

  for (const auto [value, buffer] : std::views::zip(module_.source.spills, spills_)) {
    buffer.reserve(capacity * (value.is_tensor() ? sizeof(View) : value.type().bytes()));
  }
  for (size_t i = 0; i < plan.nodes.size(); ++i) {
    // The split that ends the body of a loop rewrites the list of the one that starts it.
    if (!plan.nodes[i].split || plan.nodes[i].list == plan.nodes[i].first_list) continue;
    const size_t arms = plan.nodes[i].lists_written();
    split_lists_[i].reserve(arms * capacity * sizeof(int32_t));
    split_counts_[i].reserve(arms * sizeof(int32_t));
    for (size_t arm = 0; arm < arms; ++arm) {
      lists_[plan.nodes[i].first_list + arm] = split_lists_[i].at<int32_t>() + arm * capacity;
      counts_[plan.nodes[i].first_list + arm] = split_counts_[i].at<int32_t>() + arm;
    }
  }
  size_t workspace = 0;
  check(compact_workspace_bytes(capacity, &workspace), "size a compaction");
  compaction_workspace_.reserve(workspace);
  if (plan.kept != 0) {
    counts_[plan.kept] = compaction_workspace_.at<int32_t>();
    lists_[plan.kept] = counts_[plan.kept] + 1;
  }
  capture(capacity);
  capacity_ = capacity;
}

void Frame::capture(size_t capacity) {
  AfterNode lap;
  void* laps = ledger_.at(layout_.laps);
  if (stopwatch_)
    lap = [&](size_t node, cudaStream_t stream) { Stopwatch::lap(laps, node, stream); };
  const auto clear = [&](cudaStream_t stream) {
    check(cudaMemsetAsync(ledger_.at(layout_.views), 0, layout_.size - layout_.views, stream),
          "clear the statuses");
    if (lap) Stopwatch::start(laps, stream);
  };
  const auto compact = [&](cudaStream_t stream) {
    if (!module_.plan.compacts_last()) return;
    queue_compaction(stream, capacity, true);
    if (lap) lap(module_.plan.nodes.size(), stream);
  };
  const auto after_node = [&](size_t node, cudaStream_t stream) {
    if (module_.plan.nodes[node].filters) queue_compaction(stream, capacity, false);
    if (lap) lap(node, stream);
  };
  graph_ = capture_graph(module_, ledger_.at<uint64_t>(), capacity, clear, compact, after_node);
}

uint64_t Frame::resolve(codegen::Binding binding) const {
  const int i = binding.index;
  // clang-format off
  switch (binding.kind) {
    case Kind::Size: return size_;
    case Kind::Seed: return seed_;
    case Kind::Epoch: return epoch_;
    case Kind::Parameter: return host_->parameters()[i];
    case Kind::Ids: return word(addresses_.ids);
    case Kind::Occurrences: return word(addresses_.occurrences);
    case Kind::Status: return word(ledger_.at(layout_.statuses));
    case Kind::List: return word(lists_[i]);
    case Kind::Count: return word(counts_[i]);
    case Kind::Field: return word(addresses_.fields[i]);
    case Kind::Extern: return word(addresses_.externs[i]);
    case Kind::Mailbox: return word(mailboxes_);
    case Kind::Constant: return word(module_.constants[i].get());
    case Kind::Spill: return word(spills_[i].at());
    case Kind::Pool: return word(module_.plan.memory.pools[i].bytes ? pools_[i].at() : ledger_.at(layout_.pool_slots[i]));
    case Kind::Output: return word(dense_outputs_[i] ? dense_outputs_[i].get() : ledger_.at(layout_.output_views[i]));
    case Kind::ScratchHeap: return word(ledger_.at(layout_.heaps));
    case Kind::Share: case Kind::Clock: throw InternalError("only host kernels call the host");
    case Kind::OutputHeap: break;
  }
  // clang-format on
  return word(ledger_.at<DeviceHeap>(layout_.heaps) + 1 + i);
}

void Frame::write_table() {
  for (const auto [node, kernel, offset] :
       std::views::zip(module_.plan.nodes, module_.source.kernels, module_.table_offsets)) {
    const std::vector<codegen::Binding>& bindings = kernel.table;
    uint64_t* words = host_ledger_.at<uint64_t>() + offset;
    if (!node.split) {
      std::ranges::transform(bindings, words,
                             [&](codegen::Binding binding) { return resolve(binding); });
      continue;
    }
    const SplitTable table{size_,
                           word(lists_[node.list]),
                           word(counts_[node.list]),
                           resolve({Kind::Status}),
                           resolve(bindings[0]),
                           word(lists_[node.first_list]),
                           word(counts_[node.first_list])};
    std::memcpy(words, &table, sizeof table);
  }
  auto* compaction = host_ledger_.at<CompactTable>(layout_.compaction);
  *compaction = {size_, resolve({Kind::Status})};
  for (size_t i = 0; i < compacted_outputs_.size(); ++i) {
    reinterpret_cast<CompactColumn*>(compaction + 1)[i] = {
        word(dense_outputs_[i].get()), word(compacted_outputs_[i].get()),
        dense_outputs_[i] ? uint64_t(host_->output_types()[i].bytes()) : 0};
  }
  auto* heaps = host_ledger_.at<DeviceHeap>(layout_.heaps);
  heaps[0] = {word(scratch_heap_.at()), scratch_heap_.size(), 0};
  for (size_t i = 0; i < output_heaps_.size(); ++i)
    heaps[1 + i] = {word(output_heaps_[i].get()), output_heap_bytes_[i], 0};
}

void Frame::upload_table() {
  write_table();
  check(cudaMemcpyAsync(ledger_.at(), host_ledger_.at(), layout_.views, cudaMemcpyHostToDevice,
                        stream_.get()),
        "upload a table");
}

void Frame::queue_compaction(cudaStream_t stream, size_t capacity, bool copies) {
  check(launch_compact(ledger_.at<CompactTable>(layout_.compaction),
                       copies ? module_.plan.program->outputs.size() : 0, capacity,
                       compaction_workspace_.at(), compaction_workspace_.size(),
                       module_.max_blocks(1024), stream),
        "compact a batch");
}

void Frame::acquire(std::vector<std::shared_ptr<void>>& buffers) {
  for (const Type& type : host_->output_types()) {
    buffers.push_back(type.is_static() ? output_pools_[buffers.size()].acquire(size_ * type.bytes())
                                       : nullptr);
  }
}

void Frame::launch() {
  output_heaps_.assign(output_pools_.size(), nullptr);
  // Sizes for which there is no memory are forgotten, so that smaller batches can follow.
  auto heap_bytes = std::exchange(output_heap_bytes_, std::vector<size_t>(output_pools_.size()));
  for (auto [pool, heap, bytes] : std::views::zip(output_pools_, output_heaps_, heap_bytes)) {
    if (bytes > 0) heap = pool.acquire(bytes);
  }
  output_heap_bytes_ = std::move(heap_bytes);
  if (!module_.plan.callbacks.empty()) mailboxes_ = relay_.send(stream_.get());
  upload_table();
  cudaStream_t stream = stream_.get();
  const auto launch_graph = [&] { check(cudaGraphLaunch(graph_.get(), stream), "launch a graph"); };
  if (stopwatch_) {
    launched_ = Meter::Clock::now();
    Stopwatch::take_turn(stream, launch_graph);
  } else {
    launch_graph();
  }
  check(cudaMemcpyAsync(host_ledger_.at(layout_.heaps), ledger_.at(layout_.heaps),
                        layout_.slots - layout_.heaps, cudaMemcpyDeviceToHost, stream),
        "download the statuses");
}

void Frame::start(const Inputs& inputs) {
  const ir::Program& program = *module_.plan.program;
  host_.emplace(module_.plan, services_, inputs);
  size_ = inputs.size();
  seed_ = inputs.seed;
  epoch_ = inputs.epoch;
  if (size_ > capacity_ || capacity_ == 0) grow(std::max<size_t>(size_, 1));
  for (const Column* field : host_->fields()) {
    if (field->on_device) held_inputs_.push_back(field->owner);
  }
  acquire(dense_outputs_);
  if (module_.plan.compacts_last()) acquire(compacted_outputs_);
  if (!module_.plan.callbacks.empty()) relay_.reset(size_);
  addresses_ = upload_.send(inputs, program.inputs, used_inputs_, *host_, stream_.get());
  launch();
}

bool Frame::grow_heaps() {
  const std::span heaps(host_ledger_.at<DeviceHeap>(layout_.heaps), 1 + output_heaps_.size());
  if (std::ranges::all_of(heaps, [](const DeviceHeap& heap) { return heap.used <= heap.capacity; }))
    return false;
  // Half as much again, so that later batches of the same kind fit.
  scratch_heap_.reserve(heaps[0].used, heaps[0].used / 2);
  for (auto [heap, bytes] : std::views::zip(heaps.subspan(1), output_heap_bytes_)) {
    if (heap.used > bytes) bytes = heap.used + heap.used / 2;
  }
  return true;
}

void Frame::await_run() {
  const Meter::Span span(services_.host.meter.get(), Phase::GpuWait);
  check(cudaStreamSynchronize(stream_.get()), "run a batch");
  if (stopwatch_) stopwatch_->report(host_ledger_.at(layout_.laps), launched_);
}

Outputs Frame::finish() {
  const std::span<const int32_t> statuses(host_ledger_.at<int32_t>(layout_.statuses), size_);
  while (true) {
    await_run();
    if (!grow_heaps() &&
        (module_.plan.callbacks.empty() || !relay_.answer(*host_, statuses, stream_.get())))
      break;
    launch();
  }
  host_->decoding().publish();
  Outputs outputs = host_->outcome(statuses);
  if (outputs.size() < size_ && !module_.plan.can_drop()) {
    acquire(compacted_outputs_);
    upload_table();
    queue_compaction(stream_.get(), capacity_, true);
    check(cudaStreamSynchronize(stream_.get()), "compact a batch");
  }
  const auto& dense = compacted_outputs_.empty() ? dense_outputs_ : compacted_outputs_;
  for (size_t i = 0; i < dense.size(); ++i) {
    Column& column = outputs.columns[module_.plan.program->outputs[i].name] = {
        host_->output_types()[i], dense[i].get(), {}, true, dense[i]};
    if (column.type.is_static()) continue;
    for (const int32_t row : outputs.rows)
      column.ragged.push_back(host_ledger_.at<View>(layout_.output_views[i])[row]);
    column.owner = output_heaps_[i];
  }
  host_.reset();
  abandon();
  return outputs;
}

void Frame::abandon() noexcept {
  if (host_) cudaStreamSynchronize(stream_.get());
  host_.reset();
  held_inputs_.clear();
  dense_outputs_.clear();
  compacted_outputs_.clear();
  output_heaps_.clear();
}

}  // namespace ab::cuda
