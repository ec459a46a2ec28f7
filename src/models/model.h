#pragma once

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

namespace lathe {

// One entry for each row of a pass that asks for one, in order.
struct Readouts {
  Rows logits;
  std::vector<size_t> loops;  // how many each of those had been through where it was read out
  Rows hidden;                // see `Row::probe`
};

// A family's loaded weights and its arithmetic.
class Model {
 public:
  virtual ~Model() = default;

  // Takes the pass's rows through the layers, and writes their state to their places. `readouts`
  // arrives with its sizes set, and with the rows' own loops.
  virtual void forward(Compute& compute, const Pass& pass, std::span<const Place> places,
                       Readouts& readouts) = 0;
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
  virtual CacheLayout cache_layout(CacheTypes types) const = 0;
  virtual const Manifest& manifest() const = 0;
  // Has `load` quantise the head, which changes the answers.
  virtual void recode_head(BlockType type) = 0;
  // For converting a folder. Throws if a GGUF cannot express one of its settings.
  virtual GgufSettings gguf_settings() const = 0;
  virtual std::unique_ptr<Model> load(Compute& compute, CacheTypes types) const = 0;
};

}  // namespace lathe
