#include "models/declare/declaration.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "models/declare/pooled_head.h"

namespace lathe {
namespace {

constexpr size_t kMostLayers = 4096;

Name epsilon_key(const Conventions& conventions) {
  return {conventions.has_layer_norms ? "attention.layer_norm_epsilon"
                                      : "attention.layer_norm_rms_epsilon",
          ""};
}

// Not every GGUF states it.
size_t read_vocabulary(const Checkpoint& checkpoint, const Settings& stated) {
  const Tensor* embedding = checkpoint.find(kEmbeddingName.in(checkpoint.container()));
  const size_t rows = embedding != nullptr ? embedding->rows() : 0;
  return stated.count(kVocabularyKey).value_or(std::clamp<size_t>(rows, 1, Settings::kMaxCount));
}

size_t layer_with(const Part& part, const std::vector<Block>& blocks) {
  const auto is_it = [&](const Residual& residual) { return residual.part.get() == &part; };
  const auto has_it = [&](const Block& block) { return std::ranges::any_of(block, is_it); };
  return std::find_if(blocks.begin(), blocks.end(), has_it) - blocks.begin();
}

}  // namespace

Name block_name(size_t layer) {
  return {fmt::format("blk.{}.", layer), fmt::format("model.layers.{}.", layer)};
}

bool is_assistant(const Checkpoint& checkpoint) {
  if (!checkpoint.architecture().starts_with("gemma4")) return false;
  if (checkpoint.container() == Container::kGguf)
    return checkpoint.architecture() == "gemma4-assistant";
  const Settings stated(checkpoint);
  const std::optional<size_t> sharing = stated.count({"", "num_kv_shared_layers"}, 0);
  return checkpoint.find("pre_projection.weight") != nullptr ||
         (sharing && sharing == stated.count(kLayersKey));
}

bool holds_only_a_head(const Checkpoint& checkpoint) {
  const auto has = [&](std::string_view piece) {
    return std::ranges::any_of(checkpoint.tensors(),
                               [&](const Tensor& tensor) { return contains(tensor.name, piece); });
  };
  return is_assistant(checkpoint) ||
         (checkpoint.container() == Container::kGguf && has(".nextn.") && !has("blk.0."));
}

Name Layer::full_name(Name within) const {
  for (const auto& [usual, own] : model.conventions.folder_spellings) {
    const size_t start = within.folder.find(usual);
    if (start != std::string::npos) within.folder.replace(start, usual.size(), own);
  }
  return prefix + within;
}

NormWeights Layer::norm(const Name& name, size_t size, float epsilon) const {
  if (size == 0) size = model.dimensions().width;
  NormWeights norm{model.manifest().require_gain(full_name(name).weight(), size,
                                                 model.conventions.folder_norm_offset),
                   epsilon == 0 ? model.epsilon : epsilon};
  if (model.conventions.has_layer_norms)
    norm.bias = model.manifest().require(full_name(name).bias(), {size});
  return norm;
}

LinearWeights Layer::linear(const Name& name, size_t outputs, size_t inputs, bool needs_bias,
                            const Arrangement& arrangement) const {
  Manifest& manifest = model.manifest();
  const Name whole = full_name(name);
  const Name bias = whole.bias();
  LinearWeights weights{manifest.require(whole.weight(), {outputs, inputs}, arrangement),
                        needs_bias ? manifest.require(bias, {outputs}, arrangement)
                                   : manifest.optional(bias, {outputs}, arrangement)};
  declare_ternary(model.ternary, whole, weights, manifest);
  return weights;
}

// The defaults of the epsilon and the context are those of transformers; a GGUF always has both.
Declaration::Declaration(const Checkpoint& checkpoint, const Conventions& of_files)
    : conventions(of_files),
      stated(checkpoint, of_files.folder_defaults),
      epsilon(stated.from_gguf()
                  ? stated.required_positive(epsilon_key(of_files))
                  : stated.positive({"", std::string(of_files.folder_epsilon_key)}).value_or(1e-6)),
      ternary(read_ternary_settings(checkpoint, epsilon)),
      architecture_(std::make_unique<Architecture>(checkpoint)) {
  dimensions().vocabulary = read_vocabulary(checkpoint, stated);
  dimensions().width = stated.required_count(kWidthKey);
  dimensions().trained_context = stated.count(kContextKey).value_or(2048);
  read_layers();
  if (const auto pooling = read_stored_pooling(checkpoint); pooling != StoredPooling::kNone)
    dimensions().pooling = pooling;
  keep_in_gguf(
      [key = epsilon_key(of_files), norm_epsilon = epsilon, trained = ternary](GgufSettings& gguf) {
        gguf.set_number(key, norm_epsilon);
        write_ternary_settings(trained, gguf);
      });
}

// A GGUF counts the prediction layers among its blocks.
void Declaration::read_layers() {
  size_t& layers = dimensions().layers;
  layers = stated.required_count(kLayersKey);
  if (layers > kMostLayers)
    stated.refuse(kLayersKey, fmt::format("may be {} at most", kMostLayers));
  if (is_assistant(manifest().checkpoint())) return;
  prediction_layers_ = stated.count(kPredictionLayersKey, 0).value_or(0);
  if (prediction_layers_ >= layers) stated.refuse(kPredictionLayersKey, "leaves no layer to run");
  if (stated.from_gguf()) layers -= prediction_layers_;
}

size_t Declaration::keep_count(const Name& key, size_t most) {
  const size_t count = stated.required_count(key, most);
  keep_in_gguf([=](GgufSettings& gguf) { gguf.set_count(key, count); });
  return count;
}

float Declaration::keep_positive(const Name& key) {
  const float value = stated.required_positive(key);
  keep_in_gguf([=](GgufSettings& gguf) { gguf.set_number(key, value); });
  return value;
}

void Declaration::mark_unread_elsewhere(const char* folder_key) {
  keep_in_gguf([=](GgufSettings& gguf) { gguf.unread_elsewhere.emplace_back(folder_key); });
}

void Declaration::require_values(const Json& usual, std::string_view where) const {
  for (const auto& setting : usual.items()) {
    const Name key{"", setting.key()};
    if (const Json value = stated.value(key); !value.is_null() && value != setting.value())
      stated.refuse(key, fmt::format("must be {} {}", setting.value().dump(), where));
  }
}

void Declaration::make_encoder() {
  const Name key = stated.first_stated(kCausalKey, {"", "is_decoder"});
  if (stated.flag(key).value_or(false)) stated.refuse(key, "is set, but this is an encoder");
  dimensions().is_encoder = true;
  if (!dimensions().pooling) dimensions().pooling = StoredPooling::kMean;
  keep_in_gguf([](GgufSettings& gguf) { gguf.set_flag(kCausalKey, false); });
}

std::vector<Layer> Declaration::layers() {
  if (!dimensions().is_encoder && !stated.flag(kCausalKey).value_or(true))
    stated.refuse(kCausalKey, "is false, but lathe runs this family only with causal attention");
  ends().embedding =
      manifest().require(embedding_name(), {dimensions().vocabulary, dimensions().width});
  std::vector<Layer> all;
  all.reserve(dimensions().layers);
  for (size_t index = 0; index < dimensions().layers; ++index) all.push_back({*this, index});
  return all;
}

void Declaration::add_block(Block block) {
  const size_t layer = architecture_->blocks_.size();
  if (const size_t rounds = dimensions().repetition.rounds_of(layer); rounds > 1) {
    manifest().read_repeatedly(layer, rounds);
    dimensions().last_cut = std::min(dimensions().last_cut, layer);
  }
  for (const Residual& residual : block) {
    residual.part->add_costs(dimensions().costs);
    dimensions().is_recurrent |= !residual.part->states().empty();
    if (const Part* source = residual.part->shares_streams_of()) {
      dimensions().last_cut =
          std::min(dimensions().last_cut, layer_with(*source, architecture_->blocks_));
    }
  }
  architecture_->blocks_.push_back(std::move(block));
}

std::unique_ptr<Architecture> Declaration::finish(std::optional<size_t> real_tokens) {
  for (size_t extra = 0; extra < prediction_layers_; ++extra) {
    manifest().spare(block_name(dimensions().layers + extra));
  }
  if (!conventions.final_norm.gguf.empty()) {
    ends().final_norm = {manifest().require_gain(
                             conventions.final_norm.weight(), dimensions().width,
                             conventions.offsets_final_norm ? conventions.folder_norm_offset : 0),
                         epsilon};
  }
  if (dimensions().pooling) {
    manifest().look_up_only(kEmbeddingName);
    manifest().spare({"output.weight", "lm_head."});
    declare_pooled_head(*this);
    if (!read_stored_pooling(manifest().checkpoint()))
      log::warning("this encoder's files do not say how to pool it, so mean pooling is used");
  } else {
    declare_output(real_tokens);
  }
  return std::move(architecture_);
}

void Declaration::declare_output(std::optional<size_t> real_tokens) {
  const std::vector shape{dimensions().vocabulary, dimensions().width};
  const Name head{"output.weight", "lm_head.weight"};
  const bool may_tie = stated.flag({"", "tie_word_embeddings"}).value_or(stated.from_gguf());
  ends().head = may_tie ? manifest().optional(head, shape) : manifest().require(head, shape);
  if (!ends().head) {
    ends().head = manifest().tie(head, kEmbeddingName);
    ends().embedding = manifest().declared(kEmbeddingName);
  }
  if (manifest().has(head)) manifest().look_up_only(kEmbeddingName);
  if (real_tokens) {
    keep_in_gguf([rows = shape[0]](GgufSettings& gguf) { gguf.set_count(kVocabularyKey, rows); });
    ends().head = ends().head.pick(Order::slice(0, *real_tokens));
    dimensions().vocabulary = *real_tokens;
  }
}

// The model runs without its head, so a head that is wrong is only left out.
void Declaration::declare_head(const BlockOf& block_of, const HeadNames& names,
                               const MixOf& last_mix_of) {
  Layer layer{*this, dimensions().layers};
  if (!names.block.empty()) layer.prefix.folder = names.block;
  const Layer own{
      *this,
      layer.index,
      {layer.prefix.gguf + "nextn.", names.block.empty() ? layer.prefix.folder : names.module}};
  const Name join{"eh_proj", names.join};
  if (!manifest().has(own.full_name(join).weight())) return;
  const size_t width = dimensions().width;
  begin_head();
  try {
    head_->streams = last_mix_of ? ends().streams : 1;
    head_->token_norm = own.norm({"enorm", names.token_norm});
    head_->state_norm = own.norm({"hnorm", names.state_norm}, head_->streams * width);
    if (names.state_join == nullptr || stated.from_gguf()) {
      head_->join = own.linear(join, width, 2 * width);
    } else {
      const auto [left, right] = manifest().require_halves(
          own.full_name(join).weight(), own.full_name({"", names.state_join}).weight().folder,
          {width, width});
      head_->join.matrix = left;
      head_->state_join.matrix = right;
    }
    head_->block = block_of(layer);
    if (last_mix_of) {
      head_->last_mix = last_mix_of(own);
    } else {
      head_->final_norm = own.norm({"shared_head_norm", names.final_norm});
    }
    architecture_->prediction_head_ = head_;
  } catch (const Error& error) {
    architecture_->head_problem_ = error.what();
  }
  head_.reset();
}

std::unique_ptr<Architecture> Declaration::finish_with_head(const BlockOf& block_of,
                                                            const HeadNames& names,
                                                            const MixOf& last_mix_of) {
  if (!dimensions().pooling) declare_head(block_of, names, last_mix_of);
  if (holds_only_a_head(manifest().checkpoint())) return std::move(architecture_);
  for (const Layer& layer : layers()) add_block(block_of(layer));
  return finish();
}

}  // namespace lathe
