#include "models/decoder.h"

#include "models/decoder_stack.h"
#include "models/head_type.h"

namespace lathe {

DecoderArchitecture::DecoderArchitecture(const Checkpoint& checkpoint, const DecoderTraits& traits)
    : stated_(checkpoint, traits.folder_defaults),
      traits_(traits),
      manifest_(checkpoint),
      settings_(read_decoder_settings(checkpoint, traits, manifest_)),
      weights_(declare_decoder_weights(checkpoint, traits, settings_, manifest_)) {}

CacheLayout DecoderArchitecture::cache_layout(CacheTypes types, LayerRange layers) const {
  return DecoderStreams(settings_, types, layers).layout;
}

void DecoderArchitecture::recode_head(BlockType type) {
  const Tensor& head = *weights_.head.tensor;
  type = head_type_for(head, type);
  if (type == head.type) return;
  weights_.head.recoded_as = type;
  manifest_.amend(weights_.head);
}

GgufSettings DecoderArchitecture::gguf_settings() const {
  return write_decoder_settings(stated_, traits_, settings_);
}

std::unique_ptr<Model> DecoderArchitecture::load(Compute& compute, CacheTypes types,
                                                 LayerRange layers) const {
  return std::make_unique<DecoderStack>(compute, settings_, weights_, types, layers);
}

std::unique_ptr<Architecture> describe_decoder(const Checkpoint& checkpoint,
                                               const DecoderTraits& traits) {
  return std::make_unique<DecoderArchitecture>(checkpoint, traits);
}

}  // namespace lathe
