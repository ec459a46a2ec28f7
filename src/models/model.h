#pragma once

#include <memory>
#include <span>

#include "formats/checkpoint.h"
#include "layers/compute.h"
#include "layers/paged_cache.h"
#include "layers/rows.h"
#include "models/gguf_settings.h"
#include "models/manifest.h"

namespace lathe {

// A family's loaded weights and its arithmetic.
class Model {
 public:
  virtual ~Model() = default;

  // Takes rows through the layers, writing their state to their places. Fills a row of `logits`
  // for each row that asks for them, in order.
  virtual void forward(Compute& compute, std::span<const Row> rows, std::span<const Place> places,
                       Rows logits) = 0;
};

struct Dimensions {
  size_t vocabulary = 0;
  size_t width = 0;
  size_t layers = 0;
  size_t trained_context = 0;
};

// What a checkpoint holds, checked for consistency without reading its weights. It refers to the
// checkpoint, which must outlive it; a loaded model does not.
class Architecture {
 public:
  virtual ~Architecture() = default;

  virtual Dimensions dimensions() const = 0;
  virtual const CacheLayout& cache_layout() const = 0;
  virtual const Manifest& manifest() const = 0;
  // For converting a folder. Throws if a GGUF cannot express one of its settings.
  virtual GgufSettings gguf_settings() const = 0;
  virtual std::unique_ptr<Model> load(Compute& compute) const = 0;
};

}  // namespace lathe
