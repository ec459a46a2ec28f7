#pragma once

#include <string_view>

// Each takes any bytes. It may return, or throw `Error` to refuse them; all else is a finding.
// docs/fuzzing.md gives the form of each one's input.
namespace lathe::fuzz {

void try_json(std::string_view input);
void try_gguf(std::string_view input);
void try_safetensors(std::string_view input);
void try_tokenizer(std::string_view input);
void try_jinja(std::string_view input);
void try_schema(std::string_view input);
void try_gbnf(std::string_view input);
void try_tool_calls(std::string_view input);
void try_request(std::string_view input);
void try_saved_cache(std::string_view input);

}  // namespace lathe::fuzz
