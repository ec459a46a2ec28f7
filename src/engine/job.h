#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>

#include "engine/channel.h"
#include "engine/plan.h"
#include "engine/reply_text.h"
#include "engine/request.h"
#include "engine/sampler.h"
#include "engine/scheduler.h"
#include "engine/wavefront.h"
#include "text/tokenizer.h"

namespace lathe {

// A request under way: the sequence that the scheduler runs, and what becomes of its logits.
class Job : public Sequence {
 public:
  using Clock = std::chrono::steady_clock;

  Job(Request request, std::shared_ptr<Channel> channel, const Tokenizer& tokenizer,
      const Plan& plan);

  // Call before each pass that has a row of it; see `WavefrontGovernor::note_pass`.
  void note_pass(Clock::time_point now, size_t rows, size_t plain_rows);
  // Takes the logits of one of its rows, which were read out after `loops` loops.
  void accept(const Row& row, std::span<const float> logits, size_t loops);
  void finish(FinishReason reason);
  void abort(const std::string& message);

  bool cancelled() const { return channel_->cancelled(); }
  bool ended() const { return ended_; }

 private:
  void draft(size_t position, std::span<const float> logits);
  void generate(std::span<const float> logits, float normalizer);
  void commit(Token token);
  std::string_view visible_bytes(Token token);
  std::optional<FinishReason> reason_to_finish(Token token) const;
  size_t generated() const { return committed() - request_.prompt.size(); }

  Request request_;
  std::shared_ptr<Channel> channel_;
  const Tokenizer& tokenizer_;
  const Plan& plan_;
  WavefrontGovernor governor_;
  Usage usage_;
  Sampler sampler_;
  ReplyText text_;
  PromptScored prompt_scores_;
  bool drop_space_;
  bool ended_ = false;
  std::optional<Clock::time_point> start_time_, first_token_time_;
  Clock::time_point last_token_time_;
};

}  // namespace lathe
