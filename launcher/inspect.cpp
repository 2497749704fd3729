#include <format>
#include <print>

#include "codegen/source.h"
#include "ir/text.h"
#include "launcher/commands.h"
#include "launcher/plan_graph.h"
#include "passes/lower.h"

namespace ab::launcher {

void check(const Job& job) {
  for (const Target target : {Target::Cpu, Target::Cuda}) lower(job.program, target);
  std::println("the spec is valid");
  for (const ir::Parameter& parameter : job.program.parameters)
    std::println("  parameter {}: {}", parameter.name, info(parameter.dtype).name);
  for (const ir::Field& output : ir::result_fields(job.program))
    std::println("  {}: {}", output.name, describe(output.type));
}

void explain(const Job& job, const ExplainOptions& options) {
  if (options.part == Explain::Graph) {
    return std::print(
        "{}", plan_graph(job.program, options.target, options.branches, job.spec.root().loc()));
  }
  const bool all = options.part == Explain::All;
  const auto heading = [&](std::string_view text) {
    if (all || options.part == Explain::Passes) std::println("== {}", text);
  };
  std::string last;
  PassObserver show;
  if (all || options.part == Explain::Passes) {
    show = [&](std::string_view pass, const ir::Program& program, double seconds) {
      heading(std::format("after {} ({:.1f} ms)", pass, seconds * 1e3));
      const std::string text = to_string(program);
      std::println("{}", text == last ? "unchanged\n" : text);
      last = text;
    };
    heading("traced");
    std::println("{}", last = to_string(job.program));
  }
  const Plan plan = lower(job.program, options.target, options.branches, show);
  if (all || options.part == Explain::Plan) {
    heading(options.target == Target::Cuda ? "plan for cuda" : "plan for cpu");
    const char* collate = job.program.collate ? "then the collate stage, on the whole batch\n" : "";
    std::print("{}{}{}", to_string(plan), collate, all ? "\n" : "");
  }
  if (options.part == Explain::Source) {
    std::print("{}", codegen::translation_unit(
                         options.target, codegen::emit(plan, codegen::Style::Annotated).kernels));
  } else if (all) {
    heading("emitted source, without its prelude");
    std::print("{}",
               codegen::distinct_text(codegen::emit(plan, codegen::Style::Annotated).kernels));
  }
}

}  // namespace ab::launcher
