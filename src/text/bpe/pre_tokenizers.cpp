#include "text/bpe/pre_tokenizers.h"
#include "base/strings.h"
#include "text/excerpt.h"

#include <algorithm>
#include <array>
#include <utility>

namespace lathe::bpe {
namespace {

constexpr const char* kLlama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr const char* kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr const char* kQwen35Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr const char* kTekkenPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr const char* kGpt4oPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr const char* kSeedPattern =
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}{1}"
    "| ?[^\\s\\p{L}\\p{N}\r\n]+|\\s*[\r\n]+|\\s+(?!\\S)|\\s+";

constexpr const char* kMiniCpmPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}+)"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// Most, but not all, of the letters that have a case.
constexpr const char* kDeepSeekWordPattern =
    "\\s?[A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293"
    "\u0295-\u02AF\u0370-\u0373\u0376\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C"
    "\u038E-\u03A1\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5"
    "\u13F8-\u13FD\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77\u1D79-\u1D9A\u1E00-\u1F15"
    "\u1F18-\u1F1D\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D"
    "\u1F80-\u1FB4\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB"
    "\u1FE0-\u1FEC\u1FF2-\u1FF4\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124"
    "\u2126\u2128\u212A-\u212D\u212F-\u2134\u2139\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184"
    "\u2C00-\u2C7B\u2C7E-\u2CE4\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D\uA680-\uA69B\uA722-\uA76F"
    "\uA771-\uA787\uA78B-\uA78E\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A\uFF41-\uFF5A"
    "\U00010400-\U0001044F\U000104B0-\U000104D3\U000104D8-\U000104FB\U00010C80-\U00010CB2"
    "\U00010CC0-\U00010CF2\U000118A0-\U000118DF\U0001E900-\U0001E943]+";
constexpr const char* kDeepSeekPunctuationPattern =
    "\\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+";
constexpr const char* kDeepSeekScriptPattern = "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+";

constexpr const char* kDeepSeek3ScriptPattern = "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+";
constexpr const char* kDeepSeek3Pattern = R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+)"
                                          "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| "
                                          "?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+";

// GPT-4o's words, but without Han. PCRE2 cannot intersect classes, so these list what they exclude.
std::string kimi_pattern() {
  return fmt::format(
      R"(\p{{sc:Han}}+|{lead}{upper}*{lower}+{ending}|{lead}{upper}+{lower}*{ending}|{rest})",
      fmt::arg("lead", R"([^\r\n\p{L}\p{N}]?)"),
      fmt::arg("upper", R"([^\p{Ll}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{sc:Han}])"),
      fmt::arg("lower", R"([^\p{Lu}\p{Lt}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{sc:Han}])"),
      fmt::arg("ending", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"),
      fmt::arg("rest", R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"));
}

// A published vocabulary, by tokens that no other has at these ids. Fine-tunes only add to one.
struct Fingerprint {
  std::string_view pre;
  std::array<std::pair<size_t, std::string_view>, 3> tokens;
};

constexpr auto kFingerprints = std::to_array<Fingerprint>({
    {"llama-bpe", {{{1000, "indow"}, {30000, "Ġshrink"}, {128000, "<|begin_of_text|>"}}}},
    {"qwen2", {{{1000, "atus"}, {20000, "LANG"}, {30000, "Ġpec"}}}},
    {"tekken", {{{20000, "Ġtract"}, {30000, "_ids"}, {100000, "itoz"}}}},
    {"smollm", {{{1000, "()"}, {20000, "ĠBrow"}, {30000, "}/{"}}}},
    {"gpt-2", {{{1000, "ale"}, {20000, "ĠJunior"}, {30000, "ĠMineral"}}}},
    {"starcoder", {{{1000, "Comp"}, {20000, "zc"}, {30000, "(\"+"}}}},
    {"deepseek-coder", {{{1000, "åı¯"}, {20000, "ĠOri"}, {30000, "Ġchapters"}}}},
    {"deepseek-llm", {{{1000, "ty"}, {20000, "Socket"}, {30000, "é¸Ń"}}}},
});

std::string pre_tokenizer_names() {
  const auto names = transformed(known_pre_tokenizers(), &NamedPreTokenizer::name);
  return fmt::to_string(fmt::join(names, ", "));
}

}  // namespace

std::span<const NamedPreTokenizer> known_pre_tokenizers() {
  constexpr bool kAddBos = true;
  static const std::vector<NamedPreTokenizer> table = {
      {"gpt-2", {.patterns = {kGpt2Pattern}}},
      {"llama-bpe", {.patterns = {kLlama3Pattern}, .ignore_merges = true}, kAddBos},
      {"llama3", {.patterns = {kLlama3Pattern}, .ignore_merges = true}, kAddBos},
      {"llama-v3", {.patterns = {kLlama3Pattern}, .ignore_merges = true}, kAddBos},
      {"glm4", {.patterns = {kLlama3Pattern}, .ignore_merges = true}},
      {"falcon3", {.patterns = {kLlama3Pattern}, .ignore_merges = true}, kAddBos},
      {"lfm2", {.patterns = {kLlama3Pattern}, .ignore_merges = true}, kAddBos},
      {"glm5", {.patterns = {kLlama3Pattern}, .ignore_merges = true}},
      {"smaug-bpe", {.patterns = {kLlama3Pattern}}},
      {"chatglm-bpe", {.patterns = {kLlama3Pattern}}},
      {"dbrx", {.patterns = {kLlama3Pattern}}},
      {"gpt-4o", {.patterns = {kGpt4oPattern}}},
      {.name = "inkling2",
       .pre = {.patterns = {kGpt4oPattern}, .ignore_merges = true},
       .is_only_read = true},
      {"llama4", {.patterns = {kGpt4oPattern}}},
      {"tekken", {.patterns = {kTekkenPattern}, .ignore_merges = true}, kAddBos},
      {"pixtral", {.patterns = {kTekkenPattern}, .ignore_merges = true}, kAddBos},
      {"qwen2", {.patterns = {kQwen2Pattern}, .nfc = true}},
      {"deepseek-r1-qwen", {.patterns = {kQwen2Pattern}, .nfc = true}},
      {"qwen35", {.patterns = {kQwen35Pattern}, .nfc = true}},
      {"smollm", {.patterns = {kEachDigitPattern, kGpt2Pattern}}},
      {"starcoder", {.patterns = {kEachDigitPattern, kGpt2Pattern}}},
      {"refact", {.patterns = {kEachDigitPattern, kGpt2Pattern}}},
      {"mpt", {.patterns = {kGpt2Pattern}, .nfc = true}},
      {"granite-docling", {.patterns = {kGpt2Pattern}}},
      {"seed-coder", {.patterns = {kSeedPattern}}},
      {"minicpm5", {.patterns = {R"(\p{N}{1,3})", kMiniCpmPattern}, .ignore_merges = true}},
      {"deepseek-v3", {.patterns = {R"(\p{N}{1,3})", kDeepSeek3ScriptPattern, kDeepSeek3Pattern}}},
      {"joyai-llm", {.patterns = {R"(\p{N}{1,3})", kDeepSeek3ScriptPattern, kDeepSeek3Pattern}}},
      {"kimi-k2", {.patterns = {kimi_pattern()}, .ignore_merges = true}},
      {"deepseek-coder",
       {.patterns = {"[\r\n]", R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekScriptPattern,
                     kEachDigitPattern}}},
      {"deepseek-llm",
       {.patterns = {"[\r\n]", kDeepSeekWordPattern, kDeepSeekPunctuationPattern, R"(\s+$)",
                     kDeepSeekScriptPattern, kEachDigitPattern}}},
  };
  return table;
}

const NamedPreTokenizer& pre_tokenizer_named(std::string_view name) {
  for (const NamedPreTokenizer& known : known_pre_tokenizers()) {
    if (known.name == name) return known;
  }
  fail("tokenizer.ggml.pre {} is not supported; use the model's Hugging Face folder, or one of: {}",
       excerpt(name), pre_tokenizer_names());
}

const NamedPreTokenizer& pre_tokenizer_of(const StringList& tokens) {
  const auto is_there = [&](const auto& token) {
    return token.first < tokens.size() && tokens[token.first] == token.second;
  };
  for (const Fingerprint& fingerprint : kFingerprints) {
    if (std::ranges::all_of(fingerprint.tokens, is_there))
      return pre_tokenizer_named(fingerprint.pre);
  }
  fail(
      "tokenizer.ggml.pre does not say how to split text, and the vocabulary is not one that lathe "
      "recognises; convert the model again, or give --override-kv tokenizer.ggml.pre=str:NAME with "
      "one of: {}",
      pre_tokenizer_names());
}

}  // namespace lathe::bpe
