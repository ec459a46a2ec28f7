#include "device/cuda/linear.h"

#include "device/cpu/low_rank.h"

namespace lathe::cuda {

CardLinear::CardLinear(Workshop& shop, const LinearWeights& weights)
    : matrix_(shop, std::span(&weights.matrix, 1)),
      input_norm_(shop.card, weights.input_norm),
      bias_(shop.card.keep(weights.bias.values())) {
  if (weights.matrix.update == nullptr) return;
  const LowRankRows factors(weights.matrix);
  CardMatrices down(shop, factors.down(), factors.down().size() / factors.rank());
  CardMatrices up(shop, factors.up(), factors.rank());
  update_.emplace(Update{std::move(down), std::move(up)});
}

bool CardLinear::shares_input_with(const CardLinear& other) const {
  return form().shares_input_with(other.form()) &&
         CardNorm::gain_of(&input_norm_).gain == CardNorm::gain_of(&other.input_norm_).gain;
}

Multiply CardLinear::prepare(Workshop& shop, const Input& input) const {
  const Gain first = CardNorm::gain_of(input.norm);
  const Gain own = CardNorm::gain_of(&input_norm_);
  if (own.gain == nullptr) return form().prepare(shop, input.rows, first);
  if (first.gain == nullptr) return form().prepare(shop, input.rows, own);
  const Rows between = shop.card.reserve_rows(shop.normalised, input.rows.count, input.rows.width);
  shop.card.launch(Normalize{first, view_of(input.rows), view_of(between)});
  return form().prepare(shop, between, own);
}

Target CardLinear::target(Workshop& shop, const Input& input, Area& addends, Rows out) const {
  Target target = matrix_.target(out);
  target.bias = contents_of<float>(bias_);
  if (!update_ || shop.adapter_scale == 0) return target;
  Card& card = shop.card;
  const MatrixForm& down = update_->down.form();
  const Rows reduced = card.reserve_rows(shop.normalised, out.count, down.outputs());
  const Rows change = card.reserve_rows(addends, out.count, target.outputs);
  launch_product(card, down.prepare(shop, input.rows, CardNorm::gain_of(input.norm)),
                 update_->down.target(reduced));
  if (shop.adapter_scale != 1)
    scale_rows(card, reduced, std::vector(out.count, shop.adapter_scale));
  launch_product(card, update_->up.form().prepare(shop, reduced), update_->up.target(change));
  target.addends = view_of(change).data;
  return target;
}

void scale_rows(Card& card, Rows rows, const std::vector<float>& factor_by_row) {
  const Rows factors{Address{reinterpret_cast<uintptr_t>(card.table(factor_by_row))}, rows.count,
                     1};
  card.launch(Transform{Formula::kMultiply, view_of(rows), view_of(factors)});
}

void project(Workshop& shop, const Input& input, const std::vector<CardProduct>& products) {
  if (input.rows.count == 0) return;
  const auto linear = [&](size_t i) -> const CardLinear& {
    return static_cast<const CardLinear&>(products[i].linear);
  };
  std::array<Target, kMostTargets> targets{};
  for (size_t i = 0; i < products.size(); ++i) {
    targets.at(i) = linear(i).target(shop, input, shop.addends[i], products[i].out);
    targets[i].outcome = products[i].outcome;
    targets[i].limit = products[i].limit;
    targets[i].gate_cap = products[i].gate_cap;
  }
  Multiply job = linear(0).prepare(shop, input);
  for (size_t i = 0; i < products.size(); ++i) {
    if (i > 0) {
      const bool shares_input = linear(i).shares_input_with(linear(i - 1));
      const bool needs_gate = products[i].outcome > Outcome::kAdded;
      if (!shares_input || needs_gate || !linear(i).form().has_type_of(linear(i - 1).form())) {
        shop.card.launch(job);
        job = shares_input ? linear(i).form().adopt(job) : linear(i).prepare(shop, input);
      }
    }
    job.targets[job.target_count++] = targets[i];
  }
  shop.card.launch(job);
}

}  // namespace lathe::cuda
