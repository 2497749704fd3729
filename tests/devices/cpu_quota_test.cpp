#include "runtime/cpu_quota.h"

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "ir/files.h"

namespace ab::test {
namespace {

std::optional<int> read_mock_quota(const std::string& membership,
                                   const std::map<std::string, std::string>& files) {
  const TemporaryDirectory root;
  write_file(root.path() / "membership", membership);
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    write_file(root.path() / name, content);
  }
  return read_cpu_quota(root.path() / "membership", root.path());
}

TEST(CpuQuota, TakesTheTightestAncestorAndRoundsUp) {
  EXPECT_EQ(read_mock_quota("0::/pods/a/b\n", {{"pods/cpu.max", "800000 100000\n"},
                                               {"pods/a/cpu.max", "250000 100000\n"},
                                               {"pods/a/b/cpu.max", "max 100000\n"}}),
            3);
}

TEST(CpuQuota, ReadsVersion1WithTheContainerAsRoot) {
  EXPECT_EQ(
      read_mock_quota("3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n",
                      {{"cpu/cpu.cfs_quota_us", "50000\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}),
      1);
}

TEST(CpuQuota, HasNoValueWithoutALimit) {
  EXPECT_EQ(read_mock_quota("1:cpu:/\n0::/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"},
                                                {"cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
}

}  // namespace
}  // namespace ab::test
