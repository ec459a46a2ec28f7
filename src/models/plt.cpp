// Parallel Loop Transformers. A later loop starts from the token and the previous loop's result,
// and each of its heads blends attention over the first loop's cache with attention over a short
// window of its own. LoopCoder-V2 takes that result from the previous position.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "models/decoder.h"
#include "models/decoder_stack.h"
#include "models/families.h"
#include "models/loop_settings.h"

namespace lathe {
namespace {

const Name kWindowKey{"plt.window", "plt_window_size"};
const Name kShiftKey{"plt.shift", "plt_clp_shift"};
const Name kNormalizeKey{"plt.normalize_per_loop", "plt_normalize_per_loop"};
const Name kEmbeddingScaleKey{"plt.embedding_scale", "plt_emb_scale"};
const Name kHiddenScaleKey{"plt.hidden_scale", "plt_hidden_scale"};

struct PltSettings {
  size_t window = 0;  // a row's own position included
  bool shifted = false;
  bool normalize = true;
  float embedding_scale = 1;
  float hidden_scale = 1;
};

struct PltGateWeights {
  Weight norm;
  LinearWeights linear;
};

class Plt : public DecoderStack {
 public:
  Plt(Compute& compute, const DecoderSettings& decoder, const DecoderWeights& weights,
      CacheTypes types, LayerRange layers, const PltSettings& settings,
      const std::vector<PltGateWeights>& gates)
      : DecoderStack(compute, decoder, weights, types, layers), plt_(settings) {
    for (const PltGateWeights& gate : layers.of(gates)) {
      gates_.push_back({RmsNorm(gate.norm, decoder.epsilon), Linear(compute, gate.linear)});
    }
  }

  void begin(Compute& compute, Trip& trip) override {
    const Rows carried = reserve_rows(gathered_, trip.x.count, trip.x.width);
    compute.pool.for_each(trip.rows.size(), [&](size_t row, size_t /*thread*/) {
      embed(trip.pass, trip.rows[row], trip.x.span(row));
      start_loop(compute.kernels, trip.rows[row], trip.places[row], carried.span(row),
                 trip.x.span(row));
    });
  }

  void finish(Compute& compute, Trip& trip, Readouts& readouts) override {
    leave_blocks(compute.kernels, trip);
    const Rows finished = reserve_rows(gathered_, readouts.logits.count, trip.x.width);
    for (size_t row = 0, next = 0; row < trip.rows.size(); ++row) {
      std::copy_n(trip.x[row], trip.x.width, streams().output.at(trip.places[row]).begin());
      if (trip.rows[row].readout == Readout::kNone) continue;
      std::copy_n(trip.x[row], trip.x.width, finished[next++]);
    }
    read_out(compute, trip.pass.likeliest(), finished, readouts.logits);
  }

 private:
  struct Gate {
    RmsNorm norm;
    Linear linear;
  };

  void start_loop(const kernels::Kernels& kernels, const Row& row, const Place& place,
                  std::span<float> carried, std::span<float> x) const {
    if (row.loop == 0) return;
    for (float& value : x) value *= plt_.embedding_scale;
    if (plt_.shifted && row.position == 0) return;

    Place source = place.loops_earlier(1);
    source.position -= plt_.shifted ? 1 : 0;
    std::copy_n(streams().output.at(source).begin(), x.size(), carried.begin());
    if (plt_.normalize) final_norm().apply(kernels, carried.data(), carried.data());
    for (size_t i = 0; i < x.size(); ++i) x[i] += plt_.hidden_scale * carried[i];
  }

  void attend(Compute& compute, size_t layer, const Trip& trip, Rows queries) override {
    std::vector<Place> first_loop;
    std::vector<size_t> later_rows;
    std::vector<Place> later_places;
    for (size_t row = 0; row < trip.rows.size(); ++row) {
      first_loop.push_back(trip.places[row].loops_earlier(trip.rows[row].loop));
      if (trip.rows[row].loop == 0) continue;
      later_rows.push_back(row);
      later_places.push_back(trip.places[row]);
    }
    const Gate& gate = gates_[layer];
    const Rows local = gather_rows(queries, later_rows, local_);
    const Rows logits = reserve_rows(gate_logits_, local.count, gate.linear.outputs());
    project(compute, {gather_rows(trip.x, later_rows, gathered_), &gate.norm},
            {{gate.linear, logits}});

    const Attention& attention = streams().attention[layer];
    attention.attend(compute, first_loop, 0, queries, queries);
    attention.attend(compute, later_places, plt_.window, local, local);
    const size_t head_size = queries.width / logits.width;
    compute.pool.for_each(local.count, [&](size_t row, size_t /*thread*/) {
      float* global = queries[later_rows[row]];
      for (size_t head = 0; head < logits.width; ++head) {
        const float share = 1 / (1 + std::exp(-logits[row][head]));
        for (size_t i = head * head_size; i < (head + 1) * head_size; ++i) {
          global[i] = share * global[i] + (1 - share) * local[row][i];
        }
      }
    });
  }

  PltSettings plt_;
  std::vector<Gate> gates_;
  Scratch<float> gathered_, local_, gate_logits_;
};

// A config.json gives the window as [behind, ahead]. The vendor counts only the earlier positions
// in it, and the keystone port the row's own too.
size_t read_plt_window(const Settings& stated, bool is_vendors) {
  if (stated.from_gguf()) return stated.required_count(kWindowKey);
  const Json window = stated.value(kWindowKey);
  if (!window.is_array() || window.size() != 2 || !window[0].is_number_unsigned() ||
      window[0] < 1 || window[0] >= Settings::kMaxCount || window[1] != 0) {
    stated.refuse(kWindowKey, "must have the form [64, 0]");
  }
  return window[0].get<size_t>() + (is_vendors ? 1 : 0);
}

PltSettings read_plt_settings(const Settings& stated, bool is_vendors) {
  const Name gate_input{"", "plt_gate_use_hidden_states"};
  if (!stated.flag(gate_input).value_or(true)) {
    stated.refuse(gate_input, "is false, but lathe runs only gates that read the hidden state");
  }
  return {.window = read_plt_window(stated, is_vendors),
          .shifted = stated.flag(kShiftKey).value_or(is_vendors),
          .normalize = stated.flag(kNormalizeKey).value_or(true),
          .embedding_scale = static_cast<float>(stated.required_positive(kEmbeddingScaleKey)),
          .hidden_scale = static_cast<float>(stated.required_positive(kHiddenScaleKey))};
}

class PltArchitecture : public DecoderArchitecture {
 public:
  PltArchitecture(const Checkpoint& checkpoint, bool is_vendors)
      : DecoderArchitecture(checkpoint, {}), plt_(read_plt_settings(stated_, is_vendors)) {
    settings_.dimensions.looping = read_looping(stated_, "plt_num_loops", 2);
    settings_.dimensions.looping->shifted = plt_.shifted;
    const size_t width = settings_.dimensions.width;
    const size_t heads = settings_.attention.heads;
    for (size_t layer = 0; layer < settings_.dimensions.layers; ++layer) {
      const Name name = block_name(layer) + Name{"plt_gate", "self_attn.plt_gate"};
      PltGateWeights& gate = gates_.emplace_back();
      gate.norm = manifest_.require(name + Name{"_norm.weight", ".gate_norm.weight"}, {width});
      gate.linear.bias = manifest_.require(name.bias(), {heads});
      gate.linear.matrix = manifest_.require(name.weight(), {heads, width});
      manifest_.keep_floats();
    }
  }

  GgufSettings gguf_settings() const override {
    GgufSettings gguf = DecoderArchitecture::gguf_settings();
    write_looping(*settings_.dimensions.looping, gguf);
    gguf.set_count(kWindowKey, plt_.window);
    gguf.set_flag(kShiftKey, plt_.shifted);
    gguf.set_flag(kNormalizeKey, plt_.normalize);
    gguf.set_number(kEmbeddingScaleKey, plt_.embedding_scale);
    gguf.set_number(kHiddenScaleKey, plt_.hidden_scale);
    return gguf;
  }

  std::unique_ptr<Model> load(Compute& compute, CacheTypes types,
                              LayerRange layers) const override {
    return std::make_unique<Plt>(compute, settings_, weights_, types, layers, plt_, gates_);
  }

 private:
  PltSettings plt_;
  std::vector<PltGateWeights> gates_;
};

}  // namespace

std::unique_ptr<Architecture> describe_keystone_plt(const Checkpoint& checkpoint) {
  return std::make_unique<PltArchitecture>(checkpoint, /*is_vendors=*/false);
}

std::unique_ptr<Architecture> describe_loopcoder(const Checkpoint& checkpoint) {
  return std::make_unique<PltArchitecture>(checkpoint, /*is_vendors=*/true);
}

}  // namespace lathe
