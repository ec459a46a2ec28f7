#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>

#include "layers/paged_cache.h"

namespace lathe {

// Drafting never changes the output.
enum class Drafting {
  kOff,
  kAuto,       // while it pays
  kWavefront,  // always
};

struct EngineOptions {
  size_t threads = 0;       // 0: the cores that this process may really use
  size_t context_size = 0;  // shared by all requests; 0: the trained length, as memory allows
  size_t batch_size = 512;  // rows in one pass
  size_t parallel = 8;      // requests that run at once; the rest wait their turn
  std::string isa;          // empty: the best that this CPU has
  CacheTypes cache_types;
  std::optional<BlockType> head_type;  // quantises the head on loading, at a small loss
  Drafting drafting = Drafting::kAuto;
  std::filesystem::path lora;                // an adapter to apply; empty for none
  std::filesystem::path chat_template_file;  // empty: the model's own template

  // For looped models; see `Depth`. The file's own values hold where these are absent.
  std::optional<size_t> loops;
  std::optional<float> exit_threshold;
  bool exit_skip = false;
};

}  // namespace lathe
