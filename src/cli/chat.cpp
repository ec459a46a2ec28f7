#include "cli/chat.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/ascii.h"
#include "base/log.h"
#include "base/mapped_file.h"
#include "base/strings.h"
#include "base/units.h"
#include "base/utf8.h"
#include "chat/decoded_images.h"
#include "cli/line_editor.h"
#include "cli/terminal_mode.h"
#include "engine/text_cap.h"
#include "text/tokenizer.h"

namespace lathe::cli {
namespace {

constexpr std::string_view kChatHint = "Type a message, or /help. Ctrl-D leaves.";
constexpr std::string_view kChatHelp =
    "/clear     start a new conversation\n"
    "/exit      leave, as Ctrl-D does\n"
    "/help      show this\n"
    "/image F   send the image file F with the next message\n"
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

Reply stream_reply(Generation& generation, ReplyParser& parser) {
  std::string text;
  const auto show = [&](const std::vector<ReplyPiece>& pieces) {
    for (const ReplyPiece& piece : pieces) {
      show_reply_text(piece.text);
      text += piece.text;
    }
  };
  while (true) {
    if (take_interrupt()) generation.cancel();
    const std::optional<Event> event = generation.next(std::chrono::milliseconds(50));
    if (!event) continue;
    if (const auto* generated = std::get_if<Generated>(&*event)) {
      show(parser.add(generated->text));
      continue;
    }
    show(parser.finish());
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
std::string command_in(std::string_view message) {
  const std::string word = ascii::lower_case(without_trailing(message, " \t"));
  const bool is_one = word.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string::npos;
  return word.starts_with('/') && is_one ? word : "";
}

// What follows /image, as it is typed or as a terminal writes a file that is dropped on it.
std::optional<std::string> image_named_in(std::string_view message) {
  const size_t space = std::min(message.find(' '), message.size());
  if (command_in(message.substr(0, space)) != "/image") return std::nullopt;
  std::string path(without_trailing(without_leading(message.substr(space), " "), " \t\n"));
  if (path.size() > 1 && (path[0] == '"' || path[0] == '\'') && path.back() == path[0]) {
    return path.substr(1, path.size() - 2);
  }
  path = replaced(path, "\\ ", " ");
  const char* home = std::getenv("HOME");
  return path.starts_with("~/") && home != nullptr ? home + path.substr(1) : path;
}

}  // namespace

ImageFile::ImageFile(const std::filesystem::path& file) : path(file) {
  constexpr size_t kLargestImageFile = 256'000'000;
  const MappedFile mapped(file);
  if (mapped.size() > kLargestImageFile) {
    fail("{} is over the limit of {} for an image", file.string(), format_bytes(kLargestImageFile));
  }
  contents = mapped.text();
}

TerminalChat::TerminalChat(ChatEngine& engine, ChatOptions options)
    : engine_(engine), options_(std::move(options)), conversation_(engine, options_.system) {
  options_.request.starts_text = !options_.raw;
  try {
    if (!options_.raw) engine_.chat_template();
  } catch (const RequestError& error) {
    fail("{}; --raw continues a text without a template", error.what());
  }
}

Conversation::Prompt TerminalChat::prompt_for(const Message& message) const {
  if (!options_.raw) return conversation_.prompt_for(message, options_.request);
  const Tokenizer& tokenizer = engine_.tokenizer();
  require_within_text_cap(message.text.size(), tokenizer, engine_.context_size());
  Request request = options_.request;
  request.prompt = tokenizer.with_bos(tokenizer.encode(message.text, Tokenizer::Specials::kParse));
  return {std::move(request)};
}

void TerminalChat::attach(const ImageFile& image) {
  if (options_.raw) fail("an image needs the chat template; leave out --raw");
  if (engine_.vision() == nullptr) {
    fail("this model cannot see images; use a vision model, or give its projector with --mmproj");
  }
  try {
    engine_.decoded_images().prepare(*engine_.vision(), image.contents, /*owner=*/"");
  } catch (const vision::ImageError& error) {
    fail("{}: {}", image.path.string(), error.what());
  }
  attached_.push_back(image.contents);
}

void TerminalChat::forget_to_make_room(size_t count) {
  if (count == 0) return;
  log::warning("the context is full: forgot {} of {} earlier exchanges, up to and including {}",
               count, conversation_.size(), opening_of(conversation_.message(count - 1)));
  conversation_.forget_oldest(count);
}

void TerminalChat::answer(const std::string& text) {
  // A refused message takes its images with it, since they may be the reason.
  Message message{text, std::exchange(attached_, {})};
  Conversation::Prompt prompt = prompt_for(message);
  const size_t context_size = engine_.context_size();
  if (prompt.request.prompt.size() >= context_size) {
    fail(
        "this message makes a prompt of {} tokens, and the context holds {}; shorten it or raise "
        "-c",
        prompt.request.prompt.size(), context_size);
  }
  Generation generation = engine_.submit(std::move(prompt.request));
  forget_to_make_room(prompt.forgotten);

  const Reply reply = stream_reply(generation, prompt.parser);
  const FinishReason reason = reply.finished.reason;
  if (reason == FinishReason::kContextFull) {
    log::warning("the reply was cut short: the context of {} tokens is full (-c sets its size)",
                 context_size);
  }
  note(speed_note(reply.finished, context_size));
  const bool withdrawn = reason == FinishReason::kCancelled && reply.text.empty();
  if (!options_.raw && !withdrawn) conversation_.add(std::move(message), reply.text);
}

void TerminalChat::obey(const std::string& command) {
  if (command == "/clear") {
    conversation_.forget_oldest(conversation_.size());
    attached_.clear();
    note("This is a new conversation.");
  } else if (command == "/help" || command == "/?") {
    note(kChatHelp);
  } else {
    note(fmt::format("There is no {}; /help lists the commands.", command));
  }
}

void TerminalChat::obey_image(const std::string& path) {
  if (path.empty()) return note("Name a file, as in /image photo.jpg.");
  attach(ImageFile(path));
  note("The image will go with your next message.");
}

void TerminalChat::converse(FILE* screen) {
  LineEditor editor(screen);
  note(kChatHint);
  while (const std::optional<std::string> message = editor.read()) {
    const std::string command = command_in(*message);
    if (command == "/exit" || command == "/quit" || command == "/bye") return;
    try {
      if (message->find_first_not_of(" \t\n") == std::string::npos) {
        note(kChatHint);
      } else if (const std::optional<std::string> path = image_named_in(*message)) {
        obey_image(*path);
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
