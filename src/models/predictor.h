#pragma once

#include "models/decoder.h"
#include "models/prediction_head.h"

namespace lathe {

// A prediction head on the device that has its model's ends. Its KV cache has one page for each of
// the model's first group, under the same number.
class Predictor {
 public:
  // What a row gives as its `hidden_layer`, to get the state that the next guess starts from.
  static constexpr uint16_t kHiddenLayer = 1;

  Predictor(const PredictionHead& head, Device& device, LoadedEnds& ends,
            const Decoder::Setup& setup);

  KvCache& cache() { return *cache_; }
  // Gives a page's positions keys and values of zero.
  void blank(PageId page);
  // `states` has a hidden state for each row, of the position before it.
  DecoderOutput run(const Pass& pass, std::span<const float> states);

 private:
  StageCache streams_;
  std::unique_ptr<KvCache> cache_;
  LoadedEnds& ends_;
  std::unique_ptr<Norm> token_norm_, state_norm_, final_norm_;
  std::unique_ptr<Linear> join_;
  std::optional<LoadedBlock> block_;
  Batch batch_;
};

}  // namespace lathe
