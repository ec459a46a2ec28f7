#include "formats/stored_sampling.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/json_members.h"
#include "base/log.h"

namespace lathe {
namespace {

template <class Number>
struct SamplingKey {
  std::optional<Number> StoredSampling::*member;
  const char* gguf;  // after "general.sampling."
  const char* folder;
  double least;
  double most;
  Number if_minus_one = 0;

  std::string full_key() const { return fmt::format("general.sampling.{}", gguf); }
};

constexpr size_t kLargestStoredCount = std::numeric_limits<int32_t>::max();

constexpr std::array<SamplingKey<float>, 4> kSamplingReals{{
    {&StoredSampling::temperature, "temp", "temperature", 0, 100},
    {&StoredSampling::top_p, "top_p", "top_p", 0, 1},
    {&StoredSampling::min_p, "min_p", "min_p", 0, 1},
    {&StoredSampling::repeat_penalty, "penalty_repeat", "repetition_penalty", 0.01, 100},
}};

constexpr std::array<SamplingKey<size_t>, 2> kSamplingCounts{{
    {&StoredSampling::top_k, "top_k", "top_k", -1, kLargestStoredCount},
    {&StoredSampling::repeat_last_n, "penalty_last_n", "penalty_last_n", -1, kLargestStoredCount,
     kLargestStoredCount},
}};

constexpr const char* kSuppressedTokens = "tokenizer.ggml.suppress_tokens";

struct StoredValue {
  Json value;
  std::string place;

  void leave_out(std::string_view wanted) const {
    log::warning("{} is ignored, because {:.40} is not a {}", place, dump_json(value), wanted);
  }
};

StoredValue find_stored(const Checkpoint& checkpoint, const Json& generation,
                        const std::string& gguf_key, const std::string& folder_key) {
  if (checkpoint.container() != Container::kGguf) {
    const auto file = checkpoint.path() / "generation_config.json";
    return {member_of(generation, folder_key), fmt::format("{}: {}", file.string(), folder_key)};
  }
  const MetadataValue* stored = checkpoint.metadata().find(gguf_key);
  return {stored != nullptr ? to_json(*stored) : Json(),
          fmt::format("{}: {}", checkpoint.path().string(), gguf_key)};
}

template <class Number>
std::optional<Number> read_sampling_key(const Checkpoint& checkpoint, const Json& generation,
                                        const SamplingKey<Number>& key) {
  const StoredValue stored = find_stored(checkpoint, generation, key.full_key(), key.folder);
  if (stored.value.is_null()) return std::nullopt;
  const double number = stored.value.is_number() ? stored.value.get<double>() : NAN;
  const bool is_count = std::is_integral_v<Number>;
  if (number >= key.least && number <= key.most && (!is_count || number == std::floor(number))) {
    return number < 0 ? key.if_minus_one : static_cast<Number>(number);
  }
  stored.leave_out(
      fmt::format("{}number from {} to {}", is_count ? "whole " : "", key.least, key.most));
  return std::nullopt;
}

std::vector<int32_t> read_suppressed_tokens(const Checkpoint& checkpoint, const Json& generation) {
  const StoredValue stored =
      find_stored(checkpoint, generation, kSuppressedTokens, "suppress_tokens");
  if (stored.value.is_null()) return {};
  const auto is_id = [](const Json& id) {
    return id.is_number_integer() && id.get<uint64_t>() <= kLargestStoredCount;
  };
  if (stored.value.is_array() && std::ranges::all_of(stored.value, is_id)) {
    return stored.value.get<std::vector<int32_t>>();
  }
  stored.leave_out("list of token ids");
  return {};
}

}  // namespace

StoredSampling read_stored_sampling(const Checkpoint& checkpoint) {
  const Json generation = checkpoint.side_file("generation_config.json");
  StoredSampling sampling;
  for (const auto& key : kSamplingReals) {
    sampling.*key.member = read_sampling_key(checkpoint, generation, key);
  }
  for (const auto& key : kSamplingCounts) {
    sampling.*key.member = read_sampling_key(checkpoint, generation, key);
  }
  sampling.suppressed_tokens = read_suppressed_tokens(checkpoint, generation);
  return sampling;
}

void write_stored_sampling(const StoredSampling& sampling, Metadata& keys) {
  for (const auto& key : kSamplingReals) {
    if (const std::optional<float> value = sampling.*key.member) keys.set(key.full_key(), *value);
  }
  for (const auto& key : kSamplingCounts) {
    if (const std::optional<size_t> value = sampling.*key.member) {
      keys.set(key.full_key(), static_cast<int32_t>(*value));
    }
  }
  if (!sampling.suppressed_tokens.empty()) keys.set(kSuppressedTokens, sampling.suppressed_tokens);
}

}  // namespace lathe
