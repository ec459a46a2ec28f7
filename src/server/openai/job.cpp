#include "server/openai/job.h"

#include "server/raw_prompt.h"

namespace lathe::server::openai {

Job read_job(const Field& body) {
  Job job;
  if (const Field n = body["n"]) job.choices_per_prompt = n.integer(1, kMaxChoices);
  job.stream = body["stream"].boolean_or(false);
  job.stream_usage = body["stream_options"]["include_usage"].boolean_or(false);
  return job;
}

}  // namespace lathe::server::openai
