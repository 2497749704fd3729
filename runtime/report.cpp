#include "runtime/report.h"

#include <unistd.h>

#include <algorithm>
#include <format>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <ranges>
#include <utility>

#include "ir/formatting.h"
#include "ir/meter.h"

namespace ab {
namespace {

using Tree = nlohmann::ordered_json;

/// A file's name need not be UTF-8.
std::string dump_tree(const Tree& tree, int indent = -1) {
  return tree.dump(indent, ' ', true, Tree::error_handler_t::replace);
}

/// "train.py:14, 15, lib.py:3"
std::string join_lines(const std::vector<Loc>& lines) {
  std::string text, file;
  for (const Loc& line : lines) {
    const std::string last_file = std::exchange(file, line.substr(0, line.rfind(':') + 1));
    const size_t skipped = file == last_file ? line.find_first_not_of(' ', file.size()) : 0;
    text += (text.empty() ? "" : ", ") + line.substr(std::min(skipped, line.size()));
  }
  return text;
}

double percent(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

std::string phase_table(const Stats& stats) {
  std::string text = std::format("\n{:<22}{:>11}\n", "phase", "ms a batch");
  const auto row = [&](Phase phase, std::string_view name, std::string_view note) {
    if (stats.seconds_in(phase) == 0) return;
    text += std::format("{:<22}{:>11.3f}{}\n", name, 1e3 * stats.per_batch(stats.seconds_in(phase)),
                        note);
  };
  const DecodeCounts& decoded = stats.decoded;
  row(Phase::Read, "reading", "");
  row(Phase::Run, "running", "");
  row(Phase::Decode, "  decoding",
      std::format("  over all threads; images: {} by the host, {} by nvJPEG, {} from the cache",
                  decoded.by_host, decoded.by_nvjpeg, decoded.from_cache));
  row(Phase::Compute, "  computing", "  over all threads");
  row(Phase::GpuWait, "  waiting for the GPU", "");
  row(Phase::Wait, "the consumer waiting", "");
  return text;
}

std::string kernel_table(const std::vector<KernelStats>& kernels) {
  constexpr double kLeastShare = 0.005;
  if (kernels.empty()) return "";
  double total = 0;
  size_t width = 8;
  for (const KernelStats& kernel : kernels) {
    total += kernel.seconds;
    width = std::max(width, kernel.name.size());
  }
  std::string text = std::format("\n{:<{}}{:>12}{:>7}{:>10}{:>10}  source\n", "kernel", width,
                                 "ms a batch", "share", "runs", "us a run");
  const auto times = [&](const KernelStats& kernel) {
    return std::format("{:<{}}{:>12.3f}{:>6.1f}%", kernel.name, width,
                       1e3 * kernel.seconds_per_batch, percent(kernel.seconds, total));
  };
  KernelStats rest{"the rest"};
  for (const KernelStats& kernel : kernels) {
    if (kernel.seconds < kLeastShare * total) {
      rest.seconds += kernel.seconds;
      rest.seconds_per_batch += kernel.seconds_per_batch;
    } else if (kernel.runs > 0) {
      text += std::format("{}{:>10}{:>10.1f}{}{}\n", times(kernel), kernel.runs,
                          1e6 * kernel.seconds / kernel.runs, kernel.lines.empty() ? "" : "  ",
                          join_lines(kernel.lines));
    }
  }
  return rest.seconds > 0 ? text + times(rest) + '\n' : text;
}

std::string branch_table(const std::vector<BranchStats>& branches) {
  std::string text = branches.empty() ? "" : "\narms taken by the samples that were kept\n";
  for (const BranchStats& branch : branches) {
    const uint64_t total = std::reduce(branch.samples.begin(), branch.samples.end());
    std::vector<std::string> arms;
    for (const uint64_t samples : branch.samples) {
      const std::string name = branch.kind != ir::kIf ? std::format("case {}", arms.size())
                               : arms.empty()         ? "then"
                                                      : "else";
      arms.push_back(std::format("{}: {} ({:.0f}%)", name, samples, percent(samples, total)));
    }
    text += std::format("{}\n  {}\n", branch.loc, join_formatted(arms, ", "));
  }
  return text;
}

std::map<int32_t, std::string> thread_names(const std::deque<Meter::Event>& events) {
  const std::map<uint32_t, std::string> roles{{static_cast<uint32_t>(Phase::Read), "reader"},
                                              {static_cast<uint32_t>(Phase::Run), "runner"},
                                              {static_cast<uint32_t>(Phase::Wait), "consumer"}};
  std::map<int32_t, std::string> names;
  for (const Meter::Event& event : events) {
    names.try_emplace(event.thread, event.thread == Meter::kGpu ? "GPU" : "worker");
    if (roles.contains(event.what)) names[event.thread] = roles.at(event.what);
  }
  return names;
}

}  // namespace

std::string to_text(const Stats& stats) {
  if (stats.batches == 0) return "no batch has been taken\n";
  const auto mebibytes = [](uint64_t bytes) { return bytes / double{1 << 20}; };
  std::string text =
      std::format("{:.0f} samples a second on {} with {} thread{}: {} in {} batches and {:.2f} s\n",
                  stats.samples_per_second(), stats.device, stats.threads,
                  stats.threads == 1 ? "" : "s", stats.samples, stats.batches, stats.seconds);
  if (stats.dropped + stats.skipped > 0)
    text += std::format("besides those, {} dropped and {} skipped\n", stats.dropped, stats.skipped);
  text += std::format("limited by: {}; the consumer waited {:.0f}% of the time, for {} batches\n",
                      stats.limited_by(), 100 * stats.waiting(), stats.late_batches);
  text += std::format("peak memory: {:.1f} MiB resident", mebibytes(stats.peak_host_bytes));
  if (stats.peak_gpu_bytes > 0) {
    text += std::format(", {:.1f} MiB pinned, {:.1f} MiB on the GPU",
                        mebibytes(stats.peak_pinned_bytes), mebibytes(stats.peak_gpu_bytes));
  }
  return text + '\n' + phase_table(stats) + kernel_table(stats.kernels) +
         branch_table(stats.branches);
}

std::string to_json(const Stats& stats) {
  Tree phases = Tree::object(), kernels = Tree::array(), branches = Tree::array();
  for (const auto& [name, seconds] : std::views::zip(kPhaseNames, stats.phase_seconds))
    phases[name] = seconds;
  for (const KernelStats& kernel : stats.kernels) {
    kernels.push_back({{"name", kernel.name},
                       {"lines", kernel.lines},
                       {"runs", kernel.runs},
                       {"seconds", kernel.seconds},
                       {"seconds_per_batch", kernel.seconds_per_batch}});
  }
  for (const BranchStats& branch : stats.branches)
    branches.push_back({{"line", branch.loc}, {"kind", branch.kind}, {"samples", branch.samples}});
  return dump_tree({{"device", stats.device},
                    {"threads", stats.threads},
                    {"samples_per_second", stats.samples_per_second()},
                    {"seconds", stats.seconds},
                    {"batches", stats.batches},
                    {"samples", stats.samples},
                    {"dropped", stats.dropped},
                    {"skipped", stats.skipped},
                    {"waiting", stats.waiting()},
                    {"late_batches", stats.late_batches},
                    {"batches_made", stats.batches_made},
                    {"limited_by", stats.limited_by()},
                    {"phases", phases},
                    {"decoded",
                     {{"by_host", stats.decoded.by_host},
                      {"by_nvjpeg", stats.decoded.by_nvjpeg},
                      {"from_cache", stats.decoded.from_cache},
                      {"bytes", stats.decoded.bytes}}},
                    {"peak_bytes",
                     {{"host", stats.peak_host_bytes},
                      {"pinned", stats.peak_pinned_bytes},
                      {"gpu", stats.peak_gpu_bytes}}},
                    {"kernels", kernels},
                    {"branches", branches}},
                   2) +
         '\n';
}

std::string trace_json(const Meter& meter) {
  const std::deque<Meter::Event> events = meter.events();
  // What all events of one kind share, as JSON. A tree of every event would take gigabytes.
  std::vector<std::string> kinds;
  for (const char* phase : kPhaseNames) kinds.push_back(std::format(R"("name":"{}")", phase));
  for (const KernelStats& kernel : meter.stats().kernels) {
    kinds.push_back(std::format(R"("name":{},"args":{})", dump_tree(kernel.name),
                                dump_tree({{"source", join_lines(kernel.lines)}})));
  }
  const int process = getpid();
  std::string text = std::format(
      R"({{"traceEvents":[{{"ph":"M","name":"process_name","pid":{},"args":{{"name":"anabranch"}}}})",
      process);
  for (const auto& [thread, name] : thread_names(events)) {
    text += std::format(
        ",\n"
        R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":"{}"}}}})",
        process, thread, name);
  }
  using Microseconds = std::chrono::duration<double, std::micro>;
  for (const Meter::Event& event : events) {
    text += std::format(
        ",\n"
        R"({{"ph":"X","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},{}}})",
        process, event.thread, Microseconds(event.begin.time_since_epoch()).count(),
        Microseconds(event.taken).count(), kinds[event.what]);
  }
  return text + "]}\n";
}

}  // namespace ab
