#include "runtime/preview/raster.h"

#include <png.h>
#include <stb/stb_easy_font.h>

#include <algorithm>

#include "ir/error.h"

namespace ab::preview {
namespace {

std::string in_font(std::string_view text) {
  std::string plain;
  for (const unsigned char c : text) {
    const bool continues_character = (c & 0xC0) == 0x80;
    if (!continues_character) plain += c >= ' ' && c <= '~' ? static_cast<char>(c) : '?';
  }
  return plain;
}

}  // namespace

void Raster::fill(int top, int left, int rows, int columns, Rgb color) {
  for (int y = std::max(top, 0); y < std::min(top + rows, height); ++y) {
    for (int x = std::max(left, 0); x < std::min(left + columns, width); ++x) at(y, x) = color;
  }
}

void Raster::paste(int top, int left, const Raster& other) {
  for (int y = 0; y < other.height; ++y) {
    for (int x = 0; x < other.width; ++x)
      fill(top + y, left + x, 1, 1, other.pixels[static_cast<size_t>(y) * other.width + x]);
  }
}

void Raster::write(int top, int left, std::string_view text, Rgb color) {
  struct Vertex {
    float x, y, z;
    uint32_t color;
  };
  using Stroke = std::array<Vertex, 4>;
  constexpr size_t kMostStrokesOfALetter = 16;
  std::string plain = in_font(text);
  std::vector<Stroke> strokes(plain.size() * kMostStrokesOfALetter);
  strokes.resize(stb_easy_font_print(left, top, plain.data(), nullptr, strokes.data(),
                                     strokes.size() * sizeof(Stroke)));
  for (const Stroke& s : strokes) fill(s[0].y, s[0].x, s[2].y - s[0].y, s[2].x - s[0].x, color);
}

std::string Raster::png() const {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.height = height;
  image.width = width;
  image.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (!png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, nullptr))
    throw Error(std::string("a PNG file cannot be made: ") + image.message);
  bytes.resize(size);
  // A text chunk that names the producer, with its length and CRC, directly after the IHDR chunk.
  using namespace std::string_view_literals;
  constexpr size_t kHeaderSize = 33;
  bytes.insert(kHeaderSize, "\0\0\0\x12tEXtSoftware\0anabranch\x8e\xd9\x49\x85"sv);
  return bytes;
}

int text_width(std::string_view text) { return stb_easy_font_width(in_font(text).data()); }

}  // namespace ab::preview
