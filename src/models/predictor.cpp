#include "models/predictor.h"

namespace lathe {

Predictor::Predictor(const PredictionHead& head, Device& device, LoadedEnds& ends,
                     const Decoder::Setup& setup)
    : streams_(lay_out_cache(head, setup.cache_types)),
      cache_(device.new_cache(streams_.layout, 1, std::span(setup.pages).first(1),
                              /*will_fill=*/false)),
      ends_(ends),
      batch_(device, *cache_, head.join.matrix.outputs()) {
  const Placement resident{{}, setup.placement.locks_memory};
  PartLoader loader{device, resident, std::move(streams_.streams)};
  token_norm_ = loader.norm(head.token_norm);
  state_norm_ = loader.norm(head.state_norm);
  final_norm_ = loader.norm(head.final_norm);
  join_ = loader.linear(head.join);
  block_.emplace(head.block, loader, head.block.front().part.get());
}

void Predictor::blank(PageId page) {
  cache_->write({{page}}, std::vector<std::byte>(streams_.layout.loop_bytes()));
}

DecoderOutput Predictor::run(const Pass& pass, std::span<const float> states) {
  Device& device = batch_.device;
  const size_t width = batch_.width();
  batch_.begin(pass);
  ends_.embed(batch_);
  const Rows both = batch_.scratch(2 * width);
  const Rows earlier = both.columns(width, width);
  device.normalize(*token_norm_, batch_.x, both.columns(0, width));
  device.upload(states, earlier);
  device.normalize(*state_norm_, earlier, earlier);
  device.project({both}, {{*join_, batch_.x}});
  batch_.free_scratch();
  block_->run(batch_, [] {});
  DecoderOutput output;
  output.logits = ends_.read_out(batch_, kHiddenLayer, output.loops, final_norm_.get());
  output.hidden_states = batch_.hidden_states;
  return output;
}

}  // namespace lathe
