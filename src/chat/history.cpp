#include "chat/history.h"

#include <algorithm>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/json_members.h"
#include "base/json_reader.h"
#include "base/strings.h"
#include "chat/probe.h"
#include "engine/request.h"
#include "text/reply/framing.h"
#include "text/reply/json_calls.h"

namespace lathe::chat {
namespace {

// As for a request's body, which counts arguments in a string as one value.
constexpr size_t kMaxArgumentValues = size_t{1} << 21;

constexpr const char* kResultsFlag = "holds_results";

bool is_system(const Json& message) { return message.at("role") == "system"; }
bool is_result(const Json& message) { return message.at("role") == "tool"; }
std::string& content_of(Json& message) { return message["content"].get_ref<std::string&>(); }

void extend(std::string& text, std::string_view separator, std::string_view more) {
  if (!text.empty() && !more.empty()) text += separator;
  text += more;
}

// A conversation in which other text is put on the user's side. Many templates want the roles to
// alternate, so such text joins the user's turns on either side of it.
class Rewritten {
 public:
  void add(Json message) {
    if (std::exchange(joins_next_, false) && message.at("role") == "user") {
      extend(content_of(messages_.back()), "\n\n", content_of(message));
    } else {
      messages_.push_back(std::move(message));
    }
  }

  void add_as_user(const std::string& text) {
    joins_next_ = !messages_.empty() && messages_.back().at("role") == "user";
    add({{"role", "user"}, {"content", text}});
    joins_next_ = true;
  }

  void add_results(const std::string& text) {
    add_as_user(text);
    messages_.back()[kResultsFlag] = true;
  }

  Json take() { return std::move(messages_); }

 private:
  Json messages_ = Json::array();
  bool joins_next_ = false;
};

// Returns whether there was any.
bool erase_billing_lines(std::string& text) {
  constexpr std::string_view kHeader = "x-anthropic-billing-header:";
  if (!contains(text, kHeader)) return false;
  std::string kept;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    rest.remove_prefix(line.size());
    if (!line.starts_with(kHeader)) {
      kept += line;
    } else if (kept.empty()) {
      rest = without_leading(rest);
    } else if (!line.ends_with('\n')) {
      kept.pop_back();
    }
  }
  const bool erased = kept.size() != text.size();
  text = std::move(kept);
  return erased;
}

Json as_object_if_possible(Json arguments, JsonReader& reader) {
  if (arguments.is_null()) return Json::object();
  if (arguments.is_object()) return arguments;
  if (!arguments.is_string()) return dump_json(arguments);
  const auto& text = arguments.get_ref<const std::string&>();
  if (without_leading(text).empty()) return Json::object();
  try {
    Json parsed = reader.read(text);
    return std::move(parsed.is_object() ? parsed : arguments);
  } catch (const Error&) {
    return arguments;
  }
}

template <class Visit>
void for_each_arguments(Json& messages, Visit visit) {
  for (Json& message : messages) {
    if (!message.contains("tool_calls")) continue;
    for (Json& call : message["tool_calls"]) visit(call["function"]["arguments"]);
  }
}

// Removes the result that names the call from `results`, or else the first; null if there is none.
Json take_result(std::deque<Json>& results, const Json& call) {
  if (results.empty()) return nullptr;
  // Results nearly always come in order, and a bound keeps the search linear.
  const auto last = results.begin() + static_cast<ptrdiff_t>(std::min<size_t>(results.size(), 64));
  auto found = std::find_if(results.begin(), last, [&](const Json& result) {
    return call.contains("id") && result.value("tool_call_id", Json()) == call["id"];
  });
  if (found == last) found = results.begin();
  Json result = std::move(*found);
  results.erase(found);
  return result;
}

bool has_several_calls(const Json& message) {
  return message.contains("tool_calls") && message["tool_calls"].size() > 1;
}

// Removes the results that start at `next`, and moves it past them.
std::deque<Json> take_results(Json& messages, size_t& next) {
  std::deque<Json> results;
  while (next < messages.size() && is_result(messages[next])) {
    results.push_back(std::move(messages[next++]));
  }
  return results;
}

void extend_reasoning(Json& message, std::string_view text) {
  Json& reasoning = message["reasoning_content"];
  if (!reasoning.is_string()) reasoning = "";
  extend(reasoning.get_ref<std::string&>(), "\n\n", text);
}

reply::PastCall past_call(const Json& call) {
  const Json& function = call.at("function");
  const Json& arguments = function.at("arguments");
  if (arguments.is_string()) return {text_in(function, "name"), arguments.get<std::string>()};
  return {text_in(function, "name"), reply::dump_spaced_json(arguments), &arguments};
}

// Follows the calls and results since the user last spoke.
class Adviser {
 public:
  explicit Adviser(const reply::Advice& advice) : advice_(advice) {}

  void hear_user() {
    exchanges_.clear();
    results_ = 0;
    repeats_ = 0;
  }

  // The results are in the order of the calls.
  std::string_view hear(const Json& calls, const std::deque<Json>& results) {
    bool is_repeat = true;
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string call = i < calls.size() ? dump_json(calls[i].at("function")) : "";
      if (exchanges_.insert(call + text_in(results[i], "content")).second) is_repeat = false;
    }
    results_ += results.size();
    repeats_ = is_repeat ? repeats_ + 1 : 0;
    if (is_looping()) return advice_.in_loop;
    return results_ > 1 ? advice_.after_several : advice_.after_first;
  }

  Progress progress() const {
    if (is_looping()) return Progress::kLooping;
    return results_ > 0 ? Progress::kHasResults : Progress::kNoResults;
  }

 private:
  bool is_looping() const { return repeats_ > advice_.most_repeats; }

  reply::Advice advice_;
  std::set<std::string> exchanges_;
  size_t results_ = 0;
  size_t repeats_ = 0;  // in a row
};

}  // namespace

void drop_billing_header(Json& messages) {
  Json kept = Json::array();
  for (Json& message : messages) {
    const bool emptied = is_system(message) && erase_billing_lines(content_of(message)) &&
                         content_of(message).empty();
    if (!emptied) kept.push_back(std::move(message));
  }
  messages = std::move(kept);
}

void parse_arguments(Json& messages) {
  for (Json& message : messages) {
    if (message.contains("tool_calls") && message["tool_calls"].empty())
      message.erase("tool_calls");
  }
  JsonReader reader{.source = "the arguments", .most_values_and_keys = kMaxArgumentValues};
  for_each_arguments(messages, [&](Json& value) {
    value = as_object_if_possible(std::move(value), reader);
    if (reader.values_and_keys <= kMaxArgumentValues) return;
    throw RequestError(
        "messages",
        fmt::format(
            "the arguments of the calls in messages hold over {} values and keys; send fewer",
            kMaxArgumentValues));
  });
}

bool has_tool_turns(const Json& messages) {
  return std::any_of(messages.begin(), messages.end(), [](const Json& message) {
    return is_result(message) || message.contains("tool_calls");
  });
}

void separate_inline_reasoning(Json& messages) {
  const std::string_view open = reply::kThinkFraming.reasoning_open;
  const std::string_view close = reply::kThinkFraming.reasoning_close;
  // The last may be a prefix to continue.
  for (size_t i = 0; i + 1 < messages.size(); ++i) {
    Json& message = messages[i];
    const std::string_view text = without_leading(content_of(message));
    if (message.at("role") != "assistant" || !text.starts_with(open)) continue;
    const size_t end = text.find(close);
    if (end == std::string_view::npos) continue;
    std::string answer(without_leading(text.substr(end + close.size())));
    extend_reasoning(message, std::string(trimmed(text.substr(open.size(), end - open.size()))));
    content_of(message) = std::move(answer);
  }
}

void fit_calling_turns(Json& messages, const TemplateProbe& probe) {
  const auto has_text_and_calls = [](const Json& message) {
    return message.contains("tool_calls") && !text_in(message, "content").empty();
  };
  if (std::any_of(messages.begin(), messages.end(), has_text_and_calls) &&
      (probe.shows_only_reasoning_before_calls() || probe.drops_calls_beside_text())) {
    for (Json& message : messages) {
      if (!has_text_and_calls(message)) continue;
      extend_reasoning(message, std::exchange(content_of(message), {}));
    }
  }
  if (std::any_of(messages.begin(), messages.end(), has_several_calls) &&
      probe.drops_later_calls()) {
    give_each_call_a_turn(messages);
  }
}

void order_results(Json& messages) {
  for (size_t next = 0; next < messages.size();) {
    const Json& message = messages[next++];
    if (!has_several_calls(message)) continue;
    size_t place = next;
    std::deque<Json> results = take_results(messages, next);
    for (const Json& call : message["tool_calls"]) {
      if (!results.empty()) messages[place++] = take_result(results, call);
    }
    for (Json& surplus : results) messages[place++] = std::move(surplus);
  }
}

void rename_calls(Json& messages, std::string (*call_id)(std::string_view name, size_t number)) {
  std::map<std::string, std::deque<std::string>> unanswered;  // by the client's id, if it gave one
  size_t number = 0;
  for (Json& message : messages) {
    if (is_result(message)) {
      auto known = unanswered.find(text_in(message, "tool_call_id"));
      if (known == unanswered.end()) known = unanswered.begin();
      if (known == unanswered.end()) {
        message["tool_call_id"] = call_id(text_in(message, "name"), number++);
        continue;
      }
      message["tool_call_id"] = known->second.front();
      known->second.pop_front();
      if (known->second.empty()) unanswered.erase(known);
    }
    if (!message.contains("tool_calls")) continue;
    for (Json& call : message["tool_calls"]) {
      const std::string id = call_id(text_in(call.at("function"), "name"), number++);
      unanswered[text_in(call, "id")].push_back(id);
      call["id"] = id;
    }
  }
}

void add_instructions(Json& messages, const std::string& text) {
  if (!is_system(messages.front())) {
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", ""}});
  }
  extend(content_of(messages.front()), "\n\n", text);
}

void place_system_messages(Json& messages, const TemplateProbe& probe) {
  if (std::none_of(messages.begin(), messages.end(), is_system)) return;
  const bool opens = is_system(messages.front()) && !probe.lacks_system();
  const auto rest = messages.begin() + (opens ? 1 : 0);
  if (std::none_of(rest, messages.end(), is_system) || probe.keeps_late_system_in_place()) return;

  Rewritten rewritten;
  auto next = rest;
  if (opens) {
    for (; next != messages.end() && is_system(*next); ++next) {
      extend(content_of(messages.front()), "\n\n", content_of(*next));
    }
    rewritten.add(std::move(messages.front()));
  }
  for (; next != messages.end(); ++next) {
    if (is_system(*next)) {
      rewritten.add_as_user(content_of(*next));
    } else {
      rewritten.add(std::move(*next));
    }
  }
  messages = rewritten.take();
}

void join_repeated_roles(Json& messages) {
  Json turns = Json::array();
  for (Json& message : messages) {
    const Json& role = message.at("role");
    if (turns.empty() || turns.back().at("role") != role || is_result(message)) {
      turns.push_back(std::move(message));
      continue;
    }
    Json& turn = turns.back();
    for (const char* field : {"content", "reasoning_content"}) {
      if (!message.contains(field) || !message[field].is_string()) continue;
      if (!turn[field].is_string()) turn[field] = "";
      extend(turn[field].get_ref<std::string&>(), "\n\n", message[field].get_ref<std::string&>());
    }
    if (!message.contains("tool_calls")) continue;
    for (Json& call : message["tool_calls"]) turn["tool_calls"].push_back(std::move(call));
  }
  messages = std::move(turns);
}

void open_with_user(Json& messages) {
  const auto first = std::find_if_not(messages.begin(), messages.end(), is_system);
  if (first != messages.end() && first->at("role") == "assistant") {
    messages.insert(first, Json{{"role", "user"}, {"content", ""}});
  }
}

void drop_empty_replies(Json& messages) {
  std::erase_if(messages.get_ref<Json::array_t&>(), [](const Json& message) {
    return message.at("role") == "assistant" && !message.contains("tool_calls") &&
           text_in(message, "content").empty();
  });
}

void join_user_to_result(Json& messages) {
  Json turns = Json::array();
  for (Json& message : messages) {
    if (!turns.empty() && is_result(turns.back()) && message.at("role") == "user") {
      extend(content_of(turns.back()), "\n\n", content_of(message));
    } else {
      turns.push_back(std::move(message));
    }
  }
  messages = std::move(turns);
}

void write_arguments_as_text(Json& messages) {
  for_each_arguments(messages, [](Json& value) {
    if (value.is_object()) value = dump_json(value);
  });
}

void wrap_malformed_arguments(Json& messages) {
  for_each_arguments(messages, [](Json& value) {
    if (!value.is_object()) value = Json::object({{"malformed_arguments", value}});
  });
}

void give_each_call_a_turn(Json& messages) {
  Json turns = Json::array();
  for (size_t next = 0; next < messages.size();) {
    Json message = std::move(messages[next++]);
    if (!has_several_calls(message)) {
      turns.push_back(std::move(message));
      continue;
    }
    std::deque<Json> results = take_results(messages, next);
    const Json calls = std::move(message["tool_calls"]);
    for (const Json& call : calls) {
      message["tool_calls"] = Json::array({call});
      turns.push_back(std::exchange(message, {{"role", "assistant"}, {"content", ""}}));
      if (Json result = take_result(results, call); !result.is_null()) turns.push_back(result);
    }
    for (Json& surplus : results) turns.push_back(std::move(surplus));
  }
  messages = std::move(turns);
}

void write_tool_turns_generically(Json& messages) {
  write_tool_turns_as_text(messages, reply::kGenericFormat,
                           [](std::string_view text) { return std::string(text); }, {});
}

Progress write_tool_turns_as_text(Json& messages, const reply::CallFormat& format,
                                  const reply::OwnText& own, const reply::Advice& advice) {
  order_results(messages);
  Rewritten rewritten;
  Adviser adviser(advice);
  Json calls;  // of the last message
  for (size_t next = 0; next < messages.size();) {
    if (is_result(messages[next]) && format.write_result != nullptr) {
      const std::deque<Json> results = take_results(messages, next);
      std::string text;
      for (const Json& result : results) {
        extend(text, "\n", format.write_result(text_in(result, "content"), own));
      }
      extend(text, "\n\n", adviser.hear(calls, results));
      rewritten.add_results(text);
      continue;
    }
    if (messages[next].at("role") == "user") adviser.hear_user();
    Json& message = messages[next++];
    calls = message.value("tool_calls", Json::array());
    message.erase("tool_calls");
    if (!calls.empty()) {
      extend(content_of(message), "\n", format.write_calls(transformed(calls, past_call), own));
    }
    rewritten.add(std::move(message));
  }
  messages = rewritten.take();
  return adviser.progress();
}

bool holds_results(const Json& message) { return message.contains(kResultsFlag); }

void write_reasoning_as_parts(Json& messages) {
  for (Json& message : messages) {
    const std::string reasoning = text_in(message, "reasoning_content");
    if (reasoning.empty() || message.at("role") != "assistant") continue;
    Json& content = message["content"];
    if (content.is_string()) content = Json::array({text_part(content_of(message))});
    content.insert(content.begin(), Json{{"type", "thinking"}, {"thinking", reasoning}});
  }
}

}  // namespace lathe::chat
