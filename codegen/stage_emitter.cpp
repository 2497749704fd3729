#include "codegen/stage_emitter.h"

#include <format>

#include "ir/formatting.h"

namespace ab::codegen {

using ir::Opcode;
using ir::Value;

StageFunction StageEmitter::function() {
  const Value& result = stage_.result();
  StageFunction made;
  std::vector<std::string> parameters;
  for (const Value& value : ir::captures(stage_)) {
    if (constants_.contains(value)) continue;
    made.arguments.push_back(value);
    parameters.push_back(std::format("{} {}", c_type(value.type()), name(value)));
  }
  parameters.emplace_back("u64 key");
  if (result.is_tensor()) parameters.push_back("View " + name(result));
  if (!share_parameters().empty()) parameters.push_back(share_parameters());
  open(std::format("({})", join_formatted(parameters, ", ")));

  if (is_reduction(stage_.code)) begin_reduction();
  if (stage_.code == Opcode::Histogram) begin_counts();
  sweep();
  finish();
  close();
  const std::string head =
      std::format("{} {}", unit_.is_cuda() ? "AB_FN" : "static __attribute__((noinline))",
                  result.is_tensor() ? "void" : c_type(result.type()));
  made.name =
      unit_.add_function(head, stem(result.name(), std::string(info(stage_.code).name)), text_);
  return made;
}

void StageEmitter::sweep() {
  int blocks = open_domain();
  emit(stage_.body());
  take_yields();
  while (blocks-- > 0) close();
}

void StageEmitter::take_yields() {
  stage_.code == Opcode::Generate    ? store()
  : stage_.code == Opcode::Histogram ? count()
                                     : accumulate();
}

int StageEmitter::open_domain() {
  const std::vector<std::string> extents = use(stage_.operands);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    open(std::format("for (i32 {0} = 0; {0} < {1}; ++{0})", name(stage_.body().args[axis]),
                     extents[axis]));
  }
  return static_cast<int>(extents.size());
}

std::string StageEmitter::result_offset(std::vector<std::string> indices, size_t channel) {
  if (stage_.number != ir::kUnstacked)
    indices.insert(indices.begin() + stage_.number, std::to_string(channel));
  return offset(stage_.result(), indices);
}

void StageEmitter::store() {
  const ir::Region& body = stage_.body();
  for (size_t c = 0; c < body.yields.size(); ++c) {
    line("{}[{}] = {};", data(stage_.result()), result_offset(use(body.args), c),
         use(body.yields[c]));
  }
}

std::string_view StageEmitter::combiner() const {
  return stage_.code == Opcode::ReduceSum   ? "add"
         : stage_.code == Opcode::ReduceMin ? "min"
                                            : "max";
}

std::string StageEmitter::identity() const {
  const DType dtype = stage_.result().dtype();
  if (stage_.code == Opcode::ReduceSum) return literal(dtype, 0);
  return literal(dtype, stage_.code == Opcode::ReduceMin ? info(dtype).max : info(dtype).min);
}

void StageEmitter::begin_reduction() {
  line("{} total = {};", c_type(stage_.result().type()), identity());
}

void StageEmitter::accumulate() {
  for (const Value& term : stage_.body().yields) {
    line("total = {}(total, {}({}));", combiner(), c_type(stage_.result().type()), use(term));
  }
}

void StageEmitter::begin_counts() {
  line("i32* counts = {};", data(stage_.result()));
  line("__builtin_memset(counts, 0, {});", stage_.result().type().bytes());
}

void StageEmitter::count() {
  const ir::Values& bins = stage_.body().yields;
  for (size_t c = 0; c < bins.size(); ++c)
    line("++counts[{} + {}];", c * stage_.number, use(bins[c]));
}

void StageEmitter::finish() {
  if (is_reduction(stage_.code)) line("return total;");
}

}  // namespace ab::codegen
