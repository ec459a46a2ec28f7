#include "cli/help.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>
#include <set>

#include "base/strings.h"

namespace lathe::cli {
namespace {

constexpr size_t kHelpColumn = 30;
constexpr size_t kHelpWidth = 100;

std::string wrap_description(const std::string& text) {
  std::string wrapped;
  size_t line_start = 0;
  for (const std::string& word : CLI::detail::split(text, ' ')) {
    const bool is_full = kHelpColumn + wrapped.size() - line_start + word.size() >= kHelpWidth;
    if (!wrapped.empty()) wrapped += is_full ? '\n' : ' ';
    if (is_full) line_start = wrapped.size();
    wrapped += word;
  }
  return wrapped;
}

// CLI11 keeps them in the order of their addresses.
std::string sorted_names(const std::set<CLI::Option*>& options) {
  std::set<std::string> names;
  for (const CLI::Option* option : options) names.insert(option->get_name());
  return fmt::format("{}", fmt::join(names, ", "));
}

// Puts in words what CLI11 would write as `--isa TEXT:{avx2,neon}=avx2 Excludes: ...`.
class HelpFormatter final : public CLI::Formatter {
 public:
  // CLI11 marks the negation of a switch with {false}.
  std::string make_option_name(const CLI::Option* option, bool is_positional) const override {
    return replaced(Formatter::make_option_name(option, is_positional), "{false}", "");
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_positional() || option->get_items_expected_max() == 0) return "";
    const std::string name = value_choices(*option).empty() ? value_name(*option) : "WORD";
    if (option->get_items_expected_min() == 0) return fmt::format(" [{}]", name);
    std::string text;
    for (int i = 0; i < option->get_items_expected_min(); ++i) text += ' ' + name;
    return option->get_allow_extra_args() && option->get_expected_min() == 1 ? text + "..." : text;
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    std::vector<std::string> facts;
    const auto add = [&facts](std::string_view label, const std::string& value) {
      if (!value.empty()) facts.push_back(fmt::format("{} {}", label, value));
    };
    if (option->get_required() && !option->get_positional()) facts.emplace_back("required");
    add("one of", fmt::format("{}", fmt::join(value_choices(*option), ", ")));
    add("default", CLI::detail::trim_copy(option->get_default_str(), "[]"));
    add("needs", sorted_names(option->get_needs()));
    add("excludes", sorted_names(option->get_excludes()));
    const std::string details = facts.empty() ? "" : fmt::format(" [{}]", fmt::join(facts, "; "));
    return wrap_description(option->get_description() + details);
  }
};

}  // namespace

void set_help_format(CLI::App& app) {
  const auto formatter = std::make_shared<HelpFormatter>();
  formatter->column_width(kHelpColumn);
  formatter->label("SUBCOMMAND", "COMMAND");
  app.formatter(formatter);
  app.group("Commands");
}

void set_examples(CLI::App& command, std::initializer_list<Example> examples,
                  std::string_view notes) {
  std::string text = notes.empty() ? "Examples:" : fmt::format("{}\n\nExamples:", notes);
  for (const Example& example : examples) {
    text += fmt::format("\n  # {}\n  {}", example.purpose, example.command_line);
  }
  command.footer(text);
}

std::string value_name(const CLI::Option& option) {
  if (option.get_positional()) return option.get_name();
  const std::string type = option.get_type_name();
  // CLI11 adds its checks after a colon, but ROLE:TEXT and KEY=TYPE:VALUE have their own.
  return type.ends_with(":TEXT") || type.ends_with(":VALUE") ? type
                                                             : type.substr(0, type.find(':'));
}

// CLI11 tells them only within the type's name, as in TEXT:{f16,q8_0}.
std::vector<std::string> value_choices(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t open = type.find(":{");
  if (open == std::string::npos) return {};
  return CLI::detail::split(type.substr(open + 2, type.find('}', open) - open - 2), ',');
}

}  // namespace lathe::cli
