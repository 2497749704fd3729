#include "backend_cpu/executor.h"

#include <sys/mman.h>
#include <tbb/enumerable_thread_specific.h>
#include <tbb/parallel_for.h>
#include <tbb/parallel_for_each.h>
#include <tbb/task_arena.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <ranges>
#include <unordered_map>

#include "backend_cpu/host_compiler.h"
#include "backend_cpu/stopwatch.h"
#include "backend_cpu/thread_arena.h"
#include "codegen/cancellation.h"
#include "codegen/host_stage.h"
#include "codegen/source.h"
#include "ir/arithmetic.h"
#include "ir/buffer_pool.h"
#include "kernels/abi.h"

namespace ab::cpu {
namespace {

using Kind = codegen::Binding::Kind;
using math::u64;

u64 word(const void* pointer) { return reinterpret_cast<u64>(pointer); }

/// Aligned to a cache line, and if large to a huge page. Null if there is no memory.
void* try_allocate(size_t bytes) noexcept {
  constexpr size_t kLine = 64, kHugePage = 2 << 20;
  const size_t alignment = bytes >= 2 * kHugePage ? kHugePage : kLine;
  bytes = (bytes / alignment + 1) * alignment;
  void* memory = std::aligned_alloc(alignment, bytes);
  if (memory && alignment == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

/// Buffers start at different offsets. Otherwise the same row of every column of a batch would fall
/// into one cache set.
std::shared_ptr<void> allocate(size_t bytes) {
  static std::atomic<size_t> count;
  const size_t offset = bytes < 4096 ? 0 : count++ * 5 % 512 * 64 % (bytes / 512 * 64);
  auto* memory = static_cast<char*>(try_allocate(offset + bytes));
  if (!memory) throw std::bad_alloc();
  return {memory + offset, [memory](void*) { std::free(memory); }};
}

/// Moves these rows, which ascend, to the front.
void keep_rows(Column& column, std::span<const int32_t> rows) {
  const bool dense = column.type.is_static();
  auto* data = static_cast<char*>(dense ? const_cast<void*>(column.data) : column.ragged.data());
  const auto move_all = [=](auto bytes) {
    for (size_t i = 0; i < rows.size(); ++i)
      std::memmove(data + i * bytes, data + rows[i] * size_t{bytes}, bytes);
  };
  // A size that is known while compiling makes each move one instruction.
  switch (const size_t bytes = dense ? column.type.bytes() : sizeof(View)) {
    case 1:
      move_all(std::integral_constant<size_t, 1>());
      break;
    case 4:
      move_all(std::integral_constant<size_t, 4>());
      break;
    case 8:
      move_all(std::integral_constant<size_t, 8>());
      break;
    default:
      move_all(bytes);
  }
  if (!dense) column.ragged.resize(rows.size());
}

void share_work(int count, void (*work)(const void*, int, int), const void* context) {
  tbb::parallel_for(tbb::blocked_range<int>(0, count),
                    [&](const auto& range) { work(context, range.begin(), range.end()); });
}

/// Owns what emitted code takes from it. Any thread may take.
class Heap : public math::HostHeap {
 public:
  Heap() : math::HostHeap{replace} {}

  /// Offers all that was taken for reuse, which spares the next batch a page fault for each page.
  void recycle() {
    spare_.clear();
    for (auto& [address, block] : taken_) spare_.insert(std::move(block));
    taken_.clear();
  }

 private:
  using Memory = std::unique_ptr<void, decltype([](void* memory) { std::free(memory); })>;

  static u64 replace(math::HostHeap* base, u64 old, math::i64 bytes) noexcept {
    auto& self = *static_cast<Heap*>(base);
    const std::lock_guard lock(self.mutex_);
    self.taken_.erase(old);
    std::pair<math::i64, Memory> block;
    if (const auto fit = self.spare_.lower_bound(bytes);
        fit != self.spare_.end() && fit->first <= 2 * bytes) {
      block = {fit->first, std::move(fit->second)};
      self.spare_.erase(fit);
    } else {
      block = {bytes, Memory(try_allocate(bytes))};
    }
    const u64 address = word(block.second.get());
    if (address != 0) self.taken_[address] = std::move(block);
    return address;
  }

  std::mutex mutex_;
  /// Blocks with their sizes.
  std::unordered_map<u64, std::pair<math::i64, Memory>> taken_;
  std::multimap<math::i64, Memory> spare_;
};

/// Runs the host callbacks of one sample at a time, and keeps what they return for that long.
class Mailbox : public math::HostMailbox {
 public:
  Mailbox(const Plan& plan, codegen::HostStage& host)
      : math::HostMailbox{answer}, plan_(plan), host_(host) {}

  /// Emitted code cannot be unwound, so what a callback throws is held until `kernel` returns.
  template <class Kernel>
  void serve(size_t row, const Kernel& kernel) {
    row_ = row;
    // A callback that waits for TBB tasks must not pick up another sample with this scratch memory.
    tbb::this_task_arena::isolate(kernel);
    answers_.clear();
    if (thrown_) std::rethrow_exception(thrown_);
  }

 private:
  static u64 answer(math::HostMailbox* base, math::i32 index, const math::View* posted) noexcept {
    auto& self = *static_cast<Mailbox*>(base);
    try {
      std::optional<Answer> answer = self.host_.call_back(*self.plan_.callbacks[index], self.row_,
                                                          reinterpret_cast<const View*>(posted));
      if (!answer) return 0;
      self.view_ = {answer->bytes.data(), answer->extents};
      self.answers_.push_back(std::move(*answer));
      return word(&self.view_);
    } catch (...) {
      self.thrown_ = std::current_exception();
      return 0;
    }
  }

  const Plan& plan_;
  codegen::HostStage& host_;
  size_t row_ = 0;
  View view_;
  std::vector<Answer> answers_;
  std::exception_ptr thrown_;
};

/// One thread's scratch memory, which stays warm from sample to sample.
struct Worker {
  Worker(const Plan* plan, const Stopwatch& unstarted)
      : extern_results(plan->externs.size()), stopwatch(unstarted) {
    for (const Pool& pool : plan->memory.pools) {
      const size_t bytes = pool.slots * pool.bytes.value_or(sizeof(math::Slot));
      pools.push_back(allocate(bytes));
      if (!pool.bytes) std::fill_n(static_cast<char*>(pools.back().get()), bytes, 0);
    }
  }

  void* extern_result(size_t call, size_t bytes) {
    auto& [memory, size] = extern_results[call];
    if (!memory || size < bytes) {
      memory = allocate(bytes);
      size = bytes;
    }
    return memory.get();
  }

  std::vector<std::shared_ptr<void>> pools;
  std::vector<std::pair<std::shared_ptr<void>, size_t>> extern_results;
  Heap heap;
  std::vector<u64> table;
  Stopwatch stopwatch;
};

class CpuExecutor : public Executor {
 public:
  CpuExecutor(Plan plan, Host host, int threads)
      : plan_(std::move(plan)),
        services_(plan_, std::move(host)),
        stopwatch_(plan_, services_.host.meter.get()),
        kernel_(codegen::emit(plan_).kernels.at(0)),
        entry_(
            compile_and_load(codegen::translation_unit(Target::Cpu, {&kernel_, 1}), kernel_.name)),
        arena_(threads),
        workers_(&plan_, stopwatch_) {
    // Each ragged output has its own heap, so that holding one does not hold the others' memory.
    const auto make_heap = [](size_t) -> std::shared_ptr<void> { return std::make_shared<Heap>(); };
    for (size_t i = 0; i < plan_.program->outputs.size(); ++i)
      output_pools_.emplace_back(plan_.output_types.is_dense(i) ? allocate : +make_heap);
  }

  std::future<Outputs> submit(const Inputs& inputs) override {
    Batch batch{inputs, {plan_, services_, inputs}};
    prepare(batch);
    // Small enough pieces to even out, large enough that a million scalar rows share the overhead.
    constexpr size_t kMostLanes = 16;
    const size_t unit = plan_.nodes[0].mapping == Mapping::Lanes ? kMostLanes : 1;
    const size_t piece = (inputs.size() / (64 * arena_.max_concurrency()) / unit + 1) * unit;
    arena_.execute([&] {
      tbb::parallel_for(
          size_t{0}, inputs.size(), piece,
          [&](size_t begin) {
            run(batch, workers_.local(), begin, std::min(begin + piece, inputs.size()));
          },
          tbb::simple_partitioner());
    });
    Outputs outputs = batch.host.outcome(statuses_);
    if (outputs.size() < inputs.size()) {
      arena_.execute([&] {
        tbb::parallel_for_each(batch.columns,
                               [&](Column& column) { keep_rows(column, outputs.rows); });
      });
    }
    for (auto&& [output, column] : std::views::zip(plan_.program->outputs, batch.columns))
      outputs.columns[output.name] = std::move(column);
    std::promise<Outputs> done;
    done.set_value(std::move(outputs));
    return done.get_future();
  }

 private:
  struct Batch {
    const Inputs& inputs;
    codegen::HostStage host;
    std::stop_token stop_token = CancellationScope::get_token();
    std::vector<Column> columns = {};
    std::vector<math::HostHeap*> output_heaps = {};
    std::vector<std::vector<View>> field_views = {};
    std::vector<std::vector<math::Decoded>> decoded = {};
    std::vector<u64> output_addresses = {};
  };

  void prepare(Batch& batch) {
    const size_t size = batch.inputs.size();
    statuses_.assign(size, 0);
    batch.output_heaps.resize(output_pools_.size());
    batch.decoded.assign(plan_.externs.size(), std::vector<math::Decoded>(size));
    for (const auto& [input, column] :
         std::views::zip(plan_.program->inputs, batch.host.fields())) {
      require_on_host(*column);
      std::vector<View>& views = batch.field_views.emplace_back();
      if (input.type.is_static()) continue;
      for (size_t row = 0; row < size; ++row) views.push_back(column->row(row));
    }
    for (size_t i = 0; i < output_pools_.size(); ++i) {
      Column& column = batch.columns.emplace_back(Column{batch.host.output_types()[i]});
      if (column.type.is_static()) {
        column.owner = output_pools_[i].acquire(size * column.type.bytes());
        column.data = column.owner.get();
      } else {
        const auto heap = std::static_pointer_cast<Heap>(output_pools_[i].acquire(0));
        heap->recycle();
        batch.output_heaps[i] = heap.get();
        column.owner = heap;
        column.ragged.resize(size);
      }
      batch.output_addresses.push_back(word(column.data ? column.data : column.ragged.data()));
    }
  }

  u64 resolve(codegen::Binding binding, Batch& batch, Worker& worker, Mailbox& mailbox) {
    const Inputs& inputs = batch.inputs;
    const int i = binding.index;
    // clang-format off
    switch (binding.kind) {
      case Kind::Seed: return inputs.seed;
      case Kind::Epoch: return inputs.epoch;
      case Kind::Parameter: return batch.host.parameters()[i];
      case Kind::Ids: return word(inputs.ids.data());
      case Kind::Occurrences: return inputs.occurrences.empty() ? 0 : word(inputs.occurrences.data());
      case Kind::Status: return word(statuses_.data());
      case Kind::Field: return word(batch.field_views[i].empty() ? batch.host.fields()[i]->data : batch.field_views[i].data());
      case Kind::Extern: return word(batch.decoded[i].data());
      case Kind::Mailbox: return word(static_cast<math::HostMailbox*>(&mailbox));
      case Kind::Constant: return word(plan_.constants[i]->data->data());
      case Kind::Pool: return word(worker.pools[i].get());
      case Kind::Output: return batch.output_addresses[i];
      case Kind::ScratchHeap: return word(static_cast<math::HostHeap*>(&worker.heap));
      case Kind::OutputHeap: return word(batch.output_heaps[i]);
      case Kind::Share: return reinterpret_cast<u64>(math::ShareWork{share_work});
      case Kind::Clock: return word(static_cast<math::HostClock*>(&worker.stopwatch));
      default: throw InternalError("a CPU plan has one kernel, with no lists or spills");
    }
    // clang-format on
  }

  void decode(Batch& batch, Worker& worker, size_t row) const {
    const Meter::Span span(services_.host.meter.get(), Phase::Decode);
    codegen::DecodeStage& decoding = batch.host.decoding();
    decoding.prepare(row);
    for (size_t call = 0; call < decoding.calls(); ++call) {
      codegen::DecodeStage::Image& image = decoding.image(call, row);
      const void* pixels = decoding.in_place(image);
      if (!pixels) {
        void* scratch = worker.extern_result(call, image.bytes());
        decoding.fill(image, scratch);
        pixels = scratch;
      }
      batch.decoded[call][row] = image.at(pixels);
    }
  }

  void run(Batch& batch, Worker& worker, size_t begin, size_t end) {
    Mailbox mailbox(plan_, batch.host);
    worker.table.clear();
    for (const codegen::Binding& binding : kernel_.table)
      worker.table.push_back(resolve(binding, batch, worker, mailbox));
    const auto kernel = reinterpret_cast<void (*)(const u64*, int, int)>(entry_.get());
    Meter* meter = services_.host.meter.get();
    // A piece of a batch of records can take less time than reading the clock does.
    const bool is_timed = !plan_.externs.empty() || Meter::profiles(meter);
    const auto compute = [&](size_t first, size_t last) {
      const Meter::Span span(is_timed ? meter : nullptr, Phase::Compute);
      worker.stopwatch.start();
      kernel(worker.table.data(), first, last);
      worker.stopwatch.stop(last - first);
    };
    throw_if_cancelled(batch.stop_token);
    if (plan_.externs.empty() && plan_.callbacks.empty()) return compute(begin, end);
    // Each sample goes through the kernel while what was decoded for it is still in cache.
    for (size_t row = begin; row < end; ++row) {
      throw_if_cancelled(batch.stop_token);
      if (!plan_.externs.empty()) decode(batch, worker, row);
      mailbox.serve(row, [&] { compute(row, row + 1); });
    }
  }

  Plan plan_;
  codegen::HostServices services_;
  const Stopwatch stopwatch_;  ///< for workers to copy
  codegen::Kernel kernel_;
  std::shared_ptr<void> entry_;
  ThreadArena arena_;
  tbb::enumerable_thread_specific<Worker> workers_;
  std::vector<BufferPool> output_pools_;
  std::vector<int32_t> statuses_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(Plan plan, Host host, int threads) {
  return std::make_unique<CpuExecutor>(std::move(plan), std::move(host), threads);
}

}  // namespace ab::cpu
