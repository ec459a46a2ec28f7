/* Prints a model's answer as it is written: chat MODEL QUESTION
 *
 * Build it with CMake, or: cc chat.c $(pkg-config --cflags --libs lathe) -o chat */
#include <inttypes.h>
#include <lathe.h>
#include <stdio.h>
#include <stdlib.h>

/* A larger program would use its JSON library. The caller frees the result. */
static char* request_for(const char* question) {
  char* json = NULL;
  size_t size = 0;
  FILE* out = open_memstream(&json, &size);
  if (out == NULL) return NULL;
  fputs("{\"stream\": true, \"messages\": [{\"role\": \"user\", \"content\": \"", out);
  for (const unsigned char* at = (const unsigned char*)question; *at != 0; ++at) {
    const int must_escape = *at < ' ' || *at == '"' || *at == '\\';
    fprintf(out, must_escape ? "\\u%04x" : "%c", *at);
  }
  fputs("\"}], \"max_tokens\": 200, \"temperature\": 0}", out);
  fclose(out);
  return json;
}

static lathe_status wait_for(lathe_model model) {
  lathe_progress progress;
  lathe_status status;
  while ((status = lathe_wait(model, 1000, &progress)) == LATHE_PENDING) {
    if (progress.total == 0) continue;
    fprintf(stderr, "%s: %" PRIu64 "%%\n", progress.stage, 100 * progress.done / progress.total);
  }
  return status;
}

static lathe_status print_answer(lathe_model model, const char* question) {
  char* json = request_for(question);
  lathe_request request;
  lathe_status status = lathe_submit(model, LATHE_CHAT, json, &request);
  free(json);
  if (status != LATHE_OK) return status;
  while ((status = lathe_next(request, LATHE_FOREVER)) == LATHE_OK) {
    const char* text;
    if (lathe_event_text(request, &text, NULL) == LATHE_OK) fputs(text, stdout);
    fflush(stdout);
  }
  putchar('\n');
  lathe_release(request);
  return status;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s MODEL QUESTION\n", argv[0]);
    return 2;
  }
  lathe_model model;
  lathe_status status = lathe_open(argv[1], "{\"ctx_size\": 1024}", &model);
  if (status == LATHE_OK) status = wait_for(model);
  if (status == LATHE_OK) status = print_answer(model, argv[2]);
  if (status < 0) fprintf(stderr, "error: %s\n", lathe_last_error());
  lathe_close(model);
  return status < 0;
}
