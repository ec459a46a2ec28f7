#include "server/embeddings.h"
#include "server/route.h"

#include <bit>
#include <nlohmann/json.hpp>

#include "base/base64.h"
#include "server/body.h"

namespace lathe::server::openai {
namespace {

std::string floats_in_base64(const std::vector<float>& values) {
  static_assert(std::endian::native == std::endian::little);
  return encode_base64(
      {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
}

// The official client asks for base64 unprompted, and could not tell unpooled vectors apart in it.
Json embedding_json(const Embedded& result, const EmbeddingRequest& asked, bool in_base64) {
  if (!asked.is_pooled()) return result.vectors;
  if (in_base64) return floats_in_base64(result.vectors.at(0));
  return result.vectors.at(0);
}

}  // namespace

void create_embeddings(const Service& service, Exchange& exchange) {
  const Field body = read_body(exchange);
  const Field encoding = body["encoding_format"];
  const bool in_base64 = encoding.equals("base64");
  encoding.expect(!encoding || in_base64 || encoding.equals("float"), "float or base64");
  const EmbeddingRequest asked = read_embedding_request(body, body["input"], service);

  Json data = Json::array();
  for (const Embedded& result : embed(asked, service, exchange)) {
    data.push_back({{"object", "embedding"},
                    {"index", data.size()},
                    {"embedding", embedding_json(result, asked, in_base64)}});
  }
  exchange.reply(json_reply(
      {{"object", "list"},
       {"data", std::move(data)},
       {"model", service.options.model_name},
       {"usage", {{"prompt_tokens", asked.tokens()}, {"total_tokens", asked.tokens()}}}}));
}

}  // namespace lathe::server::openai
