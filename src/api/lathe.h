/* lathe as a C library. docs/c-api.md has an example, and the options and requests in full.
 *
 * Any thread may call any function. Text is UTF-8. A function that returns a negative status has
 * left a message for lathe_last_error. The library installs no signal handler, writes nothing to
 * the terminal, and never calls back into the program. */
#ifndef LATHE_H
#define LATHE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LATHE_API __attribute__((visibility("default")))

/* NOLINTBEGIN(modernize-use-using,modernize-redundant-void-arg,readability-identifier-naming) */

/* Handles are never reused, so one that is closed or zeroed gives LATHE_ERROR_CLOSED. So does every
 * call in a process that was forked while a model was open. */
typedef struct {
  uint64_t id;
} lathe_model;
typedef struct {
  uint64_t id;
} lathe_request;

typedef enum {
  LATHE_OK = 0,
  LATHE_PENDING = 1,          /* the timeout passed; call again */
  LATHE_DONE = 2,             /* the request has no more events */
  LATHE_ERROR_FAILED = -1,    /* a file, a download, memory or a device */
  LATHE_ERROR_INVALID = -2,   /* an argument, an option or a field of a request */
  LATHE_ERROR_TOO_LONG = -3,  /* the prompt does not fit the context */
  LATHE_ERROR_CLOSED = -4,    /* the handle, or the request's model */
  LATHE_ERROR_CANCELLED = -5, /* by lathe_cancel */
} lathe_status;

/* What lathe_submit does. The JSON is that of the server's route which is named. */
enum {
  /* /v1/chat/completions and /v1/completions. One event has the reply, or with "stream": true each
   * event has a chunk. */
  LATHE_CHAT = 1,
  LATHE_COMPLETE = 2,
  /* /v1/embeddings. One event, whose floats have a row for each input, or with "pooling": "none"
   * for each of its tokens. Its JSON is {"rows": [one count for each input], "tokens": N}. */
  LATHE_EMBED = 3,
  /* /v1/rerank. One event. */
  LATHE_RERANK = 4,
  /* {"prompt": text or token ids, "start": 1}, and perhaps "loops", "exit_threshold" and "lora".
   * One event, whose floats have a row for each token from index "start" on: that token's
   * log-probability, and that of the likeliest token in its place. */
  LATHE_SCORE = 5,
  /* /apply-template. One event, whose text is the prompt that a chat makes. */
  LATHE_RENDER = 6,
};

/* Flags of lathe_tokenize. */
enum {
  LATHE_TOKENS_BARE = 1, /* add none of the tokens that the model has around a text, such as BOS */
  LATHE_TOKENS_AS_TEXT = 2, /* a text that spells a special token stays text */
};

typedef enum { LATHE_LOG_INFO = 1, LATHE_LOG_WARNING = 2, LATHE_LOG_ERROR = 3 } lathe_log_level;

typedef struct {
  char stage[16]; /* "pulling" and "converting" count bytes, "loading" layers; empty before them */
  uint64_t done;
  uint64_t total;
} lathe_progress;

/* A timeout that never passes. */
#define LATHE_FOREVER (-1)

LATHE_API const char* lathe_version(void);

/* Why this thread's last failed call failed. Valid until its next failure. */
LATHE_API const char* lathe_last_error(void);

/* Takes the oldest line of the log, or gives NULL. The log keeps the last 256 lines. The text is
 * valid until this thread calls it again. `level` may be NULL. */
LATHE_API const char* lathe_read_log(lathe_log_level* level);

/* Starts to load a GGUF file, a Hugging Face folder or a hub name, and returns at once. `options`
 * is NULL or a JSON object with the flags of `lathe serve`, such as {"ctx_size": 4096}. Whatever
 * needs the model waits for it, and fails if loading did. Close the handle even then. */
LATHE_API lathe_status lathe_open(const char* name, const char* options, lathe_model* model);

/* Waits until the model is loaded, or gives LATHE_PENDING. `progress` may be NULL. */
LATHE_API lathe_status lathe_wait(lathe_model model, int timeout_ms, lathe_progress* progress);

/* Stops the model's loading and its requests, waits for that, and frees its memory. The requests
 * then give LATHE_ERROR_CLOSED, and must still be released. */
LATHE_API lathe_status lathe_close(lathe_model model);

/* A JSON object that describes the model. This and the results of the next two are valid until
 * this thread calls the same function again. */
LATHE_API lathe_status lathe_info(lathe_model model, const char** json);

LATHE_API lathe_status lathe_tokenize(lathe_model model, const char* text, size_t bytes, int flags,
                                      const int32_t** tokens, size_t* count);

/* The text also ends in a zero byte. Part of a character becomes U+FFFD. */
LATHE_API lathe_status lathe_detokenize(lathe_model model, const int32_t* tokens, size_t count,
                                        const char** text, size_t* bytes);

/* Starts a request, and returns at once. Requests that run at the same time share batches, and each
 * gets the result that it gets alone. What is wrong with the JSON is told by lathe_next. */
LATHE_API lathe_status lathe_submit(lathe_model model, int task, const char* json,
                                    lathe_request* request);

/* Moves on to the request's next event and gives LATHE_OK, or else LATHE_PENDING, LATHE_DONE or an
 * error. The request goes on whether or not its events are taken. */
LATHE_API lathe_status lathe_next(lathe_request request, int timeout_ms);

/* These three read the current event. Their results are valid until lathe_next or lathe_release is
 * called for the request. */
LATHE_API lathe_status lathe_event_json(lathe_request request, const char** json);
/* What the event adds to the first choice's answer, without reasoning and tool calls. The text also
 * ends in a zero byte, and `bytes` may be NULL. */
LATHE_API lathe_status lathe_event_text(lathe_request request, const char** text, size_t* bytes);
/* `rows` times `width` values, row after row. There are no rows unless the task has floats. */
LATHE_API lathe_status lathe_event_floats(lathe_request request, const float** values, size_t* rows,
                                          size_t* width);

/* Stops the request. lathe_next then gives LATHE_ERROR_CANCELLED, also where it is waiting. */
LATHE_API lathe_status lathe_cancel(lathe_request request);

/* Stops the request if it is still running, and frees its handle. */
LATHE_API lathe_status lathe_release(lathe_request request);

/* NOLINTEND(modernize-use-using,modernize-redundant-void-arg,readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
