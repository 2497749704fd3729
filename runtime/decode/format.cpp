#include "runtime/decode/format.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <format>
#include <memory>
#include <vector>

namespace ab::decode {

void refuse_file(std::string_view cause) {
  throw Error(std::format("cannot decode the image: {}", cause));
}

void check_size(int64_t height, int64_t width, Bytes file, double least_bytes) {
  if (height * width > kMaxImagePixels) {
    throw Error(std::format("the image claims {} x {} pixels, more than the limit of {}", width,
                            height, kMaxImagePixels));
  }
  if (least_bytes > static_cast<double>(file.size()))
    refuse_file(
        std::format("the file is too short for the {} x {} pixels that it claims", width, height));
}

bool has_text(Bytes bytes, size_t offset, std::string_view text) {
  const std::string_view all(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return offset <= all.size() && all.substr(offset).starts_with(text);
}

int exif_orientation(Bytes exif) {
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  std::vector<uint8_t> block(kPrefix.begin(), kPrefix.end());
  block.insert(block.end(), exif.begin() + (has_text(exif, 0, kPrefix) ? kPrefix.size() : 0),
               exif.end());
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(block.data(), block.size()), exif_data_unref);
  if (!data) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (!entry || entry->components != 1) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  const ExifLong value = entry->format == EXIF_FORMAT_SHORT  ? exif_get_short(entry->data, order)
                         : entry->format == EXIF_FORMAT_LONG ? exif_get_long(entry->data, order)
                                                             : 1;
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

}  // namespace ab::decode
