// Parallel Loop Transformers. A later loop starts from the token and the previous loop's result,
// and each of its heads blends attention over the first loop's cache with attention over a short
// window of its own. LoopCoder-V2 takes that result from the previous position.
#include <nlohmann/json.hpp>

#include "models/declare/attention.h"
#include "models/declare/feed_forward.h"
#include "models/declare/looping.h"
#include "models/families.h"

namespace lathe {
namespace plt {
namespace {

const Name kWindowKey{"plt.window", "plt_window_size"};
const Name kShiftKey{"plt.shift", "plt_clp_shift"};
const Name kNormalizeKey{"plt.normalize_per_loop", "plt_normalize_per_loop"};
const Name kEmbeddingScaleKey{"plt.embedding_scale", "plt_emb_scale"};
const Name kHiddenScaleKey{"plt.hidden_scale", "plt_hidden_scale"};

// It has no weights, so it is its own loaded form.
struct Reenter final : Loop, LoadedLoop {
  size_t width = 0;
  bool shifted = false;
  bool normalises = true;
  float embedding_scale = 1;
  float hidden_scale = 1;
  Stream outputs;

  std::vector<StreamShape> streams() const override { return {{width * sizeof(float)}}; }
  std::unique_ptr<LoadedLoop> load(Device& /*device*/, std::vector<Stream> streams) const override {
    auto loaded = std::make_unique<Reenter>(*this);
    loaded->outputs = streams.at(0);
    return loaded;
  }

  void enter(Batch& batch, const Norm& final_norm) override {
    Device& device = batch.device;
    std::vector<float> factors;
    for (const Row& row : batch.rows()) factors.push_back(row.loop == 0 ? 1 : embedding_scale);
    device.scale(batch.x, factors);

    const RowSubset later = batch.subset(
        [&](const Row& row) { return row.loop > 0 && (!shifted || row.position > 0); });
    std::vector<Row> sources = later.loop_before();
    for (Row& source : sources) source.position -= shifted ? 1 : 0;
    const Rows carried = batch.scratch(sources.size(), width);
    device.load_floats(outputs, batch.places_of(sources), carried);
    if (normalises) device.normalize(final_norm, carried, carried);
    device.scale(carried, std::vector(carried.count, hidden_scale));
    device.add_rows(carried, later.moves_back(), batch.x);
  }

  Rows leave(Batch& batch, const Norm& /*final_norm*/, std::span<size_t> /*loops*/) override {
    batch.device.store_floats(outputs, batch.places(), batch.x);
    return batch.gather(batch.x,
                        batch.subset([](const Row& row) { return row.readout != Readout::kNone; }));
  }
};

struct BlendedAttention : GroupedAttention {
  size_t loop_window = 0;  // a row's own position included
  NormWeights blend_norm;
  LinearWeights blend;  // gives each head a logit for its share of the first loop

  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

class LoadedBlendedAttention final : public LoadedAttention {
 public:
  LoadedBlendedAttention(const BlendedAttention& part, PartLoader& loader)
      : LoadedAttention(part, loader),
        loop_window_(part.loop_window),
        blend_norm_(loader.norm(part.blend_norm)),
        blend_(loader.linear(part.blend)) {}

 private:
  void attend(Branch& branch, Rows queries) override {
    Batch& batch = branch.batch;
    Device& device = branch.device;
    const RowSubset later = batch.rows_of_later_loops();
    const Rows local = batch.gather(queries, later);
    const Rows logits = batch.scratch(local.count, cached_.shape.heads);
    device.project({batch.gather(batch.x, later), blend_norm_.get()}, {{*blend_, logits}});

    std::vector<Row> first_loop(batch.rows().begin(), batch.rows().end());
    for (Row& row : first_loop) row.loop = 0;
    device.attend(cached_, batch.places_of(first_loop), softmax_, queries, queries);
    device.attend(cached_, batch.places_of(later.rows), {softmax_.scale, loop_window_}, local,
                  local);
    const Rows blended = batch.gather(queries, later);
    device.blend_heads(blended, local, logits);
    batch.scatter(blended, later, queries);
  }

  size_t loop_window_;
  std::unique_ptr<Norm> blend_norm_;
  std::unique_ptr<Linear> blend_;
};

std::unique_ptr<LoadedPart> BlendedAttention::load(PartLoader& loader) const {
  return std::make_unique<LoadedBlendedAttention>(*this, loader);
}

BlendedAttention declare_blended(const Layer& layer, const GroupedAttention& attention,
                                 size_t window) {
  BlendedAttention blended;
  static_cast<GroupedAttention&>(blended) = declare(layer, attention);
  blended.loop_window = window;
  blended.blend_norm = layer.norm({"plt_gate_norm", "self_attn.plt_gate.gate_norm"});
  Manifest& manifest = layer.model.manifest();
  const Name name = layer.prefix + Name{"plt_gate", "self_attn.plt_gate"};
  blended.blend.bias = manifest.require(name.bias(), {attention.shape.heads});
  blended.blend.matrix = manifest.require_floats(
      name.weight(), {attention.shape.heads, layer.model.dimensions().width});
  return blended;
}

// A config.json gives the window as [behind, ahead]. The vendor counts only the earlier positions
// in it, and the keystone port the row's own too.
size_t read_window(const Settings& stated, bool is_vendors) {
  if (stated.from_gguf()) return stated.required_count(kWindowKey);
  const Json window = stated.value(kWindowKey);
  if (!window.is_array() || window.size() != 2 || !window[0].is_number_unsigned() ||
      window[0] < 1 || window[0] >= Settings::kMaxCount || window[1] != 0) {
    stated.refuse(kWindowKey, "must have the form [64, 0]");
  }
  return window[0].get<size_t>() + (is_vendors ? 1 : 0);
}

void read_loop(Declaration& model, bool is_vendors, size_t window) {
  const Settings& stated = model.stated;
  if (const Name key{"", "plt_gate_use_hidden_states"}; !stated.flag(key).value_or(true)) {
    stated.refuse(key, "is false, but lathe runs only gates that read the hidden state");
  }
  Reenter loop;
  loop.width = model.dimensions().width;
  loop.shifted = stated.flag(kShiftKey).value_or(is_vendors);
  loop.normalises = stated.flag(kNormalizeKey).value_or(true);
  loop.embedding_scale = stated.required_positive(kEmbeddingScaleKey);
  loop.hidden_scale = stated.required_positive(kHiddenScaleKey);
  Looping& looping = model.dimensions().looping.emplace(read_looping(stated, "plt_num_loops", 2));
  looping.shifted = loop.shifted;
  model.ends().loop = std::make_shared<Reenter>(loop);
  model.keep_in_gguf([=](GgufSettings& gguf) {
    write_looping(looping, gguf);
    gguf.set_count(kWindowKey, window);
    gguf.set_flag(kShiftKey, loop.shifted);
    gguf.set_flag(kNormalizeKey, loop.normalises);
    gguf.set_number(kEmbeddingScaleKey, loop.embedding_scale);
    gguf.set_number(kHiddenScaleKey, loop.hidden_scale);
  });
}

std::unique_ptr<Architecture> describe(const Checkpoint& checkpoint, bool is_vendors) {
  Declaration model(checkpoint);
  const size_t window = read_window(model.stated, is_vendors);
  read_loop(model, is_vendors, window);
  const GroupedAttention attention = read_attention(model);
  const GatedFeedForward feed_forward = read_feed_forward(model);

  for (const Layer& layer : model.layers()) {
    model.add_block({{layer.norm(kAttentionNorm), declare_blended(layer, attention, window)},
                     {layer.norm(kFeedForwardNorm), declare(layer, feed_forward)}});
  }
  return model.finish();
}

}  // namespace
}  // namespace plt

std::unique_ptr<Architecture> describe_keystone_plt(const Checkpoint& checkpoint) {
  return plt::describe(checkpoint, /*is_vendors=*/false);
}

std::unique_ptr<Architecture> describe_loopcoder(const Checkpoint& checkpoint) {
  return plt::describe(checkpoint, /*is_vendors=*/true);
}

}  // namespace lathe
