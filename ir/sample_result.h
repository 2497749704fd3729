#pragma once

#include <expected>
#include <string>
#include <type_traits>

#include "ir/error.h"

namespace ab {

/// The result of host work on one sample, or the error message that fails only that sample.
template <class T>
using SampleResult = std::expected<T, std::string>;

/// Calls `work`, and returns the message of an Error that it throws. Other exceptions propagate,
/// since they are not caused by one sample and must end the batch.
template <class Work>
SampleResult<std::invoke_result_t<Work>> catch_sample_error(const Work& work) {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<Work>>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const Error& error) {
    return std::unexpected(error.what());
  }
}

}  // namespace ab
