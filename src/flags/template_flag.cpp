#include "flags/template_flag.h"

#include <fmt/ranges.h>

#include <array>
#include <string_view>

#include "base/error.h"
#include "base/strings.h"
#include "flags/value_flags.h"
#include "text/chat_template.h"

namespace lathe {
namespace {

// A format in which every turn is its role and its text between fixed marks.
struct TurnMarks {
  std::string_view name;
  std::string_view before_role;
  std::string_view after_role;
  std::string_view after_text;
  bool trims = false;
};

constexpr auto kNamedFormats = std::to_array<TurnMarks>({
    {"chatml", "<|im_start|>", R"(\n)", R"(<|im_end|>\n)"},
    {"llama3", "<|start_header_id|>", R"(<|end_header_id|>\n\n)", "<|eot_id|>", true},
    {"phi3", "<|", R"(|>\n)", R"(<|end|>\n)"},
    {"phi4", "<|im_start|>", "<|im_sep|>", "<|im_end|>"},
});

// Each role's whole opening is the template's own text, since Phi-3's is one special token.
std::string source_of(const TurnMarks& marks) {
  const auto opening = [&](std::string_view role) {
    return fmt::format("'{}{}{}'", marks.before_role, role, marks.after_role);
  };
  const auto entry = [&](const char* role) { return fmt::format("'{}': {}", role, opening(role)); };
  constexpr std::array kRoles{"system", "user", "assistant"};
  return fmt::format(
      "{{%- set openings = {{{}}} -%}}\n"
      "{{%- for message in messages -%}}\n"
      "  {{{{- openings[message.role] or raise_exception('this role is not known') -}}}}\n"
      "  {{{{- message.content{} -}}}}{{{{- '{}' -}}}}\n"
      "{{%- endfor -%}}\n"
      "{{{{- {} if add_generation_prompt -}}}}\n",
      fmt::join(transformed(kRoles, entry), ", "), marks.trims ? " | trim" : "", marks.after_text,
      opening("assistant"));
}

std::string format_names() {
  return fmt::format("{}", fmt::join(transformed(kNamedFormats, &TurnMarks::name), ", "));
}

std::string read_template(const std::string& text) {
  for (const TurnMarks& marks : kNamedFormats) {
    if (marks.name == text) return source_of(marks);
  }
  if (!contains(text, "messages") || !contains(text, '{')) {
    fail<UsageError>(
        "--chat-template takes a Jinja template that uses `messages`, or one of {}, not '{:.60}'; "
        "leave it out for the model's own, or give --chat-template-file",
        format_names(), text);
  }
  try {
    return ChatTemplate::from_source(text, "--chat-template", {}).source();
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

}  // namespace

void TemplateFlag::add_to(CLI::App& command) {
  add_value_flag(
      command, "--chat-template", "TEXT",
      [this](const std::string& text) { source_ = read_template(text); },
      "A Jinja chat template, or one of " + format_names())
      ->excludes("--chat-template-file");
}

// The file has no name in any folder, so nothing is left behind.
void TemplateFlag::apply(EngineOptions& options) {
  if (source_.empty() || !options.chat_template_file.empty()) return;
  std::FILE* file = std::tmpfile();
  if (file == nullptr) fail_system("--chat-template needs a temporary file");
  file_.reset(file, std::fclose);
  if (std::fwrite(source_.data(), 1, source_.size(), file) != source_.size() ||
      std::fseek(file, 0, SEEK_SET) != 0) {
    fail_system("--chat-template needs a temporary file");
  }
  options.chat_template_file = fmt::format("/dev/fd/{}", fileno(file));
}

}  // namespace lathe
