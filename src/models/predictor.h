#pragma once

#include "models/decoder.h"
#include "models/prediction_head.h"
#include "parts/connections.h"

namespace lathe {

// A prediction head on the device that has its model's ends. Its KV cache has one page for each of
// the model's first group, and one slot for each of the model's, under the same numbers.
class Predictor {
 public:
  struct Setup {
    size_t spare_slots;    // after the model's, for the states that guesses leave
    size_t common_tokens;  // if not 0, it can also give the logits of so many first tokens alone
  };

  Predictor(const PredictionHead& head, const Architecture& architecture, Decoder& model,
            Device& device, const Decoder::Setup& of_model, const Setup& setup);

  size_t state_width() const { return streams_ * model_width_; }
  bool is_assistant() const { return cache_ == nullptr; }
  bool is_recurrent() const { return layout_.layout.state_bytes() != 0; }

  // These follow what the model's cache is told. Saved bytes hold nothing of the head's, so they
  // leave zeros here, in place of another text's.
  void copy(const PageCopy& copy);
  void release(GroupPage page);
  void blank(const PageSlice& slice);

  // `states` has a hidden state for each row, of the position before it. A row that is read out
  // also gives the state that the next guess starts from. If none is, a few rows may wait for the
  // next call, with which they then share the reading of the weights.
  DecoderOutput run(const Pass& pass, std::span<const float> states, bool only_common_tokens);

 private:
  bool has(uint32_t group) const;
  bool overwrites_waiting_rows(const Pass& pass) const;
  DecoderOutput run_waiting(bool only_common_tokens = false);
  void join(std::span<const float> states);
  DecoderOutput read_out(bool only_common_tokens);

  size_t streams_, model_width_, vocabulary_, common_tokens_;
  StageCache layout_;
  std::unique_ptr<KvCache> cache_;
  LoadedEnds& ends_;
  std::unique_ptr<Norm> token_norm_, final_norm_;
  std::optional<StreamNorm> state_norm_;
  std::unique_ptr<Linear> join_, state_join_, state_output_;
  std::optional<LoadedBlock> block_;
  std::unique_ptr<LoadedConnection> last_mix_;
  std::unique_ptr<Head> own_output_, common_output_;
  std::unique_ptr<Buffer> logits_;
  Batch batch_;
  Pass waiting_;
  std::vector<float> waiting_states_;
};

}  // namespace lathe
