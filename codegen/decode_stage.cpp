#include "codegen/decode_stage.h"

#include <algorithm>
#include <utility>

#include "ir/sample_result.h"

namespace ab::codegen {
namespace {

using Image = DecodeStage::Image;

template <class Work>
void attempt(Image& image, const Work& work) {
  if (image.error) return;
  const SampleResult<void> result = catch_sample_error([&] {
    try {
      work();
    } catch (const ExternArgumentError&) {
      image.has_argument_error = true;
      throw;
    }
  });
  if (!result) {
    image.error = result.error();
    image.claim = nullptr;
  }
}

}  // namespace

math::Decoded Image::at(const void* address) const {
  if (error) return {{}, {has_argument_error ? -1 : 0}};
  return {{reinterpret_cast<math::u64>(address), {window.height, window.width, extents[2]}},
          {window.top, window.left, extents[0], extents[1]}};
}

DecodeStage::DecodeStage(const Plan& plan, HostServices& services, const Inputs& inputs,
                         const std::vector<const Column*>& fields,
                         const std::vector<ir::Scalar>& parameters)
    : plan_(plan),
      services_(services),
      inputs_(inputs),
      fields_(fields),
      parameters_(parameters),
      finds_windows_(plan.windows &&
                     std::ranges::none_of(plan.windows->fields,
                                          [&](size_t field) { return fields[field]->on_device; })),
      images_(inputs.size() * calls()) {
  for (size_t call = 0; call < calls(); ++call) {
    const Column& files = *fields[plan.field_of(*plan.externs[call])];
    require_on_host(files);
    for (size_t row = 0; row < inputs.size(); ++row)
      image(call, row) = {plan.externs[call], files.row(row)};
  }
}

void DecodeStage::measure(Image& image) {
  std::optional<ImageCache>& cache = services_.cache;
  if (cache) {
    image.key = ImageCache::key(image.op->text, {static_cast<const uint8_t*>(image.file.data),
                                                 size_t(image.file.extents[0])});
  }
  const std::optional<View> found = cache ? cache->find(image.key) : std::nullopt;
  image.was_cached = found.has_value();
  image.extents = found ? found->extents : function(image).measure(image.file);
  image.window = Window::whole(image.extents);
  if (found) image.cached = found->data;
  if (found || !cache) return;
  image.claim = cache->claim(image.key, image.extents, image.bytes());
  if (!image.claim || services_.cache_on_gpu) return;
  function(image).fill(image.file, image.window, image.claim.get());
  cache->publish(image.key);
  image.cached = std::exchange(image.claim, nullptr).get();
}

void DecodeStage::prepare(size_t row) {
  for (size_t call = 0; call < calls(); ++call)
    attempt(image(call, row), [&] { measure(image(call, row)); });
  if (finds_windows_) choose_windows(row);
}

void DecodeStage::choose_windows(size_t row) {
  const std::span<Image> images = this->images().subspan(row * calls(), calls());
  const auto takes_window = [&](const Image& image) {
    return image.op->results.size() > 1 && !image.error && !image.claim && !in_place(image);
  };
  if (std::ranges::none_of(images, takes_window)) return;
  const Windows& windows = *plan_.windows;
  const auto position = [&](const Image& image) {
    return std::ranges::find(windows.images, image.op->result()) - windows.images.begin();
  };
  static constexpr int32_t kNone = 0;
  std::vector<View> args(2 * windows.images.size(), {&kNone});
  for (const Image& image : images) {
    for (const int axis : {0, 1}) args[2 * position(image) + axis] = {&image.extents[axis]};
  }
  for (const size_t field : windows.fields) args.push_back(fields_[field]->row(row));
  const std::vector<ir::Scalar> edges = services_.find_windows(args, inputs_.key(row), parameters_);
  for (Image& image : images) {
    if (!takes_window(image)) continue;
    const auto edge = [&](int i) { return static_cast<int32_t>(edges[4 * position(image) + i]); };
    image.window = {edge(0), edge(2), edge(1) - edge(0), edge(3) - edge(2)};
  }
}

void DecodeStage::fill(Image& image, void* result) const {
  if (!image.cached)
    return attempt(image, [&] { function(image).fill(image.file, image.window, result); });
  const size_t pixel = byte_size(image.op->result().type(), {1, 1, image.extents[2]});
  const auto [top, left, height, width] = image.window;
  for (size_t y = 0; y < size_t(height); ++y) {
    std::copy_n(
        static_cast<const char*>(image.cached) + ((top + y) * image.extents[1] + left) * pixel,
        width * pixel, static_cast<char*>(result) + y * width * pixel);
  }
}

bool DecodeStage::is_plain_jpeg(Image& image) const {
  bool plain = false;
  attempt(image, [&] { plain = function(image).is_plain_jpeg(image.file); });
  return plain;
}

void DecodeStage::publish() {
  for (const Image& image : images_) {
    if (image.claim) services_.cache->publish(image.key);
  }
}

const std::string& DecodeStage::error(const ir::Op& op, size_t row) const {
  const size_t call = std::ranges::find(plan_.externs, &op) - plan_.externs.begin();
  return images_[row * calls() + call].error.value();
}

DecodeCounts DecodeStage::counts() const {
  DecodeCounts counts;
  for (const Image& image : images_) {
    if (image.error) continue;
    ++(image.was_cached ? counts.from_cache : image.by_nvjpeg ? counts.by_nvjpeg : counts.by_host);
    if (!in_place(image) && !image.by_nvjpeg) counts.bytes += image.bytes();
  }
  return counts;
}

}  // namespace ab::codegen
