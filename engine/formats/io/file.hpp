// Files whose every read, write and close is checked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"

namespace flowrun::formats {

/// "cannot read PATH: cause", with the status of a bad input.
template <class... Args>
Error unreadable(std::string_view path, fmt::format_string<Args...> cause, Args&&... args) {
  return invalid("cannot read {}: {}", path, fmt::format(cause, std::forward<Args>(args)...));
}

/// The system's words for an errno value.
std::string system_message(int code);

/// Differs once a file has been written to or replaced.
struct Stamp {
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;

  bool operator==(const Stamp&) const = default;
};

/// Nothing where the file is missing. A store's covers all that is in it.
std::optional<Stamp> stamp_of(const std::string& path);

/// Whether this is a Zarr store: a folder that is read, written and listed like one file.
bool is_store(const std::string& path);

/// Their paths within the store. Throws where a folder cannot be listed.
std::vector<std::string> files_of_store(const std::string& path);

Error changed_during_run(const std::string& path);

/// Owns a file descriptor, or -1.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

/// A regular file. Several threads may read at once.
class InFile {
 public:
  explicit InFile(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] int descriptor() const { return descriptor_.number(); }

  /// Throws where the file ends first.
  void read(std::int64_t offset, std::int64_t bytes, void* into) const;
  /// Up to `bytes`, or to the file's end.
  [[nodiscard]] std::string text(std::int64_t offset, std::int64_t bytes) const;
  /// Throws unless the file reaches as far as its header says.
  void require_size(std::int64_t promised) const;

 private:
  std::string path_;
  Descriptor descriptor_;
  std::int64_t size_ = 0;
};

/// A new file. Its content counts only once close() has returned.
class OutFile {
 public:
  /// `name` is what messages call it.
  OutFile(std::string path, std::string name);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] int descriptor() const { return descriptor_.number(); }

  /// Several threads may call at once, for places that do not overlap.
  void write_at(std::int64_t offset, const void* data, std::int64_t bytes) const;
  void append(std::string_view bytes);
  void close();

  /// After close(). What was not written through this object is read back for it, and so must not
  /// replace what was.
  [[nodiscard]] std::string checksum() const;

  /// "cannot write NAME: cause", with the status of a run that could not finish.
  [[nodiscard]] Error failure(std::string_view cause) const;

 private:
  struct Shared;

  void put(std::int64_t offset, std::string_view bytes) const;
  void put_on_all_cores(std::int64_t offset, std::string_view bytes) const;

  std::string path_;
  std::string name_;
  Descriptor descriptor_;
  std::int64_t appended_ = 0;
  std::shared_ptr<Shared> shared_;
};

/// A new store. Several threads may add files at once.
class OutStore {
 public:
  /// `name` is what messages call it.
  OutStore(std::string path, std::string name);

  /// `key` is the file's path within the store.
  void add(const std::string& key, std::string_view bytes) const;
  [[nodiscard]] std::string checksum() const;

 private:
  struct Shared;

  std::string path_;
  std::string name_;
  std::shared_ptr<Shared> shared_;
};

/// A file in TMPDIR that has no name there, so that it goes with its last descriptor.
class TemporaryFile {
 public:
  /// `name` is what messages call it.
  explicit TemporaryFile(const std::string& name);

  /// Opens it for as long as this object lives.
  [[nodiscard]] std::string path() const {
    return fmt::format("/proc/self/fd/{}", file_->descriptor());
  }
  void append(std::string_view bytes) { file_->append(bytes); }

 private:
  std::optional<OutFile> file_;
};

}  // namespace flowrun::formats
