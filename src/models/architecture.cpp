#include "models/architecture.h"

#include <set>

#include "models/declare/head_type.h"

namespace lathe {
namespace {

void add_part(const Part& part, CacheTypes types, StageCache& cache) {
  for (const StreamShape& shape : part.streams(types))
    cache.streams[&part].push_back(cache.layout.add(shape));
  for (const StateShape& shape : part.states())
    cache.states[&part].push_back(cache.layout.add(shape));
}

}  // namespace

StageCache lay_out_cache(const PredictionHead& head, CacheTypes types) {
  StageCache cache{CacheLayout()};
  for (const Residual& residual : head.block) add_part(*residual.part, types, cache);
  return cache;
}

StageCache Architecture::lay_out_cache(CacheTypes types, LayerRange layers) const {
  std::set<size_t> windows{0};
  for (const Block& block : blocks_) {
    for (const Residual& residual : block) {
      for (const StreamShape& shape : residual.part->streams(types)) windows.insert(shape.window);
    }
  }
  StageCache cache{CacheLayout({windows.begin(), windows.end()})};
  if (ends_.loop && layers.has_ends()) {
    for (const StreamShape& shape : ends_.loop->streams())
      cache.loop_streams.push_back(cache.layout.add(shape));
  }
  for (size_t layer = layers.begin; layer < std::min(layers.end, blocks_.size()); ++layer) {
    for (size_t round = 0; round < dimensions_.repetition.rounds_of(layer); ++round) {
      for (const Residual& residual : blocks_[layer]) add_part(*residual.part, types, cache);
    }
  }
  return cache;
}

void Architecture::recode_head(BlockType type) {
  if (!ends_.head) return;
  const Tensor& head = *ends_.head.tensor;
  type = head_type_for(head, type);
  if (type == head.type) return;
  ends_.head.recoded_as = type;
  manifest_.amend(ends_.head);
}

GgufSettings Architecture::gguf_settings() const {
  GgufSettings gguf;
  gguf.prediction_layers = prediction_head_ ? 1 : 0;
  gguf.set_count(kLayersKey, dimensions_.layers + gguf.prediction_layers);
  if (prediction_head_) gguf.set_count(kPredictionLayersKey, gguf.prediction_layers);
  gguf.set_count(kContextKey, dimensions_.trained_context);
  gguf.set_count(kWidthKey, dimensions_.width);
  gguf.set_count(kVocabularyKey, dimensions_.vocabulary);
  for (const auto& write : gguf_writers_) write(gguf);
  return gguf;
}

}  // namespace lathe
