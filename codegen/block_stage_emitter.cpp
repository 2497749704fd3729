#include "codegen/block_stage_emitter.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "ir/formatting.h"

namespace ab::codegen {

using ir::Op;
using ir::Opcode;
using ir::Value;
using passes::kRunLength;
using passes::Sweep;

std::string BlockStageEmitter::shared_words(int64_t words) {
  unit_.shared_words = std::max(unit_.shared_words, words);
  return "shared_words";
}

std::string BlockStageEmitter::points(size_t axes) {
  const std::vector<std::string> extents = use(stage_.operands);
  return axes == 0 ? "1"
                   : std::format("u32({})", join_formatted(std::span(extents).first(axes), " * "));
}

void BlockStageEmitter::define_indices(size_t axes, std::string position) {
  for (size_t axis = axes; axis-- > 0;) {
    const std::string extent = use(stage_.operands[axis]);
    define(stage_.body().args[axis],
           axis == 0 ? position : std::format("{} % u32({})", position, extent));
    position += std::format(" / u32({})", extent);
  }
}

void BlockStageEmitter::sweep() {
  if (sweep_.kind == Sweep::Kind::Rows) return sweep_rows();
  if (sweep_.kind == Sweep::Kind::Runs) return sweep_runs();
  line("#pragma unroll 1");
  open(std::format("for (u32 point = first; point < {}; point += step)",
                   points(sweep_.domain.size())));
  define_indices(sweep_.domain.size(), "point");
  emit(stage_.body());
  take_yields();
  close();
}

void BlockStageEmitter::sweep_rows() {
  const size_t leading = sweep_.domain.size() - 1;
  const Value& x = stage_.body().args.back();
  const std::string width = use(stage_.operands.back());
  line("#pragma unroll 1");
  open(std::format(
      "for (u32 row = broadcast(u32(first) / 32); row < {} && {} > 0; row += u32(step) / 32)",
      points(leading), width));
  define_indices(leading, "row");
  // The compiler would not move loads out of a loop that stores.
  const auto emit_those = [&](bool along_row) {
    for (const Op& op : stage_.body().ops) {
      if (sweep_.varies_along_row(op) == along_row) emit(op);
    }
  };
  emit_those(false);
  if (sweep_.filter) {
    // As many sums as a block's shared memory has room for.
    const int64_t warps = node_.threads / passes::kWarpLanes, window = warps > 16  ? 320
                                                                       : warps > 8 ? 640
                                                                                   : 960;
    line("RowFilter<{}, {}, {}, {}, {}> filter({});", c_type({sweep_.filter->operands[0].dtype()}),
         sweep_.filter->results.size(), window, has_read_only_inputs(node_),
         get_schedule().tap_unroll, shared_words(warps * window));
    // Lanes past the end of the row still help with the vertical sums.
    line("#pragma unroll 1");
    open(std::format("for (i32 left = 0; left < {}; left += 32)", width));
    line("const i32 x = left + threadIdx.x % 32, points_left = max({} - left - 32, 0);", width);
    line("const bool is_real = {0} % 32 == 0 || x < {0};", width);
    define(x, std::format("is_real ? x : {} - 1", width));
    emit_those(true);
    open("if (is_real)");
    take_yields();
    close();
  } else {
    line("#pragma unroll {}", is_reduction(stage_.code) ? 2 * get_schedule().reduction_unroll
                                                        : get_schedule().row_unroll);
    open(std::format("for (i32 {0} = threadIdx.x % 32; {0} < {1}; {0} += 32)", name(x), width));
    emit_those(true);
    take_yields();
  }
  close();
  close();
}

std::pair<size_t, size_t> BlockStageEmitter::planes_and_channels() const {
  const size_t yields = stage_.code == Opcode::Generate ? stage_.body().yields.size() : 0;
  if (yields == 0 || stage_.number == 0) return {yields, 1};
  return {1, yields};
}

void BlockStageEmitter::sweep_runs() {
  const size_t axes = sweep_.domain.size();
  // A reduction has one block, so it needs several loads under way to hide their latency.
  line("#pragma unroll {}", stage_.code == Opcode::Generate ? get_schedule().run_unroll
                                                            : get_schedule().reduction_unroll);
  open(std::format("for (u32 point = {0} * first; point < {1}; point += {0} * step)", kRunLength,
                   points(axes)));
  for (const Value& picture : sweep_.pictures) {
    const std::string channels = elements(picture, static_cast<int>(axes), picture.type().rank());
    line("const auto {3} = Run<{0}, {1} * {2}>::load_from<{5}>({4} + point * {2});",
         c_type({picture.dtype()}), kRunLength, channels, runs_[picture] = temporary(),
         data(picture), has_read_only_inputs(node_));
  }
  const auto [planes, channels] = planes_and_channels();
  if (planes > 0)
    line("Run<{}, {}> made[{}];", c_type({stage_.result().dtype()}), kRunLength * channels, planes);
  line("#pragma unroll");
  open(std::format("for (i32 k = 0; k < {}; ++k)", kRunLength));
  define_indices(axes, "(point + k)");
  emit(stage_.body());
  take_yields();
  close();
  for (size_t plane = 0; plane < planes; ++plane) {
    line("made[{0}].store({1} + ({0} * {2} + point * {3}));", plane, data(stage_.result()),
         points(axes), channels);
  }
  close();
}

void BlockStageEmitter::emit(const Op& op) {
  if (&op == sweep_.filter) {
    annotate(op);
    const std::vector<std::string> in = use(op.operands);
    line("f32 pixel[{}] = {{}};", op.results.size());
    const auto taps = [&](size_t i) {
      const Value& table = op.operands[i + 2];
      return std::format("{{{}, {}, {} + {}, {}}}", in[i], in[i + 1], data(table), in[i + 3],
                         extent(table, 1));
    };
    line("filter({}, {}, {}, points_left, pixel);", in[0], taps(1), taps(5));
    for (const auto [c, result] : std::views::enumerate(op.results))
      define(result, std::format("pixel[{}]", c));
  } else if (op.code == Opcode::Load && sweep_.is_in_run(op)) {
    const Value& picture = op.operands[0];
    const int axes = static_cast<int>(sweep_.domain.size()), rank = picture.type().rank();
    define(op.result(),
           std::format("{}[k * {} + {}]", runs_.at(picture), elements(picture, axes, rank),
                       axes == rank ? "0" : use(op.operands.back())));
  } else if (op.code == Opcode::Load && has_read_only_inputs(node_)) {
    annotate(op);
    const std::vector<std::string> indices =
        use(ir::Values(std::from_range, op.operands | std::views::drop(1)));
    define(op.result(), std::format("load<true>({} + ({}))", data(op.operands[0]),
                                    offset(op.operands[0], indices)));
  } else {
    StageEmitter::emit(op);
  }
}

void BlockStageEmitter::store() {
  if (sweep_.kind != Sweep::Kind::Runs) return StageEmitter::store();
  const size_t channels = planes_and_channels().second;
  const ir::Values& yields = stage_.body().yields;
  for (size_t c = 0; c < yields.size(); ++c)
    line("made[{}].set(k * {} + {}, {});", c / channels, channels, c % channels, use(yields[c]));
}

void BlockStageEmitter::begin_counts() {
  line("i32* counts = begin_counts({}, {});", shared_words(stage_.result().type().bytes() / 4),
       elements(stage_.result(), 0, 2));
}

void BlockStageEmitter::count() {
  const ir::Values& bins = stage_.body().yields;
  for (size_t c = 0; c < bins.size(); ++c)
    line("atomicAdd(&counts[{} + {}], 1);", c * stage_.number, use(bins[c]));
}

void BlockStageEmitter::finish() {
  if (stage_.code == Opcode::Histogram) {
    line("end_counts(counts, {}, {});", elements(stage_.result(), 0, 2), data(stage_.result()));
  } else if (is_reduction(stage_.code)) {
    line("return block_reduce(total, []({0} a, {0} b) {{ return {1}(a, b); }});",
         c_type(stage_.result().type()), combiner());
  }
}

}  // namespace ab::codegen
