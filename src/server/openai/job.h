#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "engine/request.h"
#include "server/fields.h"
#include "server/service.h"

namespace lathe::server::openai {

// Prompts times `n`.
constexpr size_t kMaxChoices = 128;

struct Prompt {
  Request request;
  std::optional<std::string> echo;  // the text that each of its choices begins with
};

// What a chat or text completion asks for.
struct Job {
  std::vector<Prompt> prompts;
  size_t choices_per_prompt = 1;
  bool stream = false;
  bool stream_usage = false;
};

// These read the fields that both kinds of completion have. The job has no prompts yet, and the
// request no prompt.
Job read_job(const Field& body);
Request read_request(const Field& body, const Service& service);

Token read_token(const Field& id, const Service& service);

}  // namespace lathe::server::openai
