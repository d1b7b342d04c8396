// Small files that save work between runs. Losing one costs only time, so nothing here throws.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace flowrun::opencl {

/// 32 hexadecimal digits.
std::string digest(std::string_view text);

/// A digest of the environment's variables that may change what a driver compiles.
std::string compiler_environment();

/// Nothing where the entry is absent or fails its checksum, or `folder` is empty.
std::optional<std::string> read_cached(const std::filesystem::path& folder, std::string_view key);

/// The entry appears whole or not at all, also between processes.
void write_cached(const std::filesystem::path& folder, std::string_view key,
                  std::string_view content);

}  // namespace flowrun::opencl
