// Llama 3.1 to 3.3, which make one call in a reply:
//
//   {"name": "weather", "parameters": {"city": "Oslo"}}

#include "base/strings.h"
#include "text/reply/json_calls.h"

namespace lathe::reply {
namespace {

// The models often copy this from the tool's description.
constexpr std::string_view kTypeMember = R"("type": "function", )";

// There is no tag, so only a tool's name tells a call from JSON in an answer.
std::vector<std::string> llama3_markers(Tools tools) {
  std::vector<std::string> markers;
  for (const Tool& tool : tools) {
    for (const std::string_view type : {std::string_view(), kTypeMember}) {
      markers.push_back(fmt::format(R"({{{}"name": "{}", "parameters")", type, tool.name));
    }
  }
  return markers;
}

Pattern llama3_call(Tools tools) {
  return Pattern::sequence({literal("{"), Pattern::optional(literal(kTypeMember)),
                            json_call_members(tools, "parameters"), literal("}")});
}

}  // namespace

constexpr CallFormat kLlama3Format{.name = "llama3",
                                   .recognizes =
                                       [](std::string_view prompt) {
                                         return contains(prompt,
                                                         R"({"name": "probe", "parameters")");
                                       },
                                   .markers = llama3_markers,
                                   .call = llama3_call,
                                   .reader = json_call_reader,
                                   .allows_several = false};

}  // namespace lathe::reply
