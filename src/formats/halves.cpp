#include "formats/halves.h"

#include <algorithm>
#include <array>

#include "base/json_members.h"

namespace lathe {
namespace {

constexpr std::array kVisionPrefixes{"vision_tower.", "mm_projector.",   "multi_modal_projector.",
                                     "vision_model.", "connector.",      "visual.",
                                     "embed_vision.", "vision_embedder."};

}  // namespace

bool is_vision_tensor(std::string_view name) {
  if (name.starts_with("model.")) name.remove_prefix(name.find('.') + 1);
  return std::ranges::any_of(kVisionPrefixes,
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

bool has_two_halves(const Json& config) {
  return config.contains("model_type") && member_of(config, "text_config").is_object();
}

Json text_half_config(const Json& config) {
  if (!has_two_halves(config)) return config;
  Json text = config.at("text_config");
  if (!text.contains("model_type")) {
    const Json& type = config.at("model_type");
    text["model_type"] = type == "idefics3" || type == "smolvlm" ? Json("llama") : type;
  }
  if (text.contains("eos_token_id") && config.contains("eos_token_id"))
    text[kTextHalfEosKey] = Json(text["eos_token_id"]);
  for (const char* key :
       {"tie_word_embeddings", "bos_token_id", "eos_token_id", "image_token_id"}) {
    if (!member_of(config, key).is_null()) text[key] = config.at(key);
  }
  return text;
}

std::string text_half_name(std::string_view name) {
  // Some publishers keep the names of their own inference code.
  if (name == "embed.weight") return "embed_tokens.weight";
  if (name == "head.weight") return "lm_head.weight";
  if (name == "model.llm.embed.weight") return "model.embed_tokens.weight";
  if (name == "model.llm.unembed.weight") return "lm_head.weight";
  for (const std::string_view prefix :
       {"model.text_model.", "model.language_model.", "model.llm."}) {
    if (name.starts_with(prefix)) return "model." + std::string(name.substr(prefix.size()));
  }
  constexpr std::string_view kWrapper = "language_model.";
  return std::string(name.substr(name.starts_with(kWrapper) ? kWrapper.size() : 0));
}

}  // namespace lathe
