#include <CLI/CLI.hpp>
#include <algorithm>
#include <format>
#include <print>

#include "bench/workload.h"

namespace {

using namespace ab;
using namespace ab::bench;

std::string report(Workload& workload, size_t batch_size, double seconds) {
  constexpr int kRounds = 7;
  const size_t batches =
      std::max(1.0, 2 * seconds / kRounds / seconds_taken([&] { workload.run(2); }));
  std::vector<double> each(kRounds);
  for (double& time : each)
    time = seconds_taken([&] { workload.run(batches); }) / (batches * batch_size);
  std::ranges::sort(each);
  const double median = each[kRounds / 2];
  return std::format("{:.2f} us a sample ({:.2f} to {:.2f}), {:.0f} a second; compiled in {:.2f} s",
                     median * 1e6, each.front() * 1e6, each.back() * 1e6, 1 / median,
                     workload.compile_seconds());
}

int measure(int argc, char** argv) {
  std::vector<std::string> specs, forms{"decoded", "jpeg"};
  std::string data;
  Options options;
  size_t batch_size = 256;
  double seconds = 2;
  CLI::App app("Measures specs on a folder of images, which is loaded beforehand.");
  app.add_option("specs", specs)->required();
  app.add_option("--data", data, "The folder")->required();
  app.add_option("--device", options.device)->capture_default_str();
  app.add_option("--branches", options.branches)
      ->transform(CLI::CheckedTransformer(std::map<std::string, Branches>{
          {"auto", Branches::Auto}, {"split", Branches::Split}, {"inline", Branches::Inline}}));
  app.add_option("--threads", options.threads, "Default: all cores");
  app.add_option("--batch-size", batch_size)->check(CLI::PositiveNumber)->capture_default_str();
  app.add_option("--seconds", seconds, "For each line")->capture_default_str();
  app.add_option("--from", forms, "Default: both")->check(CLI::IsMember({"decoded", "jpeg"}));
  CLI11_PARSE(app, argc, argv);
  for (const std::filesystem::path spec : specs) {
    for (const std::string& form : forms) {
      Workload workload(spec, data, form == "jpeg" ? Form::Jpeg : Form::Decoded, options,
                        batch_size);
      workload.run(4);
      std::println("{} from {} on {}: {}", spec.stem().string(), form,
                   Device::find(options.device).name(), report(workload, batch_size, seconds));
      std::fflush(stdout);
    }
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  int status = 1;
  attempt([&] { status = measure(argc, argv); });
  return status;
}
