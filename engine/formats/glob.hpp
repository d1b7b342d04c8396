// The files of a glob: which they are, their order, their names, and whether two globs keep step.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "formats/input.hpp"

namespace flowrun::formats {

/// Whether `path` has wildcards, and is not simply the name of a file such as "scan[1].npy".
bool is_glob(const std::filesystem::path& folder, const std::string& path);

struct GlobMatches {
  std::vector<std::string> paths;  ///< joined to the spec's folder
  std::size_t fixed_length = 0;    ///< of the folders that each starts with, and their last '/'

  /// Each path below the fixed folders, less its extension.
  [[nodiscard]] std::vector<std::string> names() const;
};

enum class Matching { files, files_and_folders };

/// What the spec's path matches, in its `order`. Throws an Error where nothing does, and where the
/// order is in doubt.
GlobMatches expand_glob(const InputSpec& spec, Matching matching = Matching::files);

/// Runs of digits compare as numbers: f2 before f10.
bool naturally_before(std::string_view first, std::string_view second);

/// For two equally long lists of names: the first place where what changes from name to name
/// differs between them, as when each lacks another frame.
std::optional<std::size_t> first_out_of_step(const std::vector<std::string>& first,
                                             const std::vector<std::string>& second);

}  // namespace flowrun::formats
