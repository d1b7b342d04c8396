// Swaps a folder's results for staged ones so that a kill at any moment can be undone.
//
// The new report is staged first. The old report and files then move into the staging folder, the
// new files move out of it, and last the new report. So a staging folder that still has its report
// holds all that is needed to go back. All of it needs the FolderLock, except where noted.
#pragma once

#include <filesystem>

#include "formats/io/file.hpp"
#include "results/listing.hpp"
#include "results/remover.hpp"

namespace flowrun::results {

enum class Destination { folder, failed };

/// A new folder inside the output folder, claimed for as long as this object lives.
class StagingFolder {
 public:
  explicit StagingFolder(const std::filesystem::path& folder, Remover* remover = nullptr);
  /// Removes it, unless it is needed to undo an exchange. Needs no lock.
  ~StagingFolder();
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  formats::Descriptor claim_;
  Remover* remover_;
};

/// `retiring` is relative to the destination, with each report before its files. After an Error
/// everything is as it was.
void exchange(const std::filesystem::path& staging, Destination destination,
              const std::string& report, const Listing& arriving,
              const std::vector<std::string>& retiring);

/// Removes the folders that these files, now gone, have left empty.
void prune_folders_of(const std::filesystem::path& folder, const std::vector<std::string>& paths);

/// The staging folders and other temporary files in `folder`. Needs no lock.
std::vector<std::filesystem::path> temporaries_in(const std::filesystem::path& folder);

/// Whether a staging folder is in the middle of an exchange. Needs no lock.
bool is_half_exchanged(const std::filesystem::path& staging);

/// Undoes and removes what killed runs have left.
void recover(const std::filesystem::path& folder);

/// Writes a file under a temporary name, and renames it.
void replace_file(const std::filesystem::path& path, const std::string& text);

}  // namespace flowrun::results
