// BERT, and RoBERTa and XLM-RoBERTa, which only count their positions from further on. Attention
// goes both ways, positions are learned, and the residual stream is normalised after each sum.
#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "models/declare/attention.h"
#include "models/declare/encoder_ends.h"
#include "models/declare/feed_forward.h"
#include "models/declare/pooled_head.h"
#include "models/families.h"
#include "parts/renormalise.h"

namespace lathe {
namespace bert {
namespace {

constexpr std::string_view kFolderDefaults =
    R"({"layer_norm_eps": 1e-12, "max_position_embeddings": 512, "hidden_act": "gelu"})";

constexpr std::array kSpellings{Respelling{"self_attn.q_proj", "attention.self.query"},
                                Respelling{"self_attn.k_proj", "attention.self.key"},
                                Respelling{"self_attn.v_proj", "attention.self.value"},
                                Respelling{"self_attn.o_proj", "attention.output.dense"}};

PlainFeedForward read_plain_feed_forward(Declaration& model) {
  const Name key{"hidden_activation", "hidden_act"};
  const std::string name = model.stated.text(key).value_or("gelu");
  if (!is_among(name, {"gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh"}))
    model.stated.refuse(key, fmt::format("is \"{:.40}\", but this family runs with a GELU", name));
  PlainFeedForward part;
  part.hidden = model.keep_count(kFeedForwardKey);
  part.form = name == "gelu" ? Gelu::kExact : Gelu::kTanh;
  if (name != "gelu") model.keep_in_gguf([=](GgufSettings& gguf) { gguf.set_text(key, name); });
  return part;
}

// The rows before the first position's, which a GGUF leaves out.
size_t read_unused_positions(Declaration& model) {
  const Settings& stated = model.stated;
  if (const Name key{"", "position_embedding_type"};
      stated.text(key).value_or("absolute") != "absolute")
    stated.refuse(key, "must be absolute, since lathe has no other for this family");
  if (model.manifest().checkpoint().architecture() == "bert") return 0;
  const size_t unused = stated.count({"", "pad_token_id"}, 0).value_or(1) + 1;
  size_t& context = model.dimensions().trained_context;
  if (context <= unused) stated.refuse(kContextKey, "leaves no position after pad_token_id");
  context -= unused;
  return unused;
}

void declare_positions(Declaration& model, const std::string& prefix, size_t unused) {
  const size_t count = model.dimensions().trained_context;
  model.ends().positions = model.manifest().require_floats(
      {"position_embd.weight", prefix + "embeddings.position_embeddings.weight"},
      {count, model.dimensions().width}, {.folder = {Order::slice(unused, count), unused + count}});
}

// A cross-encoder's first state goes through a layer with a tanh, and then gives the score.
void declare_ranking(Declaration& model, const std::string& prefix) {
  Manifest& manifest = model.manifest();
  const bool is_robertas = manifest.has({"", "classifier.dense.weight"});
  const Name pooler{"cls", is_robertas ? "classifier.dense" : prefix + "pooler.dense"};
  if (model.stated.from_gguf() && !manifest.has(pooler.weight())) {
    fail(
        "{} lacks cls.weight, which llama.cpp's converter drops from BERT's rerankers, so its "
        "scores would be wrong; run the model's folder, or convert that with `lathe convert`",
        manifest.checkpoint().path().string());
  }
  const size_t width = model.dimensions().width;
  const LinearWeights dense{manifest.require_floats(pooler.weight(), {width, width}),
                            manifest.require(pooler.bias(), {width})};
  const PooledLayer score =
      declare_classifier(model, is_robertas ? "classifier.out_proj" : "classifier");
  model.ends().pooled_head = {PooledLayer{dense, /*has_tanh=*/true}, score};
}

}  // namespace
}  // namespace bert

std::unique_ptr<Architecture> describe_bert(const Checkpoint& checkpoint) {
  Conventions conventions = encoder_conventions(checkpoint);
  conventions.folder_defaults = bert::kFolderDefaults;
  conventions.folder_spellings = bert::kSpellings;
  Declaration model(checkpoint, conventions);
  model.make_encoder();
  const size_t unused_positions = bert::read_unused_positions(model);
  const GroupedAttention attention = read_heads(model);
  PlainFeedForward feed_forward = bert::read_plain_feed_forward(model);

  const std::string prefix = encoder_prefix(checkpoint);
  const size_t width = model.dimensions().width;
  for (Layer layer : model.layers()) {
    layer.prefix.folder = fmt::format("{}encoder.layer.{}.", prefix, layer.index);
    feed_forward.up =
        layer.linear({"ffn_up", "intermediate.dense"}, feed_forward.hidden, width, true);
    feed_forward.down =
        layer.linear({"ffn_down", "output.dense"}, width, feed_forward.hidden, true);
    model.add_block({
        {{}, declare(layer, attention, {.qkv_bias = true})},
        {{}, Renormalise(layer.norm({"attn_output_norm", "attention.output.LayerNorm"}))},
        {{}, feed_forward},
        {{}, Renormalise(layer.norm({"layer_output_norm", "output.LayerNorm"}))},
    });
  }
  declare_encoder_input(model, "embeddings.LayerNorm");
  bert::declare_positions(model, prefix, unused_positions);
  if (model.dimensions().pooling == StoredPooling::kRank) bert::declare_ranking(model, prefix);
  return model.finish();
}

}  // namespace lathe
