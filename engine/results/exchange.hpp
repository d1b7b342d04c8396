// Swaps a folder's results for staged ones so that a kill or a power cut can be undone.
//
// The new files and their report are staged first, and synced to the disk. The old report and files
// then move into the staging folder, the new files move out of it, and last the new report. So a
// staging folder that still has its report holds all that is needed to go back. The old files are
// removed only after the moves have been synced too. All of it needs the FolderLock, except where
// noted.
#pragma once

#include <deque>
#include <filesystem>
#include <future>

#include "formats/io/file.hpp"
#include "results/listing.hpp"

namespace flowrun::results {

/// Removes folders without waiting for the disk. A process that has one must not fork.
///
/// ext4 frees a file's blocks when its last name or descriptor goes, and with `discard` that waits
/// for the device: milliseconds, which is longer than a small point of a sweep takes. So the names
/// go at once, while descriptors hold the files, and other threads close those.
class Remover {
 public:
  /// What cannot be removed stays.
  void remove_all(const std::filesystem::path& folder);

 private:
  void remove_entry(const std::filesystem::path& path);

  std::deque<std::future<void>> closing_;
};

enum class Destination { folder, failed };

/// A new folder inside the output folder, marked as in use for as long as this object lives.
class StagingFolder {
 public:
  explicit StagingFolder(const std::filesystem::path& folder, Remover* remover = nullptr);
  /// Removes it, unless it is needed to undo an exchange. Needs no lock.
  ~StagingFolder();
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Writes the report, and returns once that and the staged files are on the disk. Needs no lock.
  void store(const std::string& report, const Files& files) const;

 private:
  std::filesystem::path path_;
  formats::Descriptor mark_;
  Remover* remover_;
};

/// After StagingFolder::store. `retiring` is relative to the destination, with each report before
/// its files. After an Error everything is as it was.
void exchange(const std::filesystem::path& staging, Destination destination, const Files& arriving,
              const std::vector<std::string>& retiring);

/// Removes the folders that these files, now gone, have left empty.
void prune_folders_of(const std::filesystem::path& folder, const std::vector<std::string>& paths);

/// The staging folders and other temporary files in `folder`. Needs no lock.
std::vector<std::filesystem::path> temporaries_in(const std::filesystem::path& folder);

/// Whether a staging folder is in the middle of an exchange. Needs no lock.
bool is_half_exchanged(const std::filesystem::path& staging);

/// Undoes and removes what killed runs have left.
void recover(const std::filesystem::path& folder);

/// A file that is written under a temporary name, and then takes the place of `path` in one step.
class PendingFile {
 public:
  explicit PendingFile(std::filesystem::path path);
  /// Removes it, unless it was published.
  ~PendingFile();
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  void append(std::string_view text) { file_.append(text); }
  /// Syncs it to the disk, and returns its checksum.
  std::string finish();
  /// After `finish`.
  void publish();

 private:
  std::filesystem::path path_;
  formats::OutFile file_;
};

/// The same for a text that is at hand.
void replace_file(const std::filesystem::path& path, const std::string& text);

}  // namespace flowrun::results
