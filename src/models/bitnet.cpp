// BitNet b1.58 is a Llama with ternary matrices, a norm before the last matrix of each half of a
// block, and relu² for SiLU. The reproductions that came before it kept SiLU.
#include "models/decoder.h"
#include "models/families.h"

namespace lathe {

// A GGUF has no key for the activation, only its architecture.
bool is_silu_bitnet(const Checkpoint& checkpoint) {
  if (is_early_bitnet_folder(checkpoint)) return true;
  if (checkpoint.architecture() != "bitnet") return false;
  const Settings settings(checkpoint);
  const std::string activation = settings.text({"", "hidden_act"}).value_or("relu2");
  return settings.from_gguf() || activation == "silu" || activation == "swish";
}

std::unique_ptr<Architecture> describe_bitnet(const Checkpoint& checkpoint) {
  const Settings settings(checkpoint);
  if (!settings.from_gguf() && !is_early_bitnet_folder(checkpoint)) {
    // Their defaults in transformers are not Llama's.
    settings.required_positive({"", "rms_norm_eps"});
    if (!settings.mentions({"", "rope_parameters.rope_theta"})) {
      settings.required_positive({"", "rope_theta"});
    }
  }
  return describe_decoder(
      checkpoint,
      {.activation = is_silu_bitnet(checkpoint) ? Activation::kSilu : Activation::kRelu2});
}

}  // namespace lathe
