#include "models/decoder.h"

#include <algorithm>

#include "layers/embedding.h"
#include "models/decoder_weights.h"

namespace lathe {
namespace {

struct DecoderBlock {
  DecoderBlock(Compute& compute, const BlockWeights& weights, float epsilon, Attention streams)
      : attention_norm(weights.attention_norm, epsilon),
        query(compute, weights.query),
        key(compute, weights.key),
        value(compute, weights.value),
        query_norm(weights.query_norm, epsilon),
        key_norm(weights.key_norm, epsilon),
        attention(streams),
        output(compute, weights.output),
        feed_forward_norm(weights.feed_forward_norm, epsilon),
        gate(compute, weights.gate),
        up(compute, weights.up),
        down(compute, weights.down) {}

  RmsNorm attention_norm;
  Linear query, key, value;
  RmsNorm query_norm, key_norm;
  Attention attention;
  Linear output;
  RmsNorm feed_forward_norm;
  Linear gate, up, down;
};

class Decoder : public Model {
 public:
  Decoder(Compute& compute, const DecoderSettings& settings, const DecoderWeights& weights,
          std::span<const Attention> attention)
      : settings_(settings),
        embedding_(weights.embedding),
        rope_(settings.rope),
        final_norm_(weights.final_norm, settings.epsilon),
        head_(compute, {weights.head}) {
    for (size_t layer = 0; layer < attention.size(); ++layer) {
      blocks_.emplace_back(compute, weights.blocks[layer], settings.epsilon, attention[layer]);
    }
  }

  void forward(Compute& compute, std::span<const Row> rows, std::span<const Place> all_places,
               Rows logits) override {
    std::vector<Place> places(all_places.begin(), all_places.end());
    const Rows angles = rope_.angles(compute, rows);
    Rows x = reserve_rows(residual_, rows.size(), settings_.dimensions.width);
    embedding_.look_up(compute, rows, x);
    for (const DecoderBlock& block : blocks_) {
      Rows queries = start_attention(compute, block, places, angles, x);
      if (&block == &blocks_.back()) keep_readouts(rows, places, x, queries);
      block.attention.attend(compute, places, queries, queries);
      project(compute, {queries}, {{block.output, x, /*accumulate=*/true}});

      const Rows hidden = reserve_rows(hidden_, x.count, settings_.feed_forward);
      project_gated(compute, {x, &block.feed_forward_norm}, block.gate, block.up, hidden);
      project(compute, {hidden}, {{block.down, x, /*accumulate=*/true}});
    }
    project(compute, {x, &final_norm_}, {{head_, logits}});
  }

 private:
  // Stores the rows' keys and values, and returns their queries.
  Rows start_attention(Compute& compute, const DecoderBlock& block, std::span<const Place> places,
                       Rows angles, Rows x) {
    const Rows queries = reserve_rows(queries_, x.count, settings_.attention.query_width());
    const Rows keys = reserve_rows(keys_, x.count, settings_.attention.kv_width());
    const Rows values = reserve_rows(values_, x.count, settings_.attention.kv_width());
    project(compute, {x, &block.attention_norm},
            {{block.query, queries}, {block.key, keys}, {block.value, values}});
    compute.pool.for_each(x.count, [&](size_t row, size_t /*thread*/) {
      rotate_heads(compute.kernels, block.query_norm, angles.span(row), queries.span(row));
      rotate_heads(compute.kernels, block.key_norm, angles.span(row), keys.span(row));
      block.attention.store(compute.kernels, places[row], keys[row], values[row]);
    });
    return queries;
  }

  // Once the last block has its keys and values, a row matters only if it is read out.
  static void keep_readouts(std::span<const Row> rows, std::vector<Place>& places, Rows& x,
                            Rows& queries) {
    size_t kept = 0;
    for (size_t row = 0; row < rows.size(); ++row) {
      if (rows[row].readout == Readout::kNone) continue;
      if (kept != row) {
        places[kept] = places[row];
        std::copy_n(x[row], x.width, x[kept]);
        std::copy_n(queries[row], queries.width, queries[kept]);
      }
      ++kept;
    }
    places.resize(kept);
    x.count = queries.count = kept;
  }

  DecoderSettings settings_;
  Embedding embedding_;
  Rope rope_;
  std::vector<DecoderBlock> blocks_;
  RmsNorm final_norm_;
  Linear head_;
  Scratch<float> residual_, queries_, keys_, values_, hidden_;
};

class DecoderArchitecture : public Architecture {
 public:
  DecoderArchitecture(const Checkpoint& checkpoint, const DecoderTraits& traits)
      : stated_(checkpoint),
        traits_(traits),
        manifest_(checkpoint),
        settings_(read_decoder_settings(checkpoint, traits, manifest_)),
        weights_(declare_decoder_weights(checkpoint, traits, settings_, manifest_)) {
    for (size_t layer = 0; layer < settings_.dimensions.layers; ++layer) {
      attention_.emplace_back(cache_layout_, settings_.attention, traits.window(layer));
    }
  }

  Dimensions dimensions() const override { return settings_.dimensions; }
  const CacheLayout& cache_layout() const override { return cache_layout_; }
  const Manifest& manifest() const override { return manifest_; }
  GgufSettings gguf_settings() const override {
    return write_decoder_settings(stated_, traits_, settings_);
  }
  std::unique_ptr<Model> load(Compute& compute) const override {
    return std::make_unique<Decoder>(compute, settings_, weights_, attention_);
  }

 private:
  Settings stated_;
  DecoderTraits traits_;
  Manifest manifest_;
  DecoderSettings settings_;
  DecoderWeights weights_;
  CacheLayout cache_layout_;
  std::vector<Attention> attention_;
};

}  // namespace

std::unique_ptr<Architecture> describe_decoder(const Checkpoint& checkpoint,
                                               const DecoderTraits& traits) {
  return std::make_unique<DecoderArchitecture>(checkpoint, traits);
}

}  // namespace lathe
