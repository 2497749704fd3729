#include "codegen/host_stage.h"

#include <ranges>

#include "ir/arithmetic.h"
#include "kernels/abi.h"

namespace ab::codegen {

static_assert(sizeof(View) == sizeof(math::View) &&
              offsetof(View, extents) == offsetof(math::View, extent));

HostStage::HostStage(const Plan& plan, HostServices& services, const Inputs& inputs)
    : plan_(plan),
      functions_(services.host),
      fields_(bind_fields(plan.program->inputs, inputs)),
      parameters_(bind_parameters(plan.program->parameters, inputs)),
      output_types_(plan.output_types.resolve(parameters_)),
      decoding_(plan, services, inputs, fields_, parameters_),
      callback_errors_(plan.callbacks.empty() ? 0 : inputs.size()) {}

std::optional<Answer> HostStage::call_back(const ir::Op& op, size_t row, const View* posted) {
  std::vector<View> args;
  args.reserve(op.operands.size());
  for (const auto& [index, operand] : std::views::enumerate(op.operands))
    args.push_back(operand.is_tensor() ? posted[index] : View{&posted[index]});
  SampleResult<Answer> answer = invoke_callback(functions_.callbacks, op, args);
  if (answer) return *std::move(answer);
  callback_errors_[row] = std::move(answer).error();
  return std::nullopt;
}

Outputs HostStage::outcome(std::span<const int32_t> statuses) const {
  Outputs outputs{std::vector<int32_t>(statuses.size())};
  std::vector<Failure>& found = outputs.failures;
  size_t kept = 0;
  for (size_t row = 0; row < statuses.size(); ++row) {
    // No branch on whether a sample is kept, which a filter makes unpredictable.
    outputs.rows[kept] = static_cast<int32_t>(row);
    kept += statuses[row] == 0;
    if (statuses[row] == (statuses[row] < 0) * math::kDropped) continue;  // kept or dropped
    if (statuses[row] == math::kOutOfMemory) throw std::bad_alloc();
    const ir::Op* op = plan_.failures.at(statuses[row] - 1);
    found.push_back({row, op->loc, op->text});
    if (op->code == ir::Opcode::Callback) found.back().cause = callback_errors_[row].value_or("");
    if (op->code == ir::Opcode::Extern) found.back().cause = decoding_.error(*op, row);
  }
  outputs.rows.resize(kept);
  outputs.decoded = decoding_.counts();
  return outputs;
}

}  // namespace ab::codegen
