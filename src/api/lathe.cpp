// The functions of lathe.h: each checks its arguments, and lets no exception out.
#include "api/lathe.h"

#include <new>
#include <span>
#include <type_traits>
#include <utility>

#include "api/library.h"
#include "api/options.h"
#include "api/status.h"
#include "base/utf8.h"
#include "text/tokenizer.h"

namespace lathe::api {
namespace {

static_assert(std::is_same_v<Token, int32_t>);
static_assert(static_cast<int>(log::Level::kInfo) == LATHE_LOG_INFO &&
              static_cast<int>(log::Level::kError) == LATHE_LOG_ERROR);

constexpr const char* kOutOfMemory = "out of memory; use a smaller model, ctx_size or batch_size";

thread_local const char* last_error = "";

lathe_status note_error(lathe_status status, const char* message) noexcept {
  thread_local std::string kept;
  try {
    kept = utf8::repair(status == LATHE_ERROR_CLOSED ? message : naming_options(message));
    last_error = kept.c_str();
  } catch (...) {
    last_error = kOutOfMemory;
  }
  return status;
}

// `body` returns a status, or nothing for LATHE_OK.
template <class Body>
lathe_status guarded(const Body& body) {
  try {
    if constexpr (std::is_void_v<decltype(body(Library::get()))>) {
      body(Library::get());
      return LATHE_OK;
    } else {
      return body(Library::get());
    }
  } catch (const Refusal& refusal) {
    return note_error(refusal.status, refusal.what());
  } catch (const ContextOverflow& error) {
    return note_error(LATHE_ERROR_TOO_LONG, error.what());
  } catch (const RequestError& error) {
    return note_error(LATHE_ERROR_INVALID, error.what());
  } catch (const UsageError& error) {
    return note_error(LATHE_ERROR_INVALID, error.what());
  } catch (const std::bad_alloc&) {
    return note_error(LATHE_ERROR_FAILED, kOutOfMemory);
  } catch (const std::exception& error) {
    return note_error(LATHE_ERROR_FAILED, error.what());
  }
}

template <class Value>
Value* not_null(Value* pointer, const char* name) {
  if (pointer == nullptr) fail<UsageError>("{} must not be null", name);
  return pointer;
}

// A result that a failed call leaves empty.
template <class Value>
Value& result(Value* pointer, const char* name) {
  return *not_null(pointer, name) = Value{};
}

std::string_view require_utf8(std::string_view text, const char* name) {
  const size_t sound = utf8::well_formed_prefix(text);
  if (sound < text.size()) fail<UsageError>("{} is not UTF-8 at byte {}", name, sound);
  return text;
}

std::vector<Token> tokens_of(const Tokenizer& tokenizer, std::string_view text, int flags) {
  using Specials = Tokenizer::Specials;
  if ((flags & ~(LATHE_TOKENS_BARE | LATHE_TOKENS_AS_TEXT)) != 0)
    fail<UsageError>("flags has a bit that is not one of LATHE_TOKENS_*");
  const bool is_as_text = (flags & LATHE_TOKENS_AS_TEXT) != 0;
  std::vector<Token> tokens =
      tokenizer.encode(text, is_as_text ? Specials::kAsText : Specials::kParse);
  if ((flags & LATHE_TOKENS_BARE) != 0) return tokens;
  return tokenizer.with_added_tokens(std::move(tokens));
}

std::string text_of_tokens(const Engine& engine, std::span<const Token> tokens) {
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] >= 0 && std::cmp_less(tokens[i], engine.vocabulary_size())) continue;
    fail<UsageError>("tokens[{}] must be from 0 to {}", i, engine.vocabulary_size() - 1);
  }
  return utf8::repair(engine.tokenizer().decode(tokens));
}

}  // namespace
}  // namespace lathe::api

// GCC would not export them from within a namespace.
using namespace lathe;
using namespace lathe::api;

extern "C" {

const char* lathe_version() { return LATHE_VERSION; }

const char* lathe_last_error() { return last_error; }

const char* lathe_read_log(lathe_log_level* level) {
  thread_local std::string text;
  try {
    const std::optional<Library::LogLine> line = Library::get().take_log_line();
    if (!line) return nullptr;
    if (level != nullptr) *level = static_cast<lathe_log_level>(line->level);
    text = naming_options(line->text);
    return text.c_str();
  } catch (const std::exception&) {
    return nullptr;
  }
}

lathe_status lathe_open(const char* name, const char* options, lathe_model* model) {
  return guarded([&](Library& library) {
    lathe_model& opened = result(model, "model");
    if (*not_null(name, "name") == '\0') fail<UsageError>("the model's name must not be empty");
    opened =
        library.open(name, std::string(require_utf8(options == nullptr ? "" : options, "options")));
  });
}

lathe_status lathe_wait(lathe_model model, int timeout_ms, lathe_progress* progress) {
  return guarded([&](Library& library) {
    const std::shared_ptr<OpenModel> open = library.find(model);
    const bool is_loaded = open->wait(timeout_ms);
    if (progress != nullptr) *progress = open->progress();
    return is_loaded ? LATHE_OK : LATHE_PENDING;
  });
}

lathe_status lathe_close(lathe_model model) {
  return guarded([&](Library& library) { library.close(model); });
}

lathe_status lathe_info(lathe_model model, const char** json) {
  return guarded([&](Library& library) {
    thread_local std::string kept;
    result(json, "json");
    const std::shared_ptr<OpenModel> open = library.find(model);
    kept = describe_model(open->service(), open->facts());
    *json = kept.c_str();
  });
}

lathe_status lathe_tokenize(lathe_model model, const char* text, size_t bytes, int flags,
                            const int32_t** tokens, size_t* count) {
  return guarded([&](Library& library) {
    thread_local std::vector<Token> kept;
    result(tokens, "tokens");
    result(count, "count");
    const std::string_view given = require_utf8({not_null(text, "text"), bytes}, "text");
    const std::shared_ptr<OpenModel> open = library.find(model);
    kept = tokens_of(open->service().engine.tokenizer(), given, flags);
    *tokens = kept.data();
    *count = kept.size();
  });
}

lathe_status lathe_detokenize(lathe_model model, const int32_t* tokens, size_t count,
                              const char** text, size_t* bytes) {
  return guarded([&](Library& library) {
    thread_local std::string kept;
    result(text, "text");
    if (count > 0) not_null(tokens, "tokens");
    const std::shared_ptr<OpenModel> open = library.find(model);
    kept = text_of_tokens(open->service().engine, {tokens, count});
    *text = kept.c_str();
    if (bytes != nullptr) *bytes = kept.size();
  });
}

lathe_status lathe_submit(lathe_model model, int task, const char* json, lathe_request* request) {
  return guarded([&](Library& library) {
    lathe_request& started = result(request, "request");
    std::string body(require_utf8(not_null(json, "json"), "json"));
    started = library.submit(model, task_numbered(task), std::move(body));
  });
}

lathe_status lathe_next(lathe_request request, int timeout_ms) {
  return guarded([&](Library& library) { return library.find(request)->next(timeout_ms); });
}

lathe_status lathe_event_json(lathe_request request, const char** json) {
  return guarded([&](Library& library) {
    result(json, "json");
    *json = library.find(request)->event().json.c_str();
  });
}

lathe_status lathe_event_text(lathe_request request, const char** text, size_t* bytes) {
  return guarded([&](Library& library) {
    result(text, "text");
    const std::shared_ptr<Call> call = library.find(request);
    const std::string& own = call->event_text();
    *text = own.c_str();
    if (bytes != nullptr) *bytes = own.size();
  });
}

lathe_status lathe_event_floats(lathe_request request, const float** values, size_t* rows,
                                size_t* width) {
  return guarded([&](Library& library) {
    result(values, "values");
    result(rows, "rows");
    result(width, "width");
    const std::shared_ptr<Call> call = library.find(request);
    const CallEvent& event = call->event();
    *values = event.floats.data();
    *width = event.width;
    if (event.width > 0) *rows = event.floats.size() / event.width;
  });
}

lathe_status lathe_cancel(lathe_request request) {
  return guarded([&](Library& library) { library.find(request)->cancel(); });
}

lathe_status lathe_release(lathe_request request) {
  return guarded([&](Library& library) { library.release(request); });
}

}  // extern "C"
