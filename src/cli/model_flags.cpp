#include "cli/model_flags.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/real_number.h"
#include "base/units.h"
#include "cli/choice_flag.h"
#include "cli/draft_flags.h"
#include "cli/numa_flag.h"
#include "formats/halves.h"
#include "hub/names.h"
#include "hub/resolve.h"
#include "models/registry.h"

namespace lathe::cli {
namespace {

constexpr int64_t kMostMebibytes = int64_t{1} << 32;
constexpr size_t kSmallestCacheFolder = 1'000'000;
constexpr int64_t kMostPositions = std::numeric_limits<int32_t>::max();

// Decimal and nothing else: CLI11 would read 010 as octal, and wrap -1 around.
template <class Number>
std::optional<Number> read_number(std::string_view text) {
  if constexpr (std::is_floating_point_v<Number>) {
    return read_real(text);
  } else {
    if (text.starts_with('+')) text.remove_prefix(1);
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
    return value;
  }
}

template <class Number>
Number number_in_range(const std::string& flag, const std::string& text, Number low, Number high) {
  const std::optional<Number> value = read_number<Number>(text);
  if (value && *value >= low && *value <= high) return *value;
  throw CLI::ValidationError(
      flag, fmt::format("expected a {}number from {} to {}, not '{}'",
                        std::is_integral_v<Number> ? "whole " : "", low, high, text));
}

CLI::Option* add_real_flag(CLI::App& command, const std::string& flag, float& value, float low,
                           float high, const std::string& help) {
  const auto store = [flag, &value, low, high](const std::string& text) {
    value = number_in_range(flag, text, low, high);
  };
  return command.add_option_function<std::string>(flag, store, help)
      ->type_name("X")
      ->default_str(fmt::format("{}", value));
}

void add_depth_flags(CLI::App& command, EngineOptions& options) {
  const auto store_threshold = [&options](const std::string& text) {
    options.exit_threshold = number_in_range("--exit-threshold", text, 0.0F, 1.0F);
  };
  for (CLI::Option* option : {
           add_loops_flag(command, options.loops,
                          "Times through the layers; by default the model's own"),
           command
               .add_option_function<std::string>(
                   "--exit-threshold", store_threshold,
                   "Read a token out once its exit gate has summed to Q")
               ->type_name("Q"),
           command.add_flag("--exit-skip", options.exit_skip,
                            "Also skip that token's later loops: faster, and changes answers"),
           add_drafting_flag(command, options),
       }) {
    option->group("Engine");
  }
}

std::optional<size_t> read_size(const std::string& text) {
  const size_t digits = text.find_last_of("0123456789.") + 1;
  const std::optional<double> number = read_real(text.substr(0, digits));
  std::string unit = hub::upper_case(text.substr(digits));
  if (unit.ends_with('B')) unit.pop_back();
  const size_t power = unit.empty() ? 0 : std::string_view(" KMGT").find(unit);
  if (!number || unit.size() > 1 || power == std::string_view::npos) return std::nullopt;
  const double bytes = std::round(*number * std::pow(1000, power));
  if (!(bytes >= 0 && bytes <= 1e18)) return std::nullopt;
  return static_cast<size_t>(bytes);
}

std::optional<uint64_t> read_seed(const std::string& text) {
  if (text == "-1") return std::nullopt;
  return number_in_range<uint64_t>("--seed", text, 0, std::numeric_limits<uint64_t>::max());
}

std::pair<Token, float> read_logit_bias(std::string_view text) {
  const size_t sign = std::min(text.find_first_of("+-"), text.size());
  const std::optional<Token> token = read_number<Token>(text.substr(0, sign));
  const std::optional<float> bias = read_number<float>(text.substr(sign));
  if (!token || !bias || !(*bias < std::numeric_limits<float>::infinity())) {
    throw CLI::ValidationError(
        "--logit-bias", fmt::format("expected a form such as 42+1.5 or 42-inf, not '{}'", text));
  }
  return {*token, *bias};
}

// Moves each positional value one place on, and gives `value` the first place.
void insert_first_positional(CLI::App& command, const std::string& value) {
  std::vector<std::string> carried{value};
  for (CLI::Option* option : command.get_options()) {
    if (!option->get_positional() || carried.empty()) continue;
    std::vector<std::string> displaced = option->results();
    option->clear();
    option->add_result(carried);
    if (option->get_items_expected_max() > 1) {
      option->add_result(displaced);
      displaced.clear();
    }
    carried = std::move(displaced);
  }
  if (!carried.empty()) throw CLI::ExtrasError(carried);
}

}  // namespace

CLI::Option* add_count_flag(CLI::App& command, const std::string& flag, size_t& value, int64_t low,
                            int64_t high, const std::string& help) {
  const auto store = [flag, &value, low, high](const std::string& text) {
    value = static_cast<size_t>(std::max<int64_t>(0, number_in_range(flag, text, low, high)));
  };
  return command.add_option_function<std::string>(flag, store, help)
      ->type_name("N")
      ->default_str(std::to_string(value));
}

CLI::Option* add_loops_flag(CLI::App& command, std::optional<size_t>& loops,
                            const std::string& help) {
  const auto store = [&loops](const std::string& text) {
    loops = number_in_range<size_t>("--loops", text, 1, Looping::kMaxLoops);
  };
  return command.add_option_function<std::string>("--loops", store, help)->type_name("N");
}

CLI::Option* add_size_flag(CLI::App& command, const std::string& flag, size_t least,
                           const std::function<void(size_t bytes)>& store,
                           const std::string& help) {
  const auto read = [flag, least, store](const std::string& text) {
    const std::optional<size_t> bytes = read_size(text);
    if (bytes && *bytes >= least) return store(*bytes);
    throw CLI::ValidationError(
        flag, fmt::format("expected a size of {} or more, such as 500M or 4G, not '{}'",
                          format_bytes(least), text));
  };
  return command.add_option_function<std::string>(flag, read, help)->type_name("SIZE");
}

CLI::Option* add_token_limit_flag(CLI::App& command, const std::string& flag,
                                  std::optional<size_t>& tokens, const std::string& help) {
  const auto store = [flag, &tokens](const std::string& text) {
    const auto limit = number_in_range<int64_t>(flag, text, -1, kMostPositions);
    tokens = limit < 0 ? std::nullopt : std::optional<size_t>(limit);
  };
  return command.add_option_function<std::string>(flag, store, help + "; -1 for no limit")
      ->type_name("N");
}

void add_reply_limit_flag(CLI::App& command, std::optional<size_t>& max_tokens) {
  add_token_limit_flag(command, "-n,--n-predict", max_tokens, "Tokens in a reply");
}

void add_model_argument(CLI::App& command, std::string& model) {
  // CLI11 converts options in the order of their declaration, so this runs before any positional.
  const auto store = [&command](const std::string& text) {
    insert_first_positional(command, text);
  };
  command.add_option_function<std::string>("-m,--model", store, "Another way to give MODEL")
      ->type_name("MODEL");
  command.add_option("MODEL", model, "A GGUF file, a Hugging Face folder, or org/repo[:quant]")
      ->type_name("")
      ->required();
}

CLI::Option* add_path_flag(CLI::App& command, const std::string& flag, std::filesystem::path& path,
                           const std::string& help) {
  const auto store = [flag, &path](const std::string& text) {
    if (text.empty()) throw CLI::ValidationError(flag, "the value is empty");
    path = text;
  };
  return command.add_option_function<std::string>(flag, store, help)->type_name("PATH");
}

void add_chat_template_flag(CLI::App& command, EngineOptions& options) {
  add_path_flag(command, "--chat-template-file", options.chat_template_file,
                "A Jinja chat template to use in place of the model's")
      ->group("Engine");
}

CLI::Option* add_head_type_flag(CLI::App& command, std::optional<BlockType>& type,
                                const std::string& help) {
  const Choices<std::optional<BlockType>> types{{"q8_0", BlockType::Q8_0},
                                                {"q6_k", BlockType::Q6_K}};
  return add_choice_flag(command, "--head-type", type, types, help)->default_str("");
}

void add_engine_flags(CLI::App& command, EngineOptions& options) {
  const std::string group = "Engine";
  add_count_flag(command, "-t,--threads", options.threads, -1, kMostThreads,
                 "Threads; 0 or -1 for the cores that this process may use")
      ->group(group);
  add_numa_flag(command)->group(group);
  add_count_flag(command, "-c,--ctx-size", options.context_size, 0, kMostPositions,
                 "Tokens of context; 0 for the trained length, as memory allows")
      ->group(group);
  add_count_flag(command, "-b,--batch-size", options.batch_size, 1, kMostRowsInBatch,
                 "Tokens in one pass")
      ->group(group);
  command.add_option("--isa", options.isa, "Instruction set; by default the best of this CPU")
      ->transform(CLI::IsMember({"portable", "avx2", "avxvnni", "avx512bw", "avx512", "neon"},
                                CLI::ignore_case))
      ->group(group);
  const Choices<CacheType> cache_types{{"f16", CacheType::kF16}, {"q8_0", CacheType::kQ8_0}};
  add_choice_flag(command, "--cache-type-k", options.cache_types.keys, cache_types,
                  "How keys are cached (-ctk); q8_0 nearly halves them, at a small loss")
      ->group(group);
  add_choice_flag(command, "--cache-type-v", options.cache_types.values, cache_types,
                  "How values are cached (-ctv)")
      ->group(group);
  add_path_flag(command, "--lora", options.lora, "Apply a PEFT adapter folder or a GGUF adapter")
      ->group(group);
  add_head_type_flag(command, options.head_type,
                     "Quantise the head on loading: faster, and changes answers a little")
      ->group(group);
  add_size_flag(
      command, "--weights-budget", 0, [&options](size_t bytes) { options.weights_budget = bytes; },
      "Memory for weights, such as 20G; the rest stay in their files. By default, what is free")
      ->group(group);
  command
      .add_flag("--mlock", options.lock_memory, "Keep the weights that are in memory out of swap")
      ->group(group);
  add_depth_flags(command, options);
}

void add_vision_flags(CLI::App& command, EngineOptions& options) {
  CLI::Option* projector =
      add_path_flag(command, "--mmproj", options.projector,
                    "The projector that lets the model see (-mm): a file, a folder or a hub name");
  for (CLI::Option* option : {
           projector->type_name("PATH"),
           command
               .add_flag("--no-mmproj", options.text_only, "Leave out the model's own projector")
               ->excludes(projector),
           add_count_flag(command, "--image-max-tokens", options.image_max_tokens, -1,
                          kMostPositions, "Tokens for one image; 0 for the publisher's limit"),
           command.add_flag(
               "--mmproj-int8", options.int8_projector,
               "Quantise the encoder on loading: faster, and changes answers a little"),
       }) {
    option->group("Vision");
  }
}

void add_cache_flags(CLI::App& command, EngineOptions& options) {
  const auto store_room = [&options](const std::string& text) {
    const auto mebibytes = number_in_range<int64_t>("--cache-ram", text, -1, kMostMebibytes);
    options.cache_bytes = mebibytes < 0 ? SIZE_MAX : static_cast<size_t>(mebibytes) << 20;
  };
  const auto store_bound = [&options](size_t bytes) { options.cache_folder_bytes = bytes; };
  CLI::Option* folder = add_path_flag(command, "--cache-dir,--slot-save-path", options.cache_folder,
                                      "A folder that keeps prefixes across restarts");
  for (CLI::Option* option : {
           command
               .add_option_function<std::string>(
                   "--cache-ram", store_room,
                   "MiB beyond the context for earlier conversations; 0 for none, -1 for no limit")
               ->type_name("N"),
           folder,
           add_size_flag(command, "--cache-dir-size", kSmallestCacheFolder, store_bound,
                         "The most that the folder holds")
               ->default_str(format_bytes(options.cache_folder_bytes))
               ->needs(folder),
       }) {
    option->group("Cache");
  }
}

void add_sampling_flags(CLI::App& command, SamplingOptions& sampling) {
  const auto store_seed = [&sampling](const std::string& text) { sampling.seed = read_seed(text); };
  const auto store_biases = [&sampling](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) sampling.logit_bias.push_back(read_logit_bias(text));
  };
  for (CLI::Option* option : {
           add_real_flag(command, "--temp", sampling.temperature, 0, 100,
                         "Temperature; 0 takes the likeliest token"),
           add_count_flag(command, "--top-k", sampling.top_k, 0, kMostPositions,
                          "Keep the N likeliest tokens; 0 keeps all"),
           add_real_flag(command, "--top-p", sampling.top_p, 0, 1,
                         "Keep the likeliest tokens that add up to X; 1 keeps all"),
           add_real_flag(command, "--min-p", sampling.min_p, 0, 1,
                         "Drop tokens below X times the likeliest; 0 keeps all"),
           add_real_flag(command, "--repeat-penalty", sampling.repeat_penalty, 0.01F, 100,
                         "Penalty on recent tokens; 1 is none"),
           add_count_flag(command, "--repeat-last-n", sampling.repeat_last_n, 0, kMostPositions,
                          "How many tokens count as recent"),
           add_real_flag(command, "--presence-penalty", sampling.presence_penalty, -2, 2,
                         "Penalty on each token that the reply already has"),
           add_real_flag(command, "--frequency-penalty", sampling.frequency_penalty, -2, 2,
                         "Penalty for each time that the reply has a token"),
           add_count_flag(command, "--no-repeat-ngram-size", sampling.no_repeat_ngram_size, 0,
                          kMostPositions,
                          "Never repeat a run of N tokens, prompt included; 0 allows any"),
           command.add_option_function<std::string>("-s,--seed", store_seed, "Seed; -1 for random")
               ->type_name("N"),
           command
               .add_option_function<std::vector<std::string>>(
                   "-l,--logit-bias", store_biases, "Add to a token's logit: 42+1.5, or 42-inf")
               ->type_name("ID+BIAS")
               ->allow_extra_args(false),
       }) {
    option->group("Sampling");
  }
}

void check_config(const Json& config, std::string_view source) {
  const Json text = text_half_config(config);
  const auto type = text.find("model_type");
  if (type == text.end() || !type->is_string()) fail("{} names no model_type", source);
  require_known_architecture(type->get<std::string>(), source);
}

std::filesystem::path resolve(std::string_view model) {
  return hub::resolve_model(model, check_config);
}

}  // namespace lathe::cli
