#include "formats/checkpoint.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_members.h"
#include "base/paths.h"
#include "formats/bitnet_files.h"
#include "formats/embedding_modules.h"
#include "formats/gguf.h"
#include "formats/gguf_reader.h"
#include "formats/halves.h"
#include "formats/model_folder.h"
#include "formats/nvfp4_scales.h"
#include "formats/ollama_files.h"
#include "formats/packed_folders.h"
#include "formats/rotated_files.h"
#include "formats/safetensors_reader.h"
#include "formats/ternary_tensor.h"

namespace lathe {
namespace {

bool stands_for_its_folder(const MappedFile& file) {
  if (file.text().starts_with(gguf::kMagic)) return false;
  const std::filesystem::path name = file.path().filename();
  return has_extension(name, ".safetensors") || name == "config.json" ||
         name == "model.safetensors.index.json";
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& path, KeyOverrides overrides)
    : overrides_(std::move(overrides)) {
  open(path, Half::kText);
}

Checkpoint Checkpoint::of_keys(Metadata keys, KeyOverrides overrides) {
  Checkpoint checkpoint;
  checkpoint.overrides_ = std::move(overrides);
  checkpoint.adopt_keys(std::move(keys));
  return checkpoint;
}

Checkpoint Checkpoint::of_config(const std::filesystem::path& folder, const Json& config,
                                 KeyOverrides overrides) {
  Checkpoint checkpoint;
  checkpoint.overrides_ = std::move(overrides);
  checkpoint.adopt_config(folder, config, Half::kText);
  return checkpoint;
}

Checkpoint Checkpoint::vision_half(const std::filesystem::path& path) {
  Checkpoint checkpoint;
  checkpoint.open(path, Half::kVision);
  return checkpoint;
}

void Checkpoint::open(const std::filesystem::path& path, Half half) {
  if (is_folder(path)) return open_folder(path, half);
  const auto file = std::make_shared<const MappedFile>(path);
  if (stands_for_its_folder(*file)) {
    open_folder(path.has_parent_path() ? path.parent_path() : ".", half);
  } else {
    open_gguf(file);
  }
}

void Checkpoint::adopt_keys(Metadata keys) {
  container_ = Container::kGguf;
  path_ = keys.source();
  metadata_ = std::move(keys);
  repairs_ = repair_ollama_keys(metadata_);
  overrides_.for_model().apply(metadata_);
  for (const std::string& repair : repair_bitnet_keys(metadata_)) repairs_.push_back(repair);
  check_rotation_keys(metadata_);
  config_ = std::make_shared<const Json>(Json::object());
  architecture_ = metadata_.text("general.architecture").value_or("");
  if (architecture_.empty())
    fail("{} is not a model: it has no general.architecture", path_.string());
}

void Checkpoint::open_gguf(const std::shared_ptr<const MappedFile>& file) {
  std::vector<GgufFile> parts = read_gguf_parts(file);
  adopt_keys(std::move(parts.front().metadata));
  for (GgufFile& part : parts) {
    const auto is_for_images = [&](const Tensor& tensor) {
      return is_ollamas_vision_tensor(architecture_, tensor.name);
    };
    if (std::erase_if(part.tensors, is_for_images) > 0) {
      repairs_.emplace_back("its vision encoder is left out, so it takes no images");
    }
    add_file(std::move(part.file), std::move(part.tensors));
  }
  attach_nvfp4_scales(tensors_);
  attach_rotations(metadata_, tensors_);
  index_tensors();
}

void Checkpoint::adopt_config(const std::filesystem::path& folder, const Json& whole, Half half) {
  container_ = Container::kFolder;
  path_ = folder;
  metadata_ = Metadata(folder.string());
  has_vision_half_ = has_two_halves(whole);
  Json config = half == Half::kText ? text_half_config(whole) : whole;
  overrides_.for_model().apply(config, folder.string());
  config_ = std::make_shared<const Json>(std::move(config));
  architecture_ = text_in(*config_, "model_type");
  if (architecture_.empty()) fail("{} has no 'model_type'", (folder / "config.json").string());
}

void Checkpoint::open_folder(const std::filesystem::path& folder, Half half) {
  const Json whole = read_folder_config(folder);
  if (half == Half::kText) refuse_quantized_folder(folder, whole);
  adopt_config(folder, whole, half);
  const TensorFilter wanted = [&](std::string_view name) {
    return half == Half::kVision ? is_vision_tensor(name)
                                 : !has_vision_half_ || !is_vision_tensor(name);
  };
  const std::vector<Shard> shards = find_shards(folder, wanted);

  std::optional<BlockType> type_of_bytes;
  if (has_bitnet_quantization(*config_)) type_of_bytes = kPackedType;
  if (has_mxfp4_experts(*config_)) type_of_bytes = kUnjoinedBytes;
  if (half == Half::kText && may_have_scaled_experts(*config_)) type_of_bytes = kUnjoinedFloat8;
  for (const Shard& shard : shards) {
    const auto file = std::make_shared<const MappedFile>(shard.path);
    std::vector<Tensor> tensors =
        read_safetensors(file, shard.listed_tensors, type_of_bytes, wanted);
    // A text model that was saved on its own may keep the names that it had as a half.
    if (half == Half::kText) {
      for (Tensor& tensor : tensors) tensor.name = text_half_name(tensor.name);
    }
    add_file(file, std::move(tensors));
  }
  if (half == Half::kText && find("embed_tokens.weight") != nullptr) adopt_bare_model();
  if (half == Half::kText) add_dense_modules();
  if (type_of_bytes == kPackedType)
    attach_weight_scales(*config_, (folder / "config.json").string(), tensors_);
  if (type_of_bytes == kUnjoinedBytes) join_mxfp4_pairs(tensors_);
  if (type_of_bytes == kUnjoinedFloat8) join_scaled_experts(tensors_);
  index_tensors();
}

void Checkpoint::index_tensors() {
  index_.clear();
  for (size_t i = 0; i < tensors_.size(); ++i) index_[tensors_[i].name] = i;
}

// Embedding models are saved without the class that adds "model." to the names.
void Checkpoint::adopt_bare_model() {
  for (Tensor& tensor : tensors_) {
    if (!tensor.name.starts_with("lm_head.")) tensor.name.insert(0, "model.");
  }
}

void Checkpoint::add_dense_modules() {
  for (const EmbeddingModules::Dense& module : read_embedding_modules(*this).dense) {
    for (const Shard& shard : find_shards(path_ / module.folder)) {
      const auto file = std::make_shared<const MappedFile>(shard.path);
      std::vector<Tensor> tensors = read_safetensors(file, shard.listed_tensors, {}, {});
      for (Tensor& tensor : tensors) tensor.name.insert(0, module.folder + "/");
      add_file(file, std::move(tensors));
    }
  }
}

void Checkpoint::add_file(std::shared_ptr<const MappedFile> file, std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors) {
    const auto [place, added] = index_.try_emplace(tensor.name, tensors_.size());
    if (!added) {
      fail("{}: tensor '{}' appears twice, first in {}; download the model again",
           file->path().string(), tensor.name, tensors_[place->second].file->path().string());
    }
    tensors_.push_back(std::move(tensor));
  }
  files_.push_back(std::move(file));
}

Json Checkpoint::side_file(std::string_view name) const {
  if (container_ != Container::kFolder) return nullptr;
  const std::filesystem::path file = side_path(path_, name);
  return is_present(file) ? read_json_file(file) : Json();
}

const Tensor* Checkpoint::find(std::string_view name) const {
  const auto place = index_.find(std::string(name));
  return place == index_.end() ? nullptr : &tensors_[place->second];
}

}  // namespace lathe
