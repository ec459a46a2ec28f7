#include "engine/job.h"

namespace lathe {

Job::Job(Request request, std::shared_ptr<Channel> channel, const Tokenizer& tokenizer,
         const kernels::Kernels& kernels, size_t context_size)
    : request_(std::move(request)),
      channel_(std::move(channel)),
      tokenizer_(tokenizer),
      kernels_(kernels),
      context_size_(context_size),
      sampler_(kernels, request_.sampling, request_.prompt.size()),
      text_(request_.stop),
      drop_space_(request_.starts_text && tokenizer.adds_space_prefix()) {
  tokens = request_.prompt;
  first_readout = request_.score_prompt ? 0 : tokens.size() - 1;
  reuse_prefix = request_.reuse_prefix;
}

void Job::accept(size_t position, std::span<const float> logits) {
  const float normalizer = log_normalizer(kernels_, logits);
  if (position + 1 < request_.prompt.size()) {
    prompt_scores_.scores.push_back(
        score_token(logits, normalizer, tokens[position + 1], request_.top_logprobs.value_or(0)));
    return;
  }
  last_token_time_ = Clock::now();
  if (!first_token_time_) {
    first_token_time_ = last_token_time_;
    if (request_.score_prompt) channel_->send(std::move(prompt_scores_));
  }
  if (request_.max_tokens == 0) return finish(FinishReason::kMaxTokens);
  generate(logits, normalizer);
}

void Job::generate(std::span<const float> logits, float normalizer) {
  Generated event;
  event.token = sampler_.sample(logits, tokens);
  tokens.push_back(event.token);
  if (request_.top_logprobs) {
    event.score = score_token(logits, normalizer, event.token, *request_.top_logprobs);
  }
  event.text = text_.add(visible_bytes(event.token));
  const std::optional<FinishReason> reason = reason_to_finish(event.token);
  if (reason) event.text += text_.finish();
  channel_->send(std::move(event));
  if (reason) finish(*reason);
}

std::string_view Job::visible_bytes(Token token) {
  if (tokenizer_.is_control(token) || tokenizer_.ends_generation(token)) return {};
  std::string_view bytes = tokenizer_.piece(token);
  if (std::exchange(drop_space_, false) && bytes.starts_with(' ')) bytes.remove_prefix(1);
  return bytes;
}

std::optional<FinishReason> Job::reason_to_finish(Token token) const {
  if (text_.stopped()) return FinishReason::kStopString;
  if (!request_.ignore_eos && tokenizer_.ends_generation(token)) return FinishReason::kEndToken;
  if (request_.max_tokens == generated()) return FinishReason::kMaxTokens;
  if (tokens.size() >= context_size_) return FinishReason::kContextFull;
  return std::nullopt;
}

void Job::finish(FinishReason reason) {
  Usage usage{request_.prompt.size(), cached, generated()};
  if (start_time_ && first_token_time_) {
    using Seconds = std::chrono::duration<double>;
    usage.prompt_seconds = Seconds(*first_token_time_ - *start_time_).count();
    usage.generation_seconds = Seconds(last_token_time_ - *first_token_time_).count();
  }
  ended_ = true;
  channel_->send(Finished{reason, usage});
}

void Job::abort(const std::string& message) {
  ended_ = true;
  channel_->send(Failed{message});
}

}  // namespace lathe
