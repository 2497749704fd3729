#include "codegen/kernel_emitter.h"

#include <algorithm>
#include <array>
#include <format>

#include "codegen/block_stage_emitter.h"
#include "codegen/lane_stage_emitter.h"
#include "ir/formatting.h"

namespace ab::codegen {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;
using Kind = Binding::Kind;

/// In a block, every thread computes the sample's scalars, so all take the same branches and meet
/// each barrier.
class KernelEmitter : public Emitter {
 public:
  KernelEmitter(Unit& unit, const Node& node)
      : Emitter(unit), module_(unit.module), plan_(module_.plan), node_(node) {}

  std::string function() {
    open("AB_FN void run_sample(const u64* __restrict table, i32 s, i32 row, i32 tile)");
    line("i32& status = at<i32>({})[s];", word(Kind::Status));
    line("if ({} != 0) return;", load("status"));
    line("const u64 key = {};",
         draws(node_) ? unit_.sample_key("at<i64>({})[s]", "{0} ? at<u32>({0})[s] : 0") : "0");
    for (const Step& step : node_.steps) emit_step(step);
    close();
    return text_;
  }

 private:
  bool cuda() const { return unit_.is_cuda(); }
  bool in_block() const { return node_.mapping == Mapping::Block; }
  std::string word(Kind kind, int index = 0) { return unit_.word(kind, index); }

  /// This sample's entry in a column of scalars or Views.
  std::string entry(const Value& value, Kind kind, int index) {
    return std::format("at<{}>({})[s]", c_type(value.type()), word(kind, index));
  }

  /// The expression that reads the lvalue `source` in global memory.
  std::string load(const std::string& source) const {
    return has_read_only_inputs(node_) ? "load<true>(&" + source + ')' : source;
  }

  /// Writes a statement that only one of the threads on this sample runs.
  void once(const std::string& statement) {
    constexpr std::array<std::string_view, 3> kGuards{"", "if (threadIdx.x == 0) ",
                                                      "if (tile == 0 && threadIdx.x == 0) "};
    line("{}{};", kGuards[static_cast<size_t>(node_.mapping)], statement);
  }

  void put(const Value& value, Kind kind, int index) {
    const std::string source = use(value);
    once(entry(value, kind, index) + " = " + source);
  }

  void barrier() {
    if (in_block()) line("__syncthreads();");
  }

  void fail_if(const std::string& condition, const std::string& status) {
    open(std::format("if ({})", condition));
    barrier();  // every thread has read the status by now
    once("status = " + status);
    line("return;");
    close();
  }

  void keep(const ir::Values& values) {
    for (const Value& value : values) {
      const auto spill = module_.spill_indices.find(value);
      if (spill == module_.spill_indices.end()) continue;
      put(value, Kind::Spill, spill->second);
    }
  }

  /// Defines a tensor of fixed extents whose elements start at `address`.
  std::string define_static_view(const Value& tensor, const std::string& address) {
    return define(
        tensor, std::format("{{{}, {{{}}}}}", address, join_formatted(tensor.type().shape, ", ")));
  }

  std::string import(const Value& value) override {
    const Type& type = value.type();
    const auto constant = std::ranges::find(plan_.constants, value, &Op::result);
    if (constant != plan_.constants.end())
      return define_static_view(value, word(Kind::Constant, constant - plan_.constants.begin()));
    // Recomputing a fixed address saves a dependent load, and tensors of one pool share a base.
    if (const auto entry = plan_.memory.placements.find(value);
        entry != plan_.memory.placements.end()) {
      const Placement& at = entry->second;
      if (!at.output && !at.on_demand && at.avoid.empty())
        return define_static_view(value, address(at, ""));
    }
    const auto [kind, index] = module_.column(value);
    if (kind == Kind::Spill || type.is_scalar() || !type.is_static())
      return define(value, load(entry(value, kind, index)));
    return define_static_view(value,
                              std::format("{} + u64(s) * {}", word(kind, index), type.bytes()));
  }

  /// Stores what the next trip of a loop starts from, and whether there is one.
  void pass_on(const Step& step, const std::string& trip, const std::string& go_on,
               const ir::Values& sources) {
    const ir::Values& args = step.op->body().args;
    std::vector<std::string> texts = use(sources);
    texts[0] = trip;
    const std::string selector =
        std::format("{} && {} < {} ? 0 : 1", go_on, trip, use(step.op->operands[0]));
    barrier();  // every thread has read the old values by now
    for (size_t i = 0; i < args.size(); ++i) {
      once(entry(args[i], Kind::Spill, module_.column(args[i]).index) + " = " + texts[i]);
    }
    once(entry(step.selector, Kind::Spill, module_.column(step.selector).index) + " = " + selector);
  }

  void emit_step(const Step& step) {
    if (step.op) annotate(*step.op);
    switch (step.part) {
      case Step::Part::Enter:
        return pass_on(step, "0", "true", step.op->operands);
      case Step::Part::Advance: {
        const ir::Region& body = step.op->body();
        const std::string next_trip = use(body.args[0]) + " + 1";
        return pass_on(step, next_trip, use(body.yields[0]), body.yields);
      }
      case Step::Part::Leave:
        for (size_t i = 0; i < step.op->results.size(); ++i)
          define(step.op->results[i], use(step.op->body().args[i + 1]));
        return keep(step.op->results);
      case Step::Part::Whole:
        emit(*step.op);
        return keep(step.op->results);
      case Step::Part::Reserve:
        place(*step.op);
        return keep(step.op->results);
      case Step::Part::Fill:
        return compute(*step.op);
      case Step::Part::Merge:
        emit_switch(*step.op, false);
        return keep(step.op->results);
      case Step::Part::Output: {
        const Value& output = plan_.program->body.yields[step.output];
        const std::string source = use(output);
        return once(std::format("at<{}>({})[row] = {}", c_type(output.type()),
                                word(Kind::Output, step.output), source));
      }
    }
  }

  using Emitter::emit;
  void emit(const Op& op) override {
    if (op.code != Opcode::Const) annotate(op);
    const size_t timer = std::ranges::find(plan_.timed, &op) - plan_.timed.begin();
    if (timer < plan_.timed.size()) lap(0);
    if (op.code == Opcode::Check) {
      fail_if('!' + use(op.operands[0]), module_.status(op));
    } else if (op.code == Opcode::Extern) {
      const int index = std::ranges::find(plan_.externs, &op) - plan_.externs.begin();
      const std::string decoded = std::format("at<Decoded>({})[s]", word(Kind::Extern, index));
      const std::string view = define(op.result(), decoded + ".window");
      for (size_t i = 1; i < op.results.size(); ++i)
        define(op.results[i], std::format("{}.frame[{}]", decoded, i - 1));
      fail_if(op.number == ir::kMayBeEmpty ? decoded + ".frame[0] < 0" : view + ".data == 0",
              module_.status(op));
    } else if (op.code == Opcode::Callback) {
      call_back(op);
    } else if (op.kind() == ir::OpClass::Stage) {
      if (op.result().is_tensor()) place(op);
      compute(op);
    } else {
      Emitter::emit(op);
      // The next stage may reuse the slot that this read from.
      if (op.code == Opcode::Load) barrier();
    }
    if (timer < plan_.timed.size()) lap(timer + 1);
  }

  void lap(size_t entry) { line("lap(at<HostClock>({}), {});", word(Kind::Clock), entry); }

  void call_back(const Op& op) {
    const Value& result = op.result();
    const auto index = std::ranges::find(plan_.callbacks, &op) - plan_.callbacks.begin();
    std::string call = std::format("ask({}, s, {}", word(Kind::Mailbox), index);
    for (const Value& operand : op.operands) call += ", " + use(operand);
    call += ')';
    const std::string answer = temporary();
    line("const u64 {} = {};", answer, in_block() ? "once([&] { return " + call + "; })" : call);
    fail_if(answer + " == 0", module_.status(op));
    define(result, result.is_tensor()
                       ? std::format("*at<View>({})", answer)
                       : std::format("*at<{}>(at<View>({})->data)", c_type(result.type()), answer));
  }

  std::vector<std::string> result_extents(const Op& op) {
    std::vector<std::string> extents;
    for (int axis = 0; axis < op.result().type().rank(); ++axis) {
      const int32_t fixed = op.result().type().shape[axis];
      if (fixed != kDynamic) {
        extents.push_back(std::to_string(fixed));
      } else if (op.code == Opcode::Generate) {
        extents.push_back(
            use(op.operands[axis - (op.number != ir::kUnstacked && axis > op.number)]));
      } else {
        extents.push_back(op.code == Opcode::Scan ? extent(op.operands[0], axis)
                                                  : extent(op.operands[1 + 3 * axis], 0));
      }
    }
    return extents;
  }

  std::string address(const Placement& at, const std::string& bytes) {
    if (at.output && at.on_demand)
      return std::format("take(at<Heap>({}), 0, {})", word(Kind::OutputHeap, *at.output), bytes);
    if (at.output) return std::format("{} + row * {}", word(Kind::Output, *at.output), bytes);
    const Pool& pool = plan_.memory.pools[at.pool];
    const std::string slot =
        cuda() ? std::format("(i64(s) * {} + {})", pool.slots, at.slot) : std::to_string(at.slot);
    std::string avoid;
    for (const Value& tensor : at.avoid) avoid += ", " + use(tensor);
    const std::string base = word(Kind::Pool, at.pool);
    if (at.on_demand) {
      return std::format("reserve(at<Slot>({}) + {}, at<Heap>({}), {}{})", base, slot,
                         word(Kind::ScratchHeap), bytes, avoid);
    }
    const std::string start = std::format("{} + {} * i64({})", base, slot, *pool.bytes);
    return avoid.empty() ? start : std::format("free_slot({}, {}{})", start, *pool.bytes, avoid);
  }

  /// Defines a stage's result: where it goes, and its extents.
  void place(const Op& op) {
    const Value& result = op.result();
    const Placement& at = plan_.memory.placements.at(result);
    const std::vector<std::string> extents = result_extents(op);
    std::string data = address(
        at, std::format("i64({}) * {}", info(result.dtype()).size, join_formatted(extents, " * ")));
    if (at.on_demand && in_block()) data = std::format("once([&] {{ return {}; }})", data);
    const std::string view =
        define(result, std::format("{{{}, {{{}}}}}", data, join_formatted(extents, ", ")));
    if (at.on_demand) fail_if(view + ".data == 0", "kOutOfMemory");
    if (at.on_demand && at.output) put(result, Kind::Output, *at.output);
  }

  void compute(const Op& op) {
    const Value& result = op.result();
    if (op.code == Opcode::Scan) {
      const int rank = result.type().rank();
      const std::string source = data(op.operands[0]);
      return line("scan_rows({}, {}, {}, {});", source, data(result), elements(result, 0, rank),
                  extent(result, rank - 1));
    }
    if (op.code == Opcode::Resample) {
      const std::vector<std::string> in = use(op.operands);
      return line("resample<{}, {}>({}, {{{}, {}, {}}}, {{{}, {}, {}}}, {});",
                  c_type({result.dtype()}), result.type().shape[2], in[0], in[1], in[2], in[3],
                  in[4], in[5], in[6], use(result));
    }
    const StageFunction function = stage_function(op);
    std::vector<std::string> arguments = use(function.arguments);
    arguments.emplace_back("key");
    if (result.is_tensor()) arguments.push_back(use(result));
    if (node_.mapping != Mapping::Thread)
      arguments.push_back(
          std::format("tile * {} + threadIdx.x, {}", node_.threads, node_.tiles * node_.threads));
    if (!cuda() && plan_.spans_batch(op)) {
      return line("share({}, {}, [&](i32 begin, i32 end) {{ {}({}, begin, end); }});",
                  word(Kind::Share), use(op.operands[0]), function.name,
                  join_formatted(arguments, ", "));
    }
    const std::string call = std::format("{}({})", function.name, join_formatted(arguments, ", "));
    if (!result.is_tensor()) {
      define(result, call);
      return;
    }
    line("{};", call);
    if (op.code == Opcode::Generate) barrier();
  }

  StageFunction stage_function(const Op& op) {
    if (node_.mapping != Mapping::Thread) return BlockStageEmitter(unit_, op, node_).function();
    if (cuda() || op.operands.empty()) return StageEmitter(unit_, op).function();
    const auto placement = plan_.memory.placements.find(op.result());
    return LaneStageEmitter(unit_, op,
                            placement != plan_.memory.placements.end() && placement->second.output)
        .function();
  }

  Module& module_;
  const Plan& plan_;
  const Node& node_;
};

}  // namespace

std::string emit_sample_function(Unit& unit, const Node& node) {
  return KernelEmitter(unit, node).function();
}

}  // namespace ab::codegen
