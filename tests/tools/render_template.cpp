// Renders chat templates for tests/e2e/test_templates.py. Each line of standard input is a JSON
// object with `template` and `special_tokens`, or else `model`; then `messages`, `variables` and
// `ending`. Each line of output has `text` and `from_request`, or else `error`.

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/checkpoint.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace lathe {
namespace {

ChatTemplate template_for(const Json& job) {
  if (job.contains("template")) {
    return ChatTemplate::from_source(job["template"], "the template", job.at("special_tokens"));
  }
  const Checkpoint checkpoint(job.at("model").get<std::string>());
  return ChatTemplate::load(checkpoint, Tokenizer(checkpoint)).value();
}

Json run_job(const Json& job) {
  using Ending = ChatTemplate::Ending;
  const Ending ending = job.at("ending") == "new"        ? Ending::kNewReply
                        : job.at("ending") == "continue" ? Ending::kContinueLast
                                                         : Ending::kClosed;
  try {
    const MarkedText prompt =
        template_for(job).render(job.at("messages"), job.at("variables"), ending);
    Json spans = Json::array();
    for (const auto& [begin, end] : prompt.from_request) spans.push_back({begin, end});
    return {{"text", prompt.text}, {"from_request", spans}};
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace
}  // namespace lathe

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << lathe::dump_json(lathe::run_job(lathe::parse_json(line, "a job"))) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
