// The one exception that reaches users. Its status is the exit code.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace flowrun {

enum class Status { ok = 0, wrong = 1, invalid = 2, error = 3 };

std::string_view name_of(Status status);

struct Location {
  std::string file;  ///< empty where none applies
  int line = 0;      ///< from 1; 0 where none applies
};

/// what() gives the cause and then the remedy. Callers add the place as the error passes by.
class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}

  /// A copy that has this place or stage, unless it already has one.
  [[nodiscard]] Error at(const Location& where) const;
  [[nodiscard]] Error in_stage(std::string_view stage) const;

  [[nodiscard]] Status status() const { return status_; }
  [[nodiscard]] const Location& where() const { return where_; }
  [[nodiscard]] const std::string& stage() const { return stage_; }

  /// "job.yaml:4: stage 'y': cause; remedy"
  [[nodiscard]] std::string describe() const;

 private:
  Status status_;
  Location where_;
  std::string stage_;
};

/// A result is wrong: exit 1.
template <class... Args>
Error wrong(fmt::format_string<Args...> format, Args&&... args) {
  return {Status::wrong, fmt::format(format, std::forward<Args>(args)...)};
}

/// The command, the job, a kernel's source or an input file is at fault: exit 2.
template <class... Args>
Error invalid(fmt::format_string<Args...> format, Args&&... args) {
  return {Status::invalid, fmt::format(format, std::forward<Args>(args)...)};
}

/// The job could not run: exit 3.
template <class... Args>
Error cannot_run(fmt::format_string<Args...> format, Args&&... args) {
  return {Status::error, fmt::format(format, std::forward<Args>(args)...)};
}

}  // namespace flowrun
