#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/shell.h"
#include "base/strings.h"
#include "tools/evaluate/shell_command.h"
#include "tools/evaluate/vision/path.h"

namespace lathe::vision_suite {
namespace {

constexpr size_t kAgentOutputKept = size_t{1} << 20;
constexpr size_t kAgentErrorsShown = 600;

struct Slot {
  std::string_view name;
  const char* variable;
};

constexpr Slot kImageSlot{"{image}", "LATHE_IMAGE"};
constexpr Slot kPromptSlot{"{prompt}", "LATHE_PROMPT"};

// Follows a shell's quotes and substitutions, which nest.
class Quoting {
 public:
  // The mark that opened the innermost of them, or 0.
  char innermost() const { return open_.empty() ? '\0' : open_.back(); }

  // Takes the next piece of `text`, and returns its length.
  size_t take(std::string_view text) {
    const char letter = text.front();
    const char inside = innermost();
    const bool begins_word = std::exchange(after_space_, letter == ' ' || letter == '\n');
    if (inside != '\0' && letter == (inside == '(' ? ')' : inside)) {
      open_.pop_back();
    } else if (inside == '\'') {
      return 1;
    } else if (letter == '\\') {
      return std::min<size_t>(2, text.size());
    } else if (text.starts_with("$(")) {
      open_ += '(';
      return 2;
    } else if (letter == '#' && begins_word && inside != '"') {
      return std::min(text.find('\n'), text.size());
    } else if (contains(inside == '"' ? "`" : "`'\"(", letter)) {
      open_ += letter;
    }
    return 1;
  }

 private:
  std::string open_;
  bool after_space_ = true;
};

// Each slot becomes a reference to a variable, so the shell never parses the prompt or the path.
// ${X+"$X"} is one word both inside double quotes and outside them.
std::string with_variables(std::string_view command) {
  std::string script;
  Quoting quoting;
  while (!command.empty()) {
    const Slot& slot = command.starts_with(kImageSlot.name) ? kImageSlot : kPromptSlot;
    const bool is_slot = command.starts_with(slot.name);
    const size_t length = quoting.take(command);
    if (is_slot) {
      const char* reopen = quoting.innermost() == '\'' ? "'" : "";
      script += fmt::format(R"({0}${{{1}+"${1}"}}{0})", reopen, slot.variable);
    } else {
      script += command.substr(0, length);
    }
    command.remove_prefix(is_slot ? slot.name.size() : length);
  }
  if (const char mark = quoting.innermost(); mark != '\0') {
    fail<UsageError>("--agent-command has a {} that is never closed", mark);
  }
  return script;
}

// New for each question, and with names that tell nothing of it.
struct Workplace {
  Workplace() {
    if (mkdtemp(folder.data()) == nullptr) fail_system("cannot create {}", folder);
  }
  Workplace(const Workplace&) = delete;
  ~Workplace() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  std::string folder = absolute(std::filesystem::temp_directory_path()) / "work-XXXXXX";
};

Attempt ask_agent(ShellCommand shell, const std::string& key, const Question& question) {
  const DeferredSignals deferred;
  const Workplace place;
  shell.folder = place.folder;
  AtomicFile image(shell.folder / "image.png");
  image.write(question.png);
  image.commit();
  shell.added_variables = {"PWD=" + place.folder,
                           fmt::format("{}={}", kImageSlot.variable, image.path().string()),
                           fmt::format("{}={}", kPromptSlot.variable, question.prompt)};
  const ShellResult result = shell.run(deferred);

  Attempt attempt;
  attempt.reply.text = without_secret(result.output, key);
  if (result.timed_out) {
    attempt.outcome = Outcome::kTimeout;
    attempt.problem =
        fmt::format("the agent had not finished in {} s; raise --timeout", shell.timeout_seconds);
  } else if (!result.failure.empty()) {
    attempt.outcome = Outcome::kError;
    attempt.problem = "the agent " + result.failure;
    if (result.failure.ends_with(" 127"))
      attempt.problem += "; it runs in a new folder, so give full paths";
  }
  std::string errors = without_secret(result.errors, key);
  errors.erase(errors.find_last_not_of(" \r\n") + 1);
  if (!attempt.problem.empty() && !errors.empty()) {
    attempt.problem +=
        '\n' + errors.substr(errors.size() - std::min(errors.size(), kAgentErrorsShown));
  }
  return attempt;
}

}  // namespace

Path agent_path(const std::string& name, const std::string& command, const std::string& key,
                const Settings& settings) {
  for (const Slot& slot : {kImageSlot, kPromptSlot}) {
    if (contains(command, slot.name)) continue;
    fail<UsageError>(
        "--agent-command has no {}; write it as in 'agent --attach {{image}} {{prompt}}'",
        slot.name);
  }
  ShellCommand shell;
  shell.role = "the agent";
  shell.script = with_variables(command);
  // The first two would point it to the folder of the report.
  shell.hidden_variables = {"PWD", "OLDPWD", kImageSlot.variable, kPromptSlot.variable};
  shell.timeout_seconds = settings.timeout_seconds;
  shell.bytes_kept = kAgentOutputKept;
  shell.keeps_errors = true;
  return {{name, without_credentials(without_secret(command, key)), ""},
          [shell, key](const Question& question) { return ask_agent(shell, key, question); }};
}

}  // namespace lathe::vision_suite
