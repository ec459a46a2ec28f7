#pragma once

#include <deque>
#include <functional>

#include "base/file_watch.h"
#include "device/host_rows.h"
#include "engine/run/stage.h"
#include "models/predictor.h"

namespace lathe {

// One entry for each row of a pass that asks for one, in order.
struct Readouts {
  HostRows logits;
  std::vector<size_t> loops;  // how many each of those had been through where it was read out
  HostRows hidden_states;
  HostRows head_states;  // the same, in the form that a prediction head takes
};

// Some layers on one of this process's devices. It does its work within each call.
class LocalStage final : public Stage {
 public:
  // For `pages` and `poll`, see `Device::new_cache` and `Decoder::run`.
  LocalStage(const Architecture& architecture, Device& device, LayerRange layers, const Plan& plan,
             const EngineOptions& options, std::vector<size_t> pages, std::function<void()> poll,
             std::function<void()> before_block = {});

  // For the stage that has the head. They are valid until the next pass starts or is read out.
  Readouts read_out(const Pass& pass, const Activations& last);
  // The same for the prediction head that the plan has; see `Predictor::run`.
  Readouts predict(const Pass& pass, std::span<const float> states, bool only_common_tokens);
  const Predictor& predictor() const { return predictor_.value(); }
  // Throws `FileChanged`, as every pass then does. Any thread may call it.
  void check_files() const { files_.check(); }

  const CacheLayout& layout() const override { return decoder_.layout(); }
  void check() const override { device_.check(); }
  void start(const Pass& pass, const Activations& earlier) override;
  std::optional<StageResult> take_result(std::chrono::milliseconds timeout) override;
  void copy_pages(std::span<const PageCopy> copies) override;
  void release_page(GroupPage page) override;
  void write_slice(const PageSlice& slice, std::span<const std::byte> bytes) override;
  void request_slice(const PageSlice& slice) override {
    slices_.push_back(decoder_.cache().read(slice));
  }
  std::optional<std::vector<std::byte>> take_slice(bool waits) override;
  double room(double wanted) override;
  void abandon() override;

 private:
  LocalStage(const Architecture& architecture, Device& device, const Decoder::Setup& setup,
             const Plan& plan, const EngineOptions& options, std::function<void()> poll);
  Readouts view(DecoderOutput output, const Pass& pass);

  FileWatch files_;
  Device& device_;
  Decoder decoder_;
  std::optional<Predictor> predictor_;
  std::function<void()> poll_;
  std::function<size_t()> available_memory_;
  size_t memory_margin_;
  bool is_on_card_;
  Scratch<float> logits_, hidden_states_, head_states_;
  std::deque<StageResult> results_;
  std::deque<std::vector<std::byte>> slices_;
};

}  // namespace lathe
