#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <concepts>
#include <format>
#include <iterator>
#include <ranges>
#include <string>
#include <string_view>

namespace ab {

/// Formats each of `items` with "{}", and puts `separator` between them.
template <std::ranges::input_range Range>
std::string join_formatted(Range&& items, std::string_view separator) {
  std::string text;
  std::string_view prefix;
  for (auto&& item : items) {
    std::format_to(std::back_inserter(text), "{}{}", prefix, item);
    prefix = separator;
  }
  return text;
}

/// The shortest digits that parse back to `value`. As in Python, only magnitudes outside
/// [1e-4, 1e16) get an exponent; `std::format` would write 100000 as "1e+05".
template <std::floating_point Float>
std::string format_float(Float value) {
  const Float magnitude = std::abs(value);
  const bool is_fixed = magnitude == 0 || (magnitude >= Float(1e-4) && magnitude < Float(1e16));
  const auto notation = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
  std::array<char, 32> digits;
  return {digits.begin(), std::to_chars(digits.begin(), digits.end(), value, notation).ptr};
}

}  // namespace ab
