// `flowrun new [EXAMPLE] DIR`: a starter job, or a copy of a shipped example.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace flowrun::cli {

/// Replaces no file. Returns the exit code, or throws Error.
int new_command(const std::optional<std::string>& example, const std::filesystem::path& folder);

}  // namespace flowrun::cli
