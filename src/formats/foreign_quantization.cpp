#include <string>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json_members.h"
#include "base/strings.h"
#include "formats/bitnet_files.h"
#include "formats/checkpoint.h"
#include "formats/packed_folders.h"

namespace lathe {
namespace {

std::string lowered_setting(const Json& settings, const char* key) {
  return ascii::lower_case(text_in(settings, key).substr(0, 64));
}

// The number format that ModelOpt and compressed-tensors hold; empty if it is an integer.
std::string_view wrapped_float_format(const Json& settings) {
  const std::string format =
      lowered_setting(settings, "quant_algo") + lowered_setting(settings, "format");
  if (contains(format, "nvfp4")) return "NVFP4";
  if (contains(format, "mxfp4")) return "MXFP4";
  if (contains(format, "fp8") || contains(format, "float")) return "FP8";
  return {};
}

std::string quantization_name(const Json& settings) {
  std::string method = lowered_setting(settings, "quant_method");
  if (method.empty() && settings.contains("quant_algo")) method = "modelopt";
  if (method.starts_with("modelopt") || method == "compressed-tensors") {
    const std::string_view format = wrapped_float_format(settings);
    return format.empty() ? method : fmt::format("{} ({})", format, method);
  }
  if (method == "gptq") return "GPTQ";
  if (method == "awq") return "AWQ";
  if (method == "fp8" || method == "fbgemm_fp8") return "FP8";
  if (method == "mxfp4") return "MXFP4";
  if (!method.empty()) return method;
  if (settings.contains("load_in_4bit") || settings.contains("load_in_8bit")) return "bitsandbytes";
  if (settings.contains("desc_act")) return "GPTQ";
  if (settings.contains("bits") && settings.contains("group_size")) return "MLX";
  return "an unnamed method";
}

}  // namespace

void refuse_foreign_quantization(const Json& config, std::string_view source) {
  for (const char* key : {"quantization_config", "compression_config", "quantization"}) {
    const Json& settings = member_of(config, key);
    if (!settings.is_object() || settings.empty()) continue;
    if (std::string_view(key) == "quantization_config" &&
        (has_bitnet_quantization(config) || has_mxfp4_experts(config)))
      continue;
    fail(
        "{}: the weights are quantised with {}, which lathe does not read; use the float base "
        "model (F32, F16 or BF16) or a GGUF of it",
        source, quantization_name(settings));
  }
  if (config.contains("text_config")) refuse_foreign_quantization(config["text_config"], source);
}

}  // namespace lathe
