#pragma once

#include <optional>
#include <span>

#include "codegen/host_services.h"
#include "ir/arithmetic.h"
#include "kernels/abi.h"

namespace ab::codegen {

/// Runs a plan's externs for one batch, ahead of its kernels. A failure is kept until the sample's
/// kernel reaches that extern, so a sample that never needs the result is not harmed by it.
/// Different rows may be handled on different threads.
class DecodeStage {
 public:
  /// What one extern gives for one sample.
  struct Image {
    const ir::Op* op = nullptr;
    View file = {};
    Extents extents = {};
    Window window = {};  ///< the part that kernels get
    std::optional<std::string> error = {};
    const void* cached = nullptr;  ///< all of it, in the cache
    /// Where the backend is to copy all of it, in a cache on the GPU.
    ImageCache::Claim claim = {};
    ImageCache::Key key = {};
    bool was_cached = false, by_nvjpeg = false;
    bool has_argument_error = false;  ///< whether `error` is that of an ExternArgumentError

    size_t bytes() const {
      return byte_size(op->result().type(), {window.height, window.width, extents[2]});
    }
    /// As kernels see it, with its window at `address`.
    math::Decoded at(const void* address) const;
  };

  /// It keeps the references. `inputs` is read only by `prepare`.
  DecodeStage(const Plan& plan, HostServices& services, const Inputs& inputs,
              const std::vector<const Column*>& fields, const std::vector<ir::Scalar>& parameters);

  size_t calls() const { return plan_.externs.size(); }
  Image& image(size_t call, size_t row) { return images_[row * calls() + call]; }
  std::span<Image> images() { return images_; }

  /// Reads the headers of a sample's files, or finds them in the cache, and chooses their windows.
  void prepare(size_t row);
  /// Where kernels can read a prepared image without `fill`, if anywhere.
  const void* in_place(const Image& image) const {
    return services_.cache_in_reach ? image.cached : nullptr;
  }
  /// Writes its window, unless it has failed.
  void fill(Image& image, void* result) const;
  /// Whether it is a whole, ordinary JPEG that another decoder may be given.
  bool is_plain_jpeg(Image& image) const;
  /// Once the claims have been written.
  void publish();

  const std::string& error(const ir::Op& op, size_t row) const;
  DecodeCounts counts() const;

 private:
  const Extern& function(const Image& image) const {
    return find_extern(services_.host.externs, *image.op);
  }
  void measure(Image& image);
  void choose_windows(size_t row);

  const Plan& plan_;
  HostServices& services_;
  const Inputs& inputs_;
  const std::vector<const Column*>& fields_;
  const std::vector<ir::Scalar>& parameters_;
  bool finds_windows_;
  std::vector<Image> images_;
};

}  // namespace ab::codegen
