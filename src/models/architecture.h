#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "formats/stored_pooling.h"
#include "models/declare/gguf_settings.h"
#include "models/declare/manifest.h"
#include "models/prediction_head.h"
#include "parts/ends.h"

namespace lathe {

// The layers that one stage holds; by default all. The embedding and the head go with layer 0.
struct LayerRange {
  size_t begin = 0;
  size_t end = SIZE_MAX;

  bool has_ends() const { return begin == 0; }
  bool holds(size_t layer) const { return begin <= layer && layer < end; }
  bool operator==(const LayerRange&) const = default;
};

// How a looped model repeats its layers.
struct Looping {
  static constexpr size_t kMaxLoops = 64;

  size_t trained_loops = 1;
  Depth usual_depth;  // the file's default
  // A loop starts from the previous position's result, so one pass can hold all loops of a token.
  bool shifted = false;
  bool has_exit_gate = false;
};

// Some layers in the middle that each pass takes several times, with a cache for each round.
struct Repetition {
  LayerRange layers = {0, 0};
  size_t rounds = 1;

  size_t rounds_of(size_t layer) const { return layers.holds(layer) ? rounds : 1; }
};

struct Dimensions {
  size_t vocabulary = 0;
  size_t width = 0;
  size_t layers = 0;
  size_t trained_context = 0;
  std::optional<Looping> looping;
  Repetition repetition;
  std::optional<StoredPooling> pooling;  // if it was trained to embed or to rank
  bool is_encoder = false;  // its attention goes both ways, so it reads whole texts and caches none
  bool is_recurrent = false;       // some part has a state
  bool sees_whole_images = false;  // in some layer, an image's row sees that image's later rows
  // No stage may begin after this layer, because later ones read its cache or lead back to it.
  size_t last_cut = SIZE_MAX;
  PartCosts costs;
};

// Where a range of layers keeps its state.
struct StageCache {
  CacheLayout layout;
  std::vector<Stream> loop_streams = {};
  std::map<const Part*, std::vector<Stream>> streams = {};
  std::map<const Part*, std::vector<State>> states = {};
};

StageCache lay_out_cache(const PredictionHead& head, CacheTypes types);

// What a checkpoint holds, checked for consistency without reading its weights. It refers to the
// checkpoint, which must outlive it; a loaded `Decoder` does not. A `Declaration` makes one.
class Architecture {
 public:
  explicit Architecture(const Checkpoint& checkpoint) : manifest_(checkpoint) {}

  const Dimensions& dimensions() const { return dimensions_; }
  const Manifest& manifest() const { return manifest_; }
  const Ends& ends() const { return ends_; }
  const std::vector<Block>& blocks() const { return blocks_; }
  // Null if it has none that lathe runs. If the checkpoint has one all the same, `head_problem` may
  // say what is wrong with it. Its tensors are spare ones in the model's manifest.
  const std::shared_ptr<const PredictionHead>& prediction_head() const { return prediction_head_; }
  const std::string& head_problem() const { return head_problem_; }

  // The streams of consecutive ranges, one after another, are those of their union.
  StageCache lay_out_cache(CacheTypes types, LayerRange layers = {}) const;
  // Has the head quantised on loading, which changes the answers.
  void recode_head(BlockType type);
  // For converting a folder. Throws if a GGUF cannot express one of its settings.
  GgufSettings gguf_settings() const;

 private:
  friend class Declaration;

  Manifest manifest_;
  Dimensions dimensions_;
  Ends ends_;
  std::vector<Block> blocks_;
  std::shared_ptr<const PredictionHead> prediction_head_;
  std::string head_problem_;
  std::vector<std::function<void(GgufSettings&)>> gguf_writers_;
};

}  // namespace lathe
