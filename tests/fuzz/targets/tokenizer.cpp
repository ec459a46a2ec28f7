#include "fuzz/checkpoints.h"
#include "fuzz/targets.h"
#include "text/bpe/spec.h"

namespace lathe::fuzz {

void try_tokenizer(std::string_view input) {
  const test::TempFolder& folder =
      folder_of(input, {"tokenizer.json", "tokenizer.model", "tokenizer_config.json",
                        "added_tokens.json", "special_tokens_map.json", "generation_config.json",
                        "chat_template.json", "chat_template.jinja"});
  folder.write("config.json", R"({"model_type": "llama"})");
  folder.write("model.safetensors", test::safetensors_bytes("{}", ""));
  const Checkpoint checkpoint(folder.path());
  const bpe::Spec spec = bpe::read_folder_spec(checkpoint);
  // One large id makes millions of empty tokens, which only takes time.
  if (spec.tokens.size() > 10'000) return;
  // The files themselves are a text that has every token in it.
  use_tokenizer(checkpoint, input);

  Metadata keys = test::model_metadata();
  try {
    bpe::write_gguf_spec(spec, spec.tokens.size() + 1, keys);
  } catch (const Error&) {
    return;  // a GGUF cannot express every tokenizer
  }
  use_tokenizer(Checkpoint(folder.write("converted.gguf", test::gguf_bytes(keys, {}))), input);
}

}  // namespace lathe::fuzz
