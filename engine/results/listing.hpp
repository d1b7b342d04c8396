// A report's list of files, by which flowrun tells its own files in a folder from everyone else's.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "formats/io/file.hpp"
#include "formats/output.hpp"

namespace flowrun::results {

inline constexpr const char* report_name = "report.json";
inline constexpr const char* failed_name = "failed";

using Files = std::vector<formats::WrittenFile>;

struct Listing {
  Files outputs;
  Files leftovers;  ///< under failed/: outputs of an earlier failure that this one left in place
};

/// Nothing where the text is not one of flowrun's reports, or lists a path that no output can have.
std::optional<Listing> listing_of(const std::string& report);

/// The report with this listing in place of its own.
std::string with_listing(const std::string& report, const Listing& listing);

std::vector<std::string> paths_in(const Files& files);

/// Whether JSON can hold the name. A later run would not know any other file again.
bool is_listable(const std::string& path);
void require_listable(const std::string& path);

/// A symbolic link is `other`, so nothing is ever written or removed through one. A store called
/// NAME.zarr is a `file`, so it is listed, moved and replaced whole.
enum class Entry { absent, file, folder, other };

Entry entry_at(const std::filesystem::path& path);

/// Nothing where there is no regular file, or it cannot be read.
std::optional<std::string> read_file(const std::filesystem::path& path);

/// Remembers checksums, so that a file is read again only when its stamp has changed.
class Checksums {
 public:
  /// Those of the files that lie in the folder unchanged. Uses all cores.
  Files unchanged(const std::filesystem::path& folder, const Files& files);

 private:
  struct Known {
    std::optional<formats::Stamp> stamp;
    std::string checksum;
  };
  std::unordered_map<std::string, Known> known_;
};

struct Obstacle {
  enum class Kind { unlisted, changed, input, folder };
  std::string path;    ///< of what is in the way
  std::string output;  ///< that it is in the way of
  Kind kind = Kind::unlisted;
};

struct FolderContents {
  std::vector<std::string> removable;  ///< the folder's report, first, and its unchanged files
  Files inputs;  ///< unchanged files that are not removable, as the run reads them
  std::vector<Obstacle> obstacles;
};

/// What a run that reads `inputs` may remove, and what stands in the way of `outputs` and a report.
FolderContents classify(const std::filesystem::path& folder,
                        const std::vector<std::string>& outputs,
                        const std::vector<std::string>& inputs, Checksums& checksums);

/// Throws for the first obstacle that remains; `overwrite` passes over all but folders.
void require_clear(const std::filesystem::path& folder, const std::vector<Obstacle>& obstacles,
                   bool overwrite);

}  // namespace flowrun::results
