#include "formats/bitnet_files.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/json_members.h"
#include "formats/ternary.h"
#include "formats/ternary_tensor.h"

namespace lathe {
namespace {

constexpr std::string_view kBitnetTemplate =
    "{% for message in messages %}"
    "{{ message.role | capitalize }}: {{ message.content | trim }}<|eot_id|>"
    "{% endfor %}"
    "{% if add_generation_prompt %}Assistant: {% endif %}";

void set_matrix_scale(Tensor& matrix, float scale) {
  if (!std::isfinite(scale)) {
    fail("{}: the scale of tensor {} comes to {}; the model is damaged, so fetch or save it again",
         matrix.file->path().string(), matrix.name, scale);
  }
  matrix.scale = scale;
}

// transformers' two classes give `weight_scale` opposite meanings.
bool scales_divide(const Json& config, std::string_view source) {
  const Json name = config.at("quantization_config").value("linear_class", Json("bitlinear"));
  if (name != "bitlinear" && name != "autobitlinear") {
    fail("{}: quantization_config.linear_class is {:.40}, but must be bitlinear or autobitlinear",
         source, dump_json(name));
  }
  return name == "bitlinear";
}

float read_weight_scale(const Tensor& matrix, const Tensor* scale) {
  const std::string source = matrix.file->path().string();
  if (matrix.columns() % kTritGroup != 0) {
    fail("{}: tensor {} has rows of {} weights, but lathe needs a multiple of {} in ternary rows",
         source, matrix.name, matrix.columns(), kTritGroup);
  }
  if (scale == nullptr || scale->rows() * scale->columns() != 1) {
    fail("{}: tensor {} is packed, so {}_scale must hold one number; fetch or save it again",
         source, matrix.name, matrix.name);
  }
  float value = 0;
  scale->decode_rows(0, {&value, 1});
  return value;
}

}  // namespace

bool has_bitnet_quantization(const Json& config) {
  return text_in(member_of(config, "quantization_config"), "quant_method") == "bitnet";
}

void attach_weight_scales(const Json& config, std::string_view source,
                          std::vector<Tensor>& tensors) {
  const bool divides = scales_divide(config, source);
  std::unordered_map<std::string, Tensor*> by_name;
  for (Tensor& tensor : tensors) by_name[tensor.name] = &tensor;
  std::unordered_set<std::string> used;
  for (Tensor& tensor : tensors) {
    if (tensor.type != kPackedType) continue;
    const std::string& name = *used.insert(tensor.name + "_scale").first;
    const float value = read_weight_scale(tensor, by_name[name]);
    set_matrix_scale(tensor, divides && std::isfinite(value) ? 1 / value : value);
    // The class that multiplies does so after it has added the bias.
    Tensor* bias = by_name[name.substr(0, name.rfind('.')) + ".bias"];
    if (bias != nullptr && !divides) bias->scale = value;
  }
  std::erase_if(tensors, [&](const Tensor& tensor) { return used.contains(tensor.name); });
}

void read_i2s_scales(std::vector<Tensor>& tensors) {
  for (Tensor& tensor : tensors) {
    if (tensor.type != kI2sType || tensor.bytes == 0) continue;
    float scale = 0;
    tensor.file->read(tensor.offset + tensor.bytes - kI2sTrailerBytes,
                      std::as_writable_bytes(std::span(&scale, 1)));
    set_matrix_scale(tensor, scale);
  }
}

std::vector<std::string> repair_bitnet_keys(Metadata& keys) {
  const std::optional<std::string> family = keys.text("general.architecture");
  if (family != "bitnet-b1.58" && family != "bitnet-25") return {};
  // Each repair holds only for Llama 3's vocabulary.
  const std::vector<std::string>* tokens = keys.texts("tokenizer.ggml.tokens");
  if (tokens == nullptr) return {};
  const auto end_of_turn = std::find(tokens->begin(), tokens->end(), "<|eot_id|>");
  if (end_of_turn == tokens->end()) return {};
  const auto id = static_cast<uint32_t>(end_of_turn - tokens->begin());

  std::vector<std::string> repairs;
  if (keys.text("tokenizer.ggml.pre").value_or("default") == "default") {
    keys.set("tokenizer.ggml.pre", std::string("llama-bpe"));
    repairs.emplace_back("it names no pre-tokenizer, so Llama 3's is used");
  }
  if (!keys.integer("tokenizer.ggml.eot_token_id") &&
      keys.integer("tokenizer.ggml.eos_token_id") != id) {
    keys.set("tokenizer.ggml.eot_token_id", id);
    repairs.emplace_back("it lacks the stop token <|eot_id|>, which is added");
  }
  if (keys.text("tokenizer.chat_template").value_or("").find("BITNETAssistant") !=
      std::string::npos) {
    keys.set("tokenizer.chat_template", std::string(kBitnetTemplate));
    repairs.emplace_back(
        "its chat template is wrong, so the one that the model was trained on is used");
  }
  return repairs;
}

}  // namespace lathe
