#include "codegen/source.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <format>
#include <set>

#include "codegen/kernel_emitter.h"
#include "codegen/record_emitter.h"

namespace ab::text {
extern const char *const arithmetic,
    *const abi, *const memory, *const block, *const warp, *const lanes, *const lane_memory,
                                                                            *const resample;
}  // namespace ab::text

namespace ab::codegen {

namespace {

using Kind = Binding::Kind;

/// The parameters and body of the entry point, which hands samples out.
std::string entry_point(Unit& unit, const Node& node) {
  if (node.mapping == Mapping::Lanes) {
    return "(const u64* table, i32 begin, i32 end) {\n"
           "  for (i32 s = begin; s < end; s += kLanes) run_samples(table, s, min(kLanes, end - "
           "s));\n"
           "}\n";
  }
  if (!unit.is_cuda()) {
    return "(const u64* table, i32 begin, i32 end) {\n"
           "  for (i32 s = begin; s < end; ++s) run_sample(table, s, s, 0);\n"
           "}\n";
  }
  const bool all = node.list == 0;
  const std::string count = all ? unit.word(Kind::Size)
                                : std::format("load<{}>(at<i32>({}))", has_read_only_inputs(node),
                                              unit.word(Kind::Count, node.list));
  const std::string sample =
      all ? "position"
          : std::format("load<{}>(at<i32>({}) + position)", has_read_only_inputs(node),
                        unit.word(Kind::List, node.list));
  const bool by_thread = node.mapping == Mapping::Thread;
  return std::format(
      "(const u64* __restrict table) {{\n"
      "  const i32 count = {};\n"
      "  for (i32 position = {}; position < count; position += {}) {{\n"
      "    const i32 s = {};\n"
      "    run_sample(table, s, {}, blockIdx.x);\n"
      "  }}\n"
      "}}\n",
      count, by_thread ? "blockIdx.y * blockDim.x + threadIdx.x" : "blockIdx.y",
      by_thread ? "gridDim.y * blockDim.x" : "gridDim.y", sample,
      !all && node.list == unit.module.plan.kept ? "position" : "s");
}

/// Without a `name`, the kernel gets one from its text.
Kernel emit_kernel(Module& module, const Node& node, std::string name) {
  Unit unit(module);
  const std::string work = node.mapping == Mapping::Lanes ? emit_record_function(unit, node)
                                                          : emit_sample_function(unit, node);
  // Left to choose the number of resident blocks, ptxas spills a few registers to fit one more.
  const std::string qualifiers =
      unit.is_cuda()
          ? std::format("__global__ __launch_bounds__({0}, count_resident_blocks({1}, {0})) ",
                        node.threads, node.resident_threads)
          : "";
  const std::string shared =
      unit.shared_words == 0
          ? ""
          : std::format("__shared__ i32 shared_words[{}];\n\n", unit.shared_words);
  const std::string head =
      std::format("{}{}{}\nextern \"C\" {}void ", shared, unit.functions, work, qualifiers);
  const std::string tail = entry_point(unit, node), identity = head + tail;
  constexpr std::array<std::string_view, 4> kNames{"thread", "block", "tiles", "lanes"};
  if (name.empty()) {
    name = std::format("{}_{:016x}", kNames[static_cast<size_t>(node.mapping)],
                       XXH3_64bits(identity.data(), identity.size()));
  }
  return {name, std::format("\nnamespace ab::math::in_{0} {{\n\n{1}{0}{2}\n}}\n", name, head, tail),
          unit.table};
}

}  // namespace

Source emit(const Plan& plan, Style style) {
  // Annotated kernels take the names of the plain ones, which are what a profiler shows.
  Source source =
      style == Style::Plain ? Source{std::vector<Kernel>(plan.nodes.size()), {}} : emit(plan);
  Module module(plan, style);
  // Backwards, so that a kernel knows which of its values later nodes read.
  for (size_t i = plan.nodes.size(); i-- > 0;) {
    const Node& node = plan.nodes[i];
    Kernel& kernel = source.kernels[i];
    kernel = node.split ? Kernel{"", "", {module.column(node.selector)}}
                        : emit_kernel(module, node, kernel.name);
  }
  source.spills = module.spills;
  return source;
}

std::string distinct_text(std::span<const Kernel> kernels) {
  std::string all;
  std::set<std::string_view> names;
  for (const Kernel& kernel : kernels) {
    if (names.insert(kernel.name).second) all += kernel.text;
  }
  return all;
}

std::string translation_unit(Target target, std::span<const Kernel> kernels) {
  std::string unit = std::string(text::arithmetic) + text::abi + text::memory;
  unit += target == Target::Cuda ? std::string(text::block) + text::warp
                                 : std::string(text::lanes) + text::lane_memory + text::resample;
  return unit + distinct_text(kernels);
}

}  // namespace ab::codegen
