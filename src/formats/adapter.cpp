#include "formats/adapter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/paths.h"
#include "formats/gguf.h"
#include "formats/gguf_reader.h"
#include "formats/halves.h"
#include "formats/model_folder.h"
#include "formats/peft_config.h"
#include "formats/safetensors_reader.h"

namespace lathe {
namespace {

constexpr std::string_view kAdapterConfig = "adapter_config.json";
constexpr std::string_view kAdapterWeights = "adapter_model.safetensors";
constexpr std::string_view kAlphaKey = "adapter.lora.alpha";
constexpr std::string_view kPartialKey = "adapter.lora.partial";
constexpr std::string_view kPeftPrefix = "base_model.model.";

enum class AdapterRole { kUp, kDown, kReplacement };

// How the name of an adapter's tensor ends, and how that of the base's tensor does.
struct AdapterNaming {
  std::string_view ending;
  std::string_view base_ending;
  AdapterRole role;
  bool transposed = false;
};

// An embedding's rows are looked up rather than multiplied, so its factors trade places.
constexpr std::array kAdapterNamings{
    AdapterNaming{".lora_A.weight", ".weight", AdapterRole::kDown},
    AdapterNaming{".lora_B.weight", ".weight", AdapterRole::kUp},
    AdapterNaming{".lora_embedding_A", ".weight", AdapterRole::kUp, true},
    AdapterNaming{".lora_embedding_B", ".weight", AdapterRole::kDown, true},
    AdapterNaming{".base_layer.weight", ".weight", AdapterRole::kReplacement},
    AdapterNaming{".base_layer.bias", ".bias", AdapterRole::kReplacement},
    AdapterNaming{"token_embd.weight.lora_a", "token_embd.weight", AdapterRole::kUp},
    AdapterNaming{"token_embd.weight.lora_b", "token_embd.weight", AdapterRole::kDown, true},
    AdapterNaming{".lora_a", "", AdapterRole::kDown},
    AdapterNaming{".lora_b", "", AdapterRole::kUp},
    AdapterNaming{"", "", AdapterRole::kReplacement},
};

[[noreturn]] void refuse_as_adapter(std::string_view path) {
  fail("{} is not an adapter; give --lora a PEFT folder or a GGUF adapter", path);
}

void require_lora_gguf(const Metadata& keys) {
  if (keys.text("general.type") != "adapter") refuse_as_adapter(keys.source());
  if (const std::string type = keys.text("adapter.type").value_or(""); type != "lora") {
    fail("{}: adapter.type is \"{:.40}\", but lathe applies only lora", keys.source(), type);
  }
  if (keys.find("adapter.alora.invocation_tokens") != nullptr) {
    fail("{} is an activated LoRA (aLoRA), which lathe does not run; use a plain LoRA",
         keys.source());
  }
}

}  // namespace

Adapter::Adapter(const std::filesystem::path& path, const KeyOverrides& overrides) {
  Metadata given(path.string());
  overrides.apply(given);
  is_partial_ = given.flag(kPartialKey).value_or(false);
  if (is_folder(path)) {
    open_folder(path);
  } else if (const auto file = std::make_shared<const MappedFile>(path);
             file->text().starts_with(gguf::kMagic)) {
    open_gguf(file, overrides);
  } else if (path.stem() == "adapter_model" || path.filename() == kAdapterConfig) {
    open_folder(path.has_parent_path() ? path.parent_path() : ".");
  } else {
    refuse_as_adapter(path.string());
  }
  for (const auto& [key, value] : given.entries()) {
    if (key == kPartialKey || (key == kAlphaKey && container_ == Container::kGguf)) continue;
    fail<UsageError>("--override-kv: {:.80} would have no effect on {}", key, path_.string());
  }
}

// llama.cpp's converter keeps one alpha, and drops what a config says beyond it.
void Adapter::require_known_scales(const Metadata& keys) const {
  const auto refuse = [&](std::string_view doubt) {
    fail(
        "{} {}, so its LoRA scale is not known; give --lora the PEFT folder, or state the alpha "
        "with --override-kv {}=float:X",
        path_.string(), doubt, kAlphaKey);
  };
  std::set<size_t> ranks;
  for (const auto& [name, change] : changes_) {
    if (change.has_update()) ranks.insert(change.update.rank());
  }
  const std::optional<double> alpha = keys.number(kAlphaKey);
  if (!alpha && !ranks.empty()) refuse("states no alpha");
  if (ranks.size() > 1 && alpha != 0) refuse("has several ranks and one alpha");
  const std::filesystem::path beside = path_.parent_path() / kAdapterConfig;
  if (!is_present(beside)) return;
  const PeftConfig config(beside);
  if (config.has_unusual_scales() && alpha == static_cast<float>(config.usual_alpha())) {
    refuse("lacks the use_rslora or alpha_pattern of the adapter_config.json beside it");
  }
}

void Adapter::open_gguf(const std::shared_ptr<const MappedFile>& file,
                        const KeyOverrides& overrides) {
  GgufFile gguf = read_gguf(file);
  require_lora_gguf(gguf.metadata);
  container_ = Container::kGguf;
  path_ = file->path();
  files_ = {path_};
  base_architecture_ = gguf.metadata.text("general.architecture").value_or("");
  tensors_ = std::move(gguf.tensors);
  sort_tensors();

  Metadata given;
  overrides.apply(given);
  if (given.find(kAlphaKey) == nullptr) require_known_scales(gguf.metadata);
  overrides.apply(gguf.metadata);
  is_partial_ = gguf.metadata.flag(kPartialKey).value_or(false);
  // As in llama.cpp, 0 stands for a scale of 1.
  const double alpha = gguf.metadata.number(kAlphaKey).value_or(0);
  if (!std::isfinite(alpha)) fail("{}: adapter.lora.alpha must be finite", path_.string());
  for (auto& [name, change] : changes_) {
    if (change.has_update() && alpha != 0) change.update.scale = alpha / change.update.rank();
  }
}

void Adapter::open_folder(const std::filesystem::path& folder) {
  container_ = Container::kFolder;
  path_ = folder;
  files_ = {folder / kAdapterConfig, folder / kAdapterWeights};
  if (!is_present(files_[0])) {
    fail("{} has no {}; give --lora the folder that PEFT saved, or a GGUF adapter", folder.string(),
         kAdapterConfig);
  }
  config_ = std::make_shared<const PeftConfig>(files_[0]);
  if (!is_present(files_[1])) {
    fail("{} has no {}; fetch it, or save the adapter again with safe_serialization=True",
         folder.string(), kAdapterWeights);
  }
  base_architecture_ = config_->base_class();
  tensors_ = read_safetensors(std::make_shared<const MappedFile>(files_[1]), {});
  sort_tensors();

  for (auto& [name, change] : changes_) {
    if (!change.has_update()) continue;
    change.update.scale = config_->scale(name.substr(0, name.rfind('.')), change.update.rank());
  }
}

void Adapter::sort_tensors() {
  if (tensors_.empty()) fail("{} holds no tensors; save the adapter again", path_.string());
  for (const Tensor& tensor : tensors_) {
    std::string_view name = tensor.name;
    if (name.starts_with(kPeftPrefix)) name.remove_prefix(kPeftPrefix.size());
    const AdapterNaming& naming =
        *std::find_if(kAdapterNamings.begin(), kAdapterNamings.end(),
                      [&](const AdapterNaming& known) { return name.ends_with(known.ending); });
    name.remove_suffix(naming.ending.size());
    Change& change = changes_[text_half_name(fmt::format("{}{}", name, naming.base_ending))];
    LowRankUpdate::Factor& factor =
        naming.role == AdapterRole::kUp ? change.update.up : change.update.down;
    const bool replaces = naming.role == AdapterRole::kReplacement;
    const Tensor*& slot = replaces ? change.replacement : factor.tensor;
    if (slot != nullptr) {
      fail("{}: tensors {} and {} stand for the same weights; save the adapter again",
           path_.string(), slot->name, tensor.name);
    }
    slot = &tensor;
    if (!replaces) factor.transposed = naming.transposed;
    change.replaces_twin |= naming.ending == ".base_layer.weight";
  }
  check_updates();
}

void Adapter::check_updates() const {
  for (const auto& [name, change] : changes_) {
    const LowRankUpdate& update = change.update;
    if (update.up.tensor == nullptr && update.down.tensor == nullptr) continue;
    if (update.up.tensor == nullptr || update.down.tensor == nullptr) {
      fail("{} has only one of the two factors for {}; save the adapter again", path_.string(),
           name);
    }
    const std::vector<size_t>& up = update.up.tensor->shape;
    const std::vector<size_t>& down = update.down.tensor->shape;
    if (up.size() != 2 || down.size() != 2 || update.rank() == 0 ||
        update.up.columns() != update.rank()) {
      fail(
          "{}: the factors for {} have the shapes [{}] and [{}], which cannot be multiplied; save "
          "the adapter again",
          path_.string(), name, fmt::join(up, ", "), fmt::join(down, ", "));
    }
  }
}

Checkpoint with_adapter(Checkpoint base, const std::filesystem::path& adapter) {
  const KeyOverrides overrides = base.overrides().for_adapter();
  if (!adapter.empty()) {
    base.set_adapter(std::make_shared<const Adapter>(adapter, overrides));
  } else if (!overrides.empty()) {
    fail<UsageError>("--override-kv: {} is for an adapter, and there is no --lora",
                     overrides.text());
  }
  return base;
}

}  // namespace lathe
