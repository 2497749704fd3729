// The unit of all memory checks: some of the bytes of one aligned 64-byte line, a bit for each.
#pragma once

#include <cstdint>

namespace ab::sim {

inline constexpr uint64_t kLineBytes = 64;

/// Volatile, relaxed, acquire and release accesses count as atomic. A non-coherent read
/// (`ld.global.nc`) may return stale data if its own kernel writes the same bytes.
enum class Access : uint8_t { Read, NonCoherentRead, Write, Atomic };
inline constexpr int kAccessKinds = 4;

constexpr bool is_read(Access access) { return access <= Access::NonCoherentRead; }

constexpr bool conflicts(Access a, Access b) {
  return !(is_read(a) && is_read(b)) && (a != b || a == Access::Write);
}

constexpr const char* describe(Access access) {
  return is_read(access) ? "read" : access == Access::Write ? "write" : "atomic access";
}

struct Touch {
  uint64_t line;  ///< The address of the line's first byte.
  uint64_t bytes;
  Access access;
  bool reads;   ///< The bytes must be initialised.
  bool writes;  ///< The bytes become initialised.
};

/// The bits of a line's first `count` bytes.
constexpr uint64_t first_bytes(uint64_t count) {
  return count >= kLineBytes ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

}  // namespace ab::sim
