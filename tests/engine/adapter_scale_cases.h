#pragma once

#include "engine/identity_cases.h"

namespace lathe::test {

// Parts of the names of tensors that no adapter may change, or whose changes are merged on loading.
constexpr std::string_view kUnscalableNames =
    ".bias _ape _clip _inject _query.weight conv. conv1d exit_gate per_layer_token tid2eid";

// Requests at three scales share one engine, and each has the bits of a model that needs no scale.
// Halving is exact, so a half can be compared with an adapter of half the size.
inline void expect_exact_scales(const std::string& family, const EngineOptions& options) {
  const TempFolder folder;
  const TensorFile base = random_model(family);
  const std::filesystem::path model = base.write(folder.path() / "base.gguf");
  const auto with_strength = [&](float strength) {
    EngineOptions own = options;
    if (strength == 0) return own;
    own.lora = folder.path() / fmt::format("{}.gguf", strength);
    if (!std::filesystem::exists(own.lora))
      random_adapter(base, strength, kUnscalableNames).write(own.lora);
    return own;
  };
  // Its reply keeps to two tokens, so that the context has guesses.
  Request request = seeded_request(random_tokens(kPagePositions + 6, 1), 8);
  request.sampling.temperature = 20;
  request.sampling.logit_bias = {{100, 1000}, {101, 1000}};
  constexpr std::array kScales{1.0F, 0.0F, 0.5F};
  std::vector<Request> requests(kScales.size(), request);
  for (size_t i = 0; i < kScales.size(); ++i) requests[i].adapter_scale = kScales.at(i);

  EngineOptions crowded = with_strength(1);
  crowded.drafting = Drafting::kAlways;
  crowded.draft_max = 3;
  LoneEngine shared(model, crowded);
  std::vector<Generation> running = shared.submit(requests);
  std::vector<Reply> replies;
  replies.reserve(running.size());
  for (Generation& generation : running) replies.push_back(collect(std::move(generation)));
  for (size_t i = 0; i < kScales.size(); ++i) {
    SCOPED_TRACE(fmt::format("{} at {}", family, kScales.at(i)));
    LoneEngine unscaled(model, with_strength(kScales.at(i)));
    EXPECT_TRUE(replies[i].scores == collect(unscaled.submit(request)).scores);
    EXPECT_FALSE(replies[i].scores == replies[(i + 1) % kScales.size()].scores);
    EXPECT_EQ(replies[i].finished.usage.cached_tokens, 0);
    const Reply again = collect(shared.submit(requests[i]));
    EXPECT_TRUE(again.scores == replies[i].scores);
    EXPECT_GE(again.finished.usage.cached_tokens, kPagePositions);
  }
}

}  // namespace lathe::test
