#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <array>
#include <memory>
#include <string_view>

#include "base/embedded_file.h"
#include "cli/commands.h"
#include "cli/help.h"

namespace lathe::cli {
namespace {

constexpr std::array kCompletionScripts{
#include "completion_scripts.inc"
};

}  // namespace

void add_completion(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("completion", "Print the script that lets a shell complete with Tab");
  const auto shell = std::make_shared<std::string>();
  command.add_option("SHELL", *shell, "The shell")
      ->transform(CLI::IsMember({"bash", "zsh", "fish"}, CLI::ignore_case))
      ->required();
  set_examples(command, {{"In ~/.bashrc", R"sh(eval "$(lathe completion bash)")sh"},
                         {"In ~/.zshrc, after compinit", R"sh(eval "$(lathe completion zsh)")sh"},
                         {"In ~/.config/fish/config.fish", "lathe completion fish | source"}});
  command.callback([shell] {
    for (const EmbeddedFile& script : kCompletionScripts) {
      if (script.path == "/lathe." + *shell) fmt::print("{}", script.bytes);
    }
  });
}

}  // namespace lathe::cli
