#include <CLI/CLI.hpp>
#include <array>
#include <functional>

#include "base/digest.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/shell.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/process.h"
#include "cli/side_flags.h"
#include "flags/engine_flags.h"
#include "flags/value_flags.h"
#include "host/model_paths.h"
#include "tools/evaluate/chat_client.h"
#include "tools/evaluate/gate/overlap.h"
#include "tools/evaluate/gate/report.h"

namespace lathe::cli {
namespace {

using gate::Both;
using gate::kBase;
using gate::kCandidate;
using gate::kSideNames;

struct GateFlags {
  Both<std::string> models;
  Both<std::string> arguments;
  gate::Side shared;
  Corpus corpus;
  std::vector<std::string> tasks;
  std::vector<std::string> trained_on;
  std::string policy;
  std::string report = "gate-report";
  gate::Grading grading;
  size_t repetitions = gate::Trial().repetitions;
};

void add_raw_prompt_flag(CLI::App& command, gate::Side& side) {
  command.add_flag_callback(
      "--raw", [&side] { side.raw = true; }, "Send tasks as plain text, with no chat template");
}

// These are never shared, so that one server's key cannot go to the other.
void add_endpoint_flags(CLI::App& command, gate::Endpoint& endpoint) {
  command.add_option("--model-name", endpoint.model_name);
  command.add_option("--api-key-env", endpoint.key_variable);
  add_count_flag(command, "--timeout", endpoint.timeout_seconds, 1, 86'400, "");
}

gate::Side read_side(const GateFlags& flags, size_t index) {
  gate::Side side = flags.shared;
  side.name = flags.models[index];
  side.arguments = flags.arguments[index];
  if (is_url(side.name)) side.endpoint.url = api_root(side.name);
  parse_side_flags(fmt::format("--{}-args", kSideNames[index]), side.arguments, [&](auto& parser) {
    add_raw_prompt_flag(parser, side);
    if (side.is_server()) return add_endpoint_flags(parser, side.endpoint);
    add_engine_flags(parser, side.engine);
    add_chat_template_flag(parser, side.engine);
  });
  read_api_key(side.endpoint.key_variable);  // refuses a missing key before any work
  return side;
}

std::vector<gate::Task> read_gate_tasks(const GateFlags& flags) {
  std::vector<gate::Task> tasks;
  for (const std::string& path : flags.tasks) {
    gate::Task task = gate::read_task(path);
    for (const gate::Task& other : tasks) {
      if (other.name != task.name) continue;
      fail<UsageError>("{} and {} make two tasks of one name; rename one", other.path.string(),
                       path);
    }
    for (const gate::Item& item : task.items) {
      if (item.type != gate::ItemType::kChecker || !flags.grading.checker.command.empty()) continue;
      fail(R"({}, line {}: the item needs an "answer", or --checker to judge it)", path, item.line);
    }
    tasks.push_back(std::move(task));
  }
  return tasks;
}

gate::Trial read_trial(const GateFlags& flags) {
  gate::Trial trial;
  trial.sides = {read_side(flags, kBase), read_side(flags, kCandidate)};
  if (flags.tasks.empty() && trial.has_server()) {
    fail<UsageError>("a server is scored on tasks alone; give --tasks");
  }
  if (!flags.corpus.name.empty() || flags.tasks.empty()) trial.corpus.emplace(flags.corpus).read();
  trial.tasks = read_gate_tasks(flags);
  trial.has_training_data = !flags.trained_on.empty();
  trial.repetitions = flags.repetitions;
  trial.grading = flags.grading;
  trial.grading.by_letter |= trial.has_server();
  for (const gate::Side& side : trial.sides) {
    trial.grading.checker.hidden_variables.push_back(side.endpoint.key_variable);
  }
  return trial;
}

// The flags as they were given, each by its long name.
std::vector<std::string> given_flags(const CLI::App& command, const std::string& group = "") {
  std::vector<std::string> words;
  for (const CLI::Option* option : command.get_options()) {
    if (!group.empty() && option->get_group() != group) continue;
    for (const std::string& value : option->results()) {
      words.push_back(option->get_name());
      if (option->get_items_expected_max() == 0) continue;
      words.push_back(option->check_lname("checker") ? without_credentials(value) : value);
    }
  }
  return words;
}

std::vector<gate::Input> identify_inputs(const GateFlags& flags, const CLI::App& command,
                                         const gate::Trial& trial) {
  std::vector<gate::Input> inputs;
  const auto add = [&](const std::string& role, const auto& paths) {
    for (const auto& path : paths) {
      if (!path.empty()) inputs.push_back(gate::identify(role, path));
    }
  };
  for (const size_t index : {kBase, kCandidate}) {
    const gate::Side& side = trial.sides[index];
    if (side.is_server()) continue;
    add(kSideNames[index], gate::model_files(Checkpoint(side.model, side.engine.overrides)));
    add(kSideNames[index], gate::files_named(split_words(side.arguments)));
  }
  add("both", gate::files_named(given_flags(command, "Engine")));
  add("text", std::array{flags.corpus.name});
  if (const auto& corpus = trial.corpus; corpus && flags.corpus.name.empty()) {
    inputs.push_back({"text", corpus->name, corpus->text.size(), sha256_of(corpus->text)});
  }
  add("tasks", flags.tasks);
  add("trained-on", flags.trained_on);
  add("policy", std::array{flags.policy});
  std::vector<std::string> scripts = split_words(flags.grading.checker.command);
  std::erase_if(scripts, std::not_fn(is_file));
  add("checker", scripts);
  return inputs;
}

void refuse_to_replace(const std::vector<gate::Input>& inputs, const AtomicFile& report) {
  for (const gate::Input& input : inputs) {
    std::error_code ignored;
    if (!std::filesystem::equivalent(input.path, report.path(), ignored)) continue;
    fail<UsageError>("the report would replace {}; choose another --report", input.path.string());
  }
}

void run_gate(const GateFlags& flags, const CLI::App& command) {
  gate::Report report;
  report.command = given_flags(command);
  report.command.insert(report.command.begin(), {"lathe", "gate"});
  gate::Trial& trial = report.trial = read_trial(flags);
  if (!flags.policy.empty()) report.policy = gate::read_policy(flags.policy);
  gate::flag_trained_items(trial.tasks, std::vector<std::filesystem::path>(flags.trained_on.begin(),
                                                                           flags.trained_on.end()));
  // Opened now, so that a bad place shows before hours of work.
  ReportFiles files(flags.report, GateFlags().report);
  for (gate::Side& side : trial.sides) {
    if (side.is_server()) {
      side.endpoint.model_name = gate::served_model(side);
    } else {
      side.model = resolve(side.name, side.engine.overrides);
    }
  }
  report.inputs = identify_inputs(flags, command, trial);
  for (const AtomicFile* file : {&files.json, &files.html}) refuse_to_replace(report.inputs, *file);

  report.evidence = gate::gather_evidence(trial);
  report.decision =
      gate::decide(gate::summarize(trial, report.evidence, report.policy), report.policy);
  // The files come first, so that a broken standard output does not lose the work.
  files.commit(gate::json_report(report), gate::html_report(report));
  log::info("wrote {}", files.names());
  print_results(gate::text_report(report));
  if (report.decision.verdict != gate::Verdict::kAccept) throw Rejected();
}

void add_evidence_flags(CLI::App& command, GateFlags& flags) {
  add_text_flag(command, "--text", flags.corpus.name, "FILE",
                "Text for perplexity and KL; without it and --tasks, one that is built in");
  add_count_flag(command, "--chunk-size", flags.corpus.chunk_size, 32, 1 << 20,
                 "Tokens in a chunk of the text");
  add_count_flag(command, "--chunks", flags.corpus.max_chunks, -1, 1 << 30,
                 "Chunks to score; 0 or -1 for all");
  CLI::Option* tasks =
      add_text_flag(command, "--tasks", flags.tasks, "FILE", "Tasks, as JSON Lines");
  add_text_flag(command, "--trained-on", flags.trained_on, "FILE",
                "Training data; items found in it do not count")
      ->needs(tasks);
  add_text_flag(command, "--checker", flags.grading.checker.command, "COMMAND",
                "Reads an item and its reply, and prints pass or fail")
      ->needs(tasks);
  add_count_flag(command, "--checker-timeout", flags.grading.checker.timeout_seconds, 1, 86'400,
                 "Seconds for one verdict");
  add_count_flag(command, "-n,--n-predict", flags.grading.max_tokens, 1, 1 << 20,
                 "The most tokens in a reply");
  command.add_flag("--by-letter", flags.grading.by_letter,
                   "Ask for multiple choice by letter, as is done with a server");
  add_count_flag(command, "-r,--repetitions", flags.repetitions, 0, 1000,
                 "Timed runs of each side; 0 skips speed");
}

}  // namespace

void add_gate(CLI::App& app) {
  const auto flags = std::make_shared<GateFlags>();
  CLI::App& command = *app.add_subcommand("gate", "Decide whether one model may replace another");
  for (const size_t side : {kBase, kCandidate}) {
    const std::string name = kSideNames[side];
    add_text_flag(command, "--" + name, flags->models[side], "MODEL",
                  "A model, or the URL of an OpenAI-compatible server")
        ->required();
    command
        .add_option("--" + name + "-args", flags->arguments[side],
                    "Flags for the " + name + " alone")
        ->type_name("FLAGS");
  }
  add_evidence_flags(command, *flags);
  add_text_flag(command, "--policy", flags->policy, "FILE", "The limits, as JSON");
  add_text_flag(command, "--report", flags->report, "NAME", "Writes NAME.json and NAME.html")
      ->capture_default_str();
  add_raw_prompt_flag(command, flags->shared);
  add_engine_flags(command, flags->shared.engine);
  add_chat_template_flag(command, flags->shared.engine);
  set_examples(
      command,
      {{"Check a quantised copy against its source",
        "lathe gate --base model-f16.gguf --candidate model-q4_k_m.gguf"},
       {"Check a fine-tune on tasks, against limits of your own",
        "lathe gate --base old.gguf --candidate new.gguf --tasks mine.jsonl --policy policy.json"},
       {"Check what a flag costs",
        R"(lathe gate --base m.gguf --candidate m.gguf --candidate-args "-ctk q8_0" --text prose.txt)"}},
      "--raw and the engine's flags apply to both sides, or to one inside --base-args or\n"
      "--candidate-args. There a server takes --model-name NAME, --api-key-env VARIABLE and\n"
      "--timeout SECONDS. Exit status: 0 accepted, 3 rejected or undecided.");
  command.callback([flags, &command] { run_gate(*flags, command); });
}

}  // namespace lathe::cli
