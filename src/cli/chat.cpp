#include "cli/chat.h"

#include <algorithm>

#include "base/log.h"
#include "base/utf8.h"
#include "cli/line_editor.h"
#include "cli/terminal_mode.h"
#include "text/tokenizer.h"

namespace lathe::cli {
namespace {

constexpr std::string_view kChatHint = "Type a message, or /help. Ctrl-D leaves.";
constexpr std::string_view kChatHelp =
    "/clear     start a new conversation\n"
    "/exit      leave, as Ctrl-D does\n"
    "/help      show this\n"
    "Ctrl-C     stop the reply, or discard the line\n"
    "Alt-Enter  start another line of the same message\n"
    "Up, Down   recall earlier messages";

struct Reply {
  std::string text;
  Finished finished;
};

void note(std::string_view text) { fmt::print(stderr, "{}\n", faint(utf8::printable(text))); }

void show_reply_text(std::string text) {
  if (is_terminal(stdout)) {
    std::erase(text, '\r');
    text = utf8::printable(text);
  }
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_system("cannot write the reply");
  }
}

Reply stream_reply(Generation& generation) {
  std::string text;
  while (true) {
    if (take_interrupt()) generation.cancel();
    const std::optional<Event> event = generation.next(std::chrono::milliseconds(50));
    if (!event) continue;
    if (const auto* generated = std::get_if<Generated>(&*event)) {
      show_reply_text(generated->text);
      text += generated->text;
      continue;
    }
    if (!text.empty() && !text.ends_with('\n')) show_reply_text("\n");
    if (const auto* failed = std::get_if<Failed>(&*event)) throw Error(failed->message);
    return {text, std::get<Finished>(*event)};
  }
}

std::string speed_note(const Finished& finished, size_t context_size) {
  const auto timed = [](size_t tokens, double rate) {
    return rate > 0 ? fmt::format("{} at {:.1f}/s", tokens, rate) : std::to_string(tokens);
  };
  const Usage& usage = finished.usage;
  std::string looped;
  if (const std::optional<double> loops = usage.mean_loops()) {
    looped = fmt::format("; {:.2f} loops a token, {} of {} drafts accepted", *loops,
                         usage.accepted_tokens, usage.drafted_tokens);
  }
  return fmt::format("[{}tokens: read {}, wrote {}, context {}/{}{}]",
                     finished.reason == FinishReason::kCancelled ? "stopped; " : "",
                     timed(usage.prompt_tokens - usage.cached_tokens, usage.prompt_rate()),
                     timed(usage.generated_tokens, usage.generation_rate()),
                     std::min(usage.prompt_tokens + usage.generated_tokens, context_size),
                     context_size, looped);
}

std::string opening_of(std::string_view message) {
  constexpr size_t kLongestOpening = 40;
  std::string_view opening = message.substr(0, std::min(message.find('\n'), kLongestOpening));
  opening.remove_suffix(utf8::unfinished_suffix(opening));
  return fmt::format("\"{}{}\"", opening, opening.size() < message.size() ? "..." : "");
}

// A slash and one word, in lower case; empty for anything else, such as a path.
std::string command_in(std::string message) {
  message.erase(message.find_last_not_of(" \t") + 1);
  for (char& c : message) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  const bool one_word =
      message.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string::npos;
  return message.starts_with('/') && one_word ? message : "";
}

}  // namespace

Chat::Chat(Engine& engine, ChatOptions options)
    : engine_(engine), options_(std::move(options)), conversation_(engine, options_.system) {
  options_.request.starts_text = !options_.raw;
  try {
    if (!options_.raw) engine_.chat_template();
  } catch (const RequestError& error) {
    fail("{}; --raw continues a text without a template", error.what());
  }
}

Conversation::Prompt Chat::prompt_for(const std::string& message) const {
  if (!options_.raw) return conversation_.prompt_for(message, options_.request.max_tokens);
  const Tokenizer& tokenizer = engine_.tokenizer();
  return {tokenizer.with_bos(tokenizer.encode(message, Tokenizer::Specials::kParse))};
}

void Chat::forget_to_make_room(size_t count) {
  if (count == 0) return;
  log::warning("the context is full: forgot {} of {} earlier exchanges, up to and including {}",
               count, conversation_.size(), opening_of(conversation_.message(count - 1)));
  conversation_.forget_oldest(count);
}

void Chat::answer(const std::string& message) {
  Conversation::Prompt prompt = prompt_for(message);
  const size_t context_size = engine_.context_size();
  if (prompt.tokens.size() >= context_size) {
    fail(
        "this message makes a prompt of {} tokens, and the context holds {}; shorten it or raise "
        "-c",
        prompt.tokens.size(), context_size);
  }
  Request request = options_.request;
  request.prompt = std::move(prompt.tokens);
  Generation generation = engine_.submit(std::move(request));
  forget_to_make_room(prompt.forgotten);

  const Reply reply = stream_reply(generation);
  const FinishReason reason = reply.finished.reason;
  if (reason == FinishReason::kContextFull) {
    log::warning("the reply was cut short: the context of {} tokens is full (-c sets its size)",
                 context_size);
  }
  note(speed_note(reply.finished, context_size));
  const bool withdrawn = reason == FinishReason::kCancelled && reply.text.empty();
  if (!options_.raw && !withdrawn) conversation_.add(message, reply.text);
}

void Chat::obey(const std::string& command) {
  if (command == "/clear") {
    conversation_.forget_oldest(conversation_.size());
    note("This is a new conversation.");
  } else if (command == "/help" || command == "/?") {
    note(kChatHelp);
  } else {
    note(fmt::format("There is no {}; /help lists the commands.", command));
  }
}

void Chat::converse(FILE* screen) {
  LineEditor editor(screen);
  note(kChatHint);
  while (const std::optional<std::string> message = editor.read()) {
    const std::string command = command_in(*message);
    if (command == "/exit" || command == "/quit" || command == "/bye") return;
    try {
      if (message->find_first_not_of(" \t\n") == std::string::npos) {
        note(kChatHint);
      } else if (!command.empty()) {
        obey(command);
      } else {
        answer(*message);
      }
    } catch (const Error& error) {
      log::error("{}", error.what());
    }
  }
}

}  // namespace lathe::cli
