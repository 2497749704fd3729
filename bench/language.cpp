// The `records` workload, and how compile time grows with a chain of branches.

#include <CLI/CLI.hpp>
#include <cmath>
#include <format>
#include <numeric>
#include <print>
#include <random>

#include "bench/workload.h"
#include "ir/files.h"
#include "ops/ops.h"

namespace {

using namespace ab;
using namespace ab::bench;

constexpr int kFloats = 13, kIntegers = 26;

/// Missing floats are NaN and missing ids negative. Three rows in ten are dropped.
NamedValues records(const Values& fields) {
  NamedValues outputs;
  if_(coin(0.3), [] { drop(); });
  for (int i = 0; i < kFloats; ++i) {
    const Value x = where(fields[i] != fields[i], 0, fields[i]);
    outputs.emplace_back(std::format("f{}", i),
                         if_(x > 2, [&] { return log(1 + x); }, [&] { return x; }).value());
  }
  for (int i = 0; i < kIntegers; ++i) {
    const Value mixed = maximum(fields[kFloats + i], 0) * -1640531535;
    outputs.emplace_back(std::format("c{}", i), (mixed ^ (mixed >> 15)) & 0xFFFFF);
  }
  return outputs;
}

void time_records(const Options& options, size_t rows) {
  std::mt19937 random(1);
  std::vector<ir::Field> fields;
  Inputs inputs{.ids = std::vector<int64_t>(rows)};
  std::iota(inputs.ids.begin(), inputs.ids.end(), 0);
  const auto add = [&](DType dtype, auto make) {
    std::vector<decltype(make())> values(rows);
    std::generate(values.begin(), values.end(), make);
    fields.push_back({std::to_string(fields.size()), {dtype}});
    inputs.fields[fields.back().name] = Column::of({dtype}, std::move(values));
  };
  for (int i = 0; i < kFloats; ++i)
    add(DType::F32, [&] { return random() % 5 ? static_cast<float>(random() % 9) : NAN; });
  for (int i = 0; i < kIntegers; ++i)
    add(DType::I32, [&] { return static_cast<int32_t>(random() >> 1) - (1 << 27); });
  const std::unique_ptr<Executor> executor = compile(trace(fields, records), options);
  for (auto& entry : inputs.fields) entry.second = executor->to_device(entry.second, rows);
  std::vector<double> times(11);
  for (double& time : times) time = seconds_taken([&] { executor->run(inputs); });
  std::ranges::sort(times);
  std::println("records: {} rows in {:.2f} ms (fastest {:.2f})", rows,
               times[times.size() / 2] * 1e3, times[0] * 1e3);
}

/// No two arms are alike, so that none can share its code.
double time_chain(const Options& options, int branches) {
  const TemporaryDirectory cold;
  setenv("ANABRANCH_CACHE_DIR", cold.path().c_str(), 1);
  const auto chain = [&](const Values& fields) {
    Variable image("image", fields[0]);
    for (int i = 0; i < branches; ++i) {
      if_(coin(), [&] {
        const Value x = image.value();
        image.set(i % 3 == 0   ? rotate(x, i + 1)
                  : i % 3 == 1 ? adjust_sharpness(x, 1 + i * 0.01)
                               : equalize(x) + i % 256);
      });
    }
    return NamedValues{{"image", image.value()}};
  };
  return seconds_taken([&] {
    compile(trace({{"image", {DType::U8, {224, 224, 3}, Layout::HWC}}}, chain), options);
  });
}

int measure(int argc, char** argv) {
  Options options;
  size_t rows = 1'000'000;
  bool chains = false;
  CLI::App app("Times a batch of scalar records, or compiling chains of branches.");
  app.add_option("--device", options.device)->capture_default_str();
  app.add_option("--threads", options.threads, "Default: all cores");
  app.add_option("--rows", rows)->capture_default_str();
  app.add_flag("--chains", chains, "Compile 10 and 100 chained branches with a cold cache instead");
  CLI11_PARSE(app, argc, argv);
  if (!chains) return time_records(options, rows), 0;
  time_chain(options, 1);  // loads the compiler
  const double ten = time_chain(options, 10), hundred = time_chain(options, 100);
  std::println("compile: 10 branches in {:.2f} s, 100 in {:.2f} s, {:.1f} times as long", ten,
               hundred, hundred / ten);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  int status = 1;
  attempt([&] { status = measure(argc, argv); });
  return status;
}
