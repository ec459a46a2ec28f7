#include <cmath>

#include "device/trials/rig.h"
#include "formats/adapter.h"
#include "formats/rotation.h"
#include "formats/ternary_tensor.h"

namespace lathe {
namespace {

// One row, a few and many have kernels of their own.
std::array<size_t, 3> row_counts(Rig& rig) {
  return {1, rig.among({3, 2, 4, 5, 16}), rig.among({17, 33, 64, 65, 100})};
}

void try_product(Rig& rig, BlockType type) {
  const size_t block = block_info(type).weights;
  const size_t columns = round_up(rig.among({288, 5, 96, 600, 1024, 2350, 8500}), block);
  const size_t outputs = columns > 2000 ? 3 : rig.among({5, 1, 32, 33, 150});
  Tensor& matrix = rig.tensor(type, outputs, columns);
  if (has_matrix_scale(type) || type == BlockType::NVFP4) matrix.scale = 0.37F;
  LinearWeights weights{{&matrix}, rig.flag() ? rig.vector(outputs) : Weight()};
  weights.matrix.per_token_inputs = rig.flag();
  const std::unique_ptr<Linear> linear = rig.device.load_linear(weights, {});
  for (const size_t count : row_counts(rig)) {
    const Rows input = rig.rows(count, columns);
    const Rows out = rig.rows(count, outputs + 2);
    rig.device.project({input}, {{*linear, out.columns(0, outputs), rig.flag()}});
    rig.keep(out);
  }
}

std::unique_ptr<Linear> random_linear(Rig& rig, BlockType type, size_t outputs, size_t columns) {
  return rig.device.load_linear({{&rig.tensor(type, outputs, columns)}}, {});
}

void try_shared_input(Rig& rig) {
  using enum BlockType;
  std::vector<std::unique_ptr<Linear>> linears;
  for (const BlockType type : {Q4_K, Q4_K, Q6_K, F16})
    linears.push_back(random_linear(rig, rig.among<BlockType>({type, type, Q8_0}), 33, 256));
  for (const size_t count : row_counts(rig)) {
    const Rows out = rig.rows(count, 4 * size_t{33});
    const auto product = [&](size_t i) { return Product{*linears[i], out.columns(33 * i, 33)}; };
    rig.device.project({rig.rows(count, 256)}, {product(0), product(1), product(2), product(3)});
    rig.keep(out);
  }
}

void try_gated(Rig& rig) {
  const auto gate = random_linear(rig, BlockType::Q8_0, 40, 32);
  const auto up =
      random_linear(rig, rig.among<BlockType>({BlockType::Q8_0, BlockType::F32}), 40, 32);
  for (const Activation function : {Activation::kSilu, Activation::kRelu2, Activation::kGeluTanh,
                                    Activation::kShiftedSwish, Activation::kCappedSilu}) {
    const size_t count = rig.among({2, 1, 20});
    const Rows out = rig.rows(count, 40);
    const float limit = function == Activation::kCappedSilu ? 5 : rig.among<float>({7, HUGE_VALF});
    rig.device.project_gated({rig.rows(count, 32)}, *gate, *up, {function, limit, 2}, out);
    rig.keep(out);
  }
}

// Floats, because a norm's last bit could change how an input is rounded.
void try_normalised_input(Rig& rig) {
  const size_t columns = rig.among({40, 2500});
  const LinearWeights weights{{&rig.tensor(BlockType::F32, 7, columns)},
                              {},
                              {rig.flag() ? rig.vector(columns) : Weight(), 1e-5F}};
  const Rows out = rig.rows(2, 7);
  const Norm* norm = rig.flag() ? &rig.norm(columns, rig.flag()) : nullptr;
  rig.device.project({rig.rows(2, columns), norm}, {{*rig.device.load_linear(weights, {}), out}});
  rig.keep(out);
}

void try_rotation(Rig& rig) {
  Tensor& matrix = rig.tensor(BlockType::PQ2_0, 9, 512);
  std::vector<float> signs = rig.values(512);
  for (float& sign : signs) sign = sign < 0 ? -1 : 1;
  matrix.rotation =
      std::make_shared<Rotation>(rig.among({128, 4, 512}), signs, std::vector<size_t>{2, 0, 3, 1});
  const Rows out = rig.rows(3, 9);
  rig.device.project({rig.rows(3, 512)}, {{*rig.device.load_linear({{&matrix}}, {}), out}});
  rig.keep(out);
}

void try_adapter(Rig& rig) {
  const size_t rank = rig.among({5, 130});
  LowRankUpdate update;
  update.up.tensor = &rig.tensor(BlockType::F32, 35, rank);
  update.down.tensor = &rig.tensor(BlockType::F32, rank, 64);
  update.scale = 0.5F;
  LinearWeights weights{{&rig.tensor(BlockType::Q8_0, 35, 64)}, rig.vector(35)};
  weights.matrix.update = &update;
  const auto linear = rig.device.load_linear(weights, {});
  for (const float scale : {0.0F, -0.3F, 1.0F}) {
    const Rows out = rig.rows(rig.among({2, 1, 20}), 35);
    rig.device.scale_adapter(scale);
    rig.device.project({rig.rows(out.count, 64)}, {{*linear, out}});
    rig.keep(out);
  }
}

void try_heads(Rig& rig) {
  const auto type = rig.among<BlockType>({BlockType::Q8_0, BlockType::F16});
  const auto stack = rig.device.load_stack(rig.stack(type, 3, 20, 64), {});
  for (const size_t count : row_counts(rig)) {
    const Rows out = rig.rows(count, size_t{3} * 24);
    rig.device.project_heads(*stack, rig.rows(count, size_t{3} * 70), out);
    rig.keep(out);
  }
}

// A router's weights differ in their last bits.
void try_experts(Rig& rig) {
  using Gating = RouterSettings::Gating;
  const size_t count = rig.among({16, 5, 300});
  const auto type = rig.among<BlockType>({BlockType::F16, BlockType::BF16});
  ExpertWeights weights{
      {count, rig.among({2, 1, 5}),
       rig.among<Gating>({Gating::kSigmoid, Gating::kSoftmax, Gating::kRootOfSoftplus}), rig.flag(),
       2.5F},
      {},
      {&rig.tensor(BlockType::F32, count, 8)},
      rig.flag() ? rig.vector(count) : Weight(),
      rig.stack(type, count, 12, 8),
      rig.stack(type, count, 12, 8),
      rig.stack(type, count, 8, 12)};
  if (count % 4 == 0 && rig.flag()) {
    weights.router.groups = 4;
    weights.router.chosen_groups = rig.among({2, 3});
  }
  if (rig.flag()) {
    weights.logit_bias = rig.vector(count);
    weights.gate_bias = {&rig.tensor(BlockType::F32, count, 12)};
    weights.up_bias = {&rig.tensor(BlockType::F32, count, 12)};
    weights.down_bias = {&rig.tensor(BlockType::F32, count, 8)};
  }
  const std::unique_ptr<Experts> experts = rig.device.load_experts(weights, {});
  for (const size_t rows : row_counts(rig)) {
    const Rows inputs = rig.rows(rows, 8);
    const Rows out = rig.rows(rows, 8);
    rig.device.add_experts(*experts, *rig.device.route(*experts, inputs), inputs, out);
    rig.keep(out);
  }
}

// The table is unsorted, and names some experts twice.
void try_listed_experts(Rig& rig) {
  constexpr size_t kCount = 5;
  constexpr size_t kChosen = 3;
  std::vector<float> numbers = rig.values(7 * kChosen);
  for (float& number : numbers) number = std::floor(std::abs(number) * (kCount - 0.1F));
  Tensor& table = rig.tensor(BlockType::F32, 7, kChosen);
  table.file = std::make_shared<MappedFile>(table.name, std::as_bytes(std::span(numbers)));
  ExpertWeights weights{{kCount, kChosen, RouterSettings::Gating::kRootOfSoftplus, true},
                        {},
                        {&rig.tensor(BlockType::F32, kCount, 8)},
                        {},
                        rig.stack(BlockType::F16, kCount, 12, 8),
                        rig.stack(BlockType::F16, kCount, 12, 8),
                        rig.stack(BlockType::F16, kCount, 8, 12)};
  weights.by_token = {&table};
  const std::unique_ptr<Experts> experts = rig.device.load_experts(weights, {});
  for (const size_t count : row_counts(rig)) {
    std::vector<Row> rows(count);
    for (size_t i = 0; i < count; ++i) rows[i].token = static_cast<Token>(3 * i % 7);
    const Rows inputs = rig.rows(count, 8);
    const Rows out = rig.rows(count, 8);
    rig.device.add_experts(*experts, *rig.device.route(*experts, inputs, rows), inputs, out);
    rig.keep(out);
  }
}

}  // namespace

void add_product_trials(std::vector<Trial>& trials) {
  std::vector types(block_types().begin(), block_types().end());
  types.push_back(block_info(kI2sType));
  for (const BlockInfo& info : types) {
    trials.push_back({fmt::format("products of {}", info.name), true,
                      [type = info.type](Rig& rig) { try_product(rig, type); }});
  }
  trials.insert(trials.end(), {{"products that share an input", true, try_shared_input},
                               {"gated products", true, try_gated},
                               {"products of normalised rows", false, try_normalised_input},
                               {"rotated products", true, try_rotation},
                               {"adapters", true, try_adapter},
                               {"products by head", true, try_heads},
                               {"experts", false, try_experts},
                               {"experts listed by token", false, try_listed_experts}});
}

}  // namespace lathe
