#include "text/bpe/pre_tokenizers.h"

namespace lathe::bpe {
namespace {

constexpr const char* kLlama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr const char* kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr const char* kTekkenPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

}  // namespace

std::span<const NamedPreTokenizer> known_pre_tokenizers() {
  constexpr bool kAddBos = true;
  static const std::vector<NamedPreTokenizer> table = {
      {"gpt-2", {.patterns = {kGpt2Pattern}}},
      {"llama-bpe", {.patterns = {kLlama3Pattern}, .ignore_merges = true}, kAddBos},
      {"llama3", {.patterns = {kLlama3Pattern}, .ignore_merges = true}, kAddBos},
      {"llama-v3", {.patterns = {kLlama3Pattern}, .ignore_merges = true}, kAddBos},
      {"glm4", {.patterns = {kLlama3Pattern}, .ignore_merges = true}},
      {"smaug-bpe", {.patterns = {kLlama3Pattern}}},
      {"tekken", {.patterns = {kTekkenPattern}, .ignore_merges = true}, kAddBos},
      {"qwen2", {.patterns = {kQwen2Pattern}, .nfc = true}},
      {"deepseek-r1-qwen", {.patterns = {kQwen2Pattern}, .nfc = true}},
      {"smollm", {.patterns = {kEachDigitPattern, kGpt2Pattern}}},
      {"starcoder", {.patterns = {kEachDigitPattern, kGpt2Pattern}}},
      {"refact", {.patterns = {kEachDigitPattern, kGpt2Pattern}}},
      {"mpt", {.patterns = {kGpt2Pattern}, .nfc = true}},
  };
  return table;
}

const NamedPreTokenizer& pre_tokenizer_named(std::string_view name) {
  std::string names;
  for (const NamedPreTokenizer& known : known_pre_tokenizers()) {
    if (known.name == name) return known;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", known.name);
  }
  fail("tokenizer.ggml.pre {} is not supported; use the model's Hugging Face folder, or one of: {}",
       excerpt(name), names);
}

}  // namespace lathe::bpe
