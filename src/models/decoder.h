#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "models/architecture.h"
#include "models/loaded_block.h"

namespace lathe {

// One entry for each row of a pass that asks for one, in order. The rows lie on the device.
struct DecoderOutput {
  Rows logits;
  std::vector<size_t> loops;  // how many each of those had been through where it was read out
  Rows hidden_states;
  Rows head_states;  // the same, in the form that a prediction head takes
};

// A range of a model's layers on a device, with their KV cache. A pass goes through `run` of each
// range in turn, and back to the first for `read_out`. Other passes may come in between,
// unless one range is the whole model: the rows then never leave its device.
class Decoder {
 public:
  struct Setup {
    LayerRange layers;
    Placement placement;
    CacheTypes cache_types;
    size_t most_loops;
    std::vector<size_t> pages;                // see `Device::new_cache`
    bool head_takes_streams = false;          // as they are, before the last mix
    std::function<void()> before_block = {};  // is loaded; others may use the device meanwhile
  };

  Decoder(const Architecture& architecture, Device& device, const Setup& setup);

  const CacheLayout& layout() const { return streams_.layout; }
  LoadedEnds& ends() { return ends_.value(); }  // of the first range
  KvCache& cache() { return *cache_; }

  // The first range starts from the tokens, and the others from `earlier`. `poll` is called before
  // each part, and may throw: what a pass that is broken off has stored is never read.
  Activations run(const Pass& pass, const Activations& earlier, const std::function<void()>& poll);
  // Valid until the next of these calls.
  DecoderOutput read_out(const Pass& pass, const Activations& last);

 private:
  bool is_whole() const { return blocks_.size() == all_layers_; }
  void run_blocks(LayerRange layers, const std::function<void()>& poll);

  size_t first_layer_;
  size_t all_layers_;
  Repetition repetition_;
  StageCache streams_;
  std::unique_ptr<KvCache> cache_;
  std::optional<LoadedEnds> ends_;
  std::vector<LoadedBlock> blocks_;
  Batch batch_;
  std::unique_ptr<Buffer> head_states_;  // null if they are the hidden states
};

}  // namespace lathe
