#include "engine/plan/card_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/strings.h"
#include "engine/cache/snapshots.h"
#include "engine/plan/split.h"
#include "formats/name_pattern.h"

namespace lathe {
namespace {

// The pieces of attention and of streaming, logits, and the kernels' own code.
constexpr size_t kFixedWorkingBytes = size_t{384} << 20;
// An image's rows and cache on their way through the tower.
constexpr size_t kImageWorkingBytes = size_t{256} << 20;
constexpr size_t kLeastCardContext = 4096;
constexpr size_t kUsualFurtherCardBytes = size_t{8} << 30;
// A pass that streams the experts takes as long whatever its rows, so it should have many.
constexpr size_t kStreamingBatch = 4096;
// On a card, reading a dense model's weights takes about as long as multiplying this many rows.
constexpr double kCardFixedRows = 64;

NameMatcher matcher_of(const GpuOptions::Override& rule) {
  return name_matcher(rule.pattern, fmt::format("--override-tensor '{}'", rule.pattern));
}

size_t bytes_of_cache(const CacheLayout& layout, const std::vector<size_t>& pages, size_t loops) {
  size_t bytes = 0;
  for (size_t area = 0; area < pages.size(); ++area)
    bytes += pages[area] * loops * layout.loop_bytes(area < layout.groups() ? area : kStateGroup);
  return bytes;
}

// Layers that share a cache are all on the cards, or all on the CPU.
size_t layers_on_cards(const Dimensions& model, size_t most) {
  if (most >= model.layers || model.last_cut == 0) return model.layers;
  return std::clamp<size_t>(most, 1, model.last_cut);
}

}  // namespace

bool all_fit(const std::vector<CardShare>& shares) {
  return std::all_of(shares.begin(), shares.end(),
                     [](const CardShare& share) { return share.bytes() <= share.card.free_bytes; });
}

CardPlanner::CardPlanner(const Architecture& architecture, std::vector<ChosenCard> cards,
                         size_t available_bytes, size_t projector_bytes)
    : architecture_(architecture),
      sizes_(architecture),
      cards_(std::move(cards)),
      available_bytes_(available_bytes),
      projector_bytes_(projector_bytes) {}

CardPlanner::Choice CardPlanner::first_choice(const EngineOptions& options) const {
  const GpuOptions& gpu = options.gpu;
  const size_t layers = sizes_.layers.size();
  Choice choice{layers_on_cards(architecture_.dimensions(), gpu.layers.value_or(SIZE_MAX) - 1), {}};
  if (gpu.holds_draft) {
    choice.draft =
        options.head ? head_footprint(options, architecture_) : draft_footprint(options, SIZE_MAX);
  }
  const std::vector<NameMatcher> matchers = transformed(gpu.overrides, matcher_of);
  const auto goes_to_cpu = [&](const std::string& name) {
    for (size_t i = 0; i < matchers.size(); ++i) {
      if (matchers[i](name)) return gpu.overrides[i].is_for_cpu;
    }
    return false;
  };
  for (size_t layer = 0; layer < layers; ++layer) {
    const std::vector<std::string>& names = sizes_.layers[layer].expert_names;
    choice.in_ram.push_back(layer < gpu.cpu_expert_layers ||
                            std::any_of(names.begin(), names.end(), goes_to_cpu));
    choice.caches.push_back(
        architecture_.lay_out_cache(options.cache_types, {layer, layer + 1}).layout);
  }
  return choice;
}

void CardPlanner::warn_of_overrides(const GpuOptions& options) const {
  const std::vector<Manifest::Entry>& entries = architecture_.manifest().entries();
  for (const GpuOptions::Override& rule : options.overrides) {
    const NameMatcher matches = matcher_of(rule);
    const auto is_ignored = [&](const Manifest::Entry& entry) {
      return entry.share > 0 && !holds_experts(entry) && matches(entry.name.gguf);
    };
    if (rule.is_for_cpu ? std::none_of(entries.begin(), entries.end(), is_ignored)
                        : cards_.size() == 1)
      continue;
    log::warning(
        "--override-tensor '{}' only decides which experts stay in RAM; other tensors go to the "
        "device that has their layer",
        rule.pattern);
  }
}

std::vector<CardShare> CardPlanner::share_out(const Choice& choice, const Plan& whole,
                                              double times) const {
  const std::vector<size_t> pages = whole.pages();
  std::vector<size_t> weights;
  std::vector<size_t> caches;
  std::vector<size_t> sums;
  size_t row_bytes = 0;
  for (size_t layer = 0; layer < choice.layers; ++layer) {
    const LayerSize& size = sizes_.layers[layer];
    weights.push_back(size.common_bytes + (choice.in_ram[layer] ? 0 : size.expert_bytes));
    caches.push_back(times *
                     bytes_of_cache(choice.caches[layer], pages, whole.depths.most_loops()));
    sums.push_back(weights.back() + caches.back());
    row_bytes = std::max(row_bytes, size.row_bytes);
  }
  row_bytes += 4 * sizeof(float) * architecture_.dimensions().width * architecture_.ends().streams;

  // An encoder cannot cut a text into passes.
  const size_t rows =
      std::max(whole.batch_size, architecture_.dimensions().is_encoder ? whole.context_size : 0);

  std::vector<CardShare> shares;
  std::vector<size_t> capacities;
  const size_t last_cut = std::min(architecture_.dimensions().last_cut, choice.layers - 1);
  for (const ChosenCard& chosen : std::span(cards_).first(std::min(cards_.size(), last_cut + 1))) {
    CardShare share{chosen.card, {}, 0, 0, 0, kFixedWorkingBytes + rows * row_bytes};
    if (shares.empty()) {
      const DraftFootprint& draft = choice.draft;
      share.weight_bytes = sizes_.ends.common_bytes;
      share.guest_bytes = projector_bytes_ + draft.resident_bytes +
                          draft.state_bytes * whole.parallel +
                          draft.cache_bytes_per_token * kPagePositions *
                              (draft.is_head ? pages[0] : whole.context_pages());
      if (projector_bytes_ != 0) share.working_bytes += kImageWorkingBytes;
      if (draft.resident_bytes != 0)
        share.working_bytes += draft.is_head ? whole.batch_size * row_bytes : kFixedWorkingBytes;
    }
    const size_t room = chosen.card.free_bytes - std::min(chosen.card.free_bytes, share.bytes());
    capacities.push_back(chosen.share > 0 ? static_cast<size_t>(chosen.share * 1e9) : room);
    shares.push_back(share);
  }
  const std::vector<LayerRange> ranges = split_layers(sums, capacities, last_cut);
  for (size_t i = 0; i < shares.size(); ++i) {
    shares[i].layers = ranges[i];
    for (size_t layer = ranges[i].begin; layer < ranges[i].end; ++layer) {
      shares[i].weight_bytes += weights[layer];
      shares[i].cache_bytes += caches[layer];
    }
  }
  return shares;
}

bool CardPlanner::fits(const Choice& choice, const Plan& whole, double times) const {
  return all_fit(share_out(choice, whole, times));
}

// Experts leave the cards first, since a token reads few of them, and then whole layers.
void CardPlanner::make_room(Choice& choice, const Plan& whole) const {
  const std::vector<bool> asked = choice.in_ram;
  const auto keeps_experts_of = [&](size_t last_layers) {
    choice.in_ram = asked;
    std::fill(choice.in_ram.begin(), choice.in_ram.end() - last_layers, true);
    return fits(choice, whole);
  };
  if (keeps_experts_of(largest_passing(0, choice.layers, keeps_experts_of))) return;
  const auto holds = [&](size_t layers) {
    choice.layers = layers_on_cards(architecture_.dimensions(), layers);
    return fits(choice, whole);
  };
  holds(largest_passing(1, choice.layers, holds));
}

// The rows that the CPU would multiply by an expert in the time that the bus takes to carry it.
size_t CardPlanner::streamed_rows(const Choice& choice, const Plan& whole,
                                  const GpuOptions& options) const {
  constexpr double kMultiplyAddsPerThread = 100e9;
  constexpr double kBusBytes = 20e9;
  constexpr size_t kLeastRows = 32;
  // The portable kernels do not fuse their multiply-adds, so a row would notice where it ran.
  if (std::string_view(whole.kernels->name) == "portable") return SIZE_MAX;
  for (size_t layer = 0; layer < choice.layers; ++layer) {
    const LayerSize& size = sizes_.layers[layer];
    if (!choice.in_ram[layer] || size.expert_weights == 0) continue;
    const double rows = kMultiplyAddsPerThread * whole.threads / kBusBytes * size.expert_bytes /
                        size.expert_weights / size.expert_share;
    return options.streamed_rows.value_or(round_up(static_cast<size_t>(rows) + 1, kLeastRows));
  }
  return SIZE_MAX;
}

// A card's cache is taken whole, so by default it leaves as much again to others.
void CardPlanner::size_cache(const Choice& choice, const Plan& in_ram, const EngineOptions& options,
                             Plan& whole) const {
  if (options.context_size == 0) {
    const auto leaves_half = [&](size_t steps) {
      whole.context_size = std::min(steps * kContextStep, in_ram.context_size);
      return fits(choice, whole, 2);
    };
    const size_t most = divide_up(in_ram.context_size, kContextStep);
    leaves_half(largest_passing(kLeastCardContext / kContextStep, most, leaves_half));
  }
  const size_t least_snapshots = whole.snapshots;
  const size_t most_pages =
      options.cache_bytes ? SIZE_MAX : kUsualFurtherContexts * whole.context_pages();
  whole.available_bytes = 0;
  for (const ChosenCard& chosen : cards_) whole.available_bytes += chosen.card.free_bytes;
  size_t bytes =
      std::min(options.cache_bytes.value_or(kUsualFurtherCardBytes), whole.available_bytes);
  for (;; bytes /= 2) {
    plan_further_room(whole, bytes);
    whole.further_pages = std::min({whole.further_pages, in_ram.further_pages, most_pages});
    whole.snapshots = std::max(std::min(whole.snapshots, in_ram.snapshots), least_snapshots);
    if (bytes == 0 || fits(choice, whole, options.cache_bytes ? 1 : 1.5)) return;
  }
}

// A prediction head pushes nothing else off the cards.
Plan CardPlanner::plan(const EngineOptions& options) const {
  EngineOptions headless = options;
  headless.head.reset();
  Plan without = plan_as_asked(headless);
  if (!options.head) return without;
  Plan with = plan_as_asked(options);
  const bool has_room = all_fit(with.cards) && with.layers == without.layers &&
                        with.host_experts == without.host_experts;
  const bool is_whole = with.cards.size() == 1 && with.layers.begin >= with.layers.end;
  return has_room && (is_whole || !with.draft.is_assistant) ? with : without;
}

Plan CardPlanner::plan_as_asked(const EngineOptions& options) const {
  Choice choice = first_choice(options);
  EngineOptions own = options;
  own.head.reset();
  if (options.gpu.holds_draft) own.draft_model.clear();

  // At first it has the least cache that will do.
  Plan whole = make_plan(architecture_, own, SIZE_MAX / 2);
  if (options.context_size == 0)
    whole.context_size = std::min(whole.context_size, kLeastCardContext);
  whole.depths.keep_to_training();
  whole.further_pages = 0;
  whole.snapshots = options.cache_bytes ? 0 : std::min(whole.snapshots, kLeastUsualSnapshots);
  if (!options.gpu.layers) make_room(choice, whole);
  const size_t streamed = streamed_rows(choice, whole, options.gpu);
  for (size_t rows = kStreamingBatch; options.batch_size == 0 && rows > whole.batch_size;
       rows /= 2) {
    Plan wider = whole;
    wider.batch_size = rows;
    if (rows >= streamed && fits(choice, wider)) whole.batch_size = rows;
  }

  TensorNames experts;
  for (size_t layer = 0; layer < choice.layers; ++layer) {
    const std::vector<std::string>& names = sizes_.layers[layer].expert_tensors;
    if (choice.in_ram[layer]) experts.insert(names.begin(), names.end());
  }
  own.batch_size = whole.batch_size;
  const size_t layers = sizes_.layers.size();
  Plan plan = make_plan(architecture_, own, available_bytes_, 0, {choice.layers, layers}, experts);
  size_cache(choice, plan, options, whole);

  plan.cards = share_out(choice, whole);
  plan.streamed_rows = streamed <= plan.batch_size ? streamed : SIZE_MAX;
  plan.depths = whole.depths;
  plan.context_size = whole.context_size;
  plan.further_pages = whole.further_pages;
  plan.snapshots = whole.snapshots;
  plan.cache_bytes_per_token = whole.cache_bytes_per_token;
  plan.weights.total_bytes = whole.weights.total_bytes;
  plan.weights.read_bytes = whole.weights.read_bytes;
  plan.weights.read_expert_bytes = whole.weights.read_expert_bytes;
  if (options.gpu.holds_draft) plan.draft = choice.draft;
  // Stages that need the CPU's threads take turns with them, and so cannot overlap.
  if (choice.layers == layers && experts.empty()) {
    plan.pipeline = {plan.cards.size(),
                     kCardFixedRows * whole.weights.resident_bytes / whole.weights.read_bytes};
  }
  return plan;
}

}  // namespace lathe
