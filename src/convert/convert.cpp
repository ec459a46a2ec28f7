#include "convert/convert.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/progress.h"
#include "base/units.h"
#include "convert/calibration.h"
#include "convert/importance.h"
#include "convert/merge.h"
#include "convert/output.h"
#include "convert/privacy.h"
#include "convert/source.h"
#include "convert/stream.h"
#include "convert/ternary.h"
#include "formats/adapter.h"
#include "formats/integer_tables.h"
#include "models/declare/head_type.h"
#include "models/registry.h"

namespace lathe::convert {
namespace {

std::string options_as_typed(const Options& options, const Checkpoint& source) {
  std::string text = fmt::format("--type {}", options.mix.name);
  if (options.head_type) {
    text += options.head_type == BlockType::Q8_0 ? " --head-type q8_0" : " --head-type q6_k";
  }
  if (!options.calibration_text.empty()) {
    text += fmt::format(" --calibrate {} --calibrate-chunks {}",
                        options.calibration_text.filename().string(), options.calibration_chunks);
  }
  if (options.max_part_bytes != 0)
    text += fmt::format(" --split-max-size {}", options.max_part_bytes);
  if (const Adapter* adapter = source.adapter()) text += " --lora " + adapter_name(*adapter);
  if (!source.overrides().empty()) {
    text += " --override-kv " + dump_json(source.overrides().text());
  }
  if (options.for_lathe_only) text += " --lathe-only";
  return text + options.defaults.as_typed();
}

// llama.cpp would load such a file without a word, and answer otherwise.
void require_portable(const Checkpoint& source, const Architecture& architecture) {
  if (source.container() == Container::kGguf) return;
  const std::vector<std::string> unread = architecture.gguf_settings().unread_elsewhere;
  if (unread.empty()) return;
  fail(
      "{}: llama.cpp would ignore this model's {} and give other answers; add --lathe-only to "
      "write the file all the same, for lathe to run",
      source.path().string(), fmt::join(unread, " and "));
}

MixContext mix_context(const Metadata& keys, std::span<const SourceTensor> tensors, size_t layers) {
  const std::string family = keys.text("general.architecture").value();
  const auto is_grouped_llama = [&] {
    const auto heads = keys.integer("llama.attention.head_count");
    return heads && keys.integer("llama.attention.head_count_kv").value_or(*heads) != heads;
  };
  const auto is_head = [](const SourceTensor& tensor) { return tensor.name == "output.weight"; };
  return {.layers = layers,
          .ties_embedding = std::none_of(tensors.begin(), tensors.end(), is_head),
          .is_70b = layers == 80 && (family == "qwen2" || is_grouped_llama())};
}

// "attn_q" for "blk.7.attn_q.weight".
std::string role_of(std::string_view name) {
  name = name.substr(0, name.rfind('.'));
  return std::string(name.substr(name.rfind('.') + 1));
}

std::vector<TensorDescription> describe_output(const Mix& mix, const MixContext& model,
                                               std::span<const SourceTensor> tensors) {
  std::vector<TensorDescription> descriptions;
  std::map<std::string, std::map<std::string, size_t>> fallbacks;  // counts of each role, by reason
  for (const SourceTensor& tensor : tensors) {
    if (names_integer_table(tensor.name)) {
      descriptions.push_back({tensor.name, kInt32Type, tensor.shape});
      continue;
    }
    if (tensor.keeps_blocks()) {
      descriptions.push_back({tensor.name, tensor.origin->type, tensor.shape});
      continue;
    }
    const TypeChoice choice = tensor.keeps_floats
                                  ? TypeChoice{BlockType::F32, BlockType::F32}
                                  : choose_type(mix, model, tensor.name, tensor.shape);
    descriptions.push_back({tensor.name, choice.type, tensor.shape});
    if (choice.type == choice.wanted) continue;
    const BlockInfo& wanted = block_info(choice.wanted);
    ++fallbacks[fmt::format("{} falls back to {} where the row length, {}, is not a multiple of {}",
                            wanted.name, block_info(choice.type).name, tensor.columns(),
                            wanted.weights)][role_of(tensor.name)];
  }
  for (const auto& [reason, roles] : fallbacks) {
    std::vector<std::string> counted;
    for (const auto& [role, count] : roles) counted.push_back(fmt::format("{} {}", count, role));
    log::warning("{}: {}", reason, fmt::join(counted, ", "));
  }
  return descriptions;
}

bool loses_its_blocks(const SourceTensor& tensor) {
  return tensor.origin != nullptr && block_info(tensor.origin->type).weights > 1 &&
         !tensor.keeps_blocks();
}

void set_head_type(const Options& options, const MixContext& model,
                   std::span<const SourceTensor> tensors,
                   std::span<TensorDescription> descriptions) {
  const bool sets_embedding = model.ties_embedding || is_ternary(options.mix.usual);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::string& name = tensors[i].name;
    if (name != "output.weight" && !(sets_embedding && name == "token_embd.weight")) continue;
    const Tensor& stored = *tensors[i].origin;
    if (is_ternary(stored.type)) continue;
    // Blocks that need a scale or a rotation beside them cannot be kept, however small they are.
    descriptions[i].type = head_type_for(stored, *options.head_type, stored.is_self_contained());
  }
}

Importance calibrate(const CalibrationText& text, const Architecture& architecture,
                     std::span<const SourceTensor> tensors, size_t threads) {
  // A damaged weight is named here, and not found later as activations that are NaN.
  ThreadPool pool(threads);
  for (const SourceTensor& tensor : tensors) require_finite(pool, tensor);
  return text.measure(architecture, threads);
}

std::vector<float> column_importance(ThreadPool& pool, const SourceTensor& tensor,
                                     const Importance& measured) {
  const auto found = tensor.origin == nullptr ? measured.end() : measured.find(tensor.origin->name);
  if (found == measured.end()) return guess_importance(pool, tensor);
  std::vector<float> columns(found->second.size());
  for (size_t i = 0; i < columns.size(); ++i) columns[i] = found->second[tensor.layer_columns[i]];
  return columns;
}

void write_tensors(std::span<const SourceTensor> tensors,
                   std::span<const TensorDescription> descriptions, const Importance& measured,
                   size_t threads, Output& output) {
  ThreadPool pool(threads);
  Progress progress("converting", output.tensor_bytes(), ProgressState::Unit::kBytes);
  const ByteSink sink = [&](std::span<const std::byte> bytes) {
    output.write(bytes);
    progress.advance(bytes.size());
  };
  for (size_t i = 0; i < tensors.size(); ++i) {
    const SourceTensor& tensor = tensors[i];
    const BlockType type = descriptions[i].type;
    if (is_ternary(type)) {
      stream_ternary(pool, tensor, type, sink);
      continue;
    }
    std::vector<float> columns;
    if (block_info(type).weights > 1) columns = column_importance(pool, tensor, measured);
    const Emphasis emphasis{columns, /*thorough=*/!measured.empty()};
    stream_tensor(pool, tensor, type, emphasis, sink);
  }
}

}  // namespace

std::vector<std::filesystem::path> convert_model(const Checkpoint& source,
                                                 const std::filesystem::path& target,
                                                 const Options& options) {
  const std::unique_ptr<Architecture> architecture = describe(source);
  std::vector<SourceTensor> tensors = source_tensors(source, *architecture);
  Metadata keys = model_keys(source, *architecture);
  if (!options.for_lathe_only) require_portable(source, *architecture);
  apply_defaults(options.defaults, source, architecture->dimensions(), keys, tensors);
  if (source.adapter() != nullptr) record_merge(*source.adapter(), keys);
  record_ternary_inputs(options.mix, tensors, keys);
  const bool keeps_trits = is_ternary(options.mix.usual);
  if (std::any_of(tensors.begin(), tensors.end(), loses_its_blocks) && !options.mix.is_float() &&
      !keeps_trits) {
    log::warning(
        "{} is quantised already, so the errors will add up; start from the float model if you can",
        options.provenance.name);
  }
  std::optional<CalibrationText> text;
  if (!options.calibration_text.empty())
    text.emplace(options.calibration_text, source, options.calibration_chunks);
  record_conversion(
      options.mix,
      {options.provenance, options_as_typed(options, source), text ? text->sha256() : ""}, keys);

  MixContext model = mix_context(keys, tensors, architecture->dimensions().layers);
  model.calibrated = text.has_value();
  std::vector<TensorDescription> descriptions =
      keeps_trits ? describe_ternary_output(options.mix, tensors, model.layers)
                  : describe_output(options.mix, model, tensors);
  if (options.head_type) set_head_type(options, model, tensors, descriptions);
  const bool is_for_all = is_public(source) && is_public(options.defaults.chat_template_file);
  Output output(source, {target, options.replaces_output, is_for_all}, keys, descriptions,
                options.max_part_bytes);

  const size_t threads = options.threads != 0 ? options.threads : machine::usable_cores();
  const Importance importance =
      text ? calibrate(*text, *architecture, tensors, threads) : Importance();
  write_tensors(tensors, descriptions, importance, threads, output);
  output.commit();

  size_t weights = 0;
  for (const SourceTensor& tensor : tensors) weights += tensor.rows() * tensor.columns();
  log::info("converted {} to {}: {}, {:.2f} bits a weight", options.provenance.name,
            options.mix.name, format_bytes(output.file_bytes()),
            8.0 * output.tensor_bytes() / weights);
  return output.paths();
}

}  // namespace lathe::convert
