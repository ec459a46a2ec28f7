#include "server/ollama/go_template.h"

#include <vector>

#include "base/error.h"
#include "base/strings.h"

namespace lathe::server::ollama {
namespace {

// Renders the exchange for each answer in the history, and then up to `.Response` for the last
// prompt, as Ollama does. A last answer is left open, so that it can be continued.
constexpr std::string_view kExchanges = R"(
{%- set turn = namespace(System='', Prompt='', Response='') -%}
{%- for message in messages -%}
  {%- if message.role == 'system' -%}
    {%- set turn.System = turn.System ~ ('\n\n' if turn.System else '') ~ message.content -%}
  {%- elif message.role == 'user' -%}
    {%- set turn.Prompt = turn.Prompt ~ ('\n\n' if turn.Prompt else '') ~ message.content -%}
  {%- elif message.role == 'assistant' and not message.tool_calls -%}
    {%- set turn.Response = message.content -%}
  {%- else -%}
    {{- raise_exception('this template has no place for tools') -}}
  {%- endif -%}
  {%- if message.role == 'assistant' or loop.last -%}
    {%- set is_open = message.role != 'assistant' -%}
    EXCHANGE
    {%- set turn.System = '' -%}{%- set turn.Prompt = '' -%}{%- set turn.Response = '' -%}
  {%- endif -%}
{%- endfor -%}
)";

class GoTranslator {
 public:
  std::string translate(std::string_view rest) {
    for (size_t open = 0; (open = rest.find("{{")) != std::string_view::npos;) {
      const size_t close = rest.find("}}", open + 2);
      if (close == std::string_view::npos) fail("an action is not closed");
      std::string_view action = rest.substr(open + 2, close - open - 2);
      const bool trims_before = action.starts_with('-');
      action.remove_prefix(trims_before ? 1 : 0);
      const bool trims_after = action.ends_with('-');
      action.remove_suffix(trims_after ? 1 : 0);
      add_text(trims_before ? without_trailing(rest.substr(0, open)) : rest.substr(0, open));
      add_action(trimmed(action));
      rest = trims_after ? without_leading(rest.substr(close + 2)) : rest.substr(close + 2);
    }
    add_text(rest);
    if (!has_else_.empty()) fail("an if has no end");
    if (!has_prompt_) fail("it has no .Prompt");
    if (!has_response_) add_output("turn.Response");
    return replaced(kExchanges, "EXCHANGE", jinja_);
  }

 private:
  void add_output(std::string_view expression) {
    jinja_ += fmt::format("{{{{- {}{} -}}}}", expression, has_response_ ? " if not is_open" : "");
  }

  void add_text(std::string_view text) {
    if (text.empty()) return;
    std::string quoted = replaced(replaced(text, "\\", "\\\\"), "'", "\\'");
    quoted = replaced(replaced(quoted, "\n", "\\n"), "\r", "\\r");
    add_output("'" + quoted + "'");
  }

  static std::string variable(std::string_view name) {
    if (!is_in_list(name, ".System .Prompt .Response")) {
      fail("only .System, .Prompt and .Response are known, with if, else and end, not '{:.40}'",
           name);
    }
    return fmt::format("turn{}", name);
  }

  void add_action(std::string_view action) {
    if (action.starts_with("/*") && action.ends_with("*/")) return;
    if (action.starts_with("if ")) {
      jinja_ += fmt::format("{{%- if {} -%}}", variable(trimmed(action.substr(3))));
      has_else_.push_back(false);
    } else if (action == "else") {
      if (has_else_.empty() || has_else_.back()) fail("an else has no if");
      jinja_ += "{%- else -%}";
      has_else_.back() = true;
    } else if (action == "end") {
      if (has_else_.empty()) fail("an end has no if");
      jinja_ += "{%- endif -%}";
      has_else_.pop_back();
    } else {
      add_output(variable(action));
      has_prompt_ |= action == ".Prompt";
      has_response_ |= action == ".Response";
    }
  }

  std::string jinja_;
  std::vector<bool> has_else_;  // for each open if
  bool has_prompt_ = false;
  bool has_response_ = false;
};

}  // namespace

std::string jinja_of_go_template(std::string_view source) {
  return GoTranslator().translate(source);
}

}  // namespace lathe::server::ollama
