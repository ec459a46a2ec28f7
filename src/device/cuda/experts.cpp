#include "device/cuda/experts.h"

#include "device/cpu/experts.h"
#include "device/cuda/linear.h"
#include "device/expert_table.h"

namespace lathe::cuda {
namespace {

// By visit: a row's experts are neighbours, in ascending order.
struct CardRoutes : Routes {
  uint32_t count = 0;
  uint32_t* experts = nullptr;
  float* weights = nullptr;  // they follow the experts in memory
};

// The three products of a gated feed-forward, in their order.
enum Step : size_t { kGate, kUp, kDown };

// What is the same wherever the experts lie.
class RoutedExperts : public CardExperts {
 protected:
  RoutedExperts(Workshop& shop, const ExpertWeights& weights)
      : shop_(shop),
        settings_(weights.router),
        activation_(weights.activation),
        table_(weights),
        router_(shop, {weights.router_matrix, weights.logit_bias}),
        step_biases_{shop.card.keep(weights.gate_bias.values()),
                     shop.card.keep(weights.up_bias.values()),
                     shop.card.keep(weights.down_bias.values())} {
    std::vector<float> bias = weights.router_bias.values();
    bias.resize(settings_.experts);
    bias_ = shop.card.keep(bias);
  }

  void choose(Rows inputs, std::span<const Row> rows, CardRoutes& routes) const {
    Card& card = shop_.card;
    routes.count = inputs.count * settings_.chosen;
    routes.experts = card.reserve<uint32_t>(shop_.routes, size_t{2} * routes.count);
    routes.weights = reinterpret_cast<float*>(routes.experts + routes.count);
    const Rows logits =
        card.reserve_rows(shop_.partial_results[0], inputs.count, settings_.experts);
    auto* ranks = card.reserve<float>(shop_.partial_results[1], 2 * logits.count * logits.width);
    project(shop_, {inputs}, {{router_, logits}});
    const std::vector<uint32_t> listed = table_.experts_of(rows);
    card.launch(ChooseExperts{
        view_of(logits), contents_of<float>(bias_), ranks, static_cast<uint32_t>(settings_.chosen),
        static_cast<uint32_t>(settings_.groups), static_cast<uint32_t>(settings_.chosen_groups),
        settings_.gating == RouterSettings::Gating::kSoftmax,
        settings_.gating == RouterSettings::Gating::kSigmoid, settings_.normalises, settings_.scale,
        routes.experts, routes.weights, listed.empty() ? nullptr : card.table(listed)});
  }

  // `multiply(step, job, target)` supplies the weights and the tiles of each product.
  template <class Multiplier>
  void run_on_card(const std::array<const MatrixForm*, 3>& forms, const CardRoutes& routes,
                   Rows inputs, Rows out, const Multiplier& multiply) const {
    Card& card = shop_.card;
    const Rows hidden =
        card.reserve_rows(shop_.partial_results[0], routes.count, forms[kGate]->outputs());
    const Rows results = card.reserve_rows(shop_.partial_results[1], routes.count, out.width);
    const auto run = [&](Step step, Multiply job, Rows to, Outcome outcome) {
      job.sharing = step == kDown ? 1 : settings_.chosen;
      multiply(step, job,
               Target{nullptr, forms[step]->outputs(), nullptr, nullptr,
                      contents_of<float>(step_biases_[step]), view_of(to), outcome,
                      activation_.limit, routes.experts, activation_.gate_cap});
    };
    const Multiply gate = forms[kGate]->prepare(shop_, inputs);
    run(kGate, gate, hidden, Outcome::kReplaced);
    run(kUp,
        forms[kUp]->shares_input_with(*forms[kGate]) ? forms[kUp]->adopt(gate)
                                                     : forms[kUp]->prepare(shop_, inputs),
        hidden, outcome_of(activation_.function));
    run(kDown, forms[kDown]->prepare(shop_, hidden), results, Outcome::kReplaced);
    card.launch(AddVisits{view_of(results).data, routes.weights,
                          static_cast<uint32_t>(settings_.chosen), view_of(out)});
  }

  // Many experts fill the card even with large tiles that are mostly empty.
  uint32_t tile_size(size_t rows) const {
    if (rows == 1) return kSingleTile;
    return rows * settings_.chosen <= kSmallTile * settings_.experts ? kSmallTile : kLargeTile;
  }

  Workshop& shop_;
  RouterSettings settings_;

 private:
  GatedActivation activation_;
  ExpertTable table_;
  CardLinear router_;
  std::array<Memory, 3> step_biases_;
  Memory bias_;
};

class ExpertsOnCard final : public RoutedExperts {
 public:
  ExpertsOnCard(Workshop& shop, const ExpertWeights& weights) : RoutedExperts(shop, weights) {
    for (const WeightStack* stack : {&weights.gate, &weights.up, &weights.down})
      stacks_.emplace_back(shop, stack->weights());
  }

  std::unique_ptr<Routes> route(Rows inputs, std::span<const Row> rows) override {
    auto routes = std::make_unique<CardRoutes>();
    if (inputs.count > 0) choose(inputs, rows, *routes);
    return routes;
  }

  void add_to(const Routes& routes, Rows inputs, Rows out) const override {
    if (inputs.count == 0) return;
    const auto& own = static_cast<const CardRoutes&>(routes);
    const SortVisits sorted = sort(own, tile_size(inputs.count));
    run_on_card({&stacks_[kGate].form(), &stacks_[kUp].form(), &stacks_[kDown].form()}, own, inputs,
                out, [&](Step step, Multiply job, Target target) {
                  const Target stored = stacks_[step].target({});
                  target.strips = stored.strips;
                  target.scales = stored.scales;
                  job.tile_size = sorted.tile_size;
                  job.tiles = sorted.tiles;
                  job.tile_count = sorted.tile_count;
                  job.visits = sorted.visits;
                  launch_product(shop_.card, job, target);
                });
  }

 private:
  // The host never learns the routes, so it launches as many tiles as there could be.
  SortVisits sort(const CardRoutes& routes, uint32_t size) const {
    const auto experts = static_cast<uint32_t>(settings_.experts);
    const uint32_t tiles = std::min(routes.count, experts + routes.count / size);
    auto* counters = shop_.card.reserve<uint32_t>(
        shop_.sorted_visits, experts + routes.count + tiles * sizeof(VisitTile) / sizeof(uint32_t));
    uint32_t* visits = counters + experts;
    const SortVisits job{routes.experts,
                         routes.count,
                         experts,
                         size,
                         counters,
                         visits,
                         reinterpret_cast<VisitTile*>(visits + routes.count),
                         tiles};
    shop_.card.launch(job);
    return job;
  }

  std::vector<CardMatrices> stacks_;
};

class ExpertsInRam final : public RoutedExperts {
 public:
  ExpertsInRam(Workshop& shop, const ExpertWeights& weights, const Placement& placement)
      : RoutedExperts(shop, weights),
        matrices_(shop.host, weights, placement),
        streamed_rows_(matrices_.have_stored_rows() ? placement.streamed_rows : SIZE_MAX) {
    for (const WeightStack* stack : {&weights.gate, &weights.up, &weights.down})
      forms_.emplace_back(shop, stack->weights());
  }

  // The CPU's inputs come back now, so that it can work while the card runs a shared expert.
  std::unique_ptr<Routes> route(Rows inputs, std::span<const Row> rows) override {
    auto routes = std::make_unique<KnownRoutes>();
    if (inputs.count == 0) return routes;
    choose(inputs, rows, *routes);
    std::vector<uint32_t> words(size_t{2} * routes->count);
    shop_.card.download(words.data(), routes->experts, words.size() * sizeof(uint32_t));
    std::vector<std::vector<uint32_t>> by_expert(settings_.experts);
    for (uint32_t visit = 0; visit < routes->count; ++visit)
      by_expert.at(words[visit]).push_back(visit);
    for (size_t expert = 0; expert < by_expert.size(); ++expert) {
      if (by_expert[expert].empty()) continue;
      routes->on_cpu.groups.push_back({expert, routes->sorted.size(), by_expert[expert].size()});
      for (const uint32_t visit : by_expert[expert]) {
        routes->sorted.push_back(visit);
        routes->on_cpu.visits.push_back({static_cast<uint32_t>(visit / settings_.chosen),
                                         std::bit_cast<float>(words[routes->count + visit])});
      }
    }
    matrices_.fetch(shop_.host, routes->on_cpu);
    if (inputs.count >= streamed_rows_) return routes;
    routes->routed_on = inputs.address;
    routes->inputs.resize(inputs.count * inputs.width);
    shop_.card.download(inputs, routes->inputs.data());
    return routes;
  }

  void add_to(const Routes& routes, Rows inputs, Rows out) const override {
    if (inputs.count == 0) return;
    const auto& known = static_cast<const KnownRoutes&>(routes);
    if (known.inputs.empty()) {
      return run_on_card({&forms_[kGate], &forms_[kUp], &forms_[kDown]}, known, inputs, out,
                         [&](Step step, Multiply job, const Target& target) {
                           job.tile_size = tile_size(inputs.count);
                           stream(step, known, job, target);
                         });
    }
    if (inputs.address != known.routed_on) shop_.card.download(inputs, known.inputs.data());
    std::vector<float> sums(out.count * out.width);
    matrices_.add_to(shop_.host, known.on_cpu, {known.inputs.data(), inputs.count, inputs.width},
                     {sums.data(), out.count, out.width});
    const Rows arrived = shop_.card.reserve_rows(shop_.partial_results[0], out.count, out.width);
    shop_.card.upload(sums.data(), arrived);
    shop_.card.launch(Transform{Formula::kAdd, view_of(out), view_of(arrived)});
  }

 private:
  struct KnownRoutes final : CardRoutes {
    CpuRoutes on_cpu;
    std::vector<uint32_t> sorted;       // the visits, in the order of `on_cpu`
    mutable std::vector<float> inputs;  // if the CPU is to run them
    Address routed_on{};                // whence those came, though the experts may read other rows
  };

  // Only the chosen experts cross the bus, a few at a time, and are numbered in that order.
  void stream(Step step, const KnownRoutes& routes, Multiply job, Target target) const {
    Card& card = shop_.card;
    const MatrixForm& form = forms_[step];
    const std::vector<RowGroup>& groups = routes.on_cpu.groups;
    std::vector<VisitTile> tiles;
    std::vector<size_t> first_tiles;  // by group, and then the end
    std::vector<float> scales;
    for (uint32_t index = 0; index < groups.size(); ++index) {
      const RowGroup& group = groups[index];
      first_tiles.push_back(tiles.size());
      for (size_t done = 0; done < group.count; done += job.tile_size) {
        tiles.push_back(
            {index, static_cast<uint32_t>(group.first + done),
             static_cast<uint32_t>(std::min<size_t>(job.tile_size, group.count - done))});
      }
      if (!form.scales().empty()) scales.push_back(form.scales()[group.matrix]);
    }
    first_tiles.push_back(tiles.size());

    const size_t most =
        std::clamp<size_t>(shop_.piece_bytes / form.matrix_bytes(), 1, groups.size());
    auto* strips = card.reserve<std::byte>(shop_.streamed_weights, most * form.matrix_bytes());
    const VisitTile* all_tiles = card.table(tiles);
    job.visits = card.table(routes.sorted);
    target.strips = strips;
    target.scales = card.table(scales);
    for (size_t first = 0; first < groups.size(); first += most) {
      const size_t count = std::min(most, groups.size() - first);
      form.send(
          shop_, count,
          [&](size_t matrix, size_t row, std::span<std::byte> rows) {
            matrices_.stack(step).read_rows(groups[first + matrix].matrix, row, rows);
          },
          strips);
      job.first_matrix = first;
      job.tiles = all_tiles + first_tiles[first];
      job.tile_count = first_tiles[first + count] - first_tiles[first];
      launch_product(card, job, target);
    }
  }

  ExpertMatrices matrices_;
  size_t streamed_rows_;
  std::vector<MatrixForm> forms_;
};

}  // namespace

std::unique_ptr<CardExperts> load_card_experts(Workshop& shop, const ExpertWeights& weights,
                                               const Placement& placement) {
  if (placement.host_tensors.contains(weights.gate.matrices[0].name))
    return std::make_unique<ExpertsInRam>(shop, weights, placement);
  return std::make_unique<ExpertsOnCard>(shop, weights);
}

}  // namespace lathe::cuda
