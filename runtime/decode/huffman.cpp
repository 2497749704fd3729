#include "runtime/decode/huffman.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>

// This needs <cstdio> before it.
#include <jpeglib.h>

namespace ab::decode {
namespace {

/// More than an MCU can take: ten blocks of 64 symbols of 31 bits.
constexpr size_t kScanPadding = 2560;
/// Encoders leave a few bytes before a marker, which libjpeg also accepts.
constexpr ptrdiff_t kMostSpareBits = 39;

/// Where each coefficient of the zigzag goes. One past the end goes to the last place.
constexpr auto kPlaces = [] {
  std::array<uint8_t, 128> places{};
  places.fill(63);
  size_t next = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int step = 0; step <= diagonal; ++step) {
      const int row = diagonal % 2 ? step : diagonal - step, column = diagonal - row;
      if (row < 8 && column < 8) places[next++] = 8 * row + column;
    }
  }
  return places;
}();

}  // namespace

/// libjpeg has checked by now that the counts make a prefix code.
void HuffmanScan::Table::set(const uint8_t* counts, const uint8_t* values, bool is_ac) {
  if (end != 0) return;
  for (int length = 1; length <= 16; ++length) {
    for (int i = 0; i < counts[length]; ++i, ++values, end += 1 << (16 - length)) {
      const int size = *values & 15, zeros = *values >> 4;
      const Symbol symbol{uint8_t(length + size),
                          uint8_t(size == 0 && zeros != 15 ? kEndOfBlock : zeros + 1),
                          uint8_t(size)};
      if (length > kPeek) {
        rest.emplace_back(end, symbol);
      } else {
        std::fill_n(&one[end >> (16 - kPeek)], 1 << (kPeek - length), symbol);
      }
    }
  }
  for (size_t peek = 0; is_ac && peek < one.size(); ++peek) {
    Symbol run = one[peek];
    while (run.bits > 0 && run.bits < kPeek && run.advance < kEndOfBlock) {
      const Symbol next = one[(peek << run.bits) % one.size()];
      if (next.bits == 0 || run.bits + next.bits - next.size > kPeek) break;
      run = {uint8_t(run.bits + next.bits), uint8_t(run.advance + next.advance), 0, run.advance};
    }
    many[peek] = run;
  }
}

HuffmanScan::Symbol HuffmanScan::Table::find_long(uint64_t bits) const {
  const uint32_t code = bits >> 48;
  if (code >= end) return {};
  return std::ranges::upper_bound(rest, code, {}, &std::pair<uint32_t, Symbol>::first)[-1].second;
}

inline void HuffmanScan::Bits::refill() {
  uint64_t word = 0;
  std::memcpy(&word, next, sizeof word);
  window |= std::byteswap(word) >> count;
  next += (63 - count) / 8;
  count |= 56;
}

/// Gives the symbol's value. Those in the lower half of a size's range stand for negative numbers.
inline int HuffmanScan::Bits::take(Symbol symbol) {
  const int mask = (1 << symbol.size) - 1,
            value = static_cast<int>(window >> (64 - symbol.bits)) & mask;
  window <<= symbol.bits;
  count -= symbol.bits;
  return value - (mask & ((2 * value - mask - 1) >> 31));
}

bool HuffmanScan::takes(jpeg_decompress_struct& info) {
  // Making the tables takes as long as the library does over this much.
  constexpr size_t kFewBytes = 4096;
  return info.src->bytes_in_buffer > kFewBytes && !info.arith_code &&
         !jpeg_has_multiple_scans(&info) && info.data_precision == 8 && info.Se == DCTSIZE2 - 1;
}

HuffmanScan::HuffmanScan(jpeg_decompress_struct& info, size_t left)
    : info_(info),
      data_(info.src->bytes_in_buffer + kScanPadding),
      mcus_left_(size_t{info.MCUs_per_row} * info.MCU_rows_in_scan) {
  const size_t mcu_width = size_t{DCTSIZE} * (info.comps_in_scan == 1 ? 1 : info.max_h_samp_factor);
  first_column_ = left / mcu_width;
  end_column_ = (left + info.output_width + mcu_width - 1) / mcu_width;
  for (const jpeg_component_info* component : std::span(info.cur_comp_info, info.comps_in_scan)) {
    const JHUFF_TBL *dc = info.dc_huff_tbl_ptrs[component->dc_tbl_no],
                    *ac = info.ac_huff_tbl_ptrs[component->ac_tbl_no];
    dc_.at(component->dc_tbl_no).set(dc->bits, dc->huffval, false);
    ac_.at(component->ac_tbl_no).set(ac->bits, ac->huffval, true);
  }
}

/// Takes the data up to the next marker, and leaves the library's source at that marker.
void HuffmanScan::begin_interval() {
  jpeg_source_mgr& source = *info_.src;
  const uint8_t *from = source.next_input_byte, *end = from + source.bytes_in_buffer;
  if (bits_.next) {
    gave_up_ = from[1] != JPEG_RST0 + restarts_++ % 8;
    from += 2;
  }
  for (size_ = 0; !gave_up_; from += 2) {
    const auto* mark = static_cast<const uint8_t*>(std::memchr(from, 0xff, end - from));
    gave_up_ = !mark || mark + 1 == end || mark[1] == 0xff;
    if (gave_up_) return;
    std::copy(from, mark + 1, &data_[size_]);
    size_ += mark - from;
    from = mark;
    if (mark[1] != 0) break;
    ++size_;
  }
  source.next_input_byte = from;
  source.bytes_in_buffer = end - from;
  bits_ = {data_.data()};
  last_dc_ = {};
  left_in_interval_ = info_.restart_interval == 0
                          ? mcus_left_
                          : std::min<size_t>(mcus_left_, info_.restart_interval);
}

ptrdiff_t HuffmanScan::bits_left() const { return 8 * (&data_[size_] - bits_.next) + bits_.count; }

template <bool kKeeps>
[[gnu::always_inline]] inline void HuffmanScan::read_block(int block, Bits& bits,
                                                           int16_t* coefficients) {
  const int index = info_.MCU_membership[block];
  const Table &dc = dc_[info_.cur_comp_info[index]->dc_tbl_no],
              &ac = ac_[info_.cur_comp_info[index]->ac_tbl_no];
  const auto peek = [&](const Table& table, Symbol symbol) {
    if (symbol.bits != 0) [[likely]]
      return symbol;
    symbol = table.find_long(bits.window);
    gave_up_ |= symbol.bits == 0;
    return gave_up_ ? Symbol{1, kEndOfBlock} : symbol;
  };
  bits.refill();
  last_dc_[index] += bits.take(peek(dc, dc.one[bits.window >> (64 - kPeek)]));
  if constexpr (kKeeps) coefficients[0] = static_cast<int16_t>(last_dc_[index]);
  for (unsigned last = 0; last < 63;) {
    // A symbol leaves 25 bits or more, so the look-up need not wait for the refill.
    const size_t next = bits.window >> (64 - kPeek);
    bits.refill();
    Symbol symbol = kKeeps ? ac.one[next] : ac.many[next];
    // A full block ends without a symbol that says so.
    if (!kKeeps && last + symbol.before_last >= 63) [[unlikely]]
      symbol = ac.one[next];
    symbol = peek(ac, symbol);
    last += symbol.advance;
    const int value = bits.take(symbol);
    if constexpr (kKeeps) coefficients[kPlaces[last]] = static_cast<int16_t>(value);
  }
}

void HuffmanScan::read_mcu(Block** blocks) {
  gave_up_ |= mcus_left_ == 0;
  if (left_in_interval_ == 0 && !gave_up_) begin_interval();
  if (gave_up_) return;
  Bits bits = bits_;
  if (blocks && column_ >= first_column_ && column_ < end_column_) {
    for (int i = 0; i < info_.blocks_in_MCU; ++i) read_block<true>(i, bits, *blocks[i]);
  } else {
    for (int i = 0; i < info_.blocks_in_MCU; ++i) read_block<false>(i, bits, nullptr);
  }
  bits_ = bits;
  if (++column_ == info_.MCUs_per_row) column_ = 0;
  --mcus_left_;
  --left_in_interval_;
  gave_up_ |= bits_left() < 0 || (left_in_interval_ == 0 && bits_left() > kMostSpareBits);
}

}  // namespace ab::decode
