#pragma once

#include <filesystem>
#include <optional>

namespace ab {

/// Returns the tightest CPU quota of the process's cgroup and its ancestors, in cores, rounded up.
/// `membership_file` names the cgroups, of version 1 or 2, which are mounted under `mount_point`.
std::optional<int> read_cpu_quota(
    const std::filesystem::path& membership_file = "/proc/self/cgroup",
    const std::filesystem::path& mount_point = "/sys/fs/cgroup");

}  // namespace ab
