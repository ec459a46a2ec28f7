#include "convert/convert.h"

#include <CLI/CLI.hpp>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/model_argument.h"
#include "convert/projector.h"
#include "flags/engine_flags.h"
#include "flags/value_flags.h"
#include "formats/adapter.h"
#include "formats/model_folder.h"
#include "formats/ternary_tensor.h"
#include "host/model_paths.h"
#include "hub/names.h"
#include "vision/encoder.h"

namespace lathe::cli {
namespace {

struct ConvertArguments {
  std::string source;
  std::string output;
  std::string type;
  std::optional<std::string> calibration_text;
  std::filesystem::path lora;
  KeyOverrides overrides;
  bool writes_projector = false;
  std::string projector_type;
  convert::Options options;
};

void convert_projector_source(const ConvertArguments& arguments) {
  convert::ProjectorOptions options;
  if (!arguments.type.empty()) options.mix = convert::projector_mix(arguments.type);
  options.projector_type = arguments.projector_type;
  options.threads = arguments.options.threads;
  options.replaces_output = arguments.options.replaces_output;
  const Checkpoint source = Checkpoint::vision_half(resolve_projector(arguments.source));
  options.provenance = provenance_of(arguments.source, source.path());
  convert::convert_projector(source, arguments.output, options);
  fmt::print("{}\n", arguments.output);
}

void convert_source(const ConvertArguments& arguments) {
  if (!has_extension(arguments.output, ".gguf")) {
    fail<UsageError>("-o needs the name of a file that ends in .gguf, not '{}'", arguments.output);
  }
  if (arguments.writes_projector) return convert_projector_source(arguments);
  if (arguments.type.empty()) fail<UsageError>("--type is required, such as --type q4_k_m");
  convert::Options options = arguments.options;
  options.mix = convert::mix_named(arguments.type);
  if (arguments.calibration_text) {
    if (options.mix.is_float() || is_ternary(options.mix.usual))
      fail<UsageError>("--calibrate has no effect on {}", arguments.type);
    if (arguments.calibration_text->empty()) fail<UsageError>("--calibrate needs a text file");
    options.calibration_text = *arguments.calibration_text;
  }
  const Checkpoint source =
      with_adapter(open_model(arguments.source, arguments.overrides), arguments.lora);
  options.provenance = provenance_of(arguments.source, source.path());
  for (const auto& path : convert::convert_model(source, arguments.output, options))
    fmt::print("{}\n", path.string());
  if (vision::brings_encoder(source)) {
    log::info("that is the text model alone; for images, convert the projector too, with --mmproj");
  }
}

void add_fine_tune_flags(CLI::App& command, ConvertArguments& arguments) {
  convert::Defaults& defaults = arguments.options.defaults;
  add_path_flag(command, "--lora", arguments.lora, "Merge a PEFT adapter folder or a GGUF adapter");
  add_path_flag(command, "--chat-template-file", defaults.chat_template_file,
                "Store this Jinja chat template in place of the model's");
  add_loops_flag(command, defaults.loops, "Store this as a looped model's default number of loops");
  command
      .add_option("--stop", defaults.stops, "Store a text that ends every reply; may be repeated")
      ->allow_extra_args(false);
  command.add_flag("--no-exit-gate", defaults.drops_exit_gate,
                   "Leave out Ouro's exit gate, as other engines' files do");
}

void add_projector_flags(CLI::App& command, ConvertArguments& arguments) {
  CLI::Option* projector =
      command.add_flag("--mmproj", arguments.writes_projector,
                       "Write the vision encoder and its projector alone, by default as f16");
  for (const char* flag :
       {"--head-type", "--calibrate", "--split-max-size", "--lora", "--chat-template-file",
        "--loops", "--stop", "--no-exit-gate", "--override-kv", "--lathe-only"}) {
    projector->excludes(flag);
  }
  command
      .add_option("--projector-type", arguments.projector_type,
                  "The projector type to write for a MoonViT encoder; by default kimik25, which "
                  "llama.cpp loads")
      ->transform(CLI::IsMember(convert::projector_types(), CLI::ignore_case))
      ->needs(projector);
}

}  // namespace

void add_convert(CLI::App& app) {
  const auto arguments = std::make_shared<ConvertArguments>();
  convert::Options& options = arguments->options;
  CLI::App& command =
      *app.add_subcommand("convert", "Write a model as a GGUF file, quantised or not");
  add_model_argument(command, arguments->source);
  command.add_option("-o,--output", arguments->output, "The file to write")
      ->type_name("OUT.gguf")
      ->required();
  command.add_flag("--force", options.replaces_output, "Replace the output if it exists");
  add_type_flag(command, "--type", arguments->type, "The quantisation type");
  add_head_type_flag(command, options.head_type,
                     "The type of the output head, and in a ternary model of the embedding too");
  CLI::Option* calibrate =
      command
          .add_option("--calibrate", arguments->calibration_text,
                      "Compute an importance matrix on this text, and quantise with it")
          ->type_name("FILE");
  add_count_flag(command, "--calibrate-chunks", options.calibration_chunks, 1, 1 << 20,
                 "Use at most this many chunks of 512 tokens")
      ->needs(calibrate);
  add_size_flag(
      command, "--split-max-size", 1000,
      [&options](size_t bytes) { options.max_part_bytes = bytes; },
      "Write parts of at most this size, such as 500M or 4G");
  command.add_flag("--lathe-only", options.for_lathe_only,
                   "Allow settings that llama.cpp would ignore, giving other answers");
  add_threads_flag(command, options.threads);
  add_numa_flag(command);
  add_override_flag(command, arguments->overrides);
  add_fine_tune_flags(command, *arguments);
  add_projector_flags(command, *arguments);
  set_examples(command,
               {{"Quantise a Hugging Face model",
                 "lathe convert HuggingFaceTB/SmolLM2-135M-Instruct -o smol.gguf --type q4_k_m"},
                {"Lose less, by calibrating on a text",
                 "lathe convert model/ -o model.gguf --type q4_k_m --calibrate prose.txt"},
                {"Write a vision model's projector",
                 "lathe convert HuggingFaceTB/SmolVLM-256M-Instruct -o mmproj.gguf --mmproj"}});
  command.callback([arguments] { convert_source(*arguments); });
}

}  // namespace lathe::cli
