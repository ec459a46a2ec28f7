#include "parts/block_sums.h"

#include "device/stream_mixing.h"

namespace lathe {
namespace {

constexpr size_t kSumsSide = 0;
constexpr size_t kMessagesSide = 1;  // the repeated spans' sums, from the round before
constexpr float kSumEpsilon = 1e-6F;

class LoadedLastMix final : public LoadedPart {
 public:
  LoadedLastMix(const LastMix& part, const PartLoader& loader) : input_(part.input, loader) {}

  void add_to(Branch& branch) override {
    branch.device.copy(input_.read(branch.batch, 1)[0].rows, branch.batch.x);
  }

 private:
  LoadedSumsInput input_;
};

}  // namespace

LoadedSumsInput::LoadedSumsInput(const SumsInput& input, const PartLoader& loader)
    : spans_(input.spans),
      own_(input.own),
      first_repeated_(input.first_repeated),
      repeated_(input.repeated),
      ends_span_(input.ends_span),
      sum_norm_(loader.norm(fixed_norm(input.width, kSumEpsilon))),
      queries_(loader.device, input.queries.values(), input.width) {
  for (const MessageGate& gate : input.gates) {
    gates_.push_back({Constant(loader.device, Weight{&gate.query}.values()),
                      gate.down.matrix.outputs(), loader.linear(gate.down),
                      loader.linear(gate.forget), loader.linear(gate.gain),
                      loader.norm(fixed_norm(input.width, gate.epsilon))});
  }
  for (const NormWeights& norm : input.norms) norms_.push_back(loader.norm(norm));
}

// Returns the sums up to its own. A later round starts from the same ones as the first, and the
// residual stream then completes the messages.
Rows LoadedSumsInput::keep_sum(Batch& batch) const {
  const size_t width = batch.width();
  const Rows sums = own_ == 0 ? batch.fill_side(kSumsSide, spans_ * width) : batch.side(kSumsSide);
  const bool starts_again = batch.round > 0 && own_ + 1 == first_repeated_;
  const size_t span = starts_again ? own_ + repeated_ : own_;
  batch.device.normalize(*sum_norm_, batch.x, sums.columns(span * width, width));
  if (starts_again) {
    batch.device.copy(sums.columns(first_repeated_ * width, repeated_ * width),
                      batch.fill_side(kMessagesSide, repeated_ * width));
  }
  return sums.columns(0, (own_ + 1) * width);
}

Rows LoadedSumsInput::gated(Batch& batch, const LoadedGate& gate, Rows input) {
  Device& device = batch.device;
  const size_t width = input.width;
  const Rows message = batch.scratch(width);
  device.stream_mixing().mix_by_query(batch.side(kMessagesSide), gate.query.rows, message);
  const Rows both = batch.scratch(2 * width);
  const Rows first = both.columns(0, width);
  const Rows second = both.columns(width, width);
  device.normalize(*gate.norm, input, first);
  device.normalize(*gate.norm, message, second);
  const Rows reduced = batch.scratch(gate.rank);
  device.project({both}, {{*gate.down, reduced}});
  device.project({reduced}, {{*gate.forget, first}, {*gate.gain, second}});
  device.soft_cap(both, 1);
  device.multiply(input, first);
  device.scale(first, std::vector(first.count, -1.0F));
  device.multiply(second, message);
  device.add(input, message);
  device.add(first, message);
  return message;
}

std::vector<Input> LoadedSumsInput::read(Batch& batch, size_t count) const {
  const Rows sums = keep_sum(batch);
  std::vector<Input> inputs;
  Rows mix;
  for (size_t i = 0; i < count; ++i) {
    if (i < queries_.rows.count) {
      mix = batch.scratch(batch.width());
      batch.device.stream_mixing().mix_by_query(sums, queries_.rows.slice(i, 1), mix);
    } else if (i == 0) {
      batch.device.copy(batch.x, mix = batch.scratch(batch.width()));
    }
    inputs.push_back({batch.round == 0 ? mix : gated(batch, gates_.at(i), mix),
                      norms_.empty() ? nullptr : norms_[i % norms_.size()].get()});
  }
  if (ends_span_) batch.device.clear(batch.x);
  return inputs;
}

std::unique_ptr<LoadedPart> LastMix::load(PartLoader& loader) const {
  return std::make_unique<LoadedLastMix>(*this, loader);
}

}  // namespace lathe
