#include "codegen/host_services.h"

#include <sys/mman.h>

#include <format>

namespace ab::codegen {
namespace {

/// Its pages are taken only as they are written.
std::shared_ptr<void> map_host(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw Error(std::format("the host cannot give {} bytes", bytes));
  madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

}  // namespace

HostServices::HostServices(const Plan& plan, Host functions,
                           std::shared_ptr<void> (*allocate_device)(size_t))
    : host(std::move(functions)),
      cache_on_gpu(allocate_device && host.decode.cache_on_device),
      cache_in_reach(cache_on_gpu || !allocate_device),
      plan_(plan) {
  for (const ir::Op* op : plan.externs) find_extern(host.externs, *op);
  for (const ir::Op* op : plan.callbacks) find_callback(host.callbacks, *op);
  const size_t bytes = host.decode.cache_bytes;
  if (bytes == 0 || plan.externs.empty()) return;
  try {
    cache.emplace(cache_on_gpu ? allocate_device(bytes) : map_host(bytes), bytes);
  } catch (const Error& error) {
    throw Error(std::format("there is no room for the cache of decoded images: {}", error.what()));
  }
}

std::vector<ir::Scalar> HostServices::find_windows(std::span<const View> args, uint64_t key,
                                                   std::span<const ir::Scalar> parameters) {
  std::unique_lock lock(mutex_);
  if (idle_finders_.empty())
    idle_finders_.push_back(ir::make_scalar_function(plan_.windows->program));
  ir::ScalarFunction find = std::move(idle_finders_.back());
  idle_finders_.pop_back();
  lock.unlock();
  std::vector<ir::Scalar> edges = find(args, key, parameters);
  lock.lock();
  idle_finders_.push_back(std::move(find));
  return edges;
}

}  // namespace ab::codegen
