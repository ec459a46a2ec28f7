#include "cli/flag_aliases.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string_view>

#include "base/error.h"

namespace lathe::cli {
namespace {

struct FlagAlias {
  std::string_view alias;
  std::string_view long_name;
};

constexpr FlagAlias kFlagAliases[] = {
    {"-amb", "--attention-max-batch"},
    {"-cmoe", "--cpu-moe"},
    {"-cram", "--cache-ram"},
    {"-ctk", "--cache-type-k"},
    {"-ctv", "--cache-type-v"},
    {"-dev", "--device"},
    {"-fa", "--flash-attn"},
    {"-fmoe", "--fused-moe"},
    {"-hf", "--model"},
    {"-hfr", "--model"},
    {"-md", "--model-draft"},
    {"-mg", "--main-gpu"},
    {"-mla", "--mla-use"},
    {"-mm", "--mmproj"},
    {"-ncmoe", "--n-cpu-moe"},
    {"-ngl", "--n-gpu-layers"},
    {"-ngld", "--n-gpu-layers-draft"},
    {"-np", "--parallel"},
    {"-ot", "--override-tensor"},
    {"-rea", "--reasoning"},
    {"-rtr", "--run-time-repack"},
    {"-sm", "--split-mode"},
    {"-tb", "--threads-batch"},
    {"-to", "--timeout"},
    {"-ts", "--tensor-split"},
    {"-ub", "--ubatch-size"},
    {"--draft-n", "--draft-max"},
    {"--draft-n-min", "--draft-min"},
    {"--embedding", "--embeddings"},
    {"--gpu-layers", "--n-gpu-layers"},
    {"--gpu-layers-draft", "--n-gpu-layers-draft"},
    {"--hf-repo", "--model"},
    {"--no-ui", "--no-webui"},
    {"--predict", "--n-predict"},
    {"--spec-draft-model", "--model-draft"},
    {"--spec-draft-n-max", "--draft-max"},
    {"--spec-draft-n-min", "--draft-min"},
    {"--spec-draft-ngl", "--n-gpu-layers-draft"},
    {"--spec-draft-p-min", "--draft-p-min"},
    {"--temperature", "--temp"},
};

// Null if the command has no such flag.
const CLI::Option* find_flag(const CLI::App& command, const std::string& name) {
  return name.starts_with('-') ? command.get_option_no_throw(name) : nullptr;
}

std::string declared_spelling(const CLI::App& command, const std::string& given) {
  if (find_flag(command, given) != nullptr) return given;
  std::string name = given;
  std::ranges::replace(name, '_', '-');
  for (const FlagAlias& flag : kFlagAliases) {
    if (name == flag.alias) name = flag.long_name;
  }
  return find_flag(command, name) != nullptr ? name : given;
}

// CLI11 would read llama-server's -ag as `-a g`, and would blame the value of `--rpc HOST`.
void refuse_unknown_flag(const CLI::App& command, const std::string& argument) {
  const std::string name = argument.substr(0, argument.find('='));
  const bool is_letters =
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz-") == std::string::npos;
  const bool is_flag = name.starts_with("--") || (name.starts_with('-') && is_letters);
  if (is_flag && find_flag(command, name) == nullptr) {
    fail<UsageError>("{} is not a flag of `lathe serve`; --help lists them", name);
  }
}

}  // namespace

const CLI::App* find_command(const CLI::App& parent, const std::string& name) {
  const auto named =
      parent.get_subcommands([&](const CLI::App* each) { return each->check_name(name); });
  return named.empty() ? nullptr : named.front();
}

const CLI::Option* find_flag_or_alias(const CLI::App& command, const std::string& name) {
  return find_flag(command, declared_spelling(command, name));
}

void parse_with_aliases(CLI::App& app, std::vector<std::string> arguments) {
  const CLI::App* named = arguments.empty() ? nullptr : find_command(app, arguments[0]);
  const CLI::App& command = named == nullptr ? app : *named;
  for (size_t i = 0; i < arguments.size() && arguments[i] != "--"; ++i) {
    arguments[i] = declared_spelling(command, arguments[i]);
    if (const CLI::Option* flag = find_flag(command, arguments[i])) {
      i += flag->get_items_expected_min();
    } else if (command.get_name() == "serve") {
      refuse_unknown_flag(command, arguments[i]);
    }
  }
  std::ranges::reverse(arguments);  // as CLI11 takes them
  app.parse(arguments);
}

}  // namespace lathe::cli
