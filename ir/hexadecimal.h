#pragma once

#include <charconv>
#include <cstdint>
#include <format>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>

namespace ab {

/// Two hexadecimal digits for each of `bytes`.
inline std::string encode_hexadecimal(std::string_view bytes) {
  std::string digits;
  for (const uint8_t byte : bytes) std::format_to(std::back_inserter(digits), "{:02x}", byte);
  return digits;
}

/// The bytes that `digits` encodes, or nothing unless it consists of pairs of hexadecimal digits.
inline std::optional<std::string> decode_hexadecimal(std::string_view digits) {
  if (digits.size() % 2 != 0) return std::nullopt;
  std::string bytes(digits.size() / 2, '\0');
  const char* pair = digits.data();
  for (char& byte : bytes) {
    if (std::from_chars(pair, pair + 2, reinterpret_cast<uint8_t&>(byte), 16).ptr != pair + 2)
      return std::nullopt;
    pair += 2;
  }
  return bytes;
}

}  // namespace ab
