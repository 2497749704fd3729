#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "ir/batch.h"
#include "ir/callback.h"

namespace ab {

class Meter;

/// A rectangle of pixels.
struct Window {
  int32_t top = 0, left = 0, height = 0, width = 0;

  static Window whole(const Extents& image) { return {0, 0, image[0], image[1]}; }
};

/// Thrown by an Extern for a valid file that the op's arguments do not suit. It fails the sample
/// even if the op's result may be empty.
class ExternArgumentError : public Error {
 public:
  using Error::Error;
};

/// The decoder behind an Extern op. It works in two steps so that its result can be written
/// straight into a backend's memory. All run on many threads at once, and fail the sample by
/// throwing Error.
struct Extern {
  std::function<Extents(const View& file)> measure;
  /// Writes a window of the image, which is not empty. Whether it fails does not depend on which.
  std::function<void(const View& file, const Window& window, void* result)> fill;
  /// Whether the image is just the RGB of an ordinary JPEG. If so, it fails wherever `fill` would.
  std::function<bool(const View& file)> is_plain_jpeg;
};

using Externs = std::map<std::string, Extern>;

struct DecodeOptions {
  size_t cache_bytes = 0;        ///< the budget for decoded images; 0 keeps none
  bool cache_on_device = false;  ///< on a GPU, whether they are kept in its memory
  /// The share of JPEG files, from 0 to 1, that are offered to nvJPEG. Its pixels differ slightly.
  double nvjpeg = 0;
};

/// What a program's host ops call.
struct Host {
  Externs externs = {};
  Callbacks callbacks = {};
  /// On the reference device, sees the bits of each draw in turn and gives those to use.
  std::function<int64_t(int64_t)> on_draw = {};
  DecodeOptions decode = {};
  std::shared_ptr<Meter> meter = {};  ///< takes measurements, if there is one
};

/// A program made ready for one device. One thread at a time may use it.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Starts a batch. Several may be under way at once, and on a GPU they overlap. Host memory that
  /// `inputs` points to is free again on return; device memory, once the result has been taken.
  virtual std::future<Outputs> submit(const Inputs& inputs) = 0;
  Outputs run(const Inputs& inputs) { return submit(inputs).get(); }

  /// The first `size` samples of a column, in host memory or where this executor computes.
  virtual Column to_host(const Column& column, size_t /*size*/) { return column; }
  virtual Column to_device(const Column& column, size_t /*size*/) { return column; }
};

/// What `finish` makes of a batch: at once if that is ready, else when it is asked for.
std::future<Outputs> and_then(std::future<Outputs> batch, std::function<Outputs(Outputs)> finish);

/// The function that an Extern op names. Throws CompileError if there is none.
const Extern& find_extern(const Externs& externs, const ir::Op& op);

/// Throws Error if a column that the host has to read is in device memory.
void require_on_host(const Column& column);

}  // namespace ab
