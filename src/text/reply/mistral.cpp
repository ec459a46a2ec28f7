// Mistral 7B v0.3, Nemo and Small up to 3.1, and then the later models, of which only some write
// ids:
//
//   [TOOL_CALLS][{"name": "weather", "arguments": {"city": "Oslo"}, "id": "a1b2c3d4e"}]
//
//   [TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]{"city": "Oslo"}

#include "base/strings.h"
#include "text/reply/json_calls.h"

namespace lathe::reply {
namespace {

constexpr std::string_view kMistralCalls = "[TOOL_CALLS]";

// The templates refuse an id of any other length.
constexpr size_t kMistralIdBytes = 9;

Pattern mistral_id(std::string_view before, std::string_view after) {
  std::vector<Pattern> parts(
      kMistralIdBytes, one_of("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"));
  parts.insert(parts.begin(), literal(before));
  parts.push_back(literal(after));
  return Pattern::optional(Pattern::sequence(parts));
}

std::string numbered_mistral_id(std::string_view /*name*/, size_t number) {
  return fmt::format("c{:0{}}", number, kMistralIdBytes - 1);
}

std::vector<std::string> mistral_markers(Tools /*tools*/) { return {std::string(kMistralCalls)}; }

Pattern listed_mistral_call(Tools tools) {
  return Pattern::sequence({literal("{"), json_call_members(tools, "arguments"),
                            mistral_id(R"(, "id": ")", "\""), literal("}")});
}

Pattern mistral_call(Tools tools) {
  const Pattern id = mistral_id("[CALL_ID]", "");
  const auto name_and_arguments = [&](const Tool& tool) {
    return Pattern::sequence({literal(tool.name), id, literal("[ARGS]"), json_arguments(tool)});
  };
  return Pattern::sequence({literal(kMistralCalls), any_tool(tools, name_and_arguments)});
}

}  // namespace

constexpr Framing kMistralFraming{.sign = "[THINK]",
                                  .reasoning_open = "[THINK]",
                                  .reasoning_close = "[/THINK]",
                                  .markup = {.own_markers = "[THINK] [/THINK]"}};

constexpr CallFormat kMistralListFormat{.name = "mistral-list",
                                        .recognizes =
                                            [](std::string_view prompt) {
                                              return contains(prompt, kMistralCalls) &&
                                                     contains(prompt, R"([{"name": "probe", ")");
                                            },
                                        .markers = mistral_markers,
                                        .call = listed_mistral_call,
                                        .reader = json_call_reader,
                                        .is_list = true,
                                        .calls_open = kMistralCalls,
                                        .markup = {.own_markers = kMistralCalls},
                                        .call_id = numbered_mistral_id};

constexpr CallFormat kMistralFormat{
    .name = "mistral",
    .recognizes = [](std::string_view prompt) { return contains(prompt, "[TOOL_CALLS]probe["); },
    .markers = mistral_markers,
    .call = mistral_call,
    .reader =
        [](Tools) {
          return named_json_reader({kMistralCalls, "["});
        },
    .markup = {.own_markers = "[TOOL_CALLS] [ARGS]", .other_markers = "[CALL_ID]"},
    .reserved_bytes = "[",
    .needs_results_in_order = true,
    .call_id = numbered_mistral_id};

}  // namespace lathe::reply
