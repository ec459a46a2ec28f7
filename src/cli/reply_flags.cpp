#include "cli/reply_flags.h"

#include "base/strings.h"
#include "flags/flag_aliases.h"
#include "flags/sampling_flags.h"
#include "flags/spelling.h"
#include "flags/value_flags.h"
#include "text/grammar/pattern.h"

namespace lathe::cli {
namespace {

// It is compiled here too, so that a fault shows before the model loads.
std::optional<Json> read_schema(const std::string& text) {
  if (text == "none") return std::nullopt;
  const Json schema =
      trimmed(text).starts_with('{') ? parse_json(text, "--json-schema") : read_json_file(text);
  try {
    Pattern::json(schema, schema, Pattern::Strictness::kStrict);
  } catch (const SchemaError& error) {
    fail<UsageError>("--json-schema cannot be enforced: {}", error.what());
  }
  return std::optional(schema);
}

}  // namespace

void add_reply_flags(CLI::App& command, ReplyOptions& options) {
  Request& request = options.request;
  const auto store_schema = [&options](const std::string& text) {
    options.schema = read_schema(text);
  };

  add_token_limit_flag(command, "-n,--n-predict", request.max_tokens, "The most tokens in a reply");
  command.add_option("--stop", request.stop, "End a reply at this text; may be repeated")
      ->allow_extra_args(false);
  refuse_empty(add_value_flag(command, "-j,--json-schema", "JSON|FILE", store_schema,
                              "Answer in JSON that is valid under this schema"));
  add_reasoning_flag(command, options.reasoning);
  add_sampling_flags(command, request.sampling);
}

void set_reply_option(ReplyOptions& options, const std::string& name, const std::string& value) {
  ReplyOptions changed = options;
  CLI::App parser;
  parser.set_help_flag();
  add_reply_flags(parser, changed);
  const std::string flag =
      declared_spelling(parser, fmt::format("--{}", without_leading(name, "-")));
  if (find_flag_or_alias(parser, flag) == nullptr) {
    const auto bare = [](const std::string& each) { return each.substr(2); };
    fail("there is no setting {}; {}/set lists them", name,
         did_you_mean(name, transformed(long_flags_of(parser), bare)));
  }
  if (value.empty()) fail("give a value too, as in /set temp 0.5");
  try {
    parser.parse(std::vector{value, flag});
  } catch (const CLI::ParseError& error) {
    fail("{}", without_leading(error.what(), "-"));
  }
  validate(changed.request.sampling);
  validate_stops(changed.request.stop);
  options = std::move(changed);
}

std::string list_reply_options(ReplyOptions options) {
  CLI::App parser;
  parser.set_help_flag();
  add_reply_flags(parser, options);
  const Request& request = options.request;
  const auto show = [&parser](const char* flag, const std::string& value) {
    parser.get_option(flag)->default_str(value);
  };
  if (request.max_tokens) show("--n-predict", std::to_string(*request.max_tokens));
  if (request.sampling.seed) show("--seed", std::to_string(*request.sampling.seed));
  if (!request.stop.empty()) show("--stop", dump_json(request.stop));
  if (options.schema) show("--json-schema", dump_json(*options.schema));
  if (options.reasoning) show("--reasoning", *options.reasoning ? "on" : "off");
  std::string list;
  for (const CLI::Option* option : parser.get_options()) {
    list += fmt::format("{:<22}{}\n", option->get_lnames().front(), option->get_default_str());
  }
  return list;
}

}  // namespace lathe::cli
