#include "ops/decode.h"

#include <array>
#include <format>
#include <utility>

#include "frontend/compound.h"
#include "frontend/probe.h"
#include "frontend/tensor.h"
#include "frontend/tracer.h"
#include "ops/annotations.h"

namespace ab {
namespace {

Value decode(std::string_view op, const Value& data, const Decoding& how, bool may_be_empty) {
  if (data.dtype() != DType::U8 || data.rank() != 1)
    refuse(std::format("{} takes the bytes of a file, not {}", op, describe(data.type())));
  if (how.dtype && how.dtype != DType::U8 && how.dtype != DType::U16)
    refuse(std::format("'dtype' of {} must be uint8 or uint16", op));
  Value image = call_extern(how.name(), {data}, how.type(), may_be_empty);
  if (how.mode <= ImageMode::Rgba) probe(Probe::Kind::Decoded, std::string(op), image);
  return image;
}

DType get_pixel_dtype(const Argument& argument) {
  return argument.choice({"uint8", "uint16"}) == 1 ? DType::U16 : DType::U8;
}

/// From torchvision's names of the modes, or Pillow's.
Decoding decoding_of(const Arguments& a) {
  const size_t index = a[1].choice({"GRAY", "GRAY_ALPHA", "RGB", "RGB_ALPHA", "L", "LA", "RGBA"});
  using enum ImageMode;
  Decoding how{std::array{Gray, GrayAlpha, Rgb, Rgba, Gray, GrayAlpha, Rgba}[index], a[2].flag()};
  if (!a[3].object.is_none()) {
    how.dtype = get_pixel_dtype(a[3]);
  } else if (is_version_1_spec()) {
    how.dtype = DType::U8;
  }
  return how;
}

}  // namespace

std::vector<Decoding> Decoding::list_all() {
  std::vector<Decoding> decodings;
  for (int index = 0; index <= std::to_underlying(ImageMode::Labels16); ++index) {
    const auto mode = static_cast<ImageMode>(index);
    for (const bool oriented : {false, true}) {
      decodings.push_back({mode, oriented});
      if (mode > ImageMode::Rgba) continue;
      for (const DType dtype : {DType::U8, DType::U16})
        decodings.push_back({mode, oriented, dtype});
    }
  }
  return decodings;
}

std::string Decoding::name() const {
  constexpr std::array kNames{"decode_image(GRAY", "decode_image(GRAY_ALPHA", "decode_image(RGB",
                              "decode_image(RGBA", "decode_mask(uint8",       "decode_mask(uint16"};
  return std::format("{}{}{})", kNames.at(static_cast<size_t>(mode)),
                     apply_exif_orientation ? ", oriented" : "",
                     !dtype                ? ""
                     : dtype == DType::U16 ? ", uint16"
                                           : ", uint8");
}

Type Decoding::type() const {
  const int32_t channels = mode <= ImageMode::Rgba ? static_cast<int32_t>(mode) + 1 : 1;
  return {mode == ImageMode::Labels16 ? DType::U16 : dtype.value_or(DType::U8),
          {kDynamic, kDynamic, channels},
          Layout::HWC};
}

Value decode_image(const Value& data, const Decoding& how) {
  return decode("decode_image", data, how, false);
}

Object try_decode_image(const Value& data, const Decoding& how) {
  const Union decoded{"Decoded", {"image", "corrupt"}};
  const Value image = decode("try_decode_image", data, how, true);
  return if_(extent(image, 0) > 0, {[&] { return decoded("image", image); }, here()},
             {[&] { return decoded("corrupt"); }, here()}, here());
}

Object decode_mask(const Value& data, DType dtype, bool apply_exif_orientation) {
  if (dtype != DType::U8 && dtype != DType::U16) refuse("decode_mask gives uint8 or uint16");
  const ImageMode mode = dtype == DType::U8 ? ImageMode::Labels8 : ImageMode::Labels16;
  const Value labels = decode("decode_mask", data, {mode, apply_exif_orientation}, false);
  return mask(generate({extent(labels, 0), extent(labels, 1)}, [&](const Values& i) {
    return unchecked::load(labels, {i[0], i[1], cast(0, DType::I32)});
  }));
}

void register_decode(Registry& registry) {
  const Parameter data{"data"}, mode{"mode", "RGB"}, oriented{"apply_exif_orientation", false};
  const Parameter dtype{"dtype", Object()};
  registry.add({"decode_image",
                {data, mode, oriented, dtype},
                "Decodes a JPEG, PNG or WebP file to the uint8 pixels that Pillow gives. The mode "
                "is RGB, GRAY (or L), RGBA or GRAY_ALPHA (or LA). A 16-bit greyscale file needs a "
                "dtype: uint16 keeps every bit, and uint8 the high byte.",
                [](const Arguments& a) { return decode_image(a[0].value(), decoding_of(a)); }});
  registry.add({"try_decode_image",
                {data, mode, oriented, dtype},
                "A union that holds 'image' with the pixels of decode_image, or 'corrupt'.",
                [](const Arguments& a) { return try_decode_image(a[0].value(), decoding_of(a)); }});
  registry.add({"decode_mask",
                {data, {"dtype", "uint8"}, oriented},
                "Decodes a file to a Mask [height, width] of its palette indices or grey levels. A "
                "16-bit file needs the dtype uint16.",
                [](const Arguments& a) {
                  return decode_mask(a[0].value(), get_pixel_dtype(a[1]), a[2].flag());
                }});
}

}  // namespace ab
