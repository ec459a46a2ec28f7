#include "formats/model_folder.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/error.h"
#include "formats/checkpoint.h"

namespace lathe {
namespace {

std::vector<std::filesystem::path> files_ending(const std::filesystem::path& folder,
                                                std::string_view extension) {
  std::error_code error;
  const std::filesystem::directory_iterator entries(folder, error);
  if (error) fail("cannot read {}: {}", folder.string(), error.message());
  std::vector<std::filesystem::path> files;
  for (const auto& entry : entries) {
    const bool hidden = entry.path().filename().string().starts_with('.');
    if (!hidden && has_extension(entry.path(), extension)) files.push_back(entry.path());
  }
  std::sort(files.begin(), files.end());
  return files;
}

// Explains a folder that has weights, but none as safetensors.
void refuse_other_weights(const std::filesystem::path& folder) {
  if (!files_ending(folder, ".safetensors").empty()) return;
  if (const auto ggufs = files_ending(folder, ".gguf"); !ggufs.empty()) {
    fail("{} holds GGUF files and no safetensors; give the file itself, such as {}",
         folder.string(), ggufs.front().string());
  }
  for (const char* extension : {".bin", ".pth", ".pt"}) {
    for (const std::filesystem::path& file : files_ending(folder, extension)) {
      if (file.filename() == "training_args.bin") continue;
      fail(
          "{} is a PyTorch pickle, which lathe does not read; use the model's safetensors or a "
          "GGUF, or save it again with transformers' save_pretrained",
          file.string());
    }
  }
}

std::vector<Shard> shards_in_index(const std::filesystem::path& index_path,
                                   const TensorFilter& wanted) {
  const Json index = read_json_file(index_path);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object() || map->empty()) {
    fail("{} has no 'weight_map'; download it again", index_path.string());
  }
  std::map<std::string, std::vector<std::string>> tensors_by_file;
  for (const auto& [tensor, file] : map->get_ref<const Json::object_t&>()) {
    const std::string name = file.is_string() ? file.get<std::string>() : "";
    if (name.empty() || name.find_first_of({'/', '\0'}) != std::string::npos) {
      fail("{}: the place of tensor '{}' is not the name of a file in the same folder",
           index_path.string(), tensor);
    }
    if (!wanted || wanted(tensor)) tensors_by_file[name].push_back(tensor);
  }
  std::vector<Shard> shards;
  for (auto& [name, tensors] : tensors_by_file) {
    shards.push_back({index_path.parent_path() / name, std::move(tensors)});
    if (!is_present(shards.back().path)) {
      fail("{} is missing: it is one of {} shards; download all of them into one folder",
           shards.back().path.string(), tensors_by_file.size());
    }
  }
  return shards;
}

}  // namespace

bool has_extension(const std::filesystem::path& path, std::string_view extension) {
  return ascii::lower_case(path.extension().string()) == extension;
}

bool is_present(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::symlink_status(path, error).type() !=
         std::filesystem::file_type::not_found;
}

std::filesystem::path side_path(const std::filesystem::path& folder, std::string_view name) {
  const std::filesystem::path plain = folder / kPlainTokenizerFolder / name;
  return is_present(plain) && !is_present(folder / "tokenizer.json") ? plain : folder / name;
}

Json read_folder_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  if (!is_present(path)) {
    refuse_other_weights(folder);
    if (is_present(folder / "adapter_config.json")) {
      fail(
          "{} is a LoRA adapter, not a whole model; give its base as the model, and this as --lora",
          folder.string());
    }
    if (is_present(folder / "snapshots")) {
      fail(
          "{} is a repository in the Hugging Face cache; give the model's name, or a folder "
          "under its snapshots/",
          folder.string());
    }
    fail("{} is missing; a model folder holds config.json, safetensors and a tokenizer",
         path.string());
  }
  Json config = read_json_file(path);
  if (!config.is_object()) fail("{} is not a JSON object", path.string());
  return config;
}

void refuse_quantized_folder(const std::filesystem::path& folder, const Json& config) {
  refuse_foreign_quantization(config, (folder / "config.json").string());
  if (const auto side = folder / "hf_quant_config.json"; is_present(side)) {
    refuse_foreign_quantization(read_json_file(side), side.string());
  }
}

std::vector<Shard> find_shards(const std::filesystem::path& folder, const TensorFilter& wanted) {
  // In transformers' order of preference.
  const std::filesystem::path single = folder / "model.safetensors";
  if (is_present(single)) return {{single, {}}};
  const std::filesystem::path index = folder / "model.safetensors.index.json";
  if (is_present(index)) return shards_in_index(index, wanted);

  refuse_other_weights(folder);
  const std::vector<std::filesystem::path> files = files_ending(folder, ".safetensors");
  if (files.empty()) fail("{} is missing; download the model's weights", single.string());
  if (files.size() > 1 || files.front().stem().string().find("-of-0") != std::string::npos) {
    fail("{} is missing; download it with the shards that it lists", index.string());
  }
  return {{files.front(), {}}};
}

}  // namespace lathe
