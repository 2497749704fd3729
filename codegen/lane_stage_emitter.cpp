#include "codegen/lane_stage_emitter.h"

#include <algorithm>
#include <format>
#include <tuple>

#include "ir/formatting.h"
#include "passes/value_range.h"

namespace ab::codegen {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;

/// Whether all channels of a pixel fit one lane.
bool has_packed_pixels(const Type& type) {
  return type.dtype == DType::U8 && type.rank() > 1 && type.shape.back() >= 1 &&
         type.shape.back() <= 4;
}

/// If every element is a choice, by one condition, between something and a value from outside the
/// stage: that condition and those values. Otherwise nothing.
std::pair<Value, Values> find_background(const Op& stage) {
  if (stage.code != Opcode::Generate) return {};
  const Values outside = ir::captures(stage);
  const std::list<Op>& ops = stage.body().ops;
  std::pair<Value, Values> found;
  for (const Value& yield : stage.body().yields) {
    const auto choice = std::ranges::find(ops, Values{yield}, &Op::results);
    if (choice == ops.end() || choice->code != Opcode::Select ||
        (found.first && found.first != choice->operands[0]) ||
        !std::ranges::contains(outside, choice->operands[2])) {
      return {};
    }
    found.first = choice->operands[0];
    found.second.push_back(choice->operands[2]);
  }
  return found;
}

}  // namespace

LaneStageEmitter::LaneStageEmitter(Unit& unit, const Op& stage, bool is_output)
    : StageEmitter(unit, stage),
      streams_(is_output && stage.code == Opcode::Generate &&
               (info(stage.result().dtype()).size == 4 || (packs_pixels() && !is_sliced()))) {
  varying_.insert(stage.body().args.back());
  find_varying(stage.body());
  std::tie(is_foreground_, background_) = find_background(stage);
}

bool LaneStageEmitter::packs_pixels() const {
  const Type& type = stage_.result().type();
  return stage_.number == type.rank() - 1 && has_packed_pixels(type);
}

void LaneStageEmitter::emit(const Op& op) {
  LaneEmitter::emit(op);
  if (is_arithmetic(op.code) && op.operands.size() == 2 && op.result().dtype() == DType::I32)
    varies(op.result()) ? track_ramp(op) : track_row_step(op);
  if (op.results.size() == 1 && op.result() == is_foreground_) {
    open(std::format("if (!any({}))", lanes(is_foreground_)));
    store_elements(background_);
    line("continue;");
    close();
  }
}

void LaneStageEmitter::track_row_step(const Op& op) {
  const bool on_left = row_steps_.contains(op.operands[0]);
  if (on_left == row_steps_.contains(op.operands[1])) return;
  const int step = row_steps_.at(op.operands[on_left ? 0 : 1]);
  if (op.code == Opcode::Sub) row_steps_[op.result()] = on_left ? step : -step;
  if (op.code == Opcode::Add || op.code == Opcode::Min || op.code == Opcode::Max)
    row_steps_[op.result()] = step;
}

void LaneStageEmitter::track_ramp(const Op& op) {
  const bool on_left = varies(op.operands[0]);
  const Value &indices = op.operands[on_left ? 0 : 1], &other = op.operands[on_left ? 1 : 0];
  if (varies(other) || !ramps_.contains(indices)) return;
  Ramp ramp = ramps_.at(indices);
  const std::string uniform = use(other);
  if (op.code == Opcode::Add || op.code == Opcode::Sub) {
    ramp.base =
        shared("i32", std::format("{}({}, {})", info(op.code).name, on_left ? ramp.base : uniform,
                                  on_left ? uniform : ramp.base));
    if (op.code == Opcode::Sub && !on_left) ramp.stride = -ramp.stride;
  } else if (op.code == Opcode::Mul && constants_.contains(other) && constants_.at(other) >= -2 &&
             constants_.at(other) <= 2) {
    ramp.stride *= static_cast<int>(constants_.at(other));
    if (ramp.stride == 0 || std::abs(ramp.stride) > 2) return;
    ramp.base = shared("i32", std::format("mul({}, {})", ramp.base, uniform));
  } else if (op.code == Opcode::Min || op.code == Opcode::Max) {
    const std::string bounds =
        op.code == Opcode::Min ? "kMin<i32>, " + uniform : uniform + ", kMax<i32>";
    ramp.holds = shared("bool", std::format("{} && ramp_within({}, {}, {})", ramp.holds, ramp.base,
                                            ramp.stride, bounds));
  } else {
    return;
  }
  ramps_.emplace(op.result(), ramp);
}

std::string LaneStageEmitter::load_units(const Value& tensor, const Values& indices, int bytes) {
  const int rank = static_cast<int>(indices.size());
  const std::string units =
      std::format("at<u8>({}.data), {}", use(tensor), elements(tensor, 0, rank));
  const std::string wanted = lane_offsets(tensor, indices);
  const auto prefetch = [&](const std::string& index, int row_step, int row_axis) {
    if (!prefetched_.insert(tensor).second) return;
    line("prefetch_rows_on<{}>({}.data, {}, {} * {});", bytes, use(tensor), index, row_step,
         elements(tensor, row_axis + 1, rank));
  };
  const Values leading(indices.begin(), indices.end() - 1);
  const auto varying = std::ranges::find_if(leading, [&](const Value& v) { return varies(v); });
  const bool one_row = varying == leading.end();
  if (one_row) {
    std::vector<std::string> first = use(leading);
    const auto ramp = ramps_.find(indices.back());
    first.push_back(ramp == ramps_.end() ? "0" : ramp->second.base);
    const std::string start = offset(tensor, first);
    if (ramp != ramps_.end()) {
      if (rank > 1 && row_steps_.contains(leading.back()))
        prefetch(start, row_steps_.at(leading.back()), rank - 2);
      return std::format("gather<{}, {}>({}, {}, {}, {})", bytes, ramp->second.stride, units,
                         wanted, start, ramp->second.holds);
    }
    if (bytes == 1 && tensor.type().shape[rank - 1] == 256)
      return std::format("look_up(at<u8>({}.data) + {}, {})", use(tensor), start,
                         use(indices.back()));
  } else {
    // Most warps leave a picture roughly upright.
    prefetch(wanted + "[0]", 1, static_cast<int>(varying - leading.begin()));
  }
  if (rank > 1 && !is_sliced()) {
    warm_ups_.insert(std::format("  warm_up<{}>({}, {});\n", bytes, units,
                                 join_formatted(use(stage_.operands), " * ")));
  }
  return std::format("gather{}<{}>({}, {})", rank > 1 ? "_in_row" : "", bytes, units, wanted);
}

std::string LaneStageEmitter::load(const Op& op) {
  const Value& tensor = op.operands[0];
  const Type& type = tensor.type();
  Values indices(op.operands.begin() + 1, op.operands.end());
  if (info(type.dtype).size == 8) {
    return std::format("gather_wide({}, {}, {})", data(tensor), elements(tensor, 0, type.rank()),
                       lane_offsets(tensor, indices));
  }
  int bytes = info(type.dtype).size;
  ir::Scalar channel = 0;
  if (has_packed_pixels(type) && constants_.contains(indices.back())) {
    // The loads of a pixel's channels have the same text, so they become one.
    bytes = type.shape.back();
    channel = constants_.at(indices.back()) & 3;
    indices.pop_back();
  }
  return std::format("unpack<{}, {}>({})", c_type({type.dtype}), channel,
                     shared("vi32", load_units(tensor, indices, bytes)));
}

int LaneStageEmitter::open_domain() {
  domain_start_ = text_.size();
  if (streams_ && packs_pixels()) line("UnitStream pixels({});", data(stage_.result()));
  const std::vector<std::string> extents = use(stage_.operands);
  const Values& indices = stage_.body().args;
  for (size_t axis = 0; axis + 1 < extents.size(); ++axis) {
    const bool slice = axis == 0 && is_sliced();
    open(std::format("for (i32 {0} = {1}; {0} < {2}; ++{0})", name(indices[axis]),
                     slice ? "begin" : "0", slice ? "end" : extents[axis]));
  }
  open(std::format("for (i32 x = 0; x < {}; x += kLanes)", extents.back()));
  line("const i32 active = min(kLanes, {} - x);", extents.back());
  line("const vi32 alive = iota() < active;");
  define(indices.back(), "x + iota()");
  ramps_.emplace(indices.back(), Ramp{"x", 1, "true"});
  if (indices.size() > 1) row_steps_[indices[indices.size() - 2]] = 1;
  return static_cast<int>(extents.size());
}

std::vector<std::string> LaneStageEmitter::first_point() {
  std::vector<std::string> point = use(stage_.body().args);
  point.back() = "x";
  return point;
}

void LaneStageEmitter::store() { store_elements(stage_.body().yields); }

void LaneStageEmitter::store_elements(const Values& yields) {
  const Value& result = stage_.result();
  const Type& type = result.type();
  const bool interleaved = stage_.number == type.rank() - 1;
  // Rows are written in order, so a store may run on into later rows of its plane.
  const int plane =
      stage_.number == ir::kUnstacked || interleaved ? 0 : static_cast<int>(stage_.number) + 1;
  const std::string size = elements(result, plane, type.rank() - interleaved);
  const std::string room = plane > 1 || is_sliced() ? use(stage_.operands.back()) + " - x"
                                                    : std::format("{} - ({}) / {}", size,
                                                                  result_offset(first_point(), 0),
                                                                  interleaved ? yields.size() : 1);
  const auto address = [&](size_t c) {
    return data(result) + " + " + result_offset(first_point(), c);
  };
  if (packs_pixels()) {
    std::string pixels = lanes(yields[0]);
    for (size_t c = 1; c < yields.size(); ++c)
      pixels += std::format(" | {} << {}", lanes(yields[c]), 8 * c);
    if (streams_) return line("pixels.put<{}>(active, {});", yields.size(), pixels);
    return line("store_units<{}>({}, {}, {});", yields.size(), address(0), room, pixels);
  }
  const std::string store =
      streams_ ? "stream_units" : std::format("store_units<{}>", info(type.dtype).size);
  std::vector<std::string> words;
  for (const Value& yield : yields)
    words.push_back(
        std::format("vi32({}){}", lanes(yield), type.dtype == DType::Bool ? " & 1" : ""));
  for (size_t c = 0; c < yields.size(); ++c) {
    if (info(type.dtype).size == 8) {
      line("for (i32 l = 0; l < active; ++l) ({})[l * {}] = {}[l];", address(c),
           interleaved ? yields.size() : 1, lanes(yields[c]));
    } else if (interleaved) {
      return line("store_pixels<{}>({}, {}, {{{}}});", store, address(0), room,
                  join_formatted(words, ", "));
    } else {
      line("{}({}, {}, {});", store, address(c), room, words[c]);
    }
  }
}

bool LaneStageEmitter::sums_narrow_terms() const {
  return stage_.code == Opcode::ReduceSum && stage_.body().yields[0].dtype() == DType::I32;
}

void LaneStageEmitter::begin_reduction() {
  if (sums_narrow_terms()) return line("Sum totals;");
  line("{} totals = splat({});", vector_type(stage_.result().dtype()), identity());
}

void LaneStageEmitter::accumulate() {
  const ir::Region& body = stage_.body();
  const auto is_small = [&](const Value& term) {
    const auto [low, high] = passes::value_range(term, [&](const Value& value) {
      const auto op = std::ranges::find(body.ops, Values{value}, &Op::results);
      return op == body.ops.end() ? nullptr : &*op;
    });
    return std::max(-low, high) <= INT32_MAX / std::ssize(body.yields);
  };
  if (sums_narrow_terms() && std::ranges::all_of(body.yields, is_small)) {
    std::vector<std::string> terms;
    for (const Value& term : body.yields) terms.push_back(lanes(term));
    return line("totals.add(({}) & alive);", join_formatted(terms, " + "));
  }
  for (const Value& term : body.yields) {
    if (sums_narrow_terms()) {
      line("totals.add({} & alive);", lanes(term));
    } else {
      line("totals = {}(totals, select(alive, {}, splat({})));", combiner(), lanes(term),
           identity());
    }
  }
}

void LaneStageEmitter::count() {
  const Values& bins = stage_.body().yields;
  open("for (i32 l = 0; l < active; ++l)");
  for (size_t c = 0; c < bins.size(); ++c)
    line("++counts[{} + {}[l]];", c * stage_.number, lanes(bins[c]));
  close();
}

void LaneStageEmitter::finish() {
  text_.insert(domain_start_, join_formatted(warm_ups_, ""));
  if (streams_ && packs_pixels()) line("pixels.finish();");
  if (streams_) line("end_streaming();");
  if (sums_narrow_terms()) return line("return totals.total();");
  if (is_reduction(stage_.code)) {
    StageEmitter::begin_reduction();
    line("for (i32 l = 0; l < kLanes; ++l) total = {}(total, totals[l]);", combiner());
  }
  StageEmitter::finish();
}

}  // namespace ab::codegen
