#include "passes/lower.h"

#include <algorithm>
#include <chrono>

#include "ir/verify.h"
#include "passes/cost.h"
#include "passes/passes.h"

namespace ab {

Plan lower(ir::Program program, Target target, Branches branches, const PassObserver& observe) {
  using namespace passes;
  const auto run = [&](std::string_view name, const auto& pass, const auto&... options) {
    const auto start = std::chrono::steady_clock::now();
    program = pass(std::move(program), options...);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (!observe) return;
    ir::verify(program);
    observe(name, program, taken.count());
  };
  const auto tidy = [&] {
    run("simplify", simplify);
    run("remove_dead_code", remove_dead_code);
  };
  if (target == Target::Cpu) branches = Branches::Inline;

  ir::OutputTypes output_types(program);
  const bool is_whole_batch = program.is_whole_batch;
  // A large function that is called often stays one, except where lanes would part ways in it.
  const bool lanes = target == Target::Cpu && takes_records(program);
  const InlineCriterion criterion = [&](const ir::Function& function, int calls) {
    constexpr int64_t kSmall = 64;
    return lanes || calls == 1 || function.summary.ops <= kSmall;
  };

  run("inline_calls", inline_calls, criterion);
  run("cse", cse);
  tidy();
  run("merge_branches", merge_branches);
  tidy();
  run("unroll_channels", unroll_channels);
  run("expand_resample", expand_resample, target);
  tidy();
  run("fuse", fuse);
  tidy();
  if (branches != Branches::Split) {
    run("if_convert", if_convert, target);
    tidy();
    run("fuse", fuse);
    tidy();
  }
  std::optional<Windows> windows;
  run("push_down_crops", push_down_crops, &windows);
  if (windows) {
    run("fuse", fuse);
    tidy();
  }
  if (target == Target::Cuda) run("expand_scattered_filters", expand_scattered_filters);
  // No pass that rewrites ops may follow, since it would merge equal copies to different outputs.
  run("own_outputs", own_outputs);
  if (target == Target::Cuda) run("sink_pixel_stages", sink_pixel_stages);

  ir::verify(program);
  Plan plan{target, std::make_shared<const ir::Program>(std::move(program)),
            std::move(output_types), is_whole_batch};
  plan.windows = std::move(windows);
  plan.schedule = ScheduleParameters::read_environment();
  ir::walk(plan.program->body, [&](const ir::Op& op) {
    if (op.code == ir::Opcode::Extern) {
      if (plan.field_of(op) == plan.program->inputs.size()) {
        throw CompileError(op.loc,
                           "decoding runs on the host, so it takes a field of the source as it is");
      }
      plan.externs.push_back(&op);
    }
    if (op.code == ir::Opcode::Callback) plan.callbacks.push_back(&op);
    if (op.code == ir::Opcode::ConstTensor) plan.constants.push_back(&op);
    if (op.kind() == ir::OpClass::Failing) plan.failures.push_back(&op);
  });
  plan.memory = plan_memory(*plan.program, plan.output_types);
  partition(plan, lower_branches(*plan.program, branches));
  schedule_streams(plan);
  return plan;
}

}  // namespace ab
