#include "flags/value_flags.h"

#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "base/strings.h"
#include "base/units.h"

namespace lathe {
namespace {

std::optional<size_t> read_size(const std::string& text) {
  const size_t digits = text.find_last_of("0123456789.") + 1;
  const std::optional<double> number = read_real(text.substr(0, digits));
  std::string unit = ascii::upper_case(text.substr(digits));
  if (unit.ends_with('B')) unit.pop_back();
  const size_t power = unit.empty() ? 0 : std::string_view(" KMGT").find(unit);
  if (!number || unit.size() > 1 || power == std::string_view::npos) return std::nullopt;
  const double bytes = std::round(*number * std::pow(1000, power));
  if (!(bytes >= 0 && bytes <= 1e18)) return std::nullopt;
  return static_cast<size_t>(bytes);
}

std::string with_escapes_read(std::string_view text) {
  constexpr std::string_view kLetters = "nrt'\"\\";
  constexpr std::string_view kMeanings = "\n\r\t'\"\\";
  std::string read;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_escape =
        text[at] == '\\' && at + 1 < text.size() && contains(kLetters, text[at + 1]);
    read += is_escape ? kMeanings[kLetters.find(text[++at])] : text[at];
  }
  return read;
}

}  // namespace

void refuse_value(std::string_view flag, std::string_view expected, std::string_view text) {
  throw CLI::ValidationError(std::string(split_at(flag, ',').back()),
                             fmt::format("expected {}, not '{}'", expected, text));
}

CLI::Option* add_value_flag(CLI::App& command, const std::string& flag, const char* type,
                            const std::function<void(const std::string&)>& store,
                            const std::string& help) {
  return command.add_option_function<std::string>(flag, store, help)->type_name(type);
}

CLI::Option* add_count_flag(CLI::App& command, const std::string& flag, size_t& value, int64_t low,
                            int64_t high, const std::string& help) {
  const auto store = [flag, &value, low, high](const std::string& text) {
    value = static_cast<size_t>(std::max<int64_t>(0, number_in_range(flag, text, low, high)));
  };
  return add_value_flag(command, flag, "N", store, help)->default_str(std::to_string(value));
}

CLI::Option* add_real_flag(CLI::App& command, const std::string& flag, float& value, float low,
                           float high, const std::string& help) {
  const auto store = [flag, &value, low, high](const std::string& text) {
    value = number_in_range(flag, text, low, high);
  };
  return add_value_flag(command, flag, "X", store, help)->default_str(fmt::format("{}", value));
}

CLI::Option* add_size_flag(CLI::App& command, const std::string& flag, size_t least,
                           const std::function<void(size_t bytes)>& store,
                           const std::string& help) {
  const auto read = [flag, least, store](const std::string& text) {
    const std::optional<size_t> bytes = read_size(text);
    if (bytes && *bytes >= least) return store(*bytes);
    refuse_value(flag, fmt::format("a size of {} or more, such as 500M or 4G", format_bytes(least)),
                 text);
  };
  return add_value_flag(command, flag, "SIZE", read, help);
}

CLI::Option* add_token_limit_flag(CLI::App& command, const std::string& flag,
                                  std::optional<size_t>& tokens, const std::string& help) {
  const auto store = [flag, &tokens](const std::string& text) {
    const auto limit = number_in_range<int64_t>(flag, text, -1, kMostPositions);
    tokens = limit < 0 ? std::nullopt : std::optional<size_t>(limit);
  };
  return add_value_flag(command, flag, "N", store, help + "; -1 for no limit")->default_str("-1");
}

CLI::Option* add_escaped_texts_flag(CLI::App& command, const std::string& flag,
                                    const std::function<void(std::vector<std::string>)>& store,
                                    const std::string& help) {
  const auto read = [store](const CLI::results_t& given) {
    std::vector<std::string> texts = transformed(given, with_escapes_read);
    std::erase(texts, "");
    store(std::move(texts));
    return true;
  };
  return command.add_option(flag, read, help)->type_name("TEXT")->take_all();
}

std::vector<std::string> listed_names(std::string_view text) {
  std::vector<std::string> names;
  for (const std::string_view part : split_at(text, ',')) {
    if (!trimmed(part).empty()) names.emplace_back(trimmed(part));
  }
  return names;
}

CLI::Option* refuse_empty(CLI::Option* option) {
  return option->check([](const std::string& text) {
    return std::string(text.empty() ? "the value is empty" : "");
  });
}

CLI::Option* add_path_flag(CLI::App& command, const std::string& flag, std::filesystem::path& path,
                           const std::string& help) {
  const auto store = [&path](const std::string& text) { path = text; };
  return refuse_empty(add_value_flag(command, flag, "PATH", store, help));
}

}  // namespace lathe
