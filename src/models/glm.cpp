// GLM-5 (`glm-dsa`) and GLM-4.7-Flash (`deepseek2`): latent attention and routed experts. GLM-5's
// attention is sparse: an index picks the positions, and most layers reuse an earlier one's picks.
#include <cmath>

#include "models/decoder.h"
#include "models/decoder_ends.h"
#include "models/families.h"
#include "models/feed_forward.h"

namespace lathe {
namespace {

// Of the norms within attention, whatever the config says of the others.
constexpr float kInnerEpsilon = 1e-6F;

struct LatentStreams {
  LatentStreams(const DecoderSettings& settings, CacheTypes types, LayerRange layers) {
    const LatentSettings& latent = *settings.latent;
    const LatentAttention::Shape shape{latent.heads, latent.cached_width(), latent.rank,
                                       1 / std::sqrt(static_cast<float>(latent.head_size()))};
    for (size_t layer = layers.begin; layer < std::min(layers.end, settings.dimensions.layers);
         ++layer) {
      attention.emplace_back(layout, shape, types.keys);
      indexes.emplace_back();
      if (latent.indexes(layer)) indexes.back().emplace(layout, latent.index);
    }
  }

  CacheLayout layout;
  std::vector<LatentAttention> attention;  // by block
  std::vector<std::optional<AttentionIndex>> indexes;
};

struct Indexer {
  Indexer(Compute& compute, const IndexWeights& weights)
      : query(compute, {weights.query}),
        key(compute, {weights.key}),
        key_norm(weights.key_gain, weights.key_bias, kInnerEpsilon),
        head_weights(compute, {weights.head_weights}) {}

  Linear query, key;
  LayerNorm key_norm;
  Linear head_weights;
};

struct LatentBlock {
  LatentBlock(Compute& compute, const DecoderSettings& settings, const BlockWeights& weights)
      : attention_norm(weights.attention_norm, settings.epsilon),
        query_norm(weights.latent.query_norm, kInnerEpsilon),
        query(compute, {weights.latent.query}),
        down(compute, {weights.latent.down}),
        latent_norm(weights.latent.norm, kInnerEpsilon),
        key_up(compute, weights.latent.key_up),
        value_up(compute, weights.latent.value_up),
        output(compute, {weights.latent.output}),
        feed_forward(compute, settings, weights.feed_forward) {
    if (weights.latent.query_down)
      query_down.emplace(compute, LinearWeights{weights.latent.query_down});
    if (weights.latent.index.key) indexer.emplace(compute, weights.latent.index);
  }

  RmsNorm attention_norm;
  std::optional<Linear> query_down;
  RmsNorm query_norm;
  Linear query, down;
  RmsNorm latent_norm;
  std::optional<Indexer> indexer;
  Matrices key_up, value_up;
  Linear output;
  FeedForward feed_forward;
};

class Glm : public DecoderEnds {
 public:
  Glm(Compute& compute, const DecoderSettings& settings, const DecoderWeights& weights,
      CacheTypes types, LayerRange layers)
      : DecoderEnds(compute, settings, weights, layers),
        latent_(*settings.latent),
        streams_(settings, types, layers),
        rope_(settings.rope) {
    for (const BlockWeights& block : layers.of(weights.blocks))
      blocks_.emplace_back(compute, settings, block);
  }

  void run(Compute& compute, Trip& trip) override {
    Rows angles = rope_.angles(compute, trip.rows);
    for (size_t layer = 0; layer < blocks_.size(); ++layer) {
      LatentBlock& block = blocks_[layer];
      probe(compute.kernels, layer, trip);
      store(compute, layer, trip, angles);
      if (is_last(layer)) trip.keep_wanted({&angles});

      LinearInput asking{trip.x, &block.attention_norm};
      if (block.query_down) {
        const Rows reduced = reserve_rows(reduced_, trip.x.count, latent_.query_rank);
        project(compute, asking, {{*block.query_down, reduced}});
        asking = {reduced, &block.query_norm};
      }
      if (block.indexer) pick(compute, layer, asking, angles, trip);
      attend(compute, layer, asking, angles, trip);
      block.feed_forward.add_to(compute, workspace_, trip.x);
    }
  }

 private:
  void store(Compute& compute, size_t layer, const Trip& trip, Rows angles) {
    const LatentBlock& block = blocks_[layer];
    const LinearInput input{trip.x, &block.attention_norm};
    const Rows cached = reserve_rows(latents_, trip.x.count, latent_.cached_width());
    const Rows keys = reserve_rows(heads_, trip.x.count, latent_.index.width);
    if (block.indexer) {
      project(compute, input, {{block.down, cached}, {block.indexer->key, keys}});
    } else {
      project(compute, input, {{block.down, cached}});
    }
    compute.pool.for_each(trip.x.count, [&](size_t row, size_t /*thread*/) {
      block.latent_norm.apply(compute.kernels, cached[row], cached[row]);
      rotate_neighbours(compute.kernels, angles.span(row), cached[row] + latent_.rank);
      streams_.attention[layer].store(compute.kernels, trip.places[row], cached[row]);
      if (!block.indexer) return;
      block.indexer->key_norm.apply(compute.kernels, keys[row], keys[row]);
      rotate_neighbours(compute.kernels, angles.span(row), keys[row]);
      streams_.indexes[layer]->store(compute.kernels, trip.places[row], keys[row]);
    });
  }

  // The reference also scales each row's scores by a positive constant, which changes no pick.
  void pick(Compute& compute, size_t layer, const LinearInput& asking, Rows angles, Trip& trip) {
    const LatentBlock& block = blocks_[layer];
    const AttentionIndex& index = *streams_.indexes[layer];
    const auto must_pick = [&](const Place& place) { return index.must_pick(place); };
    if (std::none_of(trip.places.begin(), trip.places.end(), must_pick)) return;

    const Rows queries = reserve_rows(heads_, trip.x.count, block.indexer->query.outputs());
    const Rows weights = reserve_rows(latents_, trip.x.count, latent_.index.heads);
    project(compute, asking, {{block.indexer->query, queries}});
    project(compute, {trip.x, &block.attention_norm}, {{block.indexer->head_weights, weights}});
    compute.pool.for_each(queries.count, [&](size_t row, size_t /*thread*/) {
      for (size_t offset = 0; offset < queries.width; offset += latent_.index.width) {
        rotate_neighbours(compute.kernels, angles.span(row), queries[row] + offset);
      }
    });
    trip.picks = index.pick(compute, trip.places, queries, weights);
  }

  // Keys and values are never expanded. Queries are taken into the latent, and results out of it.
  void attend(Compute& compute, size_t layer, const LinearInput& asking, Rows angles,
              const Trip& trip) {
    const LatentBlock& block = blocks_[layer];
    const size_t count = trip.x.count;
    const Rows queries = reserve_rows(heads_, count, latent_.heads * latent_.head_size());
    const Rows latents = reserve_rows(latents_, count, latent_.heads * latent_.cached_width());
    project(compute, asking, {{block.query, queries}});
    project_heads(compute, block.key_up, latent_.heads, queries, latents);
    compute.pool.for_each(count, [&](size_t row, size_t /*thread*/) {
      for (size_t head = 0; head < latent_.heads; ++head) {
        float* rotary = latents[row] + head * latent_.cached_width() + latent_.rank;
        std::copy_n(queries[row] + head * latent_.head_size() + latent_.plain_size,
                    latent_.rotary_size, rotary);
        rotate_neighbours(compute.kernels, angles.span(row), rotary);
      }
    });
    streams_.attention[layer].attend(compute, trip.places, trip.picks, latents);
    const Rows values = reserve_rows(heads_, count, latent_.heads * latent_.value_size);
    project_heads(compute, block.value_up, latent_.heads, latents, values);
    project(compute, {values}, {{block.output, trip.x, /*accumulate=*/true}});
  }

  LatentSettings latent_;
  LatentStreams streams_;
  Rope rope_;
  std::vector<LatentBlock> blocks_;
  Scratch<float> reduced_, heads_, latents_;
  FeedForward::Workspace workspace_;
};

class GlmArchitecture : public DecoderArchitecture {
 public:
  using DecoderArchitecture::DecoderArchitecture;

  CacheLayout cache_layout(CacheTypes types, LayerRange layers) const override {
    return LatentStreams(settings_, types, layers).layout;
  }
  std::unique_ptr<Model> load(Compute& compute, CacheTypes types,
                              LayerRange layers) const override {
    return std::make_unique<Glm>(compute, settings_, weights_, types, layers);
  }
};

// A folder may leave these to its class in transformers. A GGUF that leaves them out means none.
ExpertSettings usual_glm_experts(const Checkpoint& checkpoint, float scale, size_t dense_layers) {
  using enum RouterSettings::Gating;
  if (checkpoint.container() == Container::kFolder) {
    return {.router = {.gating = kSigmoid, .normalises = true, .scale = scale},
            .shared = 1,
            .dense_layers = dense_layers};
  }
  // Early files of GLM-4.7-Flash do not name their gating, but only sigmoid routers have a bias.
  const auto is_bias = [](const Tensor& tensor) {
    return tensor.name.ends_with("exp_probs_b.bias");
  };
  const bool biased =
      std::any_of(checkpoint.tensors().begin(), checkpoint.tensors().end(), is_bias);
  return {.router = {.gating = biased ? kSigmoid : kSoftmax}};
}

}  // namespace

std::unique_ptr<Architecture> describe_glm_dsa(const Checkpoint& checkpoint) {
  return std::make_unique<GlmArchitecture>(
      checkpoint, DecoderTraits{.heads = DecoderTraits::Heads::kSparseLatent,
                                .experts = usual_glm_experts(checkpoint, 2.5F, 3)});
}

std::unique_ptr<Architecture> describe_glm_flash(const Checkpoint& checkpoint) {
  return std::make_unique<GlmArchitecture>(
      checkpoint, DecoderTraits{.heads = DecoderTraits::Heads::kLatent,
                                .experts = usual_glm_experts(checkpoint, 1.8F, 1)});
}

}  // namespace lathe
