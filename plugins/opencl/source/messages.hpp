// Compilers' logs, each in its vendor's own form, as messages at the user's file and line.
#pragma once

#include <string>
#include <string_view>

#include "runtime/api.hpp"

namespace flowrun::opencl {

/// A line "FILE:LINE:COLUMN: warning: ..." for each warning about `text`.
std::string warnings_in(std::string_view log, std::string_view text);

/// Throws for a build that failed: sdk::Refused where the device lacks something that the text
/// needs, and otherwise sdk::Invalid with the errors.
[[noreturn]] void reject_build(std::string_view log, std::string_view text, cl_device_id device);

}  // namespace flowrun::opencl
