#include "vision/encoder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "models/declare/missing_tensor.h"
#include "models/registry.h"
#include "text/tokenizer.h"
#include "vision/families.h"

namespace lathe::vision {
namespace {

const Name kGeluKey{"use_gelu", ""};
const Name kSiluKey{"use_silu", ""};

Name activation_key(const TowerShape& shape) {
  return shape.activation.function == Activation::kSilu ? kSiluKey : kGeluKey;
}

// Qwen3-VL shares its label with later encoders, which do without this.
void refuse_deepstack(const Checkpoint& checkpoint) {
  const Settings settings(checkpoint);
  const Json blocks =
      settings.value({"vision.is_deepstack_layers", "vision_config.deepstack_visual_indexes"});
  const auto is_used = [](const Json& block) { return block != false; };
  const auto is_its = [](const Tensor& tensor) { return contains(tensor.name, "deepstack"); };
  if (std::any_of(blocks.begin(), blocks.end(), is_used) ||
      std::ranges::any_of(checkpoint.tensors(), is_its)) {
    fail(
        "{} has Qwen3-VL's deepstack, which adds an image to several text layers, and lathe does "
        "not run that; use Qwen3.5 or later",
        checkpoint.path().string());
  }
}

const EncoderFamily& encoder_family(const Checkpoint& checkpoint) {
  const std::string path = checkpoint.path().string();
  const bool is_gguf = checkpoint.container() == Container::kGguf;
  const Metadata& keys = checkpoint.metadata();
  const std::string type = is_gguf
                               ? keys.text("clip.projector_type")
                                     .value_or(keys.text("clip.vision.projector_type").value_or(""))
                               : checkpoint.architecture();
  refuse_deepstack(checkpoint);
  std::set<std::string_view> known;
  for (const EncoderFamily& family : kEncoderFamilies) {
    const std::string_view name = is_gguf ? family.projector_type : family.model_type;
    const bool is_namesake =
        is_gguf && !family.own_tensor.empty() && checkpoint.find(family.own_tensor) == nullptr;
    if (name == type && !is_namesake) return family;
    known.insert(name);
  }
  fail("{}: unknown projector type \"{:.60}\"; lathe runs {}", path, type, fmt::join(known, ", "));
}

}  // namespace

std::string Delimiters::placeholders(size_t count) const {
  std::string text;
  text.reserve(count * placeholder.size());
  for (size_t i = 0; i < count; ++i) text += placeholder;
  return text;
}

std::string Delimiters::around(size_t count) const {
  return fmt::format("{}{}{}{}", opening, label, placeholders(count), closing);
}

Metadata Encoder::gguf_keys() const {
  const TowerShape& shape = tower.shape;
  Metadata keys;
  keys.set("clip.projector_type", std::string(projector_types.front()));
  keys.set("clip.has_vision_encoder", true);
  keys.set("clip." + activation_key(shape).gguf, true);
  const auto set_size = [&](const char* key, size_t size) {
    keys.set(fmt::format("clip.vision.{}", key), static_cast<uint32_t>(size));
  };
  set_size("projection_dim", output_width);
  set_size("image_size", shape.table_rows * shape.patch);
  set_size("patch_size", shape.patch);
  set_size("embedding_length", shape.width);
  set_size("feed_forward_length", shape.hidden);
  set_size("block_count", shape.blocks);
  set_size("attention.head_count", shape.heads);
  set_size("projector.scale_factor", shape.merge);
  keys.set("clip.vision.attention.layer_norm_epsilon", shape.epsilon);
  const PixelScale& pixels = shape.pixels;
  keys.set("clip.vision.image_mean", std::vector<float>(pixels.mean.begin(), pixels.mean.end()));
  keys.set("clip.vision.image_std",
           std::vector<float>(pixels.deviation.begin(), pixels.deviation.end()));
  for (const Metadata::Entry& entry : own_keys.entries()) keys.set(entry.first, entry.second);
  return keys;
}

bool brings_encoder(const Checkpoint& text_model) {
  if (!text_model.has_vision_half()) return false;
  try {
    const Checkpoint half = Checkpoint::vision_half(text_model.path());
    choose_delimiters(describe_encoder(half), text_model, Tokenizer(text_model));
    return true;
  } catch (const Error&) {
    return false;
  }
}

Encoder describe_encoder(const Checkpoint& checkpoint) {
  if (checkpoint.container() == Container::kGguf ? checkpoint.architecture() != "clip"
                                                 : checkpoint.tensors().empty()) {
    fail(
        "{} is a {:.60} model with no vision encoder; a projector is a GGUF file that is usually "
        "named mmproj-*.gguf, or the folder of a vision model",
        checkpoint.path().string(), checkpoint.architecture());
  }
  Encoder encoder = encoder_family(checkpoint).describe(checkpoint);
  const Settings settings(checkpoint);
  const Name own = activation_key(encoder.tower.shape);
  for (const Name& key : {kGeluKey, kSiluKey}) {
    const bool is_own = key.gguf == own.gguf;
    if (settings.flag(key).value_or(is_own) == is_own) continue;
    settings.refuse(key, fmt::format("is {}, but lathe runs this encoder only with {}", !is_own,
                                     own.gguf == kGeluKey.gguf ? "GELU" : "SiLU"));
  }
  encoder.manifest.refuse_undeclared();
  return encoder;
}

void check_encoder_config(const Json& config, std::string_view source) {
  Json whole = config;
  whole.erase("text_config");  // with it, a checkpoint would show the text half alone
  const Checkpoint without_tensors = Checkpoint::of_config(source, whole, {});
  try {
    encoder_family(without_tensors).describe(without_tensors);
  } catch (const MissingTensor&) {
    return;
  }
}

void require_pairing(const Encoder& encoder, const Checkpoint& text_model, size_t text_width) {
  constexpr std::string_view kRemedy = "use the projector that was made for this model";
  const std::string projector = encoder.manifest.checkpoint().path().string();
  const std::string model = text_model.path().string();
  if (encoder.output_width != text_width) {
    fail("{} is a projector for a text model of width {}, but {} has width {}; {}", projector,
         encoder.output_width, model, text_width, kRemedy);
  }
  const std::string_view family = gguf_architecture(text_model);
  if (!encoder.text_families.empty() && !is_among(family, encoder.text_families)) {
    fail("{} is a projector for {} models, but {} is a {} model; {}", projector,
         fmt::join(encoder.text_families, " or "), model, family, kRemedy);
  }
}

Delimiters choose_delimiters(const Encoder& encoder, const Checkpoint& text_model,
                             const Tokenizer& tokenizer) {
  std::vector<std::string> wanted;
  for (const Delimiters& marks : encoder.delimiters) {
    if (tokenizer.single_token(marks.opening) && tokenizer.single_token(marks.placeholder) &&
        tokenizer.single_token(marks.closing)) {
      return marks;
    }
    wanted.push_back(fmt::format("{}{}{}", marks.opening, marks.placeholder, marks.closing));
  }
  fail(
      "{} lacks the tokens that frame an image for {} ({}); use the text model that the projector "
      "was made for",
      text_model.path().string(), encoder.name, fmt::join(wanted, " or "));
}

}  // namespace lathe::vision
