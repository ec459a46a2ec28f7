#include "engine/plan/card_choice.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "device/cuda/cards.h"

namespace lathe {
namespace {

// Describing a card takes some of its memory, so only those that are wanted are described.
std::vector<ChosenCard> choose_among(const GpuOptions& options, size_t count,
                                     const std::function<cuda::CardInfo(size_t)>& describe) {
  std::vector<size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  numbers = options.cards.value_or(numbers);
  const std::string_view plural = numbers.size() == 1 ? "" : "s";
  if (options.main_card >= numbers.size()) {
    fail<UsageError>(
        "--main-gpu {} is out of range for {} card{}, counting from 0; see --list-devices",
        options.main_card, numbers.size(), plural);
  }
  std::vector<float> shares = options.uses_only_main ? std::vector<float>() : options.split;
  while (!shares.empty() && shares.back() == 0) shares.pop_back();
  if (shares.size() > numbers.size()) {
    fail<UsageError>("--tensor-split has {} parts for {} card{}; see --list-devices", shares.size(),
                     numbers.size(), plural);
  }

  std::vector<ChosenCard> chosen;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const float share = i < shares.size() ? shares[i] : 0;
    if (numbers[i] >= count) fail("there is no card CUDA{}; see --list-devices", numbers[i]);
    if (options.uses_only_main ? i != options.main_card : !shares.empty() && share == 0) continue;
    const cuda::CardInfo card = describe(numbers[i]);
    if (card.problem.empty()) {
      chosen.insert(i == options.main_card ? chosen.begin() : chosen.end(), {card, share});
      continue;
    }
    const std::string problem =
        fmt::format("{} ({}) cannot be used: {}", card.name(), card.model, card.problem);
    if (options.cards) fail("{}; leave it out of --device", problem);
    log::warning("{}", problem);
  }
  return chosen;
}

size_t count_cards(const EngineOptions& options) {
  if (options.ranks != nullptr)
    fail("MPI ranks run only on CPUs; to use several GPUs, start one process without mpirun");
  return cuda::count_cards();
}

}  // namespace

std::vector<ChosenCard> choose_cards(const EngineOptions& options) {
  if (!options.gpu.is_wanted()) return {};
  size_t count = 0;
  try {
    count = count_cards(options);
  } catch (const Error& error) {
    if (options.gpu.cards)
      fail("CUDA{} cannot be used: {}", options.gpu.cards->front(), error.what());
    log::warning("no GPU is used, so the whole model runs on the CPU: {}", error.what());
    return {};
  }
  std::vector<ChosenCard> chosen = choose_among(options.gpu, count, cuda::describe_card);
  if (chosen.empty()) log::warning("no GPU is used, so the whole model runs on the CPU");
  return chosen;
}

std::vector<ChosenCard> choose_cards(const GpuOptions& options,
                                     const std::vector<cuda::CardInfo>& all) {
  if (!options.is_wanted()) return {};
  return choose_among(options, all.size(), [&](size_t index) { return all[index]; });
}

}  // namespace lathe
