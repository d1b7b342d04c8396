#include "cli/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <cstdio>

#include "report/text.hpp"

namespace flowrun::cli {
namespace {

spdlog::level::level_enum spdlog_level(Level level) {
  switch (level) {
    case Level::detail: return spdlog::level::debug;
    case Level::note: return spdlog::level::info;
    case Level::warning: return spdlog::level::warn;
    case Level::error: break;
  }
  return spdlog::level::err;
}

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("flowrun", std::make_shared<spdlog::sinks::stderr_color_sink_st>());
    made.set_pattern("%^%l%$: %v");
    return made;
  }();
  return instance;
}

}  // namespace

void show_messages_from(Level least) { logger().set_level(spdlog_level(least)); }

bool is_shown(Level level) { return logger().should_log(spdlog_level(level)); }

void log(Level level, std::string_view message) {
  logger().log(spdlog_level(level), report::printable(message));
}

void print(std::string_view text) {
  const std::string shown = report::printable(text);
  std::fwrite(shown.data(), 1, shown.size(), stdout);
  std::fflush(stdout);
}

}  // namespace flowrun::cli
