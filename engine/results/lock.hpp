// Locks that the system gives up when their process dies. They are files, as NFS requires.
//
// Some shared file systems keep locks on each node apart (Lustre's localflock, NFS's nolock). So a
// lock also names its host, and a lock that seems free is trusted only on that host.
#pragma once

#include <filesystem>

#include "formats/io/file.hpp"

namespace flowrun::results {

std::string host_name();

/// Held while a folder's results change. It leaves no file behind.
class FolderLock {
 public:
  /// Makes the folder where it is missing, and waits for its turn. Locks of other names
  /// do not meet.
  explicit FolderLock(const std::filesystem::path& folder, const char* name = ".flowrun-lock");
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

  /// For work that may take minutes: shows other hosts that the holder is still alive.
  void renew() const;

 private:
  std::filesystem::path path_;
  formats::Descriptor file_;
};

/// Throws an Error where something other than a folder has that name.
void require_folder_or_nothing(const std::filesystem::path& folder);

/// A new ending for a staging folder's name, which tells the process and its host.
std::string owner_suffix();

/// Marks a staging folder as in use for as long as the result lives.
formats::Descriptor mark_in_use(const std::filesystem::path& staging);

/// Whether the process that marked it is gone. Ask under the FolderLock.
bool is_abandoned(const std::filesystem::path& staging);

}  // namespace flowrun::results
