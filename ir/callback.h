#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/batch.h"
#include "ir/sample_result.h"

namespace ab {

/// One sample's scalar or tensor in host memory, dense and row-major.
struct HostTensor {
  Type type;  ///< with the extents that it has, none of them kDynamic
  const void* data = nullptr;
  std::shared_ptr<const void> owner = {};  ///< keeps the elements alive

  template <class T>
  std::span<const T> values() const {
    return {static_cast<const T*>(data), type.bytes() / sizeof(T)};
  }

  template <class T>
  static HostTensor of(Type type, std::vector<T> elements) {
    auto owner = std::make_shared<const std::vector<T>>(std::move(elements));
    if (!type.is_static() || static_cast<size_t>(type.bytes()) != owner->size() * sizeof(T))
      throw Error(std::to_string(owner->size()) + " elements do not make " + to_string(type));
    return {std::move(type), owner->data(), owner};
  }
};

/// The user's function behind `host_callback`. It is called once each time that a sample reaches
/// the op, from any thread and for several samples at once. The arguments last until it returns;
/// the result is copied and let go of on the same thread. Throwing Error fails the sample. Any
/// other exception ends the batch and reaches the executor's caller.
using Callback = std::function<HostTensor(std::span<const HostTensor> args)>;
using Callbacks = std::map<std::string, Callback>;

/// What a callback returned.
struct Answer {
  Extents extents = {};
  std::vector<std::byte> bytes = {};
};

/// The function that a Callback op names. Throws CompileError if there is none.
const Callback& find_callback(const Callbacks& callbacks, const ir::Op& op);

/// Calls it with the op's operands, of which a scalar is the one element of its View. The sample
/// fails if the function throws Error, or if its result does not have the op's type.
SampleResult<Answer> invoke_callback(const Callbacks& callbacks, const ir::Op& op,
                                     std::span<const View> args);

}  // namespace ab
