#include "flags/flag_aliases.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string_view>

#include "base/ascii.h"
#include "base/error.h"
#include "base/strings.h"
#include "flags/foreign_flags.h"
#include "flags/spelling.h"

namespace lathe {
namespace {

struct FlagAlias {
  std::string_view alias;
  std::string_view long_name;
};

constexpr FlagAlias kFlagAliases[] = {
    {"-cmoe", "--cpu-moe"},
    {"-cram", "--cache-ram"},
    {"-ctk", "--cache-type-k"},
    {"-ctv", "--cache-type-v"},
    {"-dev", "--device"},
    {"-hf", "--model"},
    {"-hfd", "--model-draft"},
    {"-hff", "--hf-file"},
    {"-hfr", "--model"},
    {"-hfrd", "--model-draft"},
    {"-hft", "--hf-token"},
    {"-lm", "--load-mode"},
    {"-lv", "--verbosity"},
    {"-md", "--model-draft"},
    {"-mg", "--main-gpu"},
    {"-mm", "--mmproj"},
    {"-ncmoe", "--n-cpu-moe"},
    {"-ngl", "--n-gpu-layers"},
    {"-ngld", "--n-gpu-layers-draft"},
    {"-np", "--parallel"},
    {"-ot", "--override-tensor"},
    {"-rea", "--reasoning"},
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
    {"--hf-repo-draft", "--model-draft"},
    {"--log-verbose", "--verbose"},
    {"--log-verbosity", "--verbosity"},
    {"--no-mmproj-auto", "--no-mmproj"},
    {"--no-ui", "--no-webui"},
    {"--num-predict", "--n-predict"},
    {"--predict", "--n-predict"},
    {"--spec-draft-hf", "--model-draft"},
    {"--spec-draft-model", "--model-draft"},
    {"--spec-draft-n-max", "--draft-max"},
    {"--spec-draft-n-min", "--draft-min"},
    {"--spec-draft-ngl", "--n-gpu-layers-draft"},
    {"--temperature", "--temp"},
    {"--typical-p", "--typical"},
    {"--ui", "--webui"},
    {"--usage", "--help"},
};

// Null if the command has no such flag.
const CLI::Option* find_flag(const CLI::App& command, const std::string& name) {
  return name.starts_with('-') ? command.get_option_no_throw(name) : nullptr;
}

std::string path_of(const CLI::App& command) {
  const CLI::App* parent = command.get_parent();
  return (parent == nullptr ? "" : path_of(*parent) + " ") + command.get_name();
}

// CLI11 would blame the value of `--unknown VALUE`, and read llama-server's -ab as `-a b`.
void refuse_unknown_flag(const CLI::App& command, const std::string& argument) {
  const std::string name = argument.substr(0, argument.find('='));
  const bool is_letters =
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz-") == std::string::npos;
  const bool is_flag = (name.starts_with("--") && !contains(name, ' ')) ||
                       (name.starts_with('-') && is_letters && command.get_name() == "serve");
  if (is_flag && find_flag(command, name) == nullptr) {
    fail<UsageError>("{} is not a flag of `{}`; {}--help lists them", name, path_of(command),
                     did_you_mean(name, long_flags_of(command)));
  }
}

const CLI::App& require_command(const CLI::App& parent, const std::string& name) {
  if (const CLI::App* command = find_command(parent, name)) return *command;
  const auto name_of = [](const CLI::App* each) { return each->get_name(); };
  fail<UsageError>("'{}' is not a command; {}`{} --help` lists them", name,
                   did_you_mean(name, transformed(parent.get_subcommands({}), name_of)),
                   path_of(parent));
}

bool is_word(const std::string& argument) {
  return !argument.starts_with('-') || argument.size() == 1 || ascii::is_digit(argument[1]);
}

// A list in CLI11 would take the brackets and commas out of a word such as [a,b].
void join_words(std::vector<std::string>& arguments, std::span<const size_t> places) {
  for (size_t i = places.size(); i-- > 1;) {
    arguments[places[i - 1]] += " " + arguments[places[i]];
    arguments.erase(arguments.begin() + static_cast<ptrdiff_t>(places[i]));
  }
}

}  // namespace

std::string declared_spelling(const CLI::App& command, const std::string& given) {
  if (find_flag(command, given) != nullptr) return given;
  std::string name = given;
  std::ranges::replace(name, '_', '-');
  for (const FlagAlias& flag : kFlagAliases) {
    if (name == flag.alias) name = flag.long_name;
  }
  return find_flag(command, name) != nullptr ? name : given;
}

const CLI::App* find_command(const CLI::App& parent, const std::string& name) {
  const auto named =
      parent.get_subcommands([&](const CLI::App* each) { return each->check_name(name); });
  return named.empty() ? nullptr : named.front();
}

const CLI::Option* find_flag_or_alias(const CLI::App& command, const std::string& name) {
  return find_flag(command, declared_spelling(command, name));
}

std::vector<std::string> long_flags_of(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

void parse_with_aliases(CLI::App& app, std::vector<std::string> arguments) {
  const CLI::App* command = &app;
  size_t i = 0;
  while (i < arguments.size() && is_word(arguments[i]) && !command->get_subcommands({}).empty()) {
    command = &require_command(*command, arguments[i++]);
  }
  std::vector<size_t> words;
  bool is_model_a_word = true;
  while (i < arguments.size() && arguments[i] != "--") {
    arguments[i] = declared_spelling(*command, arguments[i]);
    const CLI::Option* flag = find_flag(*command, arguments[i]);
    if (flag == nullptr && command->get_name() == "serve") {
      const size_t foreign = pass_over_foreign_flag(std::span(arguments).subspan(i));
      arguments.erase(arguments.begin() + i, arguments.begin() + i + foreign);
      if (foreign > 0) continue;
    }
    // A parser of flags within a flag has no name, and no --help to point to.
    if (flag == nullptr && !command->get_name().empty())
      refuse_unknown_flag(*command, arguments[i]);
    if (is_word(arguments[i])) words.push_back(i);
    if (arguments[i].starts_with("-m") ||
        is_among(arguments[i].substr(0, 8), {"--model", "--model="})) {
      is_model_a_word = false;
    }
    i += 1 + (flag == nullptr ? 0 : flag->get_items_expected_min());
  }
  while (++i < arguments.size()) words.push_back(i);
  if (command->get_name() == "run" && !words.empty()) {
    join_words(arguments, std::span(words).subspan(is_model_a_word ? 1 : 0));
  }
  std::ranges::reverse(arguments);  // as CLI11 takes them
  app.parse(arguments);
}

}  // namespace lathe
