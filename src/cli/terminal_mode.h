#pragma once

#include <csignal>
#include <cstdio>
#include <map>
#include <string>
#include <string_view>

namespace lathe::cli {

// Holds the terminal for a chat, and gives it back as it was, also when a signal stops or ends the
// process. There is one at a time.
class TerminalMode {
 public:
  explicit TerminalMode(FILE* screen);
  TerminalMode(const TerminalMode&) = delete;
  TerminalMode& operator=(const TerminalMode&) = delete;
  ~TerminalMode();

 private:
  std::map<int, struct sigaction> previous_handlers_;
};

// Each reports its event once, and only while a `TerminalMode` exists.
bool take_interrupt();
bool take_redraw_request();

bool is_terminal(FILE* stream);
// Faint if standard error is a terminal that shows styles.
std::string faint(std::string_view text);

}  // namespace lathe::cli
