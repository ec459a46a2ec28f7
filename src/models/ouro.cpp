// Ouro runs all its layers several times, each loop with keys and values of its own, and a gate
// says after each loop how likely a token is to be finished. Nanbeige has the loop without the gate
// or the extra norms.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/decoder.h"
#include "models/decoder_stack.h"
#include "models/families.h"
#include "models/loop_settings.h"

namespace lathe {
namespace {

const Name kSkipNormKey{"skip_loop_final_norm", "skip_loop_final_norm"};
const Name kThresholdKey{"exit_threshold", "early_exit_threshold"};

class Ouro : public DecoderStack {
 public:
  Ouro(Compute& compute, const DecoderSettings& settings, const DecoderWeights& weights,
       CacheTypes types, LayerRange layers, const LinearWeights& gate, bool norm_between_loops)
      : DecoderStack(compute, settings, weights, types, layers),
        gate_(gate.matrix.values()),
        gate_bias_(gate.bias.values()),
        norm_between_loops_(norm_between_loops) {}

  void begin(Compute& compute, Trip& trip) override {
    std::vector<uint32_t> computed = trip.sources;
    std::erase_if(computed, [&](uint32_t i) {
      const Row& row = trip.rows[i];
      const Depth& depth = trip.pass.depth_of(row);
      return depth.skips_after_exit && exit_loop(row, trip.places[i], depth) < row.loop;
    });
    trip.select(std::move(computed));
    compute.pool.for_each(trip.rows.size(), [&](size_t row, size_t /*thread*/) {
      if (trip.rows[row].loop == 0) return embed(trip.pass, trip.rows[row], trip.x.span(row));
      const std::span<const float> carried = streams().output.at(trip.places[row].loops_earlier(1));
      std::copy(carried.begin(), carried.end(), trip.x[row]);
      if (norm_between_loops_) final_norm().apply(compute.kernels, trip.x[row], trip.x[row]);
    });
  }

  // A skipped row is not computed. Later tokens see the keys and values of the loop where it left.
  void run(Compute& compute, Trip& trip) override {
    std::vector<Place> skipped;
    for (uint32_t i = 0; i < trip.pass_places.size(); ++i) {
      if (std::binary_search(trip.sources.begin(), trip.sources.end(), i)) continue;
      skipped.push_back(trip.pass_places[i]);
    }
    const std::vector<Attention>& layers = streams().attention;
    compute.pool.for_each(skipped.empty() ? 0 : layers.size(),
                          [&](size_t layer, size_t /*thread*/) {
                            for (const Place& place : skipped)
                              layers[layer].repeat_last_loop(compute.kernels, place);
                          });
    DecoderStack::run(compute, trip);
  }

  void finish(Compute& compute, Trip& trip, Readouts& readouts) override {
    leave_blocks(compute.kernels, trip);
    compute.pool.for_each(trip.rows.size(), [&](size_t row, size_t /*thread*/) {
      finish_loop(compute.kernels, trip.x.span(row), trip.places[row]);
    });

    const Rows finished = reserve_rows(finished_, readouts.logits.count, trip.x.width);
    for (size_t i = 0, next = 0; i < trip.pass.rows.size(); ++i) {
      const Row& row = trip.pass.rows[i];
      if (row.readout == Readout::kNone) continue;
      const Place& place = trip.pass_places[i];
      const size_t loop = exit_loop(row, place, trip.pass.depth_of(row));
      const auto output = streams().output.at(place.loops_earlier(row.loop - loop));
      std::copy(output.begin(), output.end(), finished[next]);
      readouts.loops[next++] = loop + 1;
    }
    read_out(compute, trip.pass.likeliest(), finished, readouts.logits);
  }

 private:
  // The first loop by which the gate has summed to the threshold, or else the row's own.
  size_t exit_loop(const Row& row, const Place& place, const Depth& depth) const {
    if (depth.exit_threshold >= 1) return row.loop;
    float exited = 0;
    for (size_t loop = 0; loop < row.loop; ++loop) {
      exited += (1 - exited) * streams().exit_chance.at(place.loops_earlier(row.loop - loop))[0];
      if (exited >= depth.exit_threshold) return loop;
    }
    return row.loop;
  }

  void finish_loop(const kernels::Kernels& kernels, std::span<float> x, const Place& place) const {
    std::copy(x.begin(), x.end(), streams().output.at(place).begin());
    if (gate_.empty()) return;
    final_norm().apply(kernels, x.data(), x.data());
    const float logit = std::inner_product(x.begin(), x.end(), gate_.begin(), gate_bias_[0]);
    streams().exit_chance.at(place)[0] = 1 / (1 + std::exp(-logit));
  }

  std::vector<float> gate_;
  std::vector<float> gate_bias_;
  bool norm_between_loops_;
  Scratch<float> finished_;
};

class OuroArchitecture : public DecoderArchitecture {
 public:
  OuroArchitecture(const Checkpoint& checkpoint, const DecoderTraits& traits,
                   const Looping& looping)
      : DecoderArchitecture(checkpoint, traits),
        skip_norm_(stated_.flag(kSkipNormKey).value_or(false)) {
    settings_.dimensions.looping = looping;
    declare_exit_gate(*settings_.dimensions.looping);
  }

  GgufSettings gguf_settings() const override {
    GgufSettings gguf = DecoderArchitecture::gguf_settings();
    const Looping& looping = *settings_.dimensions.looping;
    write_looping(looping, gguf);
    gguf.set_flag(kSkipNormKey, skip_norm_);
    const float threshold = looping.usual_depth.exit_threshold;
    if (threshold < 1) gguf.set_number(kThresholdKey, threshold);
    return gguf;
  }

  std::unique_ptr<Model> load(Compute& compute, CacheTypes types,
                              LayerRange layers) const override {
    return std::make_unique<Ouro>(compute, settings_, weights_, types, layers, gate_, !skip_norm_);
  }

 private:
  // The community's GGUFs leave the gate out.
  void declare_exit_gate(Looping& looping) {
    gate_.matrix = manifest_.optional({"exit_gate.weight", "model.early_exit_gate.weight"},
                                      {1, settings_.dimensions.width});
    if (!gate_.matrix) return;
    manifest_.keep_floats();
    gate_.bias = manifest_.require({"exit_gate.bias", "model.early_exit_gate.bias"}, {1});
    looping.has_exit_gate = true;
    looping.usual_depth.exit_threshold = std::min(stated_.positive(kThresholdKey).value_or(1), 1.0);
  }

  bool skip_norm_;
  LinearWeights gate_;
};

}  // namespace

std::unique_ptr<Architecture> describe_ouro(const Checkpoint& checkpoint) {
  const Settings settings(checkpoint);
  Looping looping = read_looping(settings, "total_ut_steps", settings.from_gguf() ? 1 : 4);
  // Reading every token out at one step gives the logits of stopping there.
  const size_t step = settings.count({"", "early_exit_step"}, 0).value_or(looping.trained_loops);
  if (step < looping.trained_loops) looping.usual_depth.loops = step + 1;
  const DecoderNorms norms{
      .attention_output = Name{"post_attention_norm", "input_layernorm_2"},
      .feed_forward_output = Name{"post_ffw_norm", "post_attention_layernorm_2"}};
  return std::make_unique<OuroArchitecture>(
      checkpoint, DecoderTraits{.gguf_pairs_rotary_rows = true, .norms = norms}, looping);
}

std::unique_ptr<Architecture> describe_nanbeige(const Checkpoint& checkpoint) {
  return std::make_unique<OuroArchitecture>(checkpoint,
                                            DecoderTraits{.gguf_pairs_rotary_rows = true},
                                            read_looping(Settings(checkpoint), "num_loops", 1));
}

}  // namespace lathe
