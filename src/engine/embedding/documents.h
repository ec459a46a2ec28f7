#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "formats/stored_embedding.h"
#include "text/rerank_template.h"

namespace lathe {

// A text, or a query and a text, as the tokens that an embedding model or a reranker takes.
struct Document {
  std::vector<Token> tokens;
  size_t cut_tokens = 0;          // that did not fit
  size_t first_pooled = 0;        // see `StateQuery`
  size_t second_text = SIZE_MAX;  // likewise
};

// Makes documents as the model's files say. Texts are only text, whatever special tokens they
// spell. One that is too long loses its end, but never the tokens that the model's files put after
// it.
class DocumentReader {
 public:
  // Keeps a reference to `tokenizer`.
  DocumentReader(const Checkpoint& checkpoint, const Tokenizer& tokenizer, bool is_trained,
                 size_t context_size);

  // The defaults, for a model that was not trained to embed or to rank.
  const StoredEmbedding& stored() const { return stored_; }
  size_t longest_input() const { return longest_; }
  // The default one for no name. Throws `RequestError` for a name that the model lacks.
  std::string prompt_named(const std::optional<std::string>& name) const;

  Document read(std::string_view prompt, std::string_view text) const;
  // Throws `RequestError` if the query leaves no room.
  std::vector<Document> read_pairs(std::string_view query,
                                   const std::vector<std::string_view>& texts) const;
  // Whether it begins and ends as each document does.
  bool is_framed(const std::vector<Token>& tokens) const;

 private:
  std::vector<Token> tokens_of(std::string_view text) const;
  size_t room_beside(size_t tokens) const;
  Document join(const std::vector<Token>& query, const std::vector<Token>& text) const;
  std::vector<Document> fill_template(std::string_view query,
                                      const std::vector<std::string_view>& texts) const;

  const Tokenizer& tokenizer_;
  StoredEmbedding stored_;
  std::optional<RerankTemplate> template_;
  size_t longest_;
  std::vector<Token> leading_, trailing_;
};

}  // namespace lathe
