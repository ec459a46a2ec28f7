#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "formats/checkpoint.h"
#include "layers/compute.h"
#include "layers/paged_cache.h"
#include "layers/rows.h"
#include "models/gguf_settings.h"
#include "models/manifest.h"
#include "models/trip.h"

namespace lathe {

// One entry for each row of a pass that asks for one, in order.
struct Readouts {
  Rows logits;
  std::vector<size_t> loops;  // how many each of those had been through where it was read out
  Rows hidden;                // see `Row::probe`
};

// The layers that one process holds; by default all. The embedding and the head go with layer 0.
struct LayerRange {
  size_t begin = 0;
  size_t end = SIZE_MAX;

  bool has_ends() const { return begin == 0; }
  bool holds(size_t layer) const { return begin <= layer && layer < end; }
  template <class Element>
  std::span<const Element> of(const std::vector<Element>& by_layer) const {
    return std::span(by_layer).first(std::min(end, by_layer.size())).subspan(begin);
  }
  bool operator==(const LayerRange&) const = default;
};

// A family's loaded weights and its arithmetic, for a range of layers. A pass goes through `begin`
// where the ends are, through `run` of each range in turn, and back to the ends for `finish`. Other
// passes may come between these steps, so a model keeps nothing from one to the next.
class Model {
 public:
  explicit Model(size_t width) : width_(width) {}
  virtual ~Model() = default;

  // All three steps, for a model that holds all layers.
  void forward(Compute& compute, const Pass& pass, std::span<const Place> places,
               Readouts& readouts);
  // With all of the pass's rows. It is valid until the next one is made.
  Trip trip_of(const Pass& pass, std::span<const Place> places, Rows probed);

  // Gives the rows their inputs.
  virtual void begin(Compute& compute, Trip& trip) = 0;
  // Takes them through the blocks, and writes their state to their places.
  virtual void run(Compute& compute, Trip& trip) = 0;
  // `readouts` arrives with its sizes set, and with the rows' own loops.
  virtual void finish(Compute& compute, Trip& trip, Readouts& readouts) = 0;

 private:
  size_t width_;
  Scratch<float> residual_;
};

// How a looped model repeats its layers.
struct Looping {
  static constexpr size_t kMaxLoops = 64;

  size_t trained_loops = 1;
  Depth usual_depth;  // the file's default
  // A loop starts from the previous position's result, so one pass can hold all loops of a token.
  bool shifted = false;
  bool has_exit_gate = false;
};

// Multiply-adds that attention takes for one token, in all layers.
struct AttentionWork {
  size_t per_seen = 0;  // for each position that it attends to
  size_t most_seen = SIZE_MAX;
  size_t per_indexed = 0;  // for each earlier position, once there are more than `most_seen`
};

struct Dimensions {
  size_t vocabulary = 0;
  size_t width = 0;
  size_t layers = 0;
  size_t trained_context = 0;
  std::optional<Looping> looping;
  size_t experts = 0;  // the routed ones of all layers
  AttentionWork attention_work = {};
};

// What a checkpoint holds, checked for consistency without reading its weights. It refers to the
// checkpoint, which must outlive it; a loaded model does not.
class Architecture {
 public:
  virtual ~Architecture() = default;

  virtual Dimensions dimensions() const = 0;
  // Those of consecutive ranges, one after another, are that of their union.
  virtual CacheLayout cache_layout(CacheTypes types, LayerRange layers = {}) const = 0;
  virtual const Manifest& manifest() const = 0;
  // Has `load` quantise the head, which changes the answers.
  virtual void recode_head(BlockType type) = 0;
  // For converting a folder. Throws if a GGUF cannot express one of its settings.
  virtual GgufSettings gguf_settings() const = 0;
  virtual std::unique_ptr<Model> load(Compute& compute, CacheTypes types,
                                      LayerRange layers = {}) const = 0;
};

}  // namespace lathe
