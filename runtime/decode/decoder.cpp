#include "runtime/decode/decoder.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <limits>
#include <vector>

#include "ops/decode.h"
#include "runtime/decode/format.h"

namespace ab::decode {
namespace {

/// Remembers the hashes of files that were decoded to their end without a fault, so that the rows
/// under a crop are checked once and not in every epoch. Forgetting one only costs time.
class SoundFiles {
 public:
  bool contains(uint64_t hash) { return find(hash, hash | 1) != nullptr; }

  void add(uint64_t hash) {
    uint64_t* empty = find(hash, 0);
    std::atomic_ref(empty ? *empty : set(hash)[hash / 2 % kWays]) = hash | 1;
  }

 private:
  static constexpr size_t kWays = 8, kSetBits = 19;

  uint64_t* set(uint64_t hash) { return &slots_[(hash >> (64 - kSetBits)) * kWays]; }

  uint64_t* find(uint64_t hash, uint64_t content) {
    for (uint64_t& slot : std::span(set(hash), kWays)) {
      if (std::atomic_ref(slot) == content) return &slot;
    }
    return nullptr;
  }

  uint64_t slots_[kWays << kSetBits];
};

SoundFiles sound_files;  // zeroed, and given pages only as it fills

/// How an EXIF orientation maps a position that is shown to one that is stored.
struct Turn {
  explicit Turn(int orientation)
      : transposes(orientation >= 5),
        flips_rows(orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7),
        flips_columns(orientation == 2 || orientation == 3 || orientation >= 7) {}

  Window stored(Window window, const Header& header) const {
    if (transposes) window = {window.left, window.top, window.width, window.height};
    if (flips_rows) window.top = header.height - window.top - window.height;
    if (flips_columns) window.left = header.width - window.left - window.width;
    return window;
  }

  /// Visits the index of each pixel of a stored window, in the order in which they are shown.
  template <class Visit>
  void scan(const Window& stored, const Visit& visit) const {
    const ptrdiff_t height = stored.height, width = stored.width;
    const ptrdiff_t first =
        (flips_rows ? (height - 1) * width : 0) + (flips_columns ? width - 1 : 0);
    const ptrdiff_t down = flips_rows ? -width : width, across = flips_columns ? -1 : 1;
    const ptrdiff_t row_step = transposes ? across : down, step = transposes ? down : across;
    for (ptrdiff_t y = 0; y < (transposes ? width : height); ++y) {
      for (ptrdiff_t x = 0; x < (transposes ? height : width); ++x)
        visit(first + y * row_step + x * step);
    }
  }

  bool transposes, flips_rows, flips_columns;
};

const Format& format_of(Bytes file) {
  for (const Format* format : {&kJpeg, &kPng, &kWebp}) {
    if (format->matches(file)) return *format;
  }
  refuse_file(file.empty() ? "the file is empty" : "it is not a JPEG, PNG or WebP file");
}

/// One file, read in one way.
class Image {
 public:
  Image(const View& file, Decoding how)
      : file_(static_cast<const uint8_t*>(file.data), file.extents[0]),
        how_(how),
        format_(format_of(file_)),
        header_(format_.read_header(file_, how.apply_exif_orientation)),
        turn_(header_.orientation) {
    if (is_mask() && header_.label_bytes == 0)
      refuse_file(
          "a mask must be a palette or greyscale image without alpha, and this has more channels");
    if (how.mode == ImageMode::Labels8 && header_.label_bytes == 2)
      refuse_file("the mask has 16 bits\n  help: give decode_mask dtype='uint16'");
    if (!is_mask() && !how.dtype && header_.is_16_bit_gray) {
      throw ExternArgumentError(
          "the image is a 16-bit greyscale PNG, so decoding it needs a 'dtype'\n  help: "
          "dtype='uint16' keeps every bit; dtype='uint8' keeps the high byte, which leaves 16 "
          "levels of 12-bit data");
    }
  }

  Extents extents() const {
    return {turn_.transposes ? header_.width : header_.height,
            turn_.transposes ? header_.height : header_.width, how_.type().shape[2]};
  }

  void fill(const Window& shown, void* result) const {
    const Window window = turn_.stored(shown, header_);
    if (is_mask()) return decode_labels(window, static_cast<uint8_t*>(result));
    if (how_.dtype != DType::U16)
      return decode_colours<uint8_t>(window, static_cast<uint8_t*>(result));
    if (keeps_16_bits()) return decode_colours<uint16_t>(window, static_cast<uint16_t*>(result));
    decode_colours<uint8_t>(window, static_cast<uint16_t*>(result));
  }

  bool is_sound_plain_jpeg() const {
    if (!header_.is_plain_jpeg || how_.mode != ImageMode::Rgb || how_.dtype == DType::U16 ||
        header_.orientation != 1)
      return false;
    std::array<uint8_t, 3> corner{};
    read(Pixels::Rgb, {0, 0, 1, 1}, corner.data());
    return true;
  }

 private:
  bool is_mask() const {
    return how_.mode == ImageMode::Labels8 || how_.mode == ImageMode::Labels16;
  }

  bool keeps_16_bits() const { return how_.dtype == DType::U16 && header_.has_16_bits; }

  void decode_labels(const Window& window, uint8_t* result) const {
    const size_t stored_bytes = header_.label_bytes;
    const size_t result_bytes = how_.mode == ImageMode::Labels16 ? 2 : 1;
    if (stored_bytes == result_bytes && header_.orientation == 1)
      return read(Pixels::Labels, window, result);
    std::vector<uint8_t> stored(stored_bytes * window.height * window.width);
    read(Pixels::Labels, window, stored.data());
    turn_.scan(window, [&](ptrdiff_t i) {
      const uint8_t* label = &stored[i * stored_bytes];
      const uint16_t widened = *label;
      std::memcpy(result, stored_bytes == result_bytes ? label : static_cast<const void*>(&widened),
                  result_bytes);
      result += result_bytes;
    });
  }

  /// Reads each channel as `Stored`, converts it to the mode, and scales it to the range of
  /// `Result`.
  template <class Stored, class Result>
  void decode_colours(const Window& window, Result* result) const {
    constexpr Result kWhite = std::numeric_limits<Result>::max();
    constexpr Result kScale = kWhite / std::numeric_limits<Stored>::max();
    const bool alpha =
        header_.has_alpha && (how_.mode == ImageMode::Rgba || how_.mode == ImageMode::GrayAlpha);
    const Pixels pixels = alpha ? Pixels::Rgba : Pixels::Rgb;
    const int stored_channels = alpha ? 4 : 3;
    const int channels = extents()[2];
    if (kScale == 1 && stored_channels == channels && header_.orientation == 1)
      return read(pixels, window, result);

    std::vector<Stored> stored(size_t(window.height) * window.width * stored_channels);
    read(pixels, window, stored.data());
    const auto convert = [&](const auto& write) {
      turn_.scan(window, [&](ptrdiff_t i) {
        write(&stored[i * stored_channels], result);
        result += channels;
      });
    };
    if (channels <= 2) {
      convert([&](const Stored* rgb, Result* out) {
        // ITU-R BT.601, in the fixed point that Pillow uses.
        out[0] = ((rgb[0] * 19595U + rgb[1] * 38470U + rgb[2] * 7471U + 0x8000) >> 16) * kScale;
        if (channels == 2) out[1] = alpha ? rgb[3] * kScale : kWhite;
      });
    } else {
      convert([&](const Stored* rgb, Result* out) {
        for (int channel = 0; channel < 3; ++channel) out[channel] = rgb[channel] * kScale;
        if (channels == 4) out[3] = alpha ? rgb[3] * kScale : kWhite;
      });
    }
  }

  void read(Pixels pixels, const Window& window, void* destination) const {
    auto* result = static_cast<uint8_t*>(destination);
    if (window.top + window.height == header_.height)
      return format_.read_pixels(file_, {pixels, window, true, keeps_16_bits()}, result);
    const uint64_t hash = XXH3_64bits(file_.data(), file_.size());
    const bool known = sound_files.contains(hash);
    format_.read_pixels(file_, {pixels, window, !known, keeps_16_bits()}, result);
    if (!known) sound_files.add(hash);
  }

  Bytes file_;
  Decoding how_;
  const Format& format_;
  Header header_;
  Turn turn_;
};

}  // namespace

Externs decoders() {
  Externs externs;
  for (const Decoding& how : Decoding::list_all()) {
    externs[how.name()] = {
        [how](const View& file) { return Image(file, how).extents(); },
        [how](const View& file, const Window& window, void* result) {
          Image(file, how).fill(window, result);
        },
        [how](const View& file) { return Image(file, how).is_sound_plain_jpeg(); }};
  }
  return externs;
}

}  // namespace ab::decode
