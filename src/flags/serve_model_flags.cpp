#include "flags/serve_model_flags.h"

#include "base/ascii.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/strings.h"
#include "flags/engine_flags.h"
#include "flags/flag_aliases.h"
#include "flags/foreign_flags.h"
#include "flags/sampling_flags.h"
#include "flags/value_flags.h"
#include "formats/hub_paths.h"
#include "host/model_paths.h"
#include "server/chat_fields.h"

namespace lathe {
namespace {

constexpr const char* kDefaultsGroup = "Defaults for requests";
constexpr std::string_view kFlagsOfProcess =
    "--threads --threads-batch --isa --numa --verbose --verbosity --log-disable --hf-token "
    "--offline --version --list-devices --layer-split --rank-timeout";
// Presets that differ only in these, or in sampling and other defaults, share one loaded engine.
constexpr std::string_view kFlagsBesideEngine =
    "--alias --tags --n-predict --reverse-prompt --reasoning-effort --slots --sse-ping-interval "
    "--cache-prompt --ignore-eos --keep-alive --lora-init-without-apply";
// llama-server's presets have these beside its flags.
constexpr std::string_view kKeysWithoutEffect = "load-on-startup stop-timeout";

void check_template_variables(const server::ServiceOptions& service) {
  try {
    server::default_chat(service);
  } catch (const RequestError& error) {
    fail<UsageError>("--chat-template-kwargs{}{}", error.field().empty() ? "" : ": ", error.what());
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

void add_alias_flag(CLI::App& command, server::ServiceOptions& service) {
  const auto store = [&service](const std::string& text) {
    const std::vector<std::string> names = listed_names(text);
    if (names.empty()) return;
    service.model_name = names.front();
    service.further_names.assign(names.begin() + 1, names.end());
  };
  add_value_flag(command, "-a,--alias", "A,B", store, "The model's names; replies have the first");
}

void add_opening_flags(CLI::App& command, server::ServiceOptions& service) {
  const auto store_messages = [&service](const CLI::results_t& texts) {
    service.opening_messages.clear();
    for (const std::string& text : texts) {
      const size_t colon = text.find(':');
      const std::string role = text.substr(0, colon);
      if (colon == std::string::npos || !is_in_list(role, "system user assistant")) {
        throw CLI::ValidationError("--message",
                                   "expected user:TEXT, assistant:TEXT or system:TEXT");
      }
      service.opening_messages.emplace_back(role, text.substr(colon + 1));
    }
    return true;
  };
  add_value_flag(
      command, "--system", "TEXT",
      [&service](const std::string& text) { service.system_prompt = text; },
      "The system prompt of a chat that has none");
  command
      .add_option("--message", store_messages,
                  "A message that every chat opens with; may be repeated")
      ->type_name("ROLE:TEXT")
      ->take_all();
}

void add_api_default_flags(CLI::App& command, server::ServiceOptions& service) {
  const auto store_variables = [&service](const std::string& text) {
    service.template_variables = text;
    check_template_variables(service);
  };
  using Pooling = StateQuery::Pooling;
  const FlagGroup group(command, kDefaultsGroup);
  add_opening_flags(command, service);
  add_value_flag(command, "--chat-template-kwargs", "JSON", store_variables,
                 "Variables for the chat template");
  add_reasoning_flag(command, service.reasoning);
  add_choice_flag<bool>(command, "--reasoning-format", service.separates_reasoning,
                        {{"auto", true}, {"deepseek", true}, {"none", false}},
                        "With none, reasoning stays in the answer, with its tags");
  add_token_limit_flag(command, "--reasoning-budget", service.reasoning_budget,
                       "The most tokens of reasoning");
  add_choice_flag<std::optional<Pooling>>(
      command, "--pooling", service.pooling,
      {{"mean", Pooling::kMean},
       {"cls", Pooling::kFirst},
       {"last", Pooling::kLast},
       {"none", Pooling::kNone}},
      "How a text's hidden states become its embedding; by default the model's own way, "
      "or mean");
  command.add_flag("--embeddings", service.embeds_for_any_name,
                   "Give a chat model's hidden states whichever model a request names");
}

bool is_switched_on(const std::string& value) {
  const std::string word = ascii::lower_case(value);
  if (is_in_list(word, "true on yes 1")) return true;
  if (is_in_list(word, "false off no 0")) return false;
  fail("expected true or false, not '{:.40}'", value);
}

// A key is a flag without its dashes, in any of its spellings. Gives the flag's option, if it has
// one, and the words of a command line.
const CLI::Option* add_words(const CLI::App& parser, const PresetFlag& given,
                             std::vector<std::string>& words) {
  if (is_in_list(given.key, kKeysWithoutEffect)) {
    log::info("{} has no effect: models load when a request names them", given.key);
    return nullptr;
  }
  for (const char* dashes : {"--", "-"}) {
    const std::string flag = declared_spelling(parser, dashes + given.key);
    const CLI::Option* option = parser.get_option_no_throw(flag);
    if (option == nullptr) {
      if (!reason_for_lacking(flag)) continue;
      pass_over_foreign_flag(
          std::vector{given.value == "false" ? "--no-" + given.key : flag, given.value});
      return nullptr;
    }
    if (is_in_list(option->get_name(), kFlagsOfProcess)) {
      log::warning("{} has no effect in a preset; give it to `lathe serve` itself", given.key);
      return nullptr;
    }
    if (option->get_items_expected_max() == 0) {
      words.push_back(flag + (is_switched_on(given.value) ? "=true" : "=false"));
    } else {
      words.insert(words.end(), {flag, given.value});
    }
    return option;
  }
  fail("it is not one of the flags of `lathe serve` that concern a model");
}

bool shapes_engine(const CLI::Option& option) {
  return !is_among(option.get_group(), {"Sampling", kDefaultsGroup}) &&
         !is_in_list(option.get_name(), kFlagsBesideEngine);
}

}  // namespace

void ServedModelFlags::add_to(CLI::App& command) {
  const auto store_keep_alive = [this](const std::string& text) {
    const std::optional<KeepAlive> time = read_keep_alive(text);
    if (!time) refuse_value("--keep-alive", kKeepAliveForms, text);
    keep_alive_ = *time;
  };
  add_alias_flag(command, service);
  add_count_flag(
      command, "--parallel", engine.parallel, 1, kMostParallel,
      "Sequences in one batch (-np): a request has one for each choice; -1 for the default")
      ->transform([](const std::string& text) {
        return text == "-1" ? std::to_string(EngineOptions().parallel) : text;
      });
  add_token_limit_flag(command, "-n,--n-predict", service.defaults.max_tokens,
                       "The most tokens in a reply");
  add_value_flag(command, "--keep-alive", "TIME", store_keep_alive,
                 "How long an idle model stays loaded; -1 for as long as there is room")
      ->default_str("5m")
      ->group(kSeveralModelsGroup);
  add_chat_engine_flags(command, engine, quantize);
  add_sampling_flags(command, service.defaults.sampling);
  add_api_default_flags(command, service);
  llama_server_.add_to(command, service);
}

void ServedModelFlags::finish(const CLI::App& command, std::string& model) {
  llama_server_.apply(command, model, engine, service);
  given_.merge(names_of_given_flags(command));
}

ServedModelFlags ServedModelFlags::with(const Preset& preset) const {
  ServedModelFlags flags = *this;
  if (preset.flags.empty()) return flags;
  flags.beneath_.push_back(std::exchange(flags.llama_server_, {}));
  CLI::App parser;
  parser.set_help_flag();
  flags.add_to(parser);
  // A created model's flags follow those that it inherits, which may be spelt otherwise.
  for (CLI::Option* option : parser.get_options()) {
    if (option->get_items_expected_max() == 1 &&
        option->get_multi_option_policy() == CLI::MultiOptionPolicy::Throw) {
      option->take_last();
    }
  }
  const std::string place = preset.origin.empty() ? "" : "the section at " + preset.origin + ": ";
  std::vector<std::string> words;
  for (const PresetFlag& flag : preset.flags) {
    try {
      const CLI::Option* option = add_words(parser, flag, words);
      if (option == nullptr || !shapes_engine(*option)) continue;
      flags.engine_key_ += fmt::format("{} {} {}\n", flag.key, flag.value.size(), flag.value);
    } catch (const Error& error) {
      fail<UsageError>("{}{}: {}", place, flag.key, error.what());
    }
  }
  try {
    parse_with_aliases(parser, words);
    if (parser.count("--hf-file") > 0) fail("write the file after the model's name and a colon");
    if (parser.count("--chat-template") > 0) flags.engine.chat_template_file.clear();
    std::string model = preset.model;
    flags.finish(parser, model);
    check_draft_flags(flags.engine);
  } catch (const std::runtime_error& error) {
    fail<UsageError>("{}{}", place, error.what());
  }
  // The section's own name comes first.
  if (parser.count("--alias") > 0) flags.service.further_names.push_back(flags.service.model_name);
  return flags;
}

server::ModelSettings ServedModelFlags::settings() const {
  const auto kept = std::make_shared<const ServedModelFlags>(*this);
  const auto adopt_sampling = [kept](const StoredSampling& stored, SamplingOptions& sampling) {
    adopt_unless_given(kept->given_, stored, sampling);
  };
  return {service, {engine_key_, "", {}, quantize, engine, keep_alive_, kept}, adopt_sampling};
}

std::unique_ptr<server::Models> ServedModelFlags::open(Host& host, const std::string& model) const {
  server::ServiceOptions own = service;
  // Of a path only the last part: clients need not learn where files are.
  own.model_file = path_exists(model) ? plain_path(model).filename().string() : model;
  if (own.model_name.empty()) own.model_name = own.model_file;
  EngineOptions options = engine;
  const auto path = resolve_for_chat(model, quantize, options);
  auto loaded = std::make_unique<ChatEngine>(host.resources(), path, options);
  server::check_request_defaults(own.defaults, loaded->vocabulary_size());
  loaded->require_scalable(server::Service{*loaded, own, 0}.adapter_scale());
  adopt_stored_sampling(given_, loaded->stored_sampling(), own.defaults.sampling);
  ModelFacts facts = facts_of(Checkpoint(path, options.overrides), loaded->dimensions());
  return std::make_unique<server::Models>(std::move(own), std::move(loaded), std::move(facts));
}

}  // namespace lathe
