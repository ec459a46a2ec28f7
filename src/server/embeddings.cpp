#include "server/embeddings.h"

#include <algorithm>
#include <numeric>

#include "base/log.h"
#include "engine/plan/plan.h"
#include "engine/text_cap.h"
#include "server/raw_prompt.h"
#include "server/request_fields.h"

namespace lathe::server {
namespace {

StateQuery::Pooling read_pooling(const Field& pooling) {
  if (pooling.equals("mean")) return StateQuery::Pooling::kMean;
  if (pooling.equals("cls")) return StateQuery::Pooling::kFirst;
  if (pooling.equals("last")) return StateQuery::Pooling::kLast;
  if (pooling.equals("none")) return StateQuery::Pooling::kNone;
  pooling.reject("must be mean, cls, last or none");
}

// The state after a loop is the final state of a run that has just that many and leaves none early.
void read_loop(const Field& loop, const ChatEngine& engine, Request& request) {
  const std::optional<Looping>& looping = engine.dimensions().looping;
  if (!looping) loop.reject("is for looped models, and this model has no loops; leave it out");
  request.loops = loop.integer(1, static_cast<int64_t>(engine.plan().depths.most_loops()));
  if (looping->has_exit_gate) request.exit_threshold = 1;
}

// Any model has hidden states, but a chat model's make poor embeddings. A client that asks for
// another model by name would take them for that model's.
void require_intent(const Field& body, const Service& service) {
  const ServiceOptions& options = service.options;
  const std::string name = body["model"].text();
  if (service.engine.trained_pooling() || options.embeds_for_any_name || options.pooling ||
      name.empty() || service.is_named(name) || body["layer"] || body["loop"] || body["pooling"]) {
    return;
  }
  throw HttpError(404, fmt::format("the model \"{:.200}\" is not served. This server has {}, which "
                                   "was not trained to embed; for its hidden states, give its name",
                                   name, options.model_name));
}

// LangChain sends the ids of OpenAI's tokenizer unless it is told not to, and those mean other
// words here. They lack the tokens that an embedding model has around each text.
Document read_ids(const Field& input, const Service& service) {
  const ChatEngine& engine = service.engine;
  const auto refuse = [&] {
    input.reject(
        "holds token ids that are not this model's; send text, which LangChain's "
        "OpenAIEmbeddings does with check_embedding_ctx_length=False");
  };
  const auto vocabulary = static_cast<int64_t>(engine.vocabulary_size());
  if (engine.trained_pooling() && input.is_array()) {
    for (const Field& id : input) {
      if (!id.is_string() && id.integer(0) >= vocabulary) refuse();
    }
  }
  Document document{read_mixed_prompt(input, service, Tokenizer::Specials::kAsText)};
  std::vector<Token>& tokens = document.tokens;
  const DocumentReader& reader = engine.documents();
  if (engine.trained_pooling() && !reader.is_framed(tokens)) refuse();
  document.cut_tokens = tokens.size() - std::min(tokens.size(), reader.longest_input());
  const size_t kept_end =
      engine.trained_pooling() ? engine.tokenizer().trailing_tokens().size() : 0;
  const auto end = tokens.end() - std::min(kept_end, reader.longest_input());
  tokens.erase(end - document.cut_tokens, end);
  return document;
}

// llama-server also takes an object, whose parts it joins with nothing between them.
std::string text_of(const Field& input) {
  if (input.is_string()) return input.string();
  const Field plain = prompt_string_of(input);
  const Field parts = input["content"];
  if (!parts) return plain.string();
  std::string text;
  for (const Field& part : parts) {
    if (!part["type"].equals("text")) part.reject("must have the type text: only text is embedded");
    text += part["text"].string();
  }
  return text;
}

Document read_text(const Field& input, std::string_view prompt, bool truncates,
                   const Service& service) {
  const ChatEngine& engine = service.engine;
  const std::string text = text_of(input);
  if (!truncates) require_within_text_cap(text.size(), engine.tokenizer(), engine.context_size());
  Document document;
  try {
    document = engine.documents().read(prompt, text);
  } catch (const Error& error) {
    input.reject(fmt::format("cannot be tokenized: {}", error.what()));
  }
  if (document.tokens.empty()) input.reject("must not be empty");
  return document;
}

void read_state_query(const Field& body, const Service& service, EmbeddingRequest& asked) {
  Request& request = asked.request;
  StateQuery& query = *request.state_query;
  request.owner = service.owner;
  read_depth(body, request);
  request.adapter_scale = read_adapter_scale(body, service);
  if (const Field loop = body["loop"]) read_loop(loop, service.engine, request);
  const bool ranks = service.engine.trained_pooling() == StoredPooling::kRank;
  if (const Field pooling = body["pooling"]) {
    query.pooling = read_pooling(pooling);
  } else if (ranks) {
    throw RequestError("model",
                       "this model was trained to rank; use /v1/rerank, or an embedding model");
  } else {
    query.pooling = service.options.pooling.value_or(query.pooling);
  }
  if (const Field layer = body["layer"]) {
    query.layer = layer.integer(0, static_cast<int64_t>(service.engine.dimensions().layers));
  }
  asked.takes_pooled_head = asked.is_pooled() && !query.layer && !ranks;
}

// In this order, an input that is too long is likely to be refused before the rest are tokenized.
std::vector<size_t> longest_first(const std::vector<Field>& inputs) {
  std::vector<size_t> order(inputs.size());
  std::iota(order.begin(), order.end(), 0);
  const auto length = [&](size_t index) {
    const Field& input = inputs[index];
    return input.is_string() ? input.string().size() : input.is_array() ? input.size() : SIZE_MAX;
  };
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return length(a) > length(b); });
  return order;
}

}  // namespace

void require_whole(const Document& document, const Field& input, const Service& service) {
  if (document.cut_tokens == 0) return;
  const size_t tokens = document.tokens.size() + document.cut_tokens;
  const size_t longest = service.engine.documents().longest_input();
  if (!service.engine.trained_pooling()) throw ContextOverflow(tokens, longest);
  input.reject(
      fmt::format("exceeds the context length: it makes {} tokens, but the model reads {} at most; "
                  "split it, or set "
                  "\"truncate\" to true",
                  tokens, longest));
}

EmbeddingRequest read_embedding_request(const Field& body, const Field& input,
                                        const Service& service, bool usually_truncates) {
  const ChatEngine& engine = service.engine;
  require_intent(body, service);
  EmbeddingRequest asked(engine);
  read_state_query(body, service, asked);
  asked.normalizes = body["normalize"].boolean_or(asked.normalizes);
  const size_t width =
      asked.takes_pooled_head ? engine.pooled_head_outputs() : engine.dimensions().width;
  if (const Field dimensions = body["dimensions"]) {
    asked.dimensions = dimensions.integer(1, static_cast<int64_t>(width));
  }
  const Field name = body["prompt_name"];
  const std::string prompt =
      engine.documents().prompt_named(name ? std::optional(name.string()) : std::nullopt);
  const bool truncates = body["truncate"].boolean_or(usually_truncates);
  size_t vectors = 0;
  const std::vector<Field> inputs = split_prompts(input, kMaxEmbeddingInputs);
  asked.documents.resize(inputs.size());
  for (const size_t index : longest_first(inputs)) {
    const Field& one = inputs[index];
    Document document = one.is_string() || one.is_object()
                            ? read_text(one, prompt, truncates, service)
                            : read_ids(one, service);
    if (!truncates) require_whole(document, one, service);
    vectors += asked.is_pooled() ? 1 : document.tokens.size();
    if (vectors * width > service.options.most_embedding_values) {
      input.reject(fmt::format("would give over {} numbers; send less at once",
                               service.options.most_embedding_values));
    }
    asked.documents[index] = std::move(document);
  }
  return asked;
}

std::vector<Embedded> embed(const EmbeddingRequest& asked, const Service& service,
                            Exchange& exchange) {
  std::vector<Embedded> results =
      lathe::embed(service.engine, asked, [&] { require_client(exchange); });
  log::info("embedded {} tokens in {} texts", asked.tokens(), results.size());
  return results;
}

}  // namespace lathe::server
