#include <algorithm>
#include <format>
#include <numeric>
#include <print>

#include "backend_cpu/host_compiler.h"
#include "backend_cuda/installation.h"
#include "codegen/cache.h"
#include "ir/formatting.h"
#include "launcher/commands.h"
#include "ops/ops.h"
#include "runtime/decode/mcu_hook.h"
#include "runtime/device.h"

namespace ab::launcher {
namespace {

/// Prints a line for each part of the set-up.
class Checkup {
 public:
  /// `look` describes the part, or throws an Error that has the fix. Gives whether it is in order.
  bool examine(std::string_view part, bool needed, const std::function<std::string()>& look) {
    try {
      print("ok", part, look());
      return true;
    } catch (const Error& error) {
      print(needed ? "FAILED" : "missing", part, error.what());
      if (needed) faults.push_back(part);
      return false;
    }
  }

  std::vector<std::string_view> faults;

 private:
  static void print(std::string_view verdict, std::string_view part, std::string_view text) {
    std::string line = std::format("{:9}{:15}", verdict, part);
    const std::string margin(line.size(), ' ');
    for (const char c : text) line += c == '\n' ? c + margin : std::string(1, c);
    std::println("{}", line);
    std::fflush(stdout);
  }
};

/// Compiles and runs a draw, a branch and a reduction, and compares them with the interpreter's.
std::string try_device(const std::string& device) {
  constexpr size_t kSamples = 64;
  const Spec spec(Json::parse(R"json({
    "version": 1,
    "steps": [{"set": "x", "to": "randint(0, 100, size=[16, 16])"},
              {"if": "coin()", "then": [{"set": "x", "to": "x - amax(x)"}]}],
    "outputs": {"total": "astype(sum(x), 'int64')"}})json",
                              "the test pipeline"));
  const auto totals = [&](const std::string& name) {
    const std::unique_ptr<Executor> executor =
        compile(spec.trace({}, builtin_ops()), {.device = name, .branches = Branches::Split});
    Inputs inputs{.ids = std::vector<int64_t>(kSamples)};
    std::iota(inputs.ids.begin(), inputs.ids.end(), 0);
    const Outputs outputs = executor->run(inputs);
    const Column column = executor->to_host(outputs.columns.at("total"), outputs.size());
    const auto* first = static_cast<const int64_t*>(column.data);
    return std::vector(first, first + outputs.size());
  };
  if (totals(device) != totals("reference")) {
    throw Error(
        "a test pipeline gave wrong results\n  help: leave out any flags in CXX that change "
        "arithmetic, and delete the kernel cache");
  }
  return std::format("{} ran a test pipeline correctly", Device::find(device).name());
}

std::string describe_jpeg_crops() {
  const auto& status = decode::get_mcu_hook_status();
  if (status) return "accelerated, with libjpeg-turbo " + *status;
  throw Error(status.error() +
              ", so cropped JPEG files decode more slowly\n  help: build Anabranch against this "
              "machine's libjpeg-turbo and its jpegint.h (apt-get install libjpeg-dev)");
}

/// True also of a GPU that cannot be used, for which "auto" is an error.
bool expects_gpu() {
  try {
    return Device::find("auto").kind == Device::Kind::Cuda;
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

void doctor() {
  const bool gpu = expects_gpu();
  Checkup checkup;
  const bool cache = checkup.examine("kernel cache", true, codegen::describe_cache);
  if (checkup.examine("host compiler", !gpu, cpu::describe_compiler) && cache)
    checkup.examine("CPU backend", !gpu, [] { return try_device("cpu"); });
  checkup.examine("JPEG crops", false, describe_jpeg_crops);
#ifdef ANABRANCH_WITH_CUDA
  const bool driver = checkup.examine("driver", gpu, cuda::describe_driver);
  const bool nvrtc = checkup.examine("NVRTC", gpu, cuda::describe_nvrtc);
  checkup.examine("nvJPEG", false, cuda::describe_nvjpeg);
  if (driver && nvrtc && cache)
#endif
    checkup.examine("CUDA backend", gpu, [] { return try_device("cuda"); });
  if (!checkup.faults.empty())
    throw Error(std::format("these need a fix: {}", join_formatted(checkup.faults, ", ")));
  std::println("\nready: pipelines run on {} by default", Device::find("auto").name());
}

}  // namespace ab::launcher
