#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/json.h"
#include "formats/key_overrides.h"
#include "formats/metadata.h"
#include "formats/tensor.h"

namespace lathe {

class Adapter;

enum class Container { kGguf, kFolder };

// One view of a model on disk: a GGUF file with its other parts, or a Hugging Face folder.
// Opening checks the structure of every file and reads no weights.
class Checkpoint {
 public:
  // Any part of a split GGUF opens all of it. A folder's config.json or one of its safetensors
  // files opens the folder. Of a folder with two halves, this is the text model alone.
  explicit Checkpoint(const std::filesystem::path& path, KeyOverrides overrides = {});
  // A GGUF's keys or a folder's config.json with no tensors, to judge a model before its download.
  static Checkpoint of_keys(Metadata keys, KeyOverrides overrides);
  static Checkpoint of_config(const std::filesystem::path& folder, const Json& config,
                              KeyOverrides overrides);
  // A folder's vision tensors, with its whole config.json. Opens only the shards that hold them,
  // whatever type the other weights have. A GGUF opens as usual.
  static Checkpoint vision_half(const std::filesystem::path& path);

  Container container() const { return container_; }
  // The folder, or the first part.
  const std::filesystem::path& path() const { return path_; }
  // `general.architecture` of a GGUF, `model_type` of a folder.
  const std::string& architecture() const { return architecture_; }

  // A GGUF's keys; empty for a folder.
  const Metadata& metadata() const { return metadata_; }
  // What was supplied or replaced in those keys, for the log.
  const std::vector<std::string>& repairs() const { return repairs_; }
  // What the user set. `metadata` and `config` already have these values.
  const KeyOverrides& overrides() const { return overrides_; }
  // A folder's config.json; an empty object for a GGUF.
  const Json& config() const { return *config_; }
  // Whether the folder also holds a vision encoder; see `vision_half`.
  bool has_vision_half() const { return has_vision_half_; }
  // A folder's JSON file of that name; null if there is none, as always for a GGUF.
  Json side_file(std::string_view name) const;

  const std::vector<Tensor>& tensors() const { return tensors_; }
  const Tensor* find(std::string_view name) const;
  // The files that hold the tensors, in order.
  const std::vector<std::shared_ptr<const MappedFile>>& files() const { return files_; }

  // What is applied over these weights; null for nothing. See `with_adapter`.
  const Adapter* adapter() const { return adapter_.get(); }
  void set_adapter(std::shared_ptr<const Adapter> adapter) { adapter_ = std::move(adapter); }

 private:
  enum class Half { kText, kVision };

  Checkpoint() = default;
  void open(const std::filesystem::path& path, Half half);
  void adopt_keys(Metadata keys);
  void adopt_config(const std::filesystem::path& folder, const Json& whole, Half half);
  void open_gguf(const std::shared_ptr<const MappedFile>& file);
  void open_folder(const std::filesystem::path& folder, Half half);
  void index_tensors();
  void adopt_bare_model();
  void add_dense_modules();
  void add_file(std::shared_ptr<const MappedFile> file, std::vector<Tensor> tensors);

  Container container_ = Container::kGguf;
  std::filesystem::path path_;
  std::string architecture_;
  bool has_vision_half_ = false;
  KeyOverrides overrides_;
  Metadata metadata_;
  std::vector<std::string> repairs_;
  std::shared_ptr<const Json> config_;
  std::vector<std::shared_ptr<const MappedFile>> files_;
  std::vector<Tensor> tensors_;
  std::unordered_map<std::string, size_t> index_;
  std::shared_ptr<const Adapter> adapter_;
};

// Throws if a config.json describes a bitsandbytes, GPTQ, AWQ, FP8, NVFP4 or other foreign
// quantisation, naming it and the remedy. The hub calls this before any weights download.
// It also understands the contents of hf_quant_config.json.
void refuse_foreign_quantization(const Json& config, std::string_view source);

}  // namespace lathe
