#include "host/model_facts.h"

#include <algorithm>
#include <map>

#include "base/ascii.h"
#include "base/paths.h"
#include "convert/mix.h"
#include "engine/engine.h"
#include "engine/plan/plan.h"
#include "formats/stored_pooling.h"
#include "models/registry.h"
#include "vision/encoder.h"

namespace lathe {
namespace {

constexpr size_t kTokensOfUsualConversation = 4096;

ModelFacts::Kind kind_of_model(std::optional<StoredPooling> pooling) {
  if (!pooling) return ModelFacts::Kind::kChat;
  return pooling == StoredPooling::kRank ? ModelFacts::Kind::kRerank : ModelFacts::Kind::kEmbedding;
}

std::string quantization_of(const Checkpoint& checkpoint) {
  const std::optional<int64_t> stated = checkpoint.metadata().integer("general.file_type");
  for (const convert::Mix& mix : convert::kMixes) {
    if (stated == static_cast<int64_t>(mix.id)) return ascii::upper_case(mix.name);
  }
  std::map<BlockType, size_t> weights;
  for (const Tensor& tensor : checkpoint.tensors()) {
    weights[tensor.type] += tensor.rows() * tensor.columns();
  }
  const auto most = std::ranges::max_element(weights, {}, [](auto& each) { return each.second; });
  return most == weights.end() ? "" : std::string(block_info(most->first).name);
}

size_t stored_bytes_of(const Checkpoint& checkpoint) {
  size_t bytes = 0;
  for (const Tensor& tensor : checkpoint.tensors()) bytes += tensor.bytes;
  return bytes;
}

}  // namespace

ModelFacts facts_of(const Checkpoint& checkpoint, const Dimensions& dimensions) {
  ModelFacts facts{.kind = kind_of_model(dimensions.pooling),
                   .format = checkpoint.container() == Container::kGguf ? "gguf" : "safetensors",
                   .architecture = checkpoint.architecture(),
                   .quantization = quantization_of(checkpoint),
                   .vocabulary = dimensions.vocabulary,
                   .width = dimensions.width,
                   .layers = dimensions.layers,
                   .trained_context = dimensions.trained_context};
  for (const Tensor& tensor : checkpoint.tensors()) {
    facts.parameters += tensor.rows() * tensor.columns();
  }
  for (const auto& file : checkpoint.files()) facts.file_bytes += file->size();
  return facts;
}

Footprint footprint_of(const Plan& plan) {
  const size_t tokens = std::min(plan.context_size, kTokensOfUsualConversation);
  return {plan.weights.resident_bytes + plan.weights.mapped_bytes + plan.projector_bytes +
              plan.draft.resident_bytes + plan.draft.state_bytes,
          plan.cache_bytes(tokens) + tokens * plan.draft.cache_bytes_per_token};
}

ModelOutline outline_of(const std::filesystem::path& path, EngineOptions options, size_t memory) {
  const Checkpoint checkpoint = open_checkpoint(path, options);
  const std::unique_ptr<Architecture> architecture = describe(checkpoint, options.head_type);
  if (options.projector.empty() && vision::brings_encoder(checkpoint)) options.projector = path;
  const bool sees = !options.text_only && !options.projector.empty();
  const size_t projector_bytes = sees && path_exists(options.projector)
                                     ? stored_bytes_of(Checkpoint::vision_half(options.projector))
                                     : 0;
  if (!path_exists(options.draft_model)) options.draft_model.clear();
  const Plan plan = make_plan(*architecture, with_prediction_head(options, *architecture), memory,
                              projector_bytes);
  return {facts_of(checkpoint, architecture->dimensions()), read_stored_sampling(checkpoint), sees,
          plan.context_size, footprint_of(plan)};
}

}  // namespace lathe
