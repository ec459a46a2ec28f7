#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/paths.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/process.h"
#include "flags/value_flags.h"
#include "tools/evaluate/reporting.h"
#include "tools/evaluate/vision/suite.h"

namespace lathe::cli {
namespace {

namespace suite = vision_suite;

constexpr std::string_view kUsualVisionReport = "vision-report";

struct VisionSuiteFlags {
  std::string url;
  std::string model;
  std::string key;
  std::string key_variable;
  std::vector<std::string> agents;
  suite::Settings settings;
  std::filesystem::path fonts;
  std::filesystem::path report;
  std::filesystem::path rescore;
  std::vector<std::string> compare;
};

// Replies may have taken hours, so only a name that the user gave is written over.
std::filesystem::path vision_report_name(const std::filesystem::path& given) {
  if (!given.empty()) return given;
  std::string name(kUsualVisionReport);
  for (size_t number = 2; path_exists(name + ".json") || path_exists(name + ".html"); ++number) {
    name = fmt::format("{}-{}", kUsualVisionReport, number);
  }
  return name;
}

std::vector<suite::Path> read_suite_paths(const VisionSuiteFlags& flags) {
  const std::string key = flags.key.empty() ? read_api_key(flags.key_variable) : flags.key;
  if (std::ranges::any_of(key, [](unsigned char letter) { return letter < ' '; })) {
    fail<UsageError>("--api-key holds a line break or another control character; remove it");
  }
  std::vector<suite::Path> paths;
  if (!flags.url.empty()) {
    if (!is_url(flags.url)) fail<UsageError>("--url must start with http:// or https://");
    paths.push_back(
        suite::server_path({.root = api_root(flags.url),
                            .raw = false,
                            .model = flags.model,
                            .key = key,
                            .timeout_seconds = flags.settings.timeout_seconds,
                            .key_remedy = "give its key with --api-key or --api-key-env",
                            .model_flag = "--model"},
                           flags.settings));
  }
  for (size_t i = 0; i < flags.agents.size(); ++i) {
    const std::string name = i == 0 ? "agent" : fmt::format("agent-{}", i + 1);
    paths.push_back(suite::agent_path(name, flags.agents[i], key, flags.settings));
  }
  if (paths.empty())
    fail<UsageError>("there is nothing to test; give --url, --agent-command or both");
  return paths;
}

void ask_vision_suite(const VisionSuiteFlags& flags) {
  const std::vector<suite::Path> paths = read_suite_paths(flags);
  const suite::Fonts fonts(flags.fonts);
  const std::filesystem::path name = vision_report_name(flags.report);
  const std::string files = ReportFiles(name, kUsualVisionReport).names();
  log::info("each reply is saved to {} as it arrives", files);
  const suite::Report report =
      suite::run_suite(flags.settings, fonts, paths, [&](const suite::Report& so_far) {
        ReportFiles(name, kUsualVisionReport).commit(json_report(so_far), html_report(so_far));
      });
  log::info("wrote {}", files);
  print_results(suite::text_report(report));
  size_t errors = 0;
  for (const suite::Item& item : report.items) {
    for (const suite::Attempt& attempt : item.attempts)
      errors += attempt.outcome == suite::Outcome::kError;
  }
  if (errors > 0) {
    fail("{} of {} questions ended in an error; the warnings above say why", errors,
         report.items.size() * paths.size());
  }
}

void run_vision_suite(const VisionSuiteFlags& flags) {
  if (!flags.compare.empty()) {
    const suite::Report first = suite::read_and_rescore(flags.compare[0]);
    print_results(suite::comparison(first, suite::read_and_rescore(flags.compare[1])));
  } else if (!flags.rescore.empty()) {
    const suite::Report report = suite::read_and_rescore(flags.rescore);
    ReportFiles files(vision_report_name(flags.report), kUsualVisionReport);
    files.commit(json_report(report), html_report(report));
    log::info("wrote {}", files.names());
    print_results(suite::text_report(report));
  } else {
    ask_vision_suite(flags);
  }
}

void add_asking_flags(CLI::App& command, VisionSuiteFlags& flags) {
  suite::Settings& settings = flags.settings;
  CLI::Option* url =
      add_text_flag(command, "--url", flags.url, "URL", "An OpenAI-compatible server");
  command.add_option("-m,--model", flags.model, "The model's name on that server")
      ->type_name("NAME")
      ->needs(url);
  CLI::Option* key = command.add_option("--api-key", flags.key, "That server's API key")
                         ->type_name("KEY")
                         ->needs(url);
  command.add_option("--api-key-env", flags.key_variable, "The variable that holds its key")
      ->type_name("VARIABLE")
      ->needs(url)
      ->excludes(key);
  add_count_flag(command, "-n,--n-predict", settings.max_tokens, -1, 1 << 20,
                 "The most tokens in a reply; 0 or -1 leaves that to the server")
      ->needs(url);
  command.add_option("--temp", settings.temperature, "The sampling temperature")
      ->capture_default_str()
      ->needs(url);
  command
      .add_option("--agent-command", flags.agents,
                  "A shell command with {image} and {prompt}; may be repeated")
      ->type_name("COMMAND")
      ->allow_extra_args(false);
  add_count_flag(command, "--runs", settings.runs, 1, 100, "Pictures of each case");
  add_count_flag(command, "--seed", settings.seed, 0, UINT32_MAX, "Chooses the pictures");
  add_count_flag(command, "--timeout", settings.timeout_seconds, 1, 86'400,
                 "Seconds for one reply");
  add_path_flag(command, "--fonts", flags.fonts, "The folder of the DejaVu fonts")
      ->type_name("FOLDER");
}

}  // namespace

void add_eval(CLI::App& app) {
  const auto flags = std::make_shared<VisionSuiteFlags>();
  CLI::App& command =
      *app.add_subcommand("eval", "Score a model on a suite")
           ->require_subcommand(1)
           ->add_subcommand("vision", "Score what a server or an agent reads from pictures");
  add_asking_flags(command, *flags);
  std::vector<CLI::Option*> asking = command.get_options();
  std::erase(asking, command.get_help_ptr());
  CLI::Option* report =
      add_path_flag(command, "--report", flags->report,
                    "Writes NAME.json and NAME.html; by default vision-report, numbered if taken")
          ->type_name("NAME");
  CLI::Option* rescore = add_path_flag(command, "--rescore", flags->rescore,
                                       "Score the replies in a JSON report again, without asking");
  CLI::Option* compare = command
                             .add_option("--compare", flags->compare,
                                         "Print the paired differences of two JSON reports")
                             ->type_name("FILE")
                             ->expected(2)
                             ->excludes(report)
                             ->excludes(rescore);
  set_examples(*command.get_parent(), {{"Score what a server reads from pictures",
                                        "lathe eval vision --url http://127.0.0.1:8080"}});
  set_examples(
      command,
      {{"Score a server", "lathe eval vision --url http://127.0.0.1:8080 -n 128"},
       {"Score an agent", "lathe eval vision --agent-command 'agent --attach {image} {prompt}'"},
       {"Compare two earlier runs", "lathe eval vision --compare q8_0.json q4_k_m.json"}});
  command.callback([flags, asking, rescore, compare] {
    for (const CLI::Option* option : asking) {
      if (option->empty() || (rescore->empty() && compare->empty())) continue;
      fail<UsageError>("--rescore and --compare ask nothing; leave out {}", option->get_name());
    }
    const double temperature = flags->settings.temperature;
    if (!std::isfinite(temperature) || temperature < 0)
      fail<UsageError>("--temp must be 0 or more");
    run_vision_suite(*flags);
  });
}

}  // namespace lathe::cli
