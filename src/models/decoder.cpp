#include "models/decoder.h"

#include "base/progress.h"

namespace lathe {
namespace {

const Part* last_part_that_stores(const Architecture& architecture) {
  const Part* last = nullptr;
  for (const Block& block : architecture.blocks()) {
    for (const Residual& residual : block) {
      const Part& part = *residual.part;
      if (!part.streams({}).empty() || !part.states().empty()) last = &part;
    }
  }
  return last;
}

}  // namespace

Decoder::Decoder(const Architecture& architecture, Device& device, const Setup& setup)
    : first_layer_(setup.layers.begin),
      all_layers_(architecture.dimensions().layers),
      repetition_(architecture.dimensions().repetition),
      streams_(architecture.lay_out_cache(setup.cache_types, setup.layers)),
      cache_(device.new_cache(streams_.layout, setup.most_loops, setup.pages, /*will_fill=*/false)),
      batch_(device, *cache_, architecture.dimensions().width, architecture.ends().streams) {
  PartLoader loader{device, setup.placement, std::move(streams_.streams),
                    std::move(streams_.states)};
  if (setup.layers.has_ends()) ends_.emplace(architecture.ends(), streams_.loop_streams, loader);
  if (setup.head_takes_streams) head_states_ = device.new_buffer();
  const Part* stores_last = last_part_that_stores(architecture);
  for (size_t layer = first_layer_; layer < std::min(setup.layers.end, all_layers_); ++layer) {
    if (setup.before_block) setup.before_block();
    blocks_.emplace_back(architecture.blocks()[layer], loader, stores_last);
    ProgressWatch::report({"loading", ProgressState::Unit::kItems, all_layers_, layer + 1});
  }
}

void Decoder::run_blocks(LayerRange layers, const std::function<void()>& poll) {
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (!layers.holds(first_layer_ + block)) continue;
    keep_hidden_states(batch_, first_layer_ + block);
    blocks_[block].run(batch_, poll);
  }
}

Activations Decoder::run(const Pass& pass, const Activations& earlier,
                         const std::function<void()>& poll) {
  batch_.device.scale_adapter(pass.adapter_scale);
  if (ends_) {
    batch_.begin(pass);
    ends_->embed(batch_);
  } else {
    batch_.resume(pass, earlier);
  }
  batch_.round = 0;
  run_blocks({0, repetition_.layers.begin}, poll);
  for (; batch_.round < repetition_.rounds; ++batch_.round) run_blocks(repetition_.layers, poll);
  batch_.round = 0;
  run_blocks({repetition_.layers.end, all_layers_}, poll);
  if (is_whole()) return {};
  return batch_.hand_over(/*with_sides=*/first_layer_ + blocks_.size() < all_layers_);
}

DecoderOutput Decoder::read_out(const Pass& pass, const Activations& last) {
  batch_.device.scale_adapter(pass.adapter_scale);
  is_whole() ? batch_.carry_on(pass) : batch_.resume(pass, last);
  DecoderOutput output;
  output.hidden_states = output.head_states = batch_.hidden_states;
  if (head_states_) {
    const RowSubset asking =
        batch_.subset([](const Row& row) { return row.hidden_layer != Row::kNoLayer; });
    output.head_states = head_states_->reserve(asking.rows.size(), batch_.x.width);
    batch_.device.copy_rows(batch_.x, asking.moves, output.head_states);
  }
  output.logits = ends_->read_out(batch_, all_layers_, output.loops);
  return output;
}

}  // namespace lathe
