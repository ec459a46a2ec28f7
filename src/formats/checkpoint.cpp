#include "formats/checkpoint.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/bitnet_files.h"
#include "formats/gguf.h"
#include "formats/gguf_reader.h"
#include "formats/halves.h"
#include "formats/model_folder.h"
#include "formats/safetensors_reader.h"

namespace lathe {
namespace {

bool stands_for_its_folder(const MappedFile& file) {
  if (file.text().starts_with(gguf::kMagic)) return false;
  const std::filesystem::path name = file.path().filename();
  return has_extension(name, ".safetensors") || name == "config.json" ||
         name == "model.safetensors.index.json";
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& path) : Checkpoint(path, Half::kText) {}

Checkpoint Checkpoint::vision_half(const std::filesystem::path& path) {
  return {path, Half::kVision};
}

Checkpoint::Checkpoint(const std::filesystem::path& path, Half half) {
  std::error_code ignored;  // opening the path as a file reports it
  if (std::filesystem::is_directory(path, ignored)) {
    open_folder(path, half);
    return;
  }
  const auto file = std::make_shared<const MappedFile>(path);
  if (stands_for_its_folder(*file)) {
    open_folder(path.has_parent_path() ? path.parent_path() : ".", half);
  } else {
    open_gguf(file);
  }
}

void Checkpoint::open_gguf(const std::shared_ptr<const MappedFile>& file) {
  std::vector<GgufFile> parts = read_gguf_parts(file);
  container_ = Container::kGguf;
  path_ = parts.front().file->path();
  metadata_ = std::move(parts.front().metadata);
  config_ = std::make_shared<const Json>(Json::object());
  architecture_ = metadata_.text("general.architecture").value_or("");
  if (architecture_.empty())
    fail("{} is not a model: it has no general.architecture", path_.string());
  repairs_ = repair_bitnet_keys(metadata_);
  for (GgufFile& part : parts) add_file(std::move(part.file), std::move(part.tensors));
}

void Checkpoint::open_folder(const std::filesystem::path& folder, Half half) {
  container_ = Container::kFolder;
  path_ = folder;
  metadata_ = Metadata(folder.string());
  const Json whole = read_folder_config(folder);
  if (half == Half::kText) refuse_quantized_folder(folder, whole);
  has_vision_half_ = has_two_halves(whole);
  config_ = std::make_shared<const Json>(half == Half::kText ? text_half_config(whole) : whole);
  const bool renames = half == Half::kText && has_vision_half_;
  const TensorFilter wanted = [&](std::string_view name) {
    return half == Half::kVision ? is_vision_tensor(name) : !renames || !is_vision_tensor(name);
  };
  const std::vector<Shard> shards = find_shards(folder, wanted);

  const auto type = config_->find("model_type");
  if (type != config_->end() && type->is_string()) architecture_ = type->get<std::string>();
  if (architecture_.empty()) fail("{} has no 'model_type'", (folder / "config.json").string());

  const bool packs_trits = has_bitnet_quantization(*config_);
  for (const Shard& shard : shards) {
    const auto file = std::make_shared<const MappedFile>(shard.path);
    std::vector<Tensor> tensors = read_safetensors(file, shard.listed_tensors, packs_trits, wanted);
    if (renames) {
      for (Tensor& tensor : tensors) tensor.name = text_half_name(tensor.name);
    }
    add_file(file, std::move(tensors));
  }
  if (!packs_trits) return;
  attach_weight_scales(*config_, (folder / "config.json").string(), tensors_);
  index_.clear();
  for (size_t i = 0; i < tensors_.size(); ++i) index_[tensors_[i].name] = i;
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
  if (container_ != Container::kFolder || !is_present(path_ / name)) return nullptr;
  return read_json_file(path_ / name);
}

const Tensor* Checkpoint::find(std::string_view name) const {
  const auto place = index_.find(std::string(name));
  return place == index_.end() ? nullptr : &tensors_[place->second];
}

}  // namespace lathe
