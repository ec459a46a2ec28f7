#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/token.h"

namespace lathe {

class Grammar;
namespace vision {
struct PreparedImage;
}

// "Don't repeat yourself": a token that would extend a repeat of `allowed_length` tokens loses
// `multiplier` from its logit, and `base` times more for each further token of the repeat.
struct DryOptions {
  static constexpr size_t kLongestRepeat = 256;  // a longer one counts as this long
  static constexpr size_t kMaxBreakers = 64;
  static constexpr size_t kMaxBreakerBytes = 64;

  float multiplier = 0;  // 0 is off
  float base = 1.75F;
  size_t allowed_length = 2;
  size_t last_n = 64;                                       // tokens in which repeats are sought
  std::vector<std::string> breakers{"\n", ":", "\"", "*"};  // no repeat reaches across one
};

// Truncates by feedback, so that tokens are `tau` bits surprising on average.
struct MirostatOptions {
  size_t version = 0;  // 1 or 2; 0 is off
  float tau = 5;
  float eta = 0.1F;  // the learning rate
};

// Applied in this order: bias, penalties, DRY, top-k, typical, top-p, min-p, XTC, temperature. The
// order and the defaults are llama.cpp's. Mirostat takes the place of top-k to XTC.
struct SamplingOptions {
  float temperature = 0.8F;  // 0 takes the likeliest token
  size_t top_k = 40;         // 0 keeps all
  float top_p = 0.95F;
  float min_p = 0.05F;
  float typical_p = 1;
  // With this chance, of the tokens that are at least as likely as the threshold only the last
  // stays.
  float xtc_probability = 0;
  float xtc_threshold = 0.1F;
  DryOptions dry;
  MirostatOptions mirostat;
  float repeat_penalty = 1;    // over the last `repeat_last_n` tokens, prompt included
  size_t repeat_last_n = 64;   // 0 turns the repeat penalty off
  float presence_penalty = 0;  // this and the next count generated tokens only, as OpenAI's do
  float frequency_penalty = 0;
  // No run of this many tokens occurs twice, the prompt included; 0 allows any.
  size_t no_repeat_ngram_size = 0;
  std::vector<std::pair<Token, float>> logit_bias;  // minus infinity bans a token
  std::optional<uint64_t> seed;                     // random if absent
};

constexpr int kMaxAdapterScale = 100;  // either way
constexpr size_t kMaxTopLogprobs = 100;
constexpr size_t kMaxStopStrings = 64;
constexpr size_t kMaxStopStringBytes = 1024;

// Asks for the prompt's hidden states, as an `Embedded` event, in place of a reply.
struct StateQuery {
  enum class Pooling { kMean, kFirst, kLast, kNone };

  Pooling pooling = Pooling::kMean;
  // How many blocks they have been through. After all, the default, they are also normalised.
  std::optional<size_t> layer;
  size_t first_pooled = 0;        // the positions before it are left out
  size_t second_text = SIZE_MAX;  // where it begins, if a cross-encoder reads a pair
};

// How a reply sets its reasoning apart from its answer, to which alone stop strings apply.
struct ReasoningTags {
  std::string opening;  // empty if the reply begins inside them
  std::string closing;
};

struct Request {
  // Nothing that is cached for one owner is found by another. The server names one for each key.
  std::string owner;
  std::vector<Token> prompt;
  // Positions in it from which later prompts are likely to differ, such as the starts of messages.
  // A model that cannot go on from just any position keeps what it needs to go on from these.
  std::vector<size_t> boundaries;
  // Their rows take the places of the prompt's placeholder tokens, in order.
  std::vector<std::shared_ptr<const vision::PreparedImage>> images;
  std::shared_ptr<const Grammar> grammar;  // of the whole reply; null allows any
  std::optional<StateQuery> state_query;
  SamplingOptions sampling;
  std::optional<size_t> max_tokens;  // clamped to the room left; 0 only reads the prompt
  std::vector<std::string> stop;
  std::vector<Token> stop_tokens;  // end the reply as the model's own end tokens do
  std::optional<ReasoningTags> reasoning;
  bool ignore_eos = false;
  float adapter_scale = 1;  // on top of the strength that the model's adapter was trained at
  // For looped models; the engine's own values hold where these are absent.
  std::optional<size_t> loops;
  std::optional<float> exit_threshold;
  // If set, tokens carry their log-probability and this many of the likeliest alternatives.
  std::optional<size_t> top_logprobs;
  bool scores_after_sampling = false;  // those are of the distribution that was drawn from
  bool score_prompt = false;           // sends `PromptScored` first
  size_t first_scored = 1;             // the index in the prompt at which that begins
  bool reports_progress = false;       // sends `Progressed` while the prompt is computed
  bool reuse_prefix = true;
  bool saves_prefix = true;  // to the cache's folder, if there is one and it may `reuse_prefix`
  // The reply is a text of its own and no continuation, so a SentencePiece model's first space is
  // dropped.
  bool starts_text = false;
};

// What an adapter computed at one scale is of no use at another, so in the cache each scale is an
// owner of its own. The second gives the request's owner back.
std::string cache_owner(const Request& request);
std::string owner_behind(const std::string& cache_owner);

// A request that cannot be honoured. `field` is named as in OpenAI's API.
class RequestError : public Error {
 public:
  RequestError(std::string field, const std::string& message)
      : Error(message), field_(std::move(field)) {}
  const std::string& field() const { return field_; }

 private:
  std::string field_;
};

class ContextOverflow : public RequestError {
 public:
  ContextOverflow(size_t prompt_tokens, size_t context_size);
  size_t prompt_tokens() const { return prompt_tokens_; }
  size_t context_size() const { return context_size_; }

 private:
  size_t prompt_tokens_;
  size_t context_size_;
};

// Too many requests are waiting. The same one may succeed later.
class QueueFull : public Error {
 public:
  using Error::Error;
};

// Each throws `RequestError` for the first value that is out of range.
void validate(const SamplingOptions& sampling);
void validate_stops(const std::vector<std::string>& stops);
void validate(const Request& request, size_t vocabulary_size, size_t context_size);

}  // namespace lathe
