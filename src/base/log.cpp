#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>

#include "base/utf8.h"

namespace lathe::log {
namespace {

std::atomic<Sink*> diverted_to = nullptr;

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("lathe", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%v");
    return made;
  }();
  return instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                               spdlog::level::err};
  return kLevels.at(static_cast<size_t>(level));
}

}  // namespace

void set_level(Level lowest) { logger().set_level(to_spdlog(lowest)); }

void show_timestamps() { logger().set_pattern("%Y-%m-%d %H:%M:%S.%e %v"); }

void divert(Sink* sink) { diverted_to = sink; }

void write(Level level, std::string_view message) {
  if (Sink* sink = diverted_to) return sink(level, utf8::printable(message));
  constexpr std::array kLabels{"", "", "warning: ", "error: "};
  logger().log(to_spdlog(level), "{}{}", kLabels.at(static_cast<size_t>(level)),
               utf8::printable(message));
}

}  // namespace lathe::log
