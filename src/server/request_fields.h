#pragma once

#include "engine/request.h"
#include "server/fields.h"
#include "server/service.h"

// The fields that shape a reply. Every route that generates reads them here, under the names of all
// four APIs and of vLLM, so that none is honoured on one route and ignored on another.
namespace lathe::server {

// What llama.cpp's and vLLM's clients send for "no limit" or "any".
constexpr int64_t kUnset = -1;

// What a route's replies have room for. It reads these fields itself, and the others are refused.
struct Offers {
  bool choices = false;
  bool logprobs = false;
  bool counts_logprobs = false;  // `logprobs` is a number of alternatives, and not a switch
  bool echo = false;
  bool suffix = false;
  bool tools = false;
  bool llama_server_reply = false;
};

// The server's defaults, with the body's sampling, limits, stops and depth. It has no prompt yet.
Request read_request(const Field& body, const Offers& offers, const Service& service);
void read_depth(const Field& body, Request& request);
// The scale of the model's adapter, from llama-server's list of ids and scales, in which one that
// is left out has 0. The second takes a body, whose `lora` may be such a list.
float read_adapter_list(const Field& list, const Service& service);
float read_adapter_scale(const Field& body, const Service& service);

Token read_token(const Field& id, const Service& service);

}  // namespace lathe::server
