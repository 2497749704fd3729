#include "passes/schedule_parameters.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <format>
#include <ranges>

#include "ir/error.h"
#include "ir/formatting.h"

namespace ab {
namespace {

/// A parameter's valid values are the multiples of `step` from `step` up to `maximum`.
struct ParameterRange {
  std::string_view name;
  int ScheduleParameters::* member;
  int step;
  int maximum;
};

constexpr ParameterRange kParameterRanges[] = {
    {"tile_threads", &ScheduleParameters::tile_threads, 32, 512},
    {"image_threads", &ScheduleParameters::image_threads, 32, 1024},
    {"tile_resident_threads", &ScheduleParameters::tile_resident_threads, 32, 2048},
    {"filter_resident_threads", &ScheduleParameters::filter_resident_threads, 32, 2048},
    {"block_resident_threads", &ScheduleParameters::block_resident_threads, 32, 2048},
    {"tile_points", &ScheduleParameters::tile_points, 1, 1024},
    {"filter_points", &ScheduleParameters::filter_points, 1, 1024},
    {"row_unroll", &ScheduleParameters::row_unroll, 1, 16},
    {"run_unroll", &ScheduleParameters::run_unroll, 1, 16},
    {"reduction_unroll", &ScheduleParameters::reduction_unroll, 1, 16},
    {"tap_unroll", &ScheduleParameters::tap_unroll, 1, 16},
    {"grid_threads", &ScheduleParameters::grid_threads, 1024, 1 << 20},
};

}  // namespace

ScheduleParameters ScheduleParameters::parse(std::string_view text) {
  ScheduleParameters parameters;
  for (const auto part : std::views::split(text, ',')) {
    const std::string_view assignment(part);
    const std::string_view name = assignment.substr(0, assignment.find('='));
    const std::string_view digits = assignment.substr(std::min(name.size() + 1, assignment.size()));
    const auto* range = std::ranges::find(kParameterRanges, name, &ParameterRange::name);
    if (range == std::end(kParameterRanges)) {
      throw Error(std::format(
          "ANABRANCH_SCHEDULE has the unknown parameter '{}'; the parameters are {}", name,
          join_formatted(std::views::transform(kParameterRanges, &ParameterRange::name), ", ")));
    }
    int value = 0;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, value).ptr != end || value < range->step ||
        value > range->maximum || value % range->step != 0) {
      throw Error(std::format(
          "'{}' in ANABRANCH_SCHEDULE must be a positive multiple of {} up to {}, not '{}'", name,
          range->step, range->maximum, digits));
    }
    parameters.*range->member = value;
  }
  return parameters;
}

ScheduleParameters ScheduleParameters::read_environment() {
  const char* text = std::getenv("ANABRANCH_SCHEDULE");
  return parse(text ? text : "");
}

}  // namespace ab
