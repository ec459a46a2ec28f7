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
  // Weights past this many bytes stay in their files; by default, what free memory holds.
  std::optional<size_t> weights_budget;
  bool lock_memory = false;  // keeps resident weights out of swap

  size_t queue_limit = 0;              // requests that may wait for their turn; 0 for any number
  std::optional<size_t> cache_bytes;   // the most that finished requests keep cached
  std::filesystem::path cache_folder;  // keeps prefixes across restarts; empty for none

  std::filesystem::path projector;  // empty: the model's own, if it has one
  size_t image_max_tokens = 0;      // 0: the publisher's limit
  bool int8_projector = false;

  // For looped models; see `Depth`. The file's own values hold where these are absent.
  std::optional<size_t> loops;
  std::optional<float> exit_threshold;
  bool exit_skip = false;
};

}  // namespace lathe
