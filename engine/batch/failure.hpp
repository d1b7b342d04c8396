// From an exception to a failed report.
#pragma once

#include <functional>
#include <optional>

#include "report/failure.hpp"

namespace flowrun::batch {

/// Does the work, and returns whatever it throws as an Error.
std::optional<Error> error_from(const std::function<void()>& work);

/// Does the work, and fails the report with whatever it throws.
void attempt(report::Report& report, const std::function<void()>& work);

/// "the folder cannot be made: Permission denied", from errno.
Error system_failure(std::string_view what);

}  // namespace flowrun::batch
