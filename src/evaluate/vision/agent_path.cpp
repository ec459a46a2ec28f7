#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/atomic_file.h"
#include "base/error.h"
#include "evaluate/shell_command.h"
#include "evaluate/vision/path.h"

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

// Each slot becomes a reference to a variable, in the form that its quotes need. The shell then
// never parses the prompt or the path.
std::string with_variables(std::string_view command) {
  std::string script;
  char quote = '\0';
  while (!command.empty()) {
    const Slot& slot = command.starts_with(kImageSlot.name) ? kImageSlot : kPromptSlot;
    if (command.starts_with(slot.name)) {
      const std::string reopen(quote == '\0' ? 0 : 1, quote);
      script += fmt::format("{0}\"${1}\"{0}", reopen, slot.variable);
      command.remove_prefix(slot.name.size());
      continue;
    }
    const char letter = command.front();
    if (letter == quote) {
      quote = '\0';
    } else if (quote == '\0' && (letter == '\'' || letter == '"')) {
      quote = letter;
    }
    const std::string_view copied = command.substr(0, letter == '\\' && quote != '\'' ? 2 : 1);
    script += copied;
    command.remove_prefix(copied.size());
  }
  if (quote != '\0') fail<UsageError>("--agent-command has a {} that is never closed", quote);
  return script;
}

// New for each question, and with names that tell nothing of it.
class Workplace {
 public:
  explicit Workplace(const Question& question) {
    std::string pattern =
        std::filesystem::absolute(std::filesystem::temp_directory_path()) / "work-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) fail_system("cannot create {}", pattern);
    folder_.path = pattern;
    AtomicFile file(image());
    file.write(question.png);
    file.commit();
  }

  const std::filesystem::path& folder() const { return folder_.path; }
  std::filesystem::path image() const { return folder_.path / "image.png"; }

 private:
  struct Removed {
    std::filesystem::path path;

    ~Removed() {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }
  };

  Removed folder_;
};

Attempt ask_agent(ShellCommand shell, const std::string& key, const Question& question) {
  const DeferredSignals deferred;
  const Workplace place(question);
  shell.folder = place.folder();
  shell.added_variables = {"PWD=" + place.folder().string(),
                           fmt::format("{}={}", kImageSlot.variable, place.image().string()),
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
    if (command.find(slot.name) != std::string::npos) continue;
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
  return {{name, without_secret(command, key), ""},
          [shell, key](const Question& question) { return ask_agent(shell, key, question); }};
}

}  // namespace lathe::vision_suite
