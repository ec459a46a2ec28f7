#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/checkpoint.h"
#include "vision/tower_weights.h"
#include "vision/vision.h"

namespace lathe::vision {

// The tokens that stand for an image in one vocabulary.
struct Delimiters {
  std::string_view opening;
  std::string_view placeholder;
  std::string_view closing;
  std::string_view label = {};  // text that follows the opening

  std::string placeholders(size_t count) const;
  // One run of placeholders between the opening and the closing.
  std::string around(size_t count) const;
};

// As `max_rows`, it leaves the number to the publisher's settings.
constexpr size_t kUsualRows = SIZE_MAX;

// Cuts an image into tiles that hold whole groups of patches, and frames their rows, of
// which there are at most `max_rows`. Leaves the digest empty.
using Preprocessor =
    std::function<PreparedImage(const Image& image, size_t max_rows, const Delimiters& delimiters)>;

// How many rows the preprocessor would give. It needs no pixels.
using RowCounter = std::function<size_t(const Image& shape, size_t max_rows)>;

// Takes a row for each group of the tower's results to the text model's width. It may overwrite
// `groups`.
using Projector = std::function<void(Device& device, Rows groups, Rows out)>;

// What a checkpoint holds, checked without reading its weights. It refers to the checkpoint; its
// preprocessor and what is loaded from it do not.
struct Encoder {
  explicit Encoder(const Checkpoint& checkpoint) : manifest(checkpoint) {}

  std::string_view name;
  Manifest manifest;
  TowerWeights tower;
  size_t output_width = 0;
  // The GGUF architectures of the text models that read its rows rightly; empty if any does.
  std::vector<std::string_view> text_families;
  std::function<Projector(Device& device)> load_projector;

  Alpha alpha = Alpha::kDrop;
  size_t least_rows = 1;               // that an image can be reduced to
  std::vector<Delimiters> delimiters;  // the first that the text model's vocabulary has are used
  Preprocessor preprocess;
  RowCounter count_rows;
  // Of any image. Only an encoder with this has its rows see each other both ways.
  std::function<size_t(size_t max_rows)> most_rows;

  // For converting.
  std::vector<std::string_view> projector_types;  // the labels that suit it, the usual one first
  Metadata own_keys;
  // The tensors that a GGUF holds otherwise than this checkpoint does, by their names there.
  struct Rearranged {
    Order rows;                      // of a vector, its values
    std::vector<size_t> shape = {};  // empty if it is the same
    Order columns = {};
  };
  std::map<std::string, Rearranged> rearranged;

  // Adds to `own_keys`.
  void keep_count(const Name& key, size_t count) {
    own_keys.set("clip." + key.gguf, static_cast<uint32_t>(count));
  }
  // All `clip.` keys of its GGUF, with the usual label.
  Metadata gguf_keys() const;
};

// Whether the text model's folder also holds an encoder that lathe can run with it.
bool brings_encoder(const Checkpoint& text_model);
// Takes a GGUF or what `Checkpoint::vision_half` opens. Throws unless it is a known encoder.
Encoder describe_encoder(const Checkpoint& checkpoint);
// Throws if a folder with this config.json has an encoder that lathe does not run.
void check_encoder_config(const Json& config, std::string_view source);

// These two throw unless the encoder was made for the text model, which needs no tensors.
void require_pairing(const Encoder& encoder, const Checkpoint& text_model, size_t text_width);
Delimiters choose_delimiters(const Encoder& encoder, const Checkpoint& text_model,
                             const Tokenizer& tokenizer);

}  // namespace lathe::vision
