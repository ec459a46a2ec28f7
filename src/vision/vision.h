#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "base/token.h"
#include "vision/image.h"

namespace lathe {
class Checkpoint;
class Tokenizer;
class Device;
struct Dimensions;
}  // namespace lathe

namespace lathe::vision {

// An image that is decoded and resized for one encoder.
struct PreparedImage {
  // Stands for it in a prompt: its delimiters, and a placeholder token for each row.
  std::string framing;
  size_t rows = 0;
  std::string digest;  // SHA-256 of all that its rows depend on, given the projector
  std::vector<Image> tiles;
  // As in `ImageSpan`. With either, the framing has nothing between its placeholders.
  size_t columns = 0;
  bool is_whole = false;
};

// An image on its way through the encoder, in steps short enough to interleave with other work.
class Encoding {
 public:
  virtual ~Encoding() = default;

  // Returns whether that was the last step. Nothing is left in `device` between steps.
  virtual bool step(Device& device) = 0;
  // After the last step: the image's rows, each as wide as the text model.
  virtual std::vector<float> take_rows() = 0;
};

struct VisionOptions {
  std::filesystem::path projector;  // empty: the one that comes with the text model, if any
  size_t max_tokens = 0;            // for one image; 0 keeps the publisher's default
  bool int8 = false;
};

// A loaded encoder with its projector, for one text model. Safe to share between threads.
class Vision {
 public:
  virtual ~Vision() = default;

  // These two throw `ImageError`. The first reads only the file's header.
  virtual size_t count_rows(std::string_view file) const = 0;
  virtual PreparedImage prepare(std::string_view file) const = 0;
  virtual std::unique_ptr<Encoding> begin(std::shared_ptr<const PreparedImage> image) const = 0;
  virtual Token placeholder() const = 0;
  // Together, these differ between projectors and options that give other rows for one `digest`.
  virtual std::string identity() const = 0;
  virtual MappedFiles files() const = 0;
};

// A projector that is checked and not yet read, so that memory can be planned for it.
struct FoundVision {
  size_t bytes = 0;  // as stored, which is at least what it takes when loaded
  std::function<std::unique_ptr<Vision>(Device& device)> load;  // empty if there is none
  size_t whole_rows = 0;  // the most of an image that `is_whole`; 0 if none is
};

// Throws if the options' projector is not for a text model of that family, width and vocabulary.
// The model's own gets only a warning, since the model is still of use for text.
FoundVision find_vision(const Checkpoint& text_model, const Tokenizer& tokenizer,
                        const Dimensions& text, const VisionOptions& options);

}  // namespace lathe::vision
