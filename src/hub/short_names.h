#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// The ways in which people write a model's name.
namespace lathe::hub {

// `org/repo` for `hf.co/org/repo` or the address of its page, and `org/repo:FILE` for that of a
// GGUF in it. Any other text stays as it is.
std::string without_site(std::string_view text);
// Ollama's clients add that tag to a name that has none.
std::string without_latest(std::string name);

// Those of `names` that `wanted` stands for. The site, letter case and Ollama's tag `latest` do not
// count. The first of these rules that fits any name decides:
// 1. the whole name;
// 2. the name without its `org/`;
// 3. also without its `:tag`, or a final `-GGUF` or `.gguf`;
// 4. its first words, as `smollm2` or `smollm2:135m` for SmolLM2-135M-Instruct.
std::vector<std::string> names_meant(std::span<const std::string> names, std::string_view wanted);
// The same for two names that are one by the first rule.
std::string plain_name(std::string_view name);

}  // namespace lathe::hub
