#include "convert/projector.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/progress.h"
#include "base/strings.h"
#include "base/units.h"
#include "convert/output.h"
#include "convert/privacy.h"
#include "convert/stream.h"
#include "vision/families.h"

namespace lathe::convert {
namespace {

std::string projector_label(const vision::Encoder& encoder, const std::string& wanted) {
  const std::vector<std::string_view>& types = encoder.projector_types;
  if (wanted.empty()) return std::string(types.front());
  if (!is_among(wanted, types)) {
    fail<UsageError>("this encoder is {}, whose --projector-type is {}", encoder.name,
                     fmt::join(types, " or "));
  }
  return wanted;
}

// Lets it be read in rows of another length than those it is stored in. It must be small.
void flatten_rows(SourceTensor& source) {
  source.copy = nullptr;
  source.read = [values = source.weight.values(), columns = source.columns()](
                    size_t first_row, std::span<float> rows) {
    std::copy_n(&values[first_row * columns], rows.size(), rows.begin());
  };
}

SourceTensor projector_source(const vision::Encoder& encoder, const Manifest::Entry& entry) {
  const auto found = encoder.rearranged.find(entry.name.gguf);
  const auto change =
      found == encoder.rearranged.end() ? vision::Encoder::Rearranged() : found->second;
  const Tensor& tensor = *entry.weight.tensor;
  SourceTensor source = stored_source(
      entry.name.gguf, tensor,
      {.rows = change.rows, .columns = change.columns, .value_of = entry.weight.value_of});
  if (!change.shape.empty()) source.shape = change.shape;
  if (source.shape.empty()) source.shape = {1};
  if (source.columns() != tensor.columns()) flatten_rows(source);
  return source;
}

// llama.cpp adds positions only as F32, convolves only with F16 or F32, and transposes no blocks.
BlockType projector_tensor_type(const Mix& mix, const SourceTensor& tensor) {
  if (tensor.name.starts_with("v.position_embd.")) return BlockType::F32;
  const bool convolves = tensor.name.starts_with("v.patch_embd.") || tensor.shape.size() == 4;
  if (convolves && mix.id != MixId::kF16) return BlockType::F32;
  if (tensor.name == "mm.input_projection.weight" && !mix.is_float()) return BlockType::F16;
  return choose_type(mix, {}, tensor.name, tensor.shape).type;
}

}  // namespace

const Mix& projector_mix(std::string_view name) {
  const Mix& mix = mix_named(name);
  if (!mix.is_float() && mix.id != MixId::kQ80) {
    fail<UsageError>("a projector is written as f16, bf16, f32 or q8_0, not {}", name);
  }
  return mix;
}

std::vector<std::string> projector_types() {
  std::vector<std::string> types;
  for (const vision::EncoderFamily& family : vision::kEncoderFamilies) {
    if (!is_among(family.projector_type, types)) types.emplace_back(family.projector_type);
  }
  return types;
}

void convert_projector(const Checkpoint& source, const std::filesystem::path& target,
                       const ProjectorOptions& options) {
  const vision::Encoder encoder = vision::describe_encoder(source);
  const std::string label = projector_label(encoder, options.projector_type);
  Metadata keys = projector_keys(source);
  const Metadata settings = encoder.gguf_keys();
  for (const Metadata::Entry& entry : settings.entries()) keys.set(entry.first, entry.second);
  keys.set("clip.projector_type", label);
  const std::string typed =
      fmt::format("--mmproj --type {} --projector-type {}", options.mix.name, label);
  record_conversion(options.mix, {options.provenance, typed, ""}, keys);

  std::vector<SourceTensor> tensors;
  std::vector<TensorDescription> descriptions;
  for (const Manifest::Entry& entry : encoder.manifest.entries()) {
    const SourceTensor& tensor = tensors.emplace_back(projector_source(encoder, entry));
    descriptions.push_back({tensor.name, projector_tensor_type(options.mix, tensor), tensor.shape});
  }
  Output output(source, {target, options.replaces_output, is_public(source)}, keys, descriptions,
                /*max_part_bytes=*/0);
  ThreadPool pool(options.threads != 0 ? options.threads : machine::usable_cores());
  Progress progress("converting", output.tensor_bytes(), ProgressState::Unit::kBytes);
  for (size_t i = 0; i < tensors.size(); ++i) {
    stream_tensor(pool, tensors[i], descriptions[i].type, {},
                  [&](std::span<const std::byte> bytes) {
                    output.write(bytes);
                    progress.advance(bytes.size());
                  });
  }
  output.commit();
  progress.clear();
  log::info("converted the projector of {} to {}, as {}: {}", options.provenance.name,
            options.mix.name, label, format_bytes(output.file_bytes()));
}

}  // namespace lathe::convert
