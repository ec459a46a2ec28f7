#include "cli/llama_server_flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "base/os.h"
#include "base/strings.h"
#include "cli/engine_flags.h"
#include "cli/value_flags.h"

namespace lathe::cli {
namespace {

enum class Takes { kNothing, kValue, kOptionalSwitch };

struct IdleFlag {
  const char* name;
  Takes takes;
  const char* reason;
};

constexpr IdleFlag kIdleFlags[] = {
    {"--flash-attn", Takes::kOptionalSwitch, "attention is always computed in tiles"},
    {"--attention-max-batch", Takes::kValue, "attention is always computed in tiles"},
    {"--mla-use", Takes::kValue, "latent attention has one form"},
    {"--fused-moe", Takes::kNothing, "experts are computed in one way"},
    {"--run-time-repack", Takes::kNothing, "resident weights are always repacked"},
    {"--draft-p-min", Takes::kValue, "a draft is as long as its measured chances justify"},
    {"--no-warmup", Takes::kNothing, "there is no warm-up run"},
    {"--jinja", Takes::kNothing, "chat templates always run as Jinja"},
    {"--metrics", Takes::kNothing, "/metrics is always served"},
};

constexpr std::string_view kVariablePrefix = "LLAMA_ARG_";
// After the prefix, each of these is its flag in capitals.
constexpr std::string_view kVariablesNamedAsFlags =
    "ALIAS API_KEY_FILE CACHE_RAM CACHE_TYPE_K CACHE_TYPE_V CHAT_TEMPLATE_FILE "
    "CHAT_TEMPLATE_KWARGS CORS_ORIGINS CPU_MOE CTX_SIZE DEVICE DRAFT_MAX DRAFT_MIN EMBEDDINGS "
    "FLASH_ATTN HOST "
    "IMAGE_MAX_TOKENS JINJA MAIN_GPU MLOCK MMAP MMPROJ MODEL_DRAFT NO_MMAP NO_WEBUI NUMA "
    "N_CPU_MOE N_GPU_LAYERS N_GPU_LAYERS_DRAFT N_PREDICT OVERRIDE_TENSOR POOLING PORT REASONING "
    "SPLIT_MODE TENSOR_SPLIT "
    "THREADS TIMEOUT TOP_K";

struct FlagVariable {
  std::string_view name;
  const char* flag;
};

constexpr FlagVariable kFlagVariables[] = {
    {"LLAMA_API_KEY", "--api-key"},
    {"LLAMA_ARG_BATCH", "--batch-size"},
    {"LLAMA_ARG_ENDPOINT_METRICS", "--metrics"},
    {"LLAMA_ARG_HF_REPO", "MODEL"},
    {"LLAMA_ARG_MODEL", "MODEL"},
    {"LLAMA_ARG_N_PARALLEL", "--parallel"},
    {"LLAMA_ARG_SPEC_DRAFT_MODEL", "--model-draft"},
    {"LLAMA_ARG_SPEC_DRAFT_N_MAX", "--draft-max"},
    {"LLAMA_ARG_SPEC_DRAFT_N_MIN", "--draft-min"},
    {"LLAMA_ARG_THINK", "--reasoning-format"},
    {"LLAMA_ARG_THINK_BUDGET", "--reasoning-budget"},
    {"LLAMA_ARG_UBATCH", "--ubatch-size"},
};

CLI::Option* add_idle_flag(CLI::App& command, const IdleFlag& flag) {
  const std::string help = flag.reason;
  if (flag.takes == Takes::kNothing) return command.add_flag(flag.name, help);
  CLI::Option* option = command.add_option(flag.name, CLI::callback_t(), help)->take_all();
  if (flag.takes == Takes::kValue) return option->type_name("X");
  return option->expected(0, 1)->check(
      CLI::IsMember({"on", "off", "auto", "true", "false", "1", "0"}, CLI::ignore_case));
}

// Empty for a variable that has none.
std::string flag_of_variable(std::string_view name) {
  for (const FlagVariable& known : kFlagVariables) {
    if (known.name == name) return known.flag;
  }
  const std::string_view rest =
      name.starts_with(kVariablePrefix) ? name.substr(kVariablePrefix.size()) : "";
  return is_in_list(rest, kVariablesNamedAsFlags)
             ? "--" + replaced(ascii::lower_case(rest), "_", "-")
             : "";
}

void read_variable(CLI::App& command, std::string_view name, const std::string& value) {
  const std::string flag = flag_of_variable(name);
  CLI::Option* option = flag.empty() ? nullptr : command.get_option_no_throw(flag);
  if (option == nullptr) {
    if (name.starts_with(kVariablePrefix))
      log::warning("{} is ignored: lathe has no such setting", name);
    return;
  }
  if (option->count() > 0) return;
  try {
    option->add_result(value)->run_callback();
  } catch (const CLI::ParseError& error) {
    fail<UsageError>("{}: {}", name, error.what());
  }
}

}  // namespace

void LlamaServerFlags::add_to(CLI::App& command) {
  const FlagGroup group(command, "As in llama-server");
  add_count_flag(command, "--ubatch-size", rows_in_pass_, 1, kMostRowsInBatch,
                 "Tokens in one pass (-ub); with -b, the lesser holds")
      ->default_str("");
  add_count_flag(command, "--threads-batch", prompt_threads_, -1, kMostThreads,
                 "Threads (-tb), unless -t is given")
      ->default_str("");
  command.add_flag("--no-mmap", no_mmap_, "Keep all weights resident, or fail to load");
  command.add_flag("--mmap", mmap_, "Leave weights that do not fit mapped; the default");
  for (const IdleFlag& flag : kIdleFlags) {
    add_idle_flag(command, flag)->group("Accepted from llama-server, with no effect");
  }
}

void LlamaServerFlags::apply(const CLI::App& command, EngineOptions& options) const {
  if (rows_in_pass_ != 0) {
    const bool has_both = command.count("--batch-size") > 0;
    options.batch_size = has_both ? std::min(options.batch_size, rows_in_pass_) : rows_in_pass_;
  }
  if (options.threads == 0) options.threads = prompt_threads_;
  if (prompt_threads_ != 0 && prompt_threads_ != options.threads) {
    log::info("--threads-batch has no effect: prompts and replies share the threads of -t");
  }
  if (no_mmap_ || !mmap_) {
    if (options.weights_budget) fail<UsageError>("give --no-mmap or --weights-budget, not both");
    options.weights_budget = SIZE_MAX;
  }
  for (const IdleFlag& flag : kIdleFlags) {
    if (command.count(flag.name) > 0) log::info("{} has no effect: {}", flag.name, flag.reason);
  }
}

void read_llama_server_variables(CLI::App& command) {
  for (char** entry = os::environment(); *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t sign = text.find('=');
    // Compose files pass on a variable that is not set as an empty one.
    if (sign == std::string_view::npos || sign + 1 == text.size()) continue;
    read_variable(command, text.substr(0, sign), std::string(text.substr(sign + 1)));
  }
}

}  // namespace lathe::cli
