#include "flags/engine_flags.h"

#include <map>

#include "base/log.h"
#include "base/numa.h"
#include "base/strings.h"
#include "base/units.h"
#include "convert/mix.h"
#include "flags/cluster_flags.h"
#include "flags/gpu_flags.h"
#include "flags/value_flags.h"
#include "models/architecture.h"

namespace lathe {
namespace {

constexpr int64_t kMostMebibytes = int64_t{1} << 32;
constexpr int64_t kLongestDraft = 256;
constexpr size_t kSmallestCacheFolder = 1'000'000;

void add_drafting_flag(CLI::App& command, EngineOptions& options) {
  // A number is llama-server's spelling of --draft-max.
  const auto take_length = [&command](const std::string& text) -> std::string {
    CLI::Option* longest = command.get_option_no_throw("--draft-max");
    const bool is_number = text.find_first_not_of("+-0123456789") == std::string::npos;
    if (longest == nullptr || !is_number) return text;
    if (longest->count() > 0) throw CLI::ValidationError("give a number or --draft-max, not both");
    longest->add_result(text)->run_callback();
    return "auto";
  };
  add_choice_flag<Drafting>(command, "--draft", options.drafting,
                            {{"auto", Drafting::kAuto},
                             {"off", Drafting::kOff},
                             {"always", Drafting::kAlways},
                             {"wavefront", Drafting::kWavefront}},
                            "Speculative decoding, which never changes the output: auto while it "
                            "is faster, and wavefront to draft with a looped model's early loops")
      ->transform(take_length);
}

void add_draft_flags(CLI::App& command, EngineOptions& options) {
  const FlagGroup group(command, "Speculative decoding");
  add_path_flag(command, "--model-draft", options.draft_model,
                "A draft model (-md): a small one with the same vocabulary")
      ->type_name("MODEL");
  add_count_flag(command, "--draft-max", options.draft_max, 0, kLongestDraft,
                 "The most tokens in a draft; also --draft N");
  add_count_flag(command, "--draft-min", options.draft_min, 0, kLongestDraft,
                 "The fewest tokens in a draft");
}

void add_vision_flags(CLI::App& command, EngineOptions& options) {
  const FlagGroup group(command, "Vision");
  CLI::Option* projector =
      add_path_flag(command, "--mmproj", options.projector,
                    "The vision encoder and projector (-mm): a file, a folder or a hub name");
  command.add_flag("--no-mmproj", options.text_only, "Leave out the model's own projector")
      ->excludes(projector);
  add_count_flag(command, "--image-max-tokens", options.image_max_tokens, -1, kMostPositions,
                 "Tokens for one image; 0 for the publisher's default");
  command.add_flag("--mmproj-int8", options.int8_projector,
                   "Quantise the encoder on loading: faster, and changes answers a little");
}

void add_cache_flags(CLI::App& command, EngineOptions& options) {
  const FlagGroup group(command, "Prefix cache");
  const auto store_room = [&options](const std::string& text) {
    const auto mebibytes = number_in_range<int64_t>("--cache-ram", text, -1, kMostMebibytes);
    options.cache_bytes = mebibytes < 0 ? SIZE_MAX : static_cast<size_t>(mebibytes) << 20;
  };
  const auto store_bound = [&options](size_t bytes) { options.cache_folder_bytes = bytes; };
  add_value_flag(command, "--cache-ram", "N", store_room,
                 "MiB beyond the context for earlier conversations; 0 for none, -1 for no limit");
  CLI::Option* folder = add_path_flag(command, "--cache-dir,--slot-save-path", options.cache_folder,
                                      "A folder that keeps the prefix cache across restarts");
  add_size_flag(command, "--cache-dir-size", kSmallestCacheFolder, store_bound,
                "The most that the folder holds")
      ->default_str(format_bytes(options.cache_folder_bytes))
      ->needs(folder);
}

}  // namespace

void add_engine_flags(CLI::App& command, EngineOptions& options) {
  command.add_flag_callback(
      "-v,--verbose", [] { log::set_level(log::Level::kDebug); }, "Log details too");
  const FlagGroup group(command, "Engine");
  add_threads_flag(command, options.threads);
  add_numa_flag(command);
  add_count_flag(command, "-c,--ctx-size", options.context_size, 0, kMostPositions,
                 "Context length in tokens; 0 for the trained length, as memory allows");
  add_count_flag(
      command, "-b,--batch-size", options.batch_size, 1, kMostRowsInBatch,
      "Tokens in one forward pass; by default more for experts streamed to a GPU, or a large image")
      ->default_str("512");
  command.add_option("--isa", options.isa, "Instruction set; by default the best of this CPU")
      ->transform(CLI::IsMember({"portable", "avx2", "avxvnni", "avx512bw", "avx512", "neon"},
                                CLI::ignore_case));
  const Choices<CacheType> cache_types{{"f16", CacheType::kF16}, {"q8_0", CacheType::kQ8_0}};
  add_choice_flag(
      command, "--cache-type-k", options.cache_types.keys, cache_types,
      "The type of the KV cache's keys (-ctk); q8_0 nearly halves them, at a small loss");
  add_choice_flag(command, "--cache-type-v", options.cache_types.values, cache_types,
                  "The type of the KV cache's values (-ctv)");
  add_path_flag(command, "--lora", options.lora, "Apply a PEFT adapter folder or a GGUF adapter");
  add_override_flag(command, options.overrides);
  add_head_type_flag(command, options.head_type,
                     "Quantise the output head on loading: faster, and changes answers a little");
  add_size_flag(
      command, "--weights-budget", 0, [&options](size_t bytes) { options.weights_budget = bytes; },
      "Memory for weights, such as 20G; the rest stay in their files. By default, what is free");
  const Choices<Codebooks> forms{{"auto", Codebooks::kAuto},
                                 {"compact", Codebooks::kCompact},
                                 {"expanded", Codebooks::kExpanded}};
  add_choice_flag(command, "--codebooks", options.codebooks, forms,
                  "How IQ1, IQ2 and IQ3 weights are held; auto expands them where that is faster");
  command.add_flag("--mlock", options.lock_memory,
                   "Keep the weights that are in memory out of swap");
  add_loops_flag(command, options.loops,
                 "How often a looped model runs its layers; by default as it was trained");
  const auto store_threshold = [&options](const std::string& text) {
    options.exit_threshold = number_in_range("--exit-threshold", text, 0.0F, 1.0F);
  };
  add_value_flag(
      command, "--exit-threshold", "Q", store_threshold,
      "Early exit: use the first loop at which the exit gate's cumulative probability reaches Q");
  command.add_flag("--exit-skip", options.exit_skip,
                   "Also skip that token's later loops: faster, and changes answers");
  add_drafting_flag(command, options);
}

void add_chat_engine_flags(CLI::App& command, EngineOptions& options, std::string& quantize) {
  add_engine_flags(command, options);
  add_gpu_flags(command, options.gpu);
  add_vision_flags(command, options);
  add_draft_flags(command, options);
  add_cache_flags(command, options);
  add_cluster_flags(command, options);
  add_chat_template_flag(command, options);
  add_quantize_flag(command, quantize);
}

void check_draft_flags(EngineOptions& options) {
  if (options.draft_min > options.draft_max) {
    fail<UsageError>("--draft-min ({}) is above --draft-max ({}); lower one or raise the other",
                     options.draft_min, options.draft_max);
  }
  if (options.draft_model.empty()) return;
  if (options.drafting == Drafting::kOff || options.draft_max == 0) {
    log::warning("drafting is off, so the draft model is not loaded");
    options.draft_model.clear();
  }
}

void add_chat_template_flag(CLI::App& command, EngineOptions& options) {
  add_path_flag(command, "--chat-template-file", options.chat_template_file,
                "A Jinja chat template to use in place of the model's")
      ->group("Engine");
}

void add_quantize_flag(CLI::App& command, std::string& type) {
  add_type_flag(command, "--quantize", type,
                "Convert the model to this type once, into a cache, and run that")
      ->group("Engine");
}

CLI::Option* add_threads_flag(CLI::App& command, size_t& threads) {
  return add_count_flag(command, "-t,--threads", threads, -1, kMostThreads,
                        "Threads; 0 or -1 for the cores that this process may use");
}

CLI::Option* add_override_flag(CLI::App& command, KeyOverrides& overrides) {
  const auto store = [&overrides](const CLI::results_t& texts) {
    for (const std::string& text : texts) overrides.add(text);
    return true;
  };
  return command
      .add_option("--override-kv", store,
                  "Set a key of the GGUF or config.json; TYPE is int, float, bool or str")
      ->type_name("KEY=TYPE:VALUE")
      ->take_all();
}

CLI::Option* add_numa_flag(CLI::App& command) {
  const std::map<std::string, numa::Mode> modes{{"distribute", numa::Mode::kDistribute},
                                                {"isolate", numa::Mode::kIsolate},
                                                {"numactl", numa::Mode::kNumactl}};
  const bool is_for_one_side = command.get_parent() == nullptr;
  const auto adopt = [modes, is_for_one_side](const std::string& name) {
    if (is_for_one_side) {
      throw CLI::ValidationError("--numa holds for both models; give it to the command itself");
    }
    numa::adopt(modes.at(name));
  };
  return command
      .add_option_function<std::string>(
          "--numa", adopt,
          "Spread over all NUMA nodes, keep to one, or keep the placement that numactl gave")
      ->transform(CLI::IsMember(modes, CLI::ignore_case));
}

CLI::Option* add_loops_flag(CLI::App& command, std::optional<size_t>& loops,
                            const std::string& help) {
  const auto store = [&loops](const std::string& text) {
    loops = number_in_range<size_t>("--loops", text, 1, Looping::kMaxLoops);
  };
  return add_value_flag(command, "--loops", "N", store, help);
}

CLI::Option* add_head_type_flag(CLI::App& command, std::optional<BlockType>& type,
                                const std::string& help) {
  const Choices<std::optional<BlockType>> types{{"q8_0", BlockType::Q8_0},
                                                {"q6_k", BlockType::Q6_K}};
  return add_choice_flag(command, "--head-type", type, types, help)->default_str("");
}

CLI::Option* add_type_flag(CLI::App& command, const std::string& flag, std::string& type,
                           const std::string& help) {
  const auto names = transformed(convert::kMixes, [](auto& mix) { return std::string(mix.name); });
  return command.add_option(flag, type, help)->transform(CLI::IsMember(names, CLI::ignore_case));
}

}  // namespace lathe
