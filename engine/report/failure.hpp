// How a report takes a fault.
#pragma once

#include <cerrno>
#include <system_error>

#include "report/report.hpp"

namespace flowrun {

/// Does the work, and returns whatever it throws as an Error.
std::optional<Error> error_from(const auto& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return cannot_run(
        "out of memory; give a lower budget with --memory, so that the job streams in smaller "
        "chunks, or free some memory");
  } catch (const std::exception& error) {
    return cannot_run("{}", error.what());
  }
}

/// "the folder cannot be made: Permission denied", from errno.
inline Error system_failure(std::string_view what) {
  return cannot_run("{}: {}", what, std::generic_category().message(errno));
}

namespace report {

/// The first fault stands, since later ones tend to follow from it.
inline void fail(Report& report, const Error& error) {
  if (report.error) return;
  report.status = error.status();
  report.error = error;
}

/// Does the work, and fails the report with whatever it throws.
void attempt(Report& report, const auto& work) {
  if (const auto error = error_from(work)) fail(report, *error);
}

}  // namespace report
}  // namespace flowrun
