#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands.h"
#include "cli/help.h"
#include "cli/model_argument.h"
#include "flags/engine_flags.h"
#include "host/model_paths.h"

namespace lathe::cli {

void add_pull(CLI::App& app) {
  CLI::App* command = app.add_subcommand("pull", "Download or update a model, and print its path");
  const auto name = std::make_shared<std::string>();
  add_model_argument(*command, *name);
  command->get_option("MODEL")->description("A hub name: org/repo[:quant]");
  const auto overrides = std::make_shared<KeyOverrides>();
  add_override_flag(*command, *overrides);
  set_examples(*command,
               {{"A model in safetensors", "lathe pull HuggingFaceTB/SmolLM2-135M-Instruct"},
                {"One quant of a repository of GGUF files", "lathe pull org/repo:Q4_K_M"}});
  command->callback([name, overrides] { fmt::print("{}\n", pull(*name, *overrides).string()); });
}

}  // namespace lathe::cli
