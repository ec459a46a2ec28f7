#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <new>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/process.h"
#include "cli/suggestions.h"
#include "cluster/launch.h"
#include "flags/flag_aliases.h"

namespace lathe::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;
constexpr int kRejected = 3;

void add_commands(CLI::App& app) {
  set_help_format(app);
  app.set_version_flag("--version", "lathe " LATHE_VERSION);
  app.require_subcommand(1);
  for (const auto add : {add_run, add_serve, add_embed, add_bench, add_perplexity, add_gate,
                         add_eval, add_pack, add_verify, add_inspect, add_tokenize, add_convert,
                         add_pull, add_list, add_rm, add_completion}) {
    add(app);
  }
  set_examples(
      app,
      {{"Download a small model and chat", "lathe run HuggingFaceTB/SmolLM2-135M-Instruct"},
       {"Serve the APIs and the chat page", "lathe serve -m model.gguf"},
       {"A command's own flags and examples", "lathe serve --help"}},
      "Exit status: 0 done, 1 failed, 2 wrong usage, 3 rejected or undecided by gate.");
}

int dispatch(const std::vector<std::string>& arguments) {
  CLI::App app("Serves language and vision models on CPUs and NVIDIA GPUs.", "lathe");
  add_commands(app);
  if (arguments.empty()) {
    fmt::print(stderr, "{}", app.help());
    return kWrongUsage;
  }
  if (arguments.front() == "__complete") {
    print_suggestions(app, std::span(arguments).subspan(1));
    return 0;
  }
  try {
    parse_with_aliases(app, arguments);
  } catch (const Rejected&) {
    return kRejected;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  return 0;
}

}  // namespace
}  // namespace lathe::cli

int main(int argc, char** argv) {
  using namespace lathe;
  try {
    cli::prepare_process();
    cluster::undo_default_binding();
    const int status = cli::dispatch({argv + std::min(argc, 1), argv + argc});
    cli::finish_standard_output();
    return status;
  } catch (const UsageError& error) {
    log::write(log::Level::kError, error.what());
    return cli::kWrongUsage;
  } catch (const std::bad_alloc&) {
    log::error("out of memory; {}", kMemoryRemedy);
  } catch (const std::exception& error) {
    log::write(log::Level::kError, error.what());
  }
  return cli::kFailed;
}
