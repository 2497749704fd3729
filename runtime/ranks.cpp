#include "runtime/ranks.h"

#include <tbb/info.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <format>
#include <optional>
#include <string_view>
#include <thread>

#include "ir/error.h"
#include "runtime/cpu_quota.h"

namespace ab {
namespace {

std::optional<int> variable(const char* name, int least) {
  const char* value = std::getenv(name);
  if (!value || !*value) return std::nullopt;
  const std::string_view text = value;
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < least) {
    throw Error(std::format("the environment variable {} is '{}', not a whole number from {}", name,
                            text, least));
  }
  return number;
}

std::optional<Shard> shard_in(const char* rank_name, const char* size_name) {
  const std::optional<int> size = variable(size_name, 1);
  const std::optional<int> rank = size ? variable(rank_name, 0) : std::nullopt;
  if (!size || !rank) return std::nullopt;
  if (*rank >= *size) {
    throw Error(
        std::format("the environment has {}={}, but {}={}", rank_name, *rank, size_name, *size));
  }
  return Shard{*rank, *size};
}

std::optional<Shard> slurm_task() {
  // A batch script sees the variables of its job's first task, but is one process.
  if (std::getenv("SLURM_JOB_ID") && !std::getenv("SLURM_STEP_ID")) return std::nullopt;
  // The shell that salloc starts is a step of one task, but sees the count of the whole job.
  return shard_in("SLURM_PROCID",
                  std::getenv("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS");
}

/// The task that mpirun or srun started. Under Slurm, mpirun's daemons are Slurm's tasks.
std::optional<Shard> find_launcher_task() {
  return shard_in("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
      .or_else([] { return shard_in("PMI_RANK", "PMI_SIZE"); })
      .or_else([] { return shard_in("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"); })
      .or_else(slurm_task);
}

std::optional<int> read_first_variable(std::initializer_list<const char*> names, int minimum) {
  for (const char* name : names) {
    if (const std::optional<int> value = variable(name, minimum)) return value;
  }
  return std::nullopt;
}

/// Exported by torchrun and by DeepSpeed.
std::optional<int> find_local_world_size() {
  return read_first_variable({"LOCAL_WORLD_SIZE", "LOCAL_SIZE"}, 1);
}

/// Returns the launcher's task, unless that task has in turn started the ranks.
std::optional<Shard> find_own_task(const std::optional<ProcessGroup>& group = {}) {
  const std::optional<Shard> task = find_launcher_task();
  const std::optional<int> world_size = group ? group->world_size : variable("WORLD_SIZE", 1);
  return task && world_size.value_or(task->world_size) == task->world_size ? task : std::nullopt;
}

Shard find_shard() {
  const std::optional<Shard> task = find_own_task();
  if (const std::optional<Shard> shard = shard_in("RANK", "WORLD_SIZE")) {
    if (!task || task->rank == shard->rank || find_local_world_size()) return *shard;
    throw Error(std::format(
        "the environment has RANK={}, but the launcher started this process as rank {}\n"
        "  help: do not export RANK in the job script, which gives every task the same value",
        shard->rank, task->rank));
  }
  const int world_size = variable("WORLD_SIZE", 1).value_or(1);
  if (task || world_size == 1) return find_launcher_task().value_or(Shard{});
  // Lightning's launcher exports no RANK, and not always the number of ranks on a node.
  const std::optional<int> local_rank = variable("LOCAL_RANK", 0);
  const std::optional<int> node_rank = read_first_variable({"NODE_RANK", "GROUP_RANK"}, 0);
  const std::optional<int> local_size = find_local_world_size();
  if (local_rank && node_rank && (*node_rank == 0 || local_size)) {
    const int64_t rank = int64_t{*node_rank} * local_size.value_or(0) + *local_rank;
    if (rank < world_size) return {static_cast<int>(rank), world_size};
  }
  throw Error(
      std::format("the environment has WORLD_SIZE={}, but no RANK\n  help: export RANK, initialise "
                  "torch.distributed before the first batch, or pass rank and world_size",
                  world_size));
}

}  // namespace

int get_local_rank(const std::optional<ProcessGroup>& group) {
  if (const std::optional<int> rank = variable("LOCAL_RANK", 0)) return *rank;
  if (find_own_task(group)) {
    const std::optional<int> rank =
        read_first_variable({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                             "MV2_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"},
                            0);
    if (rank) return *rank;
  }
  return group ? group->estimated_local_rank
               : shard_in("RANK", "WORLD_SIZE").value_or(Shard{}).rank;
}

int get_default_thread_count(const std::optional<ProcessGroup>& group) {
  static const int kQuota = read_cpu_quota().value_or(INT_MAX);
  const int allowed = std::min(tbb::info::default_concurrency(), kQuota);
  if (const std::optional<int> local_size = find_local_world_size())
    return std::max(allowed / *local_size, 1);
  // mpirun and srun may have bound the process to its own cores, which are not divided again.
  const std::optional<int> mpi_local_size = read_first_variable(
      {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE"}, 1);
  const std::optional<Shard> task = find_own_task(group);
  int share = group ? allowed / group->estimated_local_size : allowed;
  if (task && mpi_local_size) {
    const auto machine_cores = static_cast<int>(std::thread::hardware_concurrency());
    share = std::min(machine_cores, kQuota) / *mpi_local_size;
  } else if (task && slurm_task()) {
    const int node_count = variable("SLURM_NNODES", 1).value_or(1);
    const int local_size = (task->world_size - 1) / node_count + 1;
    const int even_share = variable("SLURM_CPUS_ON_NODE", 1).value_or(allowed) / local_size;
    share = variable("SLURM_CPUS_PER_TASK", 1).value_or(even_share);
  }
  return std::clamp(share, 1, allowed);
}

Ranks Ranks::from_environment() {
  return {find_shard(), get_local_rank(), get_default_thread_count()};
}

}  // namespace ab
