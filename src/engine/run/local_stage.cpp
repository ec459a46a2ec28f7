#include "engine/run/local_stage.h"

#include "base/machine.h"
#include "formats/adapter.h"

namespace lathe {
namespace {

// All are read during passes: the embedding always, and any weights that the plan leaves mapped.
MappedFiles weight_files(const Checkpoint& checkpoint) {
  MappedFiles files = checkpoint.files();
  if (const Adapter* adapter = checkpoint.adapter()) {
    files.push_back(adapter->changes().begin()->second.any_tensor().file);
  }
  return files;
}

}  // namespace

LocalStage::LocalStage(const Architecture& architecture, Device& device, LayerRange layers,
                       const Plan& plan, const EngineOptions& options, std::vector<size_t> pages,
                       std::function<void()> poll, std::function<void()> before_block)
    : LocalStage(architecture, device,
                 {layers,
                  Placement{plan.weights.mapped_tensors, options.lock_memory,
                            plan.weights.expanded_tensors, plan.host_experts, plan.streamed_rows},
                  options.cache_types, plan.depths.most_loops(), std::move(pages),
                  plan.draft.is_head && options.head->streams > 1, std::move(before_block)},
                 plan, options, std::move(poll)) {}

LocalStage::LocalStage(const Architecture& architecture, Device& device,
                       const Decoder::Setup& setup, const Plan& plan, const EngineOptions& options,
                       std::function<void()> poll)
    : files_(weight_files(architecture.manifest().checkpoint())),
      device_(device),
      decoder_(architecture, device, setup),
      poll_(std::move(poll)),
      available_memory_(options.available_memory ? options.available_memory
                                                 : machine::available_memory),
      memory_margin_(plan.memory_margin()),
      is_on_card_(setup.layers != plan.layers) {
  if (plan.draft.is_head && setup.layers.has_ends()) {
    predictor_.emplace(
        *options.head, architecture, decoder_, device, setup,
        Predictor::Setup{kSlotsForGuesses * plan.parallel, plan.draft.common_tokens});
  }
  check_files();
}

void LocalStage::start(const Pass& pass, const Activations& earlier) {
  Activations activations = decoder_.run(pass, earlier, poll_);
  check_files();
  results_.push_back({std::move(activations)});
}

std::optional<StageResult> LocalStage::take_result(std::chrono::milliseconds /*timeout*/) {
  return take_front(results_);
}

Readouts LocalStage::read_out(const Pass& pass, const Activations& last) {
  return view(decoder_.read_out(pass, last), pass);
}

Readouts LocalStage::predict(const Pass& pass, std::span<const float> states,
                             bool only_common_tokens) {
  return view(predictor_.value().run(pass, states, only_common_tokens), pass);
}

Readouts LocalStage::view(DecoderOutput output, const Pass& pass) {
  Readouts readouts{device_.view(output.logits, logits_, pass.likeliest()),
                    std::move(output.loops),
                    device_.view(output.hidden_states, hidden_states_),
                    {}};
  readouts.head_states = output.head_states.width == output.hidden_states.width
                             ? readouts.hidden_states
                             : device_.view(output.head_states, head_states_);
  check_files();
  return readouts;
}

void LocalStage::copy_pages(std::span<const PageCopy> copies) {
  for (const PageCopy& copy : copies) {
    decoder_.cache().copy(copy);
    if (predictor_) predictor_->copy(copy);
  }
}

void LocalStage::release_page(GroupPage page) {
  decoder_.cache().release(page);
  if (predictor_) predictor_->release(page);
}

void LocalStage::write_slice(const PageSlice& slice, std::span<const std::byte> bytes) {
  decoder_.cache().write(slice, bytes);
  if (predictor_) predictor_->blank(slice);
}

std::optional<std::vector<std::byte>> LocalStage::take_slice(bool /*waits*/) {
  return take_front(slices_);
}

double LocalStage::room(double /*wanted*/) {
  if (is_on_card_) return HUGE_VAL;
  return static_cast<double>(available_memory_()) - static_cast<double>(memory_margin_);
}

void LocalStage::abandon() {
  results_.clear();
  slices_.clear();
}

}  // namespace lathe
