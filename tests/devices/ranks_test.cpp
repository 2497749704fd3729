#include "runtime/ranks.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <string>

namespace ab::test {
namespace {

/// The local rank selects the GPU.
int get_local_rank_with(const std::map<std::string, int>& variables,
                        const std::optional<ProcessGroup>& group = {}) {
  for (const auto& [name, value] : variables)
    setenv(name.c_str(), std::to_string(value).c_str(), 1);
  const int rank = get_local_rank(group);
  for (const auto& [name, value] : variables) unsetenv(name.c_str());
  return rank;
}

TEST(LocalRank, ComesFromTheLauncher) {
  EXPECT_EQ(get_local_rank_with({{"LOCAL_RANK", 1}, {"WORLD_SIZE", 4}}, ProcessGroup{4, 3, 4}), 1);
  EXPECT_EQ(get_local_rank_with({{"OMPI_COMM_WORLD_RANK", 3},
                                 {"OMPI_COMM_WORLD_SIZE", 4},
                                 {"OMPI_COMM_WORLD_LOCAL_RANK", 1}}),
            1);
}

TEST(LocalRank, ComesFromSlurmIfRankIsExportedByHand) {
  EXPECT_EQ(get_local_rank_with({{"RANK", 3},
                                 {"WORLD_SIZE", 4},
                                 {"SLURM_PROCID", 3},
                                 {"SLURM_NTASKS", 4},
                                 {"SLURM_LOCALID", 1}}),
            1);
}

TEST(LocalRank, IgnoresASlurmTaskThatSpawnedTheRanks) {
  EXPECT_EQ(get_local_rank_with({{"SLURM_PROCID", 0}, {"SLURM_NTASKS", 1}, {"SLURM_LOCALID", 0}},
                                ProcessGroup{4, 2, 4}),
            2);
}

TEST(LocalRank, FallsBackToTheGlobalRank) {
  EXPECT_EQ(get_local_rank_with({{"RANK", 3}, {"WORLD_SIZE", 4}}), 3);
  EXPECT_EQ(get_local_rank_with({}, ProcessGroup{4, 2, 4}), 2);
}

}  // namespace
}  // namespace ab::test
