#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "engine/options.h"
#include "formats/stored_sampling.h"

// What a model's files tell without loading its weights or its tokenizer.
namespace lathe {

struct Dimensions;
struct Plan;

struct ModelFacts {
  enum class Kind { kChat, kEmbedding, kRerank };

  Kind kind = Kind::kChat;
  std::string format;  // gguf or safetensors
  std::string architecture;
  std::string quantization;  // the mix that it names, or else the type of most of its weights
  size_t parameters = 0;
  size_t file_bytes = 0;
  size_t vocabulary = 0;
  size_t width = 0;
  size_t layers = 0;
  size_t trained_context = 0;

  const char* kind_name() const {
    return kind == Kind::kChat ? "chat" : kind == Kind::kEmbedding ? "embedding" : "rerank";
  }
};

ModelFacts facts_of(const Checkpoint& checkpoint, const Dimensions& dimensions);

// The RAM that a model takes while it is loaded.
struct Footprint {
  size_t weight_bytes = 0;       // with a projector's and a draft model's
  size_t least_cache_bytes = 0;  // for one conversation of a usual length

  size_t bytes() const { return weight_bytes + least_cache_bytes; }
};

Footprint footprint_of(const Plan& plan);

// A model as it would run on the CPU, with some memory to itself.
struct ModelOutline {
  ModelFacts facts;
  StoredSampling sampling;
  bool sees = false;
  size_t context_size = 0;
  Footprint footprint;
};

// Throws if lathe cannot run it. Leaves out a draft model that is not a path.
ModelOutline outline_of(const std::filesystem::path& path, EngineOptions options, size_t memory);

}  // namespace lathe
