#include "models/declare/pooled_head.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/embedding_modules.h"

namespace lathe {
namespace {

const Name kLabelsKey{"classifier.output_labels", ""};
constexpr const char* kClassifierName = "cls.output";

size_t stored_outputs(Declaration& model, const Name& module) {
  const Checkpoint& checkpoint = model.manifest().checkpoint();
  const Tensor* found = checkpoint.find(module.weight().in(checkpoint.container()));
  return found == nullptr ? 1 : std::max<size_t>(found->rows(), 1);
}

LinearWeights declare_floats(Manifest& manifest, const Name& module, size_t outputs,
                             size_t inputs) {
  return {manifest.require_floats(module.weight(), {outputs, inputs}),
          manifest.optional(module.bias(), {outputs})};
}

// A GGUF numbers them from 2, as their folders usually are.
void declare_dense_modules(Declaration& model, const EmbeddingModules& modules) {
  Manifest& manifest = model.manifest();
  const bool from_gguf = model.stated.from_gguf();
  const bool is_known_elsewhere = manifest.checkpoint().architecture().starts_with("gemma");
  size_t inputs = model.dimensions().width;
  for (size_t i = 0; from_gguf || i < modules.dense.size(); ++i) {
    const Name name{fmt::format("dense_{}", i + 2),
                    from_gguf ? "" : modules.dense[i].folder + "/linear"};
    if (from_gguf && !manifest.has(name.weight())) return;
    const Name tanh_key = name + Name{"_tanh", ""};
    const bool has_tanh =
        from_gguf ? model.stated.flag(tanh_key).value_or(false) : modules.dense[i].has_tanh;
    const size_t outputs = stored_outputs(model, name);
    model.ends().pooled_head.push_back({declare_floats(manifest, name, outputs, inputs), has_tanh});
    model.keep_in_gguf([=](GgufSettings& gguf) {
      gguf.set_count(name + Name{"_feat_in", ""}, inputs);
      gguf.set_count(name + Name{"_feat_out", ""}, outputs);
      if (has_tanh) gguf.set_flag(tanh_key, true);
      if (has_tanh || !is_known_elsewhere) gguf.unread_elsewhere.push_back(name.folder);
    });
    inputs = outputs;
  }
}

// The rows of the language model's head that give the logits of those tokens.
PooledLayer declare_answers(Declaration& model, const std::vector<size_t>& tokens) {
  Manifest& manifest = model.manifest();
  const Dimensions& sizes = model.dimensions();
  if (std::ranges::max(tokens) >= sizes.vocabulary)
    fail("{}: LogitScore names a token that the model lacks",
         manifest.checkpoint().path().string());
  Name name = Name{kClassifierName, "lm_head"}.weight();
  if (!manifest.has(name) && model.stated.flag({"", "tie_word_embeddings"}).value_or(false))
    name.folder = model.conventions.folder_embedding;
  if (tokens.size() == 2) {
    model.keep_in_gguf([](GgufSettings& gguf) {
      gguf.keys.set(kLabelsKey.gguf, std::vector<std::string>{"yes", "no"});
    });
  }
  const Order rows(tokens.size(), [tokens](size_t index) { return tokens[index]; });
  return {{manifest.require_floats(name, {tokens.size(), sizes.width},
                                   {.folder = {rows, sizes.vocabulary}})}};
}

}  // namespace

PooledLayer declare_classifier(Declaration& model, const std::string& in_folder) {
  const Name name{kClassifierName, in_folder};
  const size_t outputs = stored_outputs(model, name);
  const std::vector<std::string> yes_and_no{"yes", "no"};
  if (outputs != (model.stated.texts(kLabelsKey) == yes_and_no ? 2 : 1)) {
    fail("{} classifies into {} labels, but a reranker gives one score; use a model with one label",
         model.manifest().checkpoint().path().string(), outputs);
  }
  return {declare_floats(model.manifest(), name, outputs, model.dimensions().width)};
}

void declare_pooled_head(Declaration& model) {
  PooledHead& head = model.ends().pooled_head;
  if (!head.empty()) return;
  const EmbeddingModules modules = read_embedding_modules(model.manifest().checkpoint());
  if (model.dimensions().pooling != StoredPooling::kRank)
    return declare_dense_modules(model, modules);
  head.push_back(modules.answer_tokens.empty() ? declare_classifier(model, "score")
                                               : declare_answers(model, modules.answer_tokens));
}

}  // namespace lathe
