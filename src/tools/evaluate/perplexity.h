#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "engine/run/runner.h"
#include "text/tokenizer.h"
#include "tools/evaluate/statistics.h"

namespace lathe {

// A text, and how it is cut for scoring.
struct Corpus {
  static constexpr size_t kSmallestChunk = 4;

  // Reads the file that `name` gives or, if that is empty, takes the text that is built in.
  void read();

  std::string name;
  std::string text;
  size_t chunk_size = 512;  // tokens
  size_t max_chunks = 0;    // 0: all
};

// A model that scores text. `options.context_size` must hold a chunk.
struct TextModel {
  TextModel(const Checkpoint& checkpoint, const EngineOptions& options)
      : name(checkpoint.path().string()),
        tokenizer(checkpoint),
        runner(resources, checkpoint, options) {}

  // Throws unless the weights have a row for each of the tokens.
  void require_rows(std::span<const Token> tokens) const;
  // The logarithm of the softmax's denominator. Throws if the logits are not finite.
  float normalizer(std::span<const float> logits) const;

  std::string name;
  Tokenizer tokenizer;
  Resources resources;  // its own, so that what it costs can be measured apart
  Runner runner;
};

// Sums over what one chunk scores. Losses and divergences are in nats.
struct ChunkScore {
  double tokens = 0;
  double bytes = 0;
  double loss = 0;
  double base_loss = 0;
  double divergence = 0;
  double agreements = 0;
};

// By token. Without a base, only `loss` means anything.
struct TextScores {
  RunningMean loss;
  RunningMean base_loss;
  RunningMean loss_increase;
  RunningMean divergence;  // KL(base || model)
  RunningMean agreement;   // 1 where both have the same likeliest token
  LogHistogram divergences;
  std::vector<ChunkScore> chunks;
};

// Whether ids mean the same to both, and both cut the text into the same tokens.
bool share_vocabulary(const Tokenizer& a, const Tokenizer& b, const Corpus& corpus);

// llama.cpp's method: whole chunks, each from an empty cache and with BOS as its first token if the
// model uses one, scored on what the second half predicts. A `base` must share the vocabulary.
TextScores score_text(TextModel& model, TextModel* base, const Corpus& corpus);

}  // namespace lathe
