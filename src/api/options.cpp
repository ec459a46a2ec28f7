#include "api/options.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "flags/engine_flags.h"
#include "flags/flag_aliases.h"
#include "flags/spelling.h"

namespace lathe::api {
namespace {

struct ProgramFlags {
  std::string_view flags;
  const char* remedy;
};

// These would change the whole process, or mean nothing without a server.
constexpr ProgramFlags kProgramFlags[] = {
    {"--verbose --verbosity --log-disable", "the log has a level for each line"},
    {"--numa", "start the program under numactl"},
    {"--hf-token", "set the variable HF_TOKEN"},
    {"--offline", "set the variable HF_HUB_OFFLINE to 1"},
    {"--list-devices", "run `lathe run --list-devices`"},
    {"--layer-split --rank-timeout", "only `lathe serve` and `lathe run` work under mpirun"},
    {"--keep-alive --slots --sse-ping-interval --tags --version", "leave it out"},
};

// Null for a flag that is an option.
const char* remedy_for(const CLI::Option& flag) {
  for (const ProgramFlags& kind : kProgramFlags) {
    if (is_in_list(flag.get_name(), kind.flags)) return kind.remedy;
  }
  return nullptr;
}

std::string option_name(std::string_view flag) { return replaced(flag.substr(2), "-", "_"); }

struct OptionParser {
  OptionParser() {
    parser.set_help_flag();
    flags.add_to(parser);
  }

  ServedModelFlags flags;
  CLI::App parser;
};

[[noreturn]] void refuse_unknown_option(const CLI::App& parser, const std::string& key) {
  std::vector<std::string> known;
  for (const std::string& flag : long_flags_of(parser)) {
    if (remedy_for(*parser.get_option(flag)) == nullptr) known.push_back(option_name(flag));
  }
  fail<UsageError>(
      "{:.60} is not an option; {}options have the names of the flags that "
      "`lathe serve --help` lists",
      key, did_you_mean(key, known));
}

std::string option_word(const std::string& key, const Json& value) {
  if (value.is_boolean()) return value == true ? "on" : "off";
  if (!value.is_string()) return dump_json(value);
  const auto& text = value.get_ref<const std::string&>();
  if (contains(text, '\0')) fail<UsageError>("{} must not hold a zero byte", key);
  return text;
}

void add_option_words(const CLI::App& parser, const std::string& key, const Json& value,
                      std::vector<std::string>& words) {
  const std::string flag = declared_spelling(parser, "--" + key);
  const CLI::Option* option = parser.get_option_no_throw(flag);
  if (option == nullptr) refuse_unknown_option(parser, key);
  if (const char* remedy = remedy_for(*option))
    fail<UsageError>("{} is not an option of the library; {}", key, remedy);
  if (value.is_null()) return;
  if (option->get_items_expected_max() == 0) {
    if (!value.is_boolean()) fail<UsageError>("{} must be true or false", key);
    return words.push_back(fmt::format("{}={}", flag, value.get<bool>()));
  }
  const bool repeats = option->get_items_expected_max() > 1 ||
                       option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll;
  std::vector<std::string> items;
  for (const Json& item : value.is_array() ? value : Json::array({value})) {
    items.push_back(option_word(key, item));
  }
  if (!repeats) items = {fmt::format("{}", fmt::join(items, ","))};
  for (const std::string& item : items) words.insert(words.end(), {flag, item});
}

}  // namespace

ServedModelFlags read_options(std::string_view json, std::string& model) {
  OptionParser own;
  try {
    const Json options = json.empty() ? Json::object() : parse_json(json, "options");
    if (!options.is_object()) fail("options must be a JSON object");
    std::vector<std::string> words;
    for (const auto& [key, value] : options.items())
      add_option_words(own.parser, key, value, words);
    std::ranges::reverse(words);  // as CLI11 takes them
    own.parser.parse(words);
    own.flags.finish(own.parser, model);
    check_draft_flags(own.flags.engine);
  } catch (const std::runtime_error& error) {
    throw UsageError(error.what());
  }
  return own.flags;
}

// A command between backticks keeps its flags, and so does a user's text that a quote opens.
std::string naming_options(std::string_view message) {
  if (!contains(message, '-')) return std::string(message);
  // Never destroyed, since a model's threads may log while the process ends.
  static const OptionParser& known = *new OptionParser();
  std::string named;
  bool is_in_command = false;
  for (size_t at = 0; at < message.size();) {
    const bool starts_word = at == 0 || message[at - 1] == ' ' || message[at - 1] == '(';
    if (message[at] != '-' || !starts_word || is_in_command) {
      is_in_command ^= message[at] == '`';
      named += message[at++];
      continue;
    }
    const std::string word(
        message.substr(at, message.find_first_not_of("abcdefghijklmnopqrstuvwxyz-", at) - at));
    const CLI::Option* flag = find_flag_or_alias(known.parser, word);
    const bool is_option = flag != nullptr && remedy_for(*flag) == nullptr;
    named += is_option ? option_name(word.starts_with("--") ? word : flag->get_name()) : word;
    at += word.size();
  }
  return named;
}

}  // namespace lathe::api
