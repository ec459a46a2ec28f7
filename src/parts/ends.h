#pragma once

#include <optional>

#include "parts/part.h"
#include "parts/pooled_head.h"

namespace lathe {

class LoadedLoop {
 public:
  virtual ~LoadedLoop() = default;

  // The rows have their embeddings. Gives those of later loops their inputs.
  virtual void enter(Batch& batch, const Norm& final_norm) = 0;
  // Stores what later loops need, and returns a row for each of the pass's that is read out. It may
  // lower their `loops`, for those that left early.
  virtual Rows leave(Batch& batch, const Norm& final_norm, std::span<size_t> loops) = 0;
};

// How a looped model takes one loop's result to the next, through the cache.
class Loop {
 public:
  virtual ~Loop() = default;

  virtual std::vector<StreamShape> streams() const = 0;
  virtual std::unique_ptr<LoadedLoop> load(Device& device, std::vector<Stream> streams) const = 0;
};

// What comes before and after a model's blocks.
struct Ends {
  Weight embedding;
  float embedding_scale = 1;
  // Optional tables that add a row for the text of a pair that a token is in, and for its position.
  Weight segments, positions;
  NormWeights embedding_norm;                  // optional
  std::shared_ptr<const Loop> loop;            // null unless the model loops
  size_t streams = 1;                          // residual ones, which all start as the embedding
  std::shared_ptr<const Connection> last_mix;  // without one, the head reads the streams' mean
  NormWeights final_norm;
  Weight head;            // the embedding again, if they are tied; absent if it embeds or ranks
  float logit_scale = 1;  // before the cap
  std::optional<float> logit_cap;
  PooledHead pooled_head;
};

class LoadedEnds {
 public:
  LoadedEnds(const Ends& ends, std::vector<Stream> loop_streams, const PartLoader& loader);

  void embed(Batch& batch);
  // These two are for a prediction head.
  void look_up(Batch& batch, Rows embeddings) const;
  Head& head() { return *head_; }
  // Gives the logits of the rows that are read out, and for each of them its `loops`. Also
  // normalises the hidden states that are asked for after all `layers`.
  Rows read_out(Batch& batch, size_t layers, std::vector<size_t>& loops);

 private:
  void add_places(Batch& batch) const;

  float embedding_scale_;
  float logit_scale_;
  std::optional<float> logit_cap_;
  size_t vocabulary_;
  std::unique_ptr<Embedding> embedding_;
  Constant segments_, positions_;
  std::unique_ptr<Norm> embedding_norm_;
  std::unique_ptr<LoadedLoop> loop_;
  std::unique_ptr<LoadedConnection> last_mix_;
  std::unique_ptr<Norm> final_norm_;
  std::unique_ptr<Head> head_;
  std::unique_ptr<Buffer> logits_;
};

// Copies the rows that ask for their hidden states after that many layers, normalised if there is a
// norm. Several streams give their mean.
void keep_hidden_states(Batch& batch, size_t layers, const Norm* norm = nullptr);

}  // namespace lathe
