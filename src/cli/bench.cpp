#include <CLI/CLI.hpp>
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/machine.h"
#include "cli/bench_output.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/model_argument.h"
#include "cli/on_ranks.h"
#include "cluster/launch.h"
#include "flags/cluster_flags.h"
#include "flags/engine_flags.h"
#include "flags/gpu_flags.h"
#include "flags/value_flags.h"
#include "host/host.h"
#include "host/model_paths.h"
#include "tools/evaluate/benchmark.h"

namespace lathe::cli {
namespace {

struct BenchFlags {
  std::string model;
  std::string quantize;
  EngineOptions engine;
  std::vector<size_t> prompts{512};
  std::vector<size_t> generations{128};
  std::vector<size_t> depths{0};
  std::vector<size_t> threads{0};
  size_t repetitions = 5;
  size_t top_k = 0;
  size_t rows = 1;
  bool scaling = false;
  bool random_cache = false;
  bool profile = false;
  bool no_ceiling = false;
  std::string output = "md";
};

std::vector<SpeedTest> speed_tests(const BenchFlags& flags) {
  std::vector<SpeedTest> tests;
  for (const size_t depth : flags.depths) {
    for (const size_t prompt : flags.prompts) tests.push_back({prompt, 0, depth});
    for (const size_t generated : flags.generations) {
      tests.push_back({0, generated, depth, static_cast<uint8_t>(flags.top_k), flags.rows});
    }
  }
  for (SpeedTest& test : tests) {
    test.random_cache = flags.random_cache && test.depth > 0;
    test.by_operation = flags.profile;
  }
  std::erase_if(tests, [](const SpeedTest& test) { return test.prompt + test.generated == 0; });
  if (tests.empty()) fail<UsageError>("nothing to time: -p and -n are both 0");
  return tests;
}

void bench(const BenchFlags& flags) {
  const std::vector<SpeedTest> tests = speed_tests(flags);
  EngineOptions options = flags.engine;
  if (options.gpu.is_wanted() && (flags.profile || flags.scaling))
    fail<UsageError>(
        "--profile and --scaling describe the CPU; leave out -ngl, or use Nsight for a card");
  for (const SpeedTest& test : tests) {
    options.context_size = std::max(options.context_size, test.positions());
  }
  const std::filesystem::path model = resolve_quantized(flags.model, flags.quantize, options);
  const Checkpoint checkpoint(model, options.overrides);
  Json results = Json::array();
  for (const size_t threads : flags.threads) {
    options.threads = threads;
    Host host;
    Runner runner(host.resources(), checkpoint, options);
    CeilingGauge gauge(runner.cpu().compute);
    const bool prints_table = flags.output == "md";
    if (prints_table && flags.scaling && results.empty())
      print_machine(flags.model, checkpoint.architecture(), runner.plan());
    for (const SpeedTest& test : tests) {
      SpeedResult result = measure_speed(runner, test, flags.repetitions);
      if (!flags.no_ceiling && runner.plan().cards.empty())
        result.ceilings = gauge.measure(working_bytes(runner.plan(), result));
      results.push_back(speed_json(flags.model, runner.plan(), result));
      if (prints_table && !flags.scaling) print_speed(results.back(), results.size() == 1);
    }
    if (prints_table && flags.scaling) print_scaling(results, tests.size());
  }
  if (flags.output == "json") fmt::print("{}\n", dump_json(results, 2));
}

// Ranks load their layers once, and rank 0 sees only its own work and its own part of the cache.
void bench_on_ranks(BenchFlags& flags) {
  if (cluster::launched_ranks() > 1) {
    if (flags.threads.size() > 1 || flags.profile || flags.random_cache || flags.scaling) {
      fail<UsageError>(
          "on several ranks, give one -t and none of --profile, --random-cache and --scaling");
    }
    flags.engine.threads = flags.threads.front();
    flags.no_ceiling = true;
  }
  run_on_ranks(flags.model, flags.quantize, flags.engine, [&] {
    if (flags.engine.ranks != nullptr) flags.threads = {flags.engine.threads};
    bench(flags);
  });
}

// A single thread would take long over the usual lengths.
void set_scaling_defaults(const CLI::App& command, BenchFlags& flags) {
  if (command.count("--threads") == 0) flags.threads = scaling_threads(machine::usable_cores());
  if (command.count("--n-prompt") == 0) flags.prompts = {128};
  if (command.count("--n-gen") == 0) flags.generations = {16};
  if (command.count("--repetitions") == 0) flags.repetitions = 3;
}

}  // namespace

void add_bench(CLI::App& app) {
  const auto flags = std::make_shared<BenchFlags>();
  CLI::App& command = *app.add_subcommand("bench", "Time prefill and decode, as llama-bench does");
  add_model_argument(command, flags->model);
  add_engine_flags(command, flags->engine);
  add_gpu_flags(command, flags->engine.gpu);
  add_cluster_flags(command, flags->engine);
  add_quantize_flag(command, flags->quantize);
  command.remove_option(command.get_option("--threads"));
  const auto add_list = [&](const char* names, std::vector<size_t>& values, const char* help,
                            int most) {
    command.add_option(names, values, help)
        ->type_name("N,N,...")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::Range(0, most))
        ->capture_default_str();
  };
  constexpr int kMostTokens = 1 << 24;
  add_list("-p,--n-prompt", flags->prompts, "Prompt lengths; 0 skips prefill", kMostTokens);
  add_list("-n,--n-gen", flags->generations, "Tokens to generate; 0 skips decode", kMostTokens);
  add_list("-d,--n-depth", flags->depths, "Tokens already in the KV cache", kMostTokens);
  add_list("-t,--threads", flags->threads, "Thread counts; 0 is the usable cores", kMostThreads);
  add_count_flag(command, "-r,--repetitions", flags->repetitions, 1, 1 << 20,
                 "Timed runs of each test");
  add_count_flag(
      command, "--top-k", flags->top_k, 0, UINT8_MAX,
      "Find only that many of a generated token's logits, as sampling does; 0 computes all");
  add_count_flag(command, "--rows", flags->rows, 1, 64,
                 "Generate that many tokens in each pass, as when a draft is checked");
  command.add_flag("--random-cache", flags->random_cache,
                   "Fill the KV cache to its depth with random values, in place of a prefill");
  command.add_flag("--profile", flags->profile, "Show where the time goes, by operation");
  command.add_flag("--no-ceiling", flags->no_ceiling,
                   "Do not measure peak bandwidth and arithmetic, which takes time and memory");
  command
      .add_flag("--scaling", flags->scaling,
                "Time from one thread to all, and describe the machine, for a bug report")
      ->excludes("--profile", "--no-ceiling");
  command.add_option("-o,--output", flags->output, "Format of the results")
      ->transform(CLI::IsMember({"md", "json"}, CLI::ignore_case))
      ->capture_default_str();
  set_examples(command,
               {{"Prefill and decode", "lathe bench -m model.gguf -p 512 -n 128"},
                {"Decode at two depths and two thread counts, as JSON",
                 "lathe bench -m model.gguf -p 0 -d 0,4096 -t 4,8 -o json"},
                {"Where the time goes", "lathe bench -m model.gguf --profile"},
                {"How well this machine's cores are used", "lathe bench -m model.gguf --scaling"}});
  command.callback([flags, &command] {
    if (flags->scaling) set_scaling_defaults(command, *flags);
    bench_on_ranks(*flags);
  });
}

}  // namespace lathe::cli
