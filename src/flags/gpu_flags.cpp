#include "flags/gpu_flags.h"

#include <cmath>

#include "base/ascii.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "device/cuda/cards.h"
#include "flags/engine_flags.h"
#include "flags/value_flags.h"

namespace lathe {
namespace {

constexpr size_t kMostCards = 64;

// llama-server has -1 for auto, and -2 for all.
std::optional<size_t> read_gpu_layers(const char* flag, const std::string& text) {
  const std::string word = ascii::lower_case(trimmed(text));
  if (word == "auto" || word == "-1") return std::nullopt;
  if (word == "all" || word == "-2") return SIZE_MAX;
  const std::optional<size_t> count = read_number<size_t>(word);
  if (!count) refuse_value(flag, "a number of layers, all or auto", text);
  return count;
}

std::vector<size_t> read_devices(const std::string& text) {
  const std::string names = ascii::upper_case(trimmed(text));
  std::vector<size_t> cards;
  if (names == "NONE") return cards;
  for (const std::string_view part : split_at(names, ',')) {
    const std::string_view name = trimmed(part);
    const auto number =
        name.starts_with("CUDA") ? read_decimal<size_t>(name.substr(4)) : std::nullopt;
    if (!number || is_among(*number, cards))
      refuse_value("--device", "different cards such as CUDA0,CUDA1, or none", text);
    cards.push_back(*number);
  }
  return cards;
}

std::vector<float> read_tensor_split(const std::string& text) {
  std::vector<float> shares;
  const std::string parts = replaced(text, "/", ",");
  for (const std::string_view part : split_at(parts, ',')) {
    const double share = read_real(trimmed(part)).value_or(-1);
    if (!(share == 0 || (share >= 1e-6 && share <= 1e6)))
      refuse_value("--tensor-split", "a share for each card, such as 3,1", text);
    shares.push_back(static_cast<float>(share));
  }
  return shares;
}

void read_overrides(const std::string& text, std::vector<GpuOptions::Override>& overrides) {
  for (const std::string_view rule : split_at(text, ',')) {
    const size_t sign = rule.rfind('=');
    const std::string place = ascii::upper_case(trimmed(rule.substr(sign + 1)));
    if (sign == std::string_view::npos || place.empty())
      refuse_value("--override-tensor", "PATTERN=DEVICE, such as exps=CPU", rule);
    overrides.push_back({std::string(trimmed(rule.substr(0, sign))),
                         place.starts_with("CPU") || place == "CUDA_HOST"});
  }
}

// Like llama-server, it succeeds even if there are none.
void list_devices() {
  fmt::print("Available devices:\n");
  try {
    for (size_t index = 0, count = cuda::count_cards(); index < count; ++index) {
      const cuda::CardInfo card = cuda::describe_card(index);
      fmt::print("  {}: {} ({}, {})\n", card.name(), card.model, format_bytes(card.total_bytes),
                 card.problem.empty() ? format_bytes(card.free_bytes) + " free" : card.problem);
    }
  } catch (const Error& error) {
    fmt::print("  none: {}\n", error.what());
  }
  throw CLI::Success();
}

// Cards are sold by the GiB, and the driver keeps some of that.
void read_made_up_cards(std::string_view text, std::vector<cuda::CardInfo>& cards) {
  constexpr double kDriverBytes = 1e9;
  const std::string all = ascii::upper_case(text);
  for (const std::string_view part : split_at(all, ',')) {
    const size_t times = part.find('X');
    const size_t count = times == std::string_view::npos
                             ? 1
                             : read_decimal<size_t>(trimmed(part.substr(0, times))).value_or(0);
    const std::string_view size = trimmed(part.substr(times + 1));
    const size_t unit = std::min(size.find('G'), size.size());
    const double gibibytes = read_real(trimmed(size.substr(0, unit))).value_or(0);
    if (count == 0 || count > kMostCards - cards.size() || !(gibibytes >= 1 && gibibytes <= 4096) ||
        !is_among(size.substr(unit), {"G", "GB", "GIB"})) {
      refuse_value(
          "--gpus",
          fmt::format("up to {} cards of 1G or more, such as 8x48G or 24G,12G", kMostCards), text);
    }
    const double bytes = std::ldexp(gibibytes, 30);
    for (size_t i = 0; i < count; ++i) {
      cards.push_back({cards.size(), fmt::format("a card of {} GiB", gibibytes),
                       static_cast<size_t>(bytes), static_cast<size_t>(bytes - kDriverBytes)});
    }
  }
}

}  // namespace

void add_gpu_flags(CLI::App& command, GpuOptions& options) {
  const FlagGroup group(command, "GPU");
  // llama-server uses a GPU by default, so any flag that says how to use one asks for it.
  const auto add = [&](const char* flag, const char* type, const char* help,
                       const std::function<void(const std::string&)>& store) {
    const auto ask = [&options, store](const CLI::results_t& texts) {
      options.is_asked_for = true;
      for (const std::string& text : texts) store(text);
      return true;
    };
    return command.add_option(flag, ask, help)->type_name(type)->take_all();
  };
  add("--n-gpu-layers", "N",
      "Layers to offload to the GPUs (-ngl), counting the output head; or all, or auto for what "
      "fits",
      [&options](const std::string& text) {
        options.layers = read_gpu_layers("--n-gpu-layers", text);
      });
  add("--device", "CUDA0,...", "The GPUs to use (-dev), or none; by default all",
      [&options](const std::string& text) { options.cards = read_devices(text); });
  command.add_flag_callback("--list-devices", list_devices, "List this machine's GPUs, and exit");
  add("--tensor-split", "N,N,...",
      "Each GPU's share of the layers (-ts); by default by free memory",
      [&options](const std::string& text) { options.split = read_tensor_split(text); });
  add("--main-gpu", "N", "The GPU with the output head, the projector and the draft model (-mg)",
      [&options](const std::string& text) {
        options.main_card = number_in_range<size_t>("--main-gpu", text, 0, kMostCards);
      });
  add("--split-mode", "MODE", "layer, or none for the main GPU alone (-sm)",
      [&options](const std::string& mode) {
        options.uses_only_main = mode == "none";
        if (!is_among(mode, {"none", "layer"}))
          log::info("--split-mode {} splits by layers here", mode);
      })
      ->transform(CLI::IsMember({"none", "layer", "row", "tensor", "graph"}, CLI::ignore_case));
  command.add_flag_callback(
      "--cpu-moe",
      [&options] {
        options.is_asked_for = true;
        options.cpu_expert_layers = SIZE_MAX;
      },
      "Keep all experts in RAM (-cmoe)");
  add("--n-cpu-moe", "N", "Keep the experts of the first N layers in RAM (-ncmoe)",
      [&options](const std::string& text) {
        options.cpu_expert_layers =
            std::max(options.cpu_expert_layers,
                     number_in_range<size_t>("--n-cpu-moe", text, 0, kMostPositions));
      });
  add("--override-tensor", "PATTERN=CPU",
      "Keep a layer's experts in RAM if their names match (-ot)",
      [&options](const std::string& text) { read_overrides(text, options.overrides); });
  add_value_flag(
      command, "--stream-experts", "N",
      [&options](const std::string& text) {
        const auto rows = number_in_range<size_t>("--stream-experts", text, 0, kMostRowsInBatch);
        options.streamed_rows = rows == 0 ? SIZE_MAX : rows;
      },
      "Copy experts in RAM to the GPU for batches of N tokens or more; 0 for never");
  add_value_flag(
      command, "--n-gpu-layers-draft", "N",
      [&options](const std::string& text) {
        options.holds_draft = read_gpu_layers("--n-gpu-layers-draft", text) != 0;
      },
      "0 keeps the draft model on the CPU (-ngld); otherwise it is all on the main GPU");
}

void add_made_up_cards_flag(CLI::App& command, std::vector<cuda::CardInfo>& cards) {
  add_value_flag(
      command, "--gpus", "8x48G",
      [&cards](const std::string& text) { read_made_up_cards(text, cards); },
      "Plan for these GPUs, which this machine need not have")
      ->group("GPU");
}

}  // namespace lathe
