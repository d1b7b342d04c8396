// Finds the files of a glob, in natural order.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun::formats {

/// Whether `path` has wildcards, and is not simply the name of a file such as "scan[1].npy".
bool is_glob(const std::filesystem::path& folder, const std::string& path);

/// The files that match, joined to `folder`. None is an Error.
std::vector<std::string> expand_glob(const std::filesystem::path& folder,
                                     const std::string& pattern);

/// Runs of digits compare as numbers: f2 before f10.
bool naturally_before(std::string_view first, std::string_view second);

}  // namespace flowrun::formats
