#include "runtime/cpu_quota.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>
#include <string>

namespace ab {
namespace {

namespace fs = std::filesystem;

/// Returns no value for a missing file, or for no limit: "max" in version 2 and -1 in version 1.
std::optional<int> read_group_quota(const fs::path& directory) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(directory / "cpu.max") >> quota >> period)) {
    std::ifstream(directory / "cpu.cfs_quota_us") >> quota;
    std::ifstream(directory / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, INT_MAX));
}

}  // namespace

std::optional<int> read_cpu_quota(const fs::path& membership_file, const fs::path& mount_point) {
  std::optional<int> tightest;
  std::ifstream membership(membership_file);
  // Each line is "hierarchy:controllers:path". Version 2 lists no controllers.
  for (std::string hierarchy, controllers, group; std::getline(membership, hierarchy, ':') &&
                                                  std::getline(membership, controllers, ':') &&
                                                  std::getline(membership, group);) {
    if (!controllers.empty() && !("," + controllers + ",").contains(",cpu,")) continue;
    const fs::path root = controllers.empty() ? mount_point : mount_point / "cpu";
    // A container may have its own cgroup mounted as the root, which the last iteration reads.
    for (fs::path path = fs::path(group).relative_path();; path = path.parent_path()) {
      if (const std::optional<int> quota = read_group_quota(root / path))
        tightest = std::min(*quota, tightest.value_or(INT_MAX));
      if (path.empty()) break;
    }
  }
  return tightest;
}

}  // namespace ab
