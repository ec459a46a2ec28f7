#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "formats/checkpoint.h"

namespace lathe {

class PeftConfig;

// A low-rank change to a matrix, which becomes matrix + scale * up * down.
struct LowRankUpdate {
  struct Factor {
    const Tensor* tensor = nullptr;
    bool transposed = false;  // as an embedding's are stored

    size_t rows() const { return transposed ? tensor->columns() : tensor->rows(); }
    size_t columns() const { return transposed ? tensor->rows() : tensor->columns(); }
  };

  Factor up;    // {outputs, rank}
  Factor down;  // {rank, inputs}
  float scale = 1;
  // Loading sets this where it adds the update to the matrix, after which it cannot be scaled.
  mutable std::atomic<bool> is_merged = false;

  size_t rank() const { return down.rows(); }
};

// A LoRA adapter on disk: a PEFT folder, or a GGUF as llama.cpp writes it. Opening reads no
// weights, and refuses the variants of LoRA that have another arithmetic.
class Adapter {
 public:
  // What the adapter does to one of the base's tensors: either of these, or both.
  struct Change {
    const Tensor* replacement = nullptr;
    bool replaces_twin = false;  // it stands for a weight that the base ties to this one, too
    LowRankUpdate update;

    bool has_update() const { return update.up.tensor != nullptr; }
    const Tensor& any_tensor() const { return has_update() ? *update.up.tensor : *replacement; }
  };

  // One of a folder's files opens the folder.
  Adapter(const std::filesystem::path& path, const KeyOverrides& overrides);
  Adapter(const Adapter&) = delete;
  Adapter& operator=(const Adapter&) = delete;

  Container container() const { return container_; }
  const std::filesystem::path& path() const { return path_; }
  // All that decides what it does.
  const std::vector<std::filesystem::path>& files() const { return files_; }
  // A GGUF's `general.architecture`, or the class that a folder's base had, if it says.
  const std::string& base_architecture() const { return base_architecture_; }
  // Null for a GGUF, which does not say which modules it was trained on.
  const PeftConfig* config() const { return config_.get(); }
  // Whether the user or the file says that layers were left out on purpose.
  bool is_partial() const { return is_partial_; }

  // By the name that the base's tensor has in the adapter's kind of container.
  const std::map<std::string, Change>& changes() const { return changes_; }

 private:
  void open_gguf(const std::shared_ptr<const MappedFile>& file, const KeyOverrides& overrides);
  void require_known_scales(const Metadata& keys) const;
  void open_folder(const std::filesystem::path& folder);
  void sort_tensors();
  void check_updates() const;

  Container container_ = Container::kGguf;
  std::filesystem::path path_;
  std::vector<std::filesystem::path> files_;
  std::string base_architecture_;
  std::shared_ptr<const PeftConfig> config_;
  bool is_partial_ = false;
  std::vector<Tensor> tensors_;
  std::map<std::string, Change> changes_;
};

// The model with that adapter, or as it is for an empty path.
Checkpoint with_adapter(Checkpoint base, const std::filesystem::path& adapter);

}  // namespace lathe
