#include <CLI/CLI.hpp>
#include <charconv>
#include <format>
#include <map>

#include "launcher/commands.h"

namespace {

using namespace ab;
using namespace ab::launcher;

/// Takes one of the names, in any letter case, and gives its value.
template <class T>
CLI::Option* add_choice(CLI::App* verb, const std::string& flag, T& result,
                        const std::map<std::string, T>& choices, const std::string& help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  const auto choose = [&result, choices](const std::string& name) { result = choices.at(name); };
  return verb->add_option_function<std::string>(flag, choose, help)
      ->transform(CLI::IsMember(names, CLI::ignore_case));
}

/// CLI11 itself would read 010 as 8 and wrap -1.
uint64_t read_number(const std::string& flag, const std::string& text, uint64_t least,
                     uint64_t most) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    throw CLI::ValidationError(
        flag, std::format("'{}' is not a whole number from {} to {}", text, least, most));
  }
  return value;
}

/// Takes a decimal number from `least` to `most`.
template <class T>
CLI::Option* add_number(CLI::App* verb, const std::string& flag, T& result, uint64_t least,
                        uint64_t most, const std::string& help) {
  const auto read = [&result, flag, least, most](const std::string& text) {
    result = read_number(flag, text, least, most);
  };
  return verb->add_option_function<std::string>(flag, read, help)->type_name("N");
}

void add_parameters(CLI::App* verb, std::map<std::string, double>& parameters) {
  const auto read = [&parameters](const std::vector<std::string>& settings) {
    for (const std::string& setting : settings) {
      const size_t equals = setting.find('=');
      const std::string text =
          equals == std::string::npos ? "" : CLI::detail::to_lower(setting.substr(equals + 1));
      double value = text == "true";
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
      if (text != "true" && text != "false" &&
          (error != std::errc() || end != text.data() + text.size())) {
        throw CLI::ValidationError(
            "--set", std::format("'{}' is not NAME=NUMBER, NAME=true or NAME=false", setting));
      }
      parameters[setting.substr(0, equals)] = value;
    }
  };
  verb->add_option_function<std::vector<std::string>>("--set", read,
                                                      "Sets a run-time parameter; may be repeated")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
}

void add_branches(CLI::App* verb, Branches& branches) {
  add_choice(verb, "--branches", branches,
             {{"auto", Branches::Auto}, {"split", Branches::Split}, {"inline", Branches::Inline}},
             "How branches are lowered on CUDA (default: auto, by cost)");
}

void add_data(CLI::App* verb, std::optional<std::filesystem::path>& data) {
  verb->add_option("--data", data, "Read this folder instead of the source's root")
      ->type_name("DIR");
}

void add_overwrite(CLI::App* verb, bool& overwrite) {
  verb->add_flag("--overwrite", overwrite,
                 "Let an output replace a file that no earlier run wrote, or an input");
}

void add_loading(CLI::App* verb, RunOptions& running) {
  add_data(verb, running.data);
  verb->add_option("--device", running.loader.execution.device,
                   "auto (the default), cuda, cuda:N, cpu or reference");
  add_number(verb, "--seed", running.loader.seed, 0, UINT64_MAX, "Seeds every draw (default: 0)");
  add_number(verb, "--epoch", running.epoch, 0, UINT32_MAX, "Each epoch draws afresh (default: 0)");
  add_number(verb, "--batch-size", running.batch_size, 1, kMaxElements, "Instead of the spec's");
  add_number(verb, "--threads", running.loader.execution.threads, 1, 1 << 16,
             "Host threads (default: the cores over the local ranks)");
  add_branches(verb, running.loader.execution.branches);
  add_parameters(verb, running.parameters);
  add_choice(verb, "--on-error", running.loader.on_error,
             {{"raise", OnError::Raise}, {"skip", OnError::Skip}},
             "Whether a sample that fails ends the run (the default) or is reported and left out");
  verb->add_option("--max-skipped", running.loader.max_skipped,
                   "The fraction of the samples that may be skipped (default: 0.01)")
      ->check(CLI::Range(0.0, 1.0));
  verb->add_flag("--no-shard", running.no_shard, "Run every sample, also as one of several ranks");
  add_number(verb, "--cache", running.cache_bytes, 0, INT64_MAX,
             "Bytes of decoded images to keep (default: the spec's, or none)");
  add_choice(verb, "--cache-memory", running.cache_on_device, {{"host", false}, {"device", true}},
             "Where they are kept");
  verb->add_option("--nvjpeg", running.nvjpeg,
                   "The share of JPEG files for nvJPEG, whose pixels differ slightly")
      ->check(CLI::Range(0.0, 1.0));
  verb->add_flag("--one-stream", running.loader.execution.one_stream,
                 "On CUDA, the arms of a branch take turns");
}

void add_benching(CLI::App* verb, BenchOptions& benching) {
  CLI::Option* seconds =
      verb->add_option("--seconds", benching.seconds, "How long to measure for (default: 3)")
          ->check(CLI::Range(0.0, 86400.0));
  add_number(verb, "--batches", benching.batches, 1, INT64_MAX,
             "Measure this many batches instead");
  seconds->excludes("--batches");
  CLI::Option* trace =
      verb->add_option("--trace", benching.trace, "Write a trace for Perfetto or Chrome")
          ->type_name("FILE");
  verb->add_flag("--no-profile", benching.no_profile,
                 "Leave out the run that times kernels and counts arms")
      ->excludes(trace);
  verb->add_flag("--json", benching.json, "Print the figures as JSON");
}

void add_preview_options(CLI::App* verb, preview::Request& request, RunOptions& files) {
  verb->add_option("--out", files.out, "Write a contact sheet (.png) or a page (.html)")
      ->type_name("FILE");
  add_overwrite(verb, files.overwrite);
  add_data(verb, files.data);
  CLI::Option* count = add_number(verb, "--count", request.count, 1, preview::kMaxSamples,
                                  "How many samples, spread over the source (default: 8)");
  const auto read_ids = [&request](const std::vector<std::string>& texts) {
    for (const std::string& text : texts)
      request.ids.push_back(read_number("--ids", text, 0, INT64_MAX));
  };
  CLI::Option* ids =
      verb->add_option_function<std::vector<std::string>>("--ids", read_ids, "These samples")
          ->type_name("N,N,...")
          ->delimiter(',')
          ->allow_extra_args(false)
          ->excludes(count);
  add_number(verb, "--replay", request.replay, 0, INT64_MAX,
             "The sample of this id, with a picture after each step")
      ->excludes(count, ids);
  add_number(verb, "--seed", request.seed, 0, UINT64_MAX, "That of the run (default: 0)");
  add_number(verb, "--epoch", request.epoch, 0, UINT32_MAX, "That of the run (default: 0)");
  add_number(verb, "--occurrence", request.occurrence, 0, UINT32_MAX,
             "How often the id came before in its epoch (default: 0)");
  add_parameters(verb, request.parameters);
  verb->add_option("--device", request.execution.device, "As for run (default: cpu)");
}

int launch(int argc, char** argv) {
  CLI::App app("Anabranch compiles the preprocessing of a training job, branches included.",
               "anabranch");
  app.set_version_flag("--version", "anabranch " ANABRANCH_VERSION);
  app.require_subcommand(1);
  std::string spec;
  const auto verb = [&](const std::string& name, const std::string& help) {
    CLI::App* added = app.add_subcommand(name, help);
    added->add_option("spec", spec, "The JSON spec")->required();
    return added;
  };

  RunOptions running;
  CLI::App* run_verb = verb("run", "Run a spec over every sample of its source");
  run_verb->add_option("--out", running.out, "Write <output>.npy and ids.npy into this folder")
      ->type_name("DIR")
      ->check([](const std::string& text) { return text.empty() ? "the folder has no name" : ""; });
  add_overwrite(run_verb, running.overwrite);
  add_loading(run_verb, running);

  BenchOptions benching;
  CLI::App* bench_verb = verb("bench", "Time a spec, and show where the time goes");
  add_benching(bench_verb, benching);
  add_overwrite(bench_verb, running.overwrite);
  add_loading(bench_verb, running);

  CLI::App* check_verb = verb("check", "Check a spec without reading any data");

  ExplainOptions explaining;
  const std::map<std::string, Target> targets{{"cpu", Target::Cpu}, {"cuda", Target::Cuda}};
  CLI::App* explain_verb =
      verb("explain", "Show the IR after each pass, the plan and the emitted source");
  CLI::Option* device = add_choice(explain_verb, "--device", explaining.target, targets,
                                   "The target, which need not be present (default: cuda)");
  CLI::Option* only =
      add_choice(explain_verb, "--only", explaining.part,
                 {{"passes", Explain::Passes}, {"plan", Explain::Plan}, {"graph", Explain::Graph}},
                 "Show only this part; the graph is for Graphviz: | dot -Tsvg");
  CLI::Option* emit = add_choice(explain_verb, "--emit", explaining.target, targets,
                                 "Print only source, which compiles by itself");
  emit->excludes(device, only);
  add_branches(explain_verb, explaining.branches);

  preview::Request previewing;
  CLI::App* preview_verb = verb("preview", "Show some samples before and after, and their paths");
  add_preview_options(preview_verb, previewing, running);

  std::string wanted;
  CLI::App* ops_verb = app.add_subcommand("ops", "List the ops, with their parameters");
  ops_verb->add_option("name", wanted, "Only those whose name contains this");

  CLI::App* doctor_verb = app.add_subcommand("doctor", "Check this machine's set-up");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (*emit) explaining.part = Explain::Source;
  if (*ops_verb) {
    list_ops(wanted);
  } else if (*doctor_verb) {
    doctor();
  } else {
    const Job job(spec, running.data);
    if (*run_verb) run(job, running);
    if (*bench_verb) bench(job, running, benching);
    if (*check_verb) check(job);
    if (*explain_verb) explain(job, explaining);
    if (*preview_verb) show_preview(job, previewing, running.out, running.overwrite);
  }
  if (std::fflush(stdout) != 0) throw Error("standard output cannot be written");
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return launch(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("error: out of memory\n  help: try a smaller --batch-size\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return 1;
}
