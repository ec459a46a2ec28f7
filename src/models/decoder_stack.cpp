#include "models/decoder_stack.h"

namespace lathe {

DecoderStreams::DecoderStreams(const DecoderSettings& settings, CacheTypes types, LayerRange layers)
    : output(layout,
             layers.has_ends() && settings.dimensions.looping ? settings.dimensions.width : 0),
      exit_chance(layout,
                  layers.has_ends() && settings.dimensions.looping.value_or(Looping{}).has_exit_gate
                      ? 1
                      : 0) {
  for (size_t layer = layers.begin; layer < std::min(layers.end, settings.dimensions.layers);
       ++layer) {
    attention.emplace_back(layout, settings.attention, types);
  }
}

DecoderBlock::DecoderBlock(Compute& compute, const DecoderSettings& settings,
                           const BlockWeights& weights)
    : attention_norm(weights.attention_norm, settings.epsilon),
      query(compute, weights.query),
      key(compute, weights.key),
      value(compute, weights.value),
      query_norm(weights.query_norm, settings.epsilon),
      key_norm(weights.key_norm, settings.epsilon),
      window(weights.window),
      attention_sub_norm(weights.attention_sub_norm, settings.ternary.sub_norm_epsilon),
      output(compute, weights.output),
      attention_output_norm(weights.attention_output_norm, settings.epsilon),
      feed_forward(compute, settings, weights.feed_forward) {}

DecoderStack::DecoderStack(Compute& compute, const DecoderSettings& settings,
                           const DecoderWeights& weights, CacheTypes types, LayerRange layers)
    : DecoderEnds(compute, settings, weights, layers),
      settings_(settings),
      streams_(settings, types, layers),
      rope_(settings.rope),
      window_rope_(settings.window_rope) {
  for (const BlockWeights& block : layers.of(weights.blocks))
    blocks_.emplace_back(compute, settings, block);
}

void DecoderStack::run(Compute& compute, Trip& trip) {
  const Rows angles = rope_.angles(compute, trip.rows);
  const Rows window_angles = window_rope_ ? window_rope_->angles(compute, trip.rows) : angles;
  for (size_t layer = 0; layer < blocks_.size(); ++layer) {
    DecoderBlock& block = blocks_[layer];
    probe(compute.kernels, layer, trip);
    Rows queries =
        start_attention(compute, layer, trip, block.window == 0 ? angles : window_angles);
    if (is_last(layer)) trip.keep_wanted({&queries});
    attend(compute, layer, trip, queries);
    add_branch(compute, {queries, block.attention_sub_norm.if_present()}, block.output,
               block.attention_output_norm, trip.x);
    block.feed_forward.add_to(compute, workspace_, trip.x);
  }
}

void DecoderStack::attend(Compute& compute, size_t layer, const Trip& trip, Rows queries) {
  streams_.attention[layer].attend(compute, trip.places, blocks_[layer].window, queries, queries);
}

// Stores the rows' keys and values, and returns their queries.
Rows DecoderStack::start_attention(Compute& compute, size_t layer, const Trip& trip, Rows angles) {
  const DecoderBlock& block = blocks_[layer];
  const size_t count = trip.x.count;
  const Rows queries = reserve_rows(queries_, count, settings_.attention.query_width());
  const Rows keys = reserve_rows(keys_, count, settings_.attention.kv_width());
  const Rows values = reserve_rows(values_, count, settings_.attention.kv_width());
  project(compute, {trip.x, &block.attention_norm},
          {{block.query, queries}, {block.key, keys}, {block.value, values}});
  compute.pool.for_each(count, [&](size_t row, size_t /*thread*/) {
    rotate_heads(compute.kernels, block.query_norm, angles.span(row), queries.span(row));
    rotate_heads(compute.kernels, block.key_norm, angles.span(row), keys.span(row));
    streams_.attention[layer].store(compute.kernels, trip.places[row], keys[row], values[row]);
  });
  return queries;
}

}  // namespace lathe
