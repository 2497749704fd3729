#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <functional>
#include <memory>

// The GIL, Ctrl-C and interpreter exit, for native work that Python starts.
namespace ab::python {

/// Returns `call()`, which may wait for the GIL. Python ends a thread that does so after the
/// interpreter has begun to exit, by unwinding its stack. That would run destructors without the
/// GIL, so the thread blocks here instead, until the process ends.
template <class Call>
auto block_at_interpreter_exit(const Call& call) {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

/// Runs `work` with the GIL released.
template <class Work>
void without_gil(const Work& work) {
  struct Released {
    PyThreadState* state = PyEval_SaveThread();
    ~Released() {
      block_at_interpreter_exit([&] { PyEval_RestoreThread(state); });
    }
  } const released;
  work();
}

/// Takes the GIL on any thread. It converts to false if the interpreter is exiting.
class GilGuard {
 public:
  GilGuard() : is_held_(Py_IsInitialized() != 0) {
    if (is_held_) state_ = block_at_interpreter_exit(PyGILState_Ensure);
  }
  ~GilGuard() {
    if (is_held_) PyGILState_Release(state_);
  }
  GilGuard(const GilGuard&) = delete;
  GilGuard& operator=(const GilGuard&) = delete;

  explicit operator bool() const { return is_held_; }

 private:
  bool is_held_;
  PyGILState_STATE state_ = {};
};

/// Owns a value whose destructor needs the GIL. Any thread may drop it, even while the interpreter
/// exits.
template <class T>
std::shared_ptr<const T> hold_value(T value) {
  return {new T(std::move(value)), [](const T* held) {
            if (const GilGuard gil{}) delete held;
          }};
}

/// Calls a Python function, on a thread that may outlive the interpreter.
nanobind::object call_python(nanobind::handle function, const nanobind::tuple& arguments);

/// Runs `work` on another thread, and waits for it with the GIL released. If a signal handler
/// raises meanwhile, as on Ctrl-C, this cancels the work and throws at once. The work may then
/// outlive the call, so it must own everything that it uses.
void run_interruptibly(std::function<void()> work);

/// The same, for work that has a result.
template <class Work>
auto compute_interruptibly(Work work) {
  const auto result = std::make_shared<decltype(work())>();
  run_interruptibly([result, work = std::move(work)] { *result = work(); });
  return std::move(*result);
}

/// Runs `work` on another thread, and waits briefly for it. If it takes longer, it goes on in the
/// background.
void run_with_timeout(std::function<void()> work);

/// Returns a token to hold for as long as native threads may be running. If any is still held when
/// the interpreter has exited, the process ends without destroying the static objects that they
/// use.
std::shared_ptr<const void> register_background_work();

}  // namespace ab::python
