#include "models/declare/adapter_fit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "base/ascii.h"
#include "base/error.h"
#include "formats/adapter.h"
#include "formats/peft_config.h"
#include "models/declare/declaration.h"
#include "models/families.h"
#include "models/registry.h"

namespace lathe {
namespace {

[[noreturn]] void refuse_other_base(const Checkpoint& checkpoint, const std::string& evidence) {
  fail(
      "{} is an adapter for another base than {}: {}; run it with the model that it was trained on",
      checkpoint.adapter()->path().string(), checkpoint.path().string(), evidence);
}

const Adapter::Change* find_change(const Checkpoint& checkpoint, const Name& name) {
  const Adapter* adapter = checkpoint.adapter();
  if (adapter == nullptr) return nullptr;
  const auto found = adapter->changes().find(name.in(adapter->container()));
  return found == adapter->changes().end() ? nullptr : &found->second;
}

// "qwen2" for "Qwen2ForCausalLM", and nothing for the class of a family that lathe lacks.
std::string_view family_of_class(std::string_view class_name) {
  std::string name = ascii::lower_case(class_name);
  std::erase(name, '_');
  for (const Family& family : kFamilies) {
    std::string prefix =
        fmt::format("{}for", family.model_type.substr(0, family.model_type.rfind("_text")));
    std::erase(prefix, '_');
    if (name.starts_with(prefix)) return family.gguf_architecture;
  }
  return {};
}

// One more than the last layer that the adapter changes.
size_t adapted_layers(const Adapter& adapter, size_t layers) {
  for (; layers > 0; --layers) {
    const std::string prefix = block_name(layers - 1).in(adapter.container());
    const auto next = adapter.changes().lower_bound(prefix);
    if (next != adapter.changes().end() && next->first.starts_with(prefix)) break;
  }
  return layers;
}

// Whether later layers lack the matrices that it changes in earlier ones, or its config spares
// them.
bool is_meant_to_end_at(size_t end, const Adapter& adapter, const Manifest& manifest) {
  std::unordered_set<std::string> adapted_roles;
  for (const Manifest::Entry& entry : manifest.entries()) {
    const std::optional<size_t> layer = entry.name.layer();
    const std::string& name = entry.name.in(adapter.container());
    const std::string block = block_name(layer.value_or(0)).in(adapter.container());
    if (!layer || !name.starts_with(block)) continue;
    const std::string role = name.substr(block.size());
    if (adapter.changes().contains(name)) adapted_roles.insert(role);
    if (*layer < end || !adapted_roles.contains(role)) continue;
    const PeftConfig* config = adapter.config();
    if (config == nullptr || config->targets(name.substr(0, name.rfind('.')), *layer)) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool is_adapted(const Checkpoint& checkpoint, const Name& name) {
  return find_change(checkpoint, name) != nullptr;
}

const Tensor* tied_replacement(const Checkpoint& checkpoint, const Name& name, const Name& twin) {
  for (const Adapter::Change* change :
       {find_change(checkpoint, name), find_change(checkpoint, twin)}) {
    if (change != nullptr && change->replaces_twin) return change->replacement;
  }
  return nullptr;
}

Weight adapt(const Checkpoint& checkpoint, const Name& name, const std::vector<size_t>& shape,
             const Arrangement& arrangement, Weight weight) {
  const Adapter::Change* change = find_change(checkpoint, name);
  if (change == nullptr) return weight;
  const Container container = checkpoint.adapter()->container();
  const Stored& stored = arrangement.in(container);
  const std::vector<size_t> expected = stored.tensor_shape(shape);
  const auto require_shape = [&](const std::vector<size_t>& found) {
    if (is_same_shape(found, expected)) return;
    refuse_other_base(checkpoint, fmt::format("its {} has the shape [{}], and the model's [{}]",
                                              name.in(container), fmt::join(found, ", "),
                                              fmt::join(expected, ", ")));
  };
  if (change->replacement != nullptr) {
    require_shape(change->replacement->shape);
    weight = stored.view(*change->replacement, shape);
  }
  if (change->has_update()) {
    require_shape({change->update.up.rows(), change->update.down.columns()});
    weight.update = &change->update;
    weight.update_rows = stored.rows;
    weight.update_columns = stored.columns;
  }
  return weight;
}

void check_adapter_family(const Checkpoint& checkpoint) {
  const Adapter* adapter = checkpoint.adapter();
  if (adapter == nullptr) return;
  const std::string& stated = adapter->base_architecture();
  const std::string_view family =
      adapter->container() == Container::kGguf ? std::string_view(stated) : family_of_class(stated);
  if (family.empty() || family == gguf_architecture(checkpoint)) return;
  refuse_other_base(checkpoint, fmt::format("its architecture is {:.60}, and the model's {}",
                                            family, gguf_architecture(checkpoint)));
}

void check_adapter_coverage(const Checkpoint& checkpoint, const Architecture& architecture) {
  const Adapter* adapter = checkpoint.adapter();
  if (adapter == nullptr) return;
  const size_t layers = architecture.dimensions().layers;
  std::unordered_set<std::string_view> declared;
  for (const Manifest::Entry& entry : architecture.manifest().entries()) {
    declared.insert(entry.name.in(adapter->container()));
  }
  for (const auto& [name, change] : adapter->changes()) {
    // What the model does not run may be adapted too, such as a vision encoder.
    if (declared.contains(name) || architecture.manifest().is_spare(name, adapter->container()))
      continue;
    refuse_other_base(checkpoint,
                      fmt::format("its tensor {} has no place in a {} model of {} layers",
                                  change.any_tensor().name, checkpoint.architecture(), layers));
  }
  const size_t adapted = adapted_layers(*adapter, layers);
  if (adapted == 0 || adapted == layers || adapter->is_partial() ||
      is_meant_to_end_at(adapted, *adapter, architecture.manifest())) {
    return;
  }
  fail(
      "{} is truncated, or an adapter for another base than {}: it has {} layers, and the model "
      "{}; if that is intended, add --override-kv adapter.lora.partial=bool:true",
      adapter->path().string(), checkpoint.path().string(), adapted, layers);
}

}  // namespace lathe
