#include "engine/run/runner.h"

#include <algorithm>

#include "base/log.h"
#include "base/units.h"
#include "device/cuda/cards.h"
#include "engine/plan/card_choice.h"
#include "engine/plan/card_shortage.h"
#include "engine/plan/expansion.h"
#include "engine/run/chain.h"
#include "formats/adapter.h"
#include "models/registry.h"

namespace lathe {
namespace {

class BrokenOff : public std::exception {};

Plan settle_plan(const Resources& resources, const Architecture& architecture,
                 const EngineOptions& options, size_t projector_bytes) {
  Plan plan;
  const std::vector<ChosenCard> cards = choose_cards(options);
  if (options.ranks != nullptr) {
    plan = options.ranks->share_out(architecture, options, projector_bytes);
  } else {
    const size_t available = resources.available_memory();
    plan = cards.empty()
               ? make_plan(architecture, options, available, projector_bytes)
               : settle_card_plan({architecture, cards, available, projector_bytes}, options);
    plan_expansion(plan, architecture.manifest(), options);
    announce(plan, options);
  }
  if (options.head) {
    const std::string size = format_bytes(head_footprint(options, architecture).resident_bytes);
    log::info("the prediction head {}",
              plan.draft.is_head
                  ? "adds " + size + " of weights"
                  : fmt::format("of {} is left out: {}", size, head_obstacle(*options.head)));
  }
  const size_t trained = architecture.dimensions().trained_context;
  if (plan.context_size > trained) {
    log::warning(
        "the model was trained on a context of {} tokens, and answers degrade past that length",
        trained);
  }
  plan.depths.warn_beyond_training(plan.depths.usual());
  return plan;
}

}  // namespace

Runner::Runner(Resources& resources, const Checkpoint& checkpoint, const EngineOptions& options)
    : Runner(resources, *describe(with_adapter(checkpoint, options.lora), options.head_type),
             options) {}

Runner::Runner(Resources& resources, const Architecture& architecture, const EngineOptions& options,
               size_t projector_bytes)
    : Runner(resources, architecture, options,
             settle_plan(resources, architecture, options, projector_bytes)) {}

Runner::Runner(Resources& resources, const Architecture& architecture, const EngineOptions& options,
               Plan plan)
    : dimensions_(architecture.dimensions()),
      plan_(std::move(plan)),
      cpu_(resources.cpu(*plan_.kernels, plan_.threads)),
      promise_(resources,
               options.account != nullptr
                   ? 0
                   : std::min(plan_.cache_bytes(plan_.context_size), plan_.spare_bytes() / 2)) {
  load_stages(architecture, options);
  first_ = static_cast<LocalStage*>(stages_.front().get());
}

void Runner::load_stages(const Architecture& architecture, const EngineOptions& options) {
  // Other models get the CPU between blocks, so that their replies go on during a long load.
  std::optional<FairSemaphore::Share> turn(std::in_place, cpu_.turns);
  const auto take_next_turn = [&] { turn.emplace(cpu_.turns); };
  const auto load = [&](Device& device, LayerRange layers, std::function<void()> poll) {
    return std::make_unique<LocalStage>(architecture, device, layers, plan_, options, plan_.pages(),
                                        std::move(poll), take_next_turn);
  };
  // All are checked before any takes its time to load.
  for (const CardShare& share : plan_.cards)
    cards_.push_back(cuda::open_card(share.card, cpu_.compute));
  std::vector<std::unique_ptr<Stage>> chained;
  for (size_t i = 0; i < cards_.size(); ++i) {
    if (i > 0 && plan_.pipeline.stages > 1) {
      chained.push_back(load(*cards_[i], plan_.cards[i].layers, [] {}));
    } else {
      stages_.push_back(load(*cards_[i], plan_.cards[i].layers, [this] { poll(); }));
    }
  }
  if (!chained.empty()) {
    const LayerRange later{plan_.cards[1].layers.begin};
    stages_.push_back(chain_stages(std::move(chained),
                                   architecture.lay_out_cache(options.cache_types, later).layout));
  }
  if (plan_.layers.begin < plan_.layers.end)
    stages_.push_back(load(*cpu_.device, plan_.layers, [this] { poll(); }));
  if (options.ranks != nullptr) stages_.push_back(options.ranks->stage());
}

Runner::~Runner() {
  const size_t experts = dimensions_.costs.experts;
  if (plan_.weights.mapped_bytes == 0 || experts == 0 || stages_.size() > 1) return;
  log::info("{} of the {} experts were used", cpu_.compute.experts_used, experts);
}

void Runner::check_stages() const {
  for (const auto& stage : stages_) stage->check();
}

void Runner::check_health() const {
  first_->check_files();
  for (const auto& card : cards_) card->check();
}

void Runner::poll() const {
  check_stages();
  if (is_unwanted_ && is_unwanted_()) throw BrokenOff();
}

bool Runner::submit(const Pass& pass, const std::function<bool()>& is_unwanted) {
  copy_pages(pass.copies);
  is_unwanted_ = is_unwanted;
  const size_t under_way = flights_.size();
  try {
    first_->start(pass, {});
    // The copies and the inputs have done their work.
    flights_.push_back({Pass{{}, pass.sequences, pass.rows, {}, pass.adapter_scale}});
    can_collect();
  } catch (const BrokenOff&) {
    flights_.resize(under_way);
  }
  is_unwanted_ = nullptr;
  return flights_.size() > under_way;
}

// Moves every pass on as far as it can go without overtaking. Only the oldest is waited for.
bool Runner::can_collect(std::chrono::milliseconds timeout) {
  size_t limit = stages_.size();
  for (Flight& flight : flights_) {
    while (flight.stage < limit) {
      std::optional<StageResult> result = stages_[flight.stage]->take_result(timeout);
      if (!result) break;
      flight.result = {std::move(result->activations),
                       flight.result.remote_seconds + result->remote_seconds};
      if (++flight.stage < stages_.size())
        stages_[flight.stage]->start(flight.pass, flight.result.activations);
    }
    limit = flight.stage;
    timeout = {};
  }
  return flights_.front().stage == stages_.size();
}

Readouts Runner::collect() {
  while (!can_collect(std::chrono::seconds(1))) check_stages();
  const Flight flight = std::move(flights_.front());
  flights_.pop_front();
  remote_seconds_ = flight.result.remote_seconds;
  return first_->read_out(flight.pass, flight.result.activations);
}

void Runner::abandon() {
  is_unwanted_ = nullptr;
  flights_.clear();
  page_requests_.clear();
  for (const auto& stage : stages_) stage->abandon();
}

size_t Runner::page_bytes(size_t loops) const {
  size_t bytes = 0;
  for (const auto& stage : stages_) bytes += loops * stage->layout().loop_bytes();
  return bytes;
}

void Runner::copy_pages(std::span<const PageCopy> copies) {
  if (copies.empty()) return;
  for (const auto& stage : stages_) stage->copy_pages(copies);
}

size_t Runner::state_bytes() const {
  size_t bytes = 0;
  for (const auto& stage : stages_) bytes += stage->layout().state_bytes();
  return bytes;
}

std::span<const std::byte> Runner::write_slice(const PageSlice& slice,
                                               std::span<const std::byte> bytes) {
  for (const auto& stage : stages_) {
    stage->write_slice(slice, bytes.first(stage->layout().bytes_of(slice)));
    bytes = bytes.subspan(stage->layout().bytes_of(slice));
  }
  return bytes;
}

void Runner::write_page(const std::vector<PageId>& pages, std::span<const std::byte> bytes) {
  for (size_t loop = 0; !bytes.empty(); ++loop) bytes = write_slice({pages, loop}, bytes);
}

void Runner::write_state(PageId slot, std::span<const std::byte> bytes) {
  write_slice({{}, 0, slot}, bytes);
}

void Runner::request_state(PageId slot) {
  for (const auto& stage : stages_) stage->request_slice({{}, 0, slot});
  page_requests_.push_back({stages_.size()});
}

void Runner::request_page(const std::vector<PageId>& pages, size_t loops) {
  for (size_t loop = 0; loop < loops; ++loop) {
    for (const auto& stage : stages_) stage->request_slice({pages, loop});
  }
  page_requests_.push_back({loops * stages_.size()});
}

std::optional<std::vector<std::byte>> Runner::take_page(bool waits) {
  PageRequest& request = page_requests_.front();
  for (; request.taken < request.slices; ++request.taken) {
    std::optional<std::vector<std::byte>> slice =
        stages_[request.taken % stages_.size()]->take_slice(waits);
    if (!slice) return std::nullopt;
    if (request.taken == 0) {
      request.bytes = std::move(*slice);
    } else {
      request.bytes.insert(request.bytes.end(), slice->begin(), slice->end());
    }
  }
  std::vector<std::byte> bytes = std::move(request.bytes);
  page_requests_.pop_front();
  return bytes;
}

}  // namespace lathe
