#include "formats/rotated_files.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <unordered_map>

#include "base/error.h"
#include "base/strings.h"
#include "formats/rotation.h"

namespace lathe {
namespace {

// The keys, read and checked.
class StatedRotation {
 public:
  explicit StatedRotation(const Metadata& keys) : keys_(keys) {
    constexpr std::array<std::string_view, 11> kKnown{
        "version",     "block_size",   "transform",
        "axis",        "sign_mode",    "sign_widths",
        "sign_values", "weight_names", "inverse_weight_names",
        "tied_output", "gdn_v_grouped"};
    for (const Metadata::Entry& entry : keys.entries()) {
      if (!entry.first.starts_with(kRotationKeys)) continue;
      const std::string name = entry.first.substr(kRotationKeys.size());
      if (!is_among(name, kKnown)) refuse(name, "is set");
    }
    const int64_t version = required("version", &Metadata::integer);
    if (version != 1 && version != 2) refuse("version", fmt::format("is {}", version));
    choice("transform", {"normalized-sylvester-walsh-hadamard"});
    choice("axis", {"input-last-dimension"});
    const int64_t block = required("block_size", &Metadata::integer);
    block_ = static_cast<size_t>(std::max<int64_t>(block, 0));
    if (block_ < Rotation::kSmallestBlock || !std::has_single_bit(block_)) {
      refuse("block_size", fmt::format("is {}", block));
    }
    if (choice("sign_mode", {"identity", "explicit"}) == "explicit") read_signs();
    if (keys.texts(key("weight_names")) == nullptr) damaged("weight_names", "is missing");
  }

  // A table whose rows are looked up is stored just as a matrix is.
  void attach_to(std::span<Tensor> tensors) {
    std::unordered_map<std::string_view, Tensor*> by_name;
    for (Tensor& tensor : tensors) by_name[tensor.name] = &tensor;
    for (const char* list : {"weight_names", "inverse_weight_names"}) {
      const std::vector<std::string>* names = keys_.texts(key(list));
      if (names == nullptr) continue;
      for (const std::string& name : *names) {
        Tensor* tensor = by_name[name];
        if (tensor == nullptr || tensor->shape.size() < 2 || tensor->bytes == 0) {
          damaged(list,
                  fmt::format("lists '{:.80}', which is not one of the model's matrices", name));
        }
        tensor->rotation = rotation_of(*tensor);
      }
    }
  }

 private:
  static std::string key(std::string_view name) { return fmt::format("{}{}", kRotationKeys, name); }

  [[noreturn]] void refuse(std::string_view name, std::string_view fact) const {
    fail(
        "{}: {} {}, so the weights are rotated in a way that lathe does not know; use another file "
        "of this model",
        keys_.source(), key(name), fact);
  }
  [[noreturn]] void damaged(std::string_view name, std::string_view fact) const {
    fail("{} is damaged: {} {}; download it again", keys_.source(), key(name), fact);
  }

  template <class Value>
  Value required(std::string_view name,
                 std::optional<Value> (Metadata::*read)(std::string_view) const) const {
    std::optional<Value> value = (keys_.*read)(key(name));
    if (!value) damaged(name, "is missing");
    return *std::move(value);
  }

  std::string choice(std::string_view name, std::initializer_list<std::string_view> known) const {
    std::string value = required(name, &Metadata::text);
    if (!is_among(value, known)) refuse(name, fmt::format("is \"{:.60}\"", value));
    return value;
  }

  // Those of each width follow one another.
  void read_signs() {
    const std::vector<int64_t> values = required("sign_values", &Metadata::integers);
    if (std::any_of(values.begin(), values.end(), [](int64_t x) { return x != 1 && x != -1; })) {
      damaged("sign_values", "holds a value other than 1 and -1");
    }
    auto next = values.begin();
    bool fits = !values.empty();
    for (const int64_t width : required("sign_widths", &Metadata::integers)) {
      fits = fits && width > 0 && width <= values.end() - next &&
             signs_.try_emplace(width, next, next + width).second;
      if (fits) next += width;
    }
    if (!fits || next != values.end()) damaged("sign_widths", "does not fit the signs");
  }

  // A gated delta layer's value heads lie in a GGUF with one for each key head in turn, but were
  // rotated with those of each key head together.
  std::vector<size_t> grouped_heads(const Tensor& tensor) const {
    const std::string family = keys_.text("general.architecture").value_or("");
    const int64_t heads = keys_.integer(family + ".ssm.time_step_rank").value_or(0);
    const int64_t groups = keys_.integer(family + ".ssm.group_count").value_or(0);
    if (heads <= 0 || groups <= 0 || heads % groups != 0 || tensor.columns() % heads != 0) {
      damaged("gdn_v_grouped", fmt::format("does not fit the heads of tensor '{}'", tensor.name));
    }
    const size_t group = heads / groups;
    std::vector<size_t> order(heads);
    for (size_t i = 0; i < order.size(); ++i) order[i] = i % group * groups + i / group;
    return order;
  }

  // Matrices that have the same object can share a prepared input.
  std::shared_ptr<const Rotation> rotation_of(const Tensor& tensor) {
    const size_t width = tensor.columns();
    const bool regroups = keys_.flag(key("gdn_v_grouped")).value_or(false) &&
                          tensor.name.ends_with(".ssm_out.weight");
    std::shared_ptr<const Rotation>& rotation = made_[{width, regroups}];
    if (rotation) return rotation;
    const std::string rows = fmt::format("the rows of {} in tensor '{}'", width, tensor.name);
    if (width % block_ != 0) damaged("block_size", "does not divide " + rows);
    if (!signs_.empty() && !signs_.contains(width)) damaged("sign_widths", "lacks " + rows);
    rotation = std::make_shared<const Rotation>(
        block_, signs_.empty() ? std::vector(width, 1.0F) : signs_.at(width),
        regroups ? grouped_heads(tensor) : std::vector<size_t>{0});
    return rotation;
  }

  const Metadata& keys_;
  size_t block_ = 0;
  std::map<size_t, std::vector<float>> signs_;  // by width
  std::map<std::pair<size_t, bool>, std::shared_ptr<const Rotation>> made_;
};

bool states_rotation(const Metadata& keys) {
  return std::any_of(
      keys.entries().begin(), keys.entries().end(),
      [](const Metadata::Entry& entry) { return entry.first.starts_with(kRotationKeys); });
}

}  // namespace

void check_rotation_keys(const Metadata& keys) {
  if (!states_rotation(keys)) return;
  const StatedRotation checked(keys);
}

void attach_rotations(const Metadata& keys, std::span<Tensor> tensors) {
  if (states_rotation(keys)) StatedRotation(keys).attach_to(tensors);
}

}  // namespace lathe
