// Tells flowrun's own files in a folder from everyone else's.
#pragma once

#include <filesystem>
#include <unordered_map>

#include "formats/io/file.hpp"
#include "results/listing.hpp"

namespace flowrun::results {

/// A symbolic link is `other`, so nothing is ever written or removed through one.
enum class Entry { absent, file, folder, other };

Entry entry_at(const std::filesystem::path& path);

/// Remembers checksums, so that a file is read again only when its stamp has changed.
class Checksums {
 public:
  /// The paths of the listed files that lie in the folder unchanged. Uses all cores.
  std::vector<std::string> unchanged(const std::filesystem::path& folder, const Listing& listing);

 private:
  struct Known {
    std::optional<formats::Stamp> stamp;
    std::string checksum;
  };
  std::unordered_map<std::string, Known> known_;
};

struct Obstacle {
  std::string path;    ///< of what is in the way
  std::string output;  ///< that it is in the way of
  bool is_folder = false;
  bool was_listed = false;  ///< an earlier result that has changed
};

struct Survey {
  std::vector<std::string> own;  ///< the folder's report, first, and its unchanged files
  std::vector<Obstacle> obstacles;
};

/// What stands in the way of these paths and of a report.
Survey survey(const std::filesystem::path& folder, const std::vector<std::string>& paths,
              Checksums& checksums);

/// Throws for the first obstacle that remains; `overwrite` passes over all but folders.
void require_clear(const std::filesystem::path& folder, const Survey& found, bool overwrite);

}  // namespace flowrun::results
