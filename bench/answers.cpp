// Writes random answers under schemas, for bench/schemas.py. It reads a schema from each line, and
// prints a line of JSON with `refusal`, or with the `answers` that finished and any `failure`.
#include <iostream>

#include "text/grammar/replies.h"

namespace lathe::grammar {
namespace {

constexpr int kMostTokens = 1500;

Json answers_under(const std::string& schema, int count) {
  std::optional<Pattern> pattern;
  try {
    pattern = schema_pattern(schema, Pattern::Strictness::kStrict, Pattern::Order::kAsDeclared);
  } catch (const Error& error) {
    return {{"refusal", error.what()}};
  }
  Json report = {{"answers", Json::array()}};
  std::mt19937 random(schema.size());
  try {
    for (int attempt = 0; attempt < count; ++attempt) {
      const std::optional<std::string> answer = Writer(*pattern).improvise(random, kMostTokens);
      if (answer) report["answers"].push_back(*answer);
    }
  } catch (const Error& error) {
    report["failure"] = error.what();
  }
  return report;
}

}  // namespace
}  // namespace lathe::grammar

int main(int argc, char** argv) {
  const int count = argc > 1 ? std::stoi(argv[1]) : 1;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << lathe::dump_json(lathe::grammar::answers_under(line, count)) << '\n';
  }
}
