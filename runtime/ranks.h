#pragma once

#include <optional>

namespace ab {

/// One process's share of each epoch.
struct Shard {
  int rank = 0, world_size = 1;
};

/// Where a launcher has put this process: torchrun, DeepSpeed, Lightning, mpirun or Slurm's srun.
/// Without one, it is alone.
struct Ranks {
  Shard shard;
  int local_rank = 0;  ///< among the processes on this machine
  int cores = 1;       ///< this process's part of those that it may use

  /// Throws Error if a variable makes no sense, or if there are several ranks and the variables do
  /// not identify this one.
  static Ranks from_environment();
};

/// A process group that this process belongs to, with estimates for what its launcher does not
/// export. If mpirun or srun started another number of tasks, those have spawned the ranks, and
/// their variables are ignored.
struct ProcessGroup {
  int world_size;
  int estimated_local_rank;
  int estimated_local_size;
};

/// Returns this process's index on its machine. With no other information, that is its global rank.
int get_local_rank(const std::optional<ProcessGroup>& group = {});

/// Returns the cores that the affinity mask and the cgroup quota allow, divided by the number of
/// ranks on this machine.
int get_default_thread_count(const std::optional<ProcessGroup>& group = {});

}  // namespace ab
