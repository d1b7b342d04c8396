#include "cli/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <unistd.h>

#include <cstdio>
#include <sstream>

#include "core/text.hpp"
#include "report/overview.hpp"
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
  // In a file or a pipe, a message stays on one line for whatever searches it.
  static const bool on_terminal = isatty(STDERR_FILENO) != 0;
  logger().log(spdlog_level(level),
               on_terminal ? fitted(level, message) : report::printable(message));
}

std::string fitted(Level level, std::string_view message) {
  const auto name = spdlog::level::to_string_view(spdlog_level(level));
  const std::string opening = std::string(name.data(), name.size()) + ": ";
  std::istringstream lines(opening + std::string(message));
  std::vector<std::string> shown;
  for (std::string line; std::getline(lines, line);) {
    const bool is_quoted = line.starts_with("    ");
    shown.push_back(is_quoted ? report::printable(line)
                              : report::wrapped(line, shown.empty() ? 2 : 4));
  }
  return joined(shown, "\n").substr(opening.size());
}

void print(std::string_view text) {
  const std::string shown = report::printable(text);
  std::fwrite(shown.data(), 1, shown.size(), stdout);
  std::fflush(stdout);
}

}  // namespace flowrun::cli
