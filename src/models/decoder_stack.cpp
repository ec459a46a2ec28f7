#include "models/decoder_stack.h"

#include <algorithm>

namespace lathe {
namespace {

// Once the last block has its keys and values, most rows of a prompt have done their work.
void keep_wanted(const Pass& pass, Trip& trip, Rows& queries) {
  size_t kept = 0;
  for (size_t row = 0; row < trip.rows.size(); ++row) {
    const Row& candidate = trip.rows[row];
    const bool is_read = candidate.readout != Readout::kNone || candidate.probe != Row::kNoProbe;
    if (!is_read && pass.at_last_loop(candidate)) continue;
    if (kept != row) {
      trip.rows[kept] = trip.rows[row];
      trip.places[kept] = trip.places[row];
      std::copy_n(trip.x[row], trip.x.width, trip.x[kept]);
      std::copy_n(queries[row], queries.width, queries[kept]);
    }
    ++kept;
  }
  trip.rows.resize(kept);
  trip.places.resize(kept);
  trip.x.count = queries.count = kept;
}

}  // namespace

DecoderStreams::DecoderStreams(const DecoderSettings& settings, CacheTypes types)
    : output(layout, settings.dimensions.looping ? settings.dimensions.width : 0),
      exit_chance(layout, settings.dimensions.looping.value_or(Looping{}).has_exit_gate ? 1 : 0) {
  for (size_t layer = 0; layer < settings.dimensions.layers; ++layer) {
    attention.emplace_back(layout, settings.attention, types);
  }
}

DecoderBlock::DecoderBlock(Compute& compute, const BlockWeights& weights, float epsilon,
                           float sub_norm_epsilon)
    : attention_norm(weights.attention_norm, epsilon),
      query(compute, weights.query),
      key(compute, weights.key),
      value(compute, weights.value),
      query_norm(weights.query_norm, epsilon),
      key_norm(weights.key_norm, epsilon),
      window(weights.window),
      output(compute, weights.output),
      attention_output_norm(weights.attention_output_norm, epsilon),
      feed_forward_norm(weights.feed_forward_norm, epsilon),
      gate(compute, weights.gate),
      up(compute, weights.up),
      down(compute, weights.down),
      feed_forward_output_norm(weights.feed_forward_output_norm, epsilon),
      attention_sub_norm(weights.attention_sub_norm, sub_norm_epsilon),
      feed_forward_sub_norm(weights.feed_forward_sub_norm, sub_norm_epsilon) {}

DecoderStack::DecoderStack(Compute& compute, const DecoderSettings& settings,
                           const DecoderWeights& weights, CacheTypes types)
    : settings_(settings),
      streams_(settings, types),
      embedding_(weights.embedding),
      rope_(settings.rope),
      final_norm_(weights.final_norm, settings.epsilon),
      head_(compute, weights.head) {
  for (const BlockWeights& block : weights.blocks)
    blocks_.emplace_back(compute, block, settings.epsilon, settings.ternary.sub_norm_epsilon);
}

Trip DecoderStack::begin(std::span<const Row> rows, std::span<const Place> places) {
  return {{rows.begin(), rows.end()},
          {places.begin(), places.end()},
          reserve_rows(residual_, rows.size(), settings_.dimensions.width)};
}

void DecoderStack::embed(const Pass& pass, const Row& row, std::span<float> out) const {
  if (row.activation == Row::kNoActivation) return embedding_.look_up(row.token, out);
  std::copy_n(pass.activations.data() + row.activation, out.size(), out.begin());
}

void DecoderStack::probe(const kernels::Kernels& kernels, size_t blocks, const Trip& trip,
                         Rows probed) const {
  for (size_t row = 0, next = 0; next < probed.count && row < trip.rows.size(); ++row) {
    if (trip.rows[row].probe == Row::kNoProbe) continue;
    float* out = probed[next++];
    if (trip.rows[row].probe != blocks) continue;
    std::copy_n(trip.x[row], trip.x.width, out);
    if (blocks == blocks_.size()) final_norm_.apply(kernels, out, out);
  }
}

void DecoderStack::run(Compute& compute, const Pass& pass, Trip& trip, Rows probed,
                       const Attend& attend) {
  const Rows angles = rope_.angles(compute, trip.rows);
  for (size_t layer = 0; layer < blocks_.size(); ++layer) {
    const DecoderBlock& block = blocks_[layer];
    probe(compute.kernels, layer, trip, probed);
    Rows queries = start_attention(compute, layer, trip, angles);
    if (layer + 1 == blocks_.size()) keep_wanted(pass, trip, queries);
    if (attend) {
      attend(layer, trip, queries);
    } else {
      streams_.attention[layer].attend(compute, trip.places, block.window, queries, queries);
    }
    add_branch(compute, {queries, block.attention_sub_norm.if_present()}, block.output,
               block.attention_output_norm, trip.x);

    const Rows hidden = reserve_rows(hidden_, trip.x.count, settings_.feed_forward);
    project_gated(compute, {trip.x, &block.feed_forward_norm}, block.gate, block.up, hidden,
                  settings_.activation);
    add_branch(compute, {hidden, block.feed_forward_sub_norm.if_present()}, block.down,
               block.feed_forward_output_norm, trip.x);
  }
  probe(compute.kernels, blocks_.size(), trip, probed);
  for (Row& row : trip.rows) row.probe = Row::kNoProbe;
  Rows none;
  keep_wanted(pass, trip, none);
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

// x += norm(linear * input), where the norm may be absent.
void DecoderStack::add_branch(Compute& compute, const LinearInput& input, const Linear& linear,
                              const RmsNorm& norm, Rows x) {
  if (!norm) return project(compute, input, {{linear, x, /*accumulate=*/true}});
  const Rows branch = reserve_rows(branch_, x.count, x.width);
  project(compute, input, {{linear, branch}});
  compute.pool.for_each(x.count, [&](size_t row, size_t /*thread*/) {
    norm.apply(compute.kernels, branch[row], branch[row]);
    compute.kernels.add(x[row], branch[row], x.width, x[row]);
  });
}

}  // namespace lathe
