#include "backend_cuda/nvjpeg.h"

#include <nvjpeg.h>
#include <tbb/parallel_for.h>

#include <cstring>
#include <format>
#include <utility>
#include <vector>

#include "backend_cuda/installation.h"
#include "backend_cuda/toolkit.h"

namespace ab::cuda {
namespace {

const ToolkitLibrary& library() {
  static const ToolkitLibrary kLibrary("nvjpeg", ANABRANCH_NVJPEG_LIBRARY_DIR);
  return kLibrary;
}

#define AB_NVJPEG(function) reinterpret_cast<decltype(&function)>(library().find(#function))

void require(nvjpegStatus_t status, std::string_view action) {
  if (status == NVJPEG_STATUS_SUCCESS) return;
  throw Error(std::format("nvJPEG could not {}: {}status {}", action,
                          status == NVJPEG_STATUS_ALLOCATOR_FAILURE ? "out of memory, " : "",
                          static_cast<int>(status)));
}

/// False if the fault lies with a file. Anything else is an error, because a host decoder that
/// stood in for a lack of memory would give a sample other pixels from run to run.
bool accepted(nvjpegStatus_t status, std::string_view action) {
  if (status == NVJPEG_STATUS_BAD_JPEG || status == NVJPEG_STATUS_JPEG_NOT_SUPPORTED ||
      status == NVJPEG_STATUS_IMPLEMENTATION_NOT_SUPPORTED ||
      status == NVJPEG_STATUS_INCOMPLETE_BITSTREAM) {
    return false;
  }
  require(status, action);
  return true;
}

template <class Raw>
using Owned = std::unique_ptr<std::remove_pointer_t<Raw>, nvjpegStatus_t (*)(Raw)>;

class Decoder : public Nvjpeg {
 public:
  Decoder() {
    nvjpegHandle_t handle = nullptr;
    const auto create = [&](nvjpegBackend_t backend) {
      return AB_NVJPEG(nvjpegCreateEx)(backend, nullptr, nullptr, NVJPEG_FLAGS_DEFAULT, &handle);
    };
    const nvjpegStatus_t status = create(NVJPEG_BACKEND_HARDWARE);
    // A lack of memory must not change the decoder, but a driver without the engine may.
    hardware_ = status == NVJPEG_STATUS_SUCCESS || status == NVJPEG_STATUS_ALLOCATOR_FAILURE;
    require(hardware_ ? status : create(NVJPEG_BACKEND_GPU_HYBRID), "start");
    handle_.reset(handle);
    nvjpegJpegState_t state = nullptr;
    require(AB_NVJPEG(nvjpegJpegStateCreate)(handle, &state), "create a decoder");
    state_.reset(state);
    nvjpegJpegStream_t parser = nullptr;
    require(AB_NVJPEG(nvjpegJpegStreamCreate)(handle, &parser), "create a parser");
    parser_.reset(parser);
  }

  bool supports(const View& file) override {
    const auto* bytes = static_cast<const unsigned char*>(file.data);
    if (!accepted(AB_NVJPEG(nvjpegJpegStreamParseHeader)(handle_.get(), bytes, file.extents[0],
                                                         parser_.get()),
                  "read a header"))
      return false;
    if (!hardware_) return true;
    int obstacle = -1;  // 0 means supported
    return accepted(
               AB_NVJPEG(nvjpegDecodeBatchedSupported)(handle_.get(), parser_.get(), &obstacle),
               "read a header") &&
           obstacle == 0;
  }

  void decode(std::span<Job> jobs, cudaStream_t stream) override {
    stage(jobs);
    if (jobs.empty() || submit(0, jobs.size(), stream)) return;
    // A batch fails as a whole, and a file's decoder must not depend on its neighbours.
    for (size_t i = 0; i < jobs.size(); ++i) {
      check(cudaStreamSynchronize(stream), "decode images");
      jobs[i].refused = !submit(i, 1, stream);
    }
  }

 private:
  /// Decoding is asynchronous, so what it is given has to outlast the caller's files.
  void stage(std::span<const Job> jobs) {
    size_t total = 0;
    for (const Job& job : jobs) total += aligned(job.file.extents[0]);
    staging_.reserve(total, total / 2);
    files_.clear();
    sizes_.clear();
    targets_.clear();
    auto* next = staging_.at<unsigned char>();
    for (const Job& job : jobs) {
      files_.push_back(next);
      next += aligned(sizes_.emplace_back(job.file.extents[0]));
      targets_.push_back({{static_cast<unsigned char*>(job.pixels)}, {size_t{3} * job.width}});
    }
    tbb::parallel_for(size_t{0}, jobs.size(),
                      [&](size_t i) { std::memcpy(files_[i], jobs[i].file.data, sizes_[i]); });
  }

  bool submit(size_t first, size_t count, cudaStream_t stream) {
    // The state is set up for one batch size, and again after a batch has failed.
    if (std::exchange(ready_for_, 0) != count) {
      require(AB_NVJPEG(nvjpegDecodeBatchedInitialize)(
                  handle_.get(), state_.get(), static_cast<int>(count), 1, NVJPEG_OUTPUT_RGBI),
              "prepare a batch");
    }
    if (!accepted(AB_NVJPEG(nvjpegDecodeBatched)(handle_.get(), state_.get(), &files_[first],
                                                 &sizes_[first], &targets_[first], stream),
                  "decode a batch"))
      return false;
    ready_for_ = count;
    return true;
  }

  Owned<nvjpegHandle_t> handle_{nullptr, AB_NVJPEG(nvjpegDestroy)};
  Owned<nvjpegJpegState_t> state_{nullptr, AB_NVJPEG(nvjpegJpegStateDestroy)};
  Owned<nvjpegJpegStream_t> parser_{nullptr, AB_NVJPEG(nvjpegJpegStreamDestroy)};
  bool hardware_ = false;
  size_t ready_for_ = 0;
  Buffer staging_{allocate_pinned};
  std::vector<unsigned char*> files_;
  std::vector<size_t> sizes_;
  std::vector<nvjpegImage_t> targets_;
};

}  // namespace

std::unique_ptr<Nvjpeg> make_nvjpeg() { return std::make_unique<Decoder>(); }

std::string describe_nvjpeg() { return "in " + library().folder(); }

}  // namespace ab::cuda
