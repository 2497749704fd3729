#pragma once

#include <vector>

#include "backend_cuda/api.h"
#include "backend_cuda/nvjpeg.h"
#include "codegen/host_stage.h"

namespace ab::cuda {

/// Gathers a batch's inputs in pinned memory and sends them to the GPU in one asynchronous copy.
/// Host decoders write straight into the pinned memory, while nvJPEG works on its share.
class Upload {
 public:
  /// Where kernels find things. Each is as codegen::Binding describes it.
  struct Addresses {
    const void* ids = nullptr;
    const void* occurrences = nullptr;
    std::vector<const void*> fields = {}, externs = {};
  };

  /// The inputs that some kernel reads.
  struct UsedInputs {
    std::vector<bool> fields;
    bool keys = false;  ///< the ids and occurrences
  };

  Upload(double nvjpeg_share, Meter* meter)
      : meter_(meter),
        nvjpeg_share_(nvjpeg_share),
        nvjpeg_(nvjpeg_share > 0 ? make_nvjpeg() : nullptr) {}

  /// Sends the inputs that are `used`. The host must have waited for the last batch.
  Addresses send(const Inputs& inputs, const std::vector<ir::Field>& fields, const UsedInputs& used,
                 codegen::HostStage& host, cudaStream_t stream);

 private:
  /// Prepares every image and decides which of them nvJPEG gets.
  void choose_decoders(codegen::DecodeStage& decoding, size_t size);
  /// Decodes those, and sets their `places` on the GPU.
  void run_nvjpeg(codegen::DecodeStage& decoding, std::vector<const void*>& places,
                  cudaStream_t stream);

  Meter* meter_;
  Buffer pinned_{allocate_pinned}, device_, nvjpeg_pixels_;
  double nvjpeg_share_;
  std::unique_ptr<Nvjpeg> nvjpeg_;
};

}  // namespace ab::cuda
