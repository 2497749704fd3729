#include <png.h>

#include <algorithm>
#include <bit>
#include <csetjmp>
#include <cstdio>
#include <vector>

#include "runtime/decode/format.h"

namespace ab::decode {
namespace {

/// The most that deflate can shrink anything.
constexpr double kBestRatio = 1032;

class Reader {
 public:
  explicit Reader(Bytes file)
      : file_(file),
        rest_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](auto, auto) {})),
        info_(png_create_info_struct(png_)) {}
  Reader(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Header read_header(bool with_orientation) {
    if (!info_) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      png_read_info(png_, info_);
    });
    const int colours = png_get_color_type(png_, info_);
    Header header{static_cast<int32_t>(png_get_image_height(png_, info_)),
                  static_cast<int32_t>(png_get_image_width(png_, info_)),
                  (colours & PNG_COLOR_MASK_ALPHA) || png_get_valid(png_, info_, PNG_INFO_tRNS)};
    check_size(header.height, header.width, file_,
               header.height / kBestRatio * png_get_rowbytes(png_, info_));
    header.has_16_bits = png_get_bit_depth(png_, info_) == 16;
    header.is_16_bit_gray = header.has_16_bits && !(colours & PNG_COLOR_MASK_COLOR);
    if (colours == PNG_COLOR_TYPE_GRAY || colours == PNG_COLOR_TYPE_PALETTE)
      header.label_bytes = header.has_16_bits ? 2 : 1;
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (with_orientation && png_get_eXIf_1(png_, info_, &size, &exif))
      header.orientation = exif_orientation({exif, size});
    return header;
  }

  void read_pixels(const Request& request, uint8_t* result) {
    const Header header = read_header(false);
    const Window& window = request.window;
    int passes = 1;
    guarded([&] {
      choose(request.pixels, request.keeps_16_bits);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const size_t pitch = png_get_rowbytes(png_, info_), pixel = pitch / header.width;
    // The passes of an interlaced file each add to the rows, so those in the window are all kept.
    const size_t kept = passes > 1 ? window.height : 1;
    std::vector<uint8_t> rows((kept + 1) * pitch);
    const int32_t bottom = window.top + window.height;
    guarded([&] {
      for (int pass = 1; pass <= passes; ++pass) {
        const int32_t end = pass < passes || request.check_to_end ? header.height : bottom;
        for (int32_t y = 0; y < end; ++y) {
          const bool wanted = y >= window.top && y < bottom;
          uint8_t* row = &rows[(wanted ? (y - window.top) % kept : kept) * pitch];
          png_read_row(png_, row, nullptr);
          if (!wanted || pass < passes) continue;
          std::copy_n(row + window.left * pixel, window.width * pixel,
                      result + pixel * window.width * (y - window.top));
        }
      }
    });
  }

 private:
  void choose(Pixels pixels, bool keeps_16_bits) {
    if (pixels == Pixels::Labels) {
      // As in Pillow, grey of 2 or 4 bits is stretched to 255, and grey of 1 bit is not.
      if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_GRAY &&
          png_get_bit_depth(png_, info_) > 1)
        png_set_expand_gray_1_2_4_to_8(png_);
      png_set_packing(png_);
      if (std::endian::native == std::endian::little) png_set_swap(png_);
      return;
    }
    png_set_expand(png_);
    if (!keeps_16_bits) png_set_strip_16(png_);
    if (keeps_16_bits && std::endian::native == std::endian::little) png_set_swap(png_);
    png_set_gray_to_rgb(png_);
    if (pixels == Pixels::Rgb) png_set_strip_alpha(png_);
  }

  /// libpng leaves by longjmp on an error, so `calls` must hold nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) refuse_file(message_);
    calls();
  }

  [[noreturn]] static void fail(png_structp png, png_const_charp message) {
    auto& self = *static_cast<Reader*>(png_get_error_ptr(png));
    std::snprintf(self.message_, sizeof self.message_, "%s", message);
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep to, size_t count) {
    Bytes& rest = static_cast<Reader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "the PNG file is cut short");
    std::copy_n(rest.begin(), count, to);
    rest = rest.subspan(count);
  }

  char message_[200] = {};
  Bytes file_, rest_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

const Format kPng{
    [](Bytes file) { return has_text(file, 0, "\x89PNG"); },
    [](Bytes file, bool with_orientation) { return Reader(file).read_header(with_orientation); },
    [](Bytes file, const Request& request, uint8_t* result) {
      Reader(file).read_pixels(request, result);
    }};

}  // namespace ab::decode
