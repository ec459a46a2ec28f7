#pragma once

#include <memory>

#include "models/decoder_weights.h"

namespace lathe {

// A plain decoder. A family that adds weights or loops of its own derives from it.
class DecoderArchitecture : public Architecture {
 public:
  DecoderArchitecture(const Checkpoint& checkpoint, const DecoderTraits& traits);

  Dimensions dimensions() const override { return settings_.dimensions; }
  CacheLayout cache_layout(CacheTypes types, LayerRange layers) const override;
  const Manifest& manifest() const override { return manifest_; }
  void recode_head(BlockType type) override;
  GgufSettings gguf_settings() const override;
  std::unique_ptr<Model> load(Compute& compute, CacheTypes types, LayerRange layers) const override;

 protected:
  Settings stated_;
  DecoderTraits traits_;
  Manifest manifest_;
  DecoderSettings settings_;
  DecoderWeights weights_;
};

std::unique_ptr<Architecture> describe_decoder(const Checkpoint& checkpoint,
                                               const DecoderTraits& traits);

}  // namespace lathe
