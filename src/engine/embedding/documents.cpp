#include "engine/embedding/documents.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "base/strings.h"
#include "engine/request.h"
#include "text/tokenizer.h"

namespace lathe {
namespace {

void append_tokens(std::span<const Token> tokens, Document& document, size_t most = SIZE_MAX) {
  const size_t kept = std::min(tokens.size(), most);
  document.tokens.insert(document.tokens.end(), tokens.begin(), tokens.begin() + kept);
  document.cut_tokens += tokens.size() - kept;
}

}  // namespace

DocumentReader::DocumentReader(const Checkpoint& checkpoint, const Tokenizer& tokenizer,
                               bool is_trained, size_t context_size)
    : tokenizer_(tokenizer),
      stored_(is_trained ? read_stored_embedding(checkpoint) : StoredEmbedding()),
      template_(RerankTemplate::load(checkpoint, tokenizer)),
      longest_(std::min(context_size, stored_.longest_input.value_or(SIZE_MAX))),
      leading_(tokenizer.with_bos({})),
      trailing_(tokenizer.trailing_tokens().begin(), tokenizer.trailing_tokens().end()) {}

std::string DocumentReader::prompt_named(const std::optional<std::string>& name) const {
  if (!name) return stored_.default_prompt();
  if (const auto found = stored_.prompts.find(*name); found != stored_.prompts.end())
    return found->second;
  const auto names = transformed(stored_.prompts, [](const auto& prompt) { return prompt.first; });
  throw RequestError("prompt_name",
                     names.empty()
                         ? "this model's files name no prompts; put its prefix in the text itself"
                         : fmt::format("this model has no prompt \"{:.80}\"; it has {}", *name,
                                       fmt::join(names, ", ")));
}

std::vector<Token> DocumentReader::tokens_of(std::string_view text) const {
  return tokenizer_.encode(text, Tokenizer::Specials::kAsText);
}

size_t DocumentReader::room_beside(size_t tokens) const {
  if (tokens < longest_) return longest_ - tokens;
  throw RequestError(
      "query",
      fmt::format(
          "an input may have {} tokens at most, but the model's own prompt and the query already "
          "take {}; shorten the query, or raise --ctx-size if the model allows more",
          longest_, tokens));
}

Document DocumentReader::read(std::string_view prompt, std::string_view text) const {
  Document document{leading_};
  append_tokens(tokens_of(fmt::format("{}{}", prompt, text)), document,
                room_beside(leading_.size() + trailing_.size()));
  append_tokens(trailing_, document);
  if (!stored_.pools_prompt && !prompt.empty() && !document.tokens.empty()) {
    document.first_pooled =
        std::min(leading_.size() + tokens_of(prompt).size(), document.tokens.size() - 1);
  }
  return document;
}

// The longer of the two gives way, down to half of the room.
Document DocumentReader::join(const std::vector<Token>& query,
                              const std::vector<Token>& text) const {
  const std::span<const Token> between = tokenizer_.pair_separator();
  const size_t room = room_beside(leading_.size() + between.size() + trailing_.size());
  const size_t shorter = std::min({query.size(), text.size(), room / 2});
  const size_t for_query = query.size() <= text.size() ? shorter : room - shorter;
  Document document{leading_};
  append_tokens(query, document, for_query);
  append_tokens(between, document);
  if (tokenizer_.marks_second_text()) document.second_text = document.tokens.size();
  append_tokens(text, document, room - for_query);
  append_tokens(trailing_, document);
  return document;
}

std::vector<Document> DocumentReader::fill_template(
    std::string_view query, const std::vector<std::string_view>& texts) const {
  MarkedText start;
  start.append(template_->before, false);
  start.append(query, true);
  start.append(template_->between, false);
  const std::vector<Token> end = tokenizer_.encode(template_->after, Tokenizer::Specials::kParse);
  room_beside(tokenizer_.encode(start).size() + end.size());
  return transformed(texts, [&](std::string_view text) {
    MarkedText whole = start;
    whole.append(text, true);
    whole.append(template_->after, false);
    Document document{tokenizer_.encode(whole)};
    if (document.tokens.size() <= longest_) return document;
    document.cut_tokens = document.tokens.size() - longest_;
    document.tokens.resize(longest_ - end.size());
    append_tokens(end, document);
    return document;
  });
}

std::vector<Document> DocumentReader::read_pairs(std::string_view query,
                                                 const std::vector<std::string_view>& texts) const {
  if (template_) return fill_template(query, texts);
  const std::vector<Token> first = tokens_of(fmt::format("{}{}", stored_.default_prompt(), query));
  return transformed(texts, [&](std::string_view text) { return join(first, tokens_of(text)); });
}

bool DocumentReader::is_framed(const std::vector<Token>& tokens) const {
  return tokens.size() >= leading_.size() + trailing_.size() &&
         std::equal(leading_.begin(), leading_.end(), tokens.begin()) &&
         std::equal(trailing_.rbegin(), trailing_.rend(), tokens.rbegin());
}

}  // namespace lathe
