#include "server/llama_server/media.h"

#include "base/base64.h"
#include "base/strings.h"
#include "chat/chat.h"
#include "chat/decoded_images.h"
#include "engine/text_cap.h"
#include "server/raw_prompt.h"

namespace lathe::server::llama_server {

RawPrompt MediaPrompts::read(const Field& prompt) {
  const Tokenizer& tokenizer = service_.engine.tokenizer();
  const Field given = prompt["prompt_string"];
  const auto require_match = [&](bool holds) {
    if (holds) return;
    given.reject(fmt::format("must have one {} for each entry of multimodal_data", kMediaMarker));
  };
  std::string_view rest = given.string();
  require_within_text_cap(rest.size(), tokenizer, service_.engine.context_size());
  RawPrompt result;
  std::string text;
  for (const Field& data : prompt["multimodal_data"]) {
    const size_t at = rest.find(kMediaMarker);
    require_match(at != std::string_view::npos);
    text.append(rest.substr(0, at)).append(result.images.emplace_back(read_image(data))->framing);
    rest.remove_prefix(at + kMediaMarker.size());
  }
  require_match(!contains(rest, kMediaMarker));
  const Token placeholder = service_.engine.vision()->placeholder();
  if (contains(given.string(), tokenizer.piece(placeholder))) {
    given.reject(fmt::format("has the model's own image token; write only {}", kMediaMarker));
  }
  result.tokens = tokenizer.with_bos(tokenize(given, text.append(rest), tokenizer));
  return result;
}

std::shared_ptr<const vision::PreparedImage> MediaPrompts::read_image(const Field& data) {
  ChatEngine& engine = service_.engine;
  if (engine.vision() == nullptr) {
    data.reject("needs a model that sees; use a vision model, or give its projector with --mmproj");
  }
  const std::optional<std::string> file = decode_base64(data.string());
  if (!file) data.reject("is not valid base64; encode the whole image file, without data:");
  if (++images_ > kMaxChatImages) {
    data.reject(fmt::format("is past the limit of {} images; send fewer", kMaxChatImages));
  }
  try {
    rows_ += engine.vision()->count_rows(*file);
    if (rows_ > engine.context_size()) throw ContextOverflow(rows_, engine.context_size());
    return engine.decoded_images().prepare(*engine.vision(), *file, service_.owner);
  } catch (const vision::ImageError& error) {
    data.reject(fmt::format("cannot be read: {}", error.what()));
  }
}

}  // namespace lathe::server::llama_server
