#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontend/registry.h"
#include "frontend/value.h"

namespace ab {

/// The first four have 1 to 4 channels. The last two are those of masks.
enum class ImageMode : uint8_t { Gray, GrayAlpha, Rgb, Rgba, Labels8, Labels16 };

/// One way to read an image file.
struct Decoding {
  ImageMode mode = ImageMode::Rgb;
  bool apply_exif_orientation = false;
  /// Of an image: U8, which keeps the high byte of 16 bits, or U16, which scales 8 bits by 257.
  /// Without a value it is U8, and a 16-bit greyscale file fails the sample.
  std::optional<DType> dtype = {};

  /// Returns every valid combination of the members.
  static std::vector<Decoding> list_all();

  /// Of the host function that the runtime supplies for it.
  std::string name() const;
  Type type() const;
};

/// Decodes a field of JPEG, PNG or WebP bytes to the pixels of Pillow's `convert(mode)`.
Value decode_image(const Value& data, const Decoding& how = {});
/// The union Decoded, which holds "image" with those pixels, or "corrupt".
Object try_decode_image(const Value& data, const Decoding& how = {});
/// A Mask of the indices of a palette image or the levels of a greyscale one, uint8 or uint16.
Object decode_mask(const Value& data, DType dtype = DType::U8, bool apply_exif_orientation = false);

void register_decode(Registry& registry);

}  // namespace ab
