#include "device/cuda/recurrence.h"

#include <deque>

#include "device/cpu/ngrams.h"
#include "device/cuda/cache.h"
#include "device/cuda/norm.h"

namespace lathe::cuda {

void CardRecurrence::convolve(const ConvolutionShape& shape, Rows weights, const State& state,
                              const Places& places, Rows inputs, Rows out, Rows own_taps) {
  shop_.card.launch(Convolve{cache_of(places).walk(state, places.rows, inputs).on_card,
                             view_of(weights), static_cast<uint32_t>(shape.dilation),
                             shape.applies_silu, view_of(own_taps), view_of(out)});
}

void CardRecurrence::apply_delta_rule(const DeltaRule& rule, const State& state,
                                      const Places& places, Rows inputs, Rows gates) {
  Card& card = shop_.card;
  const DeltaShape& shape = rule.shape;
  const View results =
      view_of(card.reserve_rows(shop_.partial_results[0], gates.count, shape.value_width()));
  const auto heads = static_cast<uint32_t>(shape.value_heads);
  card.launch(StepDeltaRule{
      cache_of(places).walk(state, places.rows, inputs).on_card,
      static_cast<uint32_t>(shape.key_heads), heads, static_cast<uint32_t>(shape.key_size),
      static_cast<uint32_t>(shape.value_size), shape.head_floats(),
      shape.sharing == DeltaShape::Sharing::kCyclic, shape.decays_by_channel,
      shape.decay_bound.value_or(0), view_of(rule.rates).data, view_of(rule.bias).data, results});
  card.launch(Normalize{CardNorm::gain_of(&rule.norm), results, results, heads});
  const bool is_silu = shape.gate == DeltaShape::Gate::kSilu;
  card.launch(
      Transform{is_silu ? Formula::kSiluTimes : Formula::kSigmoidTimes, view_of(gates), results});
}

std::unique_ptr<NgramTable> CardNgramLookup::load(const NgramHash& hash,
                                                  const WeightStack& shards) {
  return CpuNgramLookup(own_thread_).load(hash, shards);
}

void CardNgramLookup::look_up(const NgramTable& table, const State& state, const Places& places,
                              Rows out) {
  Card& card = shop_.card;
  const std::vector<float> codes = ngram_codes(table, places.rows);
  const Rows inputs = card.reserve_rows(shop_.partial_results[0], codes.size(), 1);
  card.upload(codes.data(), inputs);
  const CardCache::PassWalks all = cache_of(places).walk(state, places.rows, inputs);

  std::deque<std::vector<float>> copies;
  const auto fetch = [&](const float* from, size_t count) {
    card.download(copies.emplace_back(count).data(), from, count * sizeof(float));
    return copies.back().data();
  };
  std::vector<float> states(all.stops.size() * state.floats);
  std::vector<StateWalk> walks;
  for (const Walk& walk : all.walks) {
    const float* start =
        walk.from == nullptr ? nullptr : fetch(walk.from + state.offset, state.floats);
    StateWalk& own = walks.emplace_back(StateWalk{start, {}, walk.replayed, walk.first_row, {}});
    for (size_t step = 0; step < walk.steps; ++step) {
      own.inputs.push_back(
          step < walk.replayed
              ? fetch(walk.from + all.on_card.log_offset + step * all.on_card.log_stride, 1)
              : &codes[walk.first_row + step - walk.replayed]);
    }
    for (size_t i = walk.first_stop; i < walk.first_stop + walk.stop_count; ++i)
      own.stops.push_back({all.stops[i].steps, &states[i * state.floats]});
  }

  std::vector<float> found(out.count * out.width);
  read_ngram_rows(own_thread_, table, walks, {found.data(), out.count, out.width});
  card.upload(found.data(), out);
  for (size_t i = 0; i < all.stops.size(); ++i) {
    card.upload(all.stops[i].slot + state.offset, &states[i * state.floats],
                state.floats * sizeof(float));
  }
}

}  // namespace lathe::cuda
