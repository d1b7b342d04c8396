// Removes folders without waiting for the disk.
//
// ext4 frees a file's blocks when its last name or descriptor goes, and with `discard` that waits
// for the device: milliseconds, which is longer than a small point of a sweep takes. So the names
// go at once, while descriptors hold the files, and other threads close those.
#pragma once

#include <deque>
#include <filesystem>
#include <future>

namespace flowrun::results {

/// A process that has one must not fork.
class Remover {
 public:
  /// What cannot be removed stays.
  void remove_all(const std::filesystem::path& folder);

 private:
  void remove_entry(const std::filesystem::path& path);

  std::deque<std::future<void>> closing_;
};

}  // namespace flowrun::results
