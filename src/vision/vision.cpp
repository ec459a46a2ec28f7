#include "vision/vision.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/digest.h"
#include "base/fair_semaphore.h"
#include "base/log.h"
#include "base/units.h"
#include "models/architecture.h"
#include "text/tokenizer.h"
#include "vision/network.h"

namespace lathe::vision {
namespace {

// Saved pages of version 0.1.0 are named by this alone, so it must stay as it is.
std::string identity_of(const Encoder& encoder, bool int8) {
  constexpr size_t kSampleBytes = 4096;
  Digest digest = Digest::sha256();
  digest.update(int8 ? "int8" : "stored");
  const Metadata keys = encoder.gguf_keys();
  for (const Metadata::Entry& key : keys.entries()) {
    digest.update(key.first + dump_json(to_json(key.second)));
  }
  for (const Manifest::Entry& entry : encoder.manifest.entries()) {
    const Tensor& tensor = *entry.weight.tensor;
    std::string sample(std::min(kSampleBytes, tensor.bytes), '\0');
    for (const size_t start : {size_t{0}, tensor.bytes - sample.size()}) {
      tensor.file->read(tensor.offset + start, std::as_writable_bytes(std::span(sample)));
      digest.update(sample);
    }
  }
  return digest.hex();
}

size_t row_limit(const VisionOptions& options) {
  return options.max_tokens == 0 ? kUsualRows : options.max_tokens;
}

class LoadedVision : public Vision {
 public:
  LoadedVision(Device& device, const Encoder& encoder, const Delimiters& delimiters, Token token,
               const VisionOptions& options, bool is_whole)
      : network_(device, encoder, options.int8),
        preprocess_(encoder.preprocess),
        count_rows_(encoder.count_rows),
        alpha_(encoder.alpha),
        max_rows_(row_limit(options)),
        is_whole_(is_whole),
        delimiters_(delimiters),
        placeholder_(token),
        identity_(identity_of(encoder, options.int8)),
        files_(encoder.manifest.checkpoint().files()) {
    for (const auto& file : files_) file->require_unchanged();
  }

  // The header does not say which way is up, and rounding can differ between the two.
  size_t count_rows(std::string_view file) const override {
    const Image shape = read_image_header(file);
    return std::min(count_rows_(shape, max_rows_),
                    count_rows_({shape.height, shape.width, {}}, max_rows_));
  }

  PreparedImage prepare(std::string_view file) const override {
    const Image shape = read_image_header(file);
    const FairSemaphore::Share share(decoding_, shape.width * shape.height);
    PreparedImage prepared = preprocess_(decode_image(file, alpha_), max_rows_, delimiters_);
    prepared.is_whole = is_whole_;
    Digest digest = Digest::sha256();
    for (const Image& tile : prepared.tiles) {
      digest.update(fmt::format("{}x{}:", tile.width, tile.height));
      digest.update({reinterpret_cast<const char*>(tile.pixels.data()), tile.pixels.size()});
    }
    prepared.digest = digest.hex();
    return prepared;
  }

  std::unique_ptr<Encoding> begin(std::shared_ptr<const PreparedImage> image) const override {
    return network_.begin(std::move(image));
  }
  Token placeholder() const override { return placeholder_; }
  std::string identity() const override { return identity_; }
  MappedFiles files() const override { return files_; }

 private:
  Network network_;
  Preprocessor preprocess_;
  RowCounter count_rows_;
  Alpha alpha_;
  size_t max_rows_;
  bool is_whole_;
  Delimiters delimiters_;
  Token placeholder_;
  std::string identity_;
  MappedFiles files_;
  mutable FairSemaphore decoding_{kMaxImagePixels};
};

// An encoder that suits a text model.
struct Paired {
  Paired(const std::filesystem::path& path, const Checkpoint& text_model,
         const Tokenizer& tokenizer, size_t text_width)
      : source(Checkpoint::vision_half(path)), encoder(describe_encoder(source)) {
    require_pairing(encoder, text_model, text_width);
    delimiters = choose_delimiters(encoder, text_model, tokenizer);
  }
  Paired(const Paired&) = delete;

  Checkpoint source;
  Encoder encoder;  // refers to `source`
  Delimiters delimiters;
};

}  // namespace

FoundVision find_vision(const Checkpoint& text_model, const Tokenizer& tokenizer,
                        const Dimensions& text, const VisionOptions& options) {
  const bool is_own = options.projector.empty();
  if (is_own && !text_model.has_vision_half()) return {};
  std::shared_ptr<const Paired> paired;
  try {
    paired = std::make_shared<const Paired>(is_own ? text_model.path() : options.projector,
                                            text_model, tokenizer, text.width);
  } catch (const Error& error) {
    if (!is_own) throw;
    log::warning("this model takes no images: {}", error.what());
    return {};
  }
  const Encoder& encoder = paired->encoder;
  if (options.max_tokens != 0 && options.max_tokens < encoder.least_rows) {
    fail<UsageError>(
        "--image-max-tokens {} is too few: this encoder needs at least {} for an image",
        options.max_tokens, encoder.least_rows);
  }
  const Token placeholder = tokenizer.single_token(paired->delimiters.placeholder).value();
  size_t bytes = 0;
  for (const Tensor& tensor : paired->source.tensors()) bytes += tensor.bytes;
  for (const Tensor* tensor : encoder.manifest.spare_tensors()) bytes -= tensor->bytes;
  const size_t whole_rows =
      text.sees_whole_images && encoder.most_rows ? encoder.most_rows(row_limit(options)) : 0;
  const auto load = [paired, placeholder, options, bytes, whole_rows](Device& device) {
    log::info("the vision encoder is {}: {} of weights{}", paired->encoder.name,
              format_bytes(bytes), options.int8 ? ", run as int8" : "");
    return std::make_unique<LoadedVision>(device, paired->encoder, paired->delimiters, placeholder,
                                          options, whole_rows != 0);
  };
  return {bytes, load, whole_rows};
}

}  // namespace lathe::vision
