#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/output_types.h"
#include "passes/schedule_parameters.h"

namespace ab {

enum class Target : uint8_t { Cpu, Cuda };

/// How branches are lowered on CUDA. Results are the same under each.
enum class Branches : uint8_t {
  Auto,    ///< by cost
  Split,   ///< each arm runs over its own list of samples
  Inline,  ///< each branch stays inside a kernel
};

/// Interchangeable scratch buffers. Each sample under way has its own `slots` of them.
struct Pool {
  /// The size of a slot. Without one, a slot grows on demand from the backend's heap.
  std::optional<int64_t> bytes;
  int slots = 0;
};

/// Where a stage writes its tensor.
struct Placement {
  std::optional<int> output = {};  ///< the program's output of this index, or else:
  int pool = 0;
  int slot = 0;
  /// If any: tensors whose slots depend on the sample's path. The stage takes the first slot that
  /// none of them is in.
  ir::Values avoid = {};
  /// Whether the memory has to be taken from a heap when the sample runs.
  bool on_demand = false;
};

struct MemoryPlan {
  std::vector<Pool> pools;
  ir::ValueMap<Placement> placements;
};

/// One piece of a kernel.
struct Step {
  enum class Part : uint8_t {
    Whole,    ///< the op, with everything nested in it
    Reserve,  ///< only take the memory for a stage's result
    Fill,     ///< only compute a stage's result, into memory reserved before
    Merge,    ///< only collect what the arms of a switch, run by earlier kernels, yield
    Enter,    ///< only set up what a loop carries; later kernels run its body
    Advance,  ///< only pass what a trip yields on to the next
    Leave,    ///< only collect what the last trip yielded
    Output,   ///< store the scalar output `output`
  };
  Part part;
  const ir::Op* op = nullptr;
  int output = 0;
  ir::Value selector = {};  ///< for Enter and Advance: 0 for a sample that takes another trip
};

enum class Mapping : uint8_t {
  Thread,  ///< a thread takes a sample
  Block,   ///< a block of threads takes a sample
  Tiles,   ///< many blocks share a sample
  Lanes,   ///< a SIMD lane takes a sample
};

/// One launch: a kernel, or the split of a list of samples into one list an arm.
struct Node {
  /// The samples that it covers. List 0 is the whole batch.
  int list = 0;

  Mapping mapping = Mapping::Thread;
  std::vector<Step> steps = {};
  int threads = 0;  ///< in a block
  int tiles = 1;    ///< blocks that share a sample
  /// The threads that must fit on a multiprocessor at once, which limits their registers.
  int resident_threads = 0;

  /// For a split: its switch, with a list for each arm, or its loop, with one list of the samples
  /// that go on. A loop has a split before it and another as the last node of its body.
  const ir::Op* split = nullptr;
  int first_list = 0;  ///< of the consecutive lists that it writes
  ir::Value selector = {};
  int repeats = 0;  ///< for a loop's split: the graph that runs while its list is not empty

  /// Whether the samples that are left after it are compacted into the plan's `kept` list.
  bool filters = false;

  /// 0, or the body of a loop. Dependencies and streams stay within one graph.
  int graph = 0;
  std::vector<int> after = {};  ///< the nodes that must finish first
  int stream = 0;
  std::vector<int> waits = {};  ///< those of `after` that the stream's own order does not cover

  int lists_written() const { return split ? static_cast<int>(split->regions.size()) : 0; }
  bool starts_loop() const { return repeats != 0 && repeats != graph; }
};

/// How the host finds the part of each decoded image that a sample reads.
struct Windows {
  ir::Values images = {};           ///< the results of the externs
  std::vector<size_t> fields = {};  ///< those of the source that it depends on
  /// Takes each image's height and width, and then those fields. Yields each image's top, bottom,
  /// left and right, the second and the last exclusive.
  ir::Program program = {};
};

/// All that a backend needs to know to run a program. It points into `program`.
struct Plan {
  Target target = Target::Cpu;
  std::shared_ptr<const ir::Program> program = {};
  ir::OutputTypes output_types = {};
  bool is_whole_batch = false;  ///< as in ir::Program
  /// The host stage, run for each sample before its kernels.
  std::vector<const ir::Op*> externs = {};
  std::optional<Windows> windows = {};
  std::vector<const ir::Op*> callbacks = {};
  /// The ConstTensor ops. No node computes them.
  std::vector<const ir::Op*> constants = {};
  /// A failed sample's status is 1 + its op's index here.
  std::vector<const ir::Op*> failures = {};
  /// On the CPU, when profiling: the ops that kernels time. Each is a HostClock's entry 1 + its
  /// index.
  std::vector<const ir::Op*> timed = {};
  MemoryPlan memory = {};
  ScheduleParameters schedule = {};
  /// In an order that respects `after`. The last node of a graph comes after all its others.
  std::vector<Node> nodes = {};
  int lists = 1;
  int graphs = 1;
  int streams = 1;

  /// If not 0: the list of the samples that are left once none can drop or fail any more. Its
  /// kernels write each dense output at the sample's position in it.
  int kept = 0;

  bool can_drop() const;
  /// Whether dense outputs have to be copied, to close the gaps of dropped samples.
  bool compacts_last() const { return kept == 0 && can_drop(); }
  /// Makes the nodes run one after another, in their order.
  void use_one_stream();
  /// The index of the field that an extern takes; the number of fields if it takes something else.
  size_t field_of(const ir::Op& call) const;
  /// Whether a stage makes rows for a whole batch, which the device's threads should share.
  bool spans_batch(const ir::Op& op) const {
    return is_whole_batch && op.code == ir::Opcode::Generate && op.operands.size() > 1;
  }
};

/// For people. Values have the numbers of the program's text form.
std::string to_string(const Plan& plan);

}  // namespace ab
