#include "models/declare/rope.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace lathe {
namespace {

const Name kBaseKey{"rope.freq_base", "rope_theta"};
const Name kChannelsKey{"rope.dimension_count", ""};
const Name kExtraMagnitudeKey{"rope.scaling.attn_factor", ""};
// How a GGUF says that a pair of channels stands still.
constexpr float kStillDivisor = 1e30F;

struct RopeKeys {
  RopeKeys(const Settings& settings, std::string_view object)
      // transformers 5 renamed the object, and moved the base into it.
      : scaling{"rope.scaling.", settings.text({"", "rope_scaling.rope_type"}) ||
                                         settings.text({"", "rope_scaling.type"})
                                     ? "rope_scaling."
                                     : fmt::format("{}.", object)} {}

  Name scaling;
  Name kind = scaling + Name{"type", "rope_type"};
  Name factor = scaling + Name{"factor", "factor"};
  Name original_context =
      scaling + Name{"original_context_length", "original_max_position_embeddings"};
  Name fast_turns = scaling + Name{"yarn_beta_fast", "beta_fast"};
  Name slow_turns = scaling + Name{"yarn_beta_slow", "beta_slow"};
  Name whole_channels = scaling + Name{"yarn_truncate", "truncate"};
  Name magnitude = scaling + Name{"yarn_attn_factor", "attention_factor"};

  Name in_folder(const char* key) const { return {"", scaling.folder + key}; }
};

void read_yarn(const Settings& settings, const RopeKeys& keys, size_t context, RopeSettings& rope) {
  rope.scaling = RopeSettings::Scaling::kYarn;
  rope.factor = settings.required_positive(keys.factor);
  rope.original_context = settings.count(keys.original_context).value_or(context);
  rope.fast_turns = settings.positive(keys.fast_turns).value_or(rope.fast_turns);
  rope.slow_turns = settings.positive(keys.slow_turns).value_or(rope.slow_turns);
  rope.whole_channels = settings.flag(keys.whole_channels).value_or(true);
  const std::optional<double> weight = settings.positive_unless_zero(keys.in_folder("mscale"));
  const std::optional<double> common =
      settings.positive_unless_zero(keys.in_folder("mscale_all_dim"));
  const double usual =
      weight && common ? yarn_magnitude(rope.factor, *weight) / yarn_magnitude(rope.factor, *common)
                       : yarn_magnitude(rope.factor, 1);
  rope.magnitude *= settings.positive(keys.magnitude).value_or(usual);
}

size_t read_rotary_channels(const Declaration& model, const RopeKeys& keys, size_t head_size) {
  const Settings& settings = model.stated;
  const double usual = model.conventions.rotary_share;
  Name key{kChannelsKey.gguf, keys.in_folder("partial_rotary_factor").folder};
  if (settings.value(key).is_null()) key.folder = "partial_rotary_factor";
  const double channels = settings.from_gguf()
                              ? static_cast<double>(settings.count(key).value_or(head_size))
                              : std::floor(head_size * settings.positive(key).value_or(usual));
  if (channels == head_size) return head_size;
  if (usual == 1)
    settings.refuse(key, "rotates only part of each head, which this family does not do");
  if (channels == 0 || channels > head_size || std::fmod(channels, 2) != 0) {
    settings.refuse(key, fmt::format("comes to {} channels, but must be even and from 2 to {}",
                                     channels, head_size));
  }
  return static_cast<size_t>(channels);
}

std::vector<float> read_divisors(Manifest& manifest, size_t head_size) {
  const Weight stored = manifest.optional(kRopeDivisorsName, {head_size / 2});
  std::vector<float> divisors = stored.values();
  if (!std::all_of(divisors.begin(), divisors.end(), [](float value) { return value > 0; })) {
    fail("{}: rope_freqs.weight is damaged; fetch or convert the model again",
         stored.tensor->file->path().string());
  }
  // So slow a turn would only make subnormal products.
  std::replace(divisors.begin(), divisors.end(), kStillDivisor, HUGE_VALF);
  return divisors;
}

// The first pairs turn as they would in a head that turned whole, and the others stand still.
std::vector<float> read_proportional(const Settings& settings, const RopeKeys& keys,
                                     size_t head_size) {
  const Name key = keys.in_folder("partial_rotary_factor");
  const double share = settings.positive(key).value_or(1);
  if (share > 1) settings.refuse(key, "may be 1 at most");
  std::vector<float> divisors(static_cast<size_t>(share * head_size / 2),
                              static_cast<float>(settings.positive(keys.factor).value_or(1)));
  divisors.resize(head_size / 2, HUGE_VALF);
  return divisors;
}

void write_yarn(const RopeKeys& keys, const RopeSettings& rope, GgufSettings& gguf) {
  if (!rope.whole_channels) {
    gguf.set_flag(keys.whole_channels, false);
    gguf.unread_elsewhere.push_back(keys.whole_channels.folder);
  }
  gguf.set_count(keys.original_context, rope.original_context);
  gguf.set_number(keys.fast_turns, rope.fast_turns);
  gguf.set_number(keys.slow_turns, rope.slow_turns);
  const RopeSettings usual;
  if (rope.fast_turns != usual.fast_turns) gguf.unread_elsewhere.push_back(keys.fast_turns.folder);
  if (rope.slow_turns != usual.slow_turns) gguf.unread_elsewhere.push_back(keys.slow_turns.folder);
  // As a ratio to the usual magnitude, which is the one form that llama.cpp reads too.
  const double extra = rope.magnitude / yarn_magnitude(rope.factor, 1);
  if (extra != 1) gguf.set_number(kExtraMagnitudeKey, extra);
}

void write_rope(const Settings& settings, std::string_view object, const RopeSettings& rope,
                GgufSettings& gguf) {
  gguf.set_count(kChannelsKey, rope.channels);
  gguf.set_number(kBaseKey, rope.base);
  std::vector<float> divisors = rope.divisors;
  std::replace(divisors.begin(), divisors.end(), HUGE_VALF, kStillDivisor);
  if (!divisors.empty()) gguf.vectors.push_back({kRopeDivisorsName.gguf, std::move(divisors)});
  if (rope.scaling == RopeSettings::Scaling::kNone) return;
  const RopeKeys keys(settings, object);
  const bool is_yarn = rope.scaling == RopeSettings::Scaling::kYarn;
  gguf.set_text(keys.kind, is_yarn ? "yarn" : "linear");
  gguf.set_number(keys.factor, rope.factor);
  if (is_yarn) write_yarn(keys, rope, gguf);
}

}  // namespace

double yarn_magnitude(double factor, double weight) {
  return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1;
}

RopeSettings read_rope(Declaration& model, size_t head_size, std::string_view object) {
  const Settings& settings = model.stated;
  size_t& context = model.dimensions().trained_context;
  const RopeKeys keys(settings, object);
  const bool is_proportional = !settings.from_gguf() && settings.text(keys.kind) == "proportional";
  const size_t channels =
      is_proportional ? head_size : read_rotary_channels(model, keys, head_size);

  RopeSettings rope;
  rope.channels = channels;
  rope.base = settings.positive(kBaseKey).value_or(model.conventions.rope_base);
  rope.base = settings.positive(keys.in_folder("rope_theta")).value_or(rope.base);
  rope.divisors = read_divisors(model.manifest(), channels);
  rope.magnitude = settings.positive(kExtraMagnitudeKey).value_or(1);

  // Early GGUFs give a linear factor without naming the kind.
  const Name early_key{"rope.scale_linear", ""};
  const Name& factor_key = settings.positive(early_key) ? early_key : keys.factor;
  const std::string unnamed = settings.positive(factor_key) ? "linear" : "none";
  const std::string kind =
      settings.text(keys.kind).value_or(settings.text(keys.in_folder("type")).value_or(unnamed));
  if (kind == "linear") {
    rope.scaling = RopeSettings::Scaling::kLinear;
    rope.factor = settings.required_positive(factor_key);
  } else if (kind == "yarn") {
    read_yarn(settings, keys, context, rope);
  } else if (kind == "llama3" && !settings.from_gguf()) {
    rope.divisors = llama3_divisors(rope, settings.required_positive(keys.factor),
                                    settings.required_positive(keys.in_folder("low_freq_factor")),
                                    settings.required_positive(keys.in_folder("high_freq_factor")),
                                    settings.required_count(keys.original_context));
  } else if (is_proportional) {
    rope.divisors = read_proportional(settings, keys, head_size);
  } else if (kind != "none" && kind != "default") {
    settings.refuse(
        keys.kind,
        fmt::format("is \"{:.40}\", but lathe runs linear, llama3, yarn and proportional", kind));
  }
  // Qwen's instructions add YaRN to a config and leave its stated length as it was.
  context = std::clamp<double>(rope.original_context * rope.factor, context, Settings::kMaxCount);
  model.keep_in_gguf([=, name = std::string(object)](GgufSettings& gguf) {
    write_rope(settings, name, rope, gguf);
  });
  return rope;
}

float read_score_factor(Declaration& model, RopeSettings& rope) {
  if (rope.scaling == RopeSettings::Scaling::kNone) return 1;
  const Settings& stated = model.stated;
  const RopeKeys keys(stated, "rope_parameters");
  const Name key = keys.scaling + Name{"yarn_log_multiplier", "mscale_all_dim"};
  double weight = stated.positive_unless_zero(key).value_or(0);
  // A GGUF has a tenth of it. It leaves out `mscale`, which is the same in every published model,
  // and so cancels the magnitude.
  if (stated.from_gguf()) weight *= 10;
  const bool is_yarn = rope.scaling == RopeSettings::Scaling::kYarn;
  if (stated.from_gguf() && is_yarn && weight != 0 && !stated.positive(keys.magnitude))
    rope.magnitude /= yarn_magnitude(rope.factor);
  model.keep_in_gguf([=, magnitude = rope.magnitude](GgufSettings& gguf) {
    if (weight != 0) {
      gguf.set_number(key, weight / 10);
      gguf.set_number(kExtraMagnitudeKey, magnitude);
    }
    if (is_yarn ? weight == 0 || magnitude != 1 : weight != 0)
      gguf.unread_elsewhere.push_back(keys.in_folder("mscale").folder);
  });
  return static_cast<float>(std::pow(yarn_magnitude(rope.factor, weight), 2));
}

void read_rope_axes(Declaration& model, RopeSettings& rope) {
  constexpr size_t kAxes = 3;
  const Settings& stated = model.stated;
  const Name key{"rope.dimension_sections",
                 RopeKeys(stated, "rope_parameters").in_folder("mrope_section").folder};
  std::vector<int32_t> sections{11, 11, 10};
  if (const Json listed = stated.value(key); !listed.is_null()) {
    const auto is_count = [](const Json& pairs) {
      return pairs.is_number_integer() && pairs >= 0 && pairs <= kMaxHeadSize;
    };
    // A GGUF has room for a fourth axis.
    if (!listed.is_array() || !std::all_of(listed.begin(), listed.end(), is_count) ||
        (listed.size() != kAxes && (listed.size() != kAxes + 1 || listed.back() != 0))) {
      stated.refuse(key, "must be a list of three counts of pairs");
    }
    listed.get_to(sections);
  }
  sections.resize(kAxes + 1);
  rope.axes.resize(rope.channels / 2);
  for (size_t pair = 0; pair < rope.axes.size(); ++pair) {
    const size_t axis = pair % kAxes;
    rope.axes[pair] = pair / kAxes < static_cast<size_t>(sections[axis]) ? axis : 0;
  }
  model.keep_in_gguf([=](GgufSettings& gguf) { gguf.keys.set(key.gguf, sections); });
}

}  // namespace lathe
