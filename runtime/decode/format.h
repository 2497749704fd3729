#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/executor.h"

// What the decoder needs of each image format. Every function throws Error for a bad file.
namespace ab::decode {

using Bytes = std::span<const uint8_t>;

/// A header that claims more pixels is refused before anything is allocated.
inline constexpr int64_t kMaxImagePixels = int64_t{1} << 28;

struct Header {
  int32_t height = 0, width = 0;  ///< as stored
  bool has_alpha = false;
  /// The bytes of a palette index or grey level, if those are all that the file holds; else 0.
  int label_bytes = 0;
  int orientation = 1;  ///< EXIF's, if it was asked for
  /// Whether it is a greyscale or YCbCr JPEG in one Huffman-coded scan.
  bool is_plain_jpeg = false;
  bool has_16_bits = false;     ///< in each channel
  bool is_16_bit_gray = false;  ///< with or without alpha
};

enum class Pixels : uint8_t {
  Rgb,
  Rgba,    ///< only with `has_alpha`
  Labels,  ///< only with `label_bytes`, in the host's byte order
};

struct Request {
  Pixels pixels;
  Window window;  ///< of the image as stored
  /// Without this, the data after the window's last row may go unread.
  bool check_to_end;
  /// Only with `has_16_bits`: whether each channel is a uint16 in the host's byte order.
  bool keeps_16_bits = false;
};

struct Format {
  bool (*matches)(Bytes file);
  Header (*read_header)(Bytes file, bool with_orientation);
  /// Writes exactly the window, densely.
  void (*read_pixels)(Bytes file, const Request& request, uint8_t* result);
};

extern const Format kJpeg, kPng, kWebp;

[[noreturn]] void refuse_file(std::string_view cause);
/// Refuses a size that is past the limit, or that needs more than the file has: `least_bytes`.
void check_size(int64_t height, int64_t width, Bytes file, double least_bytes);
bool has_text(Bytes bytes, size_t offset, std::string_view text);
/// 1 to 8, from an EXIF block with or without its "Exif" prefix. 1 if it does not say.
int exif_orientation(Bytes exif);

}  // namespace ab::decode
