#include "text/rerank_template.h"

#include "base/error.h"
#include "base/json_members.h"
#include "formats/stored_embedding.h"
#include "formats/stored_pooling.h"
#include "text/chat_template.h"

namespace lathe {
namespace {

constexpr std::string_view kQueryPlace = "{query}";
constexpr std::string_view kDocumentPlace = "{document}";

std::optional<std::string> render_with_places(const Checkpoint& folder,
                                              const Tokenizer& tokenizer) {
  const std::optional<ChatTemplate> chat_template = ChatTemplate::load(folder, tokenizer);
  if (!chat_template) return std::nullopt;
  Json messages = Json::array();
  if (const std::string prompt = read_stored_embedding(folder).default_prompt(); !prompt.empty())
    messages.push_back({{"role", "system"}, {"content", prompt}});
  messages.push_back({{"role", "query"}, {"content", kQueryPlace}});
  messages.push_back({{"role", "document"}, {"content", kDocumentPlace}});
  const Json module = folder.side_file("sentence_bert_config.json");
  const Json& options = member_of(member_of(module, "processing_kwargs"), "chat_template");
  const bool opens_reply = member_of(options, "add_generation_prompt") == true;
  return chat_template
      ->render(messages, Json::object(),
               opens_reply ? ChatTemplate::Ending::kNewReply : ChatTemplate::Ending::kClosed)
      .text;
}

}  // namespace

std::optional<RerankTemplate> RerankTemplate::load(const Checkpoint& checkpoint,
                                                   const Tokenizer& tokenizer) {
  if (read_stored_pooling(checkpoint) != StoredPooling::kRank) return std::nullopt;
  const std::optional<std::string> text = checkpoint.container() == Container::kGguf
                                              ? checkpoint.metadata().text(kGgufKey)
                                              : render_with_places(checkpoint, tokenizer);
  if (!text) return std::nullopt;
  const size_t query = text->find(kQueryPlace);
  const size_t document = text->find(kDocumentPlace);
  if (document == std::string::npos || query > document || query != text->rfind(kQueryPlace) ||
      document != text->rfind(kDocumentPlace)) {
    fail(
        "{}: a reranker's template must write the query and then the document, once each; use a "
        "copy of the model that sentence-transformers saved, or a GGUF of it",
        checkpoint.path().string());
  }
  const size_t middle = query + kQueryPlace.size();
  return RerankTemplate{text->substr(0, query), text->substr(middle, document - middle),
                        text->substr(document + kDocumentPlace.size())};
}

}  // namespace lathe
