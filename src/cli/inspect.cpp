#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "base/machine.h"
#include "base/strings.h"
#include "base/units.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/model_argument.h"
#include "engine/plan/card_shortage.h"
#include "engine/plan/expansion.h"
#include "engine/plan/plan.h"
#include "flags/engine_flags.h"
#include "flags/gpu_flags.h"
#include "flags/value_flags.h"
#include "formats/adapter.h"
#include "host/model_paths.h"
#include "hub/resolve.h"
#include "models/registry.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"
#include "tools/evaluate/forecast.h"
#include "vision/encoder.h"
#include "vision/vision.h"

namespace lathe::cli {
namespace {

struct InspectFlags {
  std::string model;
  EngineOptions engine;
  std::vector<cuda::CardInfo> made_up_cards;
  bool gives_layers = false;
  bool tensors = false;
  bool metadata = false;
};

void print_fact(std::string_view label, std::string_view value) {
  fmt::print("{:<14} {}\n", utf8::printable(label), utf8::printable(value));
}

void print_metadata(const Checkpoint& checkpoint) {
  const auto shorten = [](const Json& value) {
    constexpr size_t kLongestList = 8;
    const bool is_long = value.is_array() && value.size() > kLongestList;
    return is_long ? fmt::format("[{} values]", value.size()) : dump_json(value);
  };
  for (const auto& [key, value] : checkpoint.metadata().entries()) {
    print_fact(key, shorten(to_json(value)));
  }
  for (const auto& [key, value] : checkpoint.config().items()) print_fact(key, shorten(value));
  fmt::print("\n");
}

void print_tensors(const Checkpoint& checkpoint) {
  for (const Tensor& tensor : checkpoint.tensors()) {
    fmt::print("{:<52} {:<8} {}\n", utf8::printable(tensor.name), block_info(tensor.type).name,
               fmt::join(tensor.shape, " x "));
  }
  fmt::print("\n");
}

void print_contents(const Checkpoint& checkpoint) {
  size_t parameters = 0;
  std::map<std::string_view, size_t> bytes_by_type;
  for (const Tensor& tensor : checkpoint.tensors()) {
    parameters += tensor.rows() * tensor.columns();
    bytes_by_type[block_info(tensor.type).name] += tensor.bytes;
  }
  const std::vector<std::string> types = transformed(bytes_by_type, [](const auto& entry) {
    return fmt::format("{} {}", entry.first, format_bytes(entry.second));
  });
  const size_t files = checkpoint.files().size();
  print_fact("path", checkpoint.path().string());
  print_fact("container",
             fmt::format("{}, {} file{}",
                         checkpoint.container() == Container::kGguf ? "GGUF" : "safetensors", files,
                         files == 1 ? "" : "s"));
  print_fact("architecture", checkpoint.architecture());
  print_fact("parameters",
             fmt::format("{} in {} tensors", parameters, checkpoint.tensors().size()));
  print_fact("types", fmt::format("{}", fmt::join(types, ", ")));
}

std::string template_status(const Checkpoint& checkpoint) {
  const Tokenizer tokenizer(checkpoint);
  try {
    return ChatTemplate::load(checkpoint, tokenizer) ? "yes" : "none";
  } catch (const Error& error) {
    return fmt::format("unusable: {}", error.what());
  }
}

std::string rough_duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::ceil(seconds));
  if (seconds < 6000) return fmt::format("{:.0f} minutes", seconds / 60);
  return fmt::format("{:.1f} hours", seconds / 3600);
}

void print_speeds(const Architecture& architecture, const Plan& plan) {
  const Forecast speeds = forecast(architecture, plan);
  if (!architecture.dimensions().pooling) {
    print_fact("decode",
               fmt::format("at most {:.{}f} tokens/s: {} a token at {}/s", speeds.decode_rate(),
                           speeds.decode_rate() < 10 ? 2 : 0, format_bytes(speeds.bytes_per_token),
                           format_bytes(static_cast<size_t>(speeds.bytes_per_second))));
  }
  print_fact("prompt", fmt::format("about {} for {} tokens", rough_duration(speeds.prompt_seconds),
                                   Forecast::kPromptTokens));
  if (plan.weights.mapped_bytes <= plan.spare_bytes()) return;
  print_fact("disk",
             fmt::format("adds to both: up to {} for a token, and {} for each {} of a prompt",
                         format_bytes(plan.weights.read_mapped_bytes),
                         format_bytes(plan.weights.mapped_bytes), plan.batch_size));
}

void print_context(const Dimensions& dimensions, const Plan& plan) {
  print_fact("dimensions", fmt::format("{} layers of width {}, vocabulary {}", dimensions.layers,
                                       dimensions.width, dimensions.vocabulary));
  if (const std::optional<Looping>& looping = dimensions.looping) {
    print_fact("loops",
               fmt::format("{} (trained with {}), {} exit gate", plan.depths.usual().loops,
                           looping->trained_loops, looping->has_exit_gate ? "with an" : "no"));
  }
  if (const auto& [layers, rounds] = dimensions.repetition; rounds > 1) {
    print_fact("loops",
               fmt::format("{} through layers {} to {}", rounds, layers.begin, layers.end - 1));
  }
  print_fact("context",
             fmt::format("{} (trained on {})", plan.context_size, dimensions.trained_context));
}

void print_head(const Plan& plan, const EngineOptions& options) {
  if (!options.head) return;
  print_fact("MTP head",
             plan.draft.is_head
                 ? fmt::format("{}, and {} a token", format_bytes(plan.draft.resident_bytes),
                               format_bytes(plan.draft.cache_bytes_per_token))
                 : fmt::format("left out: {}", head_obstacle(*options.head)));
}

void print_on_cpu(const Architecture& architecture, const EngineOptions& options,
                  size_t projector_bytes) {
  Plan plan = make_plan(architecture, options, machine::available_memory(), projector_bytes);
  plan_expansion(plan, architecture.manifest(), options);
  print_context(architecture.dimensions(), plan);
  print_fact("weights",
             fmt::format("{} ({} of memory is free)", format_bytes(plan.weights.total_bytes),
                         format_bytes(plan.available_bytes)));
  print_fact("placement", plan.placement());
  print_fact("cache",
             fmt::format("{} a token, {} when full", format_bytes(plan.cache_bytes_per_token),
                         format_bytes(plan.cache_bytes(plan.context_size))));
  print_head(plan, options);
  print_fact("kernels", plan.kernels->name);
  print_fact("threads", std::to_string(plan.threads));
  print_fact("GPU", "none is used");
  print_speeds(architecture, plan);
}

void print_on_cards(const Dimensions& dimensions, const CardPlanner& planner,
                    const EngineOptions& options) {
  planner.warn_of_overrides(options.gpu);
  const Plan plan = planner.plan(options);
  print_context(dimensions, plan);
  print_fact("weights", format_bytes(plan.weights.total_bytes));
  print_fact("cache", fmt::format("{} a token", format_bytes(plan.cache_bytes_per_token)));
  print_head(plan, options);
  for (const CardShare& share : plan.cards) print_fact(share.card.name(), share.summary());
  print_fact("CPU", plan.work_of_cpu());
  const std::optional<CardShortage> shortage = find_shortage(planner, plan, options);
  print_fact("fits", shortage ? "no: " + shortage->message : "yes");
  if (shortage && shortage->shorter)
    print_fact("as it is",
               fmt::format("it starts with a context of {}", shortage->shorter->context_size));
}

void print_needs(const Checkpoint& checkpoint, const InspectFlags& flags) {
  const Checkpoint adapted = with_adapter(checkpoint, flags.engine.lora);
  const std::unique_ptr<Architecture> architecture = describe(adapted, flags.engine.head_type);
  EngineOptions options = flags.engine;
  options.companion_head = hub::companions_of(flags.model, checkpoint.path()).head;
  options = with_prediction_head(options, *architecture);
  const Dimensions& dimensions = architecture->dimensions();
  size_t projector_bytes = 0;
  if (!options.projector.empty() || vision::brings_encoder(checkpoint)) {
    if (!options.projector.empty()) options.projector = resolve(options.projector.string());
    const vision::FoundVision found =
        vision::find_vision(checkpoint, Tokenizer(checkpoint), dimensions,
                            {options.projector, options.image_max_tokens});
    projector_bytes = found.bytes;
    options.whole_image_rows = found.whole_rows;
    print_fact("projector", format_bytes(projector_bytes));
  }
  // Made-up cards are asked whether the whole model fits.
  if (!flags.made_up_cards.empty()) {
    options.gpu.is_asked_for = true;
    if (!flags.gives_layers) options.gpu.layers = SIZE_MAX;
  }
  const std::vector<ChosenCard> cards = flags.made_up_cards.empty()
                                            ? choose_cards(options)
                                            : choose_cards(options.gpu, flags.made_up_cards);
  if (cards.empty()) {
    print_on_cpu(*architecture, options, projector_bytes);
  } else {
    print_on_cards(dimensions, {*architecture, cards, machine::available_memory(), projector_bytes},
                   options);
  }
  if (!dimensions.pooling) return print_fact("chat template", template_status(adapted));
  print_fact("trained to", dimensions.pooling == StoredPooling::kRank ? "rank" : "embed");
}

// What the file holds comes first, so that it shows even for a model that lathe cannot run.
void inspect(const InspectFlags& flags) {
  const Checkpoint checkpoint = open_model(flags.model, flags.engine.overrides);
  if (flags.metadata) print_metadata(checkpoint);
  if (flags.tensors) print_tensors(checkpoint);
  print_contents(checkpoint);
  std::fflush(stdout);
  print_needs(checkpoint, flags);
}

}  // namespace

void add_inspect(CLI::App& app) {
  const auto flags = std::make_shared<InspectFlags>();
  CLI::App& command =
      *app.add_subcommand("inspect", "Show what a model holds and needs, without loading it");
  add_model_argument(command, flags->model);
  add_engine_flags(command, flags->engine);
  add_gpu_flags(command, flags->engine.gpu);
  add_made_up_cards_flag(command, flags->made_up_cards);
  add_path_flag(command, "--mmproj", flags->engine.projector, "Count this projector too");
  add_count_flag(command, "--parallel", flags->engine.parallel, 1, kMostParallel,
                 "Sequences in one batch (-np)");
  command.add_flag("--tensors", flags->tensors, "List every tensor");
  command.add_flag("--metadata", flags->metadata, "List the GGUF's keys, or config.json's");
  set_examples(
      command,
      {{"See whether a model fits with a long context", "lathe inspect model.gguf -c 131072"},
       {"See whether it fits eight cards", "lathe inspect model.gguf --gpus 8x48G -c 524288"},
       {"List all that a file holds", "lathe inspect model.gguf --metadata --tensors"}});
  command.callback([flags, &command] {
    flags->gives_layers = command.count("--n-gpu-layers") > 0;
    inspect(*flags);
  });
}

}  // namespace lathe::cli
