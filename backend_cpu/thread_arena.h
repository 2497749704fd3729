#pragma once

#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <thread>
#include <vector>

namespace ab {

/// A oneTBB arena that also runs in parallel after a fork. oneTBB's worker threads stay in the
/// parent and are never started again, so in a child process the arena starts its own threads.
class ThreadArena {
 public:
  explicit ThreadArena(int thread_count);
  ~ThreadArena() noexcept;

  int max_concurrency() const { return arena_.max_concurrency(); }

  template <class Work>
  void execute(const Work& work) {
    arena_.execute(work);
  }

 private:
  tbb::task_arena arena_;
  tbb::task_group group_;
  /// Never runs. The threads wait for it, and meanwhile take the arena's other tasks.
  tbb::task_handle pending_task_;
  std::vector<std::jthread> threads_;
};

}  // namespace ab
