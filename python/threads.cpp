#include "python/threads.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "codegen/cancellation.h"

namespace ab::python {
namespace {

constexpr std::chrono::milliseconds kSignalPollInterval{50};
/// How long cancelled work gets to stop and remove its temporary files.
constexpr std::chrono::milliseconds kCancellationTimeout{200};

std::atomic<int> background_work_count;

/// A thread that runs one job at a time. After this is destroyed, it exits once its job has ended.
class JobThread {
 public:
  JobThread() {
    std::thread([state = state_] { run_jobs(*state); }).detach();
  }
  ~JobThread() {
    if (!is_in_this_process()) return;
    const std::lock_guard lock(state_->mutex);
    state_->is_retired = true;
    state_->changed.notify_all();
  }
  JobThread(const JobThread&) = delete;
  JobThread& operator=(const JobThread&) = delete;

  /// False after a fork, which leaves the thread in the parent.
  bool is_in_this_process() const { return process_ == getpid(); }

  void start(std::function<void()> job) {
    {
      const std::lock_guard lock(state_->mutex);
      state_->job = std::move(job);
      state_->registration = register_background_work();
    }
    state_->changed.notify_all();
  }

  /// Returns whether the job has ended. Releases the GIL meanwhile.
  bool wait_for(std::chrono::milliseconds timeout) {
    bool has_ended = false;
    without_gil([&] {
      std::unique_lock lock(state_->mutex);
      has_ended = state_->changed.wait_for(lock, timeout, [&] { return !state_->registration; });
    });
    return has_ended;
  }

  void cancel() { state_->stop_source.request_stop(); }
  /// Call it after the job has ended.
  std::exception_ptr take_error() { return std::exchange(state_->error, nullptr); }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    std::function<void()> job;
    std::shared_ptr<const void> registration;  ///< null while the thread is idle
    std::exception_ptr error;
    std::stop_source stop_source;
    bool is_retired = false;
  };

  static void run_jobs(State& state) {
    const CancellationScope scope(state.stop_source.get_token());
    std::unique_lock lock(state.mutex);
    while (true) {
      state.changed.wait(lock, [&] { return state.job || state.is_retired; });
      if (!state.job) return;
      std::function<void()> job = std::exchange(state.job, nullptr);
      lock.unlock();
      try {
        job();
      } catch (...) {
        state.error = std::current_exception();
      }
      job = nullptr;  // What it owns may need the GIL, so the mutex must not be held.
      lock.lock();
      state.registration.reset();
      state.changed.notify_all();
    }
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
  pid_t process_ = getpid();
};

/// Each calling thread reuses one, which keeps a short call cheap and its scratch memory warm.
thread_local std::unique_ptr<JobThread> idle_job_thread;

std::unique_ptr<JobThread> start_job(std::function<void()> job) {
  std::unique_ptr<JobThread> thread = std::move(idle_job_thread);
  if (!thread || !thread->is_in_this_process()) thread = std::make_unique<JobThread>();
  thread->start(std::move(job));
  return thread;
}

void finish_job(std::unique_ptr<JobThread> thread) {
  const std::exception_ptr error = thread->take_error();
  idle_job_thread = std::move(thread);
  if (error) std::rethrow_exception(error);
}

void skip_static_destructors_if_busy() {
  if (background_work_count == 0) return;
  // Exit handlers run in reverse order of registration, so this one is the first.
  on_exit(
      [](int status, void* /*argument*/) {
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

}  // namespace

nanobind::object call_python(nanobind::handle function, const nanobind::tuple& arguments) {
  PyObject* result = block_at_interpreter_exit(
      [&] { return PyObject_Call(function.ptr(), arguments.ptr(), nullptr); });
  if (!result) throw nanobind::python_error();
  return nanobind::steal(result);
}

void run_interruptibly(std::function<void()> work) {
  std::unique_ptr<JobThread> thread = start_job(std::move(work));
  for (bool has_ended = false; !has_ended;) {
    has_ended = thread->wait_for(kSignalPollInterval);
    if (PyErr_CheckSignals() == 0) continue;
    nanobind::python_error interrupt;
    thread->cancel();
    thread->wait_for(kCancellationTimeout);
    throw interrupt;  // NOLINT(misc-throw-by-value-catch-by-reference): fetched before the wait
  }
  finish_job(std::move(thread));
}

void run_with_timeout(std::function<void()> work) {
  std::unique_ptr<JobThread> thread = start_job(std::move(work));
  if (thread->wait_for(kCancellationTimeout)) finish_job(std::move(thread));
}

std::shared_ptr<const void> register_background_work() {
  [[maybe_unused]] static const int kRegistered = Py_AtExit(skip_static_destructors_if_busy);
  ++background_work_count;
  return {&background_work_count, [](std::atomic<int>* count) { --*count; }};
}

}  // namespace ab::python
