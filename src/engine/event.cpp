#include "engine/event.h"

namespace lathe {

Usage& Usage::operator+=(const Usage& other) {
  prompt_tokens += other.prompt_tokens;
  cached_tokens += other.cached_tokens;
  encoded_images += other.encoded_images;
  generated_tokens += other.generated_tokens;
  prompt_seconds += other.prompt_seconds;
  generation_seconds += other.generation_seconds;
  drafted_tokens += other.drafted_tokens;
  accepted_tokens += other.accepted_tokens;
  drafts += other.drafts;
  loops += other.loops;
  return *this;
}

double Usage::prompt_rate() const {
  return prompt_seconds > 0 ? (prompt_tokens - cached_tokens) / prompt_seconds : 0;
}

// The first token comes out of the prompt's pass.
double Usage::generation_rate() const {
  return generation_seconds > 0 ? (generated_tokens - 1) / generation_seconds : 0;
}

std::optional<double> Usage::mean_loops() const {
  if (loops == 0) return std::nullopt;
  return static_cast<double>(loops) / generated_tokens;
}

}  // namespace lathe
