#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/block_type.h"
#include "formats/cache_format.h"
#include "formats/key_overrides.h"

namespace lathe {

class MemoryAccount;
class Ranks;

// Drafting never changes the output.
enum class Drafting {
  kOff,
  kAuto,       // while it pays
  kWavefront,  // early loops always draft, and the rest while it pays
  kAlways,     // whenever there is a guess
};

// How the IQ1, IQ2 and IQ3 types are held. Their form never changes the output.
enum class Codebooks {
  kAuto,      // expanded where that is faster, as far as memory allows
  kCompact,   // at the size that they have in the file
  kExpanded,  // as far as memory allows
};

// Which layers go to which CUDA cards, in llama-server's terms.
struct GpuOptions {
  struct Override {
    std::string pattern;  // of tensors' names
    bool is_for_cpu;
  };

  bool is_asked_for = false;
  // The head counts as one. Nothing: as many as fit, after moving experts to RAM.
  std::optional<size_t> layers;
  std::optional<std::vector<size_t>> cards;  // by number; nothing: all that can be used
  std::vector<float> split;                  // each card's share; empty: by their free memory
  size_t main_card = 0;                      // among them; it has the head and the projector
  bool uses_only_main = false;
  size_t cpu_expert_layers = 0;         // this many first layers keep their experts in RAM
  std::vector<Override> overrides;      // the first that matches an expert's tensor decides
  std::optional<size_t> streamed_rows;  // see `Placement`; nothing: where that should pay
  bool holds_draft = true;

  bool is_wanted() const { return is_asked_for && layers != 0 && !(cards && cards->empty()); }
};

struct PredictionHead;

struct EngineOptions {
  size_t threads = 0;       // 0: the cores that this process may really use
  size_t context_size = 0;  // shared by all requests; 0: the trained length, as memory allows
  size_t batch_size = 0;    // rows in one pass; 0: 512, or more for streamed experts or images
  size_t parallel = 8;      // requests that run at once; the rest wait their turn
  std::string isa;          // empty: the best that this CPU has
  KeyOverrides overrides;   // whoever opens the model gives these to its `Checkpoint`
  CacheTypes cache_types;
  std::optional<BlockType> head_type;  // quantises the head on loading, at a small loss
  Drafting drafting = Drafting::kAuto;
  std::filesystem::path draft_model;           // empty for none
  std::filesystem::path companion_head;        // was fetched with the model; may be empty
  std::shared_ptr<const PredictionHead> head;  // see `with_prediction_head`
  size_t draft_max = 16;                       // tokens in one draft
  size_t draft_min = 0;                        // shorter drafts are dropped
  std::filesystem::path lora;                  // an adapter to apply; empty for none
  std::filesystem::path chat_template_file;    // empty: the model's own template
  // Weights past this many bytes stay in their files; by default, what free memory holds.
  std::optional<size_t> weights_budget;
  Codebooks codebooks = Codebooks::kAuto;
  bool lock_memory = false;  // keeps resident weights out of swap
  GpuOptions gpu;

  size_t queue_limit = 0;              // requests that may wait for their turn; 0 for any number
  std::optional<size_t> cache_bytes;   // room beyond the context, for what ended requests leave
  std::filesystem::path cache_folder;  // keeps prefixes across restarts; empty for none
  size_t cache_folder_bytes = 10'000'000'000;
  std::function<size_t()> available_memory;  // asked as the cache grows; empty: the machine's
  MemoryAccount* account = nullptr;          // asked too, if there is one; outlives the engine
  // A pass that is mostly for cancelled requests is broken off once it has run for this long.
  std::chrono::milliseconds cancelled_pass_grace{1000};

  std::filesystem::path projector;  // empty: the model's own, if it has one
  size_t image_max_tokens = 0;      // 0: the publisher's limit
  size_t whole_image_rows = 0;      // set by the engine: the most that cannot be cut into passes
  bool int8_projector = false;
  bool text_only = false;                        // loads no projector
  size_t image_cache_bytes = size_t{256} << 20;  // of encoded rows

  // For several machines; see `cluster::run_on_ranks`.
  Ranks* ranks = nullptr;
  std::vector<size_t> layer_split;  // each rank's part of the layers; empty: by their memory
  size_t rank_timeout = 10;         // seconds of silence after which a rank is lost

  // For looped models; see `Depth`. The file's own values hold where these are absent.
  std::optional<size_t> loops;
  std::optional<float> exit_threshold;
  bool exit_skip = false;
};

}  // namespace lathe
