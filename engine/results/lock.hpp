// Locks that the system gives up when their process dies. They are files, as NFS requires.
#pragma once

#include <filesystem>

#include "formats/io/file.hpp"

namespace flowrun::results {

/// Held while a folder's results change. It leaves no file behind.
class FolderLock {
 public:
  /// Waits for its turn.
  explicit FolderLock(const std::filesystem::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  std::filesystem::path path_;
  formats::Descriptor file_;
};

/// Marks a staging folder as in use for as long as the result lives.
formats::Descriptor claim(const std::filesystem::path& staging);

/// Whether the process that claimed it is gone. Ask under the FolderLock.
bool is_abandoned(const std::filesystem::path& staging);

}  // namespace flowrun::results
