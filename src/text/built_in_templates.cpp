#include "text/built_in_templates.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "formats/checkpoint.h"
#include "formats/ollama_files.h"
#include "text/tokenizer.h"

namespace lathe {
namespace {

// Mistral's versions differ in where the system message goes and in their spaces. `gap` stands
// after a marker. Version 1's tags are ordinary text.
constexpr std::string_view kMistralTemplate = R"(
{%- set rules = messages | selectattr('role', 'eq', 'system') | map(attribute='content') | list -%}
{%- set questions = messages | selectattr('role', 'eq', 'user') | list | length -%}
{%- set state = namespace(asked=0) -%}
{{- bos_token -}}
{%- for message in messages -%}
  {%- if message.role == 'user' -%}
    {%- set state.asked = state.asked + 1 -%}
    {%- if tools and version > 1 and state.asked == questions -%}
      {{- '[AVAILABLE_TOOLS]' ~ gap ~ tools | tojson ~ '[/AVAILABLE_TOOLS]' -}}
    {%- endif -%}
    {{- gap ~ '[INST] ' if version == 1 else '[INST]' ~ gap -}}
    {%- if rules and version < 7 and state.asked == (1 if version == 1 else questions) -%}
      {{- rules | join('\n\n') ~ '\n\n' -}}
    {%- endif -%}
    {{- message.content ~ (' [/INST]' if version == 1 else '[/INST]') -}}
  {%- elif message.tool_calls and version > 1 -%}
    {{- gap ~ message.content if message.content and version == 7 -}}
    {{- '[TOOL_CALLS]' ~ gap ~ '[' -}}
    {%- for call in message.tool_calls -%}
      {{- dict(name=call.function.name, arguments=call.function.arguments, id=call.id) | tojson -}}
      {{- ']' ~ eos_token if loop.last else ', ' -}}
    {%- endfor -%}
  {%- elif message.role == 'tool' and version > 1 -%}
    {{- '[TOOL_RESULTS]' ~ gap -}}
    {%- if version == 7 -%}
      {{- message.tool_call_id ~ '[TOOL_CONTENT]' ~ gap ~ message.content -}}
    {%- else -%}
      {{- dict(content=message.content, call_id=message.tool_call_id) | tojson -}}
    {%- endif -%}
    {{- '[/TOOL_RESULTS]' -}}
  {%- elif message.role == 'assistant' -%}
    {{- ' ' ~ message.content if version == 1 else gap ~ message.content.rstrip(' ') -}}
    {{- eos_token -}}
  {%- elif message.role != 'system' -%}
    {{- raise_exception('the role ' ~ message.role ~ ' is not known') -}}
  {%- elif version == 7 -%}
    {{- '[SYSTEM_PROMPT]' ~ gap ~ message.content ~ '[/SYSTEM_PROMPT]' -}}
  {%- elif not questions -%}
    {{- raise_exception('a system message needs a user message') -}}
  {%- endif -%}
{%- endfor -%}
)";

// A system message becomes the start of the user's text, as Gemma expects.
constexpr std::string_view kGemmaTemplate = R"(
{{- bos_token -}}
{%- for message in messages -%}
  {%- if message.role != ['user', 'assistant'][loop.index0 % 2] -%}
    {{- raise_exception('the user and the assistant must take turns') -}}
  {%- endif -%}
  {{- '<start_of_turn>' ~ loop.cycle('user', 'model') ~ '\n' -}}
  {{- message.content | trim ~ '<end_of_turn>\n' -}}
{%- endfor -%}
{{- '<start_of_turn>model\n' if add_generation_prompt -}}
)";

struct MistralName {
  std::string_view name;
  int version;
};
constexpr auto kMistralNames = std::to_array<MistralName>({{"mistral-v1", 1},
                                                           {"mistral-v3", 3},
                                                           {"mistral-v3-tekken", 3},
                                                           {"mistral-v7", 7},
                                                           {"mistral-v7-tekken", 7}});

bool has_marker(const Tokenizer& tokenizer, std::string_view text) {
  const std::optional<Token> token = tokenizer.single_token(text);
  return token && tokenizer.is_control(*token);
}

bool is_base_model(const Metadata& keys) {
  return std::ranges::any_of(std::array{"general.name", "general.finetune"}, [&](const char* key) {
    const std::string text = keys.text(key).value_or("");
    return contains(text, "Base") || contains(text, "base");
  });
}

}  // namespace

std::optional<std::string> template_of_name(std::string_view name, const Tokenizer& tokenizer) {
  for (const MistralName& known : kMistralNames) {
    if (known.name != name) continue;
    // SentencePiece wants a space after a marker, which most files have the tokenizer add.
    const bool needs_gap = !name.ends_with("tekken") && !tokenizer.adds_space_prefix();
    return fmt::format("{{%- set version, gap = {}, '{}' -%}}{}", known.version,
                       needs_gap ? " " : "", kMistralTemplate);
  }
  return std::nullopt;
}

std::optional<std::string> implied_template(const Checkpoint& checkpoint,
                                            const Tokenizer& tokenizer) {
  const Metadata& keys = checkpoint.metadata();
  // Ollama keeps a model's template in a file of its own.
  if (is_ollamas_gemma(keys) && has_marker(tokenizer, "<start_of_turn>")) {
    return std::string(kGemmaTemplate);
  }
  // Mistral Small 3.1. Nemo's vocabulary lacks the marker.
  if (keys.text("tokenizer.ggml.model") == "gpt2" && has_marker(tokenizer, "[SYSTEM_PROMPT]") &&
      has_marker(tokenizer, "[INST]") && !is_base_model(keys)) {
    return template_of_name("mistral-v7-tekken", tokenizer);
  }
  return std::nullopt;
}

}  // namespace lathe
