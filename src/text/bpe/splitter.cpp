#include "text/bpe/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <new>

#include "base/strings.h"
#include "base/utf8.h"
#include "text/bpe/spec.h"
#include "text/excerpt.h"

namespace lathe::bpe {
namespace {

constexpr size_t kMaxSplitPatterns = 16;

std::string pcre2_message(int code) {
  std::array<PCRE2_UCHAR, 256> buffer{};
  pcre2_get_error_message(code, buffer.data(), buffer.size());
  return reinterpret_cast<const char*>(buffer.data());
}

[[noreturn]] void refuse_pattern(std::string_view pattern, std::string_view reason) {
  fail("the pre-tokenizer's pattern {} is not supported: {}", excerpt(pattern), reason);
}

std::string translate_escape(char escaped, std::string_view pattern) {
  // PCRE2's own \s also takes U+180E, which Unicode no longer counts as a space.
  if (escaped == 's') return R"(\p{White_Space})";
  if (escaped == 'S') return R"(\P{White_Space})";
  constexpr std::string_view kSameInBoth = "dDfnpPrtxAz";
  if (std::isalpha(static_cast<uint8_t>(escaped)) != 0 && !contains(kSameInBoth, escaped)) {
    refuse_pattern(pattern, fmt::format("it uses \\{}", escaped));
  }
  return {'\\', escaped};
}

std::string translate_pattern(std::string_view pattern) {
  std::string result;
  bool in_class = false;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const std::string_view rest = pattern.substr(at);
    if (rest[0] == '\\' && rest.size() > 1) {
      result += translate_escape(pattern[++at], pattern);
      continue;
    }
    if (in_class && (rest[0] == '[' || rest.starts_with("&&"))) {
      refuse_pattern(pattern, "it nests or intersects character classes");
    }
    if (rest[0] == '[' || rest[0] == ']') in_class = rest[0] == '[';
    result += rest[0];
  }
  return result;
}

std::shared_ptr<pcre2_code> compile_pattern(std::string_view pattern) {
  const std::string translated = translate_pattern(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, nullptr);
  if (code == nullptr) refuse_pattern(pattern, pcre2_message(error));
  // Where executable memory is forbidden, the interpreter gives the same matches more slowly.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  return {code, pcre2_code_free};
}

}  // namespace

// The state of one call of `split`.
class Splitter::Run {
 public:
  Run(const Splitter& splitter, size_t text_size, const Sink& sink)
      : patterns_(splitter.patterns_), sink_(sink) {
    if (!match_ || !context_) throw std::bad_alloc();
    // A sound pattern may go back over one long word a few times, and no more.
    const size_t steps = 10'000'000 + 16 * text_size;
    pcre2_set_match_limit(context_.get(),
                          std::min<size_t>(steps, std::numeric_limits<uint32_t>::max()));
  }

  // `text` is well-formed UTF-8.
  void cut(std::string_view text, size_t level) {
    if (text.empty()) return;
    if (level == patterns_.size()) return sink_(text);
    for (size_t done = 0; done < text.size();) {
      const auto [begin, end] = next_match(*patterns_[level], text, done);
      cut(text.substr(done, begin - done), level + 1);
      cut(text.substr(begin, end - begin), level + 1);
      done = end;
    }
  }

 private:
  // An empty range at the end of `text` if there is none.
  std::pair<size_t, size_t> next_match(const pcre2_code& pattern, std::string_view text,
                                       size_t from) {
    const int result =
        pcre2_match(&pattern, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                    PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match_.get(), context_.get());
    if (result == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
    if (result < 0) fail("the pre-tokenizer's pattern failed: {}", pcre2_message(result));
    const PCRE2_SIZE* range = pcre2_get_ovector_pointer(match_.get());
    return {range[0], range[1]};
  }

  const std::vector<std::shared_ptr<pcre2_code>>& patterns_;
  const Sink& sink_;
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match_{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context_{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

Splitter::Splitter(const std::vector<std::string>& patterns) {
  if (patterns.size() > kMaxSplitPatterns) {
    fail("the pre-tokenizer has more than {} patterns", kMaxSplitPatterns);
  }
  for (const std::string& pattern : patterns) patterns_.push_back(compile_pattern(pattern));
}

void Splitter::split(std::string_view text, const Sink& sink) const {
  Run run(*this, text.size(), sink);
  while (!text.empty()) {
    const size_t size = utf8::well_formed_prefix(text);
    if (size == 0) sink(text.substr(0, 1));
    run.cut(text.substr(0, size), 0);
    text.remove_prefix(std::max<size_t>(size, 1));
  }
}

}  // namespace lathe::bpe
