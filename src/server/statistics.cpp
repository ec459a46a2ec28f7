#include "server/statistics.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "base/utf8.h"
#include "engine/request.h"
#include "text/tokenizer.h"

namespace lathe::server {
namespace {

// Alternatives included. Each takes some hundreds of bytes to write out.
constexpr size_t kMaxHeldLogprobs = 1'000'000;

Json logprob_entry(const TokenLogprob& entry, const Tokenizer& tokenizer) {
  const std::string_view piece = tokenizer.piece(entry.token);
  return {{"id", entry.token},
          {"token", utf8::repair(piece)},
          {"logprob", finite_logprob(entry.logprob)},
          {"bytes", std::vector<uint8_t>(piece.begin(), piece.end())}};
}

}  // namespace

Json timings_json(const Usage& usage) {
  const auto milliseconds_each = [](double rate) { return rate > 0 ? 1000 / rate : 0; };
  Json timings{{"cache_n", usage.cached_tokens},
               {"prompt_n", usage.prompt_tokens - usage.cached_tokens},
               {"prompt_ms", usage.prompt_seconds * 1000},
               {"prompt_per_token_ms", milliseconds_each(usage.prompt_rate())},
               {"prompt_per_second", usage.prompt_rate()},
               {"predicted_n", usage.generated_tokens},
               {"predicted_ms", usage.generation_seconds * 1000},
               {"predicted_per_token_ms", milliseconds_each(usage.generation_rate())},
               {"predicted_per_second", usage.generation_rate()},
               {"draft_n", usage.drafted_tokens},
               {"draft_n_accepted", usage.accepted_tokens}};
  if (const std::optional<double> loops = usage.mean_loops()) timings["mean_loops"] = *loops;
  return timings;
}

Json progress_json(const Progressed& progressed) {
  const Usage& usage = progressed.usage;
  return {{"total", progressed.total},
          {"cache", usage.cached_tokens},
          {"processed", usage.prompt_tokens},
          {"time_ms", std::llround(usage.prompt_seconds * 1000)}};
}

double finite_logprob(float logprob) { return std::max(logprob, -9999.0F); }

Json score_json(const TokenScore& score, const Tokenizer& tokenizer) {
  Json entry = logprob_entry(score.chosen, tokenizer);
  entry["top_logprobs"] =
      transformed(score.top, [&](auto& other) { return logprob_entry(other, tokenizer); });
  return entry;
}

Json probabilities_json(const TokenScore& score, const Tokenizer& tokenizer) {
  const auto entry_of = [&](const TokenLogprob& scored) {
    Json entry = logprob_entry(scored, tokenizer);
    entry.erase("logprob");
    entry["prob"] = std::exp(double{scored.logprob});
    return entry;
  };
  Json entry = entry_of(score.chosen);
  entry["top_probs"] = transformed(score.top, entry_of);
  return entry;
}

void HeldLogprobs::add(const TokenScore& score) {
  count_ += 1 + score.top.size();
  if (count_ <= kMaxHeldLogprobs) return;
  throw RequestError("logprobs", fmt::format("logprobs would put over {} entries into one reply; "
                                             "ask for fewer tokens or alternatives",
                                             kMaxHeldLogprobs));
}

Json piece_json(Token token, const Tokenizer& tokenizer) {
  const std::string_view piece = tokenizer.piece(token);
  if (utf8::is_well_formed(piece)) return {{"id", token}, {"piece", piece}};
  return {{"id", token}, {"piece", std::vector<uint8_t>(piece.begin(), piece.end())}};
}

}  // namespace lathe::server
