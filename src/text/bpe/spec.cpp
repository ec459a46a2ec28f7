#include "text/bpe/spec.h"
#include "text/excerpt.h"

#include <algorithm>
#include <cmath>

namespace lathe::bpe {
namespace {

void validate_arrays(const Spec& spec) {
  const size_t size = spec.tokens.size();
  if (size == 0) fail("the vocabulary is empty");
  if (size > kMaxVocabularySize)
    fail("{} tokens are more than the limit of {}", size, kMaxVocabularySize);
  if (spec.merges.size() / 2 > kMaxMerges) fail("there are more than {} merges", kMaxMerges);
  if (spec.types.size() != size) fail("{} tokens have {} types", size, spec.types.size());
  if (!spec.scores.empty() && spec.scores.size() != size) {
    fail("{} tokens have {} scores", size, spec.scores.size());
  }
  for (size_t id = 0; id < size; ++id) {
    if (spec.tokens[id].size() > kMaxTokenBytes) {
      fail("token {} is longer than the limit of {} bytes", id, kMaxTokenBytes);
    }
    if (!spec.scores.empty() && std::isnan(spec.scores[id])) {
      fail("the score of token {} is not a number", id);
    }
  }
}

void make_control_if_marker(Token token, Spec& spec) {
  const std::string_view text = spec.tokens[token];
  if (!text.starts_with('<') || !text.ends_with('>') || spec.types[token] == TokenType::kByte) {
    return;
  }
  spec.types[token] = TokenType::kControl;
  const auto is_this = [token](const AddedToken& added) { return added.token == token; };
  if (std::ranges::none_of(spec.added, is_this)) spec.added.push_back({token});
}

}  // namespace

void validate(const Spec& spec) {
  validate_arrays(spec);
  const size_t size = spec.tokens.size();
  if (spec.unknown) checked_token(*spec.unknown, size, "the unknown token");
  if (spec.bos) checked_token(*spec.bos, size, "the BOS token");
  for (const Token token : spec.eos) checked_token(token, size, "an EOS token");
  for (const Token token : spec.trailing) checked_token(token, size, "a token to append");
  for (const Token token : spec.between) checked_token(token, size, "a token between two texts");
  if (spec.algorithm != Algorithm::kBpe && !spec.unknown) fail("there is no unknown token");
  if (spec.algorithm == Algorithm::kUnigram && spec.scores.empty())
    fail("the Unigram vocabulary has no scores");
  for (const AddedToken& added : spec.added) checked_token(added.token, size, "an added token");
}

Token checked_token(int64_t id, size_t limit, std::string_view what) {
  limit = std::min(limit, kMaxVocabularySize);
  if (id < 0 || static_cast<size_t>(id) >= limit) {
    fail("{} is {}, but ids must be at least 0 and below {}", what, id, limit);
  }
  return static_cast<Token>(id);
}

TokenType checked_type(int64_t number) {
  if (number < 0 || number > static_cast<int64_t>(TokenType::kByte)) {
    fail("{} is not a token type", number);
  }
  return number == 0 ? TokenType::kUnused : static_cast<TokenType>(number);
}

void append_merge(std::string_view line, StringList& merges) {
  const size_t space = line.find(' ', 1);
  if (space == std::string_view::npos) fail("the merge {} is not two tokens", excerpt(line));
  merges.push_back(line.substr(0, space));
  merges.push_back(line.substr(space + 1));
}

void add_tokens_by_type(Spec& spec) {
  for (size_t id = 0; id < spec.types.size(); ++id) {
    const TokenType type = spec.types[id];
    if (type == TokenType::kControl || type == TokenType::kUnknown ||
        type == TokenType::kUserDefined) {
      spec.added.push_back({static_cast<Token>(id)});
    }
  }
}

void make_bos_and_eos_control(Spec& spec) {
  validate(spec);
  if (spec.bos) make_control_if_marker(*spec.bos, spec);
  for (const Token token : spec.eos) make_control_if_marker(token, spec);
}

}  // namespace lathe::bpe
