#include "backend_cuda/upload.h"

#include <tbb/parallel_for.h>
#include <tbb/task_group.h>

#include <cstring>
#include <utility>

#include "ir/meter.h"

namespace ab::cuda {
namespace {

using Image = codegen::DecodeStage::Image;

/// Hands out offsets in the staging buffer, and remembers what is to be copied there.
class Layout {
 public:
  size_t take(size_t bytes) { return std::exchange(size, size + aligned(bytes)); }

  size_t copy(const void* from, size_t bytes) {
    constexpr size_t kPiece = 1 << 20;  // so that threads can share one large field
    const size_t offset = take(bytes);
    for (size_t done = 0; done < bytes; done += kPiece) {
      copies_.push_back(
          {static_cast<const char*>(from) + done, offset + done, std::min(kPiece, bytes - done)});
    }
    return offset;
  }

  void copy_all(char* staging) const {
    const auto copy_one = [&](size_t i) {
      std::memcpy(staging + copies_[i].offset, copies_[i].from, copies_[i].bytes);
    };
    if (size > kWorthThreads) return tbb::parallel_for(size_t{0}, copies_.size(), copy_one);
    for (size_t i = 0; i < copies_.size(); ++i) copy_one(i);
  }

  size_t size = 0;

 private:
  static constexpr size_t kWorthThreads = 1 << 20;
  struct Copy {
    const char* from;
    size_t offset, bytes;
  };
  std::vector<Copy> copies_;
};

/// The offsets of a column of tensors.
struct Placed {
  size_t start = 0;               ///< of the Views, or of the elements if kernels take them dense
  std::vector<size_t> rows = {};  ///< of each sample's elements, unless they are on the device
};

Placed place_field(Layout& layout, const Type& declared, const Column& column, size_t size) {
  if (declared.is_static())
    return {column.on_device ? 0 : layout.copy(column.data, size * declared.bytes())};
  Placed placed{layout.take(size * sizeof(View))};
  for (size_t row = 0; row < size && !column.on_device; ++row) {
    const View view = column.row(row);
    placed.rows.push_back(layout.copy(view.data, byte_size(declared, view.extents)));
  }
  return placed;
}

/// From 0 to 1, evenly spread, and always the same for one file.
double lot(const View& file) {
  constexpr uint32_t kGolden = 0x9e3779b9;
  return static_cast<uint32_t>(file.extents[0]) * kGolden * 0x1p-32;
}

}  // namespace

void Upload::choose_decoders(codegen::DecodeStage& decoding, size_t size) {
  if (decoding.calls() == 0) return;
  tbb::parallel_for(size_t{0}, size, [&](size_t row) {
    const Meter::Span span(meter_, Phase::Decode);
    decoding.prepare(row);
    for (size_t call = 0; call < decoding.calls(); ++call) {
      Image& image = decoding.image(call, row);
      image.by_nvjpeg =
          !image.cached && lot(image.file) < nvjpeg_share_ && decoding.is_plain_jpeg(image);
    }
  });
  for (Image& image : decoding.images()) {
    image.by_nvjpeg = image.by_nvjpeg && nvjpeg_->supports(image.file);
    if (image.by_nvjpeg) image.window = Window::whole(image.extents);
  }
}

void Upload::run_nvjpeg(codegen::DecodeStage& decoding, std::vector<const void*>& places,
                        cudaStream_t stream) {
  const Meter::Span span(meter_, Phase::Decode);
  const std::span<Image> images = decoding.images();
  Layout layout;
  std::vector<std::pair<size_t, size_t>> chosen;  // each image's index and offset
  for (size_t i = 0; i < images.size(); ++i) {
    if (images[i].by_nvjpeg) chosen.emplace_back(i, layout.take(images[i].bytes()));
  }
  nvjpeg_pixels_.reserve(layout.size, layout.size / 2);
  std::vector<Nvjpeg::Job> jobs;
  for (const auto& [i, offset] : chosen) {
    jobs.push_back({images[i].file, nvjpeg_pixels_.at(offset), images[i].extents[1]});
    places[i] = jobs.back().pixels;
  }
  nvjpeg_->decode(jobs, stream);
  for (size_t job = 0; job < jobs.size(); ++job) {
    if (!jobs[job].refused) continue;
    Image& image = images[chosen[job].first];
    image.by_nvjpeg = false;
    std::vector<char> pixels(image.bytes());
    decoding.fill(image, pixels.data());
    check(cudaMemcpyAsync(jobs[job].pixels, pixels.data(), pixels.size(), cudaMemcpyHostToDevice,
                          stream),
          "upload an image");
    check(cudaStreamSynchronize(stream), "upload an image");
  }
}

Upload::Addresses Upload::send(const Inputs& inputs, const std::vector<ir::Field>& fields,
                               const UsedInputs& used, codegen::HostStage& host,
                               cudaStream_t stream) {
  const size_t size = inputs.size();
  Layout layout;
  const size_t ids = layout.copy(inputs.ids.data(), used.keys ? size * sizeof(int64_t) : 0);
  const size_t occurrences = layout.copy(
      inputs.occurrences.data(), used.keys ? inputs.occurrences.size() * sizeof(uint32_t) : 0);
  std::vector<Placed> placed_fields(fields.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    if (used.fields[i])
      placed_fields[i] = place_field(layout, fields[i].type, *host.fields()[i], size);
  }
  codegen::DecodeStage& decoding = host.decoding();
  choose_decoders(decoding, size);
  const std::span<Image> images = decoding.images();
  const size_t descriptions = layout.take(images.size() * sizeof(math::Decoded));
  std::vector<const void*> places;  // of each image's pixels on the GPU
  std::vector<std::pair<size_t, size_t>>
      staged;  // the index and offset of each that the host writes
  for (const Image& image : images) {
    if (!image.by_nvjpeg && !decoding.in_place(image))
      staged.emplace_back(places.size(), layout.take(image.bytes()));
    places.push_back(decoding.in_place(image));
  }

  pinned_.reserve(layout.size, layout.size / 2);
  device_.reserve(layout.size, layout.size / 2);
  layout.copy_all(pinned_.at());
  Addresses addresses{device_.at(ids),
                      inputs.occurrences.empty() ? nullptr : device_.at(occurrences)};
  for (size_t i = 0; i < fields.size(); ++i) {
    const Column& column = *host.fields()[i];
    const Placed& placed = placed_fields[i];
    const bool dense = fields[i].type.is_static();
    addresses.fields.push_back(dense && column.on_device ? column.data : device_.at(placed.start));
    for (size_t row = 0; row < size && used.fields[i] && !dense; ++row) {
      View& view = pinned_.at<View>(placed.start)[row] = column.row(row);
      if (!column.on_device) view.data = device_.at(placed.rows[row]);
    }
  }
  const auto fill_all = [&] {
    const auto fill = [&](size_t n) {
      const Meter::Span span(meter_, Phase::Decode);
      const auto [i, offset] = staged[n];
      decoding.fill(images[i], pinned_.at(offset));
      places[i] = device_.at(offset);
    };
    tbb::parallel_for(size_t{0}, staged.size(), fill, tbb::simple_partitioner());
  };
  if (nvjpeg_) {
    tbb::task_group host_decoders;  // nvJPEG stays on this thread, where the device is current
    host_decoders.run(fill_all);
    host_decoders.run_and_wait([&] { run_nvjpeg(decoding, places, stream); });
  } else {
    fill_all();
  }
  for (size_t call = 0; call < decoding.calls(); ++call) {
    addresses.externs.push_back(device_.at<math::Decoded>(descriptions) + call * size);
    for (size_t row = 0; row < size; ++row) {
      const size_t i = &decoding.image(call, row) - images.data();
      pinned_.at<math::Decoded>(descriptions)[call * size + row] = images[i].at(places[i]);
    }
  }
  check(cudaMemcpyAsync(device_.at(), pinned_.at(), layout.size, cudaMemcpyHostToDevice, stream),
        "upload a batch");
  for (size_t i = 0; i < images.size(); ++i) {
    if (!images[i].claim) continue;
    check(cudaMemcpyAsync(images[i].claim.get(), places[i], images[i].bytes(),
                          cudaMemcpyDeviceToDevice, stream),
          "cache an image");
  }
  return addresses;
}

}  // namespace ab::cuda
