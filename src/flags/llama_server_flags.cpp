#include "flags/llama_server_flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "base/os.h"
#include "base/paths.h"
#include "base/strings.h"
#include "flags/engine_flags.h"
#include "flags/flag_aliases.h"
#include "flags/foreign_flags.h"
#include "flags/value_flags.h"
#include "formats/hub_paths.h"
#include "hub/names.h"

namespace lathe {
namespace {

constexpr std::string_view kVariablePrefix = "LLAMA_ARG_";

// After the prefix, any other variable is its flag in capitals.
struct FlagVariable {
  std::string_view name;
  const char* flag;
};

constexpr FlagVariable kFlagVariables[] = {
    {"LLAMA_API_KEY", "--api-key"},
    {"LLAMA_ARG_BATCH", "--batch-size"},
    {"LLAMA_ARG_ENDPOINT_METRICS", "--metrics"},
    {"LLAMA_ARG_ENDPOINT_SLOTS", "--slots"},
    {"LLAMA_ARG_HF_REPO", "MODEL"},
    {"LLAMA_ARG_MODEL", "MODEL"},
    {"LLAMA_ARG_N_PARALLEL", "--parallel"},
    {"LLAMA_ARG_NO_ENDPOINT_SLOTS", "--no-slots"},
    {"LLAMA_ARG_SPEC_DRAFT_HF_REPO", "--model-draft"},
    {"LLAMA_ARG_THINK", "--reasoning-format"},
    {"LLAMA_ARG_THINK_BUDGET", "--reasoning-budget"},
    {"LLAMA_ARG_UBATCH", "--ubatch-size"},
};

// Empty for a variable that has none.
std::string flag_of_variable(std::string_view name) {
  for (const FlagVariable& known : kFlagVariables) {
    if (known.name == name) return known.flag;
  }
  if (!name.starts_with(kVariablePrefix)) return "";
  return "--" + replaced(ascii::lower_case(name.substr(kVariablePrefix.size())), "_", "-");
}

void read_variable(CLI::App& command, std::string_view name, std::string value) {
  const std::string given = flag_of_variable(name);
  if (given.empty()) return;
  const std::string flag = declared_spelling(command, given);
  CLI::Option* option = command.get_option_no_throw(flag);
  if (option == nullptr) {
    return log::warning("{} is ignored: {}", name,
                        reason_for_lacking(flag).value_or("lathe has no such setting"));
  }
  if (option->count() > 0) return;
  try {
    if (option->get_items_expected_max() == 0) {
      // llama-server's further words for a switch. The flag may be the negation of its option.
      if (is_among(value, {"enabled", "disabled"})) value.pop_back();
      value = option->get_flag_value(flag.substr(2), value);
    }
    option->add_result(value)->run_callback();
  } catch (const CLI::ParseError& error) {
    fail<UsageError>("{}: {}", name, error.what());
  }
}

// llama-server's 0 keeps only the program's output, and its 4 and 5 add details.
void set_verbosity(const std::string& text) {
  using Level = log::Level;
  constexpr std::array kLevels{Level::kError, Level::kError, Level::kWarning, Level::kInfo,
                               Level::kDebug};
  const auto verbosity = number_in_range<size_t>("--verbosity", text, 0, kMostPositions);
  log::set_level(kLevels.at(std::min(verbosity, kLevels.size() - 1)));
}

void add_hub_flags(CLI::App& command, std::string& file) {
  add_text_flag(command, "--hf-file", file, "NAME", "The GGUF file in MODEL's repository (-hff)");
  add_value_flag(
      command, "--hf-token", "TOKEN",
      [](const std::string& token) { setenv("HF_TOKEN", token.c_str(), 1); },
      "As HF_TOKEN (-hft), which unlike this flag stays out of ps");
  command.add_flag_callback(
      "--offline", [] { setenv("HF_HUB_OFFLINE", "1", 1); }, "Use only what is downloaded already");
}

void add_service_flags(CLI::App& command, server::ServiceOptions& service) {
  const auto store_tags = [&service](const std::string& text) {
    service.tags = listed_names(text);
  };
  const auto store_heartbeat = [&service](const std::string& text) {
    const auto seconds = number_in_range<int64_t>("--sse-ping-interval", text, -1, kMostPositions);
    service.heartbeat = std::chrono::seconds(seconds > 0 ? seconds : kMostPositions);
  };
  add_value_flag(command, "--tags", "A,B", store_tags, "The model's tags in /v1/models");
  command.add_flag("--slots,!--no-slots", service.shows_slots, "Serve /slots; the default");
  add_value_flag(command, "--sse-ping-interval", "N", store_heartbeat,
                 "Seconds of silence before a stream's heartbeat; -1 for none")
      ->default_str("10");
  command.add_flag("--cache-prompt,!--no-cache-prompt", service.defaults.reuse_prefix,
                   "Reuse cached prefixes; the default");
  command.add_flag("--ignore-eos", service.defaults.ignore_eos, "Carry on past the end token");
  add_escaped_texts_flag(
      command, "-r,--reverse-prompt",
      [&service](std::vector<std::string> texts) { service.defaults.stop = std::move(texts); },
      "A stop string for requests that have none; may be repeated");
}

void read_scaled_adapter(const std::string& text, EngineOptions& options,
                         server::ServiceOptions& service) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos || colon == 0)
    fail<UsageError>("--lora-scaled takes PATH:SCALE, such as adapter.gguf:0.5");
  options.lora = text.substr(0, colon);
  if (contains(options.lora.string(), ',') && !path_exists(options.lora))
    fail<UsageError>("--lora-scaled takes one adapter; merge the others with `lathe convert`");
  service.adapter_scale = number_in_range<float>(
      "the scale of --lora-scaled", text.substr(colon + 1), -kMaxAdapterScale, kMaxAdapterScale);
}

}  // namespace

void LlamaServerFlags::add_to(CLI::App& command, server::ServiceOptions& service) {
  const FlagGroup group(command, "As in llama-server");
  add_count_flag(command, "--ubatch-size", rows_in_pass_, 1, kMostRowsInBatch,
                 "Tokens in one forward pass (-ub); with -b, the smaller one applies")
      ->default_str("");
  add_count_flag(command, "--threads-batch", prompt_threads_, -1, kMostThreads,
                 "Threads (-tb), unless -t is given")
      ->default_str("");
  command.add_flag("--no-mmap,!--mmap", no_mmap_,
                   "Keep all weights resident, or fail to load; by default, those that fit");
  command.add_option("--load-mode", load_mode_, "As --mmap or --no-mmap, and --mlock (-lm)")
      ->transform(CLI::IsMember({"auto", "none", "mmap", "mlock", "mmap+mlock", "dio"}));
  add_hub_flags(command, hub_file_);
  template_.add_to(command);
  add_text_flag(command, "--lora-scaled", scaled_adapter_, "PATH:SCALE",
                "As --lora, with the scale of requests that give none")
      ->excludes("--lora");
  command.add_flag("--lora-init-without-apply", service.starts_without_adapter,
                   "Start with the adapter's scale at 0");
  add_text_flag(command, "--reasoning-effort", reasoning_effort_, "LEVEL",
                "The effort that the template is given, such as low or high");
  add_service_flags(command, service);
  add_value_flag(command, "--verbosity", "N", set_verbosity,
                 "Log errors (1), warnings (2), the usual (3) or details (4) (-lv)");
  command.add_flag_callback(
      "--log-disable", [] { log::set_level(log::Level::kError); }, "Log only errors");
  command.set_version_flag("--version", "lathe " LATHE_VERSION, "Print the version, and exit");
}

void LlamaServerFlags::apply(const CLI::App& command, std::string& model, EngineOptions& options,
                             server::ServiceOptions& service) {
  if (rows_in_pass_ != 0) {
    const bool has_both = command.count("--batch-size") > 0;
    options.batch_size = has_both ? std::min(options.batch_size, rows_in_pass_) : rows_in_pass_;
  }
  if (options.threads == 0) options.threads = prompt_threads_;
  if (prompt_threads_ != 0 && prompt_threads_ != options.threads) {
    log::info("--threads-batch has no effect: prompts and replies share the threads of --threads");
  }
  if (no_mmap_ || is_among(load_mode_, {"none", "mlock", "dio"})) {
    if (options.weights_budget) {
      fail<UsageError>("give {} or --weights-budget, not both",
                       no_mmap_ ? "--no-mmap" : "--load-mode " + load_mode_);
    }
    options.weights_budget = SIZE_MAX;
  }
  options.lock_memory |= load_mode_.ends_with("mlock");
  if (!hub_file_.empty()) {
    const std::optional<hub::ModelName> name = hub::try_parse_name(model);
    if (!name || path_exists(model)) fail<UsageError>("--hf-file needs -hf org/repo");
    model = hub::ModelName{name->repo, hub_file_}.text();
  }
  template_.apply(options);
  if (command.count("--lora") > 0) service.adapter_scale = 1;
  if (command.count("--lora-scaled") > 0) read_scaled_adapter(scaled_adapter_, options, service);
  service.adapter_file = options.lora.empty() ? "" : plain_path(options.lora).filename().string();
  if (!reasoning_effort_.empty() && reasoning_effort_ != "default") {
    std::string& text = service.template_variables;
    Json variables = text.empty() ? Json::object() : parse_json(text, "--chat-template-kwargs");
    variables["reasoning_effort"] = reasoning_effort_;
    text = dump_json(variables);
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

}  // namespace lathe
