#pragma once

#include "codegen/stage_emitter.h"
#include "passes/sweep.h"

namespace ab::codegen {

/// Writes a stage that many CUDA threads call together, in the kernel of `node`.
class BlockStageEmitter : public StageEmitter {
 public:
  BlockStageEmitter(Unit& unit, const ir::Op& stage, const Node& node)
      : StageEmitter(unit, stage), sweep_(stage, constants_), node_(node) {}

 private:
  using StageEmitter::emit;
  void emit(const ir::Op& op) override;
  std::string share_parameters() const override { return "i32 first, i32 step"; }
  void begin_counts() override;
  void sweep() override;
  void sweep_rows();
  void sweep_runs();
  void store() override;
  void count() override;
  void finish() override;

  const ScheduleParameters& get_schedule() const { return unit_.module.plan.schedule; }
  /// Names the indices of the first `axes` axes from their row-major position.
  void define_indices(size_t axes, std::string position);
  /// The number of points in the first `axes` axes.
  std::string points(size_t axes);
  /// The start of the block's shared memory, which gets at least this many words.
  std::string shared_words(int64_t words);
  /// How many planes the result has, and how many of its elements in each belong to a point.
  std::pair<size_t, size_t> planes_and_channels() const;

  passes::Sweep sweep_;
  const Node& node_;
  ir::ValueMap<std::string> runs_;
};

}  // namespace ab::codegen
