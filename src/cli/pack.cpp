#include "tools/release/pack.h"

#include <CLI/CLI.hpp>
#include <memory>

#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "flags/value_flags.h"

namespace lathe::cli {

void add_pack(CLI::App& app) {
  const auto options = std::make_shared<release::PackOptions>();
  CLI::App& command = *app.add_subcommand(
      "pack", "Make a release folder, with checksums, licences and a model card");
  add_text_flag(command, "FILE", options->files, "",
                "GGUF files (one part brings the rest), other files or folders")
      ->required();
  add_text_flag(command, "-o,--output", options->output, "FOLDER", "The folder to create")
      ->required();
  add_text_flag(command, "--source", options->sources, "[FILE=]SOURCE",
                "What it was made from: a folder, or org/repo[@revision]");
  add_text_flag(command, "--license,--licence", options->licences, "[FILE=]PATH",
                "A licence's text, if the source holds none");
  add_text_flag(command, "--license-id,--licence-id", options->licence_ids, "[FILE=]ID",
                "The licence's name, such as apache-2.0");
  add_text_flag(command, "--notice", options->notices, "[FILE=]PATH",
                "A notice that must go with it");
  add_text_flag(command, "--report", options->reports, "PATH",
                "A gate or vision report, or any file or folder of results");
  add_text_flag(command, "--name", options->name, "TEXT", "The card's title");
  add_text_flag(command, "--description", options->description, "TEXT", "The card's introduction");
  add_text_flag(command, "--command", options->earlier_commands, "TEXT",
                "An earlier step to list in the card; it is not run");
  // A flag takes one value each time, so that a FILE may follow it.
  for (CLI::Option* option : command.get_options()) {
    if (option->nonpositional()) option->allow_extra_args(false);
  }
  set_examples(
      command,
      {{"A model, with the gate's decision",
        "lathe pack model.gguf -o release --license LICENSE --report gate-report.json"},
       {"Two files under different licences",
        "lathe pack model.gguf mmproj.gguf -o release --license LICENSE --license "
        "mmproj.gguf=MIT.txt"}},
      "Repeat a flag to give several values. A value holds for every file, or with FILE= for one.");
  command.callback([options] {
    const release::Release packed = release::pack(*options);
    size_t bytes = 0;
    for (const auto& entry : packed.files) bytes += entry.second.bytes;
    log::info("packed {}, with license: {}", format_bytes(bytes), packed.licence);
    fmt::print("{}\n", options->output.string());
  });
}

}  // namespace lathe::cli
