// Loads, stores and atomics. A warp's addresses are gathered by line, and each line checked once.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <format>

#include "tests/simulator/decoder.h"
#include "tests/simulator/device_memory.h"
#include "tests/simulator/error.h"
#include "tests/simulator/floats.h"

namespace ab::sim {
namespace {

/// One warp's execution of a memory instruction.
class Request {
 public:
  Request(const Instruction& in, Warp& warp, Mask active) : in_(in), warp_(warp), active_(active) {
    compute_addresses();
    gather_lines();
    for (int i = 0; i < line_count_; ++i) storage_[i] = check(lines_[i], bytes_[i]);
    if (global_sectors_ != 0) count();
    if (local_lines_ != 0) separate_local_lanes();
  }

  /// Whether all lanes reach the same bytes.
  bool is_uniform() const { return uniform_; }

  /// Safe to read for an inactive lane too.
  std::byte* pointer(int lane) const {
    return storage_[line_of_[lane]] + addresses_[lane] % kLineBytes;
  }

 private:
  void compute_addresses() {
    const Slot slot = in_.sources[0];
    const uint64_t base = window(in_.space), offset = in_.offset;
    const uint64_t kept = base == 0 ? UINT64_MAX : UINT32_MAX;
    const auto compute = [&](const auto* values) {
      for (int i = 0; i < kWarpSize; ++i) addresses_[i] = base + ((values[i] + offset) & kept);
    };
    in_.wide_address ? compute(warp_.lanes<uint64_t>(slot)) : compute(warp_.lanes<uint32_t>(slot));

    const uint64_t first = addresses_[std::countr_zero(active_)];
    if (active_ != kAllLanes) {
      for (int i = 0; i < kWarpSize; ++i) {
        addresses_[i] = active_ & kLaneBit[i] ? addresses_[i] : first;
      }
    }
    uint64_t varying = 0;
#pragma GCC unroll 1  // Unrolled, the reduction is not vectorised.
    for (int i = 0; i < kWarpSize; ++i) varying |= addresses_[i] ^ first;
    uniform_ = varying == 0;
    if (((first | varying) & (size() - 1)) != 0) report_misaligned();
  }

  void gather_lines() {
    const uint64_t pattern = in_.touch.bytes;
    uint64_t line = addresses_[0] & -kLineBytes, highest = line;
    uint64_t bytes = pattern << addresses_[0] % kLineBytes;
    int index = 0, count = 1;
    lines_[0] = line;
    line_of_.fill(0);
    for (int lane = uniform_ ? kWarpSize : 1; lane < kWarpSize; ++lane) {
      const uint64_t address = addresses_[lane];
      if ((address & -kLineBytes) != line) {
        bytes_[index] = bytes;
        line = address & -kLineBytes;
        index = line > highest
                    ? count
                    : std::find(lines_.data(), lines_.data() + count, line) - lines_.data();
        highest = std::max(highest, line);
        bytes = index == count ? 0 : bytes_[index];
        if (index == count) lines_[count++] = line;
      }
      bytes |= pattern << address % kLineBytes;
      line_of_[lane] = index;
    }
    bytes_[index] = bytes;
    line_count_ = count;
  }

  std::byte* check(uint64_t line, uint64_t bytes) {
    ThreadBlock& block = *warp_.block;
    Touch touch = in_.touch;
    touch.line = line;
    touch.bytes = bytes;
    const uint64_t base = line >> 32 << 32;
    if (in_.space != Space::Global && !DeviceMemory::is_device_address(line)) {
      touch.line -= base;
      if (base == window(Space::Shared)) return block.shared.touch(touch, warp_.index);
      if (base == window(Space::Local)) {
        check_private(touch, block.kernel.local_bytes, "local");
        ++local_lines_;
        return warp_.local + touch.line * kWarpSize;
      }
      if (base == window(Space::Param) && !touch.writes) {
        check_private(touch, block.kernel.parameter_bytes, "parameter");
        return block.parameters.data() + touch.line;
      }
      touch.line = line;
    }
    if (in_.space != Space::Const) {
      global_sectors_ += (static_cast<uint32_t>(bytes) != 0) + (bytes >> 32 != 0);
    }
    return block.global.touch(touch);
  }

  static void check_private(const Touch& touch, size_t size, const char* space) {
    if (const uint64_t outside = touch.bytes & ~first_bytes(size - std::min(size, touch.line))) {
      throw Fault(cudaErrorIllegalAddress, "out-of-bounds {} at offset {} of {} memory ({} bytes)",
                  describe(touch.access),
                  static_cast<int32_t>(touch.line + std::countr_zero(outside)), space, size);
    }
  }

  /// One local address means different bytes in each lane.
  void separate_local_lanes() {
    const std::array<std::byte*, kWarpSize> by_line = storage_;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const bool is_local = addresses_[lane] >> 32 << 32 == window(Space::Local);
      storage_[lane] = by_line[line_of_[lane]] + (is_local ? lane * kLineBytes : 0);
      line_of_[lane] = lane;
    }
    uniform_ = false;
  }

  void count() {
    int lanes = std::popcount(active_);
    if (in_.space == Space::Generic) {
      for_each_lane(active_,
                    [&](int i) { lanes -= !DeviceMemory::is_device_address(addresses_[i]); });
    }
    Counters& counters = warp_.block->counters;
    if (in_.touch.reads) {
      counters.global_bytes_read += lanes * size();
      counters.sectors_read += global_sectors_;
    }
    if (in_.touch.writes) {
      counters.global_bytes_written += lanes * size();
      counters.sectors_written += global_sectors_;
    }
  }

  [[noreturn]] void report_misaligned() const {
    const uint64_t address =
        *std::ranges::find_if(addresses_, [&](uint64_t a) { return a % size(); });
    throw Fault(cudaErrorMisalignedAddress, "misaligned {} of {} bytes at {}",
                describe(in_.touch.access), size(),
                DeviceMemory::is_device_address(address)
                    ? warp_.block->global.locate(address)
                    : std::format("address {:#x}", address - window(in_.space)));
  }

  uint64_t size() const { return std::popcount(in_.touch.bytes); }

  const Instruction& in_;
  Warp& warp_;
  Mask active_;
  bool uniform_ = false;
  int line_count_ = 0;
  int global_sectors_ = 0;
  int local_lines_ = 0;
  std::array<uint64_t, kWarpSize> addresses_, lines_, bytes_;
  std::array<std::byte*, kWarpSize> storage_;
  std::array<uint8_t, kWarpSize> line_of_;
};

template <class T>
T read(const std::byte* pointer) {
  T value;
  std::memcpy(&value, pointer, sizeof(T));
  return value;
}

template <class T>
void load(const Instruction& in, Warp& warp, Mask active) {
  const Request request(in, warp, active);
  for (size_t element = 0; element < in.elements; ++element) {
    const auto value = [&](int i) {
      return to_lane(read<T>(request.pointer(i) + element * sizeof(T)));
    };
    std::array<Lane<T>, kWarpSize> out;
    if (request.is_uniform()) {
      out.fill(value(0));
    } else {
      for (int i = 0; i < kWarpSize; ++i) out[i] = value(i);
    }
    warp.write(in.results[element], out, active);
  }
}

template <class T>
void store(const Instruction& in, Warp& warp, Mask active) {
  const Request request(in, warp, active);
  for (size_t element = 0; element < in.elements; ++element) {
    const Lane<T>* values = warp.lanes<T>(in.sources[1 + element]);
    for_each_lane(active, [&](int i) {
      const T value = from_lane<T>(values[i]);
      std::memcpy(request.pointer(i) + element * sizeof(T), &value, sizeof(T));
    });
  }
}

/// Lanes take their turns in order. `Update` gives the new value from the old and two operands.
template <class T, class Update>
Handler atomic(Update) {
  return [](const Instruction& in, Warp& warp, Mask active) {
    const Request request(in, warp, active);
    for_each_lane(active, [&](int i) {
      const T old = read<T>(request.pointer(i));
      const T updated = Update{}(old, from_lane<T>(warp.lanes<T>(in.sources[1])[i]),
                                 from_lane<T>(warp.lanes<T>(in.sources[2])[i]));
      std::memcpy(request.pointer(i), &updated, sizeof(T));
      warp.lanes<T>(in.results[0])[i] = to_lane(old);
    });
  };
}

template <class T>
Handler atomic_handler(Decoder& d) {
  if (d.take("exch")) return atomic<T>([](T, T b, T) { return b; });
  if (d.take("add")) return atomic<T>([](T a, T b, T) { return canonical(a + b); });
  if constexpr (std::is_integral_v<T>) {
    if (d.take("min")) return atomic<T>([](T a, T b, T) { return std::min(a, b); });
    if (d.take("max")) return atomic<T>([](T a, T b, T) { return std::max(a, b); });
  }
  if constexpr (std::is_unsigned_v<T>) {
    if (d.take("cas")) return atomic<T>([](T a, T b, T c) { return a == b ? c : a; });
    if (d.take("and")) return atomic<T>([](T a, T b, T) { return a & b; });
    if (d.take("or")) return atomic<T>([](T a, T b, T) { return a | b; });
    if (d.take("xor")) return atomic<T>([](T a, T b, T) { return a ^ b; });
    if (d.take("inc")) return atomic<T>([](T a, T b, T) { return a >= b ? 0 : a + 1; });
    if (d.take("dec")) return atomic<T>([](T a, T b, T) { return a == 0 || a > b ? b : a - 1; });
  }
  d.refuse();
}

/// Takes the modifiers of memory order and scope. Returns whether they make the access atomic.
bool take_ordering(Decoder& d) {
  d.take("weak");
  d.take_one({"cta", "gpu", "gl", "sys"});
  return !d.take_one({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}).empty();
}

void decode_load_or_store(Decoder& d, bool loads) {
  Instruction in{.space = d.take_space()};
  const Access read = d.take("nc") ? Access::NonCoherentRead : Access::Read;
  const Access access = take_ordering(d) ? Access::Atomic : loads ? read : Access::Write;
  d.take_one({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.take_one({"v2", "v4"});
  Type type = d.take_type();
  const std::vector<Term>& values = d.terms(loads ? 0 : 1);
  if (values.size() > in.results.size()) d.refuse();
  in.elements = values.size();
  in.touch = {0, first_bytes(type.bytes * values.size()), access, loads, !loads};
  d.bind_address(in, loads ? 1 : 0);
  for (size_t i = 0; i < values.size(); ++i) {
    if (loads) in.results[i] = d.result(values[i], type.bytes, type.kind == Type::Signed);
    if (!loads) in.sources[1 + i] = d.source(values[i], type.bytes);
  }
  if (type.kind != Type::Signed || type.bytes >= 4) type.kind = Type::Bits;
  d.dispatch<int8_t, uint8_t, int16_t, uint16_t, uint32_t, uint64_t>(
      type, [&]<class T>(T) { in.run = loads ? load<T> : store<T>; });
  d.emit(in);
}

void decode_atomic(Decoder& d, bool has_result) {
  Instruction in{.space = d.take_space()};
  take_ordering(d);
  const Type type = d.take_type();
  d.dispatch<int32_t, uint32_t, int64_t, uint64_t, float, double>(
      type, [&]<class T>(T) { in.run = atomic_handler<T>(d); });
  in.touch = {0, first_bytes(type.bytes), Access::Atomic, true, true};
  d.bind_address(in, has_result ? 1 : 0);
  in.sources[1] = d.source(has_result ? 2 : 1, type.bytes);
  in.sources[2] = d.source(d.operand_count() - 1, type.bytes);
  in.results[0] = has_result ? d.result(d.terms(0)[0], type.bytes) : d.temporary(type.bytes);
  d.emit(in);
}

void set_condition(const Instruction& in, Warp& warp, Mask active) {
  for_each_lane(active, [&](int i) {
    warp.block->global.set_condition(warp.lanes<uint64_t>(in.sources[0])[i],
                                     warp.lanes<uint32_t>(in.sources[1])[i] != 0);
  });
}

void decode_cvta(Decoder& d) {
  const bool from_generic = d.take("to");
  const uint64_t base = window(d.take_space());
  if (d.take_type().bytes != 8) d.refuse();
  d.emit([](uint64_t a, uint64_t b) { return a + b; }, d.result(d.terms(0)[0], 8), d.source(1, 8),
         d.constant(from_generic ? -base : base, 8));
}

}  // namespace

bool decode_memory(Decoder& d) {
  const std::string_view op = d.opcode();
  if (op == "ld" || op == "ldu" || op == "st") {
    decode_load_or_store(d, op != "st");
  } else if (op == "atom" || op == "red") {
    decode_atomic(d, op == "atom");
  } else if (op == "call") {  // The parser admits only cudaGraphSetConditional.
    d.take("uni");
    d.emit({.run = set_condition, .sources = {d.source(0, 8), d.source(1, 4)}});
  } else if (op == "cvta") {
    decode_cvta(d);
  } else if (op == "membar" || op == "fence") {
    take_ordering(d);  // Memory is sequentially consistent, so there is nothing to run.
  } else {
    return op == "nanosleep" && d.take("u32");
  }
  return true;
}

}  // namespace ab::sim
