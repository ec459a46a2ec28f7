#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "formats/tensor.h"
#include "hub/names.h"

// Which of a repository's files make a model. The hub's listing and the cache are judged alike.
namespace lathe::hub {

using FileNames = std::set<std::string, std::less<>>;

constexpr std::string_view kConfigFile = "config.json";
constexpr std::string_view kWeightsFile = "model.safetensors";
constexpr std::string_view kIndexFile = "model.safetensors.index.json";

struct GgufModel {
  std::string stem;                // the path without the part number and extension
  std::string quant;               // as the name states it, in capitals; may be empty
  std::string tag;                 // what follows the colon to pick this model and no other
  std::vector<std::string> parts;  // those that are there, in order
  size_t part_count = 1;
  bool is_draft = false;  // holds layers that guess for another model, so only its name picks it

  bool is_whole() const { return parts.size() == part_count; }
};

// Leaves out projectors and importance matrices.
std::vector<GgufModel> gguf_models(const FileNames& files);
std::vector<GgufModel> gguf_projectors(const FileNames& files);
// The projector of the most preferred type; nothing if there is none, or several of that type.
std::optional<GgufModel> usual_projector(const FileNames& files);
// The prediction head that goes with a model: of those that are named for it, or else of all, the
// one of the most preferred type. Nothing if that leaves several.
std::optional<GgufModel> usual_head(const FileNames& files, const GgufModel& model);
// The models that `quant` names or, if it is empty, those of the most preferred type.
std::vector<GgufModel> matching(std::span<const GgufModel> models, std::string_view quant);
// Throws, listing what there is, unless exactly one model matches.
GgufModel choose_gguf(std::span<const GgufModel> models, const ModelName& name);

bool has_folder_model(const FileNames& files);
// The settings, tokenizer, chat template, pooling and image settings of a folder.
std::vector<std::string> side_files(const FileNames& files);
// Those that hold a wanted tensor.
std::vector<std::string> shards_of(const Json& index, std::string_view source,
                                   const TensorFilter& wanted = {});
// The README, licence or notice.
bool is_document(std::string_view file);

}  // namespace lathe::hub
