#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <memory>
#include <vector>

// These need <cstdio> before them, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "runtime/decode/format.h"
#include "runtime/decode/huffman.h"
#include "runtime/decode/mcu_hook.h"

namespace ab::decode {
namespace {

/// A progressive file can ask for any number of passes over its pixels.
constexpr int kMaxScans = 500;

class Decoder {
 public:
  explicit Decoder(Bytes file) : file_(file) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = warn;
  }
  Decoder(const Decoder&) = delete;
  ~Decoder() { jpeg_destroy_decompress(&info_); }

  Header read_header(bool with_orientation) {
    guarded([&] {
      jpeg_create_decompress(&info_);
      jpeg_mem_src(&info_, file_.data(), file_.size());
      if (with_orientation) jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&info_, TRUE);
    });
    Header header{static_cast<int32_t>(info_.image_height),
                  static_cast<int32_t>(info_.image_width)};
    // Huffman coding takes at least a bit for each 8 x 8 block, of which a file has at least one
    // for every 4 that its size suggests.
    check_size(header.height, header.width, file_,
               info_.arith_code ? 0 : header.height / (64.0 * 4 * 8) * header.width);
    header.label_bytes = info_.num_components == 1;
    header.is_plain_jpeg =
        !info_.arith_code && !jpeg_has_multiple_scans(&info_) &&
        (info_.jpeg_color_space == JCS_YCbCr || info_.jpeg_color_space == JCS_GRAYSCALE);
    for (const auto* marker = info_.marker_list; marker; marker = marker->next) {
      const Bytes block(marker->data, marker->data_length);
      if (!has_text(block, 0, "Exif")) continue;
      header.orientation = exif_orientation(block);
      break;
    }
    return header;
  }

  /// Fails only if `quickly`, for a file that the library has to read by itself.
  bool read_pixels(const Request& request, uint8_t* result, bool quickly) {
    const Header header = read_header(false);
    const Window& window = request.window;
    const bool inks = info_.num_components == 4, grey = request.pixels == Pixels::Labels;
    info_.out_color_space = inks ? JCS_CMYK : grey ? JCS_GRAYSCALE : JCS_RGB;
    const size_t depth = inks ? 4 : grey ? 1 : 3, pitch = window.width * (inks ? 3 : depth);
    std::vector<uint8_t> line(header.width * depth);
    progress_.progress_monitor = limit_scans;
    info_.progress = &progress_;
    guarded([&] {
      in_scans_ = true;
      jpeg_start_decompress(&info_);
      if (info_.progressive_mode && !has_every_scan()) escape("some of its scans are missing");
      const size_t left = crop(window);
      if (quickly && HuffmanScan::takes(info_)) take_over_scan(left);
      const uint8_t* wanted = line.data() + (window.left - left) * depth;
      const bool direct = !inks && info_.output_width == JDIMENSION(window.width);
      skip_to(window.top);
      for (uint8_t* row = result; row < result + window.height * pitch; row += pitch) {
        read_row(direct ? row : line.data());
        if (inks) inks_to_rgb(wanted, row, window.width);
        if (!inks && !direct) std::copy_n(wanted, pitch, row);
      }
      if (!request.check_to_end) return;
      if (info_.output_scanline < info_.output_height) {
        // Skipping to the very end would not read the data on the way.
        skip_to(info_.output_height - 1);
        read_row(line.data());
      }
      if (!gave_up()) jpeg_finish_decompress(&info_);
    });
    return !gave_up();
  }

 private:
  /// Narrows the rows that are read to about the window, and returns the column where they start.
  size_t crop(const Window& window) {
    // Colour that is stored at a lower resolution is interpolated from its neighbours, and the
    // library does not look beyond what it crops.
    const int margin = info_.max_h_samp_factor > 1 ? 2 * info_.max_h_samp_factor : 0;
    JDIMENSION left = std::max(window.left - margin, 0);
    JDIMENSION width =
        std::min<JDIMENSION>(window.left + window.width + margin, info_.output_width) - left;
    jpeg_crop_scanline(&info_, &left, &width);
    return left;
  }

  void take_over_scan(size_t left) {
    const McuDecoder decode_mcu = [](j_decompress_ptr info, JBLOCKROW* blocks) -> boolean {
      static_cast<Decoder*>(info->client_data)->scan_->read_mcu(blocks);
      return TRUE;
    };
    if (set_mcu_decoder(info_, decode_mcu)) scan_ = std::make_unique<HuffmanScan>(info_, left);
  }

  bool gave_up() const { return scan_ && scan_->gave_up(); }

  void skip_to(JDIMENSION row) {
    if (row > info_.output_scanline) jpeg_skip_scanlines(&info_, row - info_.output_scanline);
  }

  void read_row(uint8_t* row) { jpeg_read_scanlines(&info_, &row, 1); }

  /// Whether each coefficient has been refined to its last bit.
  bool has_every_scan() const {
    const int* first = info_.coef_bits[0];
    return std::all_of(first, first + info_.num_components * DCTSIZE2,
                       [](int bits_left) { return bits_left == 0; });
  }

  /// Whether `count` bytes just skipped before a marker mean that a scan ended too soon, as damaged
  /// data makes it do. Encoders do leave a few bytes there, or pad with zeros after the data.
  bool ended_early(ptrdiff_t count) const {
    constexpr ptrdiff_t kFew = 16;
    if (!in_scans_ || count <= kFew) return false;
    const std::reverse_iterator end(info_.src->next_input_byte);
    const ptrdiff_t zeros =
        std::find_if(end, std::reverse_iterator(file_.data()), [](int byte) { return byte != 0; }) -
        end;
    return std::abs(zeros - count) > kFew;
  }

  [[noreturn]] void escape(const char* cause) {
    std::snprintf(message_, sizeof message_, "%s", cause);
    std::longjmp(escape_, 1);
  }

  /// Four-channel files store each ink inverted, so a colour is its ink scaled by the black.
  static void inks_to_rgb(const unsigned char* inks, unsigned char* rgb, size_t width) {
    for (size_t x = 0; x < width; ++x) {
      for (size_t c = 0; c < 3; ++c)
        rgb[3 * x + c] = (inks[4 * x + c] * inks[4 * x + 3] + 127) / 255;
    }
  }

  /// libjpeg leaves by longjmp on an error, so `calls` must hold nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(escape_) != 0) refuse_file(message_);
    calls();
  }

  [[noreturn]] static void fail(j_common_ptr info) {
    auto& self = *static_cast<Decoder*>(info->client_data);
    info->err->format_message(info, self.message_);
    std::longjmp(self.escape_, 1);
  }

  /// libjpeg only warns, and makes pixels up, when data is missing. Warnings that cost no pixel,
  /// such as stray bytes between segments, pass.
  static void warn(j_common_ptr info, int level) {
    if (level >= 0) return;
    const int code = info->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC ||
        code == JWRN_HUFF_BAD_CODE || code == JWRN_ARITH_BAD_CODE ||
        code == JWRN_BOGUS_PROGRESSION ||
        (code == JWRN_EXTRANEOUS_DATA &&
         static_cast<Decoder*>(info->client_data)->ended_early(info->err->msg_parm.i[0]))) {
      fail(info);
    }
  }

  static void limit_scans(j_common_ptr info) {
    auto& self = *static_cast<Decoder*>(info->client_data);
    if (self.info_.input_scan_number > kMaxScans) self.escape("it has more than 500 scans");
  }

  bool in_scans_ = false;
  Bytes file_;
  std::unique_ptr<HuffmanScan> scan_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  char message_[JMSG_LENGTH_MAX] = {};
};

}  // namespace

const Format kJpeg{
    [](Bytes file) { return has_text(file, 0, "\xff\xd8"); },
    [](Bytes file, bool with_orientation) { return Decoder(file).read_header(with_orientation); },
    [](Bytes file, const Request& request, uint8_t* result) {
      if (!Decoder(file).read_pixels(request, result, true))
        Decoder(file).read_pixels(request, result, false);
    }};

}  // namespace ab::decode
