#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "base/json.h"

namespace lathe {

template <class... Scalars>
using ScalarsAndArrays = std::variant<Scalars..., std::vector<Scalars>...>;

using MetadataValue = ScalarsAndArrays<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, float,
                                       bool, std::string, uint64_t, int64_t, double>;

Json to_json(const MetadataValue& value);

// A GGUF file's keys and values, in their order and with their exact types.
class Metadata {
 public:
  using Entry = std::pair<std::string, MetadataValue>;

  // `source` is the file that errors name.
  explicit Metadata(std::string source = {}) : source_(std::move(source)) {}

  const std::string& source() const { return source_; }

  // Adds a key, or replaces its value in place.
  void set(std::string key, MetadataValue value);
  const std::vector<Entry>& entries() const { return entries_; }
  const MetadataValue* find(std::string_view key) const;

  // Each gives nothing for an absent key, and throws for a value of another kind. Any width of
  // integer is an integer, and an integer is also a number.
  std::optional<int64_t> integer(std::string_view key) const;
  std::optional<double> number(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  std::optional<std::vector<int64_t>> integers(std::string_view key) const;
  std::optional<std::vector<float>> numbers(std::string_view key) const;
  const std::vector<std::string>* texts(std::string_view key) const;

 private:
  std::string source_;
  std::vector<Entry> entries_;
  std::unordered_map<std::string, size_t> index_;
};

}  // namespace lathe
