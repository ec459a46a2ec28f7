#include "text/bpe/unigram.h"

#include <algorithm>

#include "base/utf8.h"

namespace lathe::bpe {
namespace {

constexpr double kUnknownPenalty = 10;  // below the least likely token
// Each character of a text is looked up at every length, so this bounds the work.
constexpr size_t kLongestUnigramBytes = 512;

// The best way to spell a word up to some byte.
struct BestSpelling {
  double score = 0;
  Token last = kNoToken;
  uint32_t last_bytes = 0;
};

double least_score(const Spec& spec) {
  float least = 0;
  for (size_t id = 0; id < spec.scores.size(); ++id) {
    if (spec.types[id] == TokenType::kNormal) least = std::min(least, spec.scores[id]);
  }
  return least;
}

}  // namespace

Unigram::Unigram(const Spec& spec, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      scores_(spec.scores),
      unknown_(spec.unknown.value()),
      unknown_score_(least_score(spec) - kUnknownPenalty) {
  if (vocabulary.longest_text() > kLongestUnigramBytes)
    fail("a token is longer than Unigram's limit of {} bytes", kLongestUnigramBytes);
}

void Unigram::encode(std::string_view word, std::vector<Token>& tokens) const {
  const auto after = [word](size_t at) { return at + utf8::first_character(word.substr(at)).size; };
  std::vector<BestSpelling> best(word.size() + 1);
  for (size_t begin = 0; begin < word.size(); begin = after(begin)) {
    const auto offer = [&](size_t end, Token token, double score) {
      score += best[begin].score;
      if (best[end].last == kNoToken || score > best[end].score)
        best[end] = {score, token, static_cast<uint32_t>(end - begin)};
    };
    size_t end = begin;
    do {
      const bool is_one_character = end == begin;
      end = after(end);
      const Token token = vocabulary_.find_text(word.substr(begin, end - begin));
      if (token != kNoToken) {
        offer(end, token, scores_[token]);
      } else if (is_one_character) {
        offer(end, unknown_, unknown_score_);
      }
    } while (end < word.size() && end - begin < vocabulary_.longest_text());
  }
  const size_t first = tokens.size();
  for (size_t end = word.size(); end > 0; end -= best[end].last_bytes) {
    const bool fuses =
        best[end].last == unknown_ && tokens.size() > first && tokens.back() == unknown_;
    if (!fuses) tokens.push_back(best[end].last);
  }
  std::reverse(tokens.begin() + first, tokens.end());
}

}  // namespace lathe::bpe
