#pragma once

#include <exception>
#include <stop_token>
#include <utility>

namespace ab {

/// Ends work whose result is no longer needed. It is not an Error, so it never fails just a sample.
class Cancelled : public std::exception {
 public:
  const char* what() const noexcept override { return "the operation was cancelled"; }
};

/// Makes a stop token current on this thread. Compiles, reads and batches that the thread starts
/// poll the token, and throw Cancelled once a stop is requested.
class CancellationScope {
 public:
  explicit CancellationScope(std::stop_token token)
      : outer_token_(std::exchange(current_token_, std::move(token))) {}
  ~CancellationScope() { current_token_ = std::move(outer_token_); }
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;

  /// Outside any scope, returns a token that is never stopped. Pass it on to worker threads.
  static std::stop_token get_token() { return current_token_; }

 private:
  static inline thread_local std::stop_token current_token_;
  std::stop_token outer_token_;
};

inline void throw_if_cancelled(const std::stop_token& token) {
  if (token.stop_requested()) throw Cancelled();
}

}  // namespace ab
