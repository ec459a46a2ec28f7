#include "formats/metadata.h"

#include <nlohmann/json.hpp>
#include <type_traits>
#include <utility>

#include "base/error.h"

namespace lathe {
namespace {

// Nothing if the value is of another kind than `To`, or is an integer that does not fit.
template <class To, class From>
std::optional<To> convert_scalar(const From& value) {
  constexpr bool kNumeric = std::is_arithmetic_v<From> && !std::is_same_v<From, bool>;
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kNumeric && std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (kNumeric && std::is_integral_v<From> && std::is_same_v<To, int64_t>) {
    if (std::in_range<To>(value)) return static_cast<To>(value);
  }
  return std::nullopt;
}

template <class To, class From>
std::optional<std::vector<To>> convert_array(const From& /*scalar*/) {
  return std::nullopt;
}

template <class To, class From>
std::optional<std::vector<To>> convert_array(const std::vector<From>& values) {
  std::vector<To> result;
  result.reserve(values.size());
  for (const From& value : values) {
    const std::optional<To> converted = convert_scalar<To>(value);
    if (!converted) return std::nullopt;
    result.push_back(*converted);
  }
  return result;
}

template <class To>
std::optional<To> as_scalar(const MetadataValue& value) {
  return std::visit([](const auto& stored) { return convert_scalar<To>(stored); }, value);
}

template <class To>
std::optional<std::vector<To>> as_array(const MetadataValue& value) {
  return std::visit([](const auto& stored) { return convert_array<To>(stored); }, value);
}

const std::vector<std::string>* as_texts(const MetadataValue& value) {
  return std::get_if<std::vector<std::string>>(&value);
}

template <class Result>
Result look_up(const Metadata& metadata, std::string_view key, std::string_view kind,
               Result (*convert)(const MetadataValue&)) {
  const MetadataValue* value = metadata.find(key);
  if (value == nullptr) return {};
  Result result = convert(*value);
  if (!result) fail("{}: the value of '{}' is not {}", metadata.source(), key, kind);
  return result;
}

}  // namespace

void Metadata::set(std::string key, MetadataValue value) {
  const auto [place, added] = index_.try_emplace(key, entries_.size());
  if (added) {
    entries_.emplace_back(std::move(key), std::move(value));
  } else {
    entries_[place->second].second = std::move(value);
  }
}

const MetadataValue* Metadata::find(std::string_view key) const {
  const auto place = index_.find(std::string(key));
  return place == index_.end() ? nullptr : &entries_[place->second].second;
}

std::optional<int64_t> Metadata::integer(std::string_view key) const {
  return look_up(*this, key, "an integer below 2^63", as_scalar<int64_t>);
}

std::optional<double> Metadata::number(std::string_view key) const {
  return look_up(*this, key, "a number", as_scalar<double>);
}

std::optional<bool> Metadata::flag(std::string_view key) const {
  return look_up(*this, key, "true or false", as_scalar<bool>);
}

std::optional<std::string> Metadata::text(std::string_view key) const {
  return look_up(*this, key, "a string", as_scalar<std::string>);
}

std::optional<std::vector<int64_t>> Metadata::integers(std::string_view key) const {
  return look_up(*this, key, "an array of integers below 2^63", as_array<int64_t>);
}

std::optional<std::vector<float>> Metadata::numbers(std::string_view key) const {
  return look_up(*this, key, "an array of numbers", as_array<float>);
}

const std::vector<std::string>* Metadata::texts(std::string_view key) const {
  return look_up(*this, key, "an array of strings", as_texts);
}

Json to_json(const MetadataValue& value) {
  return std::visit([](const auto& stored) { return Json(stored); }, value);
}

}  // namespace lathe
