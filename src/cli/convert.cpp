#include "convert/convert.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/quantize_flag.h"
#include "formats/adapter.h"
#include "formats/model_folder.h"
#include "formats/ternary_tensor.h"
#include "hub/names.h"

namespace lathe::cli {
namespace {

struct ConvertArguments {
  std::string source;
  std::string output;
  std::string type;
  std::optional<std::string> calibration_text;
  std::filesystem::path lora;
  convert::Options options;
};

// "500M" or "4.5GB", in the decimal units that hubs set their limits in.
size_t read_part_size(const std::string& text) {
  double number = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  std::string unit = hub::upper_case(end);
  if (unit.ends_with('B')) unit.pop_back();
  const size_t power = unit.empty() ? 0 : std::string_view(" KMGT").find(unit);
  const double bytes = unit.size() > 1 || power == std::string_view::npos
                           ? 0
                           : std::round(number * std::pow(1000, power));
  if (!(bytes >= 1000 && bytes <= 1e18)) {
    throw CLI::ValidationError(
        "--split-max-size",
        fmt::format("expected a size of 1K or more, such as 500M or 4G, not '{}'", text));
  }
  return static_cast<size_t>(bytes);
}

void convert_source(const ConvertArguments& arguments) {
  convert::Options options = arguments.options;
  options.mix = convert::mix_named(arguments.type);
  if (!has_extension(arguments.output, ".gguf")) {
    fail<UsageError>("-o needs the name of a file that ends in .gguf, not '{}'", arguments.output);
  }
  if (arguments.calibration_text) {
    if (options.mix.is_float() || is_ternary(options.mix.usual))
      fail<UsageError>("--calibrate has no effect on {}", arguments.type);
    if (arguments.calibration_text->empty()) fail<UsageError>("--calibrate needs a text file");
    options.calibration_text = *arguments.calibration_text;
  }
  const Checkpoint source = with_adapter(Checkpoint(resolve(arguments.source)), arguments.lora);
  options.provenance = provenance_of(arguments.source, source.path());
  for (const auto& path : convert::convert_model(source, arguments.output, options))
    fmt::print("{}\n", path.string());
}

void add_fine_tune_flags(CLI::App& command, ConvertArguments& arguments) {
  convert::Defaults& defaults = arguments.options.defaults;
  add_path_flag(command, "--lora", arguments.lora, "Merge a PEFT adapter folder or a GGUF adapter");
  add_path_flag(command, "--chat-template-file", defaults.chat_template_file,
                "Store this Jinja chat template in place of the model's");
  add_loops_flag(command, defaults.loops, "Store this as the times through the layers");
  command
      .add_option("--stop", defaults.stops, "Store a text that ends every reply; may be repeated")
      ->allow_extra_args(false);
  command.add_flag("--no-exit-gate", defaults.drops_exit_gate,
                   "Leave out Ouro's exit gate, as other engines' files do");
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
  add_type_flag(command, "--type", arguments->type, "How to store the weights")->required();
  add_head_type_flag(command, options.head_type,
                     "Store the head so, and in a ternary model the embedding too");
  CLI::Option* calibrate =
      command
          .add_option("--calibrate", arguments->calibration_text,
                      "Run the model on this text, and keep precise the weights that matter there")
          ->type_name("TEXT");
  add_count_flag(command, "--calibrate-chunks", options.calibration_chunks, 1, 1 << 20,
                 "Use at most this many chunks of 512 tokens")
      ->needs(calibrate);
  command
      .add_option_function<std::string>(
          "--split-max-size",
          [&options](const std::string& text) { options.max_part_bytes = read_part_size(text); },
          "Write parts of at most this size, such as 500M or 4G")
      ->type_name("SIZE");
  add_count_flag(command, "-t,--threads", options.threads, -1, 1024,
                 "Threads; 0 or -1 for the cores that this process may use");
  add_fine_tune_flags(command, *arguments);
  command.callback([arguments] { convert_source(*arguments); });
}

}  // namespace lathe::cli
