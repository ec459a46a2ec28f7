#include "models/registry.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/log.h"
#include "models/declare/adapter_fit.h"
#include "models/declare/declaration.h"
#include "models/declare/missing_tensor.h"
#include "models/families.h"
#include "models/head_pairing.h"

namespace lathe {
namespace {

const Family& find_family(std::string_view name, std::string_view source) {
  if (name == "clip") {
    fail("{} is a projector, not a whole model; give its text model as MODEL, and this as --mmproj",
         source);
  }
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (name == family.model_type || name == family.gguf_architecture) return family;
    known.push_back(family.model_type);
  }
  fail("{}: unknown architecture \"{:.60}\"; lathe runs {}", source, name, fmt::join(known, ", "));
}

const Family& family_of(const Checkpoint& checkpoint) {
  if (is_embedding_gemma(checkpoint)) return kEmbeddingGemma;
  const Family& named = find_family(checkpoint.architecture(), checkpoint.path().string());
  return is_silu_bitnet(checkpoint) ? kSiluBitnet : named;
}

}  // namespace

void check_settings(const Checkpoint& without_tensors) {
  if (is_assistant(without_tensors)) return;
  try {
    family_of(without_tensors).describe(without_tensors);
  } catch (const MissingTensor&) {
    return;
  }
}

std::string_view gguf_architecture(const Checkpoint& checkpoint) {
  return family_of(checkpoint).gguf_architecture;
}

std::shared_ptr<const PredictionHead> describe_head(const Checkpoint& file,
                                                    const Architecture& model) {
  const std::string_view family = gguf_architecture(model.manifest().checkpoint());
  require_head_for(file, model, "family", is_assistant(file) ? "gemma4" : gguf_architecture(file),
                   family);
  if (is_assistant(file)) return describe_assistant(file, model);
  std::unique_ptr<Architecture> alone;
  try {
    alone = family_of(file).describe(file);
  } catch (const MissingTensor&) {
    fail("{}: lathe does not run the prediction heads of {} models; leave out --model-draft",
         file.path().string(), family);
  }
  for (const auto& [what, size] : {std::pair{"width", &Dimensions::width},
                                   {"number of layers", &Dimensions::layers},
                                   {"vocabulary", &Dimensions::vocabulary}}) {
    require_head_for(file, model, what, alone->dimensions().*size, model.dimensions().*size);
  }
  if (alone->prediction_head()) return alone->prediction_head();
  if (!alone->head_problem().empty()) fail("{}", alone->head_problem());
  fail("{} has no prediction head after its last layer; fetch it again", file.path().string());
}

std::unique_ptr<Architecture> describe(const Checkpoint& checkpoint,
                                       std::optional<BlockType> head_type) {
  if (holds_only_a_head(checkpoint)) {
    fail(
        "{} is a prediction head, not a whole model; give its model as MODEL, and this as "
        "--model-draft",
        checkpoint.path().string());
  }
  const Family& family = family_of(checkpoint);
  for (const std::string& repair : checkpoint.repairs()) {
    log::info("{}: {}", checkpoint.path().filename().string(), repair);
  }
  if (checkpoint.metadata().text("general.type") == "adapter") {
    fail("{} is a LoRA adapter, not a whole model; give its base as the model, and this as --lora",
         checkpoint.path().string());
  }
  check_adapter_family(checkpoint);
  std::unique_ptr<Architecture> architecture = family.describe(checkpoint);
  architecture->manifest().refuse_undeclared();
  check_adapter_coverage(checkpoint, *architecture);
  if (head_type) architecture->recode_head(*head_type);
  return architecture;
}

}  // namespace lathe
