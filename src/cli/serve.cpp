#include <CLI/CLI.hpp>
#include <filesystem>
#include <memory>

#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/quantize_flag.h"
#include "server/server.h"

namespace lathe::cli {
namespace {

constexpr int64_t kMostParallel = 1024;

struct ServeArguments {
  std::string model;
  std::string quantize;
  size_t port = server::ServerOptions().port;
  EngineOptions engine;
  server::ServerOptions server;
};

// A hub name as it is, and of a path only the last part: clients need not learn where files are.
std::string default_alias(const std::string& model) {
  std::error_code ignored;
  if (!std::filesystem::exists(model, ignored)) return model;
  const std::filesystem::path path = std::filesystem::absolute(model).lexically_normal();
  return (path.has_filename() ? path : path.parent_path()).filename();
}

// Flags that no request could run with are the fault of the command, not of each request.
void check_request_defaults(Request defaults, const Engine& engine) {
  defaults.prompt = {0};
  try {
    validate(defaults, engine.vocabulary_size(), std::numeric_limits<size_t>::max());
  } catch (const RequestError& error) {
    throw UsageError(error.what());
  }
}

void serve_model(const ServeArguments& arguments) {
  server::ServerOptions options = arguments.server;
  if (options.host.empty()) fail<UsageError>("--host needs an address, such as 127.0.0.1");
  options.port = static_cast<uint16_t>(arguments.port);
  if (options.service.model_name.empty())
    options.service.model_name = default_alias(arguments.model);
  server::serve(options, [&] {
    EngineOptions resolved = arguments.engine;
    const auto path = resolve_with_projector(arguments.model, arguments.quantize, resolved);
    auto engine = std::make_unique<Engine>(path, resolved);
    check_request_defaults(options.service.defaults, *engine);
    return engine;
  });
}

}  // namespace

void add_serve(CLI::App& app) {
  const auto arguments = std::make_shared<ServeArguments>();
  server::ServiceOptions& service = arguments->server.service;
  CLI::App& command = *app.add_subcommand("serve", "Serve a model through OpenAI's HTTP API");
  add_model_argument(command, arguments->model);
  command.add_option("--host", arguments->server.host, "The address to listen on")
      ->capture_default_str();
  add_count_flag(command, "--port", arguments->port, 0, UINT16_MAX, "The port; 0 for a free one");
  command.add_option("-a,--alias", service.model_name, "The model's name in replies");
  add_count_flag(command, "--parallel", arguments->engine.parallel, 1, kMostParallel,
                 "Requests that run at once; also spelled -np");
  add_reply_limit_flag(command, service.defaults.max_tokens);
  add_engine_flags(command, arguments->engine);
  add_vision_flags(command, arguments->engine);
  add_cache_flags(command, arguments->engine);
  add_chat_template_flag(command, arguments->engine);
  add_quantize_flag(command, arguments->quantize);
  add_sampling_flags(command, service.defaults.sampling);
  command.callback([arguments] { serve_model(*arguments); });
}

}  // namespace lathe::cli
