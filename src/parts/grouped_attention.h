#pragma once

#include <optional>

#include "parts/part.h"

namespace lathe {

// The keys, and then the values.
std::vector<StreamShape> head_streams(const AttentionShape& shape, size_t window, CacheTypes types);

// Attention in which groups of heads share their keys and values.
struct GroupedAttention : Part {
  // Far into a text, queries are multiplied by 1 + strength * log(1 + position / period), with the
  // quotient rounded down.
  struct Temperature {
    float strength;
    size_t period;
  };

  AttentionShape shape;
  std::optional<float> scale;        // of the scores; by default 1 / sqrt(head_size)
  std::optional<RopeSettings> rope;  // may turn only the leading channels of a head
  size_t window = 0;                 // the positions that a row sees, its own included; 0 for all
  std::optional<Temperature> temperature;
  // It is an encoder's: a row also sees later ones, and half of a window lies on each side of it.
  bool is_two_way = false;
  bool sees_whole_images = false;  // an image's row also sees that image's later rows
  // After all queries, `query` gives a logit for each channel, whose sigmoid scales its result.
  bool is_gated = false;
  // An earlier layer's attention whose keys and values it reads, in place of having its own. It
  // must have the same KV heads, a window that is no shorter, and lie on the same stage.
  std::shared_ptr<const Part> kv_from;

  // Without `value`, the values are the keys before their norm and RoPE.
  LinearWeights query, key, value, output;
  LinearWeights gate;  // gives the logits of `is_gated` apart; optional, like all that follow
  NormWeights query_norm, key_norm, value_norm;  // of each head
  NormWeights mixed_norm;                        // of all heads' results, before `output`
  Weight sinks;                                  // see `Softmax`

  size_t query_outputs() const { return (is_gated ? 2 : 1) * shape.query_width(); }

  std::vector<StreamShape> streams(CacheTypes types) const override;
  const Part* shares_streams_of() const override { return kv_from.get(); }
  void add_costs(PartCosts& costs) const override { costs.per_seen += 2 * shape.query_width(); }
  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

class LoadedAttention : public LoadedPart {
 public:
  LoadedAttention(const GroupedAttention& part, PartLoader& loader);
  LoadedAttention(const GroupedAttention& part, PartLoader& loader, const CachedHeads& cached);

  void add_to(Branch& branch) final;

 protected:
  // Gets all rows of the pass, with their keys rotated.
  virtual void store_heads(Branch& branch, Rows keys, Rows values);
  // Replaces each row's queries by what they attend to, once the keys and values are stored.
  virtual void attend(Branch& branch, Rows queries);

  CachedHeads cached_;
  Softmax softmax_;
  std::shared_ptr<const Rope> rope_;

 private:
  void store(Branch& branch, Rows queries);
  void turn(Batch& batch, Rows heads, const Norm* norm) const;
  void heat(Batch& batch, Rows queries) const;

  size_t query_outputs_;
  std::optional<GroupedAttention::Temperature> temperature_;
  bool sees_whole_images_;
  std::unique_ptr<Linear> query_, key_, value_, output_, gate_;
  std::unique_ptr<Norm> query_norm_, key_norm_, value_norm_, mixed_norm_;
  Constant sinks_;
};

}  // namespace lathe
