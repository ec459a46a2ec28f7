#pragma once

#include <string_view>

#include "base/json.h"
#include "server/fields.h"
#include "server/http.h"
#include "server/openai/choice.h"
#include "server/service.h"

namespace lathe::server::openai {

// What a chat or text completion asks for.
struct Completion {
  std::vector<Prompt> prompts;
  size_t choices_per_prompt = 1;
  bool stream = false;
  bool stream_usage = false;
  bool stream_timings = false;  // in each chunk
};

// Reads the fields that both kinds of completion have. It has no prompts yet.
Completion read_completion(const Field& body);

enum class PartKind { kWhole, kFirstChunk, kChunk };

// What differs between the replies of chat and text completions.
struct ReplyFormat {
  std::string_view id_prefix;
  std::string_view object;
  std::string_view chunk_object;
  void (*write_text)(const Part& part, PartKind kind, Json& choice);
  Json (*write_logprobs)(const std::vector<ScoredToken>& tokens, const Tokenizer& tokenizer);
  // If set, a choice's first stretch follows a chunk of its own.
  void (*write_opening)(const Part& next, Json& choice) = nullptr;
};

// Runs it and sends its reply, streamed or whole. If the engine refuses any of the prompts,
// throws before it has sent anything.
void run_completion(const Completion& completion, const ReplyFormat& format, const Service& service,
                    Exchange& exchange);

}  // namespace lathe::server::openai
