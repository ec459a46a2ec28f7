#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "models/architecture.h"

namespace lathe {

// Throws if the architecture or the settings are ones that lathe does not run.
void check_settings(const Checkpoint& without_tensors);

// What `general.architecture` is in a GGUF of that checkpoint.
std::string_view gguf_architecture(const Checkpoint& checkpoint);

// Throws if the checkpoint's settings and tensors do not make a model of its family. `head_type`
// is what the head is to be quantised to on loading.
std::unique_ptr<Architecture> describe(const Checkpoint& checkpoint,
                                       std::optional<BlockType> head_type = {});

// Of a file that `holds_only_a_head`, which must outlive it. Throws unless it is a head for
// `model`.
std::shared_ptr<const PredictionHead> describe_head(const Checkpoint& file,
                                                    const Architecture& model);

}  // namespace lathe
