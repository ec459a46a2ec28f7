#include <CLI/CLI.hpp>
#include <memory>

#include "base/log.h"
#include "base/paths.h"
#include "cli/commands.h"
#include "cli/guard_flags.h"
#include "cli/help.h"
#include "cli/model_argument.h"
#include "cli/on_ranks.h"
#include "cluster/launch.h"
#include "flags/engine_flags.h"
#include "flags/serve_model_flags.h"
#include "flags/value_flags.h"
#include "server/models.h"
#include "server/server.h"

namespace lathe::cli {
namespace {

constexpr int64_t kMostLoadedModels = 1024;

struct ServeArguments {
  std::string model;
  size_t port = server::ServerOptions().port;
  ServedModelFlags flags;
  server::ServerOptions server;
  GuardFlags guards;
  std::filesystem::path models_folder;
  std::filesystem::path presets_file;
  LoadLimits limits;
};

void settle_server_flags(ServeArguments& arguments) {
  arguments.guards.apply(arguments.server, arguments.flags.engine);
  if (arguments.server.host.empty()) fail<UsageError>("--host needs an address, such as 127.0.0.1");
  if (contains(arguments.server.host, ',') || arguments.server.host.ends_with(".sock")) {
    fail<UsageError>("--host takes one address, and no Unix socket; a reverse proxy can add those");
  }
  arguments.server.port = static_cast<uint16_t>(arguments.port);
  check_draft_flags(arguments.flags.engine);
}

void serve_one_model(ServeArguments& arguments) {
  settle_server_flags(arguments);
  Host host;
  server::serve(arguments.server, [&] { return arguments.flags.open(host, arguments.model); });
}

void check_flags_without_model(const CLI::App& command, const ServeArguments& arguments) {
  if (cluster::launched_ranks() > 1) fail<UsageError>("under mpirun, name one model with -m");
  for (const char* flag : {"--alias", "--lora", "--lora-scaled", "--mmproj", "--model-draft"}) {
    if (command.count(flag) == 0) continue;
    fail<UsageError>("{} is for one model; name that with -m, or put the flag in a preset", flag);
  }
  if (!arguments.models_folder.empty() && !is_folder(arguments.models_folder)) {
    fail<UsageError>("--models-dir: {} is not a folder", arguments.models_folder.string());
  }
}

server::WrittenPresets written_presets(const ServeArguments& arguments) {
  PresetsFile file;
  if (!arguments.presets_file.empty()) file = read_presets(arguments.presets_file);
  const ServedModelFlags common = arguments.flags.with(file.common);
  if (!common.service.model_name.empty())
    fail<UsageError>("[*] is for all models, so it has no alias");
  return {file.presets, [common](const Preset& preset) { return common.with(preset).settings(); }};
}

void serve_all_models(const CLI::App& command, ServeArguments& arguments) {
  check_flags_without_model(command, arguments);
  settle_server_flags(arguments);
  const server::CatalogOptions catalog{arguments.models_folder, written_presets(arguments),
                                       [&] { return written_presets(arguments); }};
  // The budget counts only RAM, and the first model would take all of a card that it can use.
  if (catalog.written.configure({}).recipe.options.gpu.is_wanted() &&
      command.count("--models-max") == 0) {
    arguments.limits.most_models = 1;
  }
  Host host;
  server::serve(arguments.server,
                [&] { return std::make_unique<server::Models>(host, catalog, arguments.limits); });
}

void start_serving(CLI::App& command, ServeArguments& arguments) {
  const bool asks_for_several = command.count("--models-dir") + command.count("--models-preset") +
                                    command.count("--allow-manage") >
                                0;
  read_llama_server_variables(command);
  arguments.flags.finish(command, arguments.model);
  if (command.count("MODEL") == 0) return serve_all_models(command, arguments);
  if (asks_for_several) {
    fail<UsageError>(
        "--models-dir, --models-preset and --allow-manage are for a server of several models; "
        "leave out -m");
  }
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group() != kSeveralModelsGroup || option->count() == 0) continue;
    log::info("{} has no effect: the model of -m is the only one, and stays loaded",
              option->get_name());
  }
  run_on_ranks(arguments.model, arguments.flags.quantize, arguments.flags.engine,
               [&] { serve_one_model(arguments); });
}

void add_several_models_flags(CLI::App& command, ServeArguments& arguments) {
  const FlagGroup group(command, kSeveralModelsGroup);
  add_path_flag(command, "--models-dir", arguments.models_folder,
                "A folder of models to serve beside the downloaded ones");
  add_path_flag(command, "--models-preset", arguments.presets_file,
                "An INI file that gives models names and flags");
  add_count_flag(command, "--models-max", arguments.limits.most_models, 0, kMostLoadedModels,
                 "Models that may be loaded at once; 0 for as many as fit");
  add_size_flag(
      command, "--models-memory", 1,
      [&arguments](size_t bytes) { arguments.limits.memory = bytes; },
      "Memory for all weights and KV caches, such as 20G; by default, what is free");
  command.add_flag("--models-autoload,!--no-models-autoload", arguments.server.loads_on_demand,
                   "Whether any request may load its model, or only /models/load");
  command.add_flag("--allow-manage", arguments.server.allows_managing,
                   "Let clients download, create and delete models");
}

}  // namespace

void add_serve(CLI::App& app) {
  const auto arguments = std::make_shared<ServeArguments>();
  CLI::App& command =
      *app.add_subcommand("serve", "Serve models through OpenAI's, Anthropic's and Ollama's APIs");
  add_model_argument(command, arguments->model);
  command.get_option("MODEL")->required(false)->description(
      "A GGUF file, a Hugging Face folder, or org/repo[:quant]; by default, all local models");
  command.add_option("--host", arguments->server.host, "The address to listen on")
      ->type_name("ADDRESS")
      ->capture_default_str();
  add_count_flag(command, "--port", arguments->port, 0, UINT16_MAX, "The port; 0 for a free one");
  command.add_flag("--no-webui,!--webui", arguments->server.hides_page,
                   "Do not serve the chat page");
  add_several_models_flags(command, *arguments);
  arguments->flags.add_to(command);
  arguments->guards.add_to(command);
  set_examples(
      command,
      {{"The APIs and the chat page, on http://127.0.0.1:8080",
        "lathe serve -m HuggingFaceTB/SmolLM2-135M-Instruct"},
       {"Every downloaded model, each loaded when a request names it", "lathe serve"},
       {"A long context for one user", "lathe serve -m model.gguf -c 65536 -np 1 -ctk q8_0"},
       {"For other machines, which must send a key",
        "lathe serve -m model.gguf --host 0.0.0.0 --api-key-file keys.txt"}},
      "llama-server's other flags are known too. Each logs that it has no effect, or is "
      "refused.");
  command.callback([&command, arguments] { start_serving(command, *arguments); });
}

}  // namespace lathe::cli
