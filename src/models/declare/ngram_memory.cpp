#include "models/declare/ngram_memory.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/halves.h"
#include "formats/safetensors_reader.h"

namespace lathe {
namespace {

const Name kNgramLayersKey{"ple.layers", "ple_layer_ids"};
const Name kNgramSizeKey{"ple.ngram_size", "ngram_size"};
const Name kNgramHeadsKey{"ple.heads_per_ngram", "heads_per_ngram"};
const Name kNgramTapsKey{"ple.conv_kernel", "ple_conv_kernel_size"};
// A folder states the width of all heads together.
const Name kNgramWidthKey{"embedding_length_per_layer_input", "ple_embed_dim"};
const Name kBoundaryKey{"ple.eos_token_id", "eos_token_id"};
const Name kPlaceholderKey{"ple.image_token_id", "image_token_id"};

bool is_whole_number(const Json& value) { return value.is_number_integer() && value >= 0; }

// A folder counts them from 1.
size_t read_ngram_layer(Declaration& model, const Json& listed) {
  const size_t first = model.stated.from_gguf() ? 0 : 1;
  const size_t last = first + model.dimensions().layers - 1;
  if (!listed.is_array() || listed.size() != 1 || !is_whole_number(listed[0]) ||
      listed[0] < first || listed[0] > last) {
    model.stated.refuse(kNgramLayersKey,
                        fmt::format("is {:.40}, but lathe runs one n-gram table, in a layer from "
                                    "{} to {}",
                                    dump_json(listed), first, last));
  }
  return listed[0].get<size_t>() - first;
}

size_t read_boundary(const Settings& stated) {
  Json token = stated.value({"", kTextHalfEosKey});
  if (token.is_null()) token = stated.value(kBoundaryKey);
  if (token.is_array() && !token.empty()) token = Json(token[0]);
  if (!is_whole_number(token) || token > Settings::kMaxCount) {
    stated.refuse(kBoundaryKey, "must be the token at which n-grams start afresh");
  }
  return token.get<size_t>();
}

// The hash's constants are keys in a GGUF, and tensors of integers in a folder.
class HashReader {
 public:
  explicit HashReader(const Layer& layer)
      : model_(layer.model), prefix_(layer.prefix.folder + "ple.ple_embedding.") {
    if (model_.stated.from_gguf()) return;
    for (const auto& file : model_.manifest().checkpoint().files()) {
      for (auto& [name, values] : read_integer_vectors(*file)) {
        tensors_[text_half_name(name)] = std::move(values);
      }
    }
  }

  std::vector<uint64_t> read(const Name& name, size_t count, uint64_t least, uint64_t most) {
    const Name key = Name{"ple.", prefix_} + name;
    const Json listed =
        model_.stated.from_gguf() ? model_.stated.value(key) : Json(tensors_[key.folder]);
    const auto fits = [&](const Json& value) {
      return is_whole_number(value) && value.get<uint64_t>() >= least &&
             value.get<uint64_t>() <= most;
    };
    if (!listed.is_array() || listed.size() != count ||
        !std::all_of(listed.begin(), listed.end(), fits)) {
      const Checkpoint& checkpoint = model_.manifest().checkpoint();
      fail("{}: {} must hold {} whole numbers from {} to {}; fetch or convert the model again",
           checkpoint.path().string(), key.in(checkpoint.container()), count, least, most);
    }
    auto values = listed.get<std::vector<uint64_t>>();
    model_.keep_in_gguf([=](GgufSettings& gguf) { gguf.keys.set(key.gguf, values); });
    return values;
  }

 private:
  Declaration& model_;
  std::string prefix_;
  std::map<std::string, std::vector<int64_t>> tensors_;
};

NgramHash read_hash(const Layer& layer, const NgramSettings& settings) {
  constexpr uint64_t kMostRows = uint64_t{1} << 40;
  const size_t vocabulary = layer.model.dimensions().vocabulary;
  if (settings.boundary >= vocabulary)
    layer.model.stated.refuse(kBoundaryKey, "is outside the vocabulary");
  HashReader reader(layer);
  NgramHash hash;
  // The references disagree about a product that does not fit 63 bits, so training avoids one.
  hash.multipliers = reader.read({"layer_multipliers", "layer_multipliers"}, settings.longest, 0,
                                 INT64_MAX / vocabulary);
  const std::vector<uint64_t> starts =
      reader.read({"head_offsets", "ngram_heads_offsets"}, settings.heads, 0, kMostRows);
  const std::vector<uint64_t> sizes =
      reader.read({"head_vocab_sizes", "ngram_heads_vocab_sizes"}, settings.heads, 1, kMostRows);
  for (size_t head = 0; head < settings.heads; ++head)
    hash.heads.push_back({starts[head], sizes[head]});
  hash.boundary = static_cast<Token>(settings.boundary);
  hash.placeholder = static_cast<Token>(settings.placeholder.value_or(settings.boundary));
  return hash;
}

}  // namespace

std::optional<NgramSettings> read_ngram_memory(Declaration& model) {
  const Settings& stated = model.stated;
  const Json layers = stated.value(kNgramLayersKey);
  if (layers.empty()) return std::nullopt;
  NgramSettings settings;
  settings.layer = read_ngram_layer(model, layers);
  settings.longest = stated.count_within(kNgramSizeKey, 2, 8);
  const size_t heads_each = stated.count_within(kNgramHeadsKey, 1, 64);
  settings.heads = (settings.longest - 1) * heads_each;
  settings.taps = stated.count_within(kNgramTapsKey, 1, kMostTaps);
  const size_t width = stated.from_gguf()
                           ? stated.required_count(kNgramWidthKey) * settings.heads
                           : stated.count(kNgramWidthKey).value_or(model.dimensions().width);
  if (width % settings.heads != 0) {
    stated.refuse(kNgramWidthKey,
                  fmt::format("must be a multiple of the {} n-gram heads", settings.heads));
  }
  settings.head_width = width / settings.heads;
  settings.boundary = read_boundary(stated);
  settings.placeholder = stated.count(kPlaceholderKey, 0);
  model.keep_in_gguf([=](GgufSettings& gguf) {
    gguf.keys.set(kNgramLayersKey.gguf, std::vector{static_cast<int32_t>(settings.layer)});
    gguf.set_count(kNgramSizeKey, settings.longest);
    gguf.set_count(kNgramHeadsKey, heads_each);
    gguf.set_count(kNgramTapsKey, settings.taps);
    gguf.set_count(kNgramWidthKey, settings.head_width);
    gguf.set_count(kBoundaryKey, settings.boundary);
    if (settings.placeholder) gguf.set_count(kPlaceholderKey, *settings.placeholder);
  });
  return settings;
}

NgramMemory declare(const Layer& layer, const NgramSettings& settings) {
  Manifest& manifest = layer.model.manifest();
  const Layer own{layer.model, layer.index, layer.prefix + Name{"ple_", "ple."}};
  const size_t width = layer.model.dimensions().width;
  const size_t found = settings.heads * settings.head_width;
  NgramMemory memory;
  memory.streams = layer.model.ends().streams;
  const size_t all = memory.streams * width;
  memory.key = own.linear({"key", "key_proj"}, all, found);
  memory.value = own.linear({"value", "value_proj"}, width, found);
  memory.key_norm = own.norm({"norm_key", "norm_key"}, all);
  memory.query_norm = own.norm({"norm_query", "norm_query"}, all);
  memory.value_norm = own.norm({"norm_conv", "norm_conv"}, all);
  memory.convolution.shape = {all, settings.taps, settings.longest, /*applies_silu=*/true};
  memory.convolution.weights = {manifest.require_floats(
      (own.prefix + Name{"conv1d", "conv1d"}).weight(), {all, settings.taps})};

  memory.hash = read_hash(layer, settings);
  size_t rows = 0;
  for (const NgramHash::Head& head : memory.hash.heads)
    rows = std::max<size_t>(rows, head.first_row + head.rows);
  memory.table = manifest.require_table(
      {"per_layer_token_embd", own.prefix.folder + "ple_embedding.ngram_embedding"}, rows,
      settings.head_width);
  return memory;
}

}  // namespace lathe
