#include "tools/evaluate/perplexity.h"

#include <algorithm>

#include "base/error.h"
#include "base/progress.h"
#include "base/text_file.h"
#include "engine/run/feeder.h"
#include "engine/sampling/logits.h"
#include "tools/evaluate/assets.h"

namespace lathe {
namespace {

// Like llama.cpp, this ignores a final line break and reads the names of special tokens as text.
std::vector<Token> corpus_tokens(const Tokenizer& tokenizer, const Corpus& corpus) {
  std::string_view text = corpus.text;
  if (text.ends_with('\n')) text.remove_suffix(1);
  return tokenizer.with_bos(tokenizer.encode(text, Tokenizer::Specials::kAsText));
}

struct Prediction {
  double loss = 0;
  double base_loss = 0;
  double divergence = 0;
  bool agrees = false;
};

// Relatives pad one vocabulary to different widths, so only the rows that both have count. The
// sums are doubles, because a good quantisation's divergence is near a float's rounding.
void compare_logits(std::span<const float> base, std::span<const float> model, Prediction& out) {
  const size_t width = std::min(base.size(), model.size());
  const Candidate base_top = likeliest(base.first(width), 1).front();
  const Candidate model_top = likeliest(model.first(width), 1).front();
  double base_sum = 0;
  double model_sum = 0;
  double weighted_gap = 0;
  for (size_t token = 0; token < width; ++token) {
    const float base_logit = base[token] - base_top.logit;
    const float model_logit = model[token] - model_top.logit;
    const double weight = std::exp(base_logit);
    base_sum += weight;
    model_sum += std::exp(model_logit);
    if (weight > 0) weighted_gap += weight * (base_logit - model_logit);
  }
  out.divergence = std::max(0.0, weighted_gap / base_sum + std::log(model_sum / base_sum));
  out.agrees = base_top.token == model_top.token;
}

// The models take turns on slices of a chunk, so only one slice of the base's logits is ever kept.
std::vector<Prediction> score_chunk(TextModel& model, TextModel* base, std::span<const Token> chunk,
                                    Scratch<float>& base_logits) {
  Feeder feeder(model.runner);
  std::optional<Feeder> base_feeder;
  if (base != nullptr) base_feeder.emplace(base->runner);
  const size_t first = chunk.size() / 2;
  std::vector<Prediction> predictions(chunk.size() - 1 - first);
  const size_t slice = model.runner.plan().max_readouts;
  for (size_t done = 0; done < predictions.size(); done += slice) {
    const std::span out =
        std::span(predictions).subspan(done, std::min(slice, predictions.size() - done));
    const size_t unscored = done == 0 ? first : 0;
    const std::span inputs = chunk.subspan(first + done - unscored, unscored + out.size());
    const std::span targets = chunk.subspan(first + done + 1, out.size());
    HostRows kept;
    if (base != nullptr) {
      kept = reserve_rows(base_logits, out.size(), base->runner.dimensions().vocabulary);
      base_feeder->feed(inputs, out.size(), [&](size_t index, auto logits) {
        const size_t row = index - unscored;
        out[row].base_loss = base->normalizer(logits) - logits[targets[row]];
        std::copy(logits.begin(), logits.end(), kept[row]);
      });
    }
    feeder.feed(inputs, out.size(), [&](size_t index, auto logits) {
      const size_t row = index - unscored;
      out[row].loss = model.normalizer(logits) - logits[targets[row]];
      if (base != nullptr) compare_logits(kept.span(row), logits, out[row]);
    });
  }
  return predictions;
}

void record_chunk(std::span<const Prediction> predictions, size_t bytes, TextScores& scores) {
  ChunkScore& chunk = scores.chunks.emplace_back();
  chunk.tokens = predictions.size();
  chunk.bytes = bytes;
  for (const Prediction& prediction : predictions) {
    chunk.loss += prediction.loss;
    chunk.base_loss += prediction.base_loss;
    chunk.divergence += prediction.divergence;
    chunk.agreements += prediction.agrees ? 1 : 0;
    scores.loss.add(prediction.loss);
    scores.base_loss.add(prediction.base_loss);
    scores.loss_increase.add(prediction.loss - prediction.base_loss);
    scores.divergence.add(prediction.divergence);
    scores.agreement.add(prediction.agrees ? 1 : 0);
    scores.divergences.add(prediction.divergence);
  }
}

}  // namespace

void Corpus::read() {
  text = name.empty() ? evaluation_asset("candle.txt") : read_text_file(name);
  if (name.empty()) name = "the built-in text";
}

void TextModel::require_rows(std::span<const Token> tokens) const {
  for (const Token token : tokens) {
    if (static_cast<size_t>(token) < runner.dimensions().vocabulary) continue;
    fail("{}: the weights have no row for token {}; the tokenizer is another model's", name, token);
  }
}

float TextModel::normalizer(std::span<const float> logits) const {
  try {
    return log_normalizer(*runner.plan().kernels, logits);
  } catch (const Error& error) {
    fail("{}: {}", name, error.what());
  }
}

bool share_vocabulary(const Tokenizer& a, const Tokenizer& b, const Corpus& corpus) {
  const auto common = static_cast<Token>(std::min(a.size(), b.size()));
  for (Token token = 0; token < common; ++token) {
    if (a.piece(token) != b.piece(token)) return false;
  }
  return corpus_tokens(a, corpus) == corpus_tokens(b, corpus);
}

TextScores score_text(TextModel& model, TextModel* base, const Corpus& corpus) {
  std::vector<Token> tokens = corpus_tokens(model.tokenizer, corpus);
  size_t chunks = tokens.size() / corpus.chunk_size;
  if (chunks == 0) {
    fail("{} has {} tokens, and one chunk takes {}; use a longer text or shorter chunks",
         corpus.name, tokens.size(), corpus.chunk_size);
  }
  if (corpus.max_chunks != 0) chunks = std::min(chunks, corpus.max_chunks);
  model.require_rows(tokens);
  if (base != nullptr) base->require_rows(tokens);

  const std::vector<Token> bos = model.tokenizer.with_bos({});
  TextScores scores;
  Scratch<float> base_logits;
  Progress progress("chunks", chunks, ProgressState::Unit::kItems);
  for (size_t index = 0; index < chunks; ++index) {
    const auto chunk = std::span(tokens).subspan(index * corpus.chunk_size, corpus.chunk_size);
    std::copy(bos.begin(), bos.end(), chunk.begin());
    const std::vector<Prediction> predictions = score_chunk(model, base, chunk, base_logits);
    size_t bytes = 0;
    for (const Token token : chunk.last(predictions.size())) {
      bytes += model.tokenizer.piece(token).size();
    }
    record_chunk(predictions, bytes, scores);
    progress.advance(1);
  }
  return scores;
}

}  // namespace lathe
