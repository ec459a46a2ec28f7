#include "engine/jobs/job.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace lathe {
namespace {

// Nothing can follow the end of a constrained reply, so there `ignore_eos` only puts it off.
SamplingOptions sampling_of(const Request& request, const Tokenizer& tokenizer, size_t vocabulary) {
  SamplingOptions sampling = request.sampling;
  if (!request.grammar || !request.ignore_eos) return sampling;
  for (Token token = 0; static_cast<size_t>(token) < vocabulary; ++token) {
    if (tokenizer.ends_generation(token)) sampling.logit_bias.emplace_back(token, -HUGE_VALF);
  }
  return sampling;
}

size_t first_readout_of(const Request& request) {
  const std::optional<StateQuery>& query = request.state_query;
  if (query && query->pooling != StateQuery::Pooling::kLast) return query->first_pooled;
  return (request.score_prompt && !query ? request.first_scored : request.prompt.size()) - 1;
}

}  // namespace

Job::Job(uint64_t id, Request request, PromptImages images, std::shared_ptr<Channel> channel,
         const Tokenizer& tokenizer, const Plan& plan, size_t vocabulary)
    : request_(std::move(request)),
      sequence_(request_.prompt, first_readout_of(request_)),
      images_(std::move(images)),
      channel_(std::move(channel)),
      tokenizer_(tokenizer),
      plan_(plan),
      // Shifted loops already share one pass.
      governor_(plan.depths.shifted() ? Drafting::kOff : plan.drafting,
                request_.loops.value_or(plan.depths.usual().loops)),
      sampler_(*plan.kernels, sampling_of(request_, tokenizer, vocabulary), request_.prompt.size(),
               [&tokenizer](Token token) { return tokenizer.piece(token); }),
      text_(request_.stop, request_.reasoning),
      drop_space_(request_.starts_text && tokenizer.adds_space_prefix()) {
  sequence_.id = id;
  sequence_.reuse_prefix = request_.reuse_prefix;
  sequence_.owner = cache_owner(request_);
  sequence_.adapter_scale = request_.adapter_scale;
  sequence_.boundaries = request_.boundaries;
  sequence_.likeliest =
      request_.top_logprobs || request_.score_prompt ? 0 : sampler_.likeliest_needed();
  sequence_.depth = plan.depths.for_request(request_);
  if (request_.state_query) {
    states_.emplace(request_.state_query->pooling);
    sequence_.hidden_layer = static_cast<uint16_t>(request_.state_query->layer.value_or(0));
  } else if (request_.grammar) {
    constraint_.emplace(request_.grammar, tokenizer, vocabulary);
    text_ = ReplyText(request_.stop, request_.reasoning,
                      [this](std::string_view text) { return constraint_->may_end(text); });
    sequence_.likeliest = 0;
  }
}

void Job::note_pass(size_t rows, size_t plain_rows) {
  if (sequence_.wants_drafts) governor_.note_pass(rows, plain_rows);
  if (!first_token_time_) report_progress(sequence_.frontier().complete());
}

// A suspended prompt may start again from further back, which is not reported.
void Job::report_progress(size_t processed) {
  if (!request_.reports_progress || processed <= reported_) return;
  Usage so_far = usage();
  so_far.prompt_tokens = std::max(processed, so_far.cached_tokens);
  if (reported_ && start_time_ && !first_token_time_)
    so_far.prompt_seconds = seconds_since(*start_time_);
  reported_ = so_far.prompt_tokens;
  channel_->send(Progressed{so_far, request_.prompt.size()});
}

void Job::accept(const Row& row, std::span<const float> logits, size_t loops) {
  // An earlier row of the pass may have ended the reply, or shown this row's token to be wrong.
  if (ended() || !sequence_.frontier().has_computed(row)) return;
  const size_t position = row.position;
  if (row.loop + size_t{1} < sequence_.depth.loops) return draft(position, logits);
  if (position + 1 < request_.prompt.size()) {
    prompt_scores_.scores.push_back(score_token(logits, log_normalizer(*plan_.kernels, logits),
                                                request_.prompt[position + 1],
                                                request_.top_logprobs.value_or(0)));
    return;
  }
  last_token_time_ = instant_now();
  if (!first_token_time_) {
    first_token_time_ = last_token_time_;
    report_progress(request_.prompt.size());
    if (request_.score_prompt) channel_->send(std::move(prompt_scores_));
  }
  if (request_.max_tokens == 0) return finish(FinishReason::kMaxTokens);
  usage_.loops += plan_.depths.looped() ? loops : 0;
  generate(logits);
}

void Job::accept_state(const Row& row, std::span<const float> state) {
  states_->add(state);
  if (row.position + size_t{1} < sequence_.tokens().size()) return;
  first_token_time_ = last_token_time_ = instant_now();
  channel_->send(states_->take());
  finish(FinishReason::kMaxTokens);
}

// The grammar stands at the last committed token, so a guess that follows a guess goes unmasked.
Draw Job::draw(std::span<const float> logits, std::span<const Token> history) {
  if (!constraint_) return sampler_.draw(logits, history);
  return sampler_.draw(logits, history, [&](std::span<float> masked) {
    if (history.size() == sequence_.committed()) constraint_->mask(masked);
  });
}

// The reply itself may never come to that dead end.
std::optional<Token> Job::guess(std::span<const float> logits, std::span<const Token> history) {
  try {
    return draw(logits, history).token;
  } catch (const NoTokenLeft&) {
    return std::nullopt;
  }
}

// A reply's last token is never fed back.
size_t Job::room_for_drafts() const {
  const size_t room = request_.state_query ? 0 : plan_.context_size - request_.prompt.size();
  const size_t longest = std::min(request_.max_tokens.value_or(room), room);
  return longest - std::min(longest, generated() + 1);
}

// Guesses the token after `position`, or corrects the guess of an earlier loop.
void Job::draft(size_t position, std::span<const float> logits) {
  const size_t next = position + 1;
  if (next >= sequence_.committed() + room_for_drafts()) return;
  if (const auto token = guess(logits, sequence_.tokens().first(next)))
    sequence_.guess(next, *token);
}

void Job::take_draft(std::span<const Token> guesses) {
  size_t position = sequence_.committed();
  for (const Token token : guesses) sequence_.guess(position++, token);
  sequence_.rewind(position);
  usage_.drafted_tokens += guesses.size();
  usage_.drafts += guesses.empty() ? 0 : 1;
  has_draft_ = true;
  sequence_.wants_drafts = false;
}

void Job::commit(Token token) {
  const bool is_guessed = sequence_.drafts() > 0;
  const bool was_right = is_guessed && sequence_.tokens()[sequence_.committed()] == token;
  if (is_guessed && !has_draft_) {  // an early loop's guess
    ++usage_.drafted_tokens;
    ++usage_.drafts;
  }
  usage_.accepted_tokens += was_right ? 1 : 0;
  sequence_.commit(token);
  if (generated() > 1 && !has_draft_) governor_.note_token();
  has_draft_ &= was_right;
  sequence_.wants_drafts = governor_.drafting() && !has_draft_;
}

void Job::generate(std::span<const float> logits) {
  Generated event;
  const Draw drawn = draw(logits, sequence_.tokens().first(sequence_.committed()));
  sampler_.commit(drawn);
  event.token = drawn.token;
  commit(event.token);
  event.usage = usage();
  if (request_.top_logprobs && request_.scores_after_sampling) {
    event.score = drawn.score(*request_.top_logprobs);
  } else if (request_.top_logprobs) {
    event.score = score_token(logits, log_normalizer(*plan_.kernels, logits), event.token,
                              *request_.top_logprobs);
  }
  const bool is_stop_token =
      std::count(request_.stop_tokens.begin(), request_.stop_tokens.end(), event.token) > 0 &&
      text_.may_end();
  const std::string_view bytes = is_stop_token ? "" : visible_bytes(event.token);
  if (constraint_) constraint_->advance(event.token, bytes);
  event.text = text_.add(bytes);
  const std::optional<FinishReason> reason =
      is_stop_token ? FinishReason::kEndToken : reason_to_finish(event.token);
  if (reason) event.text += text_.finish();
  channel_->send(std::move(event));
  if (!reason) return;
  // So that as much stays cached as without drafts.
  sequence_.read_out_from(sequence_.committed() - 1);
  finish(*reason);
}

std::string_view Job::visible_bytes(Token token) {
  if (tokenizer_.is_control(token) || tokenizer_.ends_generation(token)) return {};
  std::string_view bytes = tokenizer_.piece(token);
  if (std::exchange(drop_space_, false) && bytes.starts_with(' ')) bytes.remove_prefix(1);
  return bytes;
}

std::optional<FinishReason> Job::reason_to_finish(Token token) const {
  if (text_.stopped()) return FinishReason::kStopString;
  const bool heeds_end = !request_.ignore_eos || constraint_;
  if (heeds_end && tokenizer_.ends_generation(token)) return FinishReason::kEndToken;
  if (request_.max_tokens == generated()) return FinishReason::kMaxTokens;
  if (sequence_.committed() >= plan_.context_size) return FinishReason::kContextFull;
  return std::nullopt;
}

Usage Job::usage() const {
  Usage usage = usage_;
  usage.prompt_tokens = request_.prompt.size();
  usage.cached_tokens = sequence_.cached();
  usage.generated_tokens = generated();
  if (start_time_ && first_token_time_) {
    usage.prompt_seconds = seconds_between(*start_time_, *first_token_time_);
    usage.generation_seconds = seconds_between(*first_token_time_, last_token_time_);
  }
  return usage;
}

void Job::finish(FinishReason reason) {
  last_event_ = Finished{reason, usage(), text_.stop_string()};
}

}  // namespace lathe
