#include "backend_cpu/thread_arena.h"

#include <unistd.h>

namespace ab {
namespace {

const pid_t kInitialProcess = getpid();

bool is_forked_process() { return getpid() != kInitialProcess; }

}  // namespace

ThreadArena::ThreadArena(int thread_count)
    : arena_(thread_count, is_forked_process() ? thread_count : 1) {
  if (!is_forked_process()) return;
  arena_.execute([&] { pending_task_ = group_.defer([] {}); });
  for (int i = 1; i < thread_count; ++i)
    threads_.emplace_back([this] { arena_.execute([this] { group_.wait(); }); });
}

ThreadArena::~ThreadArena() noexcept { pending_task_ = {}; }

}  // namespace ab
