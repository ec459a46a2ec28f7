#pragma once

#include "engine/replies.h"
#include "engine/run/runner.h"
#include "engine/schedule/scheduler.h"
#include "support/support.h"

// What the identity tests of all devices share.
namespace lathe::test {

struct IdentityCase {
  const char* family;
  CacheType cache = CacheType::kF16;
  std::optional<float> skip_threshold = {};
  bool adapted = false;
};

constexpr std::array kIdentityCases{IdentityCase{"llama"},
                                    IdentityCase{"qwen2", CacheType::kQ8_0},
                                    IdentityCase{"qwen3"},
                                    IdentityCase{"bitnet-b1.58"},
                                    IdentityCase{"ouro"},
                                    IdentityCase{"ouro", CacheType::kQ8_0, 0.6F},
                                    IdentityCase{"nanbeige"},
                                    IdentityCase{.family = "ouro", .adapted = true},
                                    IdentityCase{"keystone_plt"},
                                    IdentityCase{"iquestpltcoder"},
                                    IdentityCase{"glm-dsa"},
                                    IdentityCase{"deepseek2", CacheType::kQ8_0},
                                    IdentityCase{"deepseek32"},
                                    IdentityCase{"deepseek4"},
                                    IdentityCase{"gpt-oss"},
                                    IdentityCase{"qwen3moe"},
                                    IdentityCase{"gemma3"},
                                    IdentityCase{"gemma4"},
                                    IdentityCase{"muse-glimmer"},
                                    IdentityCase{"smollm3"},
                                    IdentityCase{"mistral3"},
                                    IdentityCase{"qwen35"},
                                    IdentityCase{"qwen35moe", CacheType::kQ8_0},
                                    IdentityCase{"qwen3next"},
                                    IdentityCase{"qwen4exp"},
                                    IdentityCase{"qwen4exp", CacheType::kQ8_0},
                                    IdentityCase{"glm5-next"},
                                    IdentityCase{"inkling2_loop"},
                                    IdentityCase{"lfm2"},
                                    IdentityCase{"lfm2moe"}};
class IdentityFiles {
 public:
  std::filesystem::path write(const std::string& family) const {
    return random_model(family).write(folder_.path() / (family + ".gguf"));
  }

  EngineOptions options_for(const IdentityCase& setup, size_t threads, size_t batch) const {
    EngineOptions options;
    if (setup.adapted) options.lora = folder_.path() / "lora.gguf";
    if (setup.adapted && !std::filesystem::exists(options.lora))
      random_adapter(random_model(setup.family)).write(options.lora);
    options.cache_types = {setup.cache, setup.cache};
    options.exit_threshold = setup.skip_threshold;
    options.exit_skip = setup.skip_threshold.has_value();
    options.threads = threads;
    options.batch_size = batch;
    options.drafting = Drafting::kOff;
    return options;
  }

 private:
  TempFolder folder_;
};

// Runs sequences together, and returns all logits that the last of them asks for.
inline std::vector<float> run_together(Runner& runner, Scheduler& scheduler,
                                       std::vector<Sequence> sequences) {
  for (Sequence& sequence : sequences) {
    sequence.depth = runner.plan().depths.usual();
    scheduler.add(sequence);
  }
  std::vector<float> all;
  for (ScheduledPass step; !(step = scheduler.schedule()).pass.rows.empty();) {
    const HostRows logits = runner.run(step.pass).logits;
    Scheduler::advance(step);
    size_t next = 0;
    for (const Row& row : step.pass.rows) {
      if (row.readout == Readout::kNone) continue;
      const std::span<float> values = logits.span(next++);
      if (step.sequences[row.sequence] != &sequences.back()) continue;
      all.insert(all.end(), values.begin(), values.end());
    }
  }
  for (Sequence& sequence : sequences) scheduler.remove(sequence);
  return all;
}

inline Sequence random_sequence(size_t length, uint32_t seed, size_t first_readout = 0) {
  return {random_tokens(length, seed), first_readout};
}

inline Scheduler scheduler_for(const Runner& runner) { return Scheduler(runner.plan().limits()); }

}  // namespace lathe::test
