#include "models/predictor.h"

#include <algorithm>
#include <utility>

namespace lathe {
namespace {

// Beyond this many, reading the weights is a small part of a pass.
constexpr size_t kMostWaitingRows = 32;

std::unique_ptr<KvCache> new_head_cache(Device& device, const CacheLayout& layout,
                                        const Decoder::Setup& of_model, size_t spare_slots) {
  std::vector<size_t> pages{of_model.pages.front()};
  if (layout.state_bytes() != 0) pages.push_back(of_model.pages.back() + spare_slots);
  return device.new_cache(layout, 1, pages, /*will_fill=*/false);
}

std::pair<PageId, size_t> place_of(const Pass& pass, const Row& row) {
  return {pass.sequences[row.sequence].pages[0][row.position / kPagePositions],
          row.position % kPagePositions};
}

}  // namespace

Predictor::Predictor(const PredictionHead& head, const Architecture& architecture, Decoder& model,
                     Device& device, const Decoder::Setup& of_model, const Setup& setup)
    : streams_(head.streams),
      model_width_(architecture.dimensions().width),
      vocabulary_(architecture.dimensions().vocabulary),
      common_tokens_(setup.common_tokens),
      layout_(head.is_assistant ? architecture.lay_out_cache(of_model.cache_types)
                                : lay_out_cache(head, of_model.cache_types)),
      cache_(head.is_assistant
                 ? nullptr
                 : new_head_cache(device, layout_.layout, of_model, setup.spare_slots)),
      ends_(model.ends()),
      logits_(device.new_buffer()),
      batch_(device, cache_ ? *cache_ : model.cache(), head.join.matrix.outputs(), head.streams) {
  const Placement resident{{}, of_model.placement.locks_memory};
  PartLoader loader{device, resident, std::move(layout_.streams), std::move(layout_.states)};
  token_norm_ = loader.norm(head.token_norm);
  if (head.state_norm) state_norm_.emplace(head.state_norm, head.streams, device);
  join_ = loader.linear(head.join);
  state_join_ = loader.linear(head.state_join);
  block_.emplace(head.block, loader, head.block.front().part.get());
  if (head.last_mix) last_mix_ = head.last_mix->load(loader);
  final_norm_ = loader.norm(head.final_norm);
  state_output_ = loader.linear(head.state_output);
  if (head.output) own_output_ = device.load_head(head.output, resident);
  if (common_tokens_ != 0) {
    common_output_ =
        device.load_head(architecture.ends().head.pick(Order::slice(0, common_tokens_)), resident);
  }
}

bool Predictor::has(uint32_t group) const {
  return cache_ && (group == 0 || (group == kStateGroup && is_recurrent()));
}

void Predictor::copy(const PageCopy& copy) {
  if (!has(copy.group)) return;
  run_waiting();
  cache_->copy(copy);
}

void Predictor::release(GroupPage page) {
  if (!has(page.group)) return;
  run_waiting();
  cache_->release(page);
}

void Predictor::blank(const PageSlice& slice) {
  const bool is_page = slice.slot == kNoPage;
  if (!has(is_page ? 0 : kStateGroup)) return;
  run_waiting();
  cache_->write(is_page ? PageSlice{{slice.pages.at(0)}} : slice,
                std::vector<std::byte>(layout_.layout.bytes_of(slice)));
}

// A page may have gone to another sequence meanwhile.
bool Predictor::overwrites_waiting_rows(const Pass& pass) const {
  return std::ranges::any_of(waiting_.rows, [&](const Row& earlier) {
    return std::ranges::any_of(pass.rows, [&](const Row& row) {
      return place_of(pass, row) == place_of(waiting_, earlier);
    });
  });
}

DecoderOutput Predictor::run(const Pass& pass, std::span<const float> states,
                             bool only_common_tokens) {
  if (overwrites_waiting_rows(pass)) run_waiting();
  for (const Row& row : pass.rows)
    waiting_.rows.emplace_back(row).sequence += waiting_.sequences.size();
  waiting_.sequences.insert(waiting_.sequences.end(), pass.sequences.begin(), pass.sequences.end());
  waiting_.activations = pass.activations;
  waiting_states_.insert(waiting_states_.end(), states.begin(), states.end());
  // A slot that is waited for may be given away, and no pass can both write and read one.
  const bool can_wait = waiting_.rows.size() < kMostWaitingRows && !is_recurrent() &&
                        pass.activations.empty() && pass.rows.back().readout == Readout::kNone;
  return can_wait ? DecoderOutput() : run_waiting(only_common_tokens);
}

DecoderOutput Predictor::run_waiting(bool only_common_tokens) {
  if (waiting_.rows.empty()) return {};
  const Pass pass = std::exchange(waiting_, {});
  const std::vector<float> states = std::exchange(waiting_states_, {});
  batch_.begin(pass);
  join(states);
  block_->run(batch_, [] {});
  batch_.keep_wanted();
  return batch_.x.count == 0 ? DecoderOutput() : read_out(only_common_tokens);
}

void Predictor::join(std::span<const float> states) {
  Device& device = batch_.device;
  const Rows both = batch_.scratch(2 * model_width_);
  const Rows token = both.columns(0, model_width_);
  const Rows state = both.columns(model_width_, model_width_);
  const Rows all_streams = batch_.scratch(state_width());
  ends_.look_up(batch_, token);
  if (token_norm_) device.normalize(*token_norm_, token, token);
  device.upload(states, all_streams);
  if (state_norm_) state_norm_->apply(device, all_streams, all_streams);
  for (size_t stream = 0; stream < streams_; ++stream) {
    const Rows joined = batch_.x.columns(stream * batch_.width(), batch_.width());
    device.copy(all_streams.columns(stream * model_width_, model_width_), state);
    device.project({state_join_ ? token : both}, {{*join_, joined}});
    if (state_join_) device.project({state}, {{*state_join_, joined, /*accumulates=*/true}});
  }
  batch_.free_scratch();
}

DecoderOutput Predictor::read_out(bool only_common_tokens) {
  Device& device = batch_.device;
  const Input finished{last_mix_ ? last_mix_->mix(batch_).input : batch_.x, final_norm_.get()};
  Head& whole = own_output_ ? *own_output_ : ends_.head();
  DecoderOutput output;
  output.logits =
      logits_->reserve(batch_.x.count, only_common_tokens ? common_tokens_ : vocabulary_);
  device.read_out(only_common_tokens ? *common_output_ : whole, finished, batch_.pass().likeliest(),
                  output.logits);
  output.head_states = batch_.x;
  if (state_output_) {
    output.head_states = batch_.scratch(model_width_);
    device.project(finished, {{*state_output_, output.head_states}});
  } else if (final_norm_) {
    device.normalize(*final_norm_, batch_.x, batch_.x);
  }
  return output;
}

}  // namespace lathe
