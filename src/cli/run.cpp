#include <CLI/CLI.hpp>
#include <memory>

#include "base/log.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "base/units.h"
#include "base/utf8.h"
#include "chat/chat_engine.h"
#include "cli/chat_commands.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/input.h"
#include "cli/model_argument.h"
#include "cli/on_ranks.h"
#include "cli/reply_flags.h"
#include "cli/terminal_mode.h"
#include "flags/engine_flags.h"
#include "flags/sampling_flags.h"
#include "flags/value_flags.h"
#include "host/host.h"

namespace lathe::cli {
namespace {

constexpr size_t kLargestPipedPrompt = 16'000'000;

struct RunOptions {
  std::string model;
  std::string quantize;
  std::optional<std::string> prompt;
  std::vector<std::string> images;
  EngineOptions engine;
  std::optional<std::string> system;
  ReplyOptions reply;
};

std::string read_piped_prompt() {
  std::string text = read_input("-", kLargestPipedPrompt);
  if (text.size() > kLargestPipedPrompt) {
    fail("standard input is over the limit of {}", format_bytes(kLargestPipedPrompt));
  }
  text = std::string(DecodedText(text, "standard input").view());
  if (contains(text, '\0')) fail("standard input is not text; pipe in UTF-8");
  text = with_plain_line_ends(text);
  return text.erase(text.find_last_not_of('\n') + 1);
}

// Nothing if the user wants to chat.
std::optional<std::string> single_prompt(const RunOptions& options) {
  if (!options.prompt && is_terminal(stdin)) return std::nullopt;
  std::string prompt = options.prompt.value_or("");
  if (const std::string piped = is_terminal(stdin) ? "" : read_piped_prompt(); !piped.empty()) {
    prompt += (prompt.empty() ? "" : "\n\n") + piped;
  }
  if (prompt.empty()) {
    fail<UsageError>("there is nothing to answer; give a PROMPT, pipe one in, or use a terminal");
  }
  return utf8::repair(prompt);
}

// Flags that name a model's own parts or tokens would not fit another.
void keep_what_fits_any_model(RunOptions& options) {
  EngineOptions& engine = options.engine;
  if (engine.ranks != nullptr) fail("under mpirun, the model cannot be changed");
  options.quantize.clear();
  options.reply.request.sampling.logit_bias.clear();
  engine.overrides = {};
  engine.draft_model = engine.lora = engine.chat_template_file = engine.projector = "";
  engine.loops.reset();
  engine.exit_threshold.reset();
  engine.exit_skip = false;
}

OpenedModel open_for_chat(Host& host, const CLI::App& command, RunOptions options,
                          const std::string& name) {
  if (name != options.model) keep_what_fits_any_model(options);
  std::unique_ptr<ChatEngine> engine = host.open(name, options.quantize, options.engine);
  adopt_stored_sampling(names_of_given_flags(command), engine->stored_sampling(),
                        options.reply.request.sampling);
  return {name, std::move(engine), std::move(options.reply)};
}

void run_model(const CLI::App& command, RunOptions& options) {
  // mpirun turns a terminal into a pipe.
  if (options.engine.ranks != nullptr)
    log::info("reading input to its end; Ctrl-D ends a terminal's");
  const std::optional<std::string> prompt = single_prompt(options);
  FILE* screen = is_terminal(stderr) ? stderr : stdout;
  if (!prompt && !is_terminal(screen)) {
    fail<UsageError>("a chat needs a terminal to write to; give a PROMPT, or redirect less");
  }
  const std::vector<ImageFile> images(options.images.begin(), options.images.end());
  options.engine.parallel = 1;
  check_draft_flags(options.engine);
  Host host;
  const auto open = [&](const std::string& name) {
    return open_for_chat(host, command, options, name);
  };
  TerminalChat chat(open, options.model, options.system);
  for (const ImageFile& image : images) chat.attach(image);
  if (prompt) {
    chat.answer(*prompt);
  } else {
    converse(chat, screen);
  }
}

}  // namespace

void add_run(CLI::App& app) {
  CLI::App* command = app.add_subcommand("run", "Chat in the terminal, or answer one prompt");
  const auto options = std::make_shared<RunOptions>();
  add_model_argument(*command, options->model);
  command
      ->add_option("PROMPT", options->prompt, "Answer these words and any piped input, then exit")
      ->type_name("");
  CLI::Option* system = command->add_option("--system", options->system, "The system message");
  CLI::Option* image =
      command->add_option("--image", options->images, "Send this with the message; may be repeated")
          ->type_name("FILE")
          ->allow_extra_args(false);
  command
      ->add_flag("--raw", options->reply.raw, "Continue the text as it is, with no chat template")
      ->excludes(system, image);
  add_reply_flags(*command, options->reply);
  add_chat_engine_flags(*command, options->engine, options->quantize);
  set_examples(
      *command,
      {{"Download a small model and chat", "lathe run HuggingFaceTB/SmolLM2-135M-Instruct"},
       {"Answer once, about piped text",
        R"(git diff | lathe run model.gguf "Describe this change:")"},
       {"Answer in JSON", R"(lathe run model.gguf -j '{"type": "object"}' describe Lima)"},
       {"Ask about a picture",
        R"(lathe run HuggingFaceTB/SmolVLM-256M-Instruct --image cat.jpg "What is this?")"}});
  command->callback([command, options] {
    run_on_ranks(options->model, options->quantize, options->engine,
                 [&] { run_model(*command, *options); });
  });
}

}  // namespace lathe::cli
