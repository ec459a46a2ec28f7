#include <CLI/CLI.hpp>
#include <limits>
#include <memory>

#include "base/paths.h"
#include "chat/chat_engine.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/engine_flags.h"
#include "cli/guard_flags.h"
#include "cli/help.h"
#include "cli/llama_server_flags.h"
#include "cli/model_argument.h"
#include "cli/sampling_flags.h"
#include "cli/value_flags.h"
#include "formats/hub_paths.h"
#include "host/host.h"
#include "server/chat_fields.h"
#include "server/server.h"

namespace lathe::cli {
namespace {

struct ServeArguments {
  std::string model;
  std::string quantize;
  size_t port = server::ServerOptions().port;
  EngineOptions engine;
  server::ServerOptions server;
  GuardFlags guards;
  LlamaServerFlags llama_server;
};

// A hub name as it is, and of a path only the last part: clients need not learn where files are.
std::string default_alias(const std::string& model) {
  return path_exists(model) ? plain_path(model).filename().string() : model;
}

// Flags that no request could run with are the fault of the command, not of each request.
void check_request_defaults(Request defaults, const ChatEngine& engine) {
  defaults.prompt = {0};
  try {
    validate(defaults, engine.vocabulary_size(), std::numeric_limits<size_t>::max());
  } catch (const RequestError& error) {
    throw UsageError(error.what());
  }
}

void check_template_variables(const server::ServiceOptions& service) {
  try {
    server::default_chat(service);
  } catch (const RequestError& error) {
    fail<UsageError>("--chat-template-kwargs{}{}", error.field().empty() ? "" : ": ", error.what());
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

void add_api_default_flags(CLI::App& command, server::ServiceOptions& service) {
  const auto store_variables = [&service](const std::string& text) {
    service.template_variables = text;
    check_template_variables(service);
  };
  using Pooling = StateQuery::Pooling;
  const FlagGroup group(command, "Defaults for requests");
  add_value_flag(command, "--chat-template-kwargs", "JSON", store_variables,
                 "Variables for the chat template");
  add_choice_flag<std::optional<bool>>(
      command, "--reasoning", service.reasoning,
      {{"auto", std::nullopt}, {"on", true}, {"off", false}},
      "Whether the model reasons (-rea); auto leaves it to the template");
  add_choice_flag<bool>(command, "--reasoning-format", service.separates_reasoning,
                        {{"auto", true}, {"deepseek", true}, {"none", false}},
                        "With none, reasoning stays in the answer, with its tags");
  add_token_limit_flag(command, "--reasoning-budget", service.reasoning_budget,
                       "Tokens of reasoning");
  add_choice_flag<std::optional<Pooling>>(
      command, "--pooling", service.pooling,
      {{"mean", Pooling::kMean}, {"last", Pooling::kLast}, {"none", Pooling::kNone}},
      "How a text's hidden states become its embedding; by default the model's own way, "
      "or mean");
  command.add_flag("--embeddings", service.embeds_for_any_name,
                   "Give a chat model's hidden states whichever model a request names");
}

void serve_model(const CLI::App& command, ServeArguments& arguments) {
  server::ServerOptions& options = arguments.server;
  arguments.guards.apply(options, arguments.engine);
  if (options.host.empty()) fail<UsageError>("--host needs an address, such as 127.0.0.1");
  options.port = static_cast<uint16_t>(arguments.port);
  if (options.service.model_name.empty())
    options.service.model_name = default_alias(arguments.model);
  check_draft_flags(arguments.engine);
  Host host;
  server::serve(options, [&](SamplingOptions& sampling) {
    auto engine = host.open(arguments.model, arguments.quantize, arguments.engine);
    check_request_defaults(options.service.defaults, *engine);
    adopt_stored_sampling(command, engine->stored_sampling(), sampling);
    return engine;
  });
}

void serve_on_ranks(CLI::App& command, ServeArguments& arguments) {
  read_llama_server_variables(command);
  if (command.count("MODEL") == 0) throw CLI::RequiredError("MODEL");
  arguments.llama_server.apply(command, arguments.engine);
  run_on_ranks(arguments.model, arguments.quantize, arguments.engine,
               [&] { serve_model(command, arguments); });
}

}  // namespace

void add_serve(CLI::App& app) {
  const auto arguments = std::make_shared<ServeArguments>();
  server::ServiceOptions& service = arguments->server.service;
  CLI::App& command =
      *app.add_subcommand("serve", "Serve a model through OpenAI's, Anthropic's and Ollama's APIs");
  add_model_argument(command, arguments->model);
  command.get_option("MODEL")->required(false);  // a variable may give it
  command.add_option("--host", arguments->server.host, "The address to listen on")
      ->type_name("ADDRESS")
      ->capture_default_str();
  add_count_flag(command, "--port", arguments->port, 0, UINT16_MAX, "The port; 0 for a free one");
  command.add_option("-a,--alias", service.model_name, "The model's name in replies");
  command.add_flag("--no-webui", service.hides_page, "Do not serve the chat page");
  add_count_flag(command, "--parallel", arguments->engine.parallel, 1, kMostParallel,
                 "Requests that run at once (-np); -1 for the default")
      ->transform([](const std::string& text) {
        return text == "-1" ? std::to_string(EngineOptions().parallel) : text;
      });
  add_token_limit_flag(command, "-n,--n-predict", service.defaults.max_tokens, "Tokens in a reply");
  add_chat_engine_flags(command, arguments->engine, arguments->quantize);
  add_sampling_flags(command, service.defaults.sampling);
  add_api_default_flags(command, service);
  arguments->guards.add_to(command);
  arguments->llama_server.add_to(command);
  set_examples(command, {{"The APIs and the chat page, on http://127.0.0.1:8080",
                          "lathe serve -m HuggingFaceTB/SmolLM2-135M-Instruct"},
                         {"A long context for one user",
                          "lathe serve -m model.gguf -c 65536 -np 1 -ctk q8_0"},
                         {"For other machines, which must send a key",
                          "lathe serve -m model.gguf --host 0.0.0.0 --api-key-file keys.txt"}});
  command.callback([&command, arguments] { serve_on_ranks(command, *arguments); });
}

}  // namespace lathe::cli
