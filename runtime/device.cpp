#include "runtime/device.h"

#include <tbb/info.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <filesystem>
#include <format>

#include "backend_cpu/executor.h"
#include "backend_cuda/executor.h"
#include "ir/interpreter.h"
#include "ir/meter.h"
#include "passes/lower.h"
#include "runtime/arm_counts.h"
#include "runtime/collate.h"
#include "runtime/decode/decoder.h"
#include "runtime/decode/options.h"
#include "runtime/ranks.h"

namespace ab {
namespace {

#ifdef ANABRANCH_WITH_CUDA
int gpu_count(bool /*required*/) { return cuda::device_count(); }
#else
int gpu_count(bool required) {
  if (!required && !std::filesystem::exists("/dev/nvidiactl")) return 0;
  throw Error(
      "this build of Anabranch has no CUDA backend\n"
      "  help: build it with the CUDA Toolkit, or choose the device 'cpu'");
}
#endif

std::unique_ptr<Executor> compile_stage(ir::Program program, const Options& options) {
  const int threads = host_threads(options);
  const Device device = Device::find(options.device);
  check_decode_options(options.decode, device.kind == Device::Kind::Cuda);
  Host host{decode::decoders(), options.callbacks, options.on_draw, options.decode, options.meter};
  if (device.kind == Device::Kind::Reference)
    return ir::make_interpreter(std::move(program), std::move(host));
#ifdef ANABRANCH_WITH_CUDA
  if (device.kind == Device::Kind::Cuda) {
    Plan plan = lower(std::move(program), Target::Cuda, options.branches);
    if (options.one_stream || Meter::profiles(options.meter.get())) plan.use_one_stream();
    return cuda::make_executor(std::move(plan), std::move(host), device.index, threads);
  }
#endif
  return cpu::make_executor(lower(std::move(program), Target::Cpu), std::move(host), threads);
}

}  // namespace

Device Device::find(const std::string& name, std::optional<int> local_rank) {
  std::string lower = name;
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  if (lower == "reference") return {Kind::Reference};
  if (lower == "cpu") return {Kind::Cpu};
  if (lower == "auto" && gpu_count(false) == 0) return {Kind::Cpu};
  int index = -1;
  if (lower == "auto" || lower == "cuda")
    index = local_rank.value_or(get_local_rank()) % std::max(gpu_count(true), 1);
  if (lower.starts_with("cuda:")) {
    const char* end = lower.data() + lower.size();
    if (std::from_chars(lower.data() + 5, end, index).ptr != end) index = -1;
  }
  if (index < 0)
    throw Error(
        std::format("there is no device '{}'; choose auto, cuda, cuda:N, cpu or reference", name));
  if (const int count = gpu_count(true); index >= count) {
    throw Error(std::format("device '{}' is not available: CUDA finds {} GPU{}", name, count,
                            count == 1 ? "" : "s"));
  }
  return {Kind::Cuda, index};
}

std::string Device::name() const {
  return kind == Kind::Cuda  ? std::format("cuda:{}", index)
         : kind == Kind::Cpu ? "cpu"
                             : "reference";
}

int host_threads(const Options& options) {
  if (options.threads < 0) throw Error("the number of threads cannot be negative");
  return options.threads > 0 ? std::min(options.threads, tbb::info::default_concurrency())
                             : get_default_thread_count();
}

std::unique_ptr<Executor> compile(ir::Program program, const Options& options) {
  if (program.collate) {
    return compile_with_collate(
        std::move(program), [&](ir::Program part) { return compile(std::move(part), options); });
  }
  if (!Meter::profiles(options.meter.get())) return compile_stage(std::move(program), options);
  return compile_with_arm_counts(std::move(program), options.meter, [&](ir::Program counting) {
    return compile_stage(std::move(counting), options);
  });
}

}  // namespace ab
