#pragma once

#include <memory>
#include <optional>
#include <span>

#include "engine/drafting/wavefront.h"
#include "engine/jobs/channel.h"
#include "engine/jobs/pooled_states.h"
#include "engine/jobs/prompt_images.h"
#include "engine/jobs/reply_text.h"
#include "engine/plan/plan.h"
#include "engine/request.h"
#include "engine/sampling/constraint.h"
#include "engine/sampling/sampler.h"
#include "engine/schedule/sequence.h"
#include "engine/timing.h"
#include "text/tokenizer.h"

namespace lathe {

// A request under way: the sequence that the scheduler runs, and what becomes of its logits.
class Job {
 public:
  // A state query's layer must be set.
  Job(uint64_t id, Request request, PromptImages images, std::shared_ptr<Channel> channel,
      const Tokenizer& tokenizer, const Plan& plan, size_t vocabulary);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  uint64_t id() const { return sequence_.id; }
  const std::string& owner() const { return request_.owner; }
  Sequence& sequence() { return sequence_; }
  const Sequence& sequence() const { return sequence_; }

  // Call while the scheduler runs it.
  void note_running(Instant now) { start_time_ = start_time_.value_or(now); }
  void note_encoded_image() { ++usage_.encoded_images; }
  // Call before each pass that has a row of it; see `WavefrontGovernor::note_pass`.
  void note_pass(size_t rows, size_t plain_rows);
  // Takes the logits of one of its rows, which were read out after `loops` loops.
  void accept(const Row& row, std::span<const float> logits, size_t loops);
  void accept_state(const Row& row, std::span<const float> state);
  void finish(FinishReason reason);
  void abort(const std::string& message) { last_event_ = Failed{message}; }
  // Tells the caller how it ended.
  void close() { channel_->send(*last_event_); }

  // How many guesses could still save a pass.
  size_t room_for_drafts() const;
  // The token that it would choose after `history`, if any, with the noise of the final choice: so
  // the two agree whenever their logits nearly do.
  std::optional<Token> guess(std::span<const float> logits, std::span<const Token> history);
  // These follow the committed tokens, and early loops leave them alone until they are settled.
  void take_draft(std::span<const Token> guesses);
  bool has_draft() const { return has_draft_; }
  // Whether, left to itself, it has several loops in each pass.
  bool overlaps_loops() const { return plan_.depths.shifted() || governor_.drafting(); }

  size_t generated() const { return sequence_.committed() - request_.prompt.size(); }
  // Embeddings come by the thousand and are never continued.
  bool uses_saved_prefixes() const {
    return request_.reuse_prefix && request_.saves_prefix && !request_.state_query;
  }
  bool cancelled() const { return channel_->cancelled(); }
  bool ended() const { return last_event_.has_value(); }
  Usage usage() const;
  PromptImages& images() { return images_; }

 private:
  void draft(size_t position, std::span<const float> logits);
  void generate(std::span<const float> logits);
  Draw draw(std::span<const float> logits, std::span<const Token> history);
  void report_progress(size_t processed);
  void commit(Token token);
  std::string_view visible_bytes(Token token);
  std::optional<FinishReason> reason_to_finish(Token token) const;

  Request request_;
  Sequence sequence_;
  PromptImages images_;
  std::shared_ptr<Channel> channel_;
  const Tokenizer& tokenizer_;
  const Plan& plan_;
  WavefrontGovernor governor_;
  Usage usage_;
  Sampler sampler_;
  std::optional<Constraint> constraint_;
  std::optional<PooledStates> states_;
  ReplyText text_;
  PromptScored prompt_scores_;
  bool drop_space_;
  bool has_draft_ = false;
  std::optional<size_t> reported_;  // the most progress so far
  std::optional<Event> last_event_;
  std::optional<Instant> start_time_, first_token_time_;
  Instant last_token_time_;
};

}  // namespace lathe
