#include "cli/chat_commands.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "base/ascii.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/strings.h"
#include "cli/line_editor.h"
#include "cli/reply_flags.h"
#include "cli/reply_view.h"
#include "cli/saved_chat.h"
#include "flags/spelling.h"
#include "host/local_models.h"
#include "hub/short_names.h"

namespace lathe::cli {
namespace {

constexpr std::string_view kChatHint = "Type a message, or /help. Ctrl-D leaves.";
constexpr std::string_view kTripleQuote = R"(""")";
constexpr std::string_view kChatKeys =
    "Ctrl-C           stop the reply, or discard the line\n"
    "Alt-Enter        start another line of the same message; or enclose its lines in \"\"\"\n"
    "Up, Down         recall earlier messages";

struct FirstWord {
  explicit FirstWord(std::string_view text)
      : word(ascii::lower_case(text.substr(0, text.find_first_of(kWhiteSpace)))),
        rest(trimmed(text.substr(word.size()))) {}

  // Not a path such as /etc/hosts, nor a comment in code.
  bool is_command() const {
    const auto fits = [](char c) { return ascii::is_letter_or_digit(c) || contains("?_-", c); };
    return word.starts_with('/') && std::ranges::all_of(word.substr(1), fits);
  }

  std::string word, rest;
};

std::string_view without_triple_quotes(std::string_view text) {
  const size_t size = kTripleQuote.size();
  if (!text.starts_with(kTripleQuote) || text.find(kTripleQuote, size) != text.size() - size) {
    return text;
  }
  return trimmed(text.substr(size, text.size() - 2 * size), "\n");
}

std::string unquoted(std::string_view text) {
  if (text.starts_with(kTripleQuote)) return std::string(without_triple_quotes(text));
  const bool is_quoted =
      text.size() > 1 && contains("\"'", text[0]) && text.find(text[0], 1) == text.size() - 1;
  return std::string(is_quoted ? text.substr(1, text.size() - 2) : text);
}

// As it is typed, or as a terminal writes a file that is dropped on it.
std::string typed_path(const std::string& text) {
  if (unquoted(text) != text) return unquoted(text);
  const std::string path = replaced(text, "\\ ", " ");
  const char* home = std::getenv("HOME");
  return path.starts_with("~/") && home != nullptr ? home + path.substr(1) : path;
}

// Further lines join one that opens a triple quote, up to the line that closes it.
std::optional<std::string> read_message(LineEditor& editor) {
  std::optional<std::string> message = editor.read("> ");
  if (!message) return std::nullopt;
  const size_t opening = message->find(kTripleQuote);
  if (opening != 0 && (opening == std::string::npos || !FirstWord(*message).is_command())) {
    return message;
  }
  while (!contains(message->substr(opening + kTripleQuote.size()), kTripleQuote)) {
    const std::optional<std::string> line = editor.read("... ");
    if (!line || editor.was_interrupted()) return "";
    *message += "\n" + *line;
  }
  return message;
}

class ChatCommands {
 public:
  explicit ChatCommands(TerminalChat& chat) : chat_(chat) {}

  void obey(const FirstWord& typed) {
    std::vector<std::string> names;
    for (const Command& command : kCommands) {
      const FirstWord usage(command.usage);
      names.push_back(usage.word);
      if (usage.word != (typed.word == "/?" ? "/help" : typed.word)) continue;
      if (usage.rest.empty() && !typed.rest.empty()) fail("{} takes nothing after it", usage.word);
      return (this->*command.obey)(typed.rest);
    }
    note(fmt::format("There is no {}; {}/help lists the commands. To send it, put a space first.",
                     typed.word, did_you_mean(typed.word, names)));
  }

  bool has_left() const { return has_left_; }

 private:
  void clear(const std::string& /*nothing*/) {
    chat_.start_over({chat_.conversation().system, {}});
    file_.clear();
    note("This is a new conversation.");
  }

  void leave(const std::string& /*nothing*/) { has_left_ = true; }
  void retry(const std::string& /*nothing*/) { chat_.retry(); }

  void help(const std::string& /*nothing*/) {
    for (const Command& command : kCommands) {
      if (!command.help.empty()) note(fmt::format("{:<17}{}", command.usage, command.help));
    }
    note(kChatKeys);
  }

  void image(const std::string& name) {
    if (name.empty()) return note("Name a file, as in /image photo.jpg.");
    chat_.attach(ImageFile(typed_path(name)));
    note("The image will go with your next message.");
  }

  void system(const std::string& text) {
    if (chat_.model().options.raw) fail("a system message needs the template; leave out --raw");
    std::optional<std::string>& system = chat_.conversation().system;
    if (!text.empty()) system = unquoted(text);
    if (system == "") system.reset();
    note(system ? "The system message is: " + *system : "The system message is the template's.");
  }

  void set(const std::string& text) {
    if (text.empty()) return note(list_reply_options(chat_.model().options) + kSetHint);
    const FirstWord setting(text);
    // These four are Ollama's forms.
    if (setting.word == "parameter") return set(setting.rest);
    if (setting.word == "system") return system(setting.rest);
    if (setting.word == "think") return set("reasoning on");
    if (setting.word == "nothink") return set("reasoning off");
    chat_.set(setting.word, unquoted(setting.rest));
    note(fmt::format("{} is now {}.", setting.word, setting.rest));
  }

  // It replaces only the file that holds this same conversation.
  void save(const std::string& name) {
    const std::filesystem::path path = name.empty() ? file_.string() : typed_path(name);
    if (path.empty()) return note("Name a file, as in /save chat.json.");
    std::error_code unlike;
    if (path_exists(path) && !equivalent(path, file_, unlike)) {
      fail("{} exists already; choose another name, or remove it first", path.string());
    }
    save_chat(chat_.conversation(), path);
    file_ = path;
    note(fmt::format("Saved {} to {}.", exchanges(), path.string()));
  }

  void load(const std::string& name) {
    if (name.empty()) return note("Name a file, as in /load chat.json.");
    if (chat_.model().options.raw) fail("a conversation needs the template; leave out --raw");
    chat_.start_over(load_chat(typed_path(name)));
    file_ = typed_path(name);
    note(fmt::format("Loaded {}.", exchanges()));
    if (chat_.conversation().exchanges.empty()) return;
    const Exchange& last = chat_.conversation().exchanges.back();
    note(fmt::format("You: {}\nModel: {}", last.message.text, last.reply));
  }

  // Ctrl-C could not stop a download here, so the model must be at hand.
  void model(const std::string& typed) {
    const std::vector<std::string> names = transformed(downloaded_models(), &LocalModel::name);
    const std::vector<std::string> meant = hub::names_meant(names, typed);
    if (typed.empty()) {
      std::ranges::for_each(names, note);
    } else if (path_exists(typed_path(typed))) {
      chat_.switch_to(typed_path(typed));
    } else if (meant.size() == 1) {
      chat_.switch_to(meant.front());
    } else if (meant.empty()) {
      fail("{} is neither a file nor a downloaded model; `lathe pull` fetches one", typed);
    } else {
      fail("{} could mean several models; give one of {}", typed, fmt::join(meant, ", "));
    }
    note(fmt::format("You are talking to {}.", chat_.model().name));
  }

  std::string exchanges() const {
    const size_t count = chat_.conversation().exchanges.size();
    return fmt::format("{} exchange{}", count, count == 1 ? "" : "s");
  }

  struct Command {
    std::string_view usage, help;
    void (ChatCommands::*obey)(const std::string&);
  };
  static constexpr const char* kSetHint = "Change one as in /set temp 0.5.";
  static constexpr Command kCommands[] = {
      {"/clear", "start a new conversation", &ChatCommands::clear},
      {"/retry", "replace the last reply", &ChatCommands::retry},
      {"/image FILE", "send an image with the next message", &ChatCommands::image},
      {"/system TEXT", R"(set the system message; "" for the template's)", &ChatCommands::system},
      {"/set NAME VALUE", "change a setting, such as temp; /set lists them", &ChatCommands::set},
      {"/model NAME", "go on with another model; /model lists them", &ChatCommands::model},
      {"/save FILE", "write the conversation to a file", &ChatCommands::save},
      {"/load FILE", "go on with a saved conversation", &ChatCommands::load},
      {"/help", "show this", &ChatCommands::help},
      {"/exit", "leave, as Ctrl-D does", &ChatCommands::leave},
      {"/quit", "", &ChatCommands::leave},
      {"/bye", "", &ChatCommands::leave},
  };

  TerminalChat& chat_;
  std::filesystem::path file_;  // that the conversation was last saved to or loaded from
  bool has_left_ = false;
};

}  // namespace

void converse(TerminalChat& chat, FILE* screen) {
  LineEditor editor(screen);
  ChatCommands commands(chat);
  note(kChatHint);
  while (!commands.has_left()) {
    const std::optional<std::string> message = read_message(editor);
    if (!message) return;
    try {
      if (const FirstWord first(*message); first.is_command()) {
        commands.obey(first);
      } else if (const std::string text(without_triple_quotes(*message)); !trimmed(text).empty()) {
        chat.answer(text);
      } else {
        note(kChatHint);
      }
    } catch (const Error& error) {
      log::error("{}", error.what());
    }
  }
}

}  // namespace lathe::cli
