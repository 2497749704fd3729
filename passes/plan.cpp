#include "passes/plan.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "ir/formatting.h"
#include "ir/text.h"

namespace ab {
namespace {

using ir::Op;

class PlanPrinter {
 public:
  explicit PlanPrinter(const Plan& plan) : plan_(plan), numbers_(ir::number_values(*plan.program)) {
    for (const Op* call : plan.externs) {
      line("host: {} = {}{}", typed(call->result()), call->text,
           call->results.size() > 1 ? ", only the window that is read" : "");
    }
    for (const Op* call : plan.callbacks) {
      line("host callback: {} = {} ({}){}", typed(call->result()), call->text, call->loc,
           plan.target == Target::Cuda ? "; each time that it is reached costs a synchronisation "
                                         "and another run of the batch"
                                       : "");
    }
    for (const auto [i, pool] : std::views::enumerate(plan.memory.pools)) {
      line("pool {}: {} x {} a sample", i, pool.slots,
           pool.bytes ? std::format("{} bytes", *pool.bytes) : "as many bytes as needed");
    }
    for (size_t i = 0; i < plan.nodes.size(); ++i) node(i, plan.nodes[i]);
  }

  std::string text;

 private:
  template <class... Args>
  void line(std::format_string<Args...> format, Args&&... args) {
    text += std::format(format, std::forward<Args>(args)...) + '\n';
  }

  std::string typed(const ir::Value& value) const {
    return std::format("%{}: {}", numbers_.at(value), to_string(value.type()));
  }

  void node(size_t index, const Node& node) {
    std::string what = node.mapping == Mapping::Lanes    ? "kernel, a SIMD lane a sample"
                       : node.mapping == Mapping::Thread ? "kernel, a thread a sample"
                       : node.mapping == Mapping::Block
                           ? "kernel, a block a sample"
                           : std::format("kernel, {} tiles a sample", node.tiles);
    if (node.repeats != 0) {
      what = std::format(
          "keep the samples that go on in list {}, and {} graph {} while there are any ({})",
          node.first_list, node.starts_loop() ? "run" : "repeat", node.repeats, node.split->loc);
    } else if (node.split) {
      what = std::format("split into lists {} to {} ({})", node.first_list,
                         node.first_list + node.split->regions.size() - 1, node.split->loc);
    }
    if (plan_.target == Target::Cuda)
      what += std::format("; list {}, stream {}", node.list, node.stream);
    if (node.graph != 0) what += std::format(" of graph {}", node.graph);
    if (!node.waits.empty()) what += std::format(", waits for {}", join_formatted(node.waits, " "));
    line("node {}: {}", index, what);
    for (const Step& step : node.steps) {
      if (step.part == Step::Part::Merge) line("  merge ({})", step.op->loc);
      if (step.part == Step::Part::Reserve) line("  reserve {}", typed(step.op->result()));
      if (step.part == Step::Part::Whole || step.part == Step::Part::Fill) op(*step.op, "  ");
    }
    if (node.filters) line("  then keep the samples that are left in list {}", plan_.kept);
  }

  /// Lists stages and the control flow around them; scalar arithmetic is left out.
  void op(const Op& op, const std::string& indent) {
    if (op.kind() == ir::OpClass::Stage) {
      line("{}{} = {}{} ({})", indent, typed(op.result()), info(op.code).name, place(op.result()),
           op.loc);
    } else if (ir::contains(op,
                            [](const Op& inner) { return inner.kind() == ir::OpClass::Stage; })) {
      line("{}{} inside the kernel ({})", indent, info(op.code).name, op.loc);
      for (size_t i = 0; i < op.regions.size(); ++i) {
        if (op.code == ir::Opcode::Switch) line("{}  arm {}", indent, i);
        for (const Op& inner : op.regions[i].ops) this->op(inner, indent + "    ");
      }
    }
  }

  std::string place(const ir::Value& value) const {
    if (!value.is_tensor()) return "";
    const Placement& at = plan_.memory.placements.at(value);
    if (at.output) return std::format(" -> output '{}'", plan_.program->outputs[*at.output].name);
    return std::format(" -> pool {}, {}", at.pool,
                       at.avoid.empty() ? std::format("slot {}", at.slot) : "a free slot");
  }

  const Plan& plan_;
  ir::ValueMap<int> numbers_;
};

}  // namespace

bool Plan::can_drop() const {
  return std::ranges::any_of(failures, [](const Op* op) {
    return op->code == ir::Opcode::Check && op->number == ir::kDrop;
  });
}

void Plan::use_one_stream() {
  streams = 1;
  for (Node& node : nodes) {
    node.stream = 0;
    node.waits.clear();
  }
}

size_t Plan::field_of(const Op& call) const {
  const ir::Values& fields = program->body.args;
  return std::ranges::find(fields, call.operands[0]) - fields.begin();
}

std::string to_string(const Plan& plan) { return PlanPrinter(plan).text; }

}  // namespace ab
